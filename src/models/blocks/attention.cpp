#include "models/blocks/attention.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

#include "compute/routines/routine.h"

namespace moraine::models {
namespace {

const float* load_biases(Loader& loader, int layer, int query_width, int kv_width) {
  if (const std::string fused = in_layer(layer, "attn_qkv.bias"); loader.has(fused))
    return loader.floats(fused, {query_width + 2 * kv_width});
  std::vector<float> biases = loader.host_floats(in_layer(layer, "attn_q.bias"), {query_width});
  for (const char* name : {"attn_k.bias", "attn_v.bias"})
    std::ranges::copy(loader.host_floats(in_layer(layer, name), {kv_width}), std::back_inserter(biases));
  return loader.upload(biases);
}

}  // namespace

AttentionBlock::AttentionBlock(Loader& loader, int layer, const AttentionStyle& style) : heads_(loader, layer, style) {
  const int width = loader.width();
  const int inner = heads_.query_width();
  const int kv_width = heads_.kv_width();
  loader.matrices(in_layer(layer, "attn_qkv.weight"), width,
                  {{in_layer(layer, "attn_q.weight"), style.gated ? 2 * inner : inner, query_},
                   {in_layer(layer, "attn_k.weight"), kv_width, key_},
                   {in_layer(layer, "attn_v.weight"), kv_width, value_}});
  output_ = loader.matrix(in_layer(layer, "attn_output.weight"), inner, width);
  if (style.has_gate_matrix) gate_ = loader.matrix(in_layer(layer, "attn_gate.weight"), width, inner);
  if (style.has_biases) biases_ = load_biases(loader, layer, query_.out, kv_width);
  if (style.has_output_bias) output_bias_ = loader.floats(in_layer(layer, "attn_output.bias"), {width});
  if (style.has_sinks) sinks_ = loader.floats(in_layer(layer, "attn_sinks.weight"), {heads_.settings().heads});
}

void AttentionBlock::add_biases(const Pass& pass, const compute::AttentionInput& heads) const {
  if (biases_ == nullptr) return;
  if (heads.queries.data != nullptr) pass.device.run(compute::AddBias{heads.queries, biases_});
  pass.device.run(compute::AddBias{heads.keys, biases_ + query_.out});
  pass.device.run(compute::AddBias{heads.values, biases_ + query_.out + key_.out});
}

void AttentionBlock::add(const Pass& pass, compute::Operand in, const compute::Selection& selection) const {
  const auto scope = pass.scope();
  const compute::AttentionInput heads = {pass.rows(query_.out),
                                         pass.rows(key_.out),
                                         pass.rows(value_.out),
                                         gate_ ? pass.rows(gate_->out) : compute::Rows{},
                                         selection,
                                         {const_cast<float*>(sinks_)}};
  const compute::Operand attended = pass.operand(output_.in);
  const compute::Projection projections[] = {{query_, {heads.queries}},
                                             {key_, {heads.keys}},
                                             {value_, {heads.values}},
                                             {gate_.value_or(compute::Matrix{}), {heads.gates}}};
  pass.device.project(in, std::span(projections, gate_ ? 4 : 3));
  add_biases(pass, heads);
  pass.device.join();  // The selection may come from a branch.
  heads_.attend(pass, heads, attended);
  pass.project(attended, {{output_, pass.result}});
  if (output_bias_ != nullptr) pass.device.run(compute::AddBias{pass.result.rows, output_bias_});
}

void AttentionBlock::store(const Pass& pass, compute::Operand in) const {
  const auto scope = pass.scope();
  const compute::AttentionInput heads = {.keys = pass.rows(key_.out), .values = pass.rows(value_.out)};
  pass.project(in, {{key_, {heads.keys}}, {value_, {heads.values}}});
  add_biases(pass, heads);
  heads_.attend(pass, heads, {});
}

}  // namespace moraine::models
