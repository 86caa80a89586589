#include "models/blocks/experts.h"

#include <algorithm>
#include <utility>

#include "models/blocks/dense.h"

namespace moraine::models {
namespace {

constexpr int kMaxExperts = 1 << 15;
constexpr int kMaxUsed = 64;

/// Where one of an expert's three matrices lies in a tensor that stacks all experts.
struct Part {
  const gguf::Tensor* tensor;
  uint64_t first_row;
  uint64_t rows;

  experts::Extent extent(const gguf::Reader& file, size_t place) const {
    const uint64_t row_bytes = tensor->row_bytes();
    return {&file.shards()[tensor->shard], tensor->offset + first_row * row_bytes, tensor->dim(1) * row_bytes,
            rows * row_bytes, place};
  }
};

experts::Layer describe_experts(Loader& loader, int layer) {
  const Keys& keys = loader.keys();
  const int count = keys.size("expert_count", kMaxExperts);
  const int used = keys.size("expert_used_count", std::min(count, kMaxUsed));
  const int hidden = keys.size(
      keys.has("expert_feed_forward_length") ? "expert_feed_forward_length" : "feed_forward_length", kMaxWidth);
  const int width = loader.width();

  const auto part = [&](std::string_view name, int in, int out, int first_row, int rows) {
    return Part{&loader.claim(in_layer(layer, name), {in, out, count}), static_cast<uint64_t>(first_row),
                static_cast<uint64_t>(rows)};
  };
  constexpr std::string_view kFused = "ffn_gate_up_exps.weight";
  const bool fused = loader.has(in_layer(layer, kFused));
  const Part gate =
      fused ? part(kFused, width, 2 * hidden, 0, hidden) : part("ffn_gate_exps.weight", width, hidden, 0, hidden);
  const Part up =
      fused ? part(kFused, width, 2 * hidden, hidden, hidden) : part("ffn_up_exps.weight", width, hidden, 0, hidden);
  const Part down = part("ffn_down_exps.weight", hidden, width, 0, width);

  const compute::ExpertShape shape(gate.tensor->type, up.tensor->type, down.tensor->type, width, hidden);
  const gguf::Reader& file = loader.file();
  return {shape,
          count,
          used,
          layer,
          {gate.extent(file, 0), up.extent(file, shape.up_offset), down.extent(file, shape.down_offset)}};
}

}  // namespace

ExpertBlock::ExpertBlock(Loader& loader, int layer, const ExpertStyle& style) {
  experts::Layer routed = describe_experts(loader, layer);
  shape_ = routed.shape;
  used_ = routed.used;
  router_ = loader.matrix(in_layer(layer, "ffn_gate_inp.weight"), shape_.width, routed.count);
  store_layer_ = loader.add_expert_layer(std::move(routed));

  int64_t scratch = router_.out + int64_t{used_} * (shape_.width + 2 * shape_.hidden);
  if (style.shared_expert) {
    const int hidden = loader.keys().size("expert_shared_feed_forward_length", kMaxWidth);
    shared_ = {loader.matrix(in_layer(layer, "ffn_gate_inp_shexp.weight"), shape_.width, 1),
               load_feed_forward(loader, layer, "_shexp", hidden)};
    scratch += shape_.width + 3 * hidden;
  }
  loader.need_scratch(scratch);
}

void ExpertBlock::add(const Pass& pass, compute::Operand in) const {
  const auto scope = pass.scope();
  compute::Scratch& scratch = pass.device.scratch();
  const int count = pass.batch.count * used_;
  const compute::Picks picks{scratch.take<int>(count), scratch.take<float>(count), pass.batch.count, used_};
  const compute::ExpertWork work{shape_, in, picks, scratch.rows(count, shape_.width)};
  const compute::Rows scores = pass.rows(router_.out);
  const compute::Rows shared_gates = shared_ ? pass.rows(1) : compute::Rows{};
  const compute::Rows shared = shared_ ? pass.rows(shape_.width) : compute::Rows{};

  if (shared_) {
    pass.project(in, {{router_, {scores}}, {*shared_->gate, {shared_gates}}});
  } else {
    pass.project(in, {{router_, {scores}}});
  }
  pass.device.route(scores, picks);
  pass.store.request(store_layer_, pass.batch, work);
  // The device would otherwise idle while missing experts are computed elsewhere.
  if (shared_) pass.device.feed_forward(in, shared_->weights, {shared});

  compute::Mixture mixture = pass.store.collect(store_layer_, pass.batch, work);
  mixture.shared = shared;
  mixture.shared_gates = shared_gates.data;
  mixture.scale = pass.result.scale;
  mixture.add = pass.result.add;
  pass.device.mix(mixture, pass.result.rows);
}

}  // namespace moraine::models
