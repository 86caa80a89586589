#include "hub/layer_mapping.h"

#include <fmt/core.h>

#include <cmath>

namespace moraine::hub {
namespace {

float decay_rate(float logarithm) { return -std::exp(logarithm); }

uint64_t stream_values(const Config& config) {
  return uint64_t{config.size("hc_count", 4)} * config.size("hidden_size");
}

}  // namespace

Sizes::Sizes(const Config& config)
    : width(config.size("hidden_size")),
      heads(config.size("num_attention_heads")),
      kv_heads(config.size("num_key_value_heads", heads)),
      head(config.size("head_dim", width / heads)) {
  config.refuse_if(head % 2 != 0, "an odd head_dim");
}

void map_stream_read(const Config& config, Mapping& mapping, const std::string& to, const std::string& from) {
  const uint64_t values = stream_values(config);
  const uint64_t rank = config.size("hc_lowrank", 320);
  mapping.copy(to + "norm.weight", from + "hc_norm.weight", {values}).transform = plus_one;
  mapping.copy(to + "down.weight", from + "input_mix_weight_down.weight", {values, rank});
  mapping.copy(to + "up.weight", from + "input_mix_weight_up.weight", {rank, values});
}

LayerMapping::LayerMapping(Mapping& mapping, const Config& config, uint32_t layer, Norms norms)
    : mapping_(mapping),
      config_(config),
      sizes_(config),
      norms_(norms),
      to_(fmt::format("blk.{}.", layer)),
      from_(fmt::format("model.layers.{}.", layer)) {}

void LayerMapping::norms(const std::string& second_name) {
  norm("attn_norm", "input_layernorm", sizes_.width);
  norm(second_name, "post_attention_layernorm", sizes_.width);
}

void LayerMapping::sandwich_norms() {
  norms("post_attention_norm");
  norm("ffn_norm", "pre_feedforward_layernorm", sizes_.width);
  norm("post_ffw_norm", "post_feedforward_layernorm", sizes_.width);
}

void LayerMapping::llama_attention() {
  interleave_heads("attn_q.weight", "self_attn.q_proj.weight", sizes_.heads);
  interleave_heads("attn_k.weight", "self_attn.k_proj.weight", sizes_.kv_heads);
  values_and_output();
}

void LayerMapping::qwen_attention(bool gated) {
  copy("attn_q", "self_attn.q_proj", {sizes_.width, (gated ? 2 : 1) * sizes_.heads * sizes_.head});
  copy("attn_k", "self_attn.k_proj", {sizes_.width, sizes_.kv_heads * sizes_.head});
  norm("attn_q_norm", "self_attn.q_norm", sizes_.head);
  norm("attn_k_norm", "self_attn.k_norm", sizes_.head);
  values_and_output();
}

void LayerMapping::glimmer_attention() {
  llama_attention();
  copy("attn_gate", "self_attn.gate_proj", {sizes_.width, sizes_.heads * sizes_.head});
  // The checkpoint's norms of Q and K have no weights. GGUF gives them some, to carry the factor on Q.
  const auto factor = static_cast<float>(config_.number("qk_scale_factor", 3.87));
  mapping_.add(to_ + "attn_q_norm.weight", {sizes_.head}).values.assign(sizes_.head, factor);
  mapping_.add(to_ + "attn_k_norm.weight", {sizes_.head}).values.assign(sizes_.head, 1);
}

void LayerMapping::indexer() {
  const uint64_t head = config_.size("indexer_head_dim");
  const uint64_t queries = config_.size("indexer_n_heads") * head;
  const auto& both = mapping_.take(from_ + "self_attn.indexer.index_qk_proj.weight", {sizes_.width, queries + head});
  mapping_.add(to_ + "indexer.q_proj.weight", {sizes_.width, queries}).add_rows(both, 0, queries);
  mapping_.add(to_ + "indexer.k_proj.weight", {sizes_.width, head}).add_rows(both, queries, head);
  norm("indexer.q_norm", "self_attn.indexer.q_layernorm", head);
  norm("indexer.k_norm", "self_attn.indexer.k_layernorm", head);
}

void LayerMapping::stream_reads() {
  const auto read = [&](const std::string& name, const std::string& source) {
    map_stream_read(config_, mapping_, to_ + name, from_ + source);
    copy(name + "inject", source + "block_inject_weight", {stream_values(config_), config_.size("hc_count", 4)});
  };
  read("hc_attn_", "attn_hyper_connection.");
  read("hc_ffn_", "mlp_hyper_connection.");
}

void LayerMapping::ngram_injection() {
  const uint64_t values = stream_values(config_);
  copy("ple_key", "ple.key_proj", {sizes_.width, values});
  copy("ple_value", "ple.value_proj", {sizes_.width, sizes_.width});
  copy("ple_conv1d", "ple.conv1d", {config_.size("ple_conv_kernel_size", 4), values});
  for (const std::string name : {"norm_key", "norm_query", "norm_conv"}) norm("ple_" + name, "ple." + name, values);
}

void LayerMapping::delta_net() {
  const uint64_t key_heads = config_.size("linear_num_key_heads");
  const uint64_t value_heads = config_.size("linear_num_value_heads");
  const uint64_t head = config_.size("linear_key_head_dim");
  const uint64_t channels = (2 * key_heads + value_heads) * head;

  // The checkpoint has a group of rows for each key head: its q, its k, and the v and z of its value heads.
  const uint64_t values = value_heads / key_heads * head;
  const uint64_t group = 2 * head + 2 * values;
  const auto& grouped = mapping_.take(from_ + "linear_attn.in_proj_qkvz.weight", {sizes_.width, key_heads * group});
  const auto gather = [&](Target& target, uint64_t start, uint64_t rows) {
    for (uint64_t i = 0; i < key_heads; ++i) target.add_rows(grouped, i * group + start, rows);
  };
  Target& qkv = mapping_.add(to_ + "attn_qkv.weight", {sizes_.width, channels});
  gather(qkv, 0, head);
  gather(qkv, head, head);
  gather(qkv, 2 * head, values);
  gather(mapping_.add(to_ + "attn_gate.weight", {sizes_.width, value_heads * head}), 2 * head + values, values);

  copy("ssm_ba", "linear_attn.in_proj_ba", {sizes_.width, 2 * value_heads});
  copy("ssm_conv1d", "linear_attn.conv1d", {config_.size("linear_conv_kernel_dim"), channels});
  mapping_.copy(to_ + "ssm_dt.bias", from_ + "linear_attn.dt_bias", {value_heads});
  mapping_.copy(to_ + "ssm_a", from_ + "linear_attn.A_log", {value_heads}).transform = decay_rate;
  copy("ssm_norm", "linear_attn.norm", {head});  // Unlike the other norms, it is stored as it is used.
  copy("ssm_out", "linear_attn.out_proj", {value_heads * head, sizes_.width});
}

void LayerMapping::tiled_delta_net() {
  const uint64_t key_heads = config_.size("linear_num_key_heads");
  const uint64_t value_heads = config_.size("linear_num_value_heads");
  const uint64_t head = config_.size("linear_key_head_dim");
  const uint64_t taps = config_.size("linear_conv_kernel_dim");
  const uint64_t width = sizes_.width;
  const uint64_t keys = 2 * key_heads * head;
  const uint64_t values = value_heads * head;
  config_.refuse_if(head % 32 != 0, "linear heads that are not a multiple of 32 values");

  // After `skipped` values that stay, the tensor has `each` values for every value head, `times` over.
  const auto tile = [&](const std::string& name, const std::string& source, const std::vector<uint64_t>& dims,
                        uint64_t each, uint64_t skipped = 0, uint64_t times = 1) -> Target& {
    const StoredTensor& stored = mapping_.take(from_ + "linear_attn." + source, dims);
    Target& target = mapping_.add(to_ + name, dims);
    target.runs.push_back({&stored, 0, skipped});
    for (uint64_t first = 0; first < times * value_heads; first += value_heads) {
      for (uint64_t to = 0; to < value_heads; ++to) {
        const uint64_t from = to % key_heads * (value_heads / key_heads) + to / key_heads;
        target.runs.push_back({&stored, skipped + (first + from) * each, each});
      }
    }
    return target;
  };
  tile("attn_qkv.weight", "in_proj_qkv.weight", {width, keys + values}, head * width, keys * width);
  tile("attn_gate.weight", "in_proj_z.weight", {width, values}, head * width);
  tile("ssm_beta.weight", "in_proj_b.weight", {width, value_heads}, width);
  tile("ssm_alpha.weight", "in_proj_a.weight", {width, value_heads}, width);
  tile("ssm_conv1d.weight", "conv1d.weight", {taps, keys + values}, head * taps, keys * taps);
  tile("ssm_dt.bias", "dt_bias", {value_heads}, 1);
  tile("ssm_a", "A_log", {value_heads}, 1).transform = decay_rate;
  tile("ssm_out.weight", "out_proj.weight", {values, width}, head, 0, width);
  copy("ssm_norm", "linear_attn.norm", {head});
}

void LayerMapping::feed_forward() { gated_matrices("", "mlp.", config_.size("intermediate_size")); }

void LayerMapping::qwen_experts() {
  const uint64_t count = config_.size("num_experts");
  const uint64_t inner = config_.size("moe_intermediate_size");
  copy("ffn_gate_inp", "mlp.gate", {sizes_.width, count});
  if (mapping_.has(from_ + "mlp.experts.gate_up_proj")) {
    return fused_experts("mlp.experts.gate_up_proj", "mlp.experts.down_proj", inner);
  }
  const auto stack = [&](std::string_view part, uint64_t in, uint64_t out) {
    Target& target = mapping_.add(fmt::format("{}ffn_{}_exps.weight", to_, part), {in, out, count});
    for (uint64_t i = 0; i < count; ++i) {
      target.add_rows(mapping_.take(fmt::format("{}mlp.experts.{}.{}_proj.weight", from_, i, part), {in, out}), 0, out);
    }
  };
  stack("gate", sizes_.width, inner);
  stack("up", sizes_.width, inner);
  stack("down", inner, sizes_.width);
}

void LayerMapping::granite_experts() {
  const uint64_t inner = config_.size("intermediate_size");
  const std::vector<uint64_t> router = {sizes_.width, config_.size("num_experts")};
  if (mapping_.has(from_ + "block_sparse_moe.experts.gate_up_proj")) {
    copy("ffn_gate_inp", "block_sparse_moe.router", router);
    fused_experts("block_sparse_moe.experts.gate_up_proj", "block_sparse_moe.experts.down_proj", inner);
  } else {
    copy("ffn_gate_inp", "block_sparse_moe.router.layer", router);
    fused_experts("block_sparse_moe.input_linear.weight", "block_sparse_moe.output_linear.weight", inner);
  }
}

void LayerMapping::shared_expert() {
  copy("ffn_gate_inp_shexp", "mlp.shared_expert_gate", {sizes_.width});
  gated_matrices("_shexp", "mlp.shared_expert.", config_.size("shared_expert_intermediate_size"));
}

Target& LayerMapping::copy(const std::string& name, const std::string& source, const std::vector<uint64_t>& dims) {
  return mapping_.copy(to_ + name + ".weight", from_ + source + ".weight", dims);
}

void LayerMapping::norm(const std::string& name, const std::string& source, uint64_t size) {
  copy(name, source, {size}).transform = norms_ == Norms::kOffsetFromOne ? plus_one : nullptr;
}

void LayerMapping::interleave_heads(const std::string& name, const std::string& source, uint64_t heads) {
  const std::vector<uint64_t> dims = {sizes_.width, heads * sizes_.head};
  const StoredTensor& stored = mapping_.take(from_ + source, dims);
  Target& target = mapping_.add(to_ + name, dims);
  const uint64_t half = sizes_.head / 2;
  for (uint64_t start = 0; start < dims[1]; start += sizes_.head) {
    for (uint64_t row = start; row < start + half; ++row)
      target.add_rows(stored, row, 1).add_rows(stored, row + half, 1);
  }
}

void LayerMapping::values_and_output() {
  copy("attn_v", "self_attn.v_proj", {sizes_.width, sizes_.kv_heads * sizes_.head});
  copy("attn_output", "self_attn.o_proj", {sizes_.heads * sizes_.head, sizes_.width});
}

void LayerMapping::gated_matrices(const std::string& suffix, const std::string& source, uint64_t inner) {
  copy("ffn_gate" + suffix, source + "gate_proj", {sizes_.width, inner});
  copy("ffn_up" + suffix, source + "up_proj", {sizes_.width, inner});
  copy("ffn_down" + suffix, source + "down_proj", {inner, sizes_.width});
}

/// Each expert's rows of gate are followed by its rows of up.
void LayerMapping::fused_experts(const std::string& gate_and_up, const std::string& down, uint64_t inner) {
  const uint64_t count = config_.size("num_experts");
  const StoredTensor& fused = mapping_.take(from_ + gate_and_up, {sizes_.width, 2 * inner, count});
  for (const auto& [name, start] : {std::pair{"ffn_gate_exps.weight", uint64_t{0}}, {"ffn_up_exps.weight", inner}}) {
    Target& target = mapping_.add(to_ + name, {sizes_.width, inner, count});
    for (uint64_t i = 0; i < count; ++i) target.add_rows(fused, 2 * inner * i + start, inner);
  }
  mapping_.copy(to_ + "ffn_down_exps.weight", from_ + down, {inner, sizes_.width, count});
}

}  // namespace moraine::hub
