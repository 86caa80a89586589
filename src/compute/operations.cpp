#include "compute/operations.h"

namespace moraine::compute {

ExpertShape::ExpertShape(quant::Type gate_type, quant::Type up_type, quant::Type down_type, int row_width,
                         int hidden_width)
    : gate(gate_type), up(up_type), down(down_type), width(row_width), hidden(hidden_width) {
  const auto padded = [&](quant::Type type) {
    return round_up<size_t>(quant::size_of(type, static_cast<size_t>(width) * hidden), 256);
  };
  up_offset = padded(gate);
  down_offset = up_offset + padded(up);
  bytes = down_offset + padded(down);
}

FeedForward ExpertWork::expert_of(int choice, const std::byte* weights) const {
  FeedForward expert = shape.at(weights);
  if (scales != nullptr) {
    const ExpertScales& own = scales[selected.experts[choice]];
    expert.gate.scale = own.gate;
    expert.up.scale = own.up;
    expert.down.scale = own.down;
  }
  return expert;
}

}  // namespace moraine::compute
