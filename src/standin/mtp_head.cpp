// A copy of the model's last attention layer, which continues the chain as the model does. Its own embedding takes some
// tokens for others.

#include <algorithm>

#include "base/error.h"
#include "standin/head_file.h"

namespace moraine::standin {
namespace {

void copy_attention_layer(HeadFile& head, uint32_t layers, const std::string& to) {
  for (uint32_t layer = layers; layer-- > 0;) {
    const std::string from = fmt::format("blk.{}.", layer);
    if (head.model.find(from + "ssm_a") != nullptr) continue;
    for (const gguf::Tensor& tensor : head.model.tensors()) {
      // A head on a single stream has no hyper-connections.
      const bool is_mixer = tensor.name.starts_with(from + "hc_") && head.model.find("output_norm.weight") != nullptr;
      if (tensor.name.starts_with(from) && !is_mixer) head.copy(to + tensor.name.substr(from.size()), tensor);
    }
    return;
  }
  fail<UsageError>("A stand-in of {} layers has no attention layer to make a head from.", layers);
}

}  // namespace

std::filesystem::path write_mtp(HeadFile head) {
  const gguf::Reader& model = head.model;
  const uint32_t layers = head.size("block_count");
  head.set("block_count", layers + 1);
  head.set("nextn_predict_layers", 1U);
  head.set("nextn_shared_target_tensors", true);
  if (auto ratios = head.metadata.find<std::vector<int>>(head.key("attention.compress_ratios"))) {
    ratios->push_back(std::ranges::max(*ratios));
    head.set("attention.compress_ratios", *ratios);
  }

  if (head.model.find("blk.0.ssm_f_a.weight") != nullptr) {
    auto kv_heads = head.metadata.get<std::vector<int>>(head.key("attention.head_count_kv"));
    kv_heads.push_back(1);
    head.set("attention.head_count_kv", kv_heads);
  }
  copy_attention_layer(head, layers, fmt::format("blk.{}.", layers));
  const auto own = [&](std::string_view name) { return fmt::format("blk.{}.nextn.{}.weight", layers, name); };
  const gguf::Tensor* stream_norm = model.find("output_hc_norm.weight");
  for (const std::string part : {"norm", "down", "up"}) {
    if (stream_norm != nullptr) head.copy(own("hc_head_" + part), model.tensor("output_hc_" + part + ".weight"));
  }
  if (stream_norm == nullptr) head.copy(own("shared_head_norm"), model.tensor("output_norm.weight"));
  head.add_constants(own("enorm"), head.width, 1);
  head.add_constants(own("hnorm"), stream_norm != nullptr ? stream_norm->values() : head.width, 1);
  head.add_rows(own("eh_proj"), quant::Type::Q8_0, {2 * head.width, head.width},
                [](uint64_t row, std::span<float> values) { values[row] = 1; });

  const gguf::Tensor& embedding = model.tensor("token_embd.weight");
  head.add(own("embed_tokens"), embedding.type, embedding.dims, [&](uint64_t token, std::span<std::byte> rows) {
    for (const uint64_t bytes = embedding.row_bytes(); !rows.empty(); rows = rows.subspan(bytes))
      model.read(embedding, head.perceived(token++) * bytes, rows.first(bytes));
  });
  return head.write("mtp");
}

}  // namespace moraine::standin
