#include <gmock/gmock.h>

#include "engine/fixture.h"
#include "gguf/writer.h"
#include "support/error_of.h"

namespace moraine::engine {
namespace {

using testing::HasSubstr;
using Bytes = std::vector<std::byte>;

/// A model in memory, to be changed and written again.
class Draft {
 public:
  struct Tensor {
    quant::Type type;
    std::vector<uint64_t> dims;
    Bytes bytes;
  };

  explicit Draft(const std::string& name) : metadata(tiny_model(name).metadata()) {
    const gguf::Reader& file = tiny_model(name);
    for (const gguf::Tensor& tensor : file.tensors())
      tensors[tensor.name] = {tensor.type, tensor.dims, file.read(tensor)};
  }

  void set(const std::string& key, gguf::Value value) {
    metadata.set(metadata.get<std::string>("general.architecture") + "." + key, std::move(value));
  }

  void add_floats(const std::string& name, const std::vector<float>& values) {
    const auto bytes = std::as_bytes(std::span(values));
    tensors[name] = {quant::Type::F32, {values.size()}, {bytes.begin(), bytes.end()}};
  }

  Tensor take(const std::string& name) { return std::move(tensors.extract(name).mapped()); }

  gguf::Reader write() const {
    std::vector<gguf::Tensor> list;
    list.reserve(tensors.size());
    for (const auto& [name, tensor] : tensors) list.push_back({name, tensor.type, tensor.dims});
    gguf::Writer writer(folder_ / "draft.gguf", metadata, list);
    for (const gguf::Tensor& tensor : writer.tensors()) writer.write(tensor, 0, tensors.at(tensor.name).bytes);
    return gguf::Reader(writer.finish());
  }

  std::string error() const {
    return error_of([&] { models::Model::describe(write(), compute::KvType::F16); });
  }

  gguf::Metadata metadata;
  std::map<std::string, Tensor> tensors;

