#include "models/blocks/recurrence.h"

namespace moraine::models {

Recurrence::Recurrence(Loader& loader, int layer, compute::DeltaNet net) : net_(net) {
  net_.norm = loader.floats(in_layer(layer, "ssm_norm.weight"), {net.head_size});
  net_.epsilon = loader.epsilon();
  net_.full_precision = loader.kv_type() == compute::KvType::F32;
  net_.state_offset = loader.add_to_recurrent_state(net.state_bytes());
  const auto step_rows = [&](int columns) {
    return compute::Rows{loader.step_rows(columns), compute::kNarrowStepRows, columns};
  };
  const bool is_kda = net.decays_by_channel();
  journal_ = {.mixed = step_rows(net.channels()),
              .rates = step_rows((is_kda ? 1 : 2) * net.value_heads),
              .notes = loader.step_rows(net.note_floats()),
              .decays = is_kda ? step_rows(width()) : compute::Rows{}};
}

compute::DeltaNetInput Recurrence::input(const Pass& pass) const {
  compute::DeltaNetInput in = journal_.slice(0, pass.batch.count);
  if (pass.batch.is_prompt || pass.batch.count > compute::kNarrowStepRows) {  // No commit can follow.
    in = {pass.rows(in.mixed.width), pass.rows(in.rates.width)};
    if (net_.decays_by_channel()) in.decays = pass.rows(width());
  }
  in.gate = pass.rows(width());
  return in;
}

compute::Operand Recurrence::run(const Pass& pass, const compute::DeltaNetInput& in) const {
  const compute::Operand out = pass.operand(width());
  pass.advance_state(net_.state_offset, net_.state_bytes(), [&](int first, const compute::Batch& rows) {
    pass.device.delta_net(rows, net_, in.slice(first, rows.count), out.slice(first, rows.count));
  });
  return out;
}

void Recurrence::commit(compute::Device& device, const compute::Batch& batch) const {
  const compute::Scratch::Scope scope(device.scratch());
  device.delta_net(batch, net_, journal_.slice(0, batch.count), {{nullptr, batch.count, width()}});
}

}  // namespace moraine::models
