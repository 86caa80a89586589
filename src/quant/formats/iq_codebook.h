#pragma once

// Blocks of 256 values that come from a codebook, 8 at a time: an octet. An octet is put together in the nibbles of one
// word, with values i and i + 4 in byte i. A nibble's low bits are the codebook's level, and the bit above is a sign.

#include "quant/formats/codebooks.h"
#include "quant/formats/format.h"

namespace moraine::quant {

/// Moves the low 7 bits to bit `to` of their values' nibbles.
template <class Word>
MORAINE_SHARED Word spread_seven(Word bits, unsigned to) {
  return (bits & 0x7fU) * (0x00204081U << to) & 0x11111111U << to;
}

template <class Word>
MORAINE_SHARED Word eight_signs(Word bits, unsigned to) {
  return spread_seven(bits, to) | (bits & 0x80U) << (21 + to);
}

/// The eighth sign makes their number even. The product adds up all the nibbles in the last one.
template <class Word>
MORAINE_SHARED Word seven_signs(Word bits, unsigned to) {
  const Word seven = spread_seven(bits, to);
  return seven | (seven * 0x11111111U & 0x10000000U << to);
}

template <class Levels, class Word, class Out>
MORAINE_SHARED void set_octet(Out& out, int octet, Word nibbles) {
  look_up_nibbles(Levels{}, nibbles, out.codes[2 * octet], out.codes[2 * octet + 1]);
}

/// The factor 2n + 1, with n in the low bits that `mask` names.
template <class Word>
MORAINE_SHARED Word odd_factor(Word bits, uint32_t mask) {
  return (bits & mask) << 1 | 1U;
}

using Iq1Levels = Levels<-7, 1, 9, 0, -9, -1, 7, 0>;  ///< In eighths: -1, 0 and 1, moved up or down by one.
using Iq2Levels = Levels<8, 25, 43, 0, -8, -25, -43, 0>;
using Iq3XxsLevels = Levels<4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62>;
using Iq3SLevels = Levels<1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15>;

/// Scale (2 bytes), then for each group 4 indices (4) and a word of 4 times 7 signs and a factor.
struct IQ2_XXS : Format<IQ2_XXS, Type::IQ2_XXS, 256, 66> {
  static constexpr int kLeastCode = -43, kMostCode = 43;
  static constexpr bool kHasCodebook = true;

  template <class Block, class Out>
  MORAINE_SHARED static void read(Block block, unsigned group, Out& out) {
    const auto words = block.template words<2>(2 + 8 * group);
    MORAINE_UNROLL
    for (int i = 0; i < 4; ++i) {
      const auto entry = block.look_up(kIq2XxsCodebook, words.at[0] >> 8 * i & 0xffU);
      set_octet<Iq2Levels>(out, i, entry | seven_signs(words.at[1] >> 7 * i, 2));
    }
    out.scale = low_half(block.u16(0)) * 0.125F * to_float(odd_factor(words.at[1] >> 28, 15));
  }
};

/// Scale (2), for each octet a 9-bit index and 7 signs (64), 4-bit factors of each 16 values (8).
struct IQ2_XS : Format<IQ2_XS, Type::IQ2_XS, 256, 74> {
  static constexpr int kLeastCode = -43, kMostCode = 43;
  static constexpr bool kHasCodebook = true;
  static constexpr bool kHasFactors = true;

  template <class Block, class Out>
  MORAINE_SHARED static void read(Block block, unsigned group, Out& out) {
    const auto words = block.template words<2>(2 + 8 * group);
    MORAINE_UNROLL
    for (int i = 0; i < 4; ++i) {
      const auto field = words.at[i / 2] >> 16 * (i % 2);
      set_octet<Iq2Levels>(out, i, block.look_up(kIq2XsCodebook, field & 0x1ffU) | seven_signs(field >> 9, 2));
    }
    const auto factors = block.u8(66 + group);
    out.factors[0] = odd_factor(factors, 15);
    out.factors[1] = odd_factor(factors >> 4, 15);
    out.scale = low_half(block.u16(0)) * 0.125F;
  }
};

/// Scale (2), the indices' low bytes (32), signs (32), the indices' two high bits (8), factors as in IQ2_XS (8).
struct IQ2_S : Format<IQ2_S, Type::IQ2_S, 256, 82> {
  static constexpr int kLeastCode = -43, kMostCode = 43;
  static constexpr bool kHasCodebook = true;
  static constexpr bool kHasFactors = true;

  template <class Block, class Out>
  MORAINE_SHARED static void read(Block block, unsigned group, Out& out) {
    const auto low = block.u32(2 + 4 * group);
    const auto signs = block.u32(34 + 4 * group);
    const auto high = block.u8(66 + group);
    MORAINE_UNROLL
    for (int i = 0; i < 4; ++i) {
      const auto entry = block.look_up(kIq2SCodebook, (low >> 8 * i & 0xffU) | (high << (8 - 2 * i) & 0x300U));
      set_octet<Iq2Levels>(out, i, entry | eight_signs(signs >> 8 * i, 2));
    }
    const auto factors = block.u8(74 + group);
    out.factors[0] = odd_factor(factors, 15);
    out.factors[1] = odd_factor(factors >> 4, 15);
    out.scale = low_half(block.u16(0)) * 0.125F;
  }
};

/// Scale (2), an index for each 4 values (64), for each group a word of 4 times 7 signs and a factor (32).
struct IQ3_XXS : Format<IQ3_XXS, Type::IQ3_XXS, 256, 98> {
  static constexpr int kLeastCode = -62, kMostCode = 62;
  static constexpr bool kHasCodebook = true;

