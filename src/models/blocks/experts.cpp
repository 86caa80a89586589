#include "models/blocks/experts.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "compute/routines/routine.h"
#include "models/blocks/dense.h"
#include "models/matrix_scales.h"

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

int size_along(const Loader& loader, int layer, std::string_view tensor, int axis, int most) {
  return static_cast<int>(std::min<uint64_t>(loader.file().tensor(in_layer(layer, tensor)).dim(axis), most));
}

/// A size that the keys give for the trunk. They do not describe a draft head, whose tensors have to say it.
int size_in(const Loader& loader, int layer, int for_trunk, std::string_view tensor, int axis, int most) {
  return layer < loader.layers() ? for_trunk : size_along(loader, layer, tensor, axis, most);
}

std::vector<compute::ExpertScales> expert_scales(Loader& loader, int count, const Part& gate, const Part& up,
                                                 const Part& down) {
  const std::vector<float> gates = matrix_scales(loader, *gate.tensor, count);
  const std::vector<float> ups = matrix_scales(loader, *up.tensor, count);
  const std::vector<float> downs = matrix_scales(loader, *down.tensor, count);
  if (const std::vector<float> ones(count, 1); gates == ones && ups == ones && downs == ones) return {};
  std::vector<compute::ExpertScales> scales(count);
  for (int expert = 0; expert < count; ++expert) scales[expert] = {gates[expert], ups[expert], downs[expert]};
  return scales;
}

experts::Layer describe_experts(Loader& loader, int layer) {
  const Keys& keys = loader.keys();
  constexpr std::string_view kDown = "ffn_down_exps.weight";
  const int count = size_in(loader, layer, keys.size("expert_count", kMaxExperts), kDown, 2, kMaxExperts);
  const int used = keys.size("expert_used_count", std::min(count, kMaxUsed));
  // Granite's and Ollama's files lack the key.
  const int trunk_hidden =
      keys.size("expert_feed_forward_length", kMaxWidth, size_along(loader, layer, kDown, 0, kMaxWidth));
  const int hidden = size_in(loader, layer, trunk_hidden, kDown, 0, kMaxWidth);
  const int width = loader.width();

  const auto part = [&](std::string_view name, int in, int out, int first_row, int rows) {
    const gguf::Tensor& tensor = loader.claim(in_layer(layer, name), {in, out, count});
    require_kernels(tensor, tensor.type);
    return Part{&tensor, static_cast<uint64_t>(first_row), static_cast<uint64_t>(rows)};
  };
  constexpr std::string_view kFused = "ffn_gate_up_exps.weight";
  const bool fused = loader.has(in_layer(layer, kFused));
  const Part gate =
      fused ? part(kFused, width, 2 * hidden, 0, hidden) : part("ffn_gate_exps.weight", width, hidden, 0, hidden);
  const Part up =
      fused ? part(kFused, width, 2 * hidden, hidden, hidden) : part("ffn_up_exps.weight", width, hidden, 0, hidden);
  const Part down = part(kDown, hidden, width, 0, width);

  const compute::ExpertShape shape(gate.tensor->type, up.tensor->type, down.tensor->type, width, hidden);
  const gguf::Reader& file = loader.file();
  return {shape,
          count,
          used,
          layer,
          {gate.extent(file, 0), up.extent(file, shape.up_offset), down.extent(file, shape.down_offset)},
          expert_scales(loader, count, gate, up, down)};
}

int shared_hidden(const Loader& loader, int layer, int routed_hidden) {
  const Keys& keys = loader.keys();
  const int by_count = routed_hidden * keys.size("expert_shared_count", kMaxWidth / routed_hidden, 1);
  const int for_trunk = keys.size("expert_shared_feed_forward_length", kMaxWidth, by_count);
  return size_in(loader, layer, for_trunk, "ffn_down_shexp.weight", 0, kMaxWidth);
}

compute::Scoring load_scoring(Loader& loader, const experts::Layer& routed, const ExpertStyle& style) {
  const compute::Scoring::Kind kind = style.scoring;
  if (kind == compute::Scoring::Kind::kSoftmax) return {};
  const std::string biases = in_layer(routed.block, "exp_probs_b.bias");
  return {kind, routed.used > 1 && loader.keys().get("expert_weights_norm", style.normalises_weights),
          loader.keys().positive("expert_weights_scale", 1),
          loader.has(biases) ? loader.floats(biases, {routed.count}) : nullptr};
}

}  // namespace

quant::Activation limited_swiglu(const Loader& loader, int layer, std::string_view key, quant::Activation fallback) {
  if (!loader.keys().has(key)) return fallback;
  const std::string name = loader.keys().name(key);
  const gguf::Metadata& metadata = loader.file().metadata();
  const auto limits = loader.keys().is_list(key) ? metadata.get<std::vector<float>>(name)
                                                 : std::vector(layer + 1, metadata.get<float>(name));
  if (layer >= std::ssize(limits) || !(limits[layer] >= 0)) fail("{} has no valid limit for layer {}.", name, layer);
  return quant::Activation::limited(limits[layer] > 0 ? limits[layer] : INFINITY);
}

