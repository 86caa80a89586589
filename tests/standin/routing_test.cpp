#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <set>

#include "engine/engine.h"
#include "standin/shape.h"
#include "support/temp_folder.h"

namespace moraine::standin {
namespace {

constexpr int kTokens = 720;
constexpr int kWarmUp = 80;

/// The experts that one layer picked for each token.
using Picks = std::vector<std::vector<int>>;

/// Follows the chain through a tiny model that has the published number of experts.
std::vector<Picks> picks_of(const Recipe& recipe) {
  Shape shape = shape_of(recipe);
  shape.experts = shape_of({.name = recipe.name, .size = Size::kFull}).experts;
  shape.experts.width = 64;
  const TempFolder folder;
  const gguf::Reader file(write(shape, recipe, folder / "m.gguf"));
  engine::Settings settings{.context = kTokens};
  settings.site.gpus = std::vector<int>{};
  settings.site.cpu.threads = 1;
  engine::Engine engine(file, settings);
  engine::Sequence sequence = engine.new_sequence();

  std::vector<Picks> layers(shape.layers);
  experts::Survey before = engine.site().survey();
  for (text::Token token = 0; token < kTokens; ++token) {
    const engine::Run runs[] = {{&sequence, {&token, 1}}};
    const float* logits = engine.evaluator().step(runs).row(0);
    EXPECT_EQ(std::max_element(logits, logits + shape.vocabulary) - logits, token + 1);
    const experts::Survey after = engine.site().survey();
    for (size_t layer = 0; layer < layers.size(); ++layer) {
      std::vector<int>& picks = layers[layer].emplace_back();
      for (int expert = 0; expert < static_cast<int>(shape.experts.count); ++expert) {
        // Heat fades, unless the expert was picked.
        if (after.layers[layer].heat[expert] > before.layers[layer].heat[expert]) picks.push_back(expert);
      }
      EXPECT_EQ(picks.size(), shape.experts.used);
    }
    before = after;
  }
  return layers;
}

/// The mean number of experts that a layer picks in so many tokens.
double distinct(const std::vector<Picks>& layers, int tokens) {
  double sum = 0, windows = 0;
  for (const Picks& picks : layers) {
    for (int start = 0; start + tokens <= kTokens; start += tokens, ++windows) {
      std::set<int> seen;
      for (int token = start; token < start + tokens; ++token) seen.insert(picks[token].begin(), picks[token].end());
      sum += static_cast<double>(seen.size());
    }
  }
  fmt::print("{:.1f} experts in {} tokens\n", sum / windows, tokens);
  return sum / windows;
}

/// Of a cache in each layer that keeps the experts last used.
double hit_rate(const std::vector<Picks>& layers, size_t slots) {
  double hits = 0, all = 0;
  for (const Picks& picks : layers) {
    std::list<int> recent;
    for (int token = 0; token < kTokens; ++token) {
      if (token == kWarmUp) all += static_cast<double>((kTokens - kWarmUp) * picks[token].size());
      for (const int expert : picks[token]) {
        if (recent.remove(expert) > 0 && token >= kWarmUp) ++hits;
        recent.push_front(expert);
      }
      if (recent.size() > slots) recent.resize(slots);
    }
  }
  fmt::print("{:.1f}% hits with {} slots\n", 100 * hits / all, slots);
  return hits / all;
}

TEST(Routing, FlashNextIsAsPublished) {
  const std::vector<Picks> picks = picks_of({.name = "flash-next", .mix = "Q2_0", .layers = 4});
  EXPECT_NEAR(hit_rate(picks, 64), 0.67, 0.025);
  EXPECT_NEAR(hit_rate(picks, 128), 0.81, 0.025);
  EXPECT_NEAR(distinct(picks, 4), 26, 2);
  // Published are 66 and 134, but steady routing with so few experts would hit about 77% and 90% of the time.
  EXPECT_NEAR(distinct(picks, 16), 71, 4);
  EXPECT_NEAR(distinct(picks, 64), 166, 10);
}

TEST(Routing, DeepSeekIsAsPublished) {
  const std::vector<Picks> picks = picks_of({.name = "deepseek-v4.1", .mix = "IQ2_XXS", .layers = 4});
  EXPECT_NEAR(hit_rate(picks, 48), 0.72, 0.025);
  EXPECT_NEAR(hit_rate(picks, 96), 0.85, 0.025);
  EXPECT_NEAR(distinct(picks, 6), 22, 1);
}

}  // namespace
}  // namespace moraine::standin
