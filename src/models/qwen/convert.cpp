#include "models/qwen/convert.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace moraine::hub::qwen {
namespace {

float decay_rate(float logarithm) { return -std::exp(logarithm); }

void offset_output(const Config& config, Mapping& mapping) {
  mapping.copy("output_norm.weight", "model.norm.weight", {Sizes(config).width}).transform = plus_one;
}

void expert_keys(const Config& config, Mapping& mapping, bool normalises_by_default) {
  config.refuse_if(!config.flag("norm_topk_prob", normalises_by_default), "norm_topk_prob = false");
  config.refuse_if(!config.list("mlp_only_layers").empty() || config.size("decoder_sparse_step", 1) != 1,
                   "dense layers among its expert layers");
  map_expert_counts(config, mapping);
  mapping.set("expert_feed_forward_length", config.size("moe_intermediate_size"));
}

void qwen2_layer(const Config&, LayerMapping& layer, uint32_t) {
  layer.norms("ffn_norm");
  layer.attention();
  layer.attention_biases();
  layer.feed_forward();
}

void qwen3_layer(const Config&, LayerMapping& layer, uint32_t) {
  layer.norms("ffn_norm");
  map_attention(layer, false);
  layer.feed_forward();
}

void qwen3_moe_keys(const Config& config, Mapping& mapping) { expert_keys(config, mapping, false); }

void qwen3_moe_layer(const Config&, LayerMapping& layer, uint32_t) {
  layer.norms("ffn_norm");
  map_attention(layer, false);
  layer.experts();
}

void hybrid_keys(const Config& config, Mapping& mapping) {
  const uint32_t head = config.size("linear_key_head_dim");
  const uint32_t key_heads = config.size("linear_num_key_heads");
  const uint32_t value_heads = config.size("linear_num_value_heads");
  config.refuse_if(config.size("linear_value_head_dim") != head, "linear key and value heads of different sizes");
  config.refuse_if(value_heads % key_heads != 0, "linear value heads that do not divide among the key heads");
  map_partial_rope(config, mapping, 0.25);
  if (config.has("num_experts")) {
    expert_keys(config, mapping, true);
    mapping.set("expert_shared_feed_forward_length", config.size("shared_expert_intermediate_size"));
  }
  mapping.set("full_attention_interval", attention_interval(config));
  mapping.set("ssm.conv_kernel", config.size("linear_conv_kernel_dim"));
  mapping.set("ssm.state_size", head);
  mapping.set("ssm.group_count", key_heads);
  mapping.set("ssm.time_step_rank", value_heads);
  mapping.set("ssm.inner_size", value_heads * head);
}

void map_delta_net(LayerMapping& layer) {
  const uint64_t key_heads = layer.config.size("linear_num_key_heads");
  const uint64_t value_heads = layer.config.size("linear_num_value_heads");
  const uint64_t head = layer.config.size("linear_key_head_dim");
  const uint64_t channels = (2 * key_heads + value_heads) * head;

  // The checkpoint has a group of rows for each key head: its q, its k, and the v and z of its value heads.
  const uint64_t values = value_heads / key_heads * head;
  const uint64_t group = 2 * head + 2 * values;
  const auto& grouped =
      layer.mapping.take(layer.from + "linear_attn.in_proj_qkvz.weight", {layer.sizes.width, key_heads * group});
  const auto gather = [&](TensorRecipe& recipe, uint64_t start, uint64_t rows) {
    for (uint64_t i = 0; i < key_heads; ++i) recipe.add_rows(grouped, i * group + start, rows);
  };
  TensorRecipe& qkv = layer.mapping.add(layer.to + "attn_qkv.weight", {layer.sizes.width, channels});
  gather(qkv, 0, head);
  gather(qkv, head, head);
  gather(qkv, 2 * head, values);
  gather(layer.mapping.add(layer.to + "attn_gate.weight", {layer.sizes.width, value_heads * head}), 2 * head + values,
         values);

  layer.copy("ssm_ba", "linear_attn.in_proj_ba", {layer.sizes.width, 2 * value_heads});
  layer.copy("ssm_conv1d", "linear_attn.conv1d", {layer.config.size("linear_conv_kernel_dim"), channels});
  layer.mapping.copy(layer.to + "ssm_dt.bias", layer.from + "linear_attn.dt_bias", {value_heads});
  layer.mapping.copy(layer.to + "ssm_a", layer.from + "linear_attn.A_log", {value_heads}).transform = decay_rate;
  layer.copy("ssm_norm", "linear_attn.norm", {head});  // Unlike the other norms, it is stored as it is used.
  layer.copy("ssm_out", "linear_attn.out_proj", {value_heads * head, layer.sizes.width});
}

void qwen3_next_layer(const Config& config, LayerMapping& layer, uint32_t index) {
  layer.norms("post_attention_norm");
  if ((index + 1) % attention_interval(config) == 0) {
    map_attention(layer, true);
  } else {
    map_delta_net(layer);
  }
  layer.experts();
  map_shared_expert(layer);
}

void qwen35_layer(const Config& config, LayerMapping& layer, uint32_t index) {
  layer.norms("post_attention_norm");
  if ((index + 1) % attention_interval(config) == 0) {
    map_attention(layer, true);
  } else {
    map_tiled_delta_net(layer);
  }
  if (!config.has("num_experts")) return layer.feed_forward();
  layer.experts();
  map_shared_expert(layer);
}

}  // namespace

