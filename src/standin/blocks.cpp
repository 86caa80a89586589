#include "standin/blocks.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/portable.h"
#include "base/units.h"
#include "standin/vocabulary.h"

namespace moraine::standin {
namespace {

constexpr uint32_t kAttentionInterval = 4;

bool is_prime(uint64_t number) {
  for (uint64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return true;
}

std::vector<uint64_t> primes_above(uint64_t number, size_t count) {
  std::vector<uint64_t> primes;
  while (primes.size() < count) {
    if (is_prime(++number)) primes.push_back(number);
  }
  return primes;
}

uint64_t sum(const std::vector<uint64_t>& numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), uint64_t{0});
}

}  // namespace

bool is_recurrent(const Shape& shape, uint32_t layer) {
  return shape.is_hybrid() && (layer + 1) % kAttentionInterval != 0;
}

void add_hybrid_keys(Layout& layout) {
  const Shape& shape = layout.shape;
  if (shape.has_experts()) layout.key("expert_shared_feed_forward_length", shape.experts.width);
  layout.key("rope.dimension_count", shape.attention.head / 4);
  if (shape.architecture != "qwen3next") layout.key("rope.dimension_sections", std::vector<int32_t>{11, 11, 10, 0});
  layout.key("full_attention_interval", kAttentionInterval);
  layout.key("ssm.conv_kernel", kConvolutionTaps);
  layout.key("ssm.state_size", shape.delta_net.head);
  layout.key("ssm.group_count", shape.delta_net.key_heads);
  layout.key("ssm.time_step_rank", shape.delta_net.value_heads);
  layout.key("ssm.inner_size", shape.delta_net.value_heads * shape.delta_net.head);
}

void add_indexer_keys(Layout& layout) {
  layout.key("attention.indexer.head_count", layout.shape.indexer.heads);
  layout.key("attention.indexer.key_length", layout.shape.indexer.head);
  layout.key("attention.indexer.top_k", layout.shape.indexer.top_k);
}

void add_hyper_connection_keys(Layout& layout) {
  layout.key("hyper_connection.count", kStreams);
  layout.key("hyper_connection.sinkhorn_iterations", 20U);
  layout.key("hyper_connection.epsilon", 1e-6F);
}

/// The streams are mixed with weights that add up to 1, so the embedding passes whatever these are.
void add_hyper_connection(Layout& layout, const std::string& part) {
  constexpr uint32_t kMixValues = (2 + kStreams) * kStreams;
  const std::string name = "hc_" + part;
  const uint32_t all = kStreams * layout.shape.width;
  layout.floats(name + "_fn.weight", {all, kMixValues}, 0, 1 / std::sqrt(static_cast<float>(all)));
  layout.floats(name + "_base.weight", {kMixValues}, 0, 0.5F);
  layout.floats(name + "_scale.weight", {3}, 0.8F, 0.2F);
}

void add_attention(Layout& layout, bool has_head_norms) {
  const Shape& shape = layout.shape;
  const auto [heads, kv_heads, head] = shape.attention;
  layout.matrix("attn_q", {shape.width, (shape.is_hybrid() ? 2 : 1) * heads * head});
  layout.matrix("attn_k", {shape.width, kv_heads * head});
  layout.matrix("attn_v", {shape.width, kv_heads * head});
  layout.matrix("attn_output", {heads * head, shape.width}, layout.branch_gain());
  if (!has_head_norms) return;
  layout.norm("attn_q_norm", head);
  layout.norm("attn_k_norm", head);
}

void add_attention_biases(Layout& layout) {
  const auto [heads, kv_heads, head] = layout.shape.attention;
  layout.floats("attn_q.bias", {heads * head}, 0, 0.5F);
  layout.floats("attn_k.bias", {kv_heads * head}, 0, 0.5F);
  layout.floats("attn_v.bias", {kv_heads * head}, 0, 0.5F);
}

void add_delta_net(Layout& layout) {
  const Shape& shape = layout.shape;
  const auto [key_heads, value_heads, head] = shape.delta_net;
  const uint32_t channels = (2 * key_heads + value_heads) * head;
  add_pair(layout, "attn_qkv_gate", {"attn_qkv", channels}, {"attn_gate", value_heads * head}, shape.width);
  layout.floats("ssm_conv1d.weight", {kConvolutionTaps, channels}, 0, 0.5F);
  layout.floats("ssm_dt.bias", {value_heads}, -2, 1);
  layout.floats("ssm_a", {value_heads}, -1, 0.2F);
  if (shape.architecture == "qwen3next") {
    layout.matrix("ssm_ba", {shape.width, 2 * value_heads});
  } else {
    add_pair(layout, "ssm_beta_alpha", {"ssm_beta", value_heads}, {"ssm_alpha", value_heads}, shape.width);
  }
  layout.norm("ssm_norm", head);
  layout.matrix("ssm_out", {value_heads * head, shape.width}, layout.branch_gain());
}

