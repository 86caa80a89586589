#pragma once

// Multi-head latent attention (MLA): one vector, a latent, is the key and the value of all heads. Pointers are in the
// device's memory.

#include <cfloat>
#include <cstddef>

#include "compute/operation_cost.h"
#include "compute/routines/ring_buffer.h"
#include "compute/routines/routine_list.h"
#include "compute/scratch.h"
#include "compute/selection.h"

namespace moraine::compute {

/// Two neighbouring values of a head, or the cosine and the sine of an angle.
struct alignas(8) Pair {
  float x, y;
};

/// The RoPE angles of a batch's rows. They rotate the last values of a head, in adjacent pairs.
struct Turns {
  Pair* angles = nullptr;  ///< [rows][pairs]
  int pairs = 0;

  /// Turns the values that begin `from_end` before the end of their head: forwards with a `direction` of 1, back with
  /// -1.
  MORAINE_SHARED Pair turn(int row, int from_end, Pair values, float direction) const {
    if (from_end > 2 * pairs) return values;
    const Pair angle = angles[(row + 1) * pairs - from_end / 2];
    const float sine = direction * angle.y;
    return {values.x * angle.x - values.y * sine, values.y * angle.x + values.x * sine};
  }
};

/// Consecutive entries of a row's window, or of its selection.
struct LatentSpan {
  bool in_window;
  int first;
  int count;
};

/// Each row attends to the latents of its window, its own included, and to the compressed ones that were selected for
/// it. Queries are turned by the row's position, and the results are turned back.
struct LatentAttention {
  int heads = 0;
  int size = 0;  ///< A multiple of 8.
  float score_scale = 1;
  const float* sinks = nullptr;  ///< If not null, each head's score for a key that has no value.
  bool full_precision = false;   ///< Forbids 16-bit products.
  bool is_block = false;         ///< Whether all rows have the window of the last, and so see each other.
  RingBuffer window;             ///< There is none if its width is 0.
  PagedRows compressed;

  Rows fresh;  ///< The batch's own latents, which are not yet on the ring buffer.
  Turns turns;
  Selection selection;  ///< Of compressed latents. Unless it exists, none.
  Operand rows;         ///< Its floats are the queries. The results take their place.

  /// For some of the batch's rows.
  LatentAttention slice(int first, int count) const {
    LatentAttention some = *this;
    some.fresh = fresh.slice_if_any(first, count);
    some.turns.angles += static_cast<size_t>(first) * turns.pairs;
    some.selection = selection.from_row(first);
    some.rows = rows.slice(first, count);
    return some;
  }

  MORAINE_SHARED float sink_of(int head) const { return sinks != nullptr ? sinks[head] : -FLT_MAX; }
  MORAINE_SHARED float* head_of(int row, int head) const { return rows.values.row(row) + head * size; }

  /// A row's latents are taken in spans of up to `length`, which depend on nothing but the row.
  MORAINE_SHARED int spans(const Batch& batch, int row, int length) const {
    return ceil_div(in_window(batch, row), length) + ceil_div(selected(row), length);
  }
  int most_spans(int length) const {
    return ceil_div(window.reach + 1, length) + ceil_div(selection.most_entries(), length);
  }
  MORAINE_SHARED LatentSpan span(const Batch& batch, int row, int length, int index) const {
    const int window_spans = ceil_div(in_window(batch, row), length);
    const bool is_near = index < window_spans;
    const int first = (is_near ? index : index - window_spans) * length;
    const int left = (is_near ? in_window(batch, row) : selected(row)) - first;
    return {is_near, first, left < length ? left : length};
  }

  /// Otherwise floats.
  MORAINE_SHARED bool has_halves(const LatentSpan& span) const { return !span.in_window && compressed.is_half; }
  MORAINE_SHARED const std::byte* latent(const Batch& batch, int row, const LatentSpan& span, int index) const {
    const int entry = span.first + index;
    if (!span.in_window) return compressed.row(batch.row_meta[row], selection.entry(row, entry));
    return reinterpret_cast<const std::byte*>(window.recall(batch, fresh, window_end(batch, row), entry));
  }

 private:
  MORAINE_SHARED int window_end(const Batch& batch, int row) const { return is_block ? batch.count - 1 : row; }
  MORAINE_SHARED int in_window(const Batch& batch, int row) const {
    if (window.width == 0) return 0;
    const int position = batch.row_meta[window_end(batch, row)].position;
    return (position < window.reach ? position : window.reach) + 1;
  }
  MORAINE_SHARED int selected(int row) const { return selection.exists() ? selection.count_of(row) : 0; }
};

/// The routine that does a `LatentAttention`.
struct AttendLatent {
  Batch batch;
  LatentAttention attention;

  void run(cpu::Context& context) const;
  void launch(const gpu::runtime::Queue& queue, Scratch& scratch) const;
  OperationCost cost() const {
    const OperationCost::Past window = {sizeof(float) * attention.size * kPageTokens, attention.window.reach + 1};
    const OperationCost::Past selected = {attention.compressed.page_bytes(),
                                          attention.selection.most_entries() * attention.compressed.ratio};
    return {.part = Part::kAttention, .batch = batch, .pasts = {window, selected}};
  }
};

}  // namespace moraine::compute