 private:
  TempFolder folder_;
};

Bits logits_of(const gguf::Reader& file) {
  Engine engine(file, settings_for({}));
  Sequence sequence = engine.new_sequence();
  return read_all(engine, sequence, random_tokens(6, 1));
}

/// Cuts each part into `groups` equal pieces, and joins the first pieces of all parts, then the second, and so on.
Bytes interleave(const std::vector<std::span<const std::byte>>& parts, size_t groups) {
  Bytes joined;
  for (size_t group = 0; group < groups; ++group) {
    for (const auto part : parts) {
      const auto piece = part.subspan(group * part.size() / groups, part.size() / groups);
      joined.insert(joined.end(), piece.begin(), piece.end());
    }
  }
  return joined;
}

TEST(Layouts, FusedTensorsGiveTheSameLogits) {
  Draft draft("coder-next");
  const auto size = [&](const std::string& key) { return draft.metadata.get<uint64_t>("qwen3next." + key); };
  for (uint64_t layer = 0; layer < size("block_count"); ++layer) {
    const std::string prefix = "blk." + std::to_string(layer) + ".";
    const auto gate = draft.take(prefix + "ffn_gate_exps.weight");
    const auto up = draft.take(prefix + "ffn_up_exps.weight");
    draft.tensors[prefix + "ffn_gate_up_exps.weight"] = {
        gate.type, {gate.dims[0], 2 * gate.dims[1], gate.dims[2]}, interleave({gate.bytes, up.bytes}, gate.dims[2])};

    if (!draft.tensors.contains(prefix + "attn_qkv.weight")) continue;
    const auto qkv = draft.take(prefix + "attn_qkv.weight");
    const auto z = draft.take(prefix + "attn_gate.weight");
    const std::span<const std::byte> all(qkv.bytes);
    const size_t keys = quant::size_of(qkv.type, qkv.dims[0]) * size("ssm.group_count") * size("ssm.state_size");
    draft.tensors[prefix + "ssm_in.weight"] = {
        qkv.type,
        {qkv.dims[0], qkv.dims[1] + z.dims[1]},
        interleave({all.first(keys), all.subspan(keys, keys), all.subspan(2 * keys), z.bytes},
                   size("ssm.group_count"))};
  }
  EXPECT_TRUE(same_bits(logits_of(draft.write()), logits_of(tiny_model("coder-next"))));
}

TEST(Layouts, AListOfRecurrentLayersOverridesTheIntervalAndADrafterIsSkipped) {
  Draft draft("coder-next");
  const int layers = draft.metadata.get<int>("qwen3next.block_count");
  std::vector<bool> recurrent(layers + 1);
  for (int layer = 0; layer < layers; ++layer) recurrent[layer] = layer % 4 != 3;
  draft.set("attention.recurrent_layers", recurrent);
  draft.set("full_attention_interval", 2);
  draft.set("block_count", layers + 1);
  draft.set("nextn_predict_layers", 1);
  draft.add_floats("blk." + std::to_string(layers) + ".nextn.enorm.weight", {1, 2});
  EXPECT_TRUE(same_bits(logits_of(draft.write()), logits_of(tiny_model("coder-next"))));
}

TEST(Refusals, NameAnUnknownArchitectureAndTheKnownOnes) {
  Draft draft("llama");
  draft.metadata.set("general.architecture", "mamba");
  EXPECT_THAT(draft.error(),
              HasSubstr("\"mamba\" is not supported. Moraine runs deepseek41, gemma4, glm4moe, glm5-next,"));
}

TEST(Refusals, NameABadOrUnsupportedKey) {
  const std::tuple<std::string, gguf::Value, std::string> cases[] = {
      {"block_count", 0, "block_count is 0"},
      {"block_count", 4000, ".attn_norm.weight"},
      {"embedding_length", uint64_t{1} << 40, "embedding_length is 1099511627776"},
      {"embedding_length", 32, "but the model's metadata calls for [32]"},
      {"attention.head_count_kv", 1000, "head_count is"},
      {"attention.value_length", 8, "keys and values of different sizes"},
      {"attention.layer_norm_rms_epsilon", -1.0F, "epsilon is -1"},
      {"attention.sliding_window", 128, "a sliding window"},
      {"rope.dimension_count", 1024, "rope.dimension_count is 1024"},
      {"rope.dimension_count", 3, "multiple of 2"},
      {"rope.scaling.type", "longrope", "longrope rope scaling"},
      {"rope.scaling.factor", -4.0F, "rope.scaling.factor"},
      {"expert_used_count", 1000, "expert_used_count is 1000"},
      {"ssm.conv_kernel", 3, "other than 4 taps"},
      {"ssm.inner_size", 32, "ssm.inner_size"},
      {"attention.recurrent_layers", std::vector{true}, "has 1 entries"},
      {"attention.causal", false, "attention to later tokens"},
      {"ssm.state_size", std::vector{8, 16}, "layers of different sizes"},
      {"pooling_type", 1U, "other than of the last token (qwen3next.pooling_type)"},
      {"pooling_type", 3U, "recurrent model (qwen3next.pooling_type)"},
      {"decision.labels", std::vector<std::string>{"yes", "no"}, "(qwen3next.decision.labels)"},
      {"expert_group_count", 2U, "(qwen3next.expert_group_count)"},
      {"norm_top_k_prob", false, "(qwen3next.norm_top_k_prob)"},
      {"rope.scaling.attn_factor", 1.2F, "(qwen3next.rope.scaling.attn_factor)"},
      {"rope.dimension_sections", std::vector{8, 8, 8, 8}, "(qwen3next.rope.dimension_sections)"},
      {"nextn_predict_layers", 100, "nextn_predict_layers is 100"}};
  Draft draft("coder-next");
  const gguf::Metadata original = draft.metadata;
  for (const auto& [key, value, message] : cases) {
    draft.metadata = original;
    draft.set(key, value);
    EXPECT_THAT(draft.error(), HasSubstr(message)) << key;
  }
}

TEST(Refusals, NameRotatedWeightsInEveryArchitecture) {
  for (const char* name : {"llama", "qwen3.6", "glimmer"}) {
    Draft draft(name);
    draft.metadata.set("prism.hadamard.version", 1U);
    EXPECT_THAT(draft.error(), HasSubstr("Hadamard rotation of its activations (prism.hadamard.version)")) << name;
  }
}

TEST(Refusals, NameABannedTokenThatDoesNotExist) {
  Draft draft("llama");
  draft.metadata.set("tokenizer.ggml.suppress_tokens", std::vector{5, -1});
  EXPECT_THAT(draft.error(), HasSubstr("tokenizer.ggml.suppress_tokens names the token -1"));
}

TEST(Refusals, NameAnEndTokenAfterEveryPrompt) {
  Draft draft("llama");
  draft.metadata.set("tokenizer.ggml.add_eos_token", true);
  EXPECT_THAT(draft.error(), HasSubstr("(tokenizer.ggml.add_eos_token)"));
}

TEST(Layouts, KeysThatAskForNothingChangeNothing) {
  Draft draft("coder-next");
  draft.set("pooling_type", 0U);
  draft.set("expert_group_count", 1U);
  draft.set("rope.scaling.attn_factor", 1.0F);
  const auto layers = draft.metadata.get<uint64_t>("qwen3next.block_count");
  draft.set("expert_used_count", std::vector(layers, draft.metadata.get<int>("qwen3next.expert_used_count")));
  EXPECT_TRUE(same_bits(logits_of(draft.write()), logits_of(tiny_model("coder-next"))));
}

TEST(Refusals, NameAnExtraAMisshapenAndAMissingTensor) {
  Draft draft("qwen3");
  draft.add_floats("blk.1.attn_q.bias", {1});
  EXPECT_THAT(draft.error(), HasSubstr("the bias blk.1.attn_q.bias"));
  draft.add_floats("blk.1.ffn_norm.weight", {1, 2, 3});
  EXPECT_THAT(draft.error(), HasSubstr("blk.1.ffn_norm.weight has the shape [3]"));
  draft.take("blk.0.attn_k.weight");
  EXPECT_THAT(draft.error(), HasSubstr("blk.0.attn_k.weight"));
}

}  // namespace
}  // namespace moraine::engine
