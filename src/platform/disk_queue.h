#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "platform/disk_reader.h"

namespace moraine::platform {

/// How files are read while a model runs. Each falls back on the next where the system refuses it.
enum class DiskMethod {
  kRing,      ///< io_uring, or overlapped reads on Windows, past the page cache.
  kThreads,   ///< One read at a time on many threads, past the page cache.
  kBuffered,  ///< The same through the page cache.
};

/// Reads that go on in the background, by urgency and then in the order of their starts. Each disk has a queue and
/// threads of its own, so none waits for another. Threads may share it.
class DiskQueue {
 public:
  struct Request;
  using Ticket = std::shared_ptr<Request>;

  enum class Urgency {
    kNow,
    kGuess,     ///< Only while nothing urgent is waiting or under way, and few at once, so as to delay that little.
    kWhenIdle,  ///< Only while nothing else has been asked for lately.
  };

  explicit DiskQueue(DiskMethod method = DiskMethod::kRing) : method_(method) {}
  /// Every ticket must be finished or cancelled before.
  ~DiskQueue();

  /// Opens a file for this queue, unless it is open. It must outlive the queue.
  const DirectFile& open(const InputFile& file);

  Ticket start(std::span<const DiskRead> reads, Urgency urgency = Urgency::kNow);
  /// Makes the reads urgent. Returns whether they have ended already.
  bool hurry(const Ticket& ticket);
  bool has_ended(const Ticket& ticket);
  /// Drops the reads that have not begun, without waiting for the others. Returns the bytes that it dropped.
  size_t withdraw(const Ticket& ticket);
  /// Waits for the reads. Throws `Error` if one has failed. After this or `cancel`, nothing writes to their memory.
  void finish(const Ticket& ticket);
  void cancel(const Ticket& ticket);

 private:
  using Clock = std::chrono::steady_clock;

  struct Disk {
    uint64_t volume = 0;
    std::array<std::deque<Ticket>, 3> queues;  ///< By urgency.
    std::array<size_t, 3> under_way{};         ///< The threads that are reading, likewise.
    Clock::time_point last_asked;
    std::condition_variable has_work;
    std::vector<std::jthread> threads;
  };

  void enqueue(const Ticket& ticket, Urgency urgency);
  void start_threads(Disk& disk);
  void work(Disk& disk, DiskReader& reader);
  /// The urgency whose queue is next, once there is one. Nothing when it is time to stop.
  std::optional<Urgency> await_work(Disk& disk, std::unique_lock<std::mutex>& lock) const;

  DiskMethod method_;
  std::mutex mutex_;
  std::condition_variable has_ended_;
  std::deque<DirectFile> files_;
  bool is_stopping_ = false;
  std::map<uint64_t, Disk> disks_;  ///< By volume.
};

}  // namespace moraine::platform
