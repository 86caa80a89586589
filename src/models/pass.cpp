#include "models/pass.h"

#include <algorithm>
#include <utility>

#include "compute/routines/routine.h"

namespace moraine::models {

compute::Operand Pass::rounded_for(const compute::Matrix& weights, compute::Operand in) const {
  if (!quant::is_float(weights.type)) device.run(compute::Round{in});
  return in;
}

void Pass::for_each_input(const std::function<void(int first, const compute::Batch& rows)>& visit) const {
  int first = 0;
  const auto visit_up_to = [&](int end) {
    compute::Batch rows = batch.slice(first, end - first);
    if (first > 0) rows.first_position = 0;
    visit(std::exchange(first, end), rows);
  };
  for (const int end : input_ends) visit_up_to(end);
  if (first < batch.count) visit_up_to(batch.count);
}

void Pass::advance_state(size_t offset, size_t bytes, const std::function<void(int first, int rows)>& advance) const {
  int done = 0;
  for (const Snapshot& snapshot : snapshots) {
    const int end = snapshot.position - batch.first_position;
    advance(done, end - done);
    device.run(compute::CopyState{batch, offset, bytes, snapshot.state});
    done = end;
  }
  if (done < batch.count) advance(done, batch.count - done);
}

void Pass::remember(compute::Rows fresh, const compute::RingBuffer& ring) const {
  advance_state(ring.offset, ring.bytes(), [&](int first, int count) {
    device.run(compute::Remember{batch.slice(first, count), fresh.slice(first, count), ring});
  });
}

int Pass::rows_in_reach(int window) const {
  if (!batch.is_prompt) return batch.count;
  return std::min(batch.count, window + (snapshots.empty() ? 0 : batch.position_limit() - snapshots[0].position));
}

Pass Pass::for_last_rows(int count) const {
  Pass own{device, store, batch.slice(batch.count - count, count), width, device.scratch().rows(count, width)};
  own.snapshots = snapshots;
  return own;
}

}  // namespace moraine::models
