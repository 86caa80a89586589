#pragma once

// Attention runs in three kernels: `prepare` applies the norms and RoPE and writes the KV cache, a "weigh" kernel sums
// the values under an online softmax, and `finish` merges those sums and applies the output gate.
//
// A sequence's keys are cut into blocks on a grid of absolute positions. Decode deals the blocks in turn to a fixed
// number of KV splits, each with its own softmax, as in flash decoding. That fills the GPU however few rows there are,
// and a row's rounding depends only on its position, not on the batch. Prefill has rows enough to do with one split.
//
// Under PDL (vendor/overlap.h), each kernel starts before the one ahead of it has ended. Until its `pdl_wait`,
//
// - `prepare` reads only weights, row metadata and page tables;
// - `weigh_blocks` also reads the selection and prefetches the KV cache, but not the queries or the new keys. This is
//   safe because `prepare` has no early `pdl_trigger`, so whatever ran before `prepare` has ended;
// - `finish` reads the output gate and the sinks, which were computed before `prepare`.

#include "compute/gpu/kernels/kv_cells.h"
#include "compute/gpu/kernels/tile_variants.h"
#include "compute/gpu/vendor/overlap.h"
#include "compute/mixers.h"

namespace moraine::gpu {

inline constexpr int kMaxHeadSize = 512;
inline constexpr int kBlockKeys = 32;
static_assert(compute::kPageTokens % kBlockKeys == 0);
/// A slot is one query head of one row. A thread block of `weigh_blocks` takes so many.
inline constexpr int kSlots = 64;
inline constexpr int kDividedSlots = 16;  ///< Where its warps divide the head among them.

/// The running state of an online softmax.
struct alignas(8) Softmax {
  float largest;
  float total;  ///< Of exp(score - largest).
};

struct AttentionPass {
  compute::Batch batch;
  compute::Attention attention;
  compute::Selection selection;
  int kv_splits;
  float* queries;      ///< [rows][heads][head_size], normalised, rotated and scaled.
  float* weighted;     ///< [rows][heads][kv_splits][head_size]: sums of exp(score - largest) * value.
  Softmax* softmaxes;  ///< [rows][heads][kv_splits]
  /// If not null, it stands for a selection: [rows][mask_words], with a bit for each position that the row sees.
  const uint32_t* masks = nullptr;
  int mask_words = 0;
  compute::Rows distance_biases{};  ///< See `compute::AttentionInput`.

  MORAINE_SHARED int heads_per_kv() const { return attention.heads / attention.kv_heads; }
  MORAINE_SHARED bool is_sparse() const { return selection.exists(); }
  /// Whether adjacent rows see nearly the same keys.
  MORAINE_SHARED bool shares_keys() const { return batch.is_prompt && !is_sparse(); }
  bool fits_tiles() const {
    const int size = attention.head_size;
    if (attention.kv_type == compute::KvType::F32 || (has_biases() && size != 128)) return false;
    if (size == 512) return !is_sparse() && heads_per_kv() <= kDividedSlots;
    return (size == 64 || size == 128 || size == 256) && heads_per_kv() <= kSlots;
  }
  MORAINE_SHARED bool has_biases() const { return distance_biases.data != nullptr; }
  MORAINE_DEVICE int bias_reach() const { return distance_biases.width / attention.heads; }
  MORAINE_DEVICE const float* biases_of(int row, int head) const {
    return distance_biases.row(row) + head * bias_reach();
  }
  /// The same pass for some rows of a prefill chunk, which has one KV split.
  AttentionPass slice(int first, int rows) const {
    const size_t slots = static_cast<size_t>(first) * attention.heads;
    return {batch.slice(first, rows),
            attention,
            selection.from_row(first),
            kv_splits,
            queries + slots * attention.head_size,
            weighted + slots * attention.head_size,
            softmaxes + slots,
            masks == nullptr ? masks : masks + static_cast<size_t>(first) * mask_words,
            mask_words,
            distance_biases.slice_if_any(first, rows)};
  }

  MORAINE_DEVICE compute::Reach reach(int row) const {
    return compute::reach_of(attention, selection, row, batch.row_meta[row].position);
  }
  /// Which of the block of keys from `first` on a row has not ruled out.
  MORAINE_DEVICE uint32_t mask_of(int row, int first) const {
    return masks == nullptr ? ~0U : masks[row * mask_words + first / kBlockKeys];
  }
  /// The number of KV splits that get any of these keys.
  MORAINE_DEVICE int splits_for(compute::Reach keys) const {
    return min(kv_splits, keys.last / kBlockKeys - keys.first / kBlockKeys + 1);
  }
  MORAINE_DEVICE float* query(int row, int head) const {
    return queries + (static_cast<size_t>(row) * attention.heads + head) * attention.head_size;
  }
  MORAINE_DEVICE size_t split_index(int row, int head, int split) const {
    return (static_cast<size_t>(row) * attention.heads + head) * kv_splits + split;
  }

  template <class Cell>
  MORAINE_DEVICE int head_cells() const {
    return attention.head_size / kCellValues<Cell>;
  }
  template <class Cell>
  MORAINE_DEVICE Cell* key(const compute::RowMeta& meta, int kv_head, int position) const {
    const size_t page_bytes = sizeof(Cell) * head_cells<Cell>() * 2 * attention.kv_heads * compute::kPageTokens;
    std::byte* page = in_vram(attention.page_of(meta, position, page_bytes));
    const int index = kv_head * compute::kPageTokens + position % compute::kPageTokens;
    return reinterpret_cast<Cell*>(page) + index * head_cells<Cell>();
  }
  /// From a key to that of the same position so many KV heads on. A page's values follow its last head's keys.
  template <class Cell>
  MORAINE_DEVICE int cells_over(int kv_heads) const {
    return kv_heads * compute::kPageTokens * head_cells<Cell>();
  }
  template <class Cell>
  MORAINE_DEVICE int cells_to_value() const {
    return cells_over<Cell>(attention.kv_heads);
  }
  template <class Cell>
  MORAINE_DEVICE Cell* value_of(Cell* key) const {
    return key + cells_to_value<std::remove_const_t<Cell>>();
  }
};

/// Fills `queries` and the KV cache.
void prepare_heads(const runtime::Queue& queue, const AttentionPass& pass, const compute::AttentionInput& in);

/// Fills `weighted` and `softmaxes`, for a pass that `fits_tiles`.
void weigh_by_tiles(MatrixTiles, const runtime::Queue& queue, const AttentionPass& pass);
void weigh_by_tiles(PortableTiles, const runtime::Queue& queue, const AttentionPass& pass);

}  // namespace moraine::gpu
