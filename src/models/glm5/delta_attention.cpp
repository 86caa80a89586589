#include "models/glm5/delta_attention.h"

#include <algorithm>
#include <cmath>

#include "compute/routines/routine.h"
#include "models/blocks/delta_net.h"

namespace moraine::models::glm5 {
namespace {

compute::DeltaNet load_kda(Loader& loader, int layer) {
  const Keys& keys = loader.keys();
  require_usual_taps(keys, "ssm.conv_kernel");
  const int heads = keys.size("attention.head_count", kMaxHeads);
  const int size = keys.size("kda.head_dim", kMaxHeadSize);
  std::vector<float> taps;
  for (const char part : {'q', 'k', 'v'}) {
    const std::string name = in_layer(layer, fmt::format("ssm_conv1d_{}.weight", part));
    std::ranges::copy(loader.host_floats(name, {compute::DeltaNet::kTaps, 1, heads * size}), std::back_inserter(taps));
  }
  return {.key_heads = heads,
          .value_heads = heads,
          .head_size = size,
          .convolution = loader.upload(taps),
          .sigmoid_gate = true};
}

}  // namespace

DeltaAttention::DeltaAttention(Loader& loader, int layer)
    : recurrence_(loader, layer, load_kda(loader, layer)),
      forget_biases_(loader.floats(in_layer(layer, "ssm_dt.bias"), {recurrence_.width()})),
      forget_rates_(loader.floats(in_layer(layer, "ssm_a"), {recurrence_.net().value_heads})),
      lower_bound_(loader.keys().get("kda.gate_lower_bound", 0.0F)) {
  if (!std::isfinite(lower_bound_) || lower_bound_ > 0) loader.keys().refuse("kda.gate_lower_bound", "this bound");
  const auto name = [&](std::string_view part) { return in_layer(layer, fmt::format("{}.weight", part)); };
  const int width = loader.width(), inner = recurrence_.width(), rank = recurrence_.net().head_size;
  loader.matrices(name("attn_qkv"), width,
                  {{name("attn_q"), inner, query_}, {name("attn_k"), inner, key_}, {name("attn_v"), inner, value_}});
  strengths_ = loader.matrix(name("ssm_beta"), width, recurrence_.net().value_heads);
  forget_ = {loader.matrix(name("ssm_f_a"), width, rank), loader.matrix(name("ssm_f_b"), rank, inner)};
  gate_ = {loader.matrix(name("ssm_g_a"), width, rank), loader.matrix(name("ssm_g_b"), rank, inner)};
  output_ = loader.matrix(name("attn_output"), inner, width);
}

void DeltaAttention::add(const Pass& pass, compute::Operand in) const {
  const auto scope = pass.scope();
  const compute::DeltaNetInput input = recurrence_.input(pass);
  const compute::Operand forget = pass.operand(forget_.down.out), gate = pass.operand(gate_.down.out);
  pass.project(in, {{query_, {input.mixed}},
                    {key_, {input.mixed.from_column(query_.out)}},
                    {value_, {input.mixed.from_column(2 * query_.out)}},
                    {strengths_, {input.rates}},
                    {forget_.down, {forget.values}},
                    {gate_.down, {gate.values}}});
  pass.project(pass.rounded_for(forget_.up, forget), {{forget_.up, {input.decays}}});
  pass.project(pass.rounded_for(gate_.up, gate), {{gate_.up, {input.gate}}});
  pass.device.run(compute::glm5::MakeDecays{input.decays, forget_biases_, forget_rates_, recurrence_.net().head_size,
                                            lower_bound_});
  pass.project(recurrence_.run(pass, input), {{output_, pass.result}});
}

}  // namespace moraine::models::glm5
