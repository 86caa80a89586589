#include "models/blocks/delta_net.h"

#include <algorithm>
#include <vector>

#include "base/error.h"

namespace moraine::models {
namespace {

using compute::DeltaNet;

constexpr std::string_view kJoinedRates = "ssm_ba.weight";

DeltaNet load_net(Loader& loader, int layer, const DeltaNetStyle& style) {
  const Keys& keys = loader.keys();
  DeltaNet net;
  // Ollama files Qwen3-Next under Qwen3.5's name. Only `ssm_ba` shows that its heads keep the checkpoint's order.
  net.tiled_heads = keys.get("ssm.v_head_reordered", style.tiled_heads && !loader.has(in_layer(layer, kJoinedRates)));
  net.sigmoid_gate = style.sigmoid_gate;
  net.key_heads = keys.size("ssm.group_count", kMaxHeads);
  net.value_heads = keys.size("ssm.time_step_rank", kMaxHeads);
  keys.require_multiple("ssm.time_step_rank", net.value_heads, net.key_heads);
  net.head_size = keys.size("ssm.state_size", kMaxHeadSize);
  if (keys.size("ssm.inner_size", kMaxWidth) != net.value_heads * net.head_size) {
    keys.refuse("ssm.inner_size", "delta-net keys and values of different sizes");
  }
  require_usual_taps(keys, "ssm.conv_kernel");
  net.convolution = loader.floats(in_layer(layer, "ssm_conv1d.weight"), {DeltaNet::kTaps, net.channels()});
  net.decay = loader.floats(in_layer(layer, "ssm_a"), {net.value_heads});
  const std::string ollama_bias = in_layer(layer, "ssm_dt");
  net.decay_bias = loader.floats(loader.has(ollama_bias) ? ollama_bias : ollama_bias + ".bias", {net.value_heads});
  return net;
}

/// As one matrix, in the order that `compute::DeltaNetInput` describes.
compute::Matrix load_rates(Loader& loader, int layer, const DeltaNet& net) {
  if (const std::string joined = in_layer(layer, kJoinedRates); loader.has(joined))
    return loader.matrix(joined, loader.width(), 2 * net.value_heads);
  const std::string merged = in_layer(layer, "ssm_beta_alpha.weight");
  const int first_decay = loader.has(merged) ? net.value_heads : 0;
  const auto claim = [&](std::string_view name) -> const gguf::Tensor& {
    return loader.claim(first_decay > 0 ? merged : in_layer(layer, name),
                        {loader.width(), first_decay + net.value_heads});
  };
  const gguf::Tensor& strengths = claim("ssm_beta.weight");
  const gguf::Tensor& decays = claim("ssm_alpha.weight");
  if (strengths.type != decays.type) fail("{} and {} must have the same type.", strengths.name, decays.name);
  const int ratio = net.value_heads / net.key_heads;
  std::vector<RowRange> ranges;
  for (int head = 0; head < net.value_heads; head += ratio)
    ranges.insert(ranges.end(), {{head, ratio}, {first_decay + head, ratio, &decays}});
  return loader.gather(strengths, ranges);
}

}  // namespace

void require_usual_taps(const Keys& keys, std::string_view key) {
  if (keys.size(key, kMaxWidth) != DeltaNet::kTaps)
    keys.refuse(key, fmt::format("a convolution with other than {} taps", DeltaNet::kTaps));
}

bool has_delta_net(const Loader& loader, int layer) {
  const Keys& keys = loader.keys();
  constexpr std::string_view kList = "attention.recurrent_layers";
  if (keys.has(kList)) return keys.flag_of_layer(kList, layer);
  // Ollama gives such a layer no KV heads.
  constexpr std::string_view kKvHeads = "attention.head_count_kv";
  if (keys.is_list(kKvHeads) && std::ranges::count(keys.get(kKvHeads, std::vector<int>()), 0) > 0)
    return keys.size_of_layer(kKvHeads, layer, kMaxHeads) == 0;
  return (layer + 1) % keys.size("full_attention_interval", kMaxWidth, 4) != 0;
}

DeltaNetBlock::DeltaNetBlock(Loader& loader, int layer, const DeltaNetStyle& style)
    : recurrence_(loader, layer, load_net(loader, layer, style)) {
  load_input_matrices(loader, layer);
  rates_ = load_rates(loader, layer, recurrence_.net());
  output_ = loader.matrix(in_layer(layer, "ssm_out.weight"), gate_.out, loader.width());
}

void DeltaNetBlock::load_input_matrices(Loader& loader, int layer) {
  const DeltaNet& net = recurrence_.net();
  const int inner = recurrence_.width();
  const std::string fused_name = in_layer(layer, "ssm_in.weight");
  if (net.tiled_heads || !loader.has(fused_name)) {
    loader.matrices(in_layer(layer, "attn_qkv_gate.weight"), loader.width(),
                    {{in_layer(layer, "attn_qkv.weight"), net.channels(), mixed_},
                     {in_layer(layer, "attn_gate.weight"), inner, gate_}});
    return;
  }

  // Early files keep the checkpoint's order: for each key head its query, its key, its values and their gates.
  const gguf::Tensor& fused = loader.claim(fused_name, {loader.width(), net.channels() + inner});
  const int head = net.head_size;
  const int values = inner / net.key_heads;
  const auto collect = [&](std::initializer_list<RowRange> parts) {
    std::vector<RowRange> ranges;
    for (const RowRange& part : parts) {
      for (int group = 0; group < net.key_heads; ++group) {
        ranges.push_back({group * 2 * (head + values) + part.first, part.count});
      }
    }
    return loader.gather(fused, ranges);
  };
  mixed_ = collect({{0, head}, {head, head}, {2 * head, values}});
  gate_ = collect({{2 * head + values, values}});
}

void DeltaNetBlock::add(const Pass& pass, compute::Operand in) const {
  const auto scope = pass.scope();
  const compute::DeltaNetInput input = recurrence_.input(pass);
  pass.project(in, {{mixed_, {input.mixed}}, {gate_, {input.gate}}, {rates_, {input.rates}}});
  pass.project(recurrence_.run(pass, input), {{output_, pass.result}});
}

}  // namespace moraine::models
