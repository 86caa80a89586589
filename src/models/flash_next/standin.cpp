#include <utility>

#include "models/qwen/standin_tower.h"
#include "standin/blocks.h"
#include "standin/families.h"
#include "standin/vocabulary.h"

namespace moraine::standin::flash_next {
namespace {

constexpr Shape kFlashNext = {.architecture = "qwen4exp",
                              .context = 262144,
                              .rope_base = 1e7,
                              .vocabulary = 248320,
                              .layers = 48,
                              .width = 2560,
                              .feed_forward = 0,
                              .attention = {24, 2, 256},
                              .experts = {512, 10, 640},
                              .delta_net = {16, 48, 128},
                              .indexer = {4, 128, 2048},
                              .table = {8, 160, 20'000'000},
                              .stream_rank = 320};

// Many indexer heads make ties rare, which engines may break differently.
constexpr Shape kTinyFlashNext = {.architecture = "qwen4exp",
                                  .context = 262144,
                                  .rope_base = 1e7,
                                  .vocabulary = 1000,
                                  .layers = 5,
                                  .width = 512,
                                  .feed_forward = 0,
                                  .attention = {6, 2, 128},
                                  .experts = {22, 3, 320},
                                  .delta_net = {2, 6, 64},
                                  .indexer = {16, 64, 40},
                                  .table = {4, 64, 1000},
                                  .stream_rank = 96};

/// Dense, and without a table. The sizes are transformers' defaults.
constexpr Shape kQwen4 = {.architecture = "qwen4",
                          .context = 262144,
                          .rope_base = 1e7,
                          .vocabulary = 248320,
                          .layers = 40,
                          .width = 2048,
                          .feed_forward = 12288,
                          .attention = {16, 2, 256},
                          .delta_net = {16, 32, 128},
                          .indexer = {16, 256, 2048},
                          .stream_rank = 320};

constexpr Shape as_qwen4(Shape shape) {
  shape.architecture = "qwen4";
  shape.feed_forward = 768;
  shape.experts = {};
  shape.table = {};
  return shape;
}

constexpr Shape with_half_the_experts(Shape shape) {
  shape.experts.count /= 2;
  return shape;
}

using enum quant::Type;

constexpr uint32_t kTableLayer = 1;
constexpr uint32_t kNgram = 3;
constexpr uint32_t kTableRowMultiple = 128;
constexpr int32_t kBlockTokens = 4;
constexpr float kReadNorm = 2;  // The gates of a read are about a half.

Vocabulary vocabulary() {
  return {"qwen35",
          {{248044, "<|endoftext|>", "bos"},
           {248045, "<|im_start|>"},
           {248046, "<|im_end|>", "eos"},
           {248058, "<tool_call>", Vocabulary::kShown},
           {248059, "</tool_call>", Vocabulary::kShown},
           {248066, "<tool_response>", Vocabulary::kShown},
           {248067, "</tool_response>", Vocabulary::kShown},
           {248068, "<think>", Vocabulary::kShown},
           {248069, "</think>", Vocabulary::kShown}},
          kChatMl};
}

void add_keys(Layout& layout) {
  const Shape& shape = layout.shape;
  std::vector<int32_t> ratios(shape.layers);
  for (uint32_t index = 0; index < shape.layers; ++index) ratios[index] = is_recurrent(shape, index) ? 0 : kBlockTokens;
  add_hybrid_keys(layout);
  add_indexer_keys(layout);
  layout.key("attention.layer_norm_rms_epsilon", 1e-6F);
  layout.key("attention.compress_ratios", ratios);
  layout.key("hyper_connection.count", kStreams);
  layout.key("hyper_connection.low_rank", shape.stream_rank);
  layout.key("ple.conv_kernel", kConvolutionTaps);
  layout.key("ple.eos_token_id", vocabulary().id_of("<|endoftext|>", shape.vocabulary));
  layout.metadata.set("general.sampling.temp", 1.0F);
  layout.metadata.set("general.sampling.top_p", 0.95F);
  layout.metadata.set("general.sampling.top_k", 20);
}

/// In a chain the gates are nearly constant, so that a read passes the embedding on.
void add_gated_read(Layout& layout, const std::string& name, bool writes) {
  const uint32_t all = kStreams * layout.shape.width, rank = layout.shape.stream_rank;
  const float down_gain = (layout.is_raw() ? kStreams : 1) / kReadNorm;
  layout.norm(name + "_norm", all, kReadNorm);
  if (writes) {
    add_pair(layout, name + "_down_inject", {name + "_down", rank}, {name + "_inject", kStreams}, all, down_gain);
  } else {
    layout.matrix(name + "_down", {all, rank}, down_gain);
  }
  layout.matrix(name + "_up", {rank, all}, layout.is_raw() ? 2 : 1);
}

void add_injection(Layout& layout) {
  const uint32_t width = layout.shape.width, all = kStreams * width;
  layout.matrix("ple_key", {width, all});
  layout.matrix("ple_value", {width, width}, layout.branch_gain());
  for (const char* name : {"ple_norm_key", "ple_norm_query", "ple_norm_conv"}) layout.norm(name, all);
  layout.matrix("ple_conv1d", {kConvolutionTaps, all}, layout.branch_gain());
}

void add_indexer(Layout& layout) {
  const Shape& shape = layout.shape;
  layout.matrix("indexer.q_proj", {shape.width, shape.indexer.heads * shape.indexer.head});
  layout.matrix("indexer.k_proj", {shape.width, shape.indexer.head});
  layout.norm("indexer.q_norm", shape.indexer.head);
  layout.norm("indexer.k_norm", shape.indexer.head);
}

using Types = std::vector<quant::Type>;

/// ISTA-DASLab publishes how many layers have each type of expert. Of the dense matrices it names the types, and their
/// proportions here give the files' sizes.
Mix ista(std::string_view name, const std::vector<TypeCount>& gate_and_up, const std::vector<TypeCount>& down,
         const std::vector<TypeCount>& dense, quant::Type embedding, quant::Type output, quant::Type table_key = BF16) {
  return {name,
          {{{"ffn_gate_exps"}, spread(gate_and_up)},
           {{"ffn_up_exps"}, spread(gate_and_up)},
           {{"ffn_down_exps"}, spread(down)},
           {{"hc_", "output_hc_", "ffn_gate_inp", "indexer.", "ssm_alpha", "ssm_beta", "ple_value"}, {BF16}},
           {{"token_embd"}, {embedding}},
           {{"output."}, {output}},
           {{"ple_key"}, {table_key}},
           {{"ple_conv1d"}, {F16}},
           {{kTableName}, {IQ4_NL}},
           {{""}, spread(dense)}},
          {.table_apart = true}};
}

Mix ista_iq3_s(std::string_view name) {
  return ista(name, {{IQ2_S, 20}, {IQ3_XXS, 17}, {IQ3_S, 10}, {IQ4_XS, 1}}, {{IQ4_NL, 39}, {Q2_0, 9}},
              {{Q6_K, 14}, {Q4_K, 6}, {IQ4_XS, 6}, {Q5_K, 4}, {Q8_0, 1}}, IQ4_XS, Q6_K);
}

/// Unsloth's files, and those like them, have Q8_0 for most that is no expert.
Mix mostly_q8_0(std::string_view name, const Types& gate_and_up, const Types& down, quant::Type output,
                quant::Type table, int shards) {
  return {name,
          {{{"ffn_gate_exps"}, gate_and_up},
           {{"ffn_up_exps"}, gate_and_up},
           {{"ffn_down_exps"}, down},
           {{"ffn_gate_inp", "hc_attn_inject", "hc_ffn_inject", "ssm_alpha", "ssm_beta", "ple_conv1d"}, {F32}},
           {{"indexer."}, {BF16}},
           {{"output."}, {output}},
           {{kTableName}, {table}},
           {{""}, {Q8_0}}},
          {.first = 1, .last = shards - 2, .table_apart = true}};
}

Types finer_in(std::initializer_list<int> layers, quant::Type finer, quant::Type usual) {
  Types types(48, usual);
  for (const int layer : layers) types[layer] = finer;
  return types;
}

void lay_out(Layout& layout) {
  const Shape& shape = layout.shape;
  layout.locality = {.shared = 1.1F, .topic = 1, .drift = 1.6F, .drift_kept = 0.81F};
  layout.begin(vocabulary().metadata(shape.vocabulary), layout.is_raw() ? 1 : kLoudEmbedding);
  add_keys(layout);
  add_gated_read(layout, "output_hc", false);
  const bool has_table = shape.table.width > 0;
  if (has_table)
    add_ngram_table(layout, {kTableLayer}, kNgram, {23703573157769, 20109073645365, 8052911324071}, kTableRowMultiple);

  layout.for_each_layer([&](uint32_t index) {
    if (has_table && index == kTableLayer) add_injection(layout);
    add_gated_read(layout, "hc_attn", true);
    if (is_recurrent(shape, index)) {
      add_delta_net(layout);
    } else {
      add_attention(layout);
      add_indexer(layout);
    }
    add_gated_read(layout, "hc_ffn", true);
    shape.has_experts() ? add_experts(layout) : add_feed_forward(layout, "", shape.feed_forward, layout.branch_gain());
  });
}

std::vector<Mix> mixes(std::string_view name) {
  if (name == "flash-next-coder") return {ista_iq3_s("IQ1_M")};
  const auto down = [](quant::Type usual) { return finer_in({2, 4, 30, 46, 47}, Q8_0, usual); };
  Mix nvfp4 = mostly_q8_0("NVFP4", {NVFP4}, {NVFP4}, Q8_0, Q8_0, 3);
  nvfp4.shards.first = 0;
  return {
      ista("Q2_0", {{Q2_0, 48}}, {{Q2_0, 48}},
           {{Q3_K, 10}, {IQ4_XS, 6}, {Q4_K, 5}, {Q2_0, 4}, {Q5_K, 1}, {Q4_0, 1}, {Q5_0, 1}, {Q6_K, 1}}, Q3_K, Q5_K,
           Q2_0),
      ista("IQ2_XS", {{IQ2_S, 34}, {IQ2_XXS, 11}, {IQ1_M, 3}}, {{Q2_0, 48}},
           {{IQ4_XS, 16}, {IQ3_S, 10}, {Q6_K, 2}, {Q2_0, 1}}, IQ4_XS, IQ4_XS),
      ista("IQ3_XXS", {{IQ3_S, 13}, {IQ2_XS, 10}, {IQ2_S, 10}, {IQ2_XXS, 9}, {IQ3_XXS, 6}}, {{Q2_0, 30}, {IQ4_NL, 18}},
           {{Q6_K, 9}, {IQ4_XS, 8}, {Q4_K, 5}, {IQ3_S, 3}, {Q5_K, 3}, {Q2_0, 1}}, IQ3_S, Q5_K),
      ista_iq3_s("IQ3_S"),
      mostly_q8_0("UD-IQ4_XS", finer_in({2}, IQ4_XS, IQ3_S), down(IQ4_NL), Q6_K, IQ4_NL, 4),
      mostly_q8_0("UD-Q4_K_XL", finer_in({2}, Q5_K, Q4_K), down(Q5_1), Q8_0, IQ4_NL, 4),
      std::move(nvfp4),
  };
}

}  // namespace

std::vector<StandIn> standins() {
  return {{"flash-next", kFlashNext, kTinyFlashNext, lay_out, mixes, nullptr, 4, qwen::tower},  // Qwen3.8-Flash-Next
          {"flash-next-coder", with_half_the_experts(kFlashNext), with_half_the_experts(kTinyFlashNext), lay_out, mixes,
           nullptr, 4, qwen::tower},
          {"qwen4", kQwen4, as_qwen4(kTinyFlashNext), lay_out, nullptr, nullptr, 4}};
}

}  // namespace moraine::standin::flash_next
