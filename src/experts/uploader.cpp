#include "experts/uploader.h"

#include <algorithm>
#include <utility>

#include "experts/cpu_queue.h"

namespace moraine::experts {

size_t Uploader::size(std::span<const Layer> layers) {
  size_t largest = 0;
  for (const Layer& layer : layers) largest = std::max(largest, layer.shape.bytes);
  return (kBuffers + 1) * largest;
}

Uploader::Uploader(compute::Gpu& gpu, compute::Cpu& cpu, std::span<const Layer> layers)
    : gpu_(gpu), cpu_(cpu), buffer_bytes_(size(layers) / (kBuffers + 1)), memory_(gpu.allocate_host(size(layers))) {}

void Uploader::start(const compute::Copy& copy, bool is_pinned) {
  const void* from = copy.from;
  if (!is_pinned) {
    latest_ = (latest_ + 1) % kBuffers;
    // Transfers arrive in order, so the buffer is free once only later ones are under way.
    if (const uint64_t end = std::exchange(ends_[latest_], started_ + copy.bytes))
      gpu_.drain_prefetches(started_ - end);
    from = fill(latest_, from, copy.bytes);
  }
  gpu_.prefetch({copy.to, from, copy.bytes});
  started_ += copy.bytes;
}

const std::byte* Uploader::stage(const void* weights, size_t bytes) { return fill(kBuffers, weights, bytes); }

const std::byte* Uploader::fill(int buffer, const void* weights, size_t bytes) {
  std::byte* const to = memory_.get() + buffer * buffer_bytes_;
  copy_on_all_threads(cpu_, to, static_cast<const std::byte*>(weights), bytes);
  return to;
}

}  // namespace moraine::experts
