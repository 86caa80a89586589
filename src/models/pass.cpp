#include "models/pass.h"

#include <algorithm>
#include <utility>

#include "compute/routines/routine.h"

namespace moraine::models {

compute::Operand Pass::rounded_for(const compute::Matrix& weights, compute::Operand in) const {
  if (!quant::is_float(weights.type)) device.run(compute::Round{in});
  return in;
}

void Pass::for_each_sequence(const Visit& visit) const {
  if (sequences.size() <= 1) return visit(0, batch);  // The batch may be only its last rows.
  for (int first = 0; const SequenceRows& sequence : sequences) {
    compute::Batch rows = batch.slice(first, sequence.rows);
    rows.first_position = sequence.first_position;
    visit(std::exchange(first, first + sequence.rows), rows);
  }
}

void Pass::advance_state(size_t offset, size_t bytes, const Visit& advance) const {
  int sequence = 0;
  auto snapshot = snapshots.begin();
  for_each_sequence([&](int first, const compute::Batch& rows) {
    int done = 0;
    for (; snapshot != snapshots.end() && snapshot->sequence == sequence; ++snapshot) {
      const int end = snapshot->position - rows.first_position;
      advance(first + done, rows.slice(done, end - done));
      device.run(compute::CopyState{rows, offset, bytes, snapshot->state});
      done = end;
    }
    if (done < rows.count) advance(first + done, rows.slice(done, rows.count - done));
    ++sequence;
  });
}

void Pass::select(const compute::Indexer& indexer) const {
  for_each_sequence([&](int first, const compute::Batch& rows) { device.select(rows, indexer.from_row(first)); });
}

void Pass::remember(compute::Rows fresh, const compute::RingBuffer& ring) const {
  advance_state(ring.offset, ring.bytes(), [&](int first, const compute::Batch& rows) {
    device.run(compute::Remember{rows, fresh.slice(first, rows.count), ring});
  });
}

int Pass::rows_in_reach(int window) const {
  if (!batch.is_prompt || sequences.size() > 1) return batch.count;
  return std::min(batch.count, window + (snapshots.empty() ? 0 : batch.position_limit() - snapshots[0].position));
}

Pass Pass::for_last_rows(int count) const {
  Pass own{device, store, batch.slice(batch.count - count, count), width, device.scratch().rows(count, width)};
  own.snapshots = snapshots;
  own.sequences = sequences;
  return own;
}

}  // namespace moraine::models
