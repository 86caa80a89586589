// Three copies of the model's first layer, with a third of its experts. The table of bigrams outweighs whatever they
// make of the block.

#include "models/deepseek/standin_head.h"

#include <fmt/core.h>

#include <algorithm>

namespace moraine::standin::deepseek {
namespace {

using enum quant::Type;

constexpr uint32_t kLayers = 3;
constexpr uint32_t kDrafts = 5;
constexpr uint64_t kRank = 256;
constexpr uint32_t kMask = 128799;

void set_signature(uint64_t token, std::span<float> values) {
  Random random = Random(1).branch(token);
  for (float& value : values) value = 2 * random.normal();
}

void copy_first_layer(HeadFile& head, uint32_t layer, uint32_t experts) {
  constexpr std::string_view kFrom = "blk.0.";
  for (const gguf::Tensor& tensor : head.model.tensors()) {
    if (!tensor.name.starts_with(kFrom) || tensor.name.ends_with("_vl.bias")) continue;
    const std::string name = tensor.name.substr(kFrom.size());
    Layout::Dims dims = tensor.dims;
    if (name.find("_exps.") != name.npos || name == "ffn_gate_inp.weight" || name == "exp_probs_b.bias")
      dims.back() = experts;
    head.copy(fmt::format("blk.{}.{}", layer, name), tensor, dims);
  }
}

}  // namespace

std::filesystem::path write_dspark(HeadFile head) {
  const auto layers = static_cast<int32_t>(head.size("block_count"));
  const auto with_tables = head.metadata.get<std::vector<int>>(head.key("ple.layers"));
  std::vector<int32_t> taps;
  for (int32_t layer = layers - kLayers; layer < layers; ++layer) {
    if (std::ranges::count(with_tables, layer) == 0) taps.push_back(layer);
  }
  const uint32_t experts = head.size("expert_count") / 3;
  head.rename("dflash");
  head.set("block_count", kLayers);
  head.set("block_size", kDrafts);
  head.set("target_layers", taps);
  head.set("expert_count", experts);
  head.set("expert_used_count", (head.size("expert_used_count") + 1) / 2);
  head.set("attention.compress_ratios", std::vector<int32_t>(kLayers));
  head.set("hyper_connection.single_pass", true);
  head.metadata.set("tokenizer.ggml.mask_token_id", std::min<uint32_t>(kMask, head.vocabulary - 1));

  head.add_noise("fc.weight", Q8_0, {taps.size() * head.width, head.width});
  head.add_constants("enc.output_norm.weight", head.width, 1);
  head.add_constants("output_norm.weight", head.width, 1);
  for (uint32_t layer = 0; layer < kLayers; ++layer) copy_first_layer(head, layer, experts);
  head.add_rows("markov_w1.weight", Q8_0, {kRank, head.vocabulary}, [&](uint64_t token, std::span<float> values) {
    set_signature((head.perceived(token) + 1) % head.vocabulary, values);
  });
  head.add_rows("markov_w2.weight", Q8_0, {kRank, head.vocabulary}, set_signature);
  return head.write("dspark");
}

}  // namespace moraine::standin::deepseek
