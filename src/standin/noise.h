#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "quant/type.h"
#include "standin/random.h"

namespace moraine::standin {

/// Random weights of any type. A quantised block is random bytes with a chosen scale, so that no encoder is needed and
/// every code occurs.
class Noise {
 public:
  /// Only a float type can have a mean other than 0.
  Noise(quant::Type type, float mean, float deviation);

  /// `blocks` is a whole number of them.
  void fill(std::span<std::byte> blocks, Random random) const;

 private:
  static constexpr size_t kScales = 256;

  /// A byte of the block that holds bits of its scale, and those bits for each of the scales to choose from.
  struct ScaleByte {
    size_t position;
    std::byte other_bits;
    std::array<std::byte, kScales> choices;
  };

  void choose_scales(float typical, float offset);
  void fill_floats(std::span<std::byte> to, Random& random) const;

  quant::Type type_;
  float mean_;
  float deviation_;
  std::vector<ScaleByte> scale_bytes_;
};

}  // namespace moraine::standin
