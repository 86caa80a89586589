#pragma once

#include <cstddef>

#include "compute/routines/team.h"
#include "compute/tensors.h"

namespace moraine::compute {

/// Rows that later positions look back on: a ring by position, in a sequence's recurrent state. It has room for a
/// run's rows beyond its reach, so rejected drafts overwrite nothing that is still needed, and it needs no commit.
struct RingBuffer {
  size_t offset = 0;
  int width = 0;
  int reach = 0;  ///< The furthest that a row looks back.

  MORAINE_SHARED int slots() const { return reach + kMaxRunRows; }
  size_t bytes() const { return sizeof(float) * slots() * width; }

  MORAINE_SHARED float* at(const RowMeta& meta, int position) const {
    return reinterpret_cast<float*>(as_global(meta.recurrent) + offset) +
           static_cast<size_t>(position % slots()) * width;
  }
  /// The values for the position `back` before batch row `row`. They come from `fresh`, the batch's own values, if that
  /// position is in the batch, and otherwise from the ring. Null before the sequence's start.
  MORAINE_SHARED const float* recall(const Batch& batch, Rows fresh, int row, int back) const {
    const RowMeta& meta = batch.row_meta[row];
    if (back > meta.position) return nullptr;
    const bool is_fresh = back <= row && batch.row_meta[row - back].recurrent == meta.recurrent;
    return is_fresh ? fresh.row(row - back) : at(meta, meta.position - back);
  }
};

/// Puts a batch's rows on a ring buffer, once nothing more will be recalled for the batch.
struct Remember {
  Batch batch;
  Rows fresh;
  RingBuffer ring;

  /// Of a prompt, only the last rows stay on the ring. Those of a step may each have a ring of their own.
  Items items() const {
    return Strip::items(batch.is_prompt && batch.count > ring.slots() ? ring.slots() : batch.count, ring.width);
  }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int from_end, int part) const {
    const int row = batch.count - 1 - from_end;
    const Strip strip(part, ring.width);
    const float* from = fresh.row(row) + strip.first;
    float* to = ring.at(batch.row_meta[row], batch.row_meta[row].position) + strip.first;
    team.each(strip.count, [&](int i) { to[i] = from[i]; });
  }
};

}  // namespace moraine::compute
