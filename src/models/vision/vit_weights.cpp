// How a `Vit` is loaded. vit.cpp has what it computes.

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "base/error.h"
#include "models/vision/vit.h"
#include "quant/half.h"

namespace moraine::models {
namespace {

using compute::CutPatches;

constexpr int kMaxTowerWidth = 8192;
constexpr int kMaxTowerBlocks = 256;
constexpr int kMaxPatchSize = 64;
constexpr int kMaxMerge = 8;

int in_whole_groups(int values) { return round_up(values, quant::kGroupValues); }

std::vector<float> pixel_levels(const Keys& keys, bool rounds) {
  const auto by_channel = [&](std::string_view key) {
    auto values = keys.get(key, std::vector<float>());
    if (values.size() < CutPatches::kChannels) fail("{} must have a number for each colour.", keys.name(key));
    return values;
  };
  const std::vector<float> means = by_channel("vision.image_mean");
  const std::vector<float> deviations = by_channel("vision.image_std");
  std::vector<float> levels;
  for (int channel = 0; channel < CutPatches::kChannels; ++channel) {
    for (int byte = 0; byte < CutPatches::kLevels; ++byte) {
      const float level = (static_cast<float>(byte) / 255 - means[channel]) / deviations[channel];
      if (!std::isfinite(level)) fail("{} and its mean give a pixel no finite value.", keys.name("vision.image_std"));
      levels.push_back(rounds ? quant::bf16_to_float(quant::float_to_bf16(level)) : level);
    }
  }
  return levels;
}

}  // namespace

Vit::Vit(TowerLoader& loader, VitStyle style)
    : style_(std::move(style)),
      width_(loader.keys().size("vision.embedding_length", kMaxTowerWidth)),
      heads_(loader.keys().size("vision.attention.head_count", kMaxHeads)),
      patch_size_(loader.keys().size("vision.patch_size", kMaxPatchSize)),
      merge_(loader.keys().size(style_.merge_key, kMaxMerge, 2)),
      epsilon_(loader.keys().positive("vision.attention.layer_norm_epsilon")) {
  const Keys& keys = loader.keys();
  keys.require_multiple("vision.embedding_length", width_, quant::kGroupValues);
  keys.require_multiple("vision.embedding_length", width_, 4 * heads_);
  if (width_ / heads_ > compute::AttendPatches::kMaxHeadSize)
    keys.refuse("vision.attention.head_count", fmt::format("heads of {} values", width_ / heads_));

  load_embedding(loader);
  segments_.push_back(loader.end_segment());
  for (int index = 0; index < keys.size("vision.block_count", kMaxTowerBlocks); ++index) {
    blocks_.push_back(load_block(loader, fmt::format("v.blk.{}.", index)));
    segments_.push_back(loader.end_segment());
  }
  load_projector(loader);
  segments_.push_back(loader.end_segment());
}

Vit::Linear Vit::load_linear(TowerLoader& loader, const std::vector<std::string>& names, int in, int out,
                             int total_out) {
  std::vector<std::string> weights;
  std::vector<float> biases(total_out);
  for (const std::string& name : names) {
    if (loader.has(name + ".bias"))
      std::ranges::copy(loader.host_floats(name + ".bias", out), &biases[weights.size() * out]);
    weights.push_back(name + ".weight");
  }
  return {loader.matrix(weights, in, out, total_out), loader.add(biases)};
}

Vit::Norm Vit::load_norm(TowerLoader& loader, const std::string& name) const {
  Norm norm = {loader.add(loader.host_floats(name + ".weight", width_)), {}};
  if (!style_.has_rms_norms) norm.bias = loader.add(loader.host_floats(name + ".bias", width_));
  return norm;
}

void Vit::load_embedding(TowerLoader& loader) {
  levels_ = loader.add(pixel_levels(loader.keys(), style_.rounds_pixels));
  const int pixels = CutPatches::kChannels * patch_size_ * patch_size_;
  std::vector<float> weights = loader.host_floats("v.patch_embd.weight", pixels, width_);
  // An embedding for video spans two frames, and a still image is both.
  if (const std::string second = "v.patch_embd.weight.1"; loader.has(second))
    std::ranges::transform(weights, loader.host_floats(second, pixels, width_), weights.begin(), std::plus());
  const std::string bias = "v.patch_embd.bias";
  embedding_ = {loader.matrix(weights, pixels),
                loader.add(loader.has(bias) ? loader.host_floats(bias, width_) : std::vector<float>(width_))};

  if (style_.learned_position != nullptr) {
    const std::string table = "v.position_embd.weight";
    table_side_ = static_cast<int>(std::sqrt(loader.length_of(table, 1)));
    table_ = loader.add(loader.host_floats(table, width_, table_side_ * table_side_));
  }
  if (loader.has("v.pre_ln.weight")) first_norm_ = load_norm(loader, "v.pre_ln");
}

Vit::Block Vit::load_block(TowerLoader& loader, const std::string& prefix) const {
  Block block;
  block.attention_norm = load_norm(loader, prefix + "ln1");
  block.qkv =
      loader.has(prefix + "attn_qkv.weight")
          ? load_linear(loader, {prefix + "attn_qkv"}, width_, 3 * width_, 3 * width_)
          : load_linear(loader, {prefix + "attn_q", prefix + "attn_k", prefix + "attn_v"}, width_, width_, 3 * width_);
  block.attention_out = load_linear(loader, {prefix + "attn_out"}, width_, width_, width_);
  block.feed_forward_norm = load_norm(loader, prefix + "ln2");

  const int hidden = loader.keys().size("vision.feed_forward_length", kMaxWidth);
  std::string up = prefix + "ffn_up", down = prefix + "ffn_down";
  if (loader.length_of(up + ".weight", 0) != width_) std::swap(up, down);  // As early files have them.
  block.up = load_linear(loader, {up}, width_, hidden, in_whole_groups(hidden));
  block.down = load_linear(loader, {down}, hidden, width_, width_);
  if (style_.feed_forward != VitStyle::FeedForward::kSwiGlu) return block;
  block.gate = load_linear(loader, {prefix + "ffn_gate"}, width_, hidden, in_whole_groups(hidden));
  for (const std::string& name : {prefix + "ffn_gate", up, down}) {
    if (loader.has(name + ".bias")) refuse_feature(name + ".bias", "SwiGLU with biases");
  }
  return block;
}

void Vit::load_projector(TowerLoader& loader) {
  last_norm_ = load_norm(loader, "v.post_ln");
  int width = merge_ * merge_ * width_;
  for (const std::string& name : style_.projector) {
    const int out = loader.length_of(name + ".weight", 1);
    const bool is_last = &name == &style_.projector.back();
    projector_.push_back(
        load_linear(loader, {name}, std::exchange(width, out), out, is_last ? out : in_whole_groups(out)));
  }
  const int wanted = loader.model_keys().size("embedding_length", kMaxWidth);
  if (width != wanted) fail("Its rows have {} values, and the model's have {}.", width, wanted);
}

}  // namespace moraine::models
