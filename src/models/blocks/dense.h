#pragma once

#include <string_view>

#include "models/loader.h"
#include "models/pass.h"

namespace moraine::models {

/// Loads `ffn_gate`, `ffn_up` and `ffn_down`, each with `suffix` after its name.
compute::FeedForward load_feed_forward(Loader& loader, int layer, std::string_view suffix, int hidden,
                                       const quant::Activation& activation);

/// A feed-forward network that every token goes through.
class DenseBlock {
 public:
  DenseBlock(Loader& loader, int layer, const quant::Activation& activation = {});

  /// Adds the block's result to `pass.result`.
  void add(const Pass& pass, compute::Operand in) const;

 private:
  compute::FeedForward weights_;
};

}  // namespace moraine::models
