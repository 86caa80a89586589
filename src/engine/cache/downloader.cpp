#include "engine/cache/downloader.h"

#include <chrono>
#include <utility>
#include <vector>

#include "platform/pages.h"

namespace moraine::engine::cache {

RamCopy Downloader::start(const ShardedBufferPtr& source) {
  const compute::Buffer memory = platform::allocate_pages(source->bytes());
  // A copy that the cache drops before its turn is never made, and so never takes RAM.
  std::packaged_task<void()> task([wanted = std::weak_ptr(memory), copies = source->download_aside(memory.get())] {
    if (const compute::Buffer held = wanted.lock()) {
      for (const auto& copy : copies) copy();
    }
  });
  if (!thread_.joinable()) thread_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
  held_.push_back({source, task.get_future()});
  held_bytes_ += source->bytes();

  const std::scoped_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  has_task_.notify_one();
  return {memory, held_.back().arrival};
}

uint64_t Downloader::release(uint64_t bytes) {
  uint64_t released = 0;
  for (; !held_.empty(); held_.pop_front()) {
    const auto& [source, arrival] = held_.front();
    if (released >= bytes && arrival.wait_for(std::chrono::seconds(0)) != std::future_status::ready) break;
    arrival.wait();
    released += source->bytes();
  }
  held_bytes_ -= released;
  return released;
}

void Downloader::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_task_.wait(lock, stop, [this] { return !tasks_.empty(); })) {
    std::packaged_task<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
}

}  // namespace moraine::engine::cache
