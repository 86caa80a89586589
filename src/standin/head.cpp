#include "standin/head.h"

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/units.h"
#include "gguf/names.h"
#include "gguf/reader.h"
#include "gguf/writer.h"
#include "quant/convert.h"
#include "standin/random.h"

namespace moraine::standin {
namespace {

constexpr uint64_t kPieceBytes = 8 * kMiB;
/// A wrong guess is a token so far ahead. It has the topic of the right one, and so a part of its experts.
constexpr uint64_t kMiss = 40;

class HeadWriter {
 public:
  explicit HeadWriter(const gguf::Reader& model)
      : model_(model),
        architecture_(model.metadata().get<std::string>("general.architecture")),
        layers_(model.metadata().get<uint32_t>(key("block_count"))),
        width_(model.metadata().get<uint64_t>(key("embedding_length"))) {}

  std::filesystem::path write(double acceptance) {
    copy_layer();
    const bool has_streams = model_.find("output_hc_norm.weight") != nullptr;
    for (const std::string part : {"norm", "down", "up"}) {
      if (has_streams) copy(model_.tensor("output_hc_" + part + ".weight"), "nextn.hc_head_" + part + ".weight");
    }
    if (!has_streams) copy(model_.tensor("output_norm.weight"), "nextn.shared_head_norm.weight");
    add_ones("nextn.enorm.weight", width_);
    add_ones("nextn.hnorm.weight", has_streams ? model_.tensor("output_hc_norm.weight").values() : width_);
    add_projection();
    add_embedding(acceptance);

    const std::string name = "mtp-" + gguf::model_name(model_.path().filename().string()) + ".gguf";
    gguf::Writer writer(model_.path().parent_path() / name, metadata(), tensors_);
    for (size_t index = 0; index < tensors_.size(); ++index) {
      const gguf::Tensor& tensor = writer.tensors()[index];
      const uint64_t piece = std::max<uint64_t>(kPieceBytes / tensor.row_bytes(), 1);
      for (uint64_t first = 0; first < tensor.rows(); first += piece) {
        std::vector<std::byte> bytes(std::min(piece, tensor.rows() - first) * tensor.row_bytes());
        fills_[index](first, bytes);
        writer.write(tensor, first * tensor.row_bytes(), bytes);
      }
    }
    return writer.finish();
  }

 private:
  using Fill = std::function<void(uint64_t first_row, std::span<std::byte> rows)>;

  std::string key(std::string_view name) const { return fmt::format("{}.{}", architecture_, name); }

  gguf::Metadata metadata() const {
    gguf::Metadata metadata = model_.metadata();
    for (const char* name : {"split.no", "split.count", "split.tensors.count"}) metadata.erase(name);
    metadata.set(key("block_count"), layers_ + 1);
    metadata.set(key("nextn_predict_layers"), 1U);
    metadata.set(key("nextn_shared_target_tensors"), true);
    if (auto ratios = metadata.find<std::vector<int>>(key("attention.compress_ratios"))) {
      ratios->push_back(std::ranges::max(*ratios));
      metadata.set(key("attention.compress_ratios"), *ratios);
    }
    return metadata;
  }

  void add(const std::string& name, quant::Type type, std::vector<uint64_t> dims, Fill fill) {
    tensors_.push_back({fmt::format("blk.{}.{}", layers_, name), type, std::move(dims)});
    fills_.push_back(std::move(fill));
  }

  void copy(const gguf::Tensor& source, const std::string& name) {
    add(name, source.type, source.dims, [this, &source](uint64_t first, std::span<std::byte> rows) {
      model_.read(source, first * source.row_bytes(), rows);
    });
  }

  void copy_layer() {
    for (uint32_t layer = layers_; layer-- > 0;) {
      const std::string prefix = fmt::format("blk.{}.", layer);
      if (model_.find(prefix + "attn_q.weight") == nullptr) continue;
      for (const gguf::Tensor& tensor : model_.tensors()) {
        if (tensor.name.starts_with(prefix)) copy(tensor, tensor.name.substr(prefix.size()));
      }
      return;
    }
    fail<UsageError>("A stand-in of {} layers has no attention layer to make a head from.", layers_);
  }

  void add_ones(const std::string& name, uint64_t count) {
    add(name, quant::Type::F32, {count}, [count](uint64_t /*first*/, std::span<std::byte> rows) {
      quant::encode(quant::Type::F32, std::vector<float>(count, 1), rows.data());
    });
  }

  /// It passes the embedding on, so the head continues the chain as the model does.
  void add_projection() {
    constexpr quant::Type kType = quant::Type::Q8_0;
    add("nextn.eh_proj.weight", kType, {2 * width_, width_}, [this](uint64_t first, std::span<std::byte> rows) {
      const uint64_t row_bytes = quant::size_of(kType, 2 * width_);
      for (uint64_t row = 0; row < rows.size() / row_bytes; ++row) {
        std::vector<float> values(2 * width_);
        values[first + row] = 1;
        quant::encode(kType, values, &rows[row * row_bytes]);
      }
    });
  }

  /// The head's own embedding takes some tokens for others.
  void add_embedding(double acceptance) {
    const gguf::Tensor& source = model_.tensor("token_embd.weight");
    const auto fill = [this, &source, acceptance](uint64_t first, std::span<std::byte> rows) {
      const uint64_t row_bytes = source.row_bytes();
      for (uint64_t token = first; !rows.empty(); ++token, rows = rows.subspan(row_bytes)) {
        const bool is_right = static_cast<double>(Random(0).branch(token).bits() >> 11) < acceptance * 0x1p53;
        model_.read(source, (token + (is_right ? 0 : kMiss)) % source.rows() * row_bytes, rows.first(row_bytes));
      }
    };
    add("nextn.embed_tokens.weight", source.type, source.dims, fill);
  }

  const gguf::Reader& model_;
  std::string architecture_;
  uint32_t layers_;
  uint64_t width_;
  std::vector<gguf::Tensor> tensors_;
  std::vector<Fill> fills_;  ///< By tensor.
};

}  // namespace

std::filesystem::path write_head(const std::filesystem::path& model, double acceptance) {
  const gguf::Reader file(model);
  const auto is_delta_net = [](const gguf::Tensor& tensor) { return tensor.name.ends_with(".ssm_a"); };
  if (std::ranges::none_of(file.tensors(), is_delta_net)) fail<UsageError>("Only Qwen's hybrid models have MTP heads.");
  return HeadWriter(file).write(acceptance);
}

}  // namespace moraine::standin
