#include "models/gemma/layer_embeddings.h"

#include <cmath>
#include <numbers>

#include "compute/routines/routine.h"
#include "plan/stage_plan.h"

namespace moraine::models::gemma {
namespace {

std::vector<uint64_t> tokens_of(std::span<const Recent> rows) {
  std::vector<uint64_t> tokens;
  tokens.reserve(rows.size());
  for (const Recent& recent : rows) tokens.push_back(recent[0]);
  return tokens;
}

/// The residual as the input of a product.
compute::Operand plain_residual(const Pass& pass, compute::Operand out) {
  pass.device.run(compute::Tap{pass.residual, out, 0});
  return out;
}

}  // namespace

LayerEmbeddings::Block::Block(Loader& loader, int layer, const LayerEmbeddings& embeddings)
    : gate_(loader.matrix(in_layer(layer, "inp_gate.weight"), loader.width(), embeddings.size_)),
      output_(loader.matrix(in_layer(layer, "proj.weight"), embeddings.size_, loader.width())),
      first_(layer * embeddings.size_),
      total_(embeddings.width()) {}

void LayerEmbeddings::Block::add(const Pass& pass, compute::Operand in) const {
  const auto scope = pass.scope();
  const compute::Rows gates = pass.rows(gate_.out);
  const compute::Operand gated = pass.operand(gate_.out);
  pass.project(plain_residual(pass, in), {{gate_, {gates}}});
  pass.device.run(compute::gemma::GateColumns{gates, pass.carried_part(0, total_), first_, gated});
  pass.project(gated, {{output_, pass.result}});
}

LayerEmbeddings::LayerEmbeddings(Loader& loader, int size)
    : size_(size),
      projection_(loader.matrix("per_layer_model_proj.weight", loader.width(), size * loader.layers())),
      norm_(loader.floats("per_layer_proj_norm.weight", {size})),
      epsilon_(loader.epsilon()) {
  const gguf::Tensor& tensor = loader.claim("per_layer_token_embd.weight", {width(), loader.vocabulary()});
  loader.need_host_memory(uint64_t{plan::kMaxPromptChunk} * tensor.row_bytes());
  table_ = std::make_shared<Table>(loader, tensor, 1, std::sqrt(static_cast<float>(size)));
}

void LayerEmbeddings::announce(const Announcement& tokens) const {
  table_->request(tokens_of(tokens.rows), tokens_of(tokens.upcoming));
}

void LayerEmbeddings::make(const Pass& pass) const {
  const auto scope = pass.scope();
  const compute::Rows projected = pass.rows(width());
  const compute::Rows looked_up = pass.rows(width());
  const float scale = 1 / std::sqrt(static_cast<float>(pass.width));
  pass.project(plain_residual(pass, pass.normalised), {{projection_, {projected, scale}}});
  table_->take(pass, {looked_up});
  const auto by_layer = [&](compute::Rows rows) {
    return compute::Rows{rows.data, rows.count * (rows.width / size_), size_};
  };
  pass.device.run(compute::AddNormalised{.in = by_layer(projected),
                                         .weight = norm_,
                                         .epsilon = epsilon_,
                                         .earlier = by_layer(looked_up),
                                         .sum = by_layer(pass.carried_part(0, width())),
                                         .scale = 1 / std::numbers::sqrt2_v<float>});
}

}  // namespace moraine::models::gemma
