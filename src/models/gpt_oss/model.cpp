#include "models/blocks/experts.h"
#include "models/transformer.h"

namespace moraine::models::gpt_oss {
namespace {

/// Files have no keys for these.
constexpr quant::Activation kActivation = {.slope = 1.702F, .shift = 1, .gate_limit = 7, .up_limit = 7};

struct BiasedExperts : ExpertBlock {
  BiasedExperts(Loader& loader, int layer)
      : ExpertBlock(loader, layer, {.activation = kActivation, .has_biases = true}) {}
};

std::unique_ptr<Architecture> load(Loader& loader) {
  const auto style_of = [&](int layer) {
    return AttentionStyle{.has_biases = true,
                          .has_output_bias = true,
                          .has_sinks = true,
                          .window = window_of(loader.keys(), layer, 2),
                          .rope = {.rounds_ramp = false}};
  };
  return std::make_unique<Transformer<BiasedExperts>>(loader, style_of, Scales{}, "post_attention_norm.weight");
}

}  // namespace

std::vector<KnownArchitecture> architectures() { return {{"gpt-oss", load}}; }

}  // namespace moraine::models::gpt_oss
