#pragma once

#include <array>
#include <bitset>

#include "compute/tensors.h"

namespace moraine::engine::drafting {

/// What a step takes for each number of rows, with the experts that more rows miss.
///
/// The times move together as caches warm and contexts grow, while their ratios stay. So this is a Kalman filter over
/// their logarithms: timing one number of rows updates all, and it knows which ratios it is unsure of.
class StepCosts {
 public:
  StepCosts();

  void note(int rows, double seconds);
  bool is_known() const { return latest_ >= 0; }
  /// Errs low by as much as it is unsure, so that what may be cheap gets tried.
  double hopeful_seconds(int rows) const;

 private:
  using ByRows = std::array<double, compute::kNarrowStepRows>;

  ByRows logs_;
  std::array<ByRows, compute::kNarrowStepRows> covariance_;
  double noise_;     ///< The variance of one timing.
  int latest_ = -1;  ///< The index of the rows that were timed last.
  std::bitset<compute::kNarrowStepRows> has_run_;
};

/// What one pass of a drafter takes: the median of the last few, which is 0 until most of them are known.
class PassCost {
 public:
  void note(double seconds);
  /// Lets a round pass. The cost sinks slowly, so that one bad spell does not bar a drafter for good.
  void age();
  double seconds() const;

 private:
  std::array<double, 5> latest_{};
};

}  // namespace moraine::engine::drafting
