#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/drafting/acceptance.h"
#include "engine/drafting/costs.h"
#include "engine/drafting/drafter.h"

namespace moraine::engine::drafting {

/// By drafter, and then by sequence.
using Offers = std::vector<std::vector<Offer>>;

/// Who drafts in one round, and how far.
struct Decision {
  size_t drafter = 0;
  std::vector<int> depths;  ///< By sequence.

  int deepest() const;
  /// Of the step that verifies them.
  int rows() const;
};

/// Decides each round for the most tokens a second, from what earlier rounds yielded and took. It reads no clock.
class Policy {
 public:
  /// The drafters must outlive it. With a `depth`, it takes that much from the first of them and weighs nothing.
  Policy(std::span<const Drafter* const> drafters, std::optional<int> depth);

  Decision decide(const Offers& offers) const;

  /// `chosen` are the tokens that a round gave the offer's sequence.
  void note_tokens(size_t drafter, const Offer& offer, std::span<const Token> chosen);
  /// Ends a round.
  void note_times(const Decision& decision, double drafting_seconds, double step_seconds);

 private:
  struct Record {
    const Drafter* drafter;
    Acceptance acceptance;
    PassCost cost{};
  };

  Decision decide_fixed(std::span<const Offer> offers, int depth) const;

  std::vector<Record> records_;
  std::optional<int> depth_;
  StepCosts steps_;
};

}  // namespace moraine::engine::drafting
