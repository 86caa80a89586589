#pragma once

#include <optional>

#include "models/loader.h"
#include "models/pass.h"

namespace moraine::models {

struct ExpertStyle {
  bool shared_expert = false;  ///< One that every token uses.
  bool gates_shared = true;    ///< Whether that one is behind a gate of its own.
  /// Any but the softmax takes `exp_probs_b.bias` and the keys `expert_weights_norm` and `expert_weights_scale`.
  compute::Scoring::Kind scoring = compute::Scoring::Kind::kSoftmax;
  bool has_limits = false;  ///< The keys `swiglu_clamp_exp` and `swiglu_clamp_shexp`.
};

/// A router and the experts that it chooses from. The experts' weights are the store's business.
class ExpertBlock {
 public:
  ExpertBlock(Loader& loader, int layer, const ExpertStyle& style = {});

  /// Adds the block's result to `pass.result`.
  void add(const Pass& pass, compute::Operand in) const;

 private:
  struct Shared {
    std::optional<compute::Matrix> gate;
    compute::FeedForward weights;
  };

  compute::Matrix router_;
  std::optional<Shared> shared_;
  compute::ExpertShape shape_;
  compute::Scoring scoring_;
  const compute::ExpertScales* scales_ = nullptr;
  int used_;
  int store_layer_;
};

}  // namespace moraine::models
