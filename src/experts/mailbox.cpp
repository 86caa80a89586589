#include "experts/mailbox.h"

#include <algorithm>
#include <iterator>

namespace moraine::experts {

using compute::ExpertJob;

size_t Orders::size(int selected, int experts) {
  return round_up<size_t>(
      sizeof(ExpertJob) * ExpertJob::most_for(selected, experts) + (sizeof(int) + sizeof(uint16_t)) * selected, 16);
}

Orders::Orders(std::byte* memory, int selected, int experts)
    : data(memory),
      bytes(size(selected, experts)),
      jobs(reinterpret_cast<ExpertJob*>(memory), ExpertJob::most_for(selected, experts)),
      order(reinterpret_cast<int*>(memory + jobs.size_bytes())),
      host_rows(reinterpret_cast<uint16_t*>(order + selected)) {}

size_t Mailbox::size(std::span<const Layer> layers, int max_rows) {
  compute::Scratch rehearsal = compute::Scratch::for_rehearsal();
  Mailbox().lay_out(rehearsal, layers, max_rows);
  return rehearsal.peak();
}

Mailbox::Mailbox(compute::Gpu& gpu, std::span<const Layer> layers, int max_rows) {
  const size_t bytes = size(layers, max_rows);
  memory_ = gpu.allocate_host(bytes);
  compute::Scratch memory(memory_.get(), bytes);
  lay_out(memory, layers, max_rows);
}

void Mailbox::lay_out(compute::Scratch& memory, std::span<const Layer> layers, int max_rows) {
  int width = 0;
  int hidden = 0;
  int used = 0;
  int experts = 0;
  for (const Layer& layer : layers) {
    width = std::max(width, layer.shape.width);
    hidden = std::max(hidden, layer.shape.hidden);
    used = std::max(used, layer.used);
    experts = std::max(experts, layer.count);
  }
  const int shared_rows = std::min(max_rows, plan::kMaxSharedRows);
  input_ = memory.operand(shared_rows, width);
  most_host_selected_ = std::min(shared_rows * used, plan::kMaxHostSelected);
  outputs_ = memory.rows(most_host_selected_, width).data;
  products_ = memory.rows(compute::kNarrowStepRows, 2 * hidden).data;
  selected_ = memory.take<int>(static_cast<size_t>(max_rows) * used);
  guesses_ = memory.take<int>(static_cast<size_t>(compute::kNarrowStepRows) * used);
  orders_ = memory.take<std::byte>(Orders::size(max_rows * used, experts));
}

compute::ExpertWork Mailbox::work(const Layer& layer, int rows) const {
  const int width = layer.shape.width;
  return {layer.shape,
          {{input_.values.data, rows, width}, input_.codes, input_.scales},
          {selected_, nullptr, rows, layer.used},
          {outputs_, most_host_selected_, width},
          layer.scales.empty() ? nullptr : layer.scales.data(),
          layer.host_biases};
}

std::vector<compute::Copy> input_copies(const compute::ExpertShape& shape, compute::Operand to, compute::Operand from) {
  std::vector<compute::Copy> copies;
  const size_t values = from.values.size();
  const int float_matrices = (quant::is_float(shape.gate) ? 1 : 0) + (quant::is_float(shape.up) ? 1 : 0);
  if (float_matrices > 0) copies.push_back({to.values.data, from.values.data, sizeof(float) * values});
  if (float_matrices < 2) {
    copies.push_back({to.codes, from.codes, values});
    copies.push_back({to.scales, from.scales, sizeof(quant::GroupScale) * values / quant::kGroupValues});
  }
  return copies;
}

std::vector<compute::Copy> copies_to_host(const compute::ExpertWork& device, const compute::ExpertWork& host,
                                          bool with_input) {
  std::vector<compute::Copy> copies = {
      {host.selected.experts, device.selected.experts, sizeof(int) * device.selected.count()}};
  if (with_input) std::ranges::copy(input_copies(device.shape, host.input, device.input), std::back_inserter(copies));
  return copies;
}

}  // namespace moraine::experts
