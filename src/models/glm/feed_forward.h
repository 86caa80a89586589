#pragma once

#include <variant>

#include "models/blocks/dense.h"
#include "models/blocks/experts.h"

namespace moraine::models::glm {

/// Dense in the leading layers, and experts after them.
class FeedForward {
 public:
  FeedForward(Loader& loader, int layer) : block_(load(loader, layer)) {}

  void add(const Pass& pass, compute::Operand in) const {
    std::visit([&](const auto& block) { block.add(pass, in); }, block_);
  }

 private:
  using Block = std::variant<DenseBlock, ExpertBlock>;

  static Block load(Loader& loader, int layer) {
    constexpr int kSigmoidGating = 2;
    if (loader.keys().get("expert_gating_func", kSigmoidGating) != kSigmoidGating)
      loader.keys().refuse("expert_gating_func", "a router without a sigmoid");
    if (layer < loader.keys().get("leading_dense_block_count", 0))
      return DenseBlock(loader, layer, limited_swiglu(loader, layer, "swiglu_clamp_shexp"));
    return ExpertBlock(loader, layer,
                       {.shared_expert = true,
                        .gates_shared = false,
                        .scoring = compute::Scoring::Kind::kSigmoid,
                        .has_limits = true});
  }

  Block block_;
};

}  // namespace moraine::models::glm
