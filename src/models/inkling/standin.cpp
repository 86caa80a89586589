#include <algorithm>

#include "standin/blocks.h"
#include "standin/families.h"
#include "standin/vocabulary.h"

namespace moraine::standin::inkling {
namespace {

constexpr Shape kFull = {"inkling2_loop", 1048576, 1e4, 200058, 24, 2304, 0, {24, 8, 128}, {128, 8, 1152}, {}, 1024};
constexpr Shape kTiny = {"inkling2_loop", 1048576, 1e4, 1000, 4, 1024, 0, {3, 1, 128}, {22, 3, 160}, {}, 22};

constexpr uint32_t kBlocks = 4;  ///< The middle two run three times.
constexpr uint32_t kRelativeSize = 16;
constexpr uint32_t kGateRank = 64;

Vocabulary vocabulary() {
  return {"inkling2",
          {{200000, "<|message_user|>"},
           {200001, "<|message_model|>"},
           {200002, "<|message_system|>"},
           {200003, "<|message_tool|>"},
           {200004, "<|content_text|>"},
           {200006, "<|content_model_end_sampling|>", "eos"},
           {200008, "<|content_thinking|>"},
           {200010, "<|end_message|>"}},
          "{% for m in messages %}{{ '<|message_' + ('model' if m.role == 'assistant' else m.role) + '|>' }}"
          "<|content_text|>{{ m.content }}<|end_message|>"
          "{% if m.role == 'assistant' %}<|content_model_end_sampling|>{% endif %}{% endfor %}"};
}

uint32_t block_layers(const Shape& shape) { return shape.layers / kBlocks; }
bool has_window(const Shape& shape, uint32_t layer) { return (layer + 1) % std::max(block_layers(shape), 2U) != 0; }

void add_keys(Layout& layout) {
  const Shape& shape = layout.shape;
  std::vector<bool> windows(shape.layers);
  for (uint32_t layer = 0; layer < shape.layers; ++layer) windows[layer] = has_window(shape, layer);
  layout.key("attention.sliding_window_pattern", windows);
  layout.key("vocab_size", shape.vocabulary);
  layout.key("vocab_size_unpadded", shape.vocabulary);
  layout.key("rope.dimension_count", 0U);
  layout.key("attention.layer_norm_rms_epsilon", 1e-6F);
  layout.key("attention.relative_length", kRelativeSize);
  layout.key("attention.relative_extent", shape.window);
  layout.key("attention.qk_clip", 22.627417F);
  layout.key("attention.relative_clip", 8.0F);
  layout.key("attention.log_scale_floor", 8 * shape.window);
  layout.key("attention.log_scale_alpha", 0.1F);
  layout.key("shortconv.l_cache", kConvolutionTaps);
  layout.key("attn_res.block_size", block_layers(shape));
  layout.key("expert_weights_scale", 8.0F);
  layout.key("activation.situ_beta", 4.0F);
  layout.key("activation.situ_linear_beta", 25.0F);
  layout.key("final_logit_softcapping", 30.0F);
  layout.key("loop.start", block_layers(shape));
  layout.key("loop.end", 3 * block_layers(shape));
  layout.key("loop.count", 3U);
  layout.key("loop.gate_rank", kGateRank);
}

/// Attention over depth normalises each block's result, so weak branches cannot keep the embedding readable. Even
/// weights do.
void add_depth_queries(Layout& layout, const std::string& name, uint32_t count) {
  layout.floats(name + ".weight", {layout.shape.width, count}, 0, layout.is_raw() ? 1 : 0.05F);
}

void add_taps(Layout& layout, const std::string& name, uint32_t channels) {
  layout.floats(name + "_conv.weight", {kConvolutionTaps, channels}, 0, 0.5F);
}

void add_relative_attention(Layout& layout, bool is_local) {
  const Shape& shape = layout.shape;
  const auto [heads, kv_heads, head] = shape.attention;
  add_attention(layout, false);
  layout.matrix("attn_gate", {shape.width, heads * head});
  layout.matrix("attn_sink_proj", {shape.width, heads});
  layout.matrix("attn_rel", {shape.width, heads * kRelativeSize});
  layout.floats("attn_rel_bias.weight", {kRelativeSize, shape.window}, 0, 0.25F);
  layout.floats("attn_q_clip.weight", {head, heads}, 1, 0.1F);
  layout.floats("attn_rel_clip.weight", {kRelativeSize, heads}, 1, 0.1F);
  add_taps(layout, "attn_post", shape.width);
  if (is_local) layout.norm("attn_norm", shape.width);
  for (const std::string part : {"attn_q", "attn_k", "attn_v"}) {
    if (!is_local) layout.norm(part + "_inp_norm", shape.width);
    if (part == "attn_q") continue;
    add_taps(layout, part, kv_heads * head);
    if (!is_local) layout.matrix(part + "_conv_proj", {shape.width, kv_heads * kConvolutionTaps}, 0.5F);
  }
}

void add_message_gates(Layout& layout) {
  const uint32_t width = layout.shape.width;
  add_depth_queries(layout, "loop_msg_query", 4);
  for (const std::string part : {"q", "k", "v", "ffn"}) {
    const std::string gate = "loop_" + part + "_ctrl_";
    layout.floats(gate + "down.weight", {2 * width, kGateRank}, 0, 0.015F);
    for (const char* name : {"gain.weight", "forget.weight"}) layout.floats(gate + name, {kGateRank, width}, 0, 0.04F);
  }
}

void lay_out(Layout& layout) {
  const Shape& shape = layout.shape;
  const auto [experts, used, hidden] = shape.experts;
  layout.begin(vocabulary().metadata(shape.vocabulary));
  add_keys(layout);
  layout.norm("token_embd_norm", shape.width);
  add_depth_queries(layout, "output_res_query", 1);
  layout.norm("output_norm", shape.width);
  layout.for_each_layer([&](uint32_t index) {
    if (index > 0) add_depth_queries(layout, "attn_res_query", has_window(shape, index) ? 1 : 3);
    add_relative_attention(layout, has_window(shape, index));
    add_depth_queries(layout, "ffn_res_query", 1);
    layout.norm("ffn_norm", shape.width);
    layout.matrix("ffn_gate_inp", {shape.width, experts});
    layout.floats("exp_probs_b.bias", {experts}, 0, 0.02F);
    layout.matrix("ffn_gate_up_exps", {shape.width, 2 * hidden, experts});
    // The weights add up to 8, and the last choice counts as much as the first, so a flip would change much.
    layout.matrix("ffn_down_exps", {hidden, shape.width, experts}, layout.branch_gain() / 32);
    add_taps(layout, "ffn_post", shape.width);
    if (index >= block_layers(shape) && index < 3 * block_layers(shape)) add_message_gates(layout);
  });
}

}  // namespace

std::vector<StandIn> standins() { return {{"inkling-2-mini", kFull, kTiny, lay_out, nullptr, nullptr, kBlocks}}; }

}  // namespace moraine::standin::inkling
