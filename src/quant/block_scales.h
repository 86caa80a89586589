#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "quant/half.h"
#include "quant/type.h"

namespace moraine::quant {

/// The power of two nearest to a magnitude, as the MX formats store it.
inline std::byte exponent_byte(float scale) {
  return static_cast<std::byte>(std::clamp(std::round(std::log2(std::abs(scale))) + 127, 0.0F, 254.0F));
}

/// The 8-bit float nearest to a magnitude.
inline std::byte e4m3_byte(float scale) {
  return static_cast<std::byte>(std::min((float_to_half(std::abs(scale) / 256) + 64) >> 7, 0x7e));
}

/// Sets a block's scale, as nearly as the format can, and where the format has one, its offset or minimum. A block of
/// any other bytes is then finite.
inline void set_block_scales(Type type, std::byte* block, float scale, float offset) {
  const uint16_t halves[2] = {float_to_half(scale), float_to_half(offset)};
  const int bytes = info(type).block_bytes;
  if (type == Type::MXFP4) {
    block[0] = exponent_byte(scale);
  } else if (type == Type::MXFP8) {
    block[0] = exponent_byte(scale);
    for (int i = 1; i < bytes; ++i) block[i] &= std::byte{0xbf};  // Leaves codes below 2, and so no NaN.
  } else if (type == Type::NVFP4) {
    // Equal scales would hide a mix-up of the four.
    for (int i = 0; i < 4; ++i) block[i] = e4m3_byte(scale * (0.625F + 0.25F * static_cast<float>(i)));
  } else if (type == Type::IQ1_M) {
    for (int i = 0; i < 4; ++i) {
      std::byte& field = block[49 + 2 * i];
      field = (field & std::byte{0x0f}) | static_cast<std::byte>(halves[0] >> 4 * i << 4);
    }
  } else if (type == Type::Q2_K) {
    std::memcpy(block + bytes - 4, halves, 4);
  } else if (type == Type::Q3_K || type == Type::Q6_K) {
    std::memcpy(block + bytes - 2, halves, 2);
  } else {
    const bool has_offset = type == Type::Q4_1 || type == Type::Q5_1 || type == Type::Q4_K || type == Type::Q5_K;
    std::memcpy(block, halves, has_offset ? 4 : 2);
  }
}

}  // namespace moraine::quant