ExpertBlock::ExpertBlock(Loader& loader, int layer, const ExpertStyle& style) {
  experts::Layer routed = describe_experts(loader, layer);
  routed.shape.activation = style.has_limits ? limited_swiglu(loader, layer, "swiglu_clamp_exp") : style.activation;
  shape_ = routed.shape;
  used_ = routed.used;
  router_ = loader.matrix(in_layer(layer, "ffn_gate_inp.weight"), shape_.width, routed.count);
  if (style.follows_previous) routed.router = router_;
  routed.scoring = scoring_ = load_scoring(loader, routed, style);
  if (const std::string name = in_layer(layer, "exp_probs_b_vl.bias"); scoring_.biases != nullptr && loader.has(name))
    image_biases_ = loader.floats(name, {routed.count});
  if (style.has_biases) load_biases(loader, layer, routed);
  if (!routed.scales.empty()) scales_ = loader.upload_as(std::span(std::as_const(routed.scales)));
  store_layer_ = loader.add_expert_layer(std::move(routed));

  if (style.shared_expert) {
    const int hidden = shared_hidden(loader, layer, shape_.hidden);
    shared_ = {std::nullopt, load_feed_forward(loader, layer, "_shexp", hidden, shape_.activation)};
    if (style.gates_shared)
      shared_->gate = loader.matrix(in_layer(layer, "ffn_gate_inp_shexp.weight"), shape_.width, 1);
    if (style.has_limits)
      shared_->weights.activation = limited_swiglu(loader, layer, "swiglu_clamp_shexp", shape_.activation);
  }
}

void ExpertBlock::load_biases(Loader& loader, int layer, experts::Layer& routed) {
  const auto name = [&](std::string_view part) { return in_layer(layer, fmt::format("ffn_{}.bias", part)); };
  const auto on_device = [&](std::string_view part, int size) {
    return loader.floats(name(part), {size, routed.count});
  };
  const auto on_host = [&](std::string_view part) {
    const gguf::Tensor& tensor = loader.file().tensor(name(part));
    if (tensor.type != quant::Type::F32) fail("{} must have the type F32.", tensor.name);
    return reinterpret_cast<const float*>(loader.host_copy(tensor));
  };
  // The prefetch needs only the choice, and so can take the router's bias for one that does not change the weights.
  routed.scoring.biases = router_bias_ = loader.floats(name("gate_inp"), {routed.count});
  hidden_biases_ = {on_device("gate_exps", shape_.hidden), on_device("up_exps", shape_.hidden)};
  routed.host_biases = {on_host("gate_exps"), on_host("up_exps")};
  down_biases_ = on_device("down_exps", shape_.width);
}

void ExpertBlock::add(const Pass& pass, compute::Operand in, compute::Operand router_input) const {
  const auto scope = pass.scope();
  compute::Scratch& scratch = pass.device.scratch();
  const int count = pass.batch.count * used_;
  compute::Scoring scoring = scoring_;
  if (pass.batch.is_prompt) {
    scoring.image_biases = image_biases_;
    scoring.row_meta = pass.batch.row_meta;
  }
  const compute::SelectedExperts selected{scratch.take<int>(count), scratch.take<float>(count), pass.batch.count, used_,
                                          scoring};
  const compute::ExpertWork work{shape_, in, selected, scratch.rows(count, shape_.width), scales_, hidden_biases_};
  const compute::Rows scores = pass.rows(router_.out);
  const compute::Rows shared_gates = shared_ && shared_->gate ? pass.rows(1) : compute::Rows{};
  const compute::Rows shared = shared_ ? pass.rows(shape_.width) : compute::Rows{};

  if (shared_) pass.device.fork([&] { pass.device.feed_forward(in, shared_->weights, {shared}); });
  if (shared_ && shared_->gate) {
    pass.project(router_input, {{router_, {scores}}, {*shared_->gate, {shared_gates}}});
  } else {
    pass.project(router_input, {{router_, {scores}}});
  }
  if (router_bias_ != nullptr) pass.device.run(compute::AddBias{scores, router_bias_});
  pass.device.route(scores, selected);
  pass.store.request(store_layer_, pass.batch, work);

  compute::Mixture mixture = pass.store.collect(store_layer_, pass.batch, work);
  pass.device.join();
  mixture.shared = shared;
  mixture.shared_gates = shared_gates.data;
  mixture.scale = pass.result.scale;
  mixture.add = pass.result.add;
  pass.device.mix(mixture, pass.result.rows);
  if (down_biases_ != nullptr) pass.device.run(compute::AddExpertBiases{pass.result.rows, selected, down_biases_});
}

}  // namespace moraine::models
