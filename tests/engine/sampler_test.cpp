#include "engine/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "base/error.h"

namespace moraine::engine {
namespace {

using text::Token;

constexpr Sampling kUnfiltered{.top_k = 0, .top_p = 1, .min_p = 0, .temperature = 1};

Token sample(const Sampling& settings, std::vector<float> logits, const std::vector<Token>& history = {}) {
  return Sampler(settings).sample(logits, history);
}

std::vector<float> random_logits(int count, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, 3);
  std::vector<float> logits(count);
  for (float& logit : logits) logit = normal(random);
  return logits;
}

/// Each token's probability, by sorting them all and applying the stages one after another.
std::vector<double> probabilities(const Sampling& settings, const std::vector<float>& logits) {
  std::vector<Token> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](Token a, Token b) { return logits[a] > logits[b]; });
  const auto weight = [&](Token token, double temperature) {
    return std::exp((logits[token] - logits[order[0]]) / temperature);
  };
  const auto total = [&](double temperature) {
    return std::accumulate(order.begin(), order.end(), 0.0,
                           [&](double sum, Token token) { return sum + weight(token, temperature); });
  };
  if (settings.top_k > 0) order.resize(std::min<size_t>(settings.top_k, order.size()));
  const double wanted = settings.top_p * total(1);
  size_t kept = 0;
  for (double sum = 0; kept < order.size() && (kept == 0 || sum < wanted); ++kept) sum += weight(order[kept], 1);
  order.resize(kept);
  while (weight(order.back(), 1) < settings.min_p) order.pop_back();

  std::vector<double> result(logits.size());
  const double sum = total(settings.temperature);
  for (const Token token : order) result[token] = weight(token, settings.temperature) / sum;
  return result;
}

TEST(Sampler, GreedyFindsTheBestTokenAnywhereAndTheLowestOfEquals) {
  for (const int size : {1, 127, 128, 129, 1000}) {
    for (int best = 0; best < size; ++best) {
      std::vector<float> logits(size, -5);
      logits[best] = logits.back() = -4;
      ASSERT_EQ(sample({.temperature = 0}, logits), best) << size;
    }
  }
}

TEST(Sampler, DrawsFollowTheDistribution) {
  constexpr int kDraws = 3000;
  const Sampling cases[] = {kUnfiltered,
                            {},
                            {.top_k = 3, .top_p = 1, .min_p = 0, .temperature = 2},
                            {.top_k = 5000, .top_p = 1, .min_p = 0.2F, .temperature = 0.5F},
                            {.top_k = 0, .top_p = 0.6F, .min_p = 0, .temperature = 5},
                            {.top_k = 0, .top_p = 0, .min_p = 0}};
  std::vector<float> logits = random_logits(700, 1);
  for (const Sampling& settings : cases) {
    const std::vector<Token> history(kDraws);
    std::vector<int> counts(logits.size());
    Sampler sampler(settings);
    for (int draw = 0; draw < kDraws; ++draw) ++counts[sampler.sample(logits, std::span(history).first(draw))];

    const std::vector<double> expected = probabilities(settings, logits);
    for (size_t token = 0; token < logits.size(); ++token) {
      const double mean = kDraws * expected[token];
      // Five standard deviations, and room for the long tail of a rare token's count. A dropped token gets none.
      const double allowed = mean == 0 ? 0 : 5 * std::sqrt(mean * (1 - expected[token])) + 2;
      ASSERT_NEAR(counts[token], mean, allowed) << "token " << token << " in case " << &settings - cases;
    }
  }
}

TEST(Sampler, TopKIsExactWhetherTheBestShareABlockOrNot) {
  for (const int stride : {1, 131}) {
    std::vector<float> logits = random_logits(3000, 2);
    std::set<Token> expected, drawn;
    for (int rank = 0; rank < 9; ++rank) logits[5 + rank * stride] = 30;
    for (int rank = 0; rank < 8; ++rank) expected.insert(5 + rank * stride);
    for (uint64_t seed = 0; seed < 200; ++seed) drawn.insert(sample({.top_k = 8, .top_p = 1, .seed = seed}, logits));
    EXPECT_EQ(drawn, expected);
  }
}

TEST(Sampler, ASeedGivesTheSameTokensEverywhere) {
  // With seed 0 the generator is SplitMix64 from state 0, whose first outputs begin with these bytes.
  const std::vector<Token> expected{0xe2, 0x6e, 0x06, 0xf8};
  for (size_t position = 0; position < expected.size(); ++position) {
    EXPECT_EQ(sample(kUnfiltered, std::vector<float>(256), std::vector<Token>(position)), expected[position]);
  }
}

TEST(Sampler, PenalisesRepeatsInItsWindow) {
  const std::vector<Token> history{3, 0, 2, 0};
  for (const auto& [window, expected] : {std::pair(3, std::vector<float>{2, 4, -8, 4}), {-1, {2, 4, -8, 2}}}) {
    std::vector<float> logits{4, 4, -4, 4};
    Sampler sampler({.penalty_window = window, .repeat_penalty = 2, .temperature = 0}, history.size());
    EXPECT_EQ(sampler.sample(logits, history), 1);
    EXPECT_EQ(logits, expected);
  }
}

TEST(Sampler, PenalisesPresenceAndFrequencyOverTheWholeAnswerAlone) {
  const std::vector<Token> history{1, 0, 3, 0, 2, 0};
  Sampler sampler({.penalty_window = 1, .presence_penalty = 0.5F, .frequency_penalty = 0.25F, .temperature = 0}, 2);
  std::vector<float> logits;
  for (size_t size = 2; size <= history.size(); ++size) {
    logits.assign(4, 4);
    sampler.sample(logits, std::span(history).first(size));
  }
  EXPECT_EQ(logits, (std::vector<float>{3, 4, 3.25, 3.25}));
}

TEST(Sampler, FailsOnANanAnywhere) {
  for (int at = 0; at < 300; ++at) {
    std::vector<float> logits(300);
    logits[at] = NAN;
    ASSERT_THROW(sample({.temperature = 0}, logits), Error) << at;
  }
  EXPECT_THROW(sample({}, {0, INFINITY}), Error);
  EXPECT_EQ(sample({}, {-INFINITY, -50}), 1);
}

TEST(Sampler, RefusesSettingsOutOfRange) {
  const Sampling cases[] = {{.temperature = -1},    {.temperature = NAN},       {.top_k = -1},
                            {.top_p = 1.5F},        {.min_p = -0.1F},           {.repeat_penalty = 0},
                            {.penalty_window = -2}, {.repeat_penalty = 1e-44F}, {.presence_penalty = INFINITY}};
  for (const Sampling& settings : cases) EXPECT_THROW(Sampler{settings}, UsageError);
}

TEST(Sampler, PenaltiesCountDespiteKnownMaxima) {
  std::vector<float> logits(2 * LogitRow::kBlock + 3);
  logits[5] = 4;
  logits[LogitRow::kBlock] = 2;
  logits.back() = 5;
  const std::vector<float> maxima = {4, 2, 5};
  const std::vector<text::Token> history = {5, 2 * LogitRow::kBlock + 2};
  EXPECT_EQ(Sampler({.temperature = 0}).sample({logits, maxima}, history), history[1]);
  EXPECT_EQ(Sampler({.presence_penalty = 3.5F, .temperature = 0}).sample({logits, maxima}, history), LogitRow::kBlock);
}

}  // namespace
}  // namespace moraine::engine
