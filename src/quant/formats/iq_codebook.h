#pragma once

// Blocks of 256 values that come from a codebook, 8 at a time: an octet. An octet is put together in the nibbles of one
// word, with values i and i + 4 in byte i. A nibble's low bits are the codebook's level, and the bit above is a sign.

#include "quant/formats/codebooks.h"
#include "quant/formats/format.h"

namespace moraine::quant {

/// The base of such a format's description, which adds:
///
///     Levels                          what the nibbles stand for
///     codebook()
///     octet(block, group, index)      the nibbles of one of a group's four octets
///     read_scale(block, group, out)   which fills in all of a `Group` but its codes
template <class Description, Type kFormatType, int kBytes>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): descriptions are made as aggregates.
struct CodebookFormat : Format<Description, kFormatType, 256, kBytes> {
  static constexpr bool kHasCodebook = true;

  template <class Block, class Out>
  MORAINE_SHARED static void read(Block block, unsigned group, Out& out) {
    MORAINE_UNROLL
    for (unsigned i = 0; i < 4; ++i) {
      look_up_nibbles(typename Description::Levels{}, Description::octet(block, group, i), out.codes[2 * i],
                      out.codes[2 * i + 1]);
    }
    Description::read_scale(block, group, out);
  }
};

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

/// The factor 2n + 1, with n in the low bits that `mask` names.
template <class Word>
MORAINE_SHARED Word odd_factor(Word bits, uint32_t mask) {
  return (bits & mask) << 1 | 1U;
}

/// IQ2_XS and IQ2_S have a 4-bit factor for each 16 values, from byte `offset` on.
template <class Block, class Out>
MORAINE_SHARED void read_iq2_factors(Block block, unsigned offset, unsigned group, Out& out) {
  const auto factors = block.u8(offset + group);
  out.factors[0] = odd_factor(factors, 15);
  out.factors[1] = odd_factor(factors >> 4, 15);
  out.scale = low_half(block.u16(0)) * 0.125F;
}

using Iq1Levels = Levels<-7, 1, 9, 0, -9, -1, 7, 0>;  ///< In eighths: -1, 0 and 1, moved up or down by one.
using Iq2Levels = Levels<8, 25, 43, 0, -8, -25, -43, 0>;

/// Scale (2 bytes), then for each group 4 indices (4) and a word of 4 times 7 signs and a factor.
struct IQ2_XXS : CodebookFormat<IQ2_XXS, Type::IQ2_XXS, 66> {
  static constexpr int kLeastCode = -43, kMostCode = 43;
  using Levels = Iq2Levels;
  MORAINE_SHARED static constexpr const auto& codebook() { return kIq2XxsCodebook; }

  template <class Block>
  MORAINE_SHARED static auto signs_of(Block block, unsigned group) {
    return block.template words<2>(2 + 8 * group).at[1];
  }
  template <class Block>
  MORAINE_SHARED static auto octet(Block block, unsigned group, unsigned i) {
    return block.look_up(codebook(), field<8, 2>(block, 2 + 8 * group, i)) |
           seven_signs(signs_of(block, group) >> 7 * i, 2);
  }
  template <class Block, class Out>
  MORAINE_SHARED static void read_scale(Block block, unsigned group, Out& out) {
    out.scale = low_half(block.u16(0)) * 0.125F * to_float(odd_factor(signs_of(block, group) >> 28, 15));
  }
};

/// Scale (2), for each octet a 9-bit index and 7 signs (64), 4-bit factors of each 16 values (8).
struct IQ2_XS : CodebookFormat<IQ2_XS, Type::IQ2_XS, 74> {
  static constexpr int kLeastCode = -43, kMostCode = 43;
  static constexpr bool kHasFactors = true;
  using Levels = Iq2Levels;
  MORAINE_SHARED static constexpr const auto& codebook() { return kIq2XsCodebook; }

  template <class Block>
  MORAINE_SHARED static auto octet(Block block, unsigned group, unsigned i) {
    const auto bits = field<16, 2>(block, 2 + 8 * group, i);
    return block.look_up(codebook(), bits & 0x1ffU) | seven_signs(bits >> 9, 2);
  }
  template <class Block, class Out>
  MORAINE_SHARED static void read_scale(Block block, unsigned group, Out& out) {
    read_iq2_factors(block, 66, group, out);
  }
};

/// Scale (2), the indices' low bytes (32), signs (32), the indices' two high bits (8), factors as in IQ2_XS (8).
struct IQ2_S : CodebookFormat<IQ2_S, Type::IQ2_S, 82> {
  static constexpr int kLeastCode = -43, kMostCode = 43;
  static constexpr bool kHasFactors = true;
  using Levels = Iq2Levels;
  MORAINE_SHARED static constexpr const auto& codebook() { return kIq2SCodebook; }

  template <class Block>
  MORAINE_SHARED static auto octet(Block block, unsigned group, unsigned i) {
    const auto index = field<8, 1>(block, 2 + 4 * group, i) | (block.u8(66 + group) << (8 - 2 * i) & 0x300U);
    return block.look_up(codebook(), index) | eight_signs(field<8, 1>(block, 34 + 4 * group, i), 2);
  }
  template <class Block, class Out>
  MORAINE_SHARED static void read_scale(Block block, unsigned group, Out& out) {
    read_iq2_factors(block, 74, group, out);
  }
};

