#pragma once

// The queries and keys of an indexer that has one key for each block of positions.

#include "compute/elementary.h"
#include "compute/routines/ring_buffer.h"
#include "compute/routines/team.h"
#include "compute/selection.h"

namespace moraine::compute {

/// An RMS norm, and then RoPE on the leading values, which pairs value i with i + `pairs`.
struct NormAndRope {
  int size;
  const float* norm;
  float epsilon;
  int pairs;
  const float* frequencies;

  /// Calls `store(i, value)` for every value of the head.
  template <class Team, class Value, class Store>
  MORAINE_ROUTINE void apply(Team& team, const RowMeta& meta, int position, Value value, Store store) const {
    const float inverse = inverse_rms(team, size, epsilon, value);
    const auto normalised = [&](int i) { return value(i) * inverse * norm[i]; };
    team.each(size, [&](int i) {
      if (i >= 2 * pairs) return store(i, normalised(i));
      const bool leads = i < pairs;
      const int pair = leads ? i : i - pairs;
      const float angle = static_cast<float>(meta.rope_position(position, pair)) * frequencies[pair];
      store(i, normalised(i) * compute::cosine(angle) +
                   (leads ? -normalised(i + pairs) : normalised(i - pairs)) * compute::sine(angle));
    });
  }
};

struct RotateQueries {
  Batch batch;
  NormAndRope rope;
  Rows raw;
  Rows out;

  Items items() const { return {raw.count, raw.width / rope.size, rope.size}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int head) const {
    const float* from = raw.row(row) + head * rope.size;
    float* to = out.row(row) + head * rope.size;
    const RowMeta meta = batch.row_meta[row];
    rope.apply(team, meta, meta.position, [&](int i) { return from[i]; }, [&](int i, float value) { to[i] = value; });
  }
};

/// A row that completes a block stores the block's key: the mean of its raw keys, rotated to its first position.
/// A step's rows also go on the ring buffer, which has room for them.
struct PoolKeys {
  Batch batch;
  NormAndRope rope;
  Rows raw;
  RingBuffer ring;
  PagedRows keys;
  Rows means;  ///< Scratch, as large as `raw`.

  Items items() const { return {raw.count, 1, 2 * raw.width}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int /*part*/) const {
    const RowMeta& meta = batch.row_meta[row];
    if (!batch.is_prompt) team.each(raw.width, [&](int i) { ring.at(meta, meta.position)[i] = raw.row(row)[i]; });
    if ((meta.position + 1) % keys.ratio != 0) return;
    float* mean = means.row(row);
    team.each(raw.width, [&](int i) {
      float sum = 0;
      for (int back = keys.ratio - 1; back >= 0; --back) sum += ring.recall(batch, raw, row, back)[i];
      mean[i] = sum / static_cast<float>(keys.ratio);
    });
    team.sync();
    std::byte* to = keys.row(meta, meta.position / keys.ratio);
    rope.apply(
        team, meta, meta.position + 1 - keys.ratio, [&](int i) { return mean[i]; },
        [&](int i, float value) { keys.store(to, i, value); });
  }
};

}  // namespace moraine::compute
