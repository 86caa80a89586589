#include "hub/architectures.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "hub/layer_mapping.h"
#include "hub/ngram_table.h"

namespace moraine::hub {
namespace {

using Norms = LayerMapping::Norms;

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

void map_rope(const Config& config, Mapping& mapping) {
  const double base = config.number("rope.rope_theta", 10000);
  mapping.set("rope.freq_base", static_cast<float>(base));
  const std::string type = config.text("rope.rope_type", "default");
  if (type == "llama3" && config.text("model_type") == "llama") {
    const uint64_t head = Sizes(config).head;
    mapping.add("rope_freqs.weight", {head / 2}).values = llama3_divisors(config, base, head);
  } else if (type == "linear" || type == "yarn") {
    mapping.set("rope.scaling.type", type);
    mapping.set("rope.scaling.factor", static_cast<float>(config.number("rope.factor")));
  } else {
    config.refuse_if(type != "default", "rope_type " + type);
  }
  if (type != "yarn") return;
  const bool is_usual = config.number("rope.beta_fast", 32) == 32 && config.number("rope.beta_slow", 1) == 1 &&
                        config.flag("rope.truncate", true) && !config.has("rope.attention_factor") &&
                        !config.has("rope.mscale");
  config.refuse_if(!is_usual, "YaRN settings other than a factor and the original context");
  mapping.set("rope.scaling.original_context_length",
              config.size("rope.original_max_position_embeddings", config.size("max_position_embeddings")));
}

void map_shared(const Config& config, Mapping& mapping) {
  config.refuse_if(config.text("hidden_act", "silu") != "silu", "a hidden_act other than silu");
  config.refuse_if(config.flag("use_sliding_window", false), "use_sliding_window");
  const Sizes sizes(config);
  const uint32_t vocabulary = config.size("vocab_size");
  mapping.set("vocab_size", vocabulary);
  mapping.set("block_count", config.size("num_hidden_layers"));
  mapping.set("context_length", config.size("max_position_embeddings"));
  mapping.set("embedding_length", static_cast<uint32_t>(sizes.width));
  if (config.has("intermediate_size") || !config.has("moe_intermediate_size"))
    mapping.set("feed_forward_length", config.size("intermediate_size"));
  mapping.set("attention.head_count", static_cast<uint32_t>(sizes.heads));
  mapping.set("attention.head_count_kv", static_cast<uint32_t>(sizes.kv_heads));
  mapping.set("attention.key_length", static_cast<uint32_t>(sizes.head));
  mapping.set("attention.value_length", static_cast<uint32_t>(sizes.head));
  mapping.set("attention.layer_norm_rms_epsilon", static_cast<float>(config.number("rms_norm_eps", 1e-6)));
  map_rope(config, mapping);

  mapping.copy("token_embd.weight", "model.embed_tokens.weight", {sizes.width, vocabulary});
  if (mapping.has("lm_head.weight") || !config.flag("tie_word_embeddings", true)) {
    mapping.copy("output.weight", "lm_head.weight", {sizes.width, vocabulary});
  }
}

void plain_output(const Config& config, Mapping& mapping) {
  mapping.copy("output_norm.weight", "model.norm.weight", {Sizes(config).width});
}

void offset_output(const Config& config, Mapping& mapping) {
  mapping.copy("output_norm.weight", "model.norm.weight", {Sizes(config).width}).transform = plus_one;
}

void stream_output(const Config& config, Mapping& mapping) {
  map_stream_read(config, mapping, "output_hc_", "model.hyper_connection_mixer.");
}

void map_expert_counts(const Config& config, Mapping& mapping) {
  mapping.set("expert_count", config.size("num_experts"));
  mapping.set("expert_used_count", config.size("num_experts_per_tok"));
}

void map_qwen_experts(const Config& config, Mapping& mapping, bool normalises_by_default) {
  config.refuse_if(!config.flag("norm_topk_prob", normalises_by_default), "norm_topk_prob = false");
  config.refuse_if(!config.list("mlp_only_layers").empty() || config.size("decoder_sparse_step", 1) != 1,
                   "dense layers among its expert layers");
  map_expert_counts(config, mapping);
  mapping.set("expert_feed_forward_length", config.size("moe_intermediate_size"));
}

void llama_keys(const Config& config, Mapping& mapping) {
  mapping.set("rope.dimension_count", static_cast<uint32_t>(Sizes(config).head));
}

void llama_layer(const Config&, LayerMapping& layer, uint32_t) {
  layer.norms("ffn_norm");
  layer.llama_attention();
  layer.feed_forward();
}

void granite_keys(const Config& config, Mapping& mapping) {
  llama_keys(config, mapping);
  map_expert_counts(config, mapping);
  mapping.set("attention.scale", static_cast<float>(config.number("attention_multiplier", 1)));
  mapping.set("embedding_scale", static_cast<float>(config.number("embedding_multiplier", 1)));
  mapping.set("residual_scale", static_cast<float>(config.number("residual_multiplier", 1)));
  mapping.set("logit_scale", static_cast<float>(config.number("logits_scaling", 1)));
}

void granite_layer(const Config&, LayerMapping& layer, uint32_t) {
  layer.norms("ffn_norm");
  layer.llama_attention();
  layer.granite_experts();
}

void qwen3_layer(const Config&, LayerMapping& layer, uint32_t) {
  layer.norms("ffn_norm");
  layer.qwen_attention(false);
  layer.feed_forward();
}

void qwen3_moe_keys(const Config& config, Mapping& mapping) { map_qwen_experts(config, mapping, false); }

void qwen3_moe_layer(const Config&, LayerMapping& layer, uint32_t) {
  layer.norms("ffn_norm");
  layer.qwen_attention(false);
  layer.qwen_experts();
}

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

void hybrid_keys(const Config& config, Mapping& mapping) {
  const uint32_t head = config.size("linear_key_head_dim");
  const uint32_t key_heads = config.size("linear_num_key_heads");
  const uint32_t value_heads = config.size("linear_num_value_heads");
  const double rotated = config.number("rope.partial_rotary_factor", 0.25);
  config.refuse_if(config.size("linear_value_head_dim") != head, "linear key and value heads of different sizes");
  config.refuse_if(value_heads % key_heads != 0, "linear value heads that do not divide among the key heads");
  config.refuse_if(rotated <= 0 || rotated > 1, "this partial_rotary_factor");
  if (config.has("num_experts")) {
    map_qwen_experts(config, mapping, true);
    mapping.set("expert_shared_feed_forward_length", config.size("shared_expert_intermediate_size"));
  }
  mapping.set("rope.dimension_count", static_cast<uint32_t>(static_cast<double>(Sizes(config).head) * rotated));
  mapping.set("full_attention_interval", attention_interval(config));
  mapping.set("ssm.conv_kernel", config.size("linear_conv_kernel_dim"));
  mapping.set("ssm.state_size", head);
  mapping.set("ssm.group_count", key_heads);
  mapping.set("ssm.time_step_rank", value_heads);
  mapping.set("ssm.inner_size", value_heads * head);
}

void qwen3_next_layer(const Config& config, LayerMapping& layer, uint32_t index) {
  layer.norms("post_attention_norm");
  if ((index + 1) % attention_interval(config) == 0) {
    layer.qwen_attention(true);
  } else {
    layer.delta_net();
  }
  layer.qwen_experts();
  layer.shared_expert();
}

void qwen35_keys(const Config& config, Mapping& mapping) {
  hybrid_keys(config, mapping);
  mapping.set("rope.dimension_sections", std::vector<int32_t>{11, 11, 10, 0});  // llama.cpp needs it; text ignores it.
}

void qwen35_layer(const Config& config, LayerMapping& layer, uint32_t index) {
  layer.norms("post_attention_norm");
  if ((index + 1) % attention_interval(config) == 0) {
    layer.qwen_attention(true);
  } else {
    layer.tiled_delta_net();
  }
  if (!config.has("num_experts")) return layer.feed_forward();
  layer.qwen_experts();
  layer.shared_expert();
}

void flash_next_keys(const Config& config, Mapping& mapping) {
  config.refuse_if(config.text("output_gate_type", "silu") != "sigmoid", "an output_gate_type other than sigmoid");
  config.refuse_if(!config.has("rope.partial_rotary_factor"), "no partial_rotary_factor");
  qwen35_keys(config, mapping);
  mapping.set("hyper_connection.count", config.size("hc_count", 4));
  mapping.set("hyper_connection.low_rank", config.size("hc_lowrank", 320));
  mapping.set("attention.indexer.head_count", config.size("indexer_n_heads"));
  mapping.set("attention.indexer.key_length", config.size("indexer_head_dim"));
  mapping.set("attention.indexer.top_k", config.size("indexer_budget"));
  std::vector<int32_t> ratios(config.size("num_hidden_layers"));
  const size_t interval = attention_interval(config);
  const auto ratio = static_cast<int32_t>(config.size("indexer_compress_ratio"));
  for (size_t i = interval - 1; i < ratios.size(); i += interval) ratios[i] = ratio;
  mapping.set("attention.compress_ratios", std::move(ratios));

  const std::vector<uint32_t> layers = config.indices("ple_layer_ids");  // They count from 1.
  config.refuse_if(layers.size() > 1, "more than one n-gram table");
  if (!layers.empty()) map_ngram_table(config, mapping, layers.front() - 1);
}

void flash_next_layer(const Config& config, LayerMapping& layer, uint32_t index) {
  if (config.indices("ple_layer_ids") == std::vector{index + 1}) layer.ngram_injection();
  layer.stream_reads();
  if ((index + 1) % attention_interval(config) == 0) {
    layer.qwen_attention(true);
    layer.indexer();
  } else {
    layer.tiled_delta_net();
  }
  layer.qwen_experts();
  layer.shared_expert();
}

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

void glimmer_layer(const Config&, LayerMapping& layer, uint32_t) {
  layer.sandwich_norms();
  layer.glimmer_attention();
  layer.feed_forward();
}

struct Architecture {
  std::string_view model_type;
  std::string_view gguf_name;
  Norms norms;
  void (*own_keys)(const Config&, Mapping&);
  void (*layer)(const Config&, LayerMapping&, uint32_t index);
  void (*output)(const Config&, Mapping&) = plain_output;  ///< What comes before the last matrix.
};

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"llama", "llama", Norms::kPlain, llama_keys, llama_layer},
    {"granitemoe", "granitemoe", Norms::kPlain, granite_keys, granite_layer},
    {"qwen3", "qwen3", Norms::kPlain, nullptr, qwen3_layer},
    {"qwen3_moe", "qwen3moe", Norms::kPlain, qwen3_moe_keys, qwen3_moe_layer},
    {"qwen3_next", "qwen3next", Norms::kOffsetFromOne, hybrid_keys, qwen3_next_layer, offset_output},
    {"qwen3_5", "qwen35", Norms::kOffsetFromOne, qwen35_keys, qwen35_layer, offset_output},
    {"qwen3_5_moe", "qwen35moe", Norms::kOffsetFromOne, qwen35_keys, qwen35_layer, offset_output},
    {"qwen4_exp", "qwen4exp", Norms::kOffsetFromOne, flash_next_keys, flash_next_layer, stream_output},
    {"muse_glimmer", "muse-glimmer", Norms::kOffsetFromOne, glimmer_keys, glimmer_layer},
});

const Architecture& architecture_of(const Config& config) {
  const std::string type = config.text("model_type");
  std::string supported;
  for (const Architecture& architecture : kArchitectures) {
    if (type == architecture.model_type || type == std::string(architecture.model_type) + "_text") return architecture;
    supported.append(supported.empty() ? "" : ", ").append(architecture.model_type);
  }
  fail("Models of the type \"{:.80}\" cannot be converted. The supported types are {}.", type, supported);
}

}  // namespace

void check_architecture(const Config& config) { architecture_of(config); }

Mapping map_model(const Config& config, const Checkpoint& checkpoint) {
  const Architecture& architecture = architecture_of(config);
  Mapping mapping(checkpoint, std::string(architecture.gguf_name));
  map_shared(config, mapping);
  architecture.output(config, mapping);
  if (architecture.own_keys != nullptr) architecture.own_keys(config, mapping);
  for (uint32_t index = 0; index < config.size("num_hidden_layers"); ++index) {
    LayerMapping layer(mapping, config, index, architecture.norms);
    architecture.layer(config, layer, index);
  }
  mapping.check_all_taken();
  return mapping;
}

}  // namespace moraine::hub
