#pragma once

// The arguments of the token mixers: attention and the delta net. Pointers are in the device's memory.

#include <cstddef>

#include "compute/operations.h"
#include "compute/selection.h"

namespace moraine::compute {

/// Causal softmax attention with grouped KV heads, from the projections to the input of the output matrix.
struct Attention {
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  float score_scale = 1;
  bool gated = false;  ///< Each head's query is followed by as many gate values; the output is times their sigmoid.

  const float* query_norm = nullptr;  ///< Per-head RMS norms before RoPE, or null.
  const float* key_norm = nullptr;
  float epsilon = 0;
  bool normalises_values = false;  ///< By such a norm without weights.

  int rotary_size = 0;                 ///< RoPE applies to so many leading values of a head.
  bool adjacent_pairs = false;         ///< Pair i is (2i, 2i + 1) instead of (i, i + rotary_size / 2).
  const float* frequencies = nullptr;  ///< Pair i turns by `RowMeta::rope_position` * frequencies[i].

  /// If not 0, the sliding window: a row sees so many positions, its own included. The KV cache is then a ring of pages
  /// in the recurrent state.
  int window = 0;
  /// For block drafters. If not 0, the batch is one run of so many rows, which attend to each other without a causal
  /// mask.
  int block = 0;

  KvType kv_type = KvType::F16;
  size_t offset =
      0;  ///< Of the ring, or of this layer in a page: keys [kv_heads][kPageTokens][head_size], then values.

  /// This layer's part of a page.
  size_t page_bytes() const;
  /// The most rows of a batch with a window. The ring has room for them, so a step's rows need no commit.
  MORAINE_SHARED int window_rows() const { return window > 4 * kPageTokens ? window / 4 : kPageTokens; }
  MORAINE_SHARED int ring_pages() const { return ceil_div(window + window_rows(), kPageTokens); }
  /// `bytes` is `page_bytes()`.
  MORAINE_SHARED std::byte* page_of(const RowMeta& meta, int position, size_t bytes) const {
    const int page = position / kPageTokens;
    return as_global(window == 0 ? as_global(meta.pages)[page] : meta.recurrent + page % ring_pages() * bytes) + offset;
  }
};
static_assert(kMaxRunRows <= kPageTokens, "A window's ring must have room for a run.");

/// The keys that a row sees are numbered from `first` to `last`: by position, unless a selection lists them.
struct Reach {
  int first;
  int last;
};

struct AttentionInput {
  Rows queries, keys, values;
  Rows gates;           ///< If it has data, the output is times their sigmoid.
  Selection selection;  ///< If it exists, the only positions that each row sees.
  Rows sinks{};  ///< If it has data, each head's score for a key without a value. Width 0 gives all rows the same.
  /// If it has data, each head's equal share of a row is added to the scores of the latest keys, the row's own first.
  /// Not with a selection or a block.
  Rows distance_biases{};

  MORAINE_SHARED const float* query(const Attention& attention, int row, int head) const {
    return queries.row(row) + head * attention.head_size * (attention.gated ? 2 : 1);
  }
  /// Null without a gate.
  MORAINE_SHARED const float* gate(const Attention& attention, int row, int head) const {
    if (attention.gated) return query(attention, row, head) + attention.head_size;
    return gates.data != nullptr ? gates.row(row) + head * attention.head_size : nullptr;
  }
  AttentionInput slice(int first, int rows) const {
    const auto some = [&](Rows all) { return all.slice_if_any(first, rows); };
    return {some(queries), some(keys),           some(values), some(gates), selection.from_row(first),
            some(sinks),   some(distance_biases)};
  }
};

MORAINE_SHARED Reach reach_of(const Attention& attention, const Selection& selection, int row, int position) {
  if (selection.exists()) return {0, selection.count_of(row) - 1};
  if (attention.block > 0) position += attention.block - 1 - row;
  return {attention.window == 0 || position < attention.window ? 0 : position + 1 - attention.window, position};
}

/// A gated delta net, from the projections to the input of the output matrix.
struct DeltaNet {
  static constexpr int kTaps = 4;
  static constexpr float kUnitEpsilon = 1e-6F;  ///< The epsilon of the L2 norm of queries and keys.

  int key_heads = 0;
  int value_heads = 0;
  int head_size = 0;
  bool tiled_heads = false;            ///< Value head h uses key head h % key_heads. Otherwise neighbours share one.
  const float* convolution = nullptr;  ///< [channels][kTaps]; the last tap meets the current row.
  /// Per value head: the state shrinks by exp(decay * softplus(a + decay_bias)). Null in Kimi's delta attention (KDA),
  /// which has `DeltaNetInput::decays` instead.
  const float* decay = nullptr;
  const float* decay_bias = nullptr;
  const float* norm = nullptr;  ///< The RMS norm of each head's output, which is then times silu(gate).
  float epsilon = 0;
  bool sigmoid_gate = false;    ///< The output gate is a sigmoid instead of silu.
  bool full_precision = false;  ///< Forbids the chunk form's 16-bit products.

  /// Of this layer in a sequence's recurrent state: floats [value_heads][key][value], then the last inputs of the
  /// convolution, [kTaps - 1][channels], oldest first.
  size_t state_offset = 0;

  MORAINE_SHARED int key_head_of(int head) const {
    return tiled_heads ? head % key_heads : head / (value_heads / key_heads);
  }
  MORAINE_SHARED bool decays_by_channel() const { return decay == nullptr; }
  /// Where a head's b lies in a row of `DeltaNetInput::rates`.
  MORAINE_SHARED int strength_column(int head) const {
    const int ratio = value_heads / key_heads;
    return decays_by_channel() ? head : head / ratio * 2 * ratio + head % ratio;
  }
  int note_floats() const { return channels() + 2 * value_heads; }
  MORAINE_SHARED int channels() const { return (2 * key_heads + value_heads) * head_size; }
  MORAINE_SHARED int matrix_floats() const { return value_heads * head_size * head_size; }
  /// This layer's part of the recurrent state.
  size_t state_bytes() const;
};

struct DeltaNetInput {
  Rows mixed;  ///< All heads' queries, then keys, then values, before the convolution.
  /// In groups of value_heads / key_heads adjacent heads: their b (strength before the sigmoid), then their a. KDA has
  /// no a.
  Rows rates;
  Rows gate;  ///< A commit needs none.
  /// Where a device may keep what it has made of `mixed` and `rates`, for a commit to start from: `note_floats` for
  /// each row. It may be null.
  float* notes = nullptr;
  Rows decays{};  ///< In KDA, for each value head the factor on what the state holds for each of a key's values.

  DeltaNetInput slice(int first, int rows) const {
    const auto some = [&](Rows all) { return all.slice_if_any(first, rows); };
    return {some(mixed), some(rates), some(gate), notes, some(decays)};
  }
};

}  // namespace moraine::compute
