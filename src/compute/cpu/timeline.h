#pragma once

#include <utility>

#include "base/stopwatch.h"
#include "compute/stint.h"

namespace moraine::compute::cpu {

/// Times the CPU's operations, while it is on.
class Timeline {
 public:
  void set_on(bool is_on) {
    is_on_ = is_on;
    take();
  }

  template <class Operation>
  void run(const Stint& stint, const Operation& operation) {
    if (!is_on_) return operation();
    const Stopwatch stopwatch;
    operation();
    profile_[stint.part].seconds += stopwatch.seconds();
    profile_[stint.part].bytes += stint.load().bytes;
  }

  /// Since the last call.
  Profile take() {
    profile_[Part::kOther].seconds = std::exchange(stopwatch_, {}).seconds() - profile_.seconds();
    return std::exchange(profile_, {});
  }

 private:
  bool is_on_ = false;
  Stopwatch stopwatch_;
  Profile profile_;
};

}  // namespace moraine::compute::cpu
