#pragma once

#include "models/blocks/attention.h"
#include "models/drafters/draft_head.h"
#include "models/drafters/mtp_input.h"

namespace moraine::models {

/// The MTP head of Qwen's hybrid decoder: one of its attention layers. A state is what the last norm leaves.
template <class FeedForward>
class HybridHead final : public DraftHead {
 public:
  HybridHead(Loader& loader, const compute::Matrix& embedding, const Norm& model_norm)
      : feed_forward_(loader, loader.layers()),
        input_(loader, embedding),
        attention_(loader, loader.layers(), {.gated = true, .head_norms = true}),
        attention_norm_(loader, in_layer(loader.layers(), "attn_norm.weight")),
        feed_forward_norm_(loader, in_layer(loader.layers(), "post_attention_norm.weight")),
        model_norm_(model_norm),
        own_norm_(model_norm) {
    const std::string own_norm = in_layer(loader.layers(), "nextn.shared_head_norm.weight");
    if (loader.has(own_norm)) own_norm_ = Norm(loader, own_norm);
  }

  void announce(std::span<const Recent> rows) override { input_.announce(rows); }

  void follow(const Pass& pass, compute::Operand /*tapped*/) const override {
    const compute::Rows states = pass.norm(model_norm_).values;
    const Pass own = input_.enter(pass, states);
    attention_.store(own, own.norm(attention_norm_));
    input_.keep(pass, states);
  }

  compute::Operand guess(const Pass& pass) const override {
    const Pass own = input_.enter(pass);
    attention_.add(own, own.norm(attention_norm_));
    feed_forward_.add(own, own.norm(feed_forward_norm_));
    const compute::Operand states = own.norm(own_norm_);
    input_.keep(own, states.values);
    return states;
  }

 private:
  FeedForward feed_forward_;
  MtpInput input_;
  AttentionBlock attention_;
  Norm attention_norm_, feed_forward_norm_, model_norm_, own_norm_;
};

}  // namespace moraine::models
