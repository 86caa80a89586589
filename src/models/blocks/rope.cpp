#include "models/blocks/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>

#include "base/printable.h"

namespace moraine::models {
namespace {

constexpr float kUsualBase = 10000;

/// 1 if the file asks for no scaling. Old files have a key of their own, and write 0 for none.
float scaling_factor(const Keys& keys) {
  for (const char* key : {"rope.scaling.factor", "rope.scale_linear"}) {
    if (keys.get(key, 0.0F) != 0) return keys.positive(key);
  }
  return 1;
}

void apply_yarn(const Keys& keys, const RopeStyle& style, Rope& rope) {
  for (const std::string name : {"attn_factor", "yarn_log_multiplier", "yarn_ext_factor", "yarn_attn_factor"}) {
    if (keys.has("rope.scaling." + name)) keys.refuse("rope.scaling." + name, "YaRN with settings of its own");
  }
  slow_by_yarn(keys, style, rope.frequencies);
  rope.gain = static_cast<float>(1 + 0.1 * std::log(std::max<double>(1, scaling_factor(keys))));
}

}  // namespace

std::vector<float> plain_frequencies(const Keys& keys, int rotary_size, std::string_view base_key) {
  const double base = keys.positive(base_key, kUsualBase);
  std::vector<float> frequencies(rotary_size / 2);
  for (int pair = 0; pair < rotary_size / 2; ++pair)
    frequencies[pair] = static_cast<float>(std::pow(base, -2.0 * pair / rotary_size));
  return frequencies;
}

void slow_by_yarn(const Keys& keys, const RopeStyle& style, std::vector<float>& frequencies) {
  const std::string_view base_key = style.base_key;
  const double base = keys.positive(base_key, kUsualBase);
  if (base <= 1) keys.refuse(base_key, "YaRN on frequencies that do not fall");
  constexpr int kMaxContext = 1 << 24;
  const double context =
      keys.size("rope.scaling.original_context_length", kMaxContext, keys.size("context_length", kMaxContext));
  const auto pairs = static_cast<double>(frequencies.size());
  const auto pair_turning = [&](double times) {
    return pairs * std::log(context / (2 * std::numbers::pi * times)) / std::log(base);
  };
  const double fast = pair_turning(keys.positive("rope.scaling.yarn_beta_fast", 32));
  const double slow = pair_turning(keys.positive("rope.scaling.yarn_beta_slow", 1));
  const double first = std::max(0.0, style.rounds_ramp ? std::floor(fast) : fast);
  const double last = style.rounds_ramp ? std::ceil(slow) : slow;
  const double span = std::max(1e-3, std::min(2 * pairs - 1, last) - first);
  const double factor = scaling_factor(keys);
  for (size_t pair = 0; pair < frequencies.size(); ++pair) {
    const double slowed = std::clamp((static_cast<double>(pair) - first) / span, 0.0, 1.0);
    frequencies[pair] *= static_cast<float>(1 - slowed + slowed / factor);
  }
}

int rotary_size_of(const Keys& keys, int head_size, std::string_view key) {
  const int size = keys.size(key, head_size, head_size);
  keys.require_multiple(key, size, 2);
  return size;
}

Rope load_rope(Loader& loader, int rotary_size, const RopeStyle& style) {
  if (rotary_size == 0) return {};
  const Keys& keys = loader.keys();
  const int pairs = rotary_size / 2;
  const std::string name = "rope_freqs.weight";
  const std::vector<float> divisors =
      style.takes_divisors && loader.has(name) ? loader.host_floats(name, {pairs}) : std::vector(pairs, 1.0F);
  Rope rope = {plain_frequencies(keys, rotary_size, style.base_key)};
  for (int pair = 0; pair < pairs; ++pair) rope.frequencies[pair] /= divisors[pair];

  const auto scaling = keys.get<std::string>("rope.scaling.type", "linear");
  if (scaling == "linear") {
    for (float& frequency : rope.frequencies) frequency /= scaling_factor(keys);
  } else if (scaling == "yarn") {
    apply_yarn(keys, style, rope);
  } else if (scaling != "none") {
    keys.refuse("rope.scaling.type", printable(scaling) + " rope scaling");
  }
  return rope;
}

const float* load_head_norm(Loader& loader, const std::string& name, int head_size, const Rope& rope) {
  std::vector<float> weights = loader.host_floats(name, {head_size});
  for (size_t i = 0; i < 2 * rope.frequencies.size(); ++i) weights[i] *= rope.gain;
  return loader.upload(weights);
}

}  // namespace moraine::models
