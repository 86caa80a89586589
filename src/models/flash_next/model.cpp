#include <algorithm>
#include <optional>
#include <variant>
#include <vector>

#include "models/architectures.h"
#include "models/blocks/delta_net.h"
#include "models/blocks/dense.h"
#include "models/blocks/experts.h"
#include "models/drafters/streams_head.h"
#include "models/flash_next/gated_streams.h"
#include "models/flash_next/ngram_memory.h"
#include "models/flash_next/sparse_attention.h"

namespace moraine::models::flash_next {
namespace {

using Mixer = std::variant<DeltaNetBlock, SparseAttentionBlock>;

Mixer load_mixer(Loader& loader, int layer) {
  if (has_delta_net(loader, layer)) {
    return DeltaNetBlock(loader, layer,
                         {.tiled_heads = true, .sigmoid_gate = loader.keys().get("ssm.sigmoid_output_gate", true)});
  }
  constexpr std::string_view kRatios = "attention.compress_ratios";
  const int block_size = loader.keys().size_of_layer(kRatios, layer, compute::kPageTokens);
  if (block_size == 0 || compute::kPageTokens % block_size != 0)
    loader.keys().refuse(kRatios, "sparse attention over blocks of " + std::to_string(block_size) + " tokens");
  return SparseAttentionBlock(loader, layer, {.gated = true, .head_norms = true}, block_size);
}

/// Qwen3.8-Flash-Next: Qwen's hybrid decoder on gated residual streams, with sparse attention and a table of n-grams.
/// Qwen4 is the same, and may be dense or lack the table.
template <class FeedForward>
class Qwen4 final : public Architecture {
 public:
  explicit Qwen4(Loader& loader)
      : width_(loader.width()),
        streams_(stream_count(loader)),
        head_gate_(loader, "output_hc_", StreamGate::Use::kRead) {
    loader.set_row_width(streams_ * width_);
    loader.for_each_layer([&](int index) {
      layers_.push_back({load_ngram_block<NGramMemory>(loader, index), StreamGate(loader, in_layer(index, "hc_attn_")),
                         load_mixer(loader, index), StreamGate(loader, in_layer(index, "hc_ffn_")),
                         FeedForward(loader, index)});
    });
  }

  void begin(std::span<float> row) const override {
    for (size_t first = width_; first < row.size(); first += width_) std::copy_n(row.data(), width_, &row[first]);
  }

  void announce(const Announcement& tokens, int index) const override {
    if (const auto& memory = layers_[index].memory) memory->announce(tokens);
  }

  /// The strengths with which the streams take a block's result.
  int carried_width() const override { return streams_; }

  void layer(const Pass& pass, int index) const override {
    const Layer& weights = layers_[index];
    const auto scope = pass.scope();
    const compute::Rows result = pass.rows(width_);
    if (weights.memory) weights.memory->add(pass);
    if (!is_prepared(pass, index)) weights.mixer_gate.read(pass, pass.carried);
    std::visit([&](const auto& mixer) { mixer.add(pass.into(result), pass.normalised); }, weights.mixer);
    weights.feed_forward.add(pass.into(result), weights.feed_forward_gate.read(pass, pass.carried, result));
    if (!is_prepared(pass, index + 1)) return StreamGate::write(pass, pass.carried, result);
    layers_[index + 1].mixer_gate.read(pass, pass.carried, result);
  }

  compute::Operand conclude(const Pass& pass) const override { return head_gate_.read(pass); }

  void commit(compute::Device& device, const compute::Batch& batch, int index) const override {
    if (const auto* delta_net = std::get_if<DeltaNetBlock>(&layers_[index].mixer)) delta_net->commit(device, batch);
  }

  std::unique_ptr<DraftHead> load_draft_head(Loader& loader, const gguf::Reader& file,
                                             const compute::Matrix& embedding) const override {
    return load_streams_head(loader, file, embedding);
  }

 private:
  struct Layer {
    std::optional<NGramMemory> memory;
    StreamGate mixer_gate;
    Mixer mixer;
    StreamGate feed_forward_gate;
    FeedForward feed_forward;
  };

  /// Whether the previous layer has already left this one's input in `pass.normalised`. It does so in the kernel that
  /// writes its own result, if both are on one device and no n-gram table changes the streams between them.
  bool is_prepared(const Pass& pass, int index) const { return pass.layers.has_pair(index) && !layers_[index].memory; }

  int width_;
  int streams_;
  StreamGate head_gate_;
  std::vector<Layer> layers_;
};

template <class FeedForward>
std::unique_ptr<Architecture> load(Loader& loader) {
  return std::make_unique<Qwen4<FeedForward>>(loader);
}

}  // namespace

std::vector<KnownArchitecture> architectures() {
  return {{"qwen4exp", load<ExpertsWithShared>, kHasDraftHead},
          {"qwen4moe", load<ExpertsWithShared>, kHasDraftHead},
          {"qwen4", load<DenseBlock>, kHasDraftHead}};
}

}  // namespace moraine::models::flash_next
