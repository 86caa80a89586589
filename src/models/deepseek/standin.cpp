#include <algorithm>
#include <cmath>

#include "base/portable.h"
#include "models/deepseek/standin_head.h"
#include "standin/blocks.h"
#include "standin/families.h"
#include "standin/vocabulary.h"

namespace moraine::standin::deepseek {
namespace {

constexpr Shape kDeepSeek = {.architecture = "deepseek41",
                             .context = 1048576,
                             .rope_base = 1e4,
                             .vocabulary = 129280,
                             .layers = 40,
                             .width = 5120,
                             .feed_forward = 0,
                             .attention = {64, 1, 512},
                             .experts = {384, 6, 2304},
                             .window = 128,
                             .indexer = {32, 128, 512, 2048, 8},
                             .table = {8, 256, 16'000'000},
                             .latent = {1280, 64, 8, 1024},
                             .clamp = 10};

// The short context and the low clamp make YaRN and clamping matter within a few tokens.
constexpr Shape kTinyDeepSeek = {.architecture = "deepseek41",
                                 .context = 65536,
                                 .rope_base = 1e4,
                                 .vocabulary = 1000,
                                 .layers = 8,
                                 .width = 512,
                                 .feed_forward = 0,
                                 .attention = {6, 1, 128},
                                 .experts = {22, 3, 256},
                                 .window = 8,
                                 .indexer = {16, 64, 4, 3, 4},
                                 .table = {3, 96, 100},
                                 .latent = {256, 32, 3, 96},
                                 .clamp = 1.5};

using enum quant::Type;

constexpr uint32_t kNgram = 4;
constexpr int32_t kDrafterLayers = 3;
constexpr uint32_t kContextFactor = 16;
constexpr uint32_t kPadToken = 2;

/// The published roles for 40 layers, and their like for any other number from 4 on: first layers with a window only,
/// then those that also see pairs of tokens, and from about the middle on those that see single tokens.
struct Roles {
  explicit Roles(int32_t layers) : ratios(layers + kDrafterLayers) {
    const int32_t lower = std::min(2, layers / 4);
    upper = std::max(layers / 2, std::min(6, (lower + layers) / 2));
    std::fill(ratios.begin() + lower, ratios.begin() + upper, 2);
    std::fill(ratios.begin() + upper, ratios.begin() + layers, 1);
    for (int32_t layer = lower; layer < upper; layer += 6) kv_sources.push_back(layer);
    index_sources = kv_sources;
    kv_sources.push_back(upper);
    const int32_t stride = std::clamp(layers - upper - 1, 1, 4);
    for (int32_t layer = upper; layer < layers; layer += stride) index_sources.push_back(layer);
    engram_layers = {1, std::max(2, ceil_div(14 * layers, 40))};
  }