/// Scale (2), an index for each 4 values (64), for each group a word of 4 times 7 signs and a factor (32).
struct IQ3_XXS : CodebookFormat<IQ3_XXS, Type::IQ3_XXS, 98> {
  static constexpr int kLeastCode = -62, kMostCode = 62;
  using Levels = quant::Levels<4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62>;
  MORAINE_SHARED static constexpr const auto& codebook() { return kIq3XxsCodebook; }

  template <class Block>
  MORAINE_SHARED static auto octet(Block block, unsigned group, unsigned i) {
    const auto first = block.look_up(codebook(), field<8, 2>(block, 2 + 8 * group, 2 * i));
    const auto second = block.look_up(codebook(), field<8, 2>(block, 2 + 8 * group, 2 * i + 1));
    return first | second << 4 | seven_signs(block.u32(66 + 4 * group) >> 7 * i, 3);
  }
  template <class Block, class Out>
  MORAINE_SHARED static void read_scale(Block block, unsigned group, Out& out) {
    out.scale = low_half(block.u16(0)) * 0.25F * to_float(odd_factor(block.u32(66 + 4 * group) >> 28, 15));
  }
};

/// Scale (2), the low bytes of an index for each 4 values (64), their ninth bits (8), signs (32), 4-bit factors (4).
struct IQ3_S : CodebookFormat<IQ3_S, Type::IQ3_S, 110> {
  static constexpr int kLeastCode = -15, kMostCode = 15;
  using Levels = quant::Levels<1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15>;
  MORAINE_SHARED static constexpr const auto& codebook() { return kIq3SCodebook; }

  template <class Block>
  MORAINE_SHARED static auto entry(Block block, unsigned group, unsigned word) {
    const auto high = block.u8(66 + group) << (8 - word) & 0x100U;
    return block.look_up(codebook(), field<8, 2>(block, 2 + 8 * group, word) | high);
  }
  template <class Block>
  MORAINE_SHARED static auto octet(Block block, unsigned group, unsigned i) {
    const auto first = entry(block, group, 2 * i), second = entry(block, group, 2 * i + 1);
    return first | second << 4 | eight_signs(field<8, 1>(block, 74 + 4 * group, i), 3);
  }
  /// The levels are the odd numbers, so flipping all bits but the lowest negates one.
  template <class Block>
  MORAINE_SHARED static Words<2> word_of_each_half(Block block, unsigned group, unsigned word) {
    Words<2> codes;
    MORAINE_UNROLL
    for (unsigned half = 0; half < 2; ++half) {
      const uint32_t signs = byte_masks(field<8, 1>(block, 74 + 4 * group, 2 * half + word / 2), word % 2);
      codes.at[half] = (2 * entry(block, group, word + 4 * half) + 0x01010101U) ^ (signs & 0xfefefefeU);
    }
    return codes;
  }
  template <class Block, class Out>
  MORAINE_SHARED static void read_scale(Block block, unsigned group, Out& out) {
    out.scale = low_half(block.u16(0)) * to_float(odd_factor(block.u8(106 + group / 2) >> 4 * (group % 2), 15));
  }
};

/// Scale (2), the indices' low bytes (32), for each group their 4 times 3 high bits, a factor and one sign (16).
struct IQ1_S : CodebookFormat<IQ1_S, Type::IQ1_S, 50> {
  static constexpr int kLeastCode = -9, kMostCode = 9;
  using Levels = Iq1Levels;
  MORAINE_SHARED static constexpr const auto& codebook() { return kIq1Codebook; }

  template <class Block>
  MORAINE_SHARED static auto octet(Block block, unsigned group, unsigned i) {
    const auto high = block.u16(34 + 2 * group);
    const auto index = field<8, 1>(block, 2 + 4 * group, i) | move_bits(high, 3 * i, 7U, 8);
    return block.look_up(codebook(), index) | (high >> 15) * 0x44444444U;
  }
  template <class Block, class Out>
  MORAINE_SHARED static void read_scale(Block block, unsigned group, Out& out) {
    out.scale = low_half(block.u16(0)) * 0.125F * to_float(odd_factor(block.u16(34 + 2 * group) >> 12, 7));
  }
};

/// The indices' low bytes (32), for each octet 3 high bits and a sign (16), then four 16-bit fields, each with four
/// 3-bit factors and a nibble of the scale.
struct IQ1_M : CodebookFormat<IQ1_M, Type::IQ1_M, 56> {
  static constexpr int kLeastCode = -9, kMostCode = 9;
  static constexpr bool kHasFactors = true;
  using Levels = Iq1Levels;
  MORAINE_SHARED static constexpr const auto& codebook() { return kIq1Codebook; }

  template <class Block>
  MORAINE_SHARED static auto octet(Block block, unsigned group, unsigned i) {
    const auto high = block.u16(32 + 2 * group);
    const auto index = field<8, 1>(block, 4 * group, i) | move_bits(high, 4 * i, 7U, 8);
    return block.look_up(codebook(), index) | (high >> (4 * i + 3) & 1U) * 0x44444444U;
  }
  template <class Block, class Out>
  MORAINE_SHARED static void read_scale(Block block, unsigned group, Out& out) {
    const auto fields = block.template words<2>(48);
    const auto factors = (group < 4 ? fields.at[0] : fields.at[1]) >> (16 * (group / 2 % 2) + 6 * (group % 2));
    out.factors[0] = odd_factor(factors, 7);
    out.factors[1] = odd_factor(factors >> 3, 7);
    const auto nibbles = (fields.at[0] >> 12 & 0x000f000fU) | (fields.at[1] >> 4 & 0x0f000f00U);
    out.scale = low_half(nibbles | nibbles >> 12) * 0.125F;
  }
};

}  // namespace moraine::quant
