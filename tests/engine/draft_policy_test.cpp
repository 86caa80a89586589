// The parts of drafting that need no model. The policy plays against machines whose costs are known.

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>

#include "engine/drafting/heads.h"
#include "engine/drafting/lookup.h"
#include "engine/drafting/policy.h"

namespace moraine::engine::drafting {
namespace {

using testing::ElementsAre;
using Tokens = std::vector<Token>;

Tokens start_of(const Offer& offer, size_t count) { return {offer.tokens.begin(), offer.tokens.begin() + count}; }

TEST(CommonTokens, DoForCodeWithAFewMarksButNotForAnotherScript) {
  Tokens history(1000, kCommonTokens - 1);
  history.insert(history.end(), 5, kCommonTokens);
  EXPECT_TRUE(keeps_to_common_tokens(history));
  history.push_back(kCommonTokens);
  EXPECT_FALSE(keeps_to_common_tokens(history));
  history.insert(history.end(), 251, 7);
  EXPECT_TRUE(keeps_to_common_tokens(history));
  EXPECT_FALSE(keeps_to_common_tokens(Tokens{1, 2, kCommonTokens}));
}

TEST(Lookup, OffersWhatFollowedTheLongestMatchAndOfEqualsTheLatest) {
  const Offer longest = Lookup().offer(Tokens{1, 2, 3, 10, 11, 9, 2, 3, 20, 21, 1, 2, 3});
  EXPECT_THAT(start_of(longest, 3), ElementsAre(10, 11, 9));
  EXPECT_EQ(longest.grade, 1);
  const Offer latest = Lookup().offer(Tokens{1, 2, 3, 10, 11, 9, 2, 3, 20, 21, 8, 2, 3});
  EXPECT_THAT(start_of(latest, 3), ElementsAre(20, 21, 8));
  EXPECT_EQ(latest.grade, 0);
}

TEST(Lookup, ContinuesARepetitionAndOffersNothingWithoutAMatch) {
  EXPECT_THAT(start_of(Lookup().offer(Tokens{5, 1, 2, 1, 2}), 5), ElementsAre(1, 2, 1, 2, 1));
  EXPECT_EQ(Lookup().offer(Tokens(100, 7)).tokens, Tokens(kMaxDepth, 7));
  for (const Tokens& history : {Tokens{1}, Tokens{1, 1}, Tokens{1, 2, 3, 2}})
    EXPECT_EQ(Lookup().offer(history).length, 0);
}

/// Times are in plain steps.
struct Machine {
  const char* name;
  double first_row;  ///< What the first further row adds,
  double row;        ///< and each after it.
  double pass;
  double noise;  ///< The deviation of a time's logarithm.

  double step(int rows) const { return rows == 1 ? 1 : 1 + first_row + row * (rows - 2); }
  /// In tokens.
  double best_rate(double acceptance) const {
    double best = 1, tokens = 1;
    for (int depth = 1; depth <= kMaxDepth; ++depth) {
      tokens += std::pow(acceptance, depth);
      best = std::max(best, tokens / (step(1 + depth) + depth * pass));
    }
    return best;
  }
};

constexpr Machine kMachines[] = {{"dense", 0.03, 0.015, 0.08, 0.02},
                                 {"resident", 0.2, 0.12, 0.07, 0.03},
                                 {"tiered", 0.5, 0.45, 0.08, 0.15},
                                 {"disk", 0.85, 0.8, 0.03, 0.35}};

class Head final : public Drafter {
  Offer offer(std::span<const Token> /*history*/) const override { return {kMaxDepth}; }
  int passes(int depth) const override { return depth; }
};

class Game {
 public:
  explicit Game(const Machine& machine) : machine_(machine) {}

  /// Returns the rate over so many tokens.
  double play(int tokens, double acceptance) {
    double time = 0;
    int done = 0;
    while (done < tokens) {
      Offers offers = {{Offer{kMaxDepth}}};
      const Decision decision = policy_.decide(offers);
      const int depth = decision.depths[0];
      offers[0][0].tokens.assign(depth, 0);
      Tokens chosen;
      while (std::ssize(chosen) < depth && std::bernoulli_distribution(acceptance)(random_)) chosen.push_back(0);
      chosen.push_back(1);
      policy_.note_tokens(0, offers[0][0], chosen);
      // The whole machine also speeds up and slows down.
      const double level = 1 + 0.3 * std::sin(++rounds_ / 50.0);
      const auto measure = [&](double cost) { return level * cost * std::exp(machine_.noise * normal_(random_)); };
      policy_.note_times(decision, measure(depth * machine_.pass), measure(machine_.step(1 + depth)));
      time += depth * machine_.pass + machine_.step(1 + depth);
      done += static_cast<int>(chosen.size());
    }
    return done / time;
  }

 private:
  Machine machine_;
  Head head_;
  Policy policy_{std::array<const Drafter*, 1>{&head_}, std::nullopt};
  std::mt19937 random_{1};
  std::normal_distribution<> normal_;
  int rounds_ = 0;
};

TEST(Policy, IsWithinATwentiethOfTheBestFixedDepth) {
  for (const Machine& machine : kMachines) {
    for (const double acceptance : {0.0, 0.5, 0.8}) {
      const double share = Game(machine).play(4000, acceptance) / machine.best_rate(acceptance);
      EXPECT_GT(share, 0.95) << machine.name << " at " << acceptance;
      std::printf("%-8s at %.1f: %.3f of the best\n", machine.name, acceptance, share);
    }
  }
}

TEST(Policy, FollowsAChangeOfAcceptance) {
  const Machine& machine = kMachines[1];
  Game game(machine);
  game.play(1000, 0);
  EXPECT_GT(game.play(2000, 0.8), 0.9 * machine.best_rate(0.8));
  EXPECT_GT(game.play(1000, 0), 0.95);
}

TEST(Policy, GivesTheRowsToTheDrafterAndTheSequenceThatEarnThem) {
  const Head head;
  const Lookup lookup;
  Policy policy(std::array<const Drafter*, 2>{&head, &lookup}, std::nullopt);
  const Offer copied{kMaxDepth, 30, Tokens(kMaxDepth, 0)};
  const Offers offers = {{Offer{kMaxDepth}, Offer{kMaxDepth}}, {Offer{}, copied}};
  EXPECT_EQ(policy.decide(offers).rows(), 2) << "Nothing has been timed.";
  for (int round = 0; round < 20; ++round) {
    policy.note_tokens(0, {1, 0, {0}}, Tokens{1});
    policy.note_tokens(1, copied, copied.tokens);
    policy.note_times({0, {0, 0}}, 0, 0.01);
  }
  const Decision decision = policy.decide(offers);
  EXPECT_EQ(decision.drafter, 1U);
  EXPECT_THAT(decision.depths, ElementsAre(0, 14));
}

TEST(Policy, SharesAFixedDepthOutWithinOneStep) {
  const Head head;
  const Policy policy(std::array<const Drafter*, 1>{&head}, 6);
  EXPECT_THAT(policy.decide({{Offer{kMaxDepth}, Offer{2}}}).depths, ElementsAre(6, 2));
  EXPECT_THAT(policy.decide({{Offer{9}, Offer{0}, Offer{9}, Offer{9}, Offer{9}}}).depths, ElementsAre(3, 0, 3, 3, 2));
}

}  // namespace
}  // namespace moraine::engine::drafting
