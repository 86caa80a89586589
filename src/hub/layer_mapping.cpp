#include "hub/layer_mapping.h"

#include <fmt/core.h>

namespace moraine::hub {

Sizes::Sizes(const Config& config)
    : width(config.size("hidden_size")),
      heads(config.size("num_attention_heads")),
      kv_heads(config.size("num_key_value_heads", heads)),
      head(config.size("head_dim", width / heads)) {
  config.refuse_if(head % 2 != 0, "an odd head_dim");
}

LayerMapping::LayerMapping(Mapping& whole, const Config& settings, uint32_t layer, Norms norms)
    : mapping(whole),
      config(settings),
      sizes(settings),
      to(fmt::format("blk.{}.", layer)),
      from(fmt::format("model.layers.{}.", layer)),
      norms_(norms) {}

void LayerMapping::norms(const std::string& second_name) {
  norm("attn_norm", "input_layernorm", sizes.width);
  norm(second_name, "post_attention_layernorm", sizes.width);
}

void LayerMapping::attention(bool gated) {
  copy("attn_q", "self_attn.q_proj", {sizes.width, (gated ? 2 : 1) * sizes.heads * sizes.head});
  copy("attn_k", "self_attn.k_proj", {sizes.width, sizes.kv_heads * sizes.head});
  values_and_output();
}

void LayerMapping::attention_biases() {
  for (const auto& [part, heads] : {std::pair{'q', sizes.heads}, {'k', sizes.kv_heads}, {'v', sizes.kv_heads}}) {
    mapping.copy(fmt::format("{}attn_{}.bias", to, part), fmt::format("{}self_attn.{}_proj.bias", from, part),
                 {heads * sizes.head});
  }
}

void LayerMapping::head_norms() {
  norm("attn_q_norm", "self_attn.q_norm", sizes.head);
  norm("attn_k_norm", "self_attn.k_norm", sizes.head);
}

void LayerMapping::interleaved_attention() {
  interleave_heads("attn_q.weight", "self_attn.q_proj.weight", sizes.heads);
  interleave_heads("attn_k.weight", "self_attn.k_proj.weight", sizes.kv_heads);
  values_and_output();
}

void LayerMapping::feed_forward() { gated_matrices("", "mlp.", config.size("intermediate_size")); }

TensorRecipe& LayerMapping::copy(const std::string& name, const std::string& source,
                                 const std::vector<uint64_t>& dims) {
  return mapping.copy(to + name + ".weight", from + source + ".weight", dims);
}

void LayerMapping::norm(const std::string& name, const std::string& source, uint64_t size) {
  copy(name, source, {size}).transform = norms_ == Norms::kOffsetFromOne ? plus_one : nullptr;
}

void LayerMapping::interleave_heads(const std::string& name, const std::string& source, uint64_t heads) {
  const std::vector<uint64_t> dims = {sizes.width, heads * sizes.head};
  const StoredTensor& stored = mapping.take(from + source, dims);
  TensorRecipe& recipe = mapping.add(to + name, dims);
  const uint64_t half = sizes.head / 2;
  for (uint64_t start = 0; start < dims[1]; start += sizes.head) {
    for (uint64_t row = start; row < start + half; ++row)
      recipe.add_rows(stored, row, 1).add_rows(stored, row + half, 1);
  }
}

void LayerMapping::values_and_output() {
  copy("attn_v", "self_attn.v_proj", {sizes.width, sizes.kv_heads * sizes.head});
  copy("attn_output", "self_attn.o_proj", {sizes.heads * sizes.head, sizes.width});
}

void LayerMapping::gated_matrices(const std::string& suffix, const std::string& source, uint64_t inner) {
  copy("ffn_gate" + suffix, source + "gate_proj", {sizes.width, inner});
  copy("ffn_up" + suffix, source + "up_proj", {sizes.width, inner});
  copy("ffn_down" + suffix, source + "down_proj", {inner, sizes.width});
}

void LayerMapping::experts() {
  const uint64_t count = config.size("num_experts");
  const uint64_t inner = config.size("moe_intermediate_size");
  copy("ffn_gate_inp", "mlp.gate", {sizes.width, count});
  if (mapping.has(from + "mlp.experts.gate_up_proj")) {
    return fused_experts("mlp.experts.gate_up_proj", "mlp.experts.down_proj", inner);
  }
  const auto stack = [&](std::string_view part, uint64_t in, uint64_t out) {
    TensorRecipe& recipe = mapping.add(fmt::format("{}ffn_{}_exps.weight", to, part), {in, out, count});
    for (uint64_t i = 0; i < count; ++i) {
      recipe.add_rows(mapping.take(fmt::format("{}mlp.experts.{}.{}_proj.weight", from, i, part), {in, out}), 0, out);
    }
  };
  stack("gate", sizes.width, inner);
  stack("up", sizes.width, inner);
  stack("down", inner, sizes.width);
}

/// Each expert's rows of gate are followed by its rows of up.
void LayerMapping::fused_experts(const std::string& gate_and_up, const std::string& down, uint64_t inner) {
  const uint64_t count = config.size("num_experts");
  const StoredTensor& fused = mapping.take(from + gate_and_up, {sizes.width, 2 * inner, count});
  for (const auto& [name, start] : {std::pair{"ffn_gate_exps.weight", uint64_t{0}}, {"ffn_up_exps.weight", inner}}) {
    TensorRecipe& recipe = mapping.add(to + name, {sizes.width, inner, count});
    for (uint64_t i = 0; i < count; ++i) recipe.add_rows(fused, 2 * inner * i + start, inner);
  }
  mapping.copy(to + "ffn_down_exps.weight", from + down, {inner, sizes.width, count});
}

}  // namespace moraine::hub
