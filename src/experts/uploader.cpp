#include "experts/uploader.h"

#include <algorithm>
#include <utility>

#include "experts/cpu_queue.h"

namespace moraine::experts {

size_t Uploader::size(std::span<const Layer> layers) {
  size_t largest = 0;
  for (const Layer& layer : layers) largest = std::max(largest, layer.shape.bytes);
  return kBuffers * largest;
}

Uploader::Uploader(compute::Gpu& gpu, compute::Cpu& cpu, std::span<const Layer> layers)
    : gpu_(gpu), cpu_(cpu), buffer_bytes_(size(layers) / kBuffers), memory_(gpu.allocate_host(size(layers))) {}

void Uploader::start(const compute::Copy& copy, bool is_pinned) {
  gpu_.prefetch({copy.to, is_pinned ? copy.from : stage(copy.from, copy.bytes), copy.bytes});
  started_ += copy.bytes;
  if (!is_pinned) ends_[latest_] = started_;
}

const std::byte* Uploader::stage(const void* weights, size_t bytes) {
  latest_ = (latest_ + 1) % kBuffers;
  // Transfers arrive in order, so the buffer is free once only later ones are under way.
  if (const uint64_t end = std::exchange(ends_[latest_], 0)) gpu_.drain_prefetches(started_ - end);
  std::byte* const buffer = memory_.get() + latest_ * buffer_bytes_;
  copy_on_all_threads(cpu_, buffer, static_cast<const std::byte*>(weights), bytes);
  return buffer;
}

}  // namespace moraine::experts