/// Newer files list the kind of each layer. Older ones give the interval.
uint32_t attention_interval(const Config& config) {
  const std::vector<std::string> kinds = config.list("layer_types");
  if (kinds.empty()) return config.size("full_attention_interval", 4);
  const auto attends = [](const std::string& kind) { return kind == "full_attention" || kind == "indexed_attention"; };
  const uint32_t interval = std::ranges::find_if(kinds, attends) - kinds.begin() + 1;
  for (size_t i = 0; i < kinds.size(); ++i) {
    config.refuse_if(attends(kinds[i]) != ((i + 1) % interval == 0), "irregular layer_types");
  }
  return interval;
}

void qwen35_keys(const Config& config, Mapping& mapping) {
  hybrid_keys(config, mapping);
  std::vector<int32_t> sections = {11, 11, 10, 0};  // Of M-RoPE, which only images need.
  const std::vector<uint32_t> own = config.indices("rope.mrope_section");
  std::ranges::copy(own | std::views::take(3), sections.begin());
  mapping.set("rope.dimension_sections", std::move(sections));
}

void map_attention(LayerMapping& layer, bool gated) {
  layer.attention(gated);
  layer.head_norms();
}

void map_tiled_delta_net(LayerMapping& layer) {
  const uint64_t key_heads = layer.config.size("linear_num_key_heads");
  const uint64_t value_heads = layer.config.size("linear_num_value_heads");
  const uint64_t head = layer.config.size("linear_key_head_dim");
  const uint64_t taps = layer.config.size("linear_conv_kernel_dim");
  const uint64_t width = layer.sizes.width;
  const uint64_t keys = 2 * key_heads * head;
  const uint64_t values = value_heads * head;
  layer.config.refuse_if(head % 32 != 0, "linear heads that are not a multiple of 32 values");

  // After `skipped` values that stay, the tensor has `each` values for every value head, `times` over.
  const auto tile = [&](const std::string& name, const std::string& source, const std::vector<uint64_t>& dims,
                        uint64_t each, uint64_t skipped = 0, uint64_t times = 1) -> TensorRecipe& {
    const StoredTensor& stored = layer.mapping.take(layer.from + "linear_attn." + source, dims);
    TensorRecipe& recipe = layer.mapping.add(layer.to + name, dims);
    recipe.runs.push_back({&stored, 0, skipped});
    for (uint64_t first = 0; first < times * value_heads; first += value_heads) {
      for (uint64_t to = 0; to < value_heads; ++to) {
        const uint64_t from = to % key_heads * (value_heads / key_heads) + to / key_heads;
        recipe.runs.push_back({&stored, skipped + (first + from) * each, each});
      }
    }
    return recipe;
  };
  tile("attn_qkv.weight", "in_proj_qkv.weight", {width, keys + values}, head * width, keys * width);
  tile("attn_gate.weight", "in_proj_z.weight", {width, values}, head * width);
  tile("ssm_beta.weight", "in_proj_b.weight", {width, value_heads}, width);
  tile("ssm_alpha.weight", "in_proj_a.weight", {width, value_heads}, width);
  tile("ssm_conv1d.weight", "conv1d.weight", {taps, keys + values}, head * taps, keys * taps);
  tile("ssm_dt.bias", "dt_bias", {value_heads}, 1);
  tile("ssm_a", "A_log", {value_heads}, 1).transform = decay_rate;
  tile("ssm_out.weight", "out_proj.weight", {values, width}, head, 0, width);
  layer.copy("ssm_norm", "linear_attn.norm", {head});
}

void map_shared_expert(LayerMapping& layer) {
  layer.copy("ffn_gate_inp_shexp", "mlp.shared_expert_gate", {layer.sizes.width});
  layer.gated_matrices("_shexp", "mlp.shared_expert.", layer.config.size("shared_expert_intermediate_size"));
}

std::vector<Converter> converters() {
  return {
      {"qwen2", "qwen2", Norms::kPlain, nullptr, qwen2_layer},
      {"qwen3", "qwen3", Norms::kPlain, nullptr, qwen3_layer},
      {"qwen3_moe", "qwen3moe", Norms::kPlain, qwen3_moe_keys, qwen3_moe_layer},
      {"qwen3_next", "qwen3next", Norms::kOffsetFromOne, hybrid_keys, qwen3_next_layer, offset_output},
      {"qwen3_5", "qwen35", Norms::kOffsetFromOne, qwen35_keys, qwen35_layer, offset_output, nullptr, map_qwen_tower},
      {"qwen3_5_moe", "qwen35moe", Norms::kOffsetFromOne, qwen35_keys, qwen35_layer, offset_output, nullptr,
       map_qwen_tower}};
}

}  // namespace moraine::hub::qwen
