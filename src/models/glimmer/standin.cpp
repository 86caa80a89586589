#include "models/glimmer/standin_head.h"
#include "standin/blocks.h"
#include "standin/families.h"
#include "standin/vocabulary.h"

namespace moraine::standin::glimmer {
namespace {

constexpr Shape kGlimmer = {.architecture = "muse-glimmer",
                            .context = 131072,
                            .rope_base = 5e5,
                            .vocabulary = 202048,
                            .layers = 52,
                            .width = 6656,
                            .feed_forward = 19968,
                            .attention = {32, 2, 128},
                            .window = 2048};

constexpr Shape kTinyGlimmer = {.architecture = "muse-glimmer",
                                .context = 131072,
                                .rope_base = 5e5,
                                .vocabulary = 1000,
                                .layers = 5,
                                .width = 512,
                                .feed_forward = 768,
                                .attention = {12, 2, 64},
                                .window = 22};

constexpr float kLogitScale = 0.196116135F;
constexpr float kQueryFactor = 3.87F;

Vocabulary vocabulary() {
  return {"llama4",
          {{200000, "<|begin_of_text|>", "bos"},
           {200001, "<|end_of_text|>", "eos"},
           {200007, "<|eom|>"},
           {200008, "<|eot|>", "eot"},
           {200018, "<|finetune_right_pad|>", "padding"},
           {200022, "<|start|>"},
           {200023, "<|message|>"}},
          "{{ bos_token }}{% for m in messages %}<|start|>{{ m.role }}{% if m.role == 'assistant' %} to=user{% endif %}"
          "<|message|>{{ m.content }}<|eot|>{% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}",
          true};
}

void add_layer(Layout& layout) {
  const Shape& shape = layout.shape;
  const auto [heads, kv_heads, head] = shape.attention;
  // A norm ends each branch, so only its weights can make the branch weak.
  const float branch_gain = layout.is_raw() ? 1 : layout.branch_gain() / kLoudEmbedding;
  layout.norm("attn_norm", shape.width);
  layout.matrix("attn_q", {shape.width, heads * head});
  layout.matrix("attn_k", {shape.width, kv_heads * head});
  layout.matrix("attn_v", {shape.width, kv_heads * head});
  layout.norm("attn_q_norm", head, kQueryFactor);
  layout.norm("attn_k_norm", head);
  layout.matrix("attn_gate", {shape.width, heads * head});
  layout.matrix("attn_output", {heads * head, shape.width});
  layout.norm("post_attention_norm", shape.width, branch_gain);
  layout.norm("ffn_norm", shape.width);
  add_feed_forward(layout, "", shape.feed_forward, 1);
  layout.norm("post_ffw_norm", shape.width, branch_gain);
}

void lay_out(Layout& layout) {
  // An embedding that is not of size 1 shows whether an engine normalises it.
  layout.begin(vocabulary().metadata(layout.shape.vocabulary), 0.25F, kLogitScale);
  layout.key("attention.layer_norm_rms_epsilon", 1e-5F);
  layout.key("attention.sliding_window_pattern", 4U);
  layout.key("logit_scale", kLogitScale);
  layout.key("final_logit_softcapping", 20.0F);

  layout.norm("output_norm", layout.shape.width);
  layout.for_each_layer([&](uint32_t /*index*/) { add_layer(layout); });
}

// The number of matrices of each type is published. Which ones they are follows from the files' sizes.
std::vector<Mix> mixes(std::string_view /*name*/) {
  using enum quant::Type;
  const Mix::Rule output = {{"output."}, {Q5_K}};
  return {
      {"Q4_K_M", {output, {{"ffn_down."}, {Q6_K, Q4_K}}, {{"attn_v."}, {Q6_K, Q4_K}}, {{""}, {Q4_K}}}},
      {"UD-Q4_K_XL", {output, {{"attn_output."}, spread({{Q4_K, 45}, {Q5_K, 7}})}, {{""}, {Q4_K}}}},
  };
}

void lay_out_adapter(Layout& layout, const TowerShape::Sizes& sizes) {
  const uint64_t hidden = uint64_t{8} * sizes.width / 3;
  layout.key("vision.spatial_merge_size", 2U);
  layout.norm("v.pre_ln", sizes.width);
  layout.floats("v.pre_ln.bias", {sizes.width}, 0, 0.1F);
  add_linear(layout, "mm.0", uint64_t{4} * sizes.width, hidden, false);
  add_linear(layout, "mm.1", hidden, hidden, false);
  add_linear(layout, "mm.2", hidden, layout.shape.width, false);
}

TowerShape tower() {
  return {.projector = "muse-glimmer",
          .tokens = {"<|patch|>", "<|image_end|>", "<|image_start|>"},
          .image_text = "<|patch|>",
          .full = {50, 1536, 16, 8960, 32},
          .tiny = {5, 96, 1, 160, 32},
          .patch = 14,
          .lay_out = lay_out_adapter};
}

}  // namespace

std::vector<StandIn> standins() {
  return {{"glimmer", kGlimmer, kTinyGlimmer, lay_out, mixes, write_dflash, 1, tower}};  // Muse Glimmer 30B
}

}  // namespace moraine::standin::glimmer
