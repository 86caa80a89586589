#include "standin/shape.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace moraine::standin {
namespace {

constexpr uint32_t kSliceLayers = 4;
constexpr uint32_t kSliceTableDivisor = 100;
constexpr int kMostLayers = 256;

struct Model {
  std::string_view name;
  Shape full;
  Shape tiny;
  int fewest_layers = 1;
};

constexpr Shape kFlashNext = {.architecture = "qwen4exp",
                              .context = 262144,
                              .rope_base = 1e7,
                              .vocabulary = 248320,
                              .layers = 48,
                              .width = 2560,
                              .feed_forward = 0,
                              .attention = {24, 2, 256},
                              .experts = {512, 10, 640},
                              .delta_net = {16, 48, 128},
                              .indexer = {4, 128, 2048},
                              .table = {8, 160, 20'000'000},
                              .stream_rank = 320};

// Many indexer heads make ties rare, which engines may break differently.
constexpr Shape kTinyFlashNext = {.architecture = "qwen4exp",
                                  .context = 262144,
                                  .rope_base = 1e7,
                                  .vocabulary = 1000,
                                  .layers = 5,
                                  .width = 512,
                                  .feed_forward = 0,
                                  .attention = {6, 2, 128},
                                  .experts = {22, 3, 320},
                                  .delta_net = {2, 6, 64},
                                  .indexer = {16, 64, 40},
                                  .table = {4, 64, 1000},
                                  .stream_rank = 96};

constexpr Shape kGlimmer = {.architecture = "muse-glimmer",
                            .context = 131072,
                            .rope_base = 5e5,
                            .vocabulary = 202048,
                            .layers = 52,
                            .width = 6656,
                            .feed_forward = 19968,
                            .attention = {32, 2, 128},
                            .window = 2048};

constexpr Shape kTinyGlimmer = {.architecture = "muse-glimmer",
                                .context = 131072,
                                .rope_base = 5e5,
                                .vocabulary = 1000,
                                .layers = 5,
                                .width = 512,
                                .feed_forward = 768,
                                .attention = {12, 2, 64},
                                .window = 22};

constexpr Shape kDeepSeek = {.architecture = "deepseek41",
                             .context = 1048576,
                             .rope_base = 1e4,
                             .vocabulary = 129280,
                             .layers = 40,
                             .width = 5120,
                             .feed_forward = 0,
                             .attention = {64, 1, 512},
                             .experts = {384, 6, 2304},
                             .window = 128,
                             .indexer = {32, 128, 512, 2048, 8},
                             .table = {8, 256, 16'000'000},
                             .latent = {1280, 64, 8, 1024},
                             .clamp = 10};

// The short context and the low clamp make YaRN and clamping matter within a few tokens.
constexpr Shape kTinyDeepSeek = {.architecture = "deepseek41",
                                 .context = 65536,
                                 .rope_base = 1e4,
                                 .vocabulary = 1000,
                                 .layers = 8,
                                 .width = 512,
                                 .feed_forward = 0,
                                 .attention = {6, 1, 128},
                                 .experts = {22, 3, 256},
                                 .window = 8,
                                 .indexer = {16, 64, 4, 3, 4},
                                 .table = {3, 96, 100},
                                 .latent = {256, 32, 3, 96},
                                 .clamp = 1.5};

constexpr Shape with_half_the_experts(Shape shape) {
  shape.experts.count /= 2;
  return shape;
}

constexpr auto kModels = std::to_array<Model>({
    {"coder-next",  // Qwen3-Coder-Next
     {"qwen3next", 262144, 5e6, 151936, 48, 2048, 5120, {16, 2, 256}, {512, 10, 512}, {16, 32, 128}},
     {"qwen3next", 262144, 5e6, 1000, 8, 768, 5120, {6, 2, 128}, {22, 3, 256}, {2, 6, 128}}},
    {"qwen3.6",  // Qwen3.6-35B-A3B
     {"qwen35moe", 262144, 1e7, 248320, 40, 2048, 0, {16, 2, 256}, {256, 8, 512}, {16, 32, 128}},
     {"qwen35moe", 262144, 1e7, 1000, 4, 768, 0, {6, 2, 128}, {22, 3, 256}, {2, 6, 128}}},
    {"flash-next", kFlashNext, kTinyFlashNext, 4},  // Qwen3.8-Flash-Next
    {"flash-next-coder", with_half_the_experts(kFlashNext), with_half_the_experts(kTinyFlashNext), 4},
    {"deepseek-v4.1", kDeepSeek, kTinyDeepSeek, 4},  // DeepSeek-V4.1-Flash
    {"glimmer", kGlimmer, kTinyGlimmer},             // Muse Glimmer 30B
    {"qwen3-30b",                                    // Qwen3-30B-A3B
     {"qwen3moe", 40960, 1e6, 151936, 48, 2048, 6144, {32, 4, 128}, {128, 8, 768}},
     {"qwen3moe", 40960, 1e6, 1000, 3, 512, 768, {6, 2, 128}, {22, 3, 256}}},
    {"qwen3",  // Qwen3-8B
     {"qwen3", 40960, 1e6, 151936, 36, 4096, 12288, {32, 8, 128}},
     {"qwen3", 40960, 1e6, 1000, 3, 512, 768, {6, 2, 128}}},
    {"llama",  // Llama 3 8B
     {"llama", 8192, 5e5, 128256, 32, 4096, 14336, {32, 8, 128}},
     {"llama", 8192, 5e5, 1000, 3, 512, 768, {8, 2, 64}}},
});

}  // namespace

std::vector<std::string> names() {
  std::vector<std::string> all(kModels.size());
  std::ranges::transform(kModels, all.begin(), &Model::name);
  return all;
}

Shape shape_of(const Recipe& recipe) {
  const auto* model = std::ranges::find(kModels, recipe.name, &Model::name);
  if (model == kModels.end())
    fail<UsageError>("There is no stand-in \"{}\". Choose one of {}.", recipe.name, fmt::join(names(), ", "));
  Shape shape = recipe.size == Size::kTiny ? model->tiny : model->full;
  if (recipe.size == Size::kSlice) {
    shape.layers = kSliceLayers;
    shape.table.head_rows /= kSliceTableDivisor;
  }
  if (recipe.layers == 0) return shape;
  if (recipe.layers < model->fewest_layers || recipe.layers > kMostLayers) {
    fail<UsageError>("This stand-in can have {} to {} layers, not {}.", model->fewest_layers, kMostLayers,
                     recipe.layers);
  }
  shape.layers = recipe.layers;
  return shape;
}

}  // namespace moraine::standin
