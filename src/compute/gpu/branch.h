#pragma once

#include <deque>
#include <utility>
#include <vector>

#include "compute/gpu/vendor/runtime.h"

namespace moraine::gpu {

/// A second line of kernels in a graph that is being recorded. They are recorded only at the join, since a kernel that
/// follows two others starts early only on the first of them.
class Branch {
 public:
  Branch() = default;
  explicit Branch(runtime::Stream stream) : stream_(std::move(stream)) {}

  /// A queue whose kernels follow those that `trunk` has so far. They go ahead of those of earlier forks, as the
  /// innermost block is the first to need its results.
  runtime::Queue fork(runtime::Queue trunk) {
    runtime::order_after(stream_, trunk.stream);
    trunk.stream = stream_;
    trunk.held = &forks_.emplace_front();
    return trunk;
  }

  void join(const runtime::Stream& trunk) {
    if (forks_.empty()) return;
    for (const Launches& fork : forks_) {
      for (const compute::Program& launch : fork) launch();
    }
    abandon(trunk);
  }

  /// Joins without recording any more.
  void abandon(const runtime::Stream& trunk) {
    if (!std::exchange(forks_, {}).empty()) runtime::order_after(trunk, stream_);
  }

 private:
  using Launches = std::vector<compute::Program>;

  runtime::Stream stream_;
  std::deque<Launches> forks_;
};

}  // namespace moraine::gpu
