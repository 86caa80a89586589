#include "standin/blocks.h"
#include "standin/families.h"

namespace moraine::standin::glm5 {
namespace {

// The attention's head is its latent. Keys and values are half as large.
constexpr Shape kFull = {.architecture = "glm5-next",
                         .context = 1048576,
                         .rope_base = 1e4,
                         .vocabulary = 154880,
                         .layers = 45,
                         .width = 4096,
                         .feed_forward = 12288,
                         .attention = {64, 1, 512},
                         .experts = {288, 8, 2048},
                         .delta_net = {64, 64, 128},
                         .indexer = {32, 128, 2048},
                         .latent = {.query_rank = 1536},
                         .clamp = 10};
constexpr Shape kTiny = {.architecture = "glm5-next",
                         .context = 1048576,
                         .rope_base = 1e4,
                         .vocabulary = 1000,
                         .layers = 5,
                         .width = 512,
                         .feed_forward = 768,
                         .attention = {6, 1, 128},
                         .experts = {22, 3, 256},
                         .delta_net = {6, 6, 64},
                         .indexer = {16, 64, 40},
                         .latent = {.query_rank = 256},
                         .clamp = 2};

constexpr uint32_t kPool = 4;
constexpr uint32_t kDenseLayers = 3;

void add_keys(Layout& layout) {
  const Shape& shape = layout.shape;
  std::vector<int32_t> kv_heads(shape.layers);
  for (uint32_t layer = 0; layer < shape.layers; ++layer) kv_heads[layer] = is_recurrent(shape, layer) ? 0 : 1;
  layout.key("attention.head_count_kv", kv_heads);
  layout.key("attention.layer_norm_rms_epsilon", 1e-5F);
  layout.key("attention.layer_norm_epsilon", 1e-6F);
  layout.key("attention.q_lora_rank", shape.latent.query_rank);
  layout.key("attention.kv_lora_rank", shape.attention.head);
  layout.key("attention.key_length_mla", shape.attention.head / 2);
  layout.key("attention.value_length_mla", shape.attention.head / 2);
  layout.key("rope.dimension_count", 0U);
  add_indexer_keys(layout);
  layout.key("attention.indexer.kpool", kPool);
  layout.key("ssm.conv_kernel", kConvolutionTaps);
  layout.key("kda.head_dim", shape.delta_net.head);
  layout.key("kda.gate_lower_bound", -5.0F);
  add_hyper_connection_keys(layout);
  layout.key("leading_dense_block_count", kDenseLayers);
  layout.key("expert_shared_count", 1U);
  layout.key("expert_weights_scale", 2.5F);
  layout.key("expert_weights_norm", true);
  layout.key("swiglu_clamp_exp", shape.clamp);
  layout.key("swiglu_clamp_shexp", shape.clamp);
}

void add_delta_attention(Layout& layout) {
  const uint32_t width = layout.shape.width;
  const auto [key_heads, heads, head] = layout.shape.delta_net;
  for (const std::string part : {"q", "k", "v"}) {
    layout.matrix("attn_" + part, {width, heads * head});
    layout.floats("ssm_conv1d_" + part + ".weight", {kConvolutionTaps, 1, heads * head}, 0, 0.5F);
  }
  for (const std::string part : {"ssm_f", "ssm_g"}) {
    layout.matrix(part + "_a", {width, head});
    layout.matrix(part + "_b", {head, heads * head});
  }
  layout.matrix("ssm_beta", {width, heads});
  layout.floats("ssm_a", {heads}, -1, 0.2F);
  layout.floats("ssm_dt.bias", {heads * head}, -4, 1);
  layout.norm("ssm_norm", head);
  layout.matrix("attn_output", {heads * head, width}, layout.branch_gain());
}

void add_pooled_attention(Layout& layout) {
  const Shape& shape = layout.shape;
  const auto [heads, kv_heads, latent] = shape.attention;
  const uint32_t head = latent / 2, rank = shape.latent.query_rank, key = shape.indexer.head;
  layout.matrix("attn_q_a", {shape.width, rank});
  layout.norm("attn_q_a_norm", rank);
  layout.matrix("attn_q_b", {rank, heads * head});
  layout.matrix("attn_kv_a_mqa", {shape.width, latent});
  layout.norm("attn_kv_a_norm", latent);
  layout.matrix("attn_k_b", {head, latent, heads});
  layout.matrix("attn_v_b", {latent, head, heads});
  layout.matrix("attn_output", {heads * head, shape.width}, layout.branch_gain());
  layout.matrix("indexer.attn_k", {shape.width, key});
  layout.norm("indexer.k_norm", key);
  layout.floats("indexer.k_norm.bias", {key}, 0, 0.1F);
  layout.matrix("indexer.attn_q_b", {rank, shape.indexer.heads * key});
  layout.matrix("indexer.proj", {shape.width, shape.indexer.heads});
  layout.matrix("indexer_compressor_gate", {shape.width, key});
  layout.floats("indexer_compressor_ape.weight", {key, kPool}, 0, 0.5F);
}

void add_routed(Layout& layout) {
  add_routed_experts(layout);
  layout.floats("exp_probs_b.bias", {layout.shape.experts.count}, 0, 0.02F);
  add_feed_forward(layout, "_shexp", layout.shape.experts.width, layout.branch_gain());
}

void lay_out(Layout& layout) {
  const Shape& shape = layout.shape;
  layout.begin(chat_ml_vocabulary(shape.vocabulary), layout.is_raw() ? 1 : kLoudEmbedding);
  add_keys(layout);
  layout.norm("output_norm", shape.width);
  layout.for_each_layer([&](uint32_t index) {
    for (const std::string part : {"attn", "ffn"}) {
      add_hyper_connection(layout, part);
      layout.norm(part + "_norm", shape.width);
    }
    is_recurrent(shape, index) ? add_delta_attention(layout) : add_pooled_attention(layout);
    index < kDenseLayers ? add_feed_forward(layout, "", shape.feed_forward, layout.branch_gain()) : add_routed(layout);
  });
}

}  // namespace

std::vector<StandIn> standins() { return {{"glm-5.3-flash", kFull, kTiny, lay_out, nullptr, write_mtp, 4}}; }

}  // namespace moraine::standin::glm5
