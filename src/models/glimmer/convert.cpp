#include "hub/converter.h"
#include "hub/tower_mapping.h"

namespace moraine::hub::glimmer {
namespace {

/// GGUF has one flag for both of a layer's choices: to look through the window, and to rotate.
std::vector<bool> windowed_layers(const Config& config) {
  const std::vector<std::string> kinds = config.list("layer_types");
  const std::vector<std::string> bases = config.list("layer_rope_theta");
  std::vector<bool> windowed(config.size("num_hidden_layers"));
  for (size_t i = 0; i < windowed.size(); ++i) {
    const bool by_default = (windowed.size() - 1 - i) % 4 != 0;
    const bool rotates = i < bases.size() ? bases[i] != "0" && bases[i] != "0.0" : by_default;
    windowed[i] = i < kinds.size() ? kinds[i] == "sliding_attention" : by_default;
    config.refuse_if(rotates != windowed[i], "rotary positions in other layers than the windowed ones");
  }
  return windowed;
}

void glimmer_keys(const Config& config, Mapping& mapping) {
  config.refuse_if(config.number("post_norm_eps", 1e-8) != 1e-8, "a post_norm_eps other than 1e-8");
  mapping.set("attention.sliding_window", config.size("sliding_window"));
  mapping.set("attention.sliding_window_pattern", windowed_layers(config));
  mapping.set("logit_scale", static_cast<float>(config.number("output_multiplier")));
  mapping.set("final_logit_softcapping", static_cast<float>(config.number("final_logit_softcapping")));
}

/// The norms before and after each branch.
void map_sandwich_norms(LayerMapping& layer) {
  layer.norms("post_attention_norm");
  layer.norm("ffn_norm", "pre_feedforward_layernorm", layer.sizes.width);
  layer.norm("post_ffw_norm", "post_feedforward_layernorm", layer.sizes.width);
}

/// Llama's, with norms on Q and K and a gate on its output.
void map_attention(LayerMapping& layer) {
  layer.interleaved_attention();
  layer.copy("attn_gate", "self_attn.gate_proj", {layer.sizes.width, layer.sizes.heads * layer.sizes.head});
  // The checkpoint's norms of Q and K have no weights. GGUF gives them some, to carry the factor on Q.
  const auto factor = static_cast<float>(layer.config.number("qk_scale_factor", 3.87));
  layer.mapping.add(layer.to + "attn_q_norm.weight", {layer.sizes.head}).values.assign(layer.sizes.head, factor);
  layer.mapping.add(layer.to + "attn_k_norm.weight", {layer.sizes.head}).values.assign(layer.sizes.head, 1);
}

void glimmer_layer(const Config&, LayerMapping& layer, uint32_t) {
  map_sandwich_norms(layer);
  map_attention(layer);
  layer.feed_forward();
}

/// With the rows of each head in the order in which RoPE pairs neighbours.
void map_interleaved(TowerMapping& tower, const std::string& name, const std::string& source) {
  const uint64_t half = tower.width / tower.heads / 2;
  const auto interleave = [&](const std::string& part, const std::vector<uint64_t>& dims, uint64_t row_values) {
    const StoredTensor& stored = tower.mapping.take(source + part, dims);
    TensorRecipe& recipe = tower.mapping.add(name + part, dims);
    for (uint64_t row = 0; row < tower.width; ++row) {
      const uint64_t place = row % (2 * half);
      recipe.runs.push_back({&stored, (row - place + place / 2 + place % 2 * half) * row_values, row_values});
    }
  };
  interleave(".weight", {tower.width, tower.width}, tower.width);
  interleave(".bias", {tower.width}, 1);
}

void glimmer_tower(const Config& config, Mapping& mapping) {
  TowerMapping tower(mapping, config, "muse-glimmer", "gelu");
  config.refuse_if(tower.width % (4 * tower.heads) != 0, "a tower whose heads are not a multiple of 4 values");
  const std::vector<std::string> kinds = config.list("vision.layer_types");
  for (size_t i = 0; i < kinds.size(); ++i)
    config.refuse_if((kinds[i] == "full_attention") != (i % 4 == 3 || i + 1 == kinds.size()), "irregular layer_types");
  const uint32_t merge = config.size("vision.merge_size", 2);
  mapping.set("vision.spatial_merge_size", merge);

  const std::string from = "model.vision_tower.";
  tower.patch_embedding("v.patch_embd.weight", from + "patch_embedder.patch_embedding.weight", 2,
                        uint64_t{3} * tower.patch * tower.patch, {0, 1});
  tower.positions(from + "patch_embedder.position_embedding_table", config.size("vision.pos_emb_height"));
  tower.norm("v.pre_ln", from + "ln_pre");
  tower.blocks(from + "layers", {"norm1", "attn.proj", "norm2", "mlp.fc1", "mlp.fc2"},
               [&](const std::string& to, const std::string& block) {
                 map_interleaved(tower, to + "attn_q", block + "attn.q_proj");
                 map_interleaved(tower, to + "attn_k", block + "attn.k_proj");
                 tower.linear(to + "attn_v", block + "attn.v_proj", tower.width, tower.width);
               });
  tower.norm("v.post_ln", from + "ln_post");
  const uint64_t hidden = config.size("projector_hidden_size");
  tower.linear("mm.0", "model.vision_adapter.fc1", uint64_t{merge} * merge * tower.width, hidden);
  tower.linear("mm.1", "model.vision_adapter.fc2", hidden, hidden);
  tower.linear("mm.2", "model.vision_projection", hidden, tower.text_width);
}

}  // namespace

std::vector<Converter> converters() {
  return {{"muse_glimmer", "muse-glimmer", Norms::kOffsetFromOne, glimmer_keys, glimmer_layer, map_output_norm, nullptr,
           glimmer_tower}};
}

}  // namespace moraine::hub::glimmer
