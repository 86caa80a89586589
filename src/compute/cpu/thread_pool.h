#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace moraine::compute::cpu {

struct Task {
  int index;
  int thread;        ///< 0 is the caller's.
  bool is_followed;  ///< The same thread will probably take the next index, so its data is worth prefetching.
};

/// Runs numbered tasks on the calling thread and on workers, which spin for a millisecond after a job and then sleep.
///
/// Each thread starts on its own share of consecutive tasks, so that it streams through memory, and then steals from
/// the others' ends. Nothing waits for a worker that has taken no task.
class ThreadPool {
 public:
  /// `threads` includes the caller. 0 takes one for each physical core that the process may use.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }
  bool has_spare_processor() const { return has_spare_processor_; }

  /// Calls `body(Task)` for each index below `count`. It must not throw, nor start another job.
  template <class Body>
  void run(int count, const Body& body) {
    run_job(count, {&body, [](const void* erased, Task task) { (*static_cast<const Body*>(erased))(task); }});
  }

 private:
  static constexpr size_t kCacheLine = 64;

  struct Job {
    const void* body;
    void (*call)(const void* body, Task task);
  };
  struct alignas(8) Range {
    int first;
    int end;
  };
  struct alignas(kCacheLine) Share {
    std::atomic<Range> untaken{};
  };

  void run_job(int count, Job job);
  void work(int thread);
  int run_share(int thread, Share& share, bool is_own);
  void serve(int thread);
  void announce_job();
  void await_job(uint32_t last_job);
  void stop();

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  bool has_spare_processor_ = false;
  double eager_seconds_ = 0;  ///< How long a waiting thread spins before it offers its core to others.

  alignas(kCacheLine) std::atomic<uint32_t> job_number_ = 0;
  std::atomic<bool> is_stopping_ = false;
  Job job_{};  ///< Read only by a thread that holds an unfinished task.
  alignas(kCacheLine) std::atomic<int> unfinished_ = 0;

  // Not `std::atomic::wait`, which loses wake-ups in libstdc++ 12 for Windows.
  alignas(kCacheLine) std::atomic<int> sleepers_ = 0;
  std::mutex sleep_mutex_;
  std::condition_variable has_job_;
};

}  // namespace moraine::compute::cpu
