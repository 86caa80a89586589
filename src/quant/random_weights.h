#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "quant/block_scales.h"
#include "quant/convert.h"
#include "quant/type.h"

namespace moraine::quant {

/// The root mean square of random blocks whose scales are 1.
inline float typical_weight(Type type) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): tests must repeat.
  std::vector<float> values(2048);
  std::vector<std::byte> blocks(size_of(type, values.size()));
  for (std::byte& byte : blocks) byte = static_cast<std::byte>(random());
  for (size_t start = 0; start < blocks.size(); start += info(type).block_bytes) {
    set_block_scales(type, &blocks[start], 1, 1);
  }
  decode(type, blocks.data(), values);
  float squares = 0;
  for (const float value : values) squares += value * value;
  return std::sqrt(squares / static_cast<float>(values.size()));
}

/// `out` rows of `in` finite weights that keep a random input's size, roughly. Every code occurs, and scales have
/// either sign where they can.
inline std::vector<std::byte> random_weights(Type type, int in, int out, uint32_t seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  const float range = std::sqrt(3.0F / static_cast<float>(in));
  std::vector<std::byte> weights(size_of(type, static_cast<size_t>(in) * out));
  if (is_float(type)) {
    std::vector<float> values(static_cast<size_t>(in) * out);
    for (float& value : values) value = range * uniform(random);
    encode(type, values, weights.data());
    return weights;
  }

  for (std::byte& byte : weights) byte = static_cast<std::byte>(random());
  const float scale = range / typical_weight(type);
  for (size_t start = 0; start < weights.size(); start += info(type).block_bytes) {
    const float offset = scale * uniform(random);
    set_block_scales(type, &weights[start], scale * uniform(random), offset);
  }
  return weights;
}

}  // namespace moraine::quant
