#include "standin/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "standin/families.h"

namespace moraine::standin {
namespace {

constexpr float kLogitDeviation = 3;
constexpr float kNvfp4Deviation = 200;  // Its blocks' 8-bit scales are too coarse for the small weights themselves.

std::vector<Mix> published_mixes(std::string_view name) {
  const StandIn standin = standin_named(name);
  return standin.mixes != nullptr ? standin.mixes(name) : std::vector<Mix>{};
}

Mix mix_of(const Recipe& recipe) {
  if (recipe.mix.empty()) return plain_mix(recipe.type);
  const std::vector<Mix> published = published_mixes(recipe.name);
  const auto mix = std::ranges::find(published, recipe.mix, &Mix::name);
  if (mix == published.end()) fail<UsageError>("{} has no published file {}.", recipe.name, recipe.mix);
  return *mix;
}

}  // namespace

void Layout::begin(gguf::Metadata vocabulary, float embedding_deviation, float logit_scale) {
  metadata = std::move(vocabulary);
  metadata.set("general.architecture", std::string(shape.architecture));
  metadata.set("general.name", fmt::format("{} stand-in (random weights)", recipe.name));
  key("block_count", shape.layers);
  key("context_length", shape.context);
  key("embedding_length", shape.width);
  if (shape.feed_forward > 0) key("feed_forward_length", shape.feed_forward);
  key("attention.head_count", shape.attention.heads);
  key("attention.head_count_kv", shape.attention.kv_heads);
  key("attention.key_length", shape.attention.head);
  key("attention.value_length", shape.attention.head);
  if (shape.window > 0) key("attention.sliding_window", shape.window);
  key("rope.freq_base", shape.rope_base);
  if (shape.has_experts()) {
    key("expert_count", shape.experts.count);
    key("expert_used_count", shape.experts.used);
    key("expert_feed_forward_length", shape.experts.width);
  }
  table("token_embd", {shape.width, shape.vocabulary}, embedding_deviation);
  matrix("output", {shape.width, shape.vocabulary}, kLogitDeviation / logit_scale);
}

void Layout::key(std::string_view name, gguf::Value value) {
  metadata.set(fmt::format("{}.{}", shape.architecture, name), std::move(value));
}

void Layout::for_each_layer(const std::function<void(uint32_t index)>& add) {
  for (uint32_t index = 0; index < shape.layers; ++index) {
    prefix = fmt::format("blk.{}.", index);
    add(index);
  }
}

void Layout::matrix(const std::string& name, const Dims& dims, float gain) {
  const float deviation = gain / std::sqrt(static_cast<float>(dims[0]));
  table(name, dims, deviation);
  Weights& added = weights.back();
  if (added.tensor.type != quant::Type::NVFP4) return;
  added.deviation = kNvfp4Deviation;
  const float outer_scale = deviation / kNvfp4Deviation;
  floats(name + ".scale", {added.tensor.dim(2)}, outer_scale, 0.2F * outer_scale);
}

void Layout::table(const std::string& name, const Dims& dims, float deviation) {
  const std::string full_name = name + ".weight";
  weights.push_back({{prefix + full_name, mix.take(full_name, dims[0]), dims}, 0, deviation});
}

void Layout::norm(const std::string& name, uint32_t size, float mean) {
  floats(name + ".weight", {size}, mean, 0.1F * mean);
}

void Layout::floats(const std::string& name, const Dims& dims, float mean, float deviation) {
  weights.push_back({{prefix + name, quant::Type::F32, dims}, mean, deviation});
}

Layout layout_of(const Shape& shape, const Recipe& recipe) {
  if (recipe.merged && shape.stream_rank == 0) fail<UsageError>("Only Flash-Next has a merged layout.");
  if (recipe.table_bytes && shape.table.width == 0) fail<UsageError>("{} has no table of n-grams.", recipe.name);
  const std::optional<StandIn> standin = standin_of(shape.architecture);
  if (!standin) fail<UsageError>("There is no stand-in of the architecture {}.", shape.architecture);
  Layout layout = {shape, recipe, mix_of(recipe)};
  standin->lay_out(layout);
  return layout;
}

std::vector<std::string> mixes(std::string_view name) {
  std::vector<std::string> all;
  for (const Mix& mix : published_mixes(name)) all.emplace_back(mix.name);
  return all;
}

}  // namespace moraine::standin
