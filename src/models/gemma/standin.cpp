#include <algorithm>
#include <cmath>

#include "standin/blocks.h"
#include "standin/families.h"
#include "standin/vocabulary.h"

namespace moraine::standin::gemma {
namespace {

// The attention's sizes are those of the layers with a window.
constexpr Shape kFull = {"gemma4", 262144, 1e6, 262144, 30, 2816, 2112, {16, 8, 256}, {128, 8, 704}, {}, 1024};
constexpr Shape kTiny = {"gemma4", 262144, 1e6, 1000, 3, 512, 352, {4, 4, 256}, {22, 3, 320}, {}, 22};

Vocabulary vocabulary() {
  return {"default",
          {{0, "<pad>", "padding"},
           {1, "<eos>", "eos"},
           {2, "<bos>", "bos"},
           {100, "<|channel>", Vocabulary::kShown},
           {101, "<channel|>", Vocabulary::kShown},
           {105, "<|turn>"},
           {106, "<turn|>", "eot"}},
          "{{ bos_token }}{% for m in messages %}<|turn>{{ 'model' if m.role == 'assistant' else m.role }}\n"
          "{{ m.content }}<turn|>\n{% endfor %}{% if add_generation_prompt %}<|turn>model\n{% endif %}",
          true};
}

/// Every sixth layer and the last see all positions, with heads twice as large and a quarter as many KV heads.
bool has_window(const Shape& shape, uint32_t layer) { return (layer + 1) % 6 != 0 && layer + 1 != shape.layers; }
uint32_t kv_heads_of(const Shape& shape, uint32_t layer) {
  return shape.attention.kv_heads / (has_window(shape, layer) ? 1 : 4);
}

void add_keys(Layout& layout) {
  const Shape& shape = layout.shape;
  std::vector<bool> windows;
  std::vector<int32_t> kv_heads;
  for (uint32_t layer = 0; layer < shape.layers; ++layer) {
    windows.push_back(has_window(shape, layer));
    kv_heads.push_back(static_cast<int32_t>(kv_heads_of(shape, layer)));
  }
  layout.key("attention.sliding_window_pattern", windows);
  layout.key("attention.head_count_kv", kv_heads);
  for (const std::string key : {"attention.key_length", "attention.value_length", "rope.dimension_count"}) {
    layout.key(key, 2 * shape.attention.head);
    layout.key(key + "_swa", shape.attention.head);
  }
  layout.key("rope.freq_base_swa", 1e4F);
  layout.key("attention.layer_norm_rms_epsilon", 1e-6F);
  layout.key("attention.shared_kv_layers", 0U);
  layout.key("embedding_length_per_layer_input", 0U);
  layout.key("final_logit_softcapping", 30.0F);
}

void add_layer(Layout& layout, uint32_t index) {
  const Shape& shape = layout.shape;
  const auto [experts, used, hidden] = shape.experts;
  const uint32_t head = shape.attention.head * (has_window(shape, index) ? 1 : 2);
  // A norm ends each branch, so only its weights can make the branch weak.
  const float branch_gain = layout.is_raw() ? 1 : layout.branch_gain() / kLoudEmbedding;
  for (const char* name : {"attn_norm", "ffn_norm", "pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"})
    layout.norm(name, shape.width);
  for (const char* name : {"post_attention_norm", "post_ffw_norm"}) layout.norm(name, shape.width, branch_gain);
  layout.matrix("attn_q", {shape.width, shape.attention.heads * head});
  layout.matrix("attn_k", {shape.width, kv_heads_of(shape, index) * head});
  if (has_window(shape, index)) layout.matrix("attn_v", {shape.width, kv_heads_of(shape, index) * head});
  layout.norm("attn_q_norm", head);
  layout.norm("attn_k_norm", head, 1 / std::sqrt(static_cast<float>(head)));  // The scores have no scale of their own.
  layout.matrix("attn_output", {shape.attention.heads * head, shape.width});
  add_feed_forward(layout, "", shape.feed_forward, 1);
  layout.matrix("ffn_gate_inp", {shape.width, experts});
  const float root = std::sqrt(static_cast<float>(shape.width));
  layout.floats("ffn_gate_inp.scale", {shape.width}, root, 0.1F * root);
  layout.matrix("ffn_gate_up_exps", {shape.width, 2 * hidden, experts});
  layout.matrix("ffn_down_exps", {hidden, shape.width, experts});
  layout.floats("ffn_down_exps.scale", {experts}, 1, 0.1F);
  layout.floats("layer_output_scale.weight", {1}, 1, 0.01F);
}

void lay_out(Layout& layout) {
  const Shape& shape = layout.shape;
  layout.begin(vocabulary().metadata(shape.vocabulary), 1 / std::sqrt(static_cast<float>(shape.width)));
  add_keys(layout);
  layout.norm("output_norm", shape.width);
  layout.floats("rope_freqs.weight", {shape.attention.head}, 4, 0.5F);
  layout.for_each_layer([&](uint32_t index) { add_layer(layout, index); });
}

/// As llama.cpp's quantiser chooses.
std::vector<Mix> mixes(std::string_view /*name*/) {
  using enum quant::Type;
  return {{"Q4_K_M",
           {{{"ffn_gate_inp"}, {F32}},
            {{"token_embd", "output."}, {Q6_K}},
            {{"ffn_down_exps"}, {Q6_K, Q4_K}},
            {{"ffn_down."}, {Q6_K, Q4_K}},
            {{"attn_v."}, {Q6_K, Q4_K}},
            {{""}, {Q4_K}}}}};
}

}  // namespace

std::vector<StandIn> standins() { return {{"gemma-4", kFull, kTiny, lay_out, mixes}}; }  // Gemma 4 26B-A4B

}  // namespace moraine::standin::gemma
