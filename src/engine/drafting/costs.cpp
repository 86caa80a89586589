#include "engine/drafting/costs.h"

#include <algorithm>
#include <cmath>

namespace moraine::engine::drafting {
namespace {

using compute::kNarrowStepRows;

// Before any timing, the time grows as a power of the rows: about 0.1 on a GPU, and up to 1 on a few cores.
constexpr double kAssumedPower = 0.4;
constexpr double kPowerVariance = 0.05;
constexpr double kBendVariance = 0.02;
constexpr double kLevelVariance = 100;
// How far all times, and their ratios, wander from one step to the next.
constexpr double kLevelDrift = 4e-4;
constexpr double kBendDrift = 1e-5;

constexpr double kAssumedNoise = 0.01;
constexpr double kLeastNoise = 4e-4;
constexpr double kTimingsRemembered = 32;
/// A timing counts as no further off than so many standard deviations, since another program may have had the cores.
constexpr double kFarthestOff = 3;

constexpr double kRoundsRemembered = 1024;

/// By the index of the rows.
std::array<double, kNarrowStepRows> logs_of_rows() noexcept {
  std::array<double, kNarrowStepRows> logs{};
  for (int index = 0; index < kNarrowStepRows; ++index) logs[index] = std::log(index + 1);
  return logs;
}
const std::array<double, kNarrowStepRows> kLogRows = logs_of_rows();

}  // namespace

StepCosts::StepCosts() : noise_(kAssumedNoise) {
  for (int a = 0; a < kNarrowStepRows; ++a) {
    logs_[a] = kAssumedPower * kLogRows[a];
    for (int b = 0; b < kNarrowStepRows; ++b) {
      covariance_[a][b] =
          kLevelVariance + kPowerVariance * kLogRows[a] * kLogRows[b] + kBendVariance * kLogRows[std::min(a, b)];
    }
  }
}

void StepCosts::note(int rows, double seconds) {
  const int timed = rows - 1;
  // A GPU records a step the first time that it runs, and all steps anew after a larger one than ever before.
  if (!has_run_[timed]) {
    if ((has_run_ >> timed).none()) has_run_.reset();
    has_run_.set(timed);
    return;
  }
  const ByRows shared = covariance_[timed];
  const double variance = shared[timed] + noise_;
  const double farthest = kFarthestOff * std::sqrt(variance);
  const double error = std::clamp(std::log(seconds) - logs_[timed], -farthest, farthest);
  for (int a = 0; a < kNarrowStepRows; ++a) {
    logs_[a] += shared[a] / variance * error;
    for (int b = 0; b < kNarrowStepRows; ++b)
      covariance_[a][b] += kLevelDrift + kBendDrift * kLogRows[std::min(a, b)] - shared[a] * shared[b] / variance;
  }
  noise_ = std::max(noise_ + noise_ * (error * error / variance - 1) / kTimingsRemembered, kLeastNoise);
  latest_ = timed;
}

double StepCosts::hopeful_seconds(int rows) const {
  const int asked = rows - 1;
  const double doubt = covariance_[asked][asked] + covariance_[latest_][latest_] - 2 * covariance_[asked][latest_];
  return std::exp(logs_[asked] - std::sqrt(std::max(doubt, 0.0)));
}

void PassCost::note(double seconds) {
  std::shift_right(latest_.begin(), latest_.end(), 1);
  latest_.front() = seconds;
}

void PassCost::age() {
  for (double& seconds : latest_) seconds -= seconds / kRoundsRemembered;
}

double PassCost::seconds() const {
  auto sorted = latest_;
  std::ranges::sort(sorted);
  return sorted[sorted.size() / 2];
}

}  // namespace moraine::engine::drafting
