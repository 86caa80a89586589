#include "models/blocks/dense.h"

#include <fmt/core.h>

namespace moraine::models {

compute::FeedForward load_feed_forward(Loader& loader, int layer, std::string_view suffix, int hidden,
                                       const quant::Activation& activation) {
  const auto name = [&](std::string_view part) {
    return in_layer(layer, fmt::format("ffn_{}{}.weight", part, suffix));
  };
  const int width = loader.width();
  return {loader.matrix(name("gate"), width, hidden), loader.matrix(name("up"), width, hidden),
          loader.matrix(name("down"), hidden, width), activation};
}

DenseBlock::DenseBlock(Loader& loader, int layer, const quant::Activation& activation)
    : weights_(load_feed_forward(loader, layer, "",
                                 loader.keys().size_in_layer("feed_forward_length", layer, kMaxWidth), activation)) {}

void DenseBlock::add(const Pass& pass, compute::Operand in) const {
  const auto scope = pass.scope();
  pass.device.feed_forward(in, weights_, pass.result);
}

}  // namespace moraine::models
