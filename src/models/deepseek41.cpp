#include <algorithm>
#include <optional>
#include <vector>

#include "base/error.h"
#include "models/architectures.h"
#include "models/blocks/engram.h"
#include "models/blocks/experts.h"
#include "models/blocks/latent_attention.h"
#include "models/blocks/mixed_streams.h"

namespace moraine::models {
namespace {

constexpr ExpertStyle kExperts = {
    .shared_expert = true, .gates_shared = false, .scoring = compute::Scoring::Kind::kRootSoftplus, .has_limits = true};

void refuse_unsupported(const Keys& keys) {
  for (const char* key : {"engram.file", "kv_source_layer_ids", "attention.kv_source_layer_ids", "engram.layer_ids"}) {
    if (!keys.has(key)) continue;
    fail(
        "This file has DeepSeek-V4.1 in an early layout ({}), which Moraine does not read. Get one published since "
        "November 2026, in which the Engram table is the tensor per_layer_token_embd.",
        keys.name(key));
  }
  constexpr int kRootSoftplus = 4;
  if (keys.get("expert_gating_func", kRootSoftplus) != kRootSoftplus)
    keys.refuse("expert_gating_func", "another way to score experts");
  if (keys.get("hash_layer_count", 0) != 0) keys.refuse("hash_layer_count", "experts that are chosen by token");
}

std::optional<Engram> load_engram(Loader& loader, int layer) {
  const std::vector<int> layers = ngram_layers(loader);
  const auto found = std::ranges::find(layers, layer);
  if (found == layers.end()) return std::nullopt;
  return Engram(loader, layer, static_cast<int>(found - layers.begin()), static_cast<int>(layers.size()));
}

/// The same pass with only its last rows.
Pass last_rows(Pass pass, int count) {
  const int first = pass.batch.count - count;
  pass.batch = pass.batch.slice(first, count);
  pass.residual = pass.residual.slice(first, count);
  pass.normalised = pass.normalised.slice(first, count);
  return pass;
}

/// DeepSeek-V4.1: latent attention and experts on hyper-connected streams, with tables of n-grams.
class DeepSeek41 final : public Architecture {
 public:
  explicit DeepSeek41(Loader& loader) : width_(loader.width()), head_norm_(loader, "output_norm.weight") {
    const std::vector<LatentRole> roles = read_latent_roles(loader);
    SharedLatents shared;
    loader.set_row_width(mixed_row_width(loader));
    loader.hold_scratch(width_);
    loader.for_each_layer([&](int index) {
      layers_.push_back({load_engram(loader, index), StreamMixer(loader, index, "attn"),
                         LatentAttentionBlock(loader, index, roles[index], shared), StreamMixer(loader, index, "ffn"),
                         ExpertBlock(loader, index, kExperts)});
      if (roles[index].compresses) last_compressing_ = index;
    });
  }

  void begin(std::span<float> row) const override { begin_mixed_row(row, width_); }

  void announce(const Announcement& tokens, int index) const override {
    if (const auto& engram = layers_[index].engram) engram->announce(tokens);
  }

  void layer(const Pass& pass, int index) const override {
    const Layer& weights = layers_[index];
    if (weights.engram) weights.engram->add(pass);
    weights.attention.begin(pass);
    weights.attention_mixer.add(last_rows(pass, rows_needed(pass, index)), weights.attention);
    weights.expert_mixer.add(last_rows(pass, rows_needed(pass, index + 1)), weights.experts);
  }

  compute::Operand conclude(const Pass& pass) const override { return read_streams(pass, head_norm_); }

 private:
  struct Layer {
    std::optional<Engram> engram;
    StreamMixer attention_mixer;
    LatentAttentionBlock attention;
    StreamMixer expert_mixer;
    ExpertBlock experts;
  };

  /// How many of the last rows must be right as they enter a layer. After the last one that compresses, a row matters
  /// only through windows: to the wanted rows, and to those that will follow the batch.
  int rows_needed(const Pass& pass, int index) const {
    if (!pass.batch.is_prompt || index <= last_compressing_) return pass.batch.count;
    const int64_t windows = std::ssize(layers_) - index;
    const int64_t rows = std::max(pass.wanted_rows, 1) + windows * layers_[0].attention.reach();
    return static_cast<int>(std::min<int64_t>(rows, pass.batch.count));
  }

  int width_;
  Norm head_norm_;
  int last_compressing_ = -1;
  std::vector<Layer> layers_;
};

}  // namespace

std::unique_ptr<Architecture> load_deepseek41(Loader& loader) {
  refuse_unsupported(loader.keys());
  return std::make_unique<DeepSeek41>(loader);
}

}  // namespace moraine::models
