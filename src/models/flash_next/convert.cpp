#include "models/qwen/convert.h"
#include "models/flash_next/convert_table.h"

namespace moraine::hub::flash_next {
namespace {

using namespace qwen;

uint64_t stream_values(const Config& config) {
  return uint64_t{config.size("hc_count", 4)} * config.size("hidden_size");
}

/// One gated read from the residual streams. `to` and `from` are the prefixes of its tensors.
void map_stream_read(const Config& config, Mapping& mapping, const std::string& to, const std::string& from) {
  const uint64_t values = stream_values(config);
  const uint64_t rank = config.size("hc_lowrank", 320);
  mapping.copy(to + "norm.weight", from + "hc_norm.weight", {values}).transform = plus_one;
  mapping.copy(to + "down.weight", from + "input_mix_weight_down.weight", {values, rank});
  mapping.copy(to + "up.weight", from + "input_mix_weight_up.weight", {rank, values});
}

void stream_output(const Config& config, Mapping& mapping) {
  map_stream_read(config, mapping, "output_hc_", "model.hyper_connection_mixer.");
}

void map_indexer(LayerMapping& layer) {
  const uint64_t head = layer.config.size("indexer_head_dim");
  const uint64_t queries = layer.config.size("indexer_n_heads") * head;
  const auto& both =
      layer.mapping.take(layer.from + "self_attn.indexer.index_qk_proj.weight", {layer.sizes.width, queries + head});
  layer.mapping.add(layer.to + "indexer.q_proj.weight", {layer.sizes.width, queries}).add_rows(both, 0, queries);
  layer.mapping.add(layer.to + "indexer.k_proj.weight", {layer.sizes.width, head}).add_rows(both, queries, head);
  layer.norm("indexer.q_norm", "self_attn.indexer.q_layernorm", head);
  layer.norm("indexer.k_norm", "self_attn.indexer.k_layernorm", head);
}

/// The reads from several residual streams, which take the place of the norms.
void map_stream_reads(LayerMapping& layer) {
  const auto read = [&](const std::string& name, const std::string& source) {
    map_stream_read(layer.config, layer.mapping, layer.to + name, layer.from + source);
    layer.copy(name + "inject", source + "block_inject_weight",
               {stream_values(layer.config), layer.config.size("hc_count", 4)});
  };
  read("hc_attn_", "attn_hyper_connection.");
  read("hc_ffn_", "mlp_hyper_connection.");
}

/// What adds a token's n-gram rows to the streams.
void map_ngram_injection(LayerMapping& layer) {
  const uint64_t values = stream_values(layer.config);
  layer.copy("ple_key", "ple.key_proj", {layer.sizes.width, values});
  layer.copy("ple_value", "ple.value_proj", {layer.sizes.width, layer.sizes.width});
  layer.copy("ple_conv1d", "ple.conv1d", {layer.config.size("ple_conv_kernel_size", 4), values});
  for (const std::string name : {"norm_key", "norm_query", "norm_conv"})
    layer.norm("ple_" + name, "ple." + name, values);
}

bool has_sigmoid_gate(const Config& config) { return config.text("output_gate_type", "silu") == "sigmoid"; }

void stream_keys(const Config& config, Mapping& mapping) {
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

void flash_next_keys(const Config& config, Mapping& mapping) {
  config.refuse_if(!has_sigmoid_gate(config), "an output_gate_type other than sigmoid");
  stream_keys(config, mapping);
}

/// llama.cpp has no Qwen4, so its two architectures' names and this key are Moraine's own.
void qwen4_keys(const Config& config, Mapping& mapping) {
  mapping.set("ssm.sigmoid_output_gate", has_sigmoid_gate(config));
  stream_keys(config, mapping);
}

void flash_next_layer(const Config& config, LayerMapping& layer, uint32_t index) {
  if (config.indices("ple_layer_ids") == std::vector{index + 1}) map_ngram_injection(layer);
  map_stream_reads(layer);
  if ((index + 1) % attention_interval(config) == 0) {
    map_attention(layer, true);
    map_indexer(layer);
  } else {
    map_tiled_delta_net(layer);
  }
  if (!config.has("num_experts")) return layer.feed_forward();
  layer.experts();
  map_shared_expert(layer);
}

}  // namespace

std::vector<Converter> converters() {
  return {
      {"qwen4_exp", "qwen4exp", Norms::kOffsetFromOne, flash_next_keys, flash_next_layer, stream_output, nullptr,
       map_qwen_tower},
      {"qwen4_moe", "qwen4moe", Norms::kOffsetFromOne, qwen4_keys, flash_next_layer, stream_output, nullptr,
       map_qwen_tower},
      {"qwen4", "qwen4", Norms::kOffsetFromOne, qwen4_keys, flash_next_layer, stream_output, nullptr, map_qwen_tower}};
}

}  // namespace moraine::hub::flash_next
