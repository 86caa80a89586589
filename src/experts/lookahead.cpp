#include "experts/lookahead.h"

#include <algorithm>
#include <utility>

#include "base/units.h"

namespace moraine::experts {

bool looks_ahead(std::span<const Layer> layers, int layer) {
  return layer + 1 < std::ssize(layers) && layers[layer + 1].router.out > 0 && !layers[layer + 1].drafts;
}

compute::SelectedExperts guess_experts(compute::Device& device, const Layer& next, compute::Operand input) {
  compute::Scratch& scratch = device.scratch();
  const int count = input.count() * next.used;
  const compute::SelectedExperts guessed = {scratch.take<int>(count), scratch.take<float>(count), input.count(),
                                            next.used, next.scoring};
  const compute::Projection scores = {next.router, {scratch.rows(input.count(), next.count)}};
  device.project(input, {&scores, 1});
  device.route(scores.target.rows, guessed);
  return guessed;
}

int GuessBudget::allowance(int rows, double seconds, double lead) const {
  // The layer waits for a guess that comes late, right or wrong. A right one spares it a miss, which the CPU and the
  // hits would have shortened to about this share of its time on PCIe.
  constexpr double kMissShare = 0.75;
  constexpr double kMostExperts = 1024;
  return static_cast<int>(std::clamp(lead + rests_[rows] / seconds + kMissShare * accuracy_, 0.0, kMostExperts));
}

void GuessBudget::open(int rows) {
  rows_ = rows;
  since_opening_ = {};
}

void GuessBudget::close() {
  constexpr double kWeight = 1.0 / 8;
  constexpr double kLeastRise = 100e-6;
  if (rows_ == 0) return;
  double& rest = rests_[std::exchange(rows_, 0)];
  // A pause of the whole process says nothing of the next rest.
  rest += kWeight * std::min(since_opening_.seconds() - rest, rest + kLeastRise);
}

void GuessBudget::note(int fetched, int selected) {
  constexpr double kWeight = 1.0 / 256;
  accuracy_ += std::min(kWeight, 1.0 / std::max(fetched, 1)) * (selected - accuracy_ * fetched);
}

bool GuessRecord::trusts(int expert, int rank, size_t bytes) {
  // About so much of a wrong guess cannot be withdrawn. For a small expert that is all of it, which on a busy disk
  // costs more than a right guess gains.
  constexpr double kWastedBytes = 2 * kMiB;
  constexpr double kForLargeExperts = 0.5;
  constexpr double kForSmallExperts = 0.9;
  constexpr double kAtFirst = 0.8;
  if (rank >= std::ssize(accuracy_)) accuracy_.resize(rank + 1, kAtFirst);
  open_.push_back({expert, rank});
  return accuracy_[rank] >= std::clamp(kWastedBytes / static_cast<double>(bytes), kForLargeExperts, kForSmallExperts);
}

void GuessRecord::judge(const Demand& demand) {
  constexpr double kWeight = 1.0 / 128;
  for (const auto& [expert, rank] : open_)
    accuracy_[rank] += kWeight * ((demand.has(expert) ? 1 : 0) - accuracy_[rank]);
  open_.clear();
}

}  // namespace moraine::experts
