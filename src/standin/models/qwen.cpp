#include "standin/models/blocks.h"
#include "standin/models/models.h"
#include "standin/vocabulary.h"

namespace moraine::standin {

void lay_out_qwen(Layout& layout) {
  const Shape& shape = layout.shape;
  const uint32_t end = shape.vocabulary;
  const Vocabulary vocabulary = {
      "qwen2", {{end - 3, "<|endoftext|>", "bos"}, {end - 2, "<|im_start|>"}, {end - 1, "<|im_end|>", "eos"}}, kChatMl};
  layout.begin(vocabulary.metadata(shape.vocabulary));
  layout.key("attention.layer_norm_rms_epsilon", 1e-6F);
  if (shape.is_hybrid()) add_hybrid_keys(layout);

  layout.norm("output_norm", shape.width);
  for (uint32_t index = 0; index < shape.layers; ++index) {
    layout.begin_layer(index);
    layout.norm("attn_norm", shape.width);
    layout.norm(shape.is_hybrid() ? "post_attention_norm" : "ffn_norm", shape.width);
    if (is_recurrent(shape, index)) {
      add_delta_net(layout);
    } else {
      add_attention(layout);
    }
    if (shape.has_experts()) {
      add_experts(layout);
    } else {
      add_feed_forward(layout, "", shape.feed_forward, layout.branch_gain());
    }
  }
}

std::vector<Mix> qwen_mixes(std::string_view name) {
  using enum quant::Type;
  const Mix::Rule routers = {{"ffn_gate_inp"}, {F32}};
  if (name == "qwen3.6") {
    return {{"UD-Q4_K_XL",
             {routers, {{"ffn_gate_exps", "ffn_up_exps"}, {Q4_K}}, {{"ffn_down_exps"}, {Q5_K}}, {{""}, {Q8_0}}}}};
  }
  if (name == "coder-next" || name == "qwen3-30b") {
    return {{"Q4_K_M",
             {routers,
              {{"output."}, {Q6_K}},
              {{"ffn_down_exps"}, {Q6_K, Q4_K}},
              {{"attn_qkv."}, {Q5_K}},
              {{"attn_v."}, {Q6_K, Q4_K}},
              {{""}, {Q4_K}}}}};
  }
  return {};
}

}  // namespace moraine::standin
