#include "models/vision/segment_stream.h"

#include <algorithm>

namespace moraine::models {

void stream_segments(const TowerDevice& on, std::span<const Segment> segments, const SegmentProgram& program) {
  const int count = static_cast<int>(segments.size());
  if (on.gpu == nullptr) {
    for (int index = 0; index < count; ++index)
      on.device.run_prefill([&] { program(index, segments[index].memory.get()); });
    return;
  }
  compute::Gpu& gpu = *on.gpu;
  const size_t slot_bytes = std::ranges::max(segments, {}, &Segment::bytes).bytes;
  const compute::Buffer slots = gpu.allocate(2 * slot_bytes, compute::Lifetime::kSequence);
  const auto slot = [&](int index) { return slots.get() + index % 2 * slot_bytes; };
  const auto send = [&](int index) {
    gpu.prefetch({slot(index), segments[index].memory.get(), segments[index].bytes});
  };

  gpu.finish();  // Transfers do not wait for earlier operations, which may still use this memory.
  send(0);
  for (int index = 0; index < count; ++index) {
    gpu.await_prefetches();
    gpu.run_prefill([&] { program(index, slot(index)); });
    // After the launches, because a transfer from memory that is not pinned holds up the host.
    if (index + 1 < count) send(index + 1);
    gpu.finish();
  }
}

}  // namespace moraine::models
