#pragma once

// Views of a device's memory. None of them owns what it points to.

#include <cstddef>
#include <cstdint>

#include "base/portable.h"
#include "quant/arithmetic.h"
#include "quant/type.h"

namespace moraine::compute {

/// `out` rows of `in` weights, as they lie in the file. `data` is aligned to 16 bytes.
struct Matrix {
  const std::byte* data = nullptr;
  quant::Type type = quant::Type::F32;
  int in = 0;
  int out = 0;
  float scale = 1;  ///< Multiplies each finished product: NVFP4's second scale.
};

/// `count` rows of `width` floats, one after another.
struct Rows {
  float* data = nullptr;
  int count = 0;
  int width = 0;

  MORAINE_SHARED float* row(int index) const { return as_global(data) + static_cast<size_t>(index) * width; }
  MORAINE_SHARED size_t size() const { return static_cast<size_t>(count) * width; }
  MORAINE_SHARED Rows slice(int first, int rows) const { return {row(first), rows, width}; }
  MORAINE_SHARED Rows slice_if_any(int first, int rows) const { return data != nullptr ? slice(first, rows) : *this; }
  /// The same rows from a column on, as a product's target. `width` remains the distance between them.
  Rows from_column(int column) const { return {data + column, count, width}; }
};

/// The input of a matrix product: floats for float weights, and the same rounded to 8 bits for quantised ones.
/// Every operation that writes an operand fills in both forms. `codes` and `scales` are null unless the width is a
/// multiple of 32.
struct Operand {
  Rows values;
  int8_t* codes = nullptr;
  quant::GroupScale* scales = nullptr;

  MORAINE_SHARED int count() const { return values.count; }
  MORAINE_SHARED int width() const { return values.width; }
  MORAINE_SHARED int groups() const { return values.width / quant::kGroupValues; }
  MORAINE_SHARED int8_t* codes_of(int row) const { return codes + static_cast<size_t>(row) * width(); }
  MORAINE_SHARED quant::GroupScale* scales_of(int row) const { return scales + static_cast<size_t>(row) * groups(); }
  Operand slice(int first, int rows) const {
    if (codes == nullptr) return {values.slice(first, rows)};
    return {values.slice(first, rows), codes_of(first), scales_of(first)};
  }
};

/// Of a device's memory, allocated or scratch. Sizes are rounded up to it.
inline constexpr size_t kMemoryAlignment = 256;
/// KV pages, delta-net chunks and prefill chunks all lie on this grid of absolute positions.
inline constexpr int kPageTokens = 64;
/// The batch limit on every device: the most rows of a decode step, over all its sequences. Only such a step can be
/// followed by a commit.
inline constexpr int kNarrowStepRows = 16;
/// The batch limit where the plan has memory to spare. In a step beyond the other limit, each sequence has one row.
inline constexpr int kWideStepRows = 64;
/// The most rows that one sequence has in a step: its latest token and the drafts after it.
inline constexpr int kMaxRunRows = 16;
static_assert(kMaxRunRows <= kNarrowStepRows);

/// Consecutive positions of a sequence whose rows come from an image.
struct ImageSpan {
  int first;
  int count;
  /// With M-RoPE, the rows are a grid so wide, in reading order. A model has either 0 in all its spans or in none.
  int columns;
  int rope_start;  ///< With M-RoPE, the time of all its rows. Their rows and columns count from it too.

  /// Where the text after it goes on, with M-RoPE.
  MORAINE_SHARED int rope_end() const { return rope_start + (count / columns > columns ? count / columns : columns); }
};

/// A batch row's sequence and position. The rows of one sequence are adjacent and in order, and are called a run.
struct RowMeta {
  std::byte* const* pages;  ///< The sequence's page table. Pages are zero until written.
  std::byte* recurrent;     ///< The sequence's recurrent state, all layers'.
  int position;
  int run_rows;         ///< On a run's first row its length, otherwise 0.
  int run_kept;         ///< On a run's first row, how many of its rows enter the recurrent state. 0 leaves it as it is.
  int image_count = 0;  ///< How many of the sequence's `images` begin at this position or before.
  const ImageSpan* images = nullptr;

  MORAINE_SHARED bool is_image() const {
    return image_count > 0 && position - images[image_count - 1].first < images[image_count - 1].count;
  }
  /// What a pair of values turns by at position `at`, this row's or an earlier one. Under M-RoPE the pairs take turns
  /// at an image's time, row and column, and an image moves later text on by its longer side alone.
  MORAINE_SHARED int rope_position(int at, int pair) const {
    int index = image_count - 1;
    while (index >= 0 && images[index].first > at) --index;
    if (index < 0 || images[index].columns == 0) return at;
    const ImageSpan image = images[index];
    const int offset = at - image.first;
    if (offset >= image.count) return image.rope_end() + offset - image.count;
    return image.rope_start + (pair % 3 == 0 ? 0 : pair % 3 == 1 ? offset / image.columns : offset % image.columns);
  }
};

/// The rows of one forward pass: a decode step of any sequences, or a prefill chunk, whose rows all enter the recurrent
/// state. An operation on a chunk's KV cache or recurrent state takes the rows of one sequence at a time.
struct Batch {
  const RowMeta* row_meta = nullptr;  ///< In the device's memory.
  int count = 0;
  bool is_prompt = false;
  int first_position = 0;      ///< A prefill chunk's first position.
  bool has_far_pages = false;  ///< Whether some of the KV pages may lie in RAM, across PCIe. Prefill only.
  int context = 0;  ///< Decode only: a bound on the positions, the same for all steps that share a recording.

  int position_limit() const { return is_prompt ? first_position + count : context; }
  /// Some of a prompt's rows. Its first row need not begin a run.
  Batch slice(int first, int rows) const {
    return {row_meta + first, rows, is_prompt, first_position + first, has_far_pages, context};
  }
};

}  // namespace moraine::compute
