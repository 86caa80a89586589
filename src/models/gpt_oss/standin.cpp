#include "standin/blocks.h"
#include "standin/families.h"
#include "standin/vocabulary.h"

namespace moraine::standin::gpt_oss {
namespace {

constexpr Shape kFull = {"gpt-oss", 131072, 150000, 201088, 36, 2880, 2880, {64, 8, 64}, {128, 4, 2880}, {}, 128};
constexpr Shape kTiny = {"gpt-oss", 131072, 150000, 1000, 3, 576, 352, {8, 2, 64}, {22, 3, 352}, {}, 22};

Vocabulary vocabulary() {
  return {"gpt-4o",
          {{199998, "<|startoftext|>", "bos"},
           {199999, "<|endoftext|>", "padding"},
           {200002, "<|return|>", "eos"},
           {200003, "<|constrain|>"},
           {200005, "<|channel|>"},
           {200006, "<|start|>"},
           {200007, "<|end|>"},
           {200008, "<|message|>"},
           {200012, "<|call|>"}},
          "{% for m in messages %}<|start|>{{ m.role }}{% if m.role == 'assistant' %}<|channel|>final{% endif %}"
          "<|message|>{{ m.content }}<|end|>{% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}"};
}

void add_layer(Layout& layout) {
  const Shape& shape = layout.shape;
  const auto [experts, used, hidden] = shape.experts;
  const float weak_bias = 0.2F * layout.branch_gain();
  layout.norm("attn_norm", shape.width);
  add_attention(layout, false);
  add_attention_biases(layout);
  layout.floats("attn_output.bias", {shape.width}, 0, weak_bias);
  layout.floats("attn_sinks.weight", {shape.attention.heads}, 2, 1);
  layout.norm("post_attention_norm", shape.width);
  add_experts(layout);
  layout.floats("ffn_gate_inp.bias", {experts}, 0, 0.1F);
  layout.floats("ffn_gate_exps.bias", {hidden, experts}, 0, 0.3F);
  layout.floats("ffn_up_exps.bias", {hidden, experts}, 0, 0.3F);
  layout.floats("ffn_down_exps.bias", {shape.width, experts}, 0, weak_bias);
}

void lay_out(Layout& layout) {
  layout.begin(vocabulary().metadata(layout.shape.vocabulary), layout.is_raw() ? 1 : kLoudEmbedding);
  layout.key("attention.layer_norm_rms_epsilon", 1e-5F);
  layout.key("rope.scaling.type", "yarn");
  layout.key("rope.scaling.factor", 32.0F);
  layout.key("rope.scaling.original_context_length", 4096U);
  layout.norm("output_norm", layout.shape.width);
  layout.for_each_layer([&](uint32_t /*index*/) { add_layer(layout); });
}

std::vector<Mix> mixes(std::string_view /*name*/) {
  using enum quant::Type;
  return {{"MXFP4_MOE",
           {{{"ffn_gate_inp"}, {F32}}, {{"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"}, {MXFP4}}, {{""}, {Q8_0}}}}};
}

}  // namespace

std::vector<StandIn> standins() { return {{"gpt-oss", kFull, kTiny, lay_out, mixes}}; }  // gpt-oss-120b

}  // namespace moraine::standin::gpt_oss
