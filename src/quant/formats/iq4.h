#pragma once

// Formats whose nibbles stand for 16 unevenly spaced levels. Values i and i + 16 of a group share byte i.

#include "quant/formats/format.h"

namespace moraine::quant {

template <class Block, class Out>
MORAINE_SHARED void read_iq4_codes(Block block, unsigned offset, Out& out) {
  using Iq4Levels = Levels<-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113>;
  const auto nibbles = block.template plane<4>(offset);
  MORAINE_UNROLL
  for (int i = 0; i < 4; ++i) look_up_nibbles(Iq4Levels{}, nibbles.at[i], out.codes[i], out.codes[i + 4]);
}

/// Scale (2 bytes), nibbles (16).
struct IQ4_NL : Format<IQ4_NL, Type::IQ4_NL, 32, 18> {
  static constexpr int kLeastCode = -127, kMostCode = 113;
  static constexpr bool kIsPlanar = true;

  template <class Block, class Out>
  MORAINE_SHARED static void read(Block block, unsigned /*group*/, Out& out) {
    read_iq4_codes(block, 2, out);
    out.scale = low_half(block.u16(0));
  }
};

/// Scale (2), the groups' factors as high bits (2) and low nibbles (4), nibbles (128).
struct IQ4_XS : Format<IQ4_XS, Type::IQ4_XS, 256, 136> {
  static constexpr int kLeastCode = -127, kMostCode = 113;
  static constexpr bool kIsPlanar = true;

  template <class Block, class Out>
  MORAINE_SHARED static void read(Block block, unsigned group, Out& out) {
    read_iq4_codes(block, 8 + 16 * group, out);
    const auto head = block.template words<2>(0);
    const auto factor = (head.at[1] >> 4 * group & 15U) | (head.at[0] >> (16 + 2 * group) & 3U) << 4;
    out.scale = low_half(head.at[0]) * to_float(factor - 32U);
  }
};

}  // namespace moraine::quant
