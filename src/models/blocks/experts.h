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
  quant::Activation activation{};
  bool has_biases = false;          ///< On the router and on each expert's three matrices.
  bool normalises_weights = false;  ///< For files without `expert_weights_norm`.
  bool follows_previous =
      true;  ///< Whether the previous layer always leads here, so that it may prefetch for this one.
};

/// The limit on SwiGLU that the key has for all layers or for each. `fallback` stands in for a missing key.
quant::Activation limited_swiglu(const Loader& loader, int layer, std::string_view key,
                                 quant::Activation fallback = {});

/// A router and the experts that it chooses from. The experts' weights are the store's business.
class ExpertBlock {
 public:
  ExpertBlock(Loader& loader, int layer, const ExpertStyle& style = {});

  /// Adds the block's result to `pass.result`.
  void add(const Pass& pass, compute::Operand in) const { add(pass, in, in); }
  void add(const Pass& pass, compute::Operand in, compute::Operand router_input) const;

 private:
  struct Shared {
    std::optional<compute::Matrix> gate;
    compute::FeedForward weights;
  };

  void load_biases(Loader& loader, int layer, experts::Layer& routed);

  compute::Matrix router_;
  std::optional<Shared> shared_;
  compute::ExpertShape shape_;
  compute::Scoring scoring_;
  const compute::ExpertScales* scales_ = nullptr;
  const float* image_biases_ = nullptr;
  const float* router_bias_ = nullptr;
  compute::HiddenBiases hidden_biases_;
  const float* down_biases_ = nullptr;
  int used_;
  int store_layer_;
};

/// Routed experts with a shared one beside them.
struct ExpertsWithShared : ExpertBlock {
  ExpertsWithShared(Loader& loader, int layer) : ExpertBlock(loader, layer, {.shared_expert = true}) {}
};

}  // namespace moraine::models
