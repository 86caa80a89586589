#include "compute/cpu/thread_pool.h"

#include <algorithm>
#include <limits>
#include <system_error>

#include "base/error.h"
#include "base/portable.h"
#include "base/stopwatch.h"
#include "platform/topology.h"

namespace moraine::compute::cpu {
namespace {

constexpr int kMaxThreads = 1024;
constexpr double kEagerSeconds = 300e-6;  // Longer than the GPU takes between two layers' misses.
constexpr double kAwakeSeconds = 1e-3;

/// Returns whether `is_done` came true within `seconds`.
template <class Condition>
bool spin_until(Condition is_done, double eager_seconds, double seconds) {
  const Stopwatch stopwatch;
  while (true) {
    for (int spin = 0; spin < 64; ++spin) {
      if (is_done()) return true;
      __builtin_ia32_pause();
    }
    const double waited = stopwatch.seconds();
    if (waited >= seconds) return false;
    if (waited >= eager_seconds) std::this_thread::yield();
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  if (threads < 0 || threads > kMaxThreads)
    fail("Cannot run {} threads. Set --threads to at most {}.", threads, kMaxThreads);
  const std::vector<platform::Core> cores = platform::usable_cores();
  const int core_count = static_cast<int>(cores.size());
  const int quota = std::min(core_count, platform::core_quota().value_or(core_count));
  if (threads == 0) threads = quota;
  shares_ = std::vector<Share>(threads);
  eager_seconds_ = threads <= quota ? kEagerSeconds : 0;
  int processors = 0;
  for (const platform::Core& core : cores) processors += static_cast<int>(core.processors.size());
  has_spare_processor_ = threads < std::min(processors, platform::core_quota().value_or(processors));

  // Under a quota other containers use the same cores, and only the system knows which are free. The caller is never
  // pinned, since the threads that it starts would inherit that; the first core is left to it.
  const bool pins = threads <= core_count && quota == core_count;
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread, core = pins ? std::optional(cores[thread]) : std::nullopt] {
        if (core) platform::pin_thread(*core);
        serve(thread);
      });
    }
  } catch (const std::system_error& error) {
    stop();
    fail("Cannot start {} threads: {}. Lower --threads.", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  is_stopping_ = true;
  announce_job();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run_job(int count, Job job) {
  if (count <= 1 || workers_.empty()) {
    for (int index = 0; index < count; ++index) job.call(job.body, {index, 0, index + 1 < count});
    return;
  }
  job_ = job;
  unfinished_.store(count, std::memory_order_relaxed);
  const auto start = [&](int64_t thread) { return static_cast<int>(ceil_div<int64_t>(thread * count, threads())); };
  for (int thread = 0; thread < threads(); ++thread) {
    shares_[thread].untaken.store({start(thread), start(thread + 1)}, std::memory_order_release);
  }
  announce_job();
  work(0);
  spin_until([&] { return unfinished_ == 0; }, eager_seconds_, std::numeric_limits<double>::infinity());
}

void ThreadPool::work(int thread) {
  for (int step = 0; step < threads(); ++step) {
    const int finished = run_share(thread, shares_[(thread + step) % threads()], step == 0);
    if (finished > 0 && unfinished_.fetch_sub(finished) == finished) return;
  }
}

int ThreadPool::run_share(int thread, Share& share, bool is_own) {
  int finished = 0;
  for (Range range = share.untaken; range.first < range.end; range = share.untaken) {
    // Enough to stream through, which the atomic exchange interrupts, but little enough that nobody waits long for it.
    const int count = ceil_div(range.end - range.first, 8);
    const int first = is_own ? range.first : range.end - count;
    const Range left = is_own ? Range{first + count, range.end} : Range{range.first, first};
    if (!share.untaken.compare_exchange_weak(range, left)) continue;
    for (int index = first; index < first + count; ++index)
      job_.call(job_.body, {index, thread, index + 1 < range.end});
    finished += count;
  }
  return finished;
}

void ThreadPool::serve(int thread) {
  for (uint32_t number = job_number_; !is_stopping_; number = job_number_) {
    work(thread);
    await_job(number);
  }
}

void ThreadPool::announce_job() {
  ++job_number_;
  if (sleepers_ == 0) return;
  const std::lock_guard lock(sleep_mutex_);
  has_job_.notify_all();
}

/// A worker counts itself as a sleeper before its last look at the job number, so it sees a new job or is woken for it.
void ThreadPool::await_job(uint32_t last_job) {
  const auto is_announced = [&] { return job_number_ != last_job; };
  if (spin_until(is_announced, eager_seconds_, kAwakeSeconds)) return;
  std::unique_lock lock(sleep_mutex_);
  ++sleepers_;
  has_job_.wait(lock, is_announced);
  --sleepers_;
}

}  // namespace moraine::compute::cpu
