#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "models/architectures.h"
#include "models/blocks/attention.h"

namespace moraine::models {

/// The plain decoder: every layer is attention and then `FeedForward`, each behind a norm.
template <class FeedForward>
class Transformer final : public Architecture {
 public:
  Transformer(Loader& loader, const AttentionStyle& style, const Scales& scales = {},
              std::string_view second_norm = "ffn_norm.weight")
      : Transformer(loader, [&](int /*layer*/) { return style; }, scales, second_norm) {}

  Transformer(Loader& loader, const std::function<AttentionStyle(int layer)>& style_of, const Scales& scales,
              std::string_view second_norm)
      : scales_(scales), head_norm_(loader, "output_norm.weight") {
    loader.for_each_layer([&](int index) {
      layers_.push_back({Norm(loader, in_layer(index, "attn_norm.weight")),
                         AttentionBlock(loader, index, style_of(index)), Norm(loader, in_layer(index, second_norm)),
                         FeedForward(loader, index)});
    });
  }

  void layer(const Pass& pass, int index) const override {
    const Layer& weights = layers_[index];
    weights.attention.add(pass, pass.norm(weights.attention_norm));
    weights.feed_forward.add(pass, pass.norm(weights.feed_forward_norm));
  }

  compute::Operand conclude(const Pass& pass) const override { return pass.norm(head_norm_); }

  Scales scales() const override { return scales_; }

 private:
  struct Layer {
    Norm attention_norm;
    AttentionBlock attention;
    Norm feed_forward_norm;
    FeedForward feed_forward;
  };

  Scales scales_;
  Norm head_norm_;
  std::vector<Layer> layers_;
};

}  // namespace moraine::models