  int32_t upper;
  std::vector<int32_t> ratios, kv_sources, index_sources, engram_layers;
};

bool is_among(uint32_t layer, const std::vector<int32_t>& layers) {
  return std::ranges::count(layers, static_cast<int32_t>(layer)) > 0;
}

Vocabulary vocabulary() {
  return {"joyai-llm",
          {{0, "<｜begin▁of▁sentence｜>", "bos"},
           {1, "<｜end▁of▁sentence｜>", "eos"},
           {kPadToken, "<｜▁pad▁｜>", "padding"},
           {128799, "<｜System｜>"},
           {128803, "<｜User｜>"},
           {128804, "<｜Assistant｜>"},
           {128821, "<think>", Vocabulary::kShown},
           {128822, "</think>", Vocabulary::kShown},
           {128825, "｜DSML｜", Vocabulary::kShown}},
          "{{ bos_token }}{% for m in messages %}{% if m.role == 'assistant' %}<｜Assistant｜></think>{{ m.content }}"
          "{{ eos_token }}{% elif m.role == 'system' %}<｜System｜>{{ m.content }}{% else %}<｜User｜>{{ m.content }}"
          "{% endif %}{% endfor %}{% if add_generation_prompt %}<｜Assistant｜></think>{% endif %}"};
}

/// Like the published map, it keeps the first tokens and merges 129,280 into 99,092.
std::vector<int32_t> token_map(uint32_t size) {
  std::vector<int32_t> map(size);
  for (uint64_t token = 0; token < size; ++token) map[token] = static_cast<int32_t>((token + 1) * 99091 / 129280);
  return map;
}

void add_keys(Layout& layout, const Roles& roles) {
  const Shape& shape = layout.shape;
  layout.key("attention.layer_norm_rms_epsilon", 1e-20F);
  layout.key("attention.q_lora_rank", shape.latent.query_rank);
  layout.key("attention.output_group_count", shape.latent.output_groups);
  layout.key("attention.output_lora_rank", shape.latent.output_rank);
  layout.key("attention.compress_ratios", roles.ratios);
  layout.key("attention.compress_rope_freq_base", 160000.0F);
  layout.key("attention.kv_source_layers", roles.kv_sources);
  add_indexer_keys(layout);
  layout.key("attention.indexer.source_layers", roles.index_sources);
  layout.key("attention.indexer.candidate_source_layer", roles.upper);
  layout.key("attention.indexer.candidate_top_k_blocks", shape.indexer.candidate_blocks);
  layout.key("attention.indexer.candidate_block_size", shape.indexer.candidate_block);
  layout.key("rope.dimension_count", shape.latent.rotated);
  layout.key("rope.scaling.type", "yarn");
  layout.key("rope.scaling.factor", static_cast<float>(kContextFactor));
  layout.key("rope.scaling.original_context_length", shape.context / kContextFactor);
  layout.key("rope.scaling.yarn_beta_fast", 32.0F);
  layout.key("rope.scaling.yarn_beta_slow", 1.0F);
  layout.key("expert_shared_count", 1U);
  layout.key("expert_gating_func", 4U);
  layout.key("expert_weights_norm", true);
  layout.key("expert_weights_scale", 1.5F);
  layout.key("swiglu_clamp_exp", std::vector(shape.layers, shape.clamp));
  layout.key("swiglu_clamp_shexp", std::vector(shape.layers, shape.clamp));
  layout.key("hash_layer_count", 0U);
  add_hyper_connection_keys(layout);
  layout.key("engram.token_map", token_map(shape.vocabulary));
  layout.key("engram.pad_token_id", kPadToken);
}

void add_latent_attention(Layout& layout) {
  const Shape& shape = layout.shape;
  const Shape::Latent& latent = shape.latent;
  const uint32_t head = shape.attention.head, all_heads = shape.attention.heads * head;
  const uint32_t all_groups = latent.output_groups * latent.output_rank;
  layout.matrix("attn_q_a", {shape.width, latent.query_rank});
  layout.norm("attn_q_a_norm", latent.query_rank);
  layout.matrix("attn_q_b", {latent.query_rank, all_heads});
  layout.matrix("attn_kv", {shape.width, head});
  layout.norm("attn_kv_a_norm", head);
  layout.floats("attn_sinks.weight", {shape.attention.heads}, 0, 1);
  layout.matrix("attn_output_a", {all_heads / latent.output_groups, all_groups});
  layout.matrix("attn_output_b", {all_groups, shape.width}, layout.branch_gain());
}

void add_compressor(Layout& layout, int32_t ratio) {
  const Shape& shape = layout.shape;
  layout.matrix("attn_compressor_kv", {shape.width, shape.attention.head});
  if (ratio > 1) layout.matrix("attn_compressor_gate", {shape.width, shape.attention.head});
  layout.norm("attn_compressor_norm", shape.attention.head);
  layout.matrix("indexer.attn_k", {shape.attention.head, shape.indexer.head});
  layout.norm("indexer.k_norm", shape.indexer.head);
}

void add_indexer(Layout& layout) {
  const Shape& shape = layout.shape;
  layout.matrix("indexer.attn_q_b", {shape.latent.query_rank, shape.indexer.heads * shape.indexer.head});
  layout.matrix("indexer.proj", {shape.width, shape.indexer.heads});
}

void add_engram(Layout& layout) {
  const Shape& shape = layout.shape;
  const uint32_t rows = (kNgram - 1) * shape.table.heads_per_ngram;
  layout.matrix("engram_kv", {rows * shape.table.width, (kStreams + 1) * shape.width}, layout.branch_gain());
  layout.floats("engram_gate.weight", {shape.width, kStreams}, 0, 1);
}

void add_biased_experts(Layout& layout) {
  const Shape::Experts& sizes = layout.shape.experts;
  add_experts(layout);
  for (const char* name : {"exp_probs_b.bias", "exp_probs_b_vl.bias"}) {
    layout.floats(name, {sizes.count}, 0, 0.1F * layout.branch_gain());
  }
  add_feed_forward(layout, "_shexp", sizes.width, layout.branch_gain());
}

/// The numbers of matrices of each type give the published bytes. Which matrix has which is not known.
Mix ista(std::string_view name, const std::vector<TypeCount>& experts) {
  return {name,
          {{{"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"}, spread(experts)},
           {{"ffn_gate_inp", "indexer.", "attn_compressor_"}, {BF16}},
           {{"attn_kv.", "attn_q_a."}, {Q8_0}},
           {{kTableName}, {IQ4_NL}},
           {{""}, {Q5_K}}},
          {.first = 1, .last = 4, .table_apart = true, .table_suffix = "-Engram-IQ4_NL.gguf"}};
}

void lay_out(Layout& layout) {
  const Shape& shape = layout.shape;
  const Roles roles(static_cast<int32_t>(shape.layers));
  layout.locality = {.shared = 1.4F, .topic = 1, .drift = 1.6F, .drift_kept = 0.78F};
  layout.begin(vocabulary().metadata(shape.vocabulary), layout.is_raw() ? 1 : kLoudEmbedding);
  add_keys(layout, roles);
  layout.norm("output_norm", shape.width);
  add_ngram_table(layout, roles.engram_layers, kNgram,
                  {76632096046245, 4839876093313, 35959672319349, 73987337458391, 67716810739261, 51510806800915,
                   30921347202721, 82619226485591},
                  1);

  layout.for_each_layer([&](uint32_t index) {
    if (is_among(index, roles.engram_layers)) add_engram(layout);
    add_hyper_connection(layout, "attn");
    layout.norm("attn_norm", shape.width);
    add_latent_attention(layout);
    if (is_among(index, roles.kv_sources)) add_compressor(layout, roles.ratios[index]);
    if (is_among(index, roles.index_sources)) add_indexer(layout);
    add_hyper_connection(layout, "ffn");
    layout.norm("ffn_norm", shape.width);
    add_biased_experts(layout);
  });
}

std::vector<Mix> mixes(std::string_view /*name*/) {
  return {
      ista("IQ1_M", {{IQ1_M, 79}, {IQ1_S, 41}}),
      ista("IQ2_XXS", {{IQ1_M, 60}, {IQ2_XXS, 42}, {IQ2_XS, 18}}),
      ista("IQ2_XS", {{IQ2_XS, 63}, {IQ2_XXS, 57}}),
      {"UD-Q8_K_XL",
       {{{"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"}, {MXFP4}},
        {{"ffn_gate_inp"}, {F32}},
        {{kTableName}, {MXFP8}},
        {{""}, {BF16}}},
       {.first = 1, .last = 6, .table_apart = true, .dense_apart = true}},
  };
}

void lay_out_aligner(Layout& layout, const TowerShape::Sizes& sizes) {
  const uint64_t width = layout.shape.width;
  layout.key("vision.projector.scale_factor", 3U);
  layout.key("vision.image_min_pixels", layout.recipe.size == Size::kTiny ? 100U * 100 : 544U * 544);
  layout.floats("v.patch_embd.bias", {sizes.width}, 0, 0.1F);
  add_linear(layout, "mm.1", uint64_t{9} * sizes.width, width);
  add_linear(layout, "mm.2", width, width);
  for (const char* name : {"v.token_embd.img_start", "v.token_embd.img_end", "v.image_newline"})
    layout.floats(name, {width}, 0, 1);
}

TowerShape tower() {
  return {.projector = "deepseek41v",
          .tokens = {"<｜deepseek_image｜>"},
          .image_text = "<｜deepseek_image｜>",
          .full = {32, 1024, 16, 2816, 0},
          .tiny = {2, 128, 2, 96, 0},
          .patch = 14,
          .has_fused_qkv = true,
          .has_swiglu_and_rms_norms = true,
          .lay_out = lay_out_aligner};
}

}  // namespace

std::vector<StandIn> standins() {
  return {{"deepseek-v4.1", kDeepSeek, kTinyDeepSeek, lay_out, mixes, write_dspark, 4, tower}};  // DeepSeek-V4.1-Flash
}

}  // namespace moraine::standin::deepseek
