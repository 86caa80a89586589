#pragma once

#include <variant>
#include <vector>

#include "models/architectures.h"
#include "models/blocks/attention.h"
#include "models/blocks/delta_net.h"
#include "models/blocks/experts.h"
#include "models/drafters/mtp_head.h"

namespace moraine::models {

struct GatedAttention : AttentionBlock {
  GatedAttention(Loader& loader, int layer) : AttentionBlock(loader, layer, {.gated = true, .head_norms = true}) {}
};

/// Qwen's hybrid decoder: delta nets, with gated attention in every fourth layer, and then `FeedForward`.
template <class FeedForward>
class Hybrid final : public Architecture {
 public:
  Hybrid(Loader& loader, const DeltaNetStyle& style) : head_norm_(loader, "output_norm.weight") {
    loader.for_each_layer([&](int index) {
      layers_.push_back({Norm(loader, in_layer(index, "attn_norm.weight")), load_mixer(loader, index, style),
                         Norm(loader, in_layer(index, "post_attention_norm.weight")), FeedForward(loader, index)});
    });
  }

  void layer(const Pass& pass, int index) const override {
    const Layer& weights = layers_[index];
    std::visit([&](const auto& mixer) { mixer.add(pass, pass.norm(weights.mixer_norm)); }, weights.mixer);
    weights.feed_forward.add(pass, pass.norm(weights.feed_forward_norm));
  }

  compute::Operand conclude(const Pass& pass) const override { return pass.norm(head_norm_); }

  void commit(compute::Device& device, const compute::Batch& batch, int index) const override {
    if (const auto* delta_net = std::get_if<DeltaNetBlock>(&layers_[index].mixer)) delta_net->commit(device, batch);
  }

  std::unique_ptr<DraftHead> load_draft_head(Loader& loader, const gguf::Reader& file,
                                             const compute::Matrix& embedding) const override {
    turn_to_mtp_head(loader, file);
    return std::make_unique<MtpHead<GatedAttention, FeedForward>>(loader, embedding, *this, head_norm_,
                                                                  "post_attention_norm.weight");
  }

 private:
  using Mixer = std::variant<DeltaNetBlock, GatedAttention>;

  struct Layer {
    Norm mixer_norm;
    Mixer mixer;
    Norm feed_forward_norm;
    FeedForward feed_forward;
  };

  static Mixer load_mixer(Loader& loader, int index, const DeltaNetStyle& style) {
    if (has_delta_net(loader, index)) return DeltaNetBlock(loader, index, style);
    return GatedAttention(loader, index);
  }

  Norm head_norm_;
  std::vector<Layer> layers_;
};

}  // namespace moraine::models
