#pragma once

// Blocks of 256 evenly spaced values with small integer scales under one half-precision scale. Codes are kept in
// planes of 32 bytes: byte i holds some bits of value i of several groups.

#include "quant/formats/format.h"

namespace moraine::quant {

/// Factors of each 16 values (16 bytes; the low nibble for the scale, the high one for the minimum), 2-bit planes (64),
/// scale (2), minimum (2).
struct Q2_K : Format<Q2_K, Type::Q2_K, 256, 84> {
  static constexpr int kLeastCode = 0, kMostCode = 3;
  static constexpr bool kHasOffset = true;
  static constexpr bool kHasFactors = true;
  static constexpr bool kIsPlanar = true;

  template <class Block, class Out>
  MORAINE_SHARED static void read(Block block, unsigned group, Out& out) {
    const auto plane = block.template plane<8>(16 + 32 * (group / 4));
    MORAINE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) out.codes[i] = plane.at[i] >> 2 * (group % 4) & 0x03030303U;
    const auto factors = block.u16(2 * group);
    MORAINE_UNROLL
    for (int half = 0; half < 2; ++half) {
      out.factors[half] = factors >> 8 * half & 15U;
      out.offset_factors[half] = factors >> (8 * half + 4) & 15U;
    }
    out.scale = low_half(block.u32(80));
    out.offset = -low_half(block.u32(80) >> 16);
  }
};

/// Plane of third bits (32), 2-bit planes (64), the factors' low nibbles (8) and high bits (4), scale (2).
struct Q3_K : Format<Q3_K, Type::Q3_K, 256, 110> {
  static constexpr int kLeastCode = -4, kMostCode = 3, kExcess = 4;
  static constexpr bool kHasFactors = true;
  static constexpr bool kIsPlanar = true;

  template <class Block, class Out>
  MORAINE_SHARED static void read(Block block, unsigned group, Out& out) {
    const auto high = block.template plane<8>(0);
    const auto low = block.template plane<8>(32 + 32 * (group / 4));
    MORAINE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) {
      const auto codes = (low.at[i] >> 2 * (group % 4) & 0x03030303U) | move_bits(high.at[i], group, 0x01010101U, 2);
      out.codes[i] = subtract_bytes(codes, kExcess);
    }
    const auto factors = (block.u16(96 + 2 * (group % 4)) >> 4 * (group / 4) & 0x0f0fU) |
                         (block.u16(104 + 2 * (group % 2)) >> 2 * (group / 2) & 0x0303U) << 4;
    out.factors[0] = (factors & 0xffU) - 32U;
    out.factors[1] = (factors >> 8) - 32U;
    out.scale = low_half(block.u16(108));
  }
};

/// The 16 bytes that start Q4_K and Q5_K: scale, minimum, and a 6-bit factor of each for every group. The first four
/// groups' factors take a byte each; the others' take a nibble and the two bits that those bytes have left.
template <class Block, class Out>
MORAINE_SHARED void read_scale_and_minimum(Block block, unsigned group, Out& out) {
  const auto head = block.template words<4>(0);
  const auto factors = [&](auto bytes, auto nibbles) {
    return group < 4 ? bytes & 0x3f3f3f3fU : (nibbles & 0x0f0f0f0fU) | (bytes >> 2 & 0x30303030U);
  };
  out.scale = times_byte(low_half(head.at[0]), factors(head.at[1], head.at[3]), group % 4);
  out.offset = times_byte(-low_half(head.at[0] >> 16), factors(head.at[2], head.at[3] >> 4), group % 4);
}

/// Scales and minimums (16), 4-bit planes (128).
struct Q4_K : Format<Q4_K, Type::Q4_K, 256, 144> {
  static constexpr int kLeastCode = 0, kMostCode = 15;
  static constexpr bool kHasOffset = true;
  static constexpr bool kIsPlanar = true;

  template <class Block, class Out>
  MORAINE_SHARED static void read(Block block, unsigned group, Out& out) {
    const auto plane = block.template plane<8>(16 + 32 * (group / 2));
    MORAINE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) out.codes[i] = plane.at[i] >> 4 * (group % 2) & 0x0f0f0f0fU;
    read_scale_and_minimum(block, group, out);
  }
};

/// Scales and minimums (16), plane of fifth bits (32), 4-bit planes (128).
struct Q5_K : Format<Q5_K, Type::Q5_K, 256, 176> {
  static constexpr int kLeastCode = 0, kMostCode = 31;
  static constexpr bool kHasOffset = true;
  static constexpr bool kIsPlanar = true;

  template <class Block, class Out>
  MORAINE_SHARED static void read(Block block, unsigned group, Out& out) {
    const auto high = block.template plane<8>(16);
    const auto low = block.template plane<8>(48 + 32 * (group / 2));
    MORAINE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) {
      out.codes[i] = (low.at[i] >> 4 * (group % 2) & 0x0f0f0f0fU) | move_bits(high.at[i], group, 0x01010101U, 4);
    }
    read_scale_and_minimum(block, group, out);
  }
};

/// 4-bit planes (128), 2-bit planes (64), signed factors of each 16 values (16), scale (2).
struct Q6_K : Format<Q6_K, Type::Q6_K, 256, 210> {
  static constexpr int kLeastCode = -32, kMostCode = 31, kExcess = 32;
  static constexpr bool kHasFactors = true;
  static constexpr bool kIsPlanar = true;

  template <class Block, class Out>
  MORAINE_SHARED static void read(Block block, unsigned group, Out& out) {
    const auto low = plane_bits<8>(block, 64 * (group / 4) + 32 * (group % 2), 4 * (group / 2 % 2), 0x0f0f0f0fU, 0);
    const auto high = plane_bits<8>(block, 128 + 32 * (group / 4), 2 * (group % 4), 0x03030303U, 4);
    MORAINE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) out.codes[i] = subtract_bytes(low(i) | high(i), kExcess);
    const auto factors = block.u16(192 + 2 * group);
    out.factors[0] = signed_byte(factors, 0);
    out.factors[1] = signed_byte(factors, 1);
    out.scale = low_half(block.u16(208));
  }
};

}  // namespace moraine::quant
