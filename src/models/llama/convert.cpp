#include <algorithm>
#include <cmath>
#include <numbers>

#include "hub/converter.h"
#include "hub/tower_mapping.h"

namespace moraine::hub::llama {
namespace {

/// Llama 3 slows the rotation of long wavelengths. GGUF stores a divisor for each pair of values.
std::vector<float> llama3_divisors(const Config& config, double base, uint64_t head) {
  const double factor = config.number("rope.factor");
  const double low = config.number("rope.low_freq_factor");
  const double high = config.number("rope.high_freq_factor");
  const double context = config.size("rope.original_max_position_embeddings");
  config.refuse_if(factor <= 0 || high < low, "these rotary scaling factors");
  std::vector<float> divisors;
  for (uint64_t i = 0; i < head; i += 2) {
    const double wavelength = 2 * std::numbers::pi * std::pow(base, static_cast<double>(i) / static_cast<double>(head));
    const double unscaled = std::clamp((context / wavelength - low) / (high - low), 0.0, 1.0);
    divisors.push_back(static_cast<float>(1 / ((1 - unscaled) / factor + unscaled)));
  }
  return divisors;
}

bool llama3_rope(const Config& config, Mapping& mapping, double base) {
  if (config.text("rope.rope_type", "default") != "llama3") return false;
  const uint64_t head = Sizes(config).head;
  mapping.add("rope_freqs.weight", {head / 2}).values = llama3_divisors(config, base, head);
  return true;
}

void llama_layer(const Config&, LayerMapping& layer, uint32_t) {
  layer.norms("ffn_norm");
  layer.interleaved_attention();
  layer.feed_forward();
}

void mistral_keys(const Config& config, Mapping& mapping) {
  config.refuse_if(config.has("sliding_window"), "sliding_window");
  map_full_rope(config, mapping);
}

void idefics3_tower(const Config& config, Mapping& mapping) {
  TowerMapping tower(mapping, config, "idefics3", "gelu_pytorch_tanh");
  const uint32_t tile = config.size("vision.image_size");
  const uint32_t merge = config.size("scale_factor", 2);
  config.refuse_if(config.size("processor.max_image_size.longest_edge", tile) != tile,
                   "tiles of another size than image_size");
  config.refuse_if(!config.flag("processor.do_image_splitting", true), "do_image_splitting = false");
  mapping.set("vision.projector.scale_factor", merge);
  mapping.set("vision.preproc_image_size", config.size("processor.size.longest_edge", 4 * tile));

  const std::string from = "model.vision_model.";
  tower.patch_embedding("v.patch_embd.weight", from + "embeddings.patch_embedding.weight", 1, 1, {0});
  mapping.copy("v.patch_embd.bias", from + "embeddings.patch_embedding.bias", {tower.width});
  tower.positions(from + "embeddings.position_embedding", tile / tower.patch);
  tower.blocks(from + "encoder.layers", {"layer_norm1", "self_attn.out_proj", "layer_norm2", "mlp.fc1", "mlp.fc2"},
               [&](const std::string& to, const std::string& block) {
                 for (const char part : {'q', 'k', 'v'})
                   tower.linear(to + "attn_" + part, block + "self_attn." + part + "_proj", tower.width, tower.width);
               });
  tower.norm("v.post_ln", from + "post_layernorm");
  tower.linear("mm.model.fc", "model.connector.modality_projection.proj", uint64_t{merge} * merge * tower.width,
               tower.text_width);
}

}  // namespace

std::vector<Converter> converters() {
  return {
      {"llama", "llama", Norms::kPlain, map_full_rope, llama_layer, map_output_norm, llama3_rope},
      {"idefics3", "llama", Norms::kPlain, map_full_rope, llama_layer, map_output_norm, llama3_rope, idefics3_tower},
      {"smolvlm", "llama", Norms::kPlain, map_full_rope, llama_layer, map_output_norm, llama3_rope, idefics3_tower},
      {"mistral", "llama", Norms::kPlain, mistral_keys, llama_layer}};
}

}  // namespace moraine::hub::llama
