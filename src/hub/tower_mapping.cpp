#include "hub/tower_mapping.h"

#include <fmt/format.h>

#include <algorithm>

namespace moraine::hub {
namespace {

constexpr uint64_t kColours = 3;

}  // namespace

TowerMapping::TowerMapping(Mapping& whole, const Config& settings, std::string_view projector,
                           std::string_view activation)
    : mapping(whole),
      config(settings),
      width(config.size("vision.hidden_size")),
      heads(config.size("vision.num_attention_heads")),
      patch(config.size("vision.patch_size")),
      text_width(config.size("hidden_size")) {
  config.refuse_if(config.text("vision.hidden_act", std::string(activation)) != activation,
                   fmt::format("a tower whose hidden_act is not {}", activation));
  config.refuse_if(config.number("vision.rope.rope_theta", 10000) != 10000, "a tower whose rope_theta is not 10000");
  mapping.set("has_vision_encoder", true);
  mapping.set("projector_type", std::string(projector));
  mapping.set("use_gelu", true);
  mapping.set("vision.projection_dim", text_width);
  mapping.set("vision.embedding_length", width);
  mapping.set("vision.feed_forward_length", config.size("vision.intermediate_size"));
  mapping.set("vision.block_count", config.size("vision.num_hidden_layers"));
  mapping.set("vision.patch_size", patch);
  mapping.set("vision.attention.head_count", heads);
  mapping.set("vision.attention.layer_norm_epsilon", static_cast<float>(config.number("vision.layer_norm_eps", 1e-6)));
  for (const std::string key : {"image_mean", "image_std"}) {
    const std::vector<float> values = config.numbers("processor." + key);
    mapping.set("vision." + key, values.empty() ? std::vector(kColours, 0.5F) : values);
  }
}

void TowerMapping::linear(const std::string& name, const std::string& source, uint64_t in, uint64_t out) {
  mapping.copy(name + ".weight", source + ".weight", {in, out});
  if (mapping.has(source + ".bias")) mapping.copy(name + ".bias", source + ".bias", {out});
}

void TowerMapping::norm(const std::string& name, const std::string& source) {
  for (const char* part : {".weight", ".bias"}) mapping.copy(name + part, source + part, {width});
}

void TowerMapping::patch_embedding(const std::string& name, const std::string& source, uint64_t frames, uint64_t run,
                                   std::initializer_list<uint64_t> wanted) {
  const uint64_t count = kColours * patch * patch * width;
  const StoredTensor& stored = mapping.take_values(source, frames * count);
  std::vector<float> all(frames * count);
  stored.read(0, all);
  std::vector<float> sums(count);
  for (const uint64_t frame : wanted) {
    for (uint64_t i = 0; i < count; ++i) sums[i] += all[(i / run * frames + frame) * run + i % run];
  }
  mapping.add(name, {patch, patch, kColours, width}).values = std::move(sums);
}

void TowerMapping::positions(const std::string& source, uint32_t side) {
  mapping.set("vision.image_size", side * patch);
  mapping.copy("v.position_embd.weight", source + ".weight", {width, uint64_t{side} * side});
}

void TowerMapping::blocks(const std::string& source, const BlockNames& names,
                          const std::function<void(const std::string& to, const std::string& from)>& qkv) {
  const uint64_t hidden = config.size("vision.intermediate_size");
  for (uint32_t index = 0; index < config.size("vision.num_hidden_layers"); ++index) {
    const std::string to = fmt::format("v.blk.{}.", index), from = fmt::format("{}.{}.", source, index);
    norm(to + "ln1", from + names.first_norm);
    qkv(to, from);
    linear(to + "attn_out", from + names.attention_out, width, width);
    norm(to + "ln2", from + names.second_norm);
    linear(to + "ffn_up", from + names.up, width, hidden);
    linear(to + "ffn_down", from + names.down, hidden, width);
  }
}

}  // namespace moraine::hub
