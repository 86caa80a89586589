#pragma once

#include <vector>

#include "models/loader.h"

namespace moraine::models {

/// RoPE, with the file's scaling for long contexts.
struct Rope {
  std::vector<float> frequencies;  ///< Of each pair of values.
  float gain = 1;                  ///< YaRN's factor on the rotated values.
};

struct RopeStyle {
  std::string_view base_key = "rope.freq_base";
  bool takes_divisors = true;  ///< Those of the tensor `rope_freqs`, if there is one.
  bool rounds_ramp = true;     ///< Whether YaRN's ramp begins and ends at whole pairs.
};

/// How many of a head's values rotate.
int rotary_size_of(const Keys& keys, int head_size, std::string_view key = "rope.dimension_count");
std::vector<float> plain_frequencies(const Keys& keys, int rotary_size, std::string_view base_key);
/// Slows the pairs that turn less than once in the original context by the whole factor, those that turn 32 times or
/// more not at all, and those between in proportion. A file may set other numbers of turns.
void slow_by_yarn(const Keys& keys, const RopeStyle& style, std::vector<float>& frequencies);
Rope load_rope(Loader& loader, int rotary_size, const RopeStyle& style = {});
/// Loads a head's norm weights, with YaRN's gain folded into those of the rotated values.
const float* load_head_norm(Loader& loader, const std::string& name, int head_size, const Rope& rope);

}  // namespace moraine::models