  template <class Block, class Out>
  MORAINE_SHARED static void read(Block block, unsigned group, Out& out) {
    const auto indices = block.template words<2>(2 + 8 * group);
    const auto signs = block.u32(66 + 4 * group);
    const auto entry = [&](int k) { return block.look_up(kIq3XxsCodebook, indices.at[k / 4] >> 8 * (k % 4) & 0xffU); };
    MORAINE_UNROLL
    for (int i = 0; i < 4; ++i) {
      set_octet<Iq3XxsLevels>(out, i, entry(2 * i) | entry(2 * i + 1) << 4 | seven_signs(signs >> 7 * i, 3));
    }
    out.scale = low_half(block.u16(0)) * 0.25F * to_float(odd_factor(signs >> 28, 15));
  }
};

/// Scale (2), the low bytes of an index for each 4 values (64), their ninth bits (8), signs (32), 4-bit factors (4).
struct IQ3_S : Format<IQ3_S, Type::IQ3_S, 256, 110> {
  static constexpr int kLeastCode = -15, kMostCode = 15;
  static constexpr bool kHasCodebook = true;

  template <class Block, class Out>
  MORAINE_SHARED static void read(Block block, unsigned group, Out& out) {
    const auto low = block.template words<2>(2 + 8 * group);
    const auto high = block.u8(66 + group);
    const auto signs = block.u32(74 + 4 * group);
    const auto entry = [&](int k) {
      return block.look_up(kIq3SCodebook, (low.at[k / 4] >> 8 * (k % 4) & 0xffU) | (high << (8 - k) & 0x100U));
    };
    MORAINE_UNROLL
    for (int i = 0; i < 4; ++i) {
      set_octet<Iq3SLevels>(out, i, entry(2 * i) | entry(2 * i + 1) << 4 | eight_signs(signs >> 8 * i, 3));
    }
    out.scale = low_half(block.u16(0)) * to_float(odd_factor(block.u8(106 + group / 2) >> 4 * (group % 2), 15));
  }
};

/// Scale (2), the indices' low bytes (32), for each group their 4 times 3 high bits, a factor and one sign (16).
struct IQ1_S : Format<IQ1_S, Type::IQ1_S, 256, 50> {
  static constexpr int kLeastCode = -9, kMostCode = 9;
  static constexpr bool kHasCodebook = true;

  template <class Block, class Out>
  MORAINE_SHARED static void read(Block block, unsigned group, Out& out) {
    const auto low = block.u32(2 + 4 * group);
    const auto high = block.u16(34 + 2 * group);
    const auto signs = (high >> 15) * 0x44444444U;
    MORAINE_UNROLL
    for (int i = 0; i < 4; ++i) {
      const auto entry = block.look_up(kIq1Codebook, (low >> 8 * i & 0xffU) | move_bits(high, 3 * i, 7U, 8));
      set_octet<Iq1Levels>(out, i, entry | signs);
    }
    out.scale = low_half(block.u16(0)) * 0.125F * to_float(odd_factor(high >> 12, 7));
  }
};

/// The indices' low bytes (32), for each octet 3 high bits and a sign (16), then four 16-bit fields, each with four
/// 3-bit factors and a nibble of the scale.
struct IQ1_M : Format<IQ1_M, Type::IQ1_M, 256, 56> {
  static constexpr int kLeastCode = -9, kMostCode = 9;
  static constexpr bool kHasCodebook = true;
  static constexpr bool kHasFactors = true;

  template <class Block, class Out>
  MORAINE_SHARED static void read(Block block, unsigned group, Out& out) {
    const auto low = block.u32(4 * group);
    const auto high = block.u16(32 + 2 * group);
    MORAINE_UNROLL
    for (int i = 0; i < 4; ++i) {
      const auto entry = block.look_up(kIq1Codebook, (low >> 8 * i & 0xffU) | move_bits(high, 4 * i, 7U, 8));
      set_octet<Iq1Levels>(out, i, entry | (high >> (4 * i + 3) & 1U) * 0x44444444U);
    }
    const auto fields = block.template words<2>(48);
    const auto factors = (group < 4 ? fields.at[0] : fields.at[1]) >> (16 * (group / 2 % 2) + 6 * (group % 2));
    out.factors[0] = odd_factor(factors, 7);
    out.factors[1] = odd_factor(factors >> 3, 7);
    const auto nibbles = (fields.at[0] >> 12 & 0x000f000fU) | (fields.at[1] >> 4 & 0x0f000f00U);
    out.scale = low_half(nibbles | nibbles >> 12) * 0.125F;
  }
};

}  // namespace moraine::quant
