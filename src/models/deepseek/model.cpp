#include <algorithm>
#include <optional>
#include <vector>

#include "base/error.h"
#include "models/architectures.h"
#include "models/deepseek/engram.h"
#include "models/deepseek/layer.h"
#include "models/drafters/dspark.h"

namespace moraine::models::deepseek {
namespace {

void refuse_early_layouts(const Keys& keys) {
  for (const char* key : {"engram.file", "kv_source_layer_ids", "attention.kv_source_layer_ids", "engram.layer_ids"}) {
    if (!keys.has(key)) continue;
    fail(
        "This file has DeepSeek-V4.1 in an early layout ({}), which Moraine does not read. Get one published since "
        "November 2026, in which the Engram table is the tensor per_layer_token_embd.",
        keys.name(key));
  }
}

/// DeepSeek-V4.1: MLA and experts on hyper-connected streams, with tables of n-grams.
class DeepSeek41 final : public Architecture {
 public:
  explicit DeepSeek41(Loader& loader) : width_(loader.width()), head_norm_(loader, "output_norm.weight") {
    const std::vector<LatentRole> roles = read_latent_roles(loader);
    SharedLatents shared;
    loader.set_row_width(mixed_row_width(loader));
    loader.for_each_layer([&](int index) {
      engrams_.push_back(load_ngram_block<Engram>(loader, index));
      layers_.emplace_back(loader, index, roles[index], shared);
      if (roles[index].compresses) last_compressing_ = index;
    });
  }

  void begin(std::span<float> row) const override { begin_mixed_row(row, width_); }

  bool hides_image_tokens() const override { return true; }

  void announce(const Announcement& tokens, int index) const override {
    if (const auto& engram = engrams_[index]) engram->announce(tokens);
  }

  void layer(const Pass& pass, int index) const override {
    if (const auto& engram = engrams_[index]) engram->add(pass);
    const int rows = rows_needed(pass, index);
    layers_[index].add(some_rows(pass, pass.batch.count - rows, rows), rows_needed(pass, index + 1));
  }

  compute::Operand conclude(const Pass& pass) const override { return read_streams(pass, head_norm_); }

  std::unique_ptr<DraftHead> load_draft_head(Loader& loader, const gguf::Reader& file,
                                             const compute::Matrix& embedding) const override {
    return load_dspark(loader, file, embedding);
  }

 private:
  /// How many of the last rows must be right as they enter a layer. Past the last layer that writes compressed latents,
  /// a row affects later ones only through sliding windows. So prefill skips the rows that are out of the reach of the
  /// wanted rows, of the batch's end and of every snapshot.
  int rows_needed(const Pass& pass, int index) const {
    if (!pass.batch.is_prompt || index <= last_compressing_) return pass.batch.count;
    const int64_t windows = std::ssize(layers_) - index;
    const int64_t rows = std::max(pass.wanted_rows, pass.rows_in_reach(1)) + windows * layers_[0].attention.reach();
    return static_cast<int>(std::min<int64_t>(rows, pass.batch.count));
  }

  int width_;
  Norm head_norm_;
  int last_compressing_ = -1;
  std::vector<std::optional<Engram>> engrams_;
  std::vector<DeepSeekLayer> layers_;
};

std::unique_ptr<Architecture> load(Loader& loader) {
  refuse_early_layouts(loader.keys());
  return std::make_unique<DeepSeek41>(loader);
}

}  // namespace

std::vector<KnownArchitecture> architectures() { return {{"deepseek41", load, kHasDraftHead}}; }

}  // namespace moraine::models::deepseek
