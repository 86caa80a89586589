#pragma once

#include <vector>

#include "models/loader.h"

namespace moraine::models {

/// Rotary positions, with the file's scaling for long contexts.
struct Rotation {
  std::vector<float> frequencies;  ///< Of each pair of values.
  float gain = 1;                  ///< YaRN also lengthens what it rotates.
};

/// How many of a head's values rotate.
int rotary_size_of(const Keys& keys, int head_size);
Rotation load_rotation(Loader& loader, int rotary_size, std::string_view base_key = "rope.freq_base");
/// With the rotation's gain on the values that rotate, since nothing but the rotation follows the norm.
const float* load_head_norm(Loader& loader, const std::string& name, int head_size, const Rotation& rotation);

}  // namespace moraine::models
