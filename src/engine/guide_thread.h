#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "engine/guide.h"

namespace moraine::engine {

/// Calls one guide's `prepare`, so that a slow guide holds up neither the model nor other guides.
class GuideThread {
 public:
  /// `on_ready` is called on the new thread after each `prepare`.
  GuideThread(Guide& guide, std::function<void()> on_ready);

  /// Once it is ready, and until it is again, nothing else may use the guide. If it `yields`, it first rests for so
  /// long that slow calls take only a small share of a processor's time.
  void start(bool yields);
  bool is_ready() const;
  /// Whether it became ready within `seconds`. Throws what `prepare` threw.
  bool await(double seconds);

 private:
  void serve(const std::stop_token& stop);

  Guide& guide_;
  std::function<void()> on_ready_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  bool is_busy_ = false;
  bool yields_ = false;
  std::exception_ptr failure_;
  std::jthread thread_;
};

}  // namespace moraine::engine
