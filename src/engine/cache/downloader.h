#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include "engine/sharded_buffer.h"

namespace moraine::engine::cache {

/// Host memory that may still be being filled.
struct RamCopy {
  compute::Buffer memory;
  std::shared_future<void> arrival{};  ///< Throws if the copy failed. Not valid if it was whole from the start.
};

/// Copies the devices' memory to RAM on a thread of its own, in order, so that no job's step waits for that. Only the
/// thread that uses the devices may call it. No stage may be on another rank.
class Downloader {
 public:
  /// `source` must not change any more. It is held until `release`.
  RamCopy start(const ShardedBufferPtr& source);
  /// Lets go of the sources that have been copied, and waits for more until those have `bytes` or none is left. Returns
  /// their size.
  uint64_t release(uint64_t bytes);
  uint64_t held_bytes() const { return held_bytes_; }

 private:
  struct Held {
    ShardedBufferPtr source;
    std::shared_future<void> arrival;
  };

  void work(const std::stop_token& stop);

  std::deque<Held> held_;  ///< Apart from the tasks, since a device's memory must be freed on the caller's thread.
  uint64_t held_bytes_ = 0;

  std::mutex mutex_;  ///< Guards `tasks_`.
  std::condition_variable_any has_task_;
  std::deque<std::packaged_task<void()>> tasks_;
  std::jthread thread_;  ///< From the first download on. Last, so that it is joined first.
};

}  // namespace moraine::engine::cache
