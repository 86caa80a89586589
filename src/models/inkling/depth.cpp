#include "models/inkling/depth.h"

#include "compute/routines/routine.h"

namespace moraine::models::inkling {

void DepthReader::load_gate(Loader& loader, int layer, std::string_view part, const float* message_query) {
  const int width = loader.width(), rank = loader.keys().size("loop.gate_rank", kMaxWidth);
  const auto matrix = [&](std::string_view name, int in, int out) {
    return loader.matrix(in_layer(layer, fmt::format("loop_{}_ctrl_{}.weight", part, name)), in, out);
  };
  gate_ = {message_query, matrix("down", 2 * width, rank), matrix("gain", rank, width), matrix("forget", rank, width)};
}

compute::Operand DepthReader::read(const Pass& pass, States states, States earlier, compute::Operand out) const {
  using namespace compute::inkling;
  const auto scope = pass.scope();
  const compute::Rows mixed = pass.rows(pass.width);
  const NormalisedOutput result = {norm_.weight, norm_.epsilon, out};
  if (earlier.count == 0 || !gate_) {
    pass.device.run(AttendDepth{states.rows, states.count, query_, mixed, result});
    return out;
  }
  const compute::Rows message = pass.rows(pass.width), gain = pass.rows(pass.width), forget = pass.rows(pass.width);
  const compute::Operand both = pass.operand(2 * pass.width), low = pass.operand(gate_->down.out);
  pass.device.run(AttendDepth{states.rows, states.count, query_, mixed, {nullptr, norm_.epsilon, both}});
  pass.device.run(
      AttendDepth{earlier.rows, earlier.count, gate_->query, message, {nullptr, norm_.epsilon, both, pass.width}});
  pass.project(both, {{gate_->down, {low.values}}});
  pass.rounded_for(quant::is_float(gate_->gain.type) ? gate_->forget : gate_->gain, low);
  pass.project(low, {{gate_->gain, {gain}}, {gate_->forget, {forget}}});
  pass.device.run(AdmitMessage{mixed, message, gain, forget, result});
  return out;
}

}  // namespace moraine::models::inkling
