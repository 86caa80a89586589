#pragma once

#include "models/drafters/draft_head.h"
#include "models/drafters/mtp_input.h"

namespace moraine::models {

/// An MTP head that is a plain layer of attention and `FeedForward`. A state is what the model's last norm leaves.
template <class Attention, class FeedForward>
class MtpHead final : public DraftHead {
 public:
  /// `model` must outlive it. `second_norm` is the name of the norm before the feed-forward block.
  MtpHead(Loader& loader, const compute::Matrix& embedding, const Architecture& model, const Norm& model_norm,
          std::string_view second_norm)
      : feed_forward_(loader, loader.layers()),
        input_(loader, embedding, loader.width()),
        attention_(loader, loader.layers()),
        attention_norm_(loader, in_layer(loader.layers(), "attn_norm.weight")),
        feed_forward_norm_(loader, in_layer(loader.layers(), second_norm)),
        model_(model),
        own_norm_(model_norm) {
    const std::string own_norm = in_layer(loader.layers(), "nextn.shared_head_norm.weight");
    if (loader.has(own_norm)) own_norm_ = Norm(loader, own_norm);
  }

  void announce(std::span<const Recent> rows) override { input_.announce(rows); }

  void follow(const Pass& pass, compute::Operand /*tapped*/) const override {
    const compute::Rows states = model_.conclude(pass).values;
    const Pass own = input_.enter(pass, states);
    attention_.store(own, own.norm(attention_norm_));
    input_.keep(pass, states);
  }

  compute::Operand draft(const Pass& pass) const override {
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
  Attention attention_;
  Norm attention_norm_, feed_forward_norm_;
  const Architecture& model_;
  Norm own_norm_;
};

}  // namespace moraine::models
