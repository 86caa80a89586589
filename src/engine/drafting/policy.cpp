#include "engine/drafting/policy.h"

#include <algorithm>
#include <numeric>

namespace moraine::engine::drafting {
namespace {

using compute::kNarrowStepRows;

/// Drafts that take passes can be judged only by trying them. Free ones are judged in any case.
constexpr double kAssumedOfCostly = 0.8;
constexpr double kAssumedOfFree = 0.3;
/// Drafting must promise this much of a plain step's rate, or the errors of measurement would eat the gain.
constexpr double kLeastGain = 1.03;

}  // namespace

int Decision::deepest() const { return std::ranges::max(depths); }
int Decision::rows() const { return std::accumulate(depths.begin(), depths.end(), static_cast<int>(depths.size())); }

Policy::Policy(std::span<const Drafter* const> drafters, std::optional<int> depth) : depth_(depth) {
  for (const Drafter* drafter : drafters)
    records_.push_back({drafter, Acceptance(drafter->passes(1) > 0 ? kAssumedOfCostly : kAssumedOfFree)});
}

Decision Policy::decide(const Offers& offers) const {
  if (depth_) return decide_fixed(offers.front(), *depth_);
  const int sequences = static_cast<int>(offers.front().size());
  Decision best{0, std::vector(sequences, 0)};
  if (!steps_.is_known()) return best;

  const double plain_seconds = steps_.hopeful_seconds(sequences);
  double best_rate = kLeastGain * sequences / plain_seconds;
  for (size_t drafter = 0; drafter < records_.size(); ++drafter) {
    const Record& record = records_[drafter];
    std::vector<std::array<double, kMaxDepth>> chances;
    for (const Offer& offer : offers[drafter]) chances.push_back(record.acceptance.chances(offer));
    const double pass_seconds = record.cost.seconds();

    // Each further row goes to the token that is the likeliest to be kept.
    Decision tried{drafter, std::vector(sequences, 0)};
    const auto next_chance = [&](int sequence) { return chances[sequence][tried.depths[sequence]]; };
    double tokens = sequences;
    for (int rows = sequences + 1; rows <= kNarrowStepRows; ++rows) {
      int likeliest = 0;
      for (int other = 1; other < sequences; ++other) {
        if (next_chance(other) > next_chance(likeliest)) likeliest = other;
      }
      if (next_chance(likeliest) == 0) break;
      tokens += next_chance(likeliest);
      tried.depths[likeliest] += 1;
      const double rate = tokens / (std::max(steps_.hopeful_seconds(rows), plain_seconds) +
                                    record.drafter->passes(tried.deepest()) * pass_seconds);
      if (rate <= best_rate) continue;
      best_rate = rate;
      best = tried;
    }
  }
  return best;
}

/// The sequences take turns at the rows that a step has to spare.
Decision Policy::decide_fixed(std::span<const Offer> offers, int depth) const {
  Decision decision{0, std::vector(offers.size(), 0)};
  for (int turn = 0; turn < depth; ++turn) {
    for (size_t sequence = 0; sequence < offers.size(); ++sequence) {
      if (turn < offers[sequence].length && decision.rows() < kNarrowStepRows) decision.depths[sequence] += 1;
    }
  }
  return decision;
}

void Policy::note_tokens(size_t drafter, const Offer& offer, std::span<const Token> chosen) {
  records_[drafter].acceptance.note(offer, chosen);
}

void Policy::note_times(const Decision& decision, double drafting_seconds, double step_seconds) {
  steps_.note(decision.rows(), step_seconds);
  Record& used = records_[decision.drafter];
  if (const int passes = used.drafter->passes(decision.deepest())) used.cost.note(drafting_seconds / passes);
  for (Record& record : records_) {
    record.acceptance.age();
    record.cost.age();
  }
}

}  // namespace moraine::engine::drafting
