#include "engine/guide_thread.h"

#include <chrono>
#include <utility>

#include "base/stopwatch.h"

namespace moraine::engine {
namespace {

using Seconds = std::chrono::duration<double>;

/// While a guide has the processor of one of the model's threads, all of those wait. This rest for each second of work
/// keeps the loss to an eighth.
constexpr double kRestPerWork = 7;
/// Calls up to this length are too short to be worth a rest.
constexpr double kQuickSeconds = 0.001;

}  // namespace

GuideThread::GuideThread(Guide& guide, std::function<void()> on_ready)
    : guide_(guide), on_ready_(std::move(on_ready)), thread_([this](const std::stop_token& stop) { serve(stop); }) {}

void GuideThread::start(bool yields) {
  const std::scoped_lock lock(mutex_);
  is_busy_ = true;
  yields_ = yields;
  changed_.notify_all();
}

bool GuideThread::is_ready() const {
  const std::scoped_lock lock(mutex_);
  return !is_busy_;
}

bool GuideThread::await(double seconds) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, Seconds(seconds), [this] { return !is_busy_; })) return false;
  if (failure_) std::rethrow_exception(failure_);
  return true;
}

void GuideThread::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  for (double worked = 0; changed_.wait(lock, stop, [this] { return is_busy_; });) {
    if (yields_ && worked > kQuickSeconds)
      changed_.wait_for(lock, stop, Seconds(kRestPerWork * worked), [] { return false; });
    if (stop.stop_requested()) return;
    lock.unlock();
    const Stopwatch stopwatch;
    try {
      guide_.prepare();
    } catch (...) {
      failure_ = std::current_exception();
    }
    worked = stopwatch.seconds();
    lock.lock();
    is_busy_ = false;
    changed_.notify_all();
    lock.unlock();
    on_ready_();
    lock.lock();
  }
}

}  // namespace moraine::engine
