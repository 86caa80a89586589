#pragma once

// From any stored type to floats, on any processor.

#include <cmath>
#include <cstddef>

#include "quant/formats.h"
#include "quant/half.h"

namespace moraine::quant {

template <class Format>
MORAINE_SHARED void decode_group(const std::byte* blocks, size_t index, float* to) {
  const Group group =
      Format::unpack(blocks + index / Format::kBlockGroups * Format::kBlockBytes, index % Format::kBlockGroups);
  constexpr int kHalf = kGroupValues / 2;
  int8_t codes[2][kHalf];
  __builtin_memcpy(codes, group.codes, sizeof(codes));
  MORAINE_UNROLL
  for (int half = 0; half < 2; ++half) {
    const float scale = (Format::kHasTwoScales && half == 1 ? group.high_scale : group.scale) * group.factors[half];
    const float offset = group.offset * group.offset_factors[half];
    MORAINE_UNROLL
    for (int i = 0; i < kHalf; ++i)
      to[half * kHalf + i] = Format::kHasOffset ? scale * codes[half][i] + offset : scale * codes[half][i];
  }
}

/// Moved into a half-precision number, the bits mean 2^-8 of their value.
MORAINE_SHARED float e4m3_to_float(uint32_t bits) {
  if ((bits & 0x7fU) == 0x7fU) return NAN;
  return 256 * half_to_float((bits & 0x80U) << 8 | (bits & 0x7fU) << 7);
}

/// Sets `to[i]` to stored value i, from `first` to `end`. For a type with blocks, both lie on the edges of groups. On a
/// GPU, `from` must be aligned like a tensor.
MORAINE_SHARED void decode_range(Type type, const std::byte* from, size_t first, size_t end, float* to) {
  const auto fill = [&](auto value) {
    for (size_t i = first; i < end; ++i) to[i] = value(i);
  };
  const auto byte = [&](size_t index) { return static_cast<uint32_t>(from[index]); };
  switch (type) {
    case Type::F32:
      return fill([&](size_t i) { return as_float(Block<4>{from + 4 * i}.u32(0)); });
    case Type::F16:
      return fill([&](size_t i) { return half_to_float(Block<2>{from + 2 * i}.u16(0)); });
    case Type::BF16:
      return fill([&](size_t i) { return bf16_to_float(Block<2>{from + 2 * i}.u16(0)); });
    case Type::F8_E4M3:
      return fill([&](size_t i) { return e4m3_to_float(byte(i)); });
    case Type::MXFP8:  // Exponent (1 byte), 8-bit floats (32).
      return fill([&](size_t i) {
        const size_t block = i / kGroupValues * (1 + kGroupValues);
        const uint32_t exponent = byte(block);
        return as_float(exponent == 0 ? 1U << 22 : exponent << 23) * e4m3_to_float(byte(block + 1 + i % kGroupValues));
      });
    default:
      return dispatch(type, [&]<class Format>(Format) {
        for (size_t i = first; i < end; i += kGroupValues) decode_group<Format>(from, i / kGroupValues, to + i);
      });
  }
}

}  // namespace moraine::quant