void add_routed_experts(Layout& layout) {
  const Shape& shape = layout.shape;
  const Shape::Experts& sizes = shape.experts;
  layout.matrix("ffn_gate_inp", {shape.width, sizes.count});
  layout.matrix("ffn_gate_exps", {shape.width, sizes.width, sizes.count});
  layout.matrix("ffn_up_exps", {shape.width, sizes.width, sizes.count});
  layout.matrix("ffn_down_exps", {sizes.width, shape.width, sizes.count}, layout.branch_gain());
}

void add_experts(Layout& layout) {
  const Shape& shape = layout.shape;
  add_routed_experts(layout);
  if (!shape.is_hybrid()) return;
  layout.matrix("ffn_gate_inp_shexp", {shape.width});
  add_feed_forward(layout, "_shexp", shape.experts.width, layout.branch_gain());
}

void add_feed_forward(Layout& layout, const std::string& suffix, uint32_t inner, float gain) {
  const uint32_t width = layout.shape.width;
  layout.matrix("ffn_gate" + suffix, {width, inner});
  layout.matrix("ffn_up" + suffix, {width, inner});
  layout.matrix("ffn_down" + suffix, {inner, width}, gain);
}

void add_pair(Layout& layout, const std::string& both, const MatrixPart& first, const MatrixPart& second, uint32_t in,
              float gain) {
  if (layout.recipe.merged) return layout.matrix(both, {in, first.count + second.count}, gain);
  layout.matrix(first.name, {in, first.count}, gain);
  layout.matrix(second.name, {in, second.count}, gain);
}

void add_ngram_table(Layout& layout, const std::vector<int32_t>& layers, uint32_t ngram,
                     const std::vector<uint64_t>& multipliers, uint64_t row_multiple) {
  const Shape::Table& sizes = layout.shape.table;
  const size_t heads = layers.size() * (ngram - 1) * sizes.heads_per_ngram;
  layout.table("per_layer_token_embd", {sizes.width, 1}, 1);
  gguf::Tensor& table = layout.weights.back().tensor;

  const uint64_t most_rows = layout.recipe.table_bytes.value_or(UINT64_MAX) / table.row_bytes();
  std::vector<uint64_t> primes;
  for (uint64_t base = std::min<uint64_t>(sizes.head_rows, most_rows / heads);; --base) {
    primes = primes_above(std::max(base, uint64_t{1}), heads);
    table.dims[1] = round_up(sum(primes), row_multiple);
    if (table.rows() <= most_rows) break;
    if (base == 0) fail<UsageError>("This table needs at least {}.", format_size(table.bytes()));
  }
  std::vector<uint64_t> offsets(heads);
  std::exclusive_scan(primes.begin(), primes.end(), offsets.begin(), uint64_t{0});

  layout.key("embedding_length_per_layer_input", sizes.width);
  layout.key("ple.layers", layers);
  layout.key("ple.ngram_size", ngram);
  layout.key("ple.heads_per_ngram", sizes.heads_per_ngram);
  layout.key("ple.layer_multipliers", multipliers);
  layout.key("ple.head_vocab_sizes", primes);
  layout.key("ple.head_offsets", offsets);
}

gguf::Metadata chat_ml_vocabulary(uint32_t size) {
  const Vocabulary vocabulary = {
      "qwen2",
      {{size - 3, "<|endoftext|>", "bos"}, {size - 2, "<|im_start|>"}, {size - 1, "<|im_end|>", "eos"}},
      kChatMl};
  return vocabulary.metadata(size);
}

void lay_out_decoder(Layout& layout, bool has_head_norms) {
  const Shape& shape = layout.shape;
  layout.begin(chat_ml_vocabulary(shape.vocabulary));
  layout.key("attention.layer_norm_rms_epsilon", 1e-6F);
  if (shape.is_hybrid()) add_hybrid_keys(layout);

  layout.norm("output_norm", shape.width);
  layout.for_each_layer([&](uint32_t index) {
    layout.norm("attn_norm", shape.width);
    layout.norm(shape.is_hybrid() ? "post_attention_norm" : "ffn_norm", shape.width);
    if (is_recurrent(shape, index)) {
      add_delta_net(layout);
    } else {
      add_attention(layout, has_head_norms);
    }
    if (shape.has_experts()) {
      add_experts(layout);
    } else {
      add_feed_forward(layout, "", shape.feed_forward, layout.branch_gain());
    }
  });
}

}  // namespace moraine::standin
