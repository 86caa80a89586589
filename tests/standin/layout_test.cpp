#include "standin/layout.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/units.h"

namespace moraine::standin {
namespace {

using Numbers = std::vector<uint64_t>;

Layout full(Recipe recipe) {
  recipe.size = Size::kFull;
  return layout_of(shape_of(recipe), recipe);
}

uint64_t bytes_of(const Layout& layout, std::string_view ending = "") {
  uint64_t bytes = 0;
  for (const Weights& weights : layout.weights) {
    if (weights.tensor.name.ends_with(ending)) bytes += weights.tensor.bytes();
  }
  return bytes;
}

TEST(Layout, FullShapesHaveThePublishedSizes) {
  const std::tuple<const char*, size_t, uint64_t> published[] = {
      {"coder-next", 843, 79'674'391'296}, {"qwen3.6", 733, 34'660'610'688}, {"flash-next", 1224, 176'943'899'520},
      {"qwen3-30b", 579, 30'532'122'624},  {"qwen3", 399, 8'190'735'360},    {"llama", 291, 8'030'261'248},
  };
  for (const auto& [name, tensors, parameters] : published) {
    const std::vector<Weights> all = full({.name = name}).weights;
    uint64_t values = 0;
    for (const Weights& weights : all) values += weights.tensor.values();
    EXPECT_EQ(all.size(), tensors) << name;
    EXPECT_EQ(values, parameters) << name;
  }
  EXPECT_EQ(full({.name = "glimmer"}).weights.size(), 731);
  EXPECT_EQ(full({.name = "deepseek-v4.1"}).weights.size(), 1043);
}

TEST(Layout, MixesHaveThePublishedBytes) {
  struct File {
    const char* name;
    const char* mix;
    double gigabytes;  ///< Without the table.
    uint64_t table = 0;
    uint64_t experts = 0;  ///< 0 if it is not published.
  };
  constexpr uint64_t kNgrams = 28'800'138'240, kEngram = 110'595'290'400;
  const File published[] = {
      {"flash-next", "Q2_0", 37.624, kNgrams, 33'973'862'400},
      {"flash-next", "IQ2_XS", 39.226, kNgrams, 35'454'976'000},
      {"flash-next", "IQ3_XXS", 47.040, kNgrams, 42'912'972'800},
      {"flash-next", "IQ3_S", 54.818, kNgrams, 50'292'326'400},
      {"flash-next-coder", "IQ1_M", 29.608, kNgrams, 25'146'163'200},
      {"flash-next", "UD-IQ4_XS", 64.9, kNgrams},
      {"flash-next", "UD-Q4_K_XL", 82.535, kNgrams},
      {"flash-next", "NVFP4", 73.4, 54'400'261'120},
      {"deepseek-v4.1", "IQ1_M", 120.7, kEngram, 114'555'617'280},
      {"deepseek-v4.1", "IQ2_XXS", 138.2, kEngram, 132'073'390'080},
      {"deepseek-v4.1", "IQ2_XS", 155.2, kEngram, 149'060'321'280},
      {"deepseek-v4.1", "UD-Q8_K_XL", 305.6, 202'758'032'400, uint64_t{18'800'640} * 384 * 40},
      {"glimmer", "Q4_K_M", 16.757},
      {"glimmer", "UD-Q4_K_XL", 15.878},
      {"coder-next", "Q4_K_M", 48.50},
      {"qwen3-30b", "Q4_K_M", 18.557},
  };
  for (const File& file : published) {
    SCOPED_TRACE(std::string(file.name) + " " + file.mix);
    const Layout layout = full({.name = file.name, .mix = file.mix});
    EXPECT_EQ(bytes_of(layout, kTableName), file.table);
    EXPECT_NEAR(static_cast<double>(bytes_of(layout) - file.table) / 1e9, file.gigabytes, 0.002 * file.gigabytes);
    if (file.experts > 0) {
      EXPECT_EQ(bytes_of(layout, "_exps.weight"), file.experts);
    }
  }
}

TEST(Layout, HashesHaveThePublishedConstants) {
  const gguf::Metadata flash = full({.name = "flash-next"}).metadata;
  EXPECT_EQ(flash.get<Numbers>("qwen4exp.ple.head_vocab_sizes").front(), 20'000'003);
  EXPECT_EQ(flash.get<Numbers>("qwen4exp.ple.head_offsets").back(), 320'001'446 - 20'000'171);
  EXPECT_EQ(flash.get<int>("qwen4exp.ple.eos_token_id"), 248044);

  const gguf::Metadata deepseek = full({.name = "deepseek-v4.1"}).metadata;
  EXPECT_EQ(deepseek.get<Numbers>("deepseek41.ple.head_offsets").at(24), 384'006'168);
  const auto map = deepseek.get<Numbers>("deepseek41.engram.token_map");
  EXPECT_EQ(map.at(2), 2);
  EXPECT_EQ(std::ranges::max(map), 99'091);
}

TEST(Layout, ATableShrinksToTheGivenSize) {
  for (const char* name : {"flash-next", "deepseek-v4.1"}) {
    for (const uint64_t most : {kMiB, 3 * kGiB}) {
      const uint64_t bytes = bytes_of(full({.name = name, .table_bytes = most}), kTableName);
      EXPECT_LE(bytes, most);
      EXPECT_GT(bytes, most / 100 * 97);
    }
    EXPECT_THROW(full({.name = name, .table_bytes = 100}), UsageError);
  }
}

TEST(Layout, DeepSeekKeepsEveryRoleWithAnyNumberOfLayers) {
  for (const int layers : {4, 5, 7, 8, 11, 12, 17, 40, 61}) {
    SCOPED_TRACE(layers);
    const Recipe recipe = {.name = "deepseek-v4.1", .layers = layers};
    const gguf::Metadata keys = layout_of(shape_of(recipe), recipe).metadata;
    const auto ratios = keys.get<Numbers>("deepseek41.attention.compress_ratios");
    const auto kv_sources = keys.get<Numbers>("deepseek41.attention.kv_source_layers");
    const auto index_sources = keys.get<Numbers>("deepseek41.attention.indexer.source_layers");
    const auto candidate = keys.get<uint64_t>("deepseek41.attention.indexer.candidate_source_layer");
    for (int layer = 1; layer < layers; ++layer) {
      if (ratios[layer] == ratios[layer - 1]) continue;
      EXPECT_EQ(std::ranges::count(kv_sources, layer), 1);
    }
    EXPECT_TRUE(std::ranges::includes(index_sources, kv_sources));
    EXPECT_EQ(Numbers({ratios[0], ratios[kv_sources.front()], ratios[candidate]}), Numbers({0, 2, 1}));
    EXPECT_EQ(candidate, kv_sources.back());
    EXPECT_GT(index_sources.back(), candidate);
    EXPECT_LT(index_sources.back(), layers);
    if (layers != 40) continue;
    EXPECT_EQ(kv_sources, Numbers({2, 8, 14, 20}));
    EXPECT_EQ(index_sources, Numbers({2, 8, 14, 20, 24, 28, 32, 36}));
    EXPECT_EQ(keys.get<Numbers>("deepseek41.ple.layers"), Numbers({1, 14}));
  }
}

}  // namespace
}  // namespace moraine::standin
