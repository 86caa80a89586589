#pragma once

// What the formats are written in: 32-bit words that hold four codes each. The CPU's vector kernels overload these
// functions for a word from each of 8 or 16 blocks.

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/portable.h"
#include "quant/half.h"

namespace moraine::quant {

template <int kCount>
struct Words {
  uint32_t at[kCount];
};

/// The word that begins `bits` % 32 bits into `low`.
MORAINE_SHARED uint32_t shift_bits_in(uint32_t low, uint32_t high, unsigned bits) {
#if defined(__CUDA_ARCH__)
  return __funnelshift_r(low, high, bits);
#elif MORAINE_ON_GPU
  return __builtin_amdgcn_alignbit(high, low, bits);
#else
  return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> bits % 32);
#endif
}

/// The word that begins `skew` % 4 bytes into `low`.
MORAINE_SHARED uint32_t shift_in(uint32_t low, uint32_t high, unsigned skew) {
  return shift_bits_in(low, high, 8 * skew);
}

/// On a GPU this may touch the rest of the first and the last aligned word, but nothing further.
template <int kCount, int kAlignment>
MORAINE_SHARED Words<kCount> load_words(const std::byte* from) {
  Words<kCount> words;
#if MORAINE_ON_GPU
  if constexpr (kAlignment == 16 && kCount % 4 == 0) {
    struct alignas(16) Aligned {
      Words<kCount> words;
    };
    const Aligned aligned = *reinterpret_cast<const Aligned*>(from);
    return aligned.words;
  }
  const uint32_t skew = kAlignment >= 4 ? 0 : reinterpret_cast<uintptr_t>(from) & 3;
  const auto* aligned = reinterpret_cast<const uint32_t*>(from - skew);
  uint32_t low = aligned[0];
  MORAINE_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const uint32_t high = i + 1 < kCount || skew != 0 ? aligned[i + 1] : 0;
    words.at[i] = kAlignment >= 4 ? low : shift_in(low, high, skew);
    low = high;
  }
#else
  __builtin_memcpy(words.at, from, sizeof(words.at));
#endif
  return words;
}

/// The fields of one block, by their offsets in bytes.
template <int kAlignment>
struct Block {
  const std::byte* data;

  template <int kCount>
  MORAINE_SHARED Words<kCount> words(unsigned offset) const {
    return load_words<kCount, kAlignment>(data + offset);
  }
  /// Words of which each gives only the words of codes with its own index, modulo `kCount`.
  template <int kCount>
  MORAINE_SHARED Words<kCount> plane(unsigned offset) const {
    return words<kCount>(offset);
  }
  MORAINE_SHARED uint32_t u32(unsigned offset) const { return words<1>(offset).at[0]; }
  MORAINE_SHARED uint32_t u16(unsigned offset) const {
#if MORAINE_ON_GPU
    return *reinterpret_cast<const uint16_t*>(data + offset);
#else
    return u8(offset) | u8(offset + 1) << 8;
#endif
  }
  MORAINE_SHARED uint32_t u8(unsigned offset) const { return static_cast<uint32_t>(data[offset]); }
  /// No index may depend on another entry.
  MORAINE_SHARED static uint32_t look_up(const uint32_t* codebook, uint32_t index) { return codebook[index]; }
};

/// One of the fields of `kBits`, 8 or 16, that fill `kWords` words at `offset`.
template <int kBits, int kWords, class AnyBlock>
MORAINE_SHARED auto field(AnyBlock block, unsigned offset, unsigned index) {
  return block.template words<kWords>(offset).at[index * kBits / 32] >> index * kBits % 32 & ((1U << kBits) - 1);
}

/// A word with a bit for each value of a group. Like `Block::plane`, its nibble i gives only word i of the codes.
template <class AnyBlock>
MORAINE_SHARED auto bit_plane(AnyBlock block, unsigned offset) {
  return block.u32(offset);
}

/// Moves each of the low four bits to bit `to` of a byte.
template <class Word>
MORAINE_SHARED Word spread_four(Word bits, unsigned to) {
  return (bits & 15U) * (0x00204081U << to) & 0x01010101U << to;
}

/// 0xff in each byte i for which bit i of a word's first or second nibble is set.
MORAINE_SHARED uint32_t byte_masks(uint32_t bits, unsigned nibble) {
  const uint32_t tops = (bits & 15U << 4 * nibble) * (0x10204080U >> 4 * nibble);
#if defined(__CUDA_ARCH__)
  uint32_t masks;  // A pick's top bit fills the byte with its sign.
  asm("prmt.b32 %0, %1, 0, 0xba98;" : "=r"(masks) : "r"(tops));
  return masks;
#else
  return (tops >> 7 & 0x01010101U) * 0xffU;
#endif
}

/// Of a word that holds a signed integer.
MORAINE_SHARED float to_float(uint32_t word) { return static_cast<float>(static_cast<int>(word)); }

/// One of a word's bytes, with its sign extended.
template <class Word>
MORAINE_SHARED Word signed_byte(Word word, unsigned index) {
#if MORAINE_ON_GPU
  return static_cast<int8_t>(word >> 8 * index);
#else
  return ((word ^ 0x80808080U) >> 8 * index & 0xffU) - 128U;
#endif
}

/// A half-precision number times one of a word's bytes, unsigned. Zero may get either sign.
template <class Float, class Word>
MORAINE_SHARED Float times_byte(Float half, Word word, unsigned index) {
#if defined(__CUDA_ARCH__)
  // Among the bits of 2^23 the byte is a float already, and the fma takes that number out again.
  return fmaf(half, same_bits<float>(__byte_perm(0x4b000000U, word, 0x3004U + index)), half * -0x1p23F);
#else
  return half * to_float(word >> 8 * index & 0xffU);
#endif
}

/// Of a word that holds a float's bits.
MORAINE_SHARED float as_float(uint32_t word) { return same_bits<float>(word); }

/// Of the half-precision number in a word's low 16 bits.
MORAINE_SHARED float low_half(uint32_t word) { return half_to_float(static_cast<uint16_t>(word)); }

/// One shift does for a caller that knows `from` when it is compiled, as the CPU's vector kernels do.
MORAINE_SHARED uint32_t move_bits(uint32_t word, unsigned from, uint32_t mask, unsigned to) {
  return (word >> from & mask) << to;
}

/// A function that gives word i of a plane after `move_bits`.
template <int kCount, class AnyBlock>
MORAINE_SHARED auto plane_bits(AnyBlock block, unsigned offset, unsigned from, uint32_t mask, unsigned to) {
  return [=, plane = block.template plane<kCount>(offset)](int i) { return move_bits(plane.at[i], from, mask, to); };
}

/// Takes `amount` from each of four bytes below 128. Going by way of 128 keeps a byte from borrowing from the next.
MORAINE_SHARED uint32_t subtract_bytes(uint32_t word, uint32_t amount) {
  return (word + (128 - amount) * 0x01010101U) ^ 0x80808080U;
}

/// Undoes that, in a way that lets a compiler drop both.
MORAINE_SHARED uint32_t add_bytes(uint32_t word, uint32_t amount) {
  return amount == 0 ? word : (word ^ 0x80808080U) - (128 - amount) * 0x01010101U;
}

#if defined(__CUDA_ARCH__)
/// `__byte_perm` for picks whose nibbles are below 8. That would clear their top bits for each call anew.
MORAINE_SHARED uint32_t permute(uint32_t low, uint32_t high, uint32_t picks) {
  uint32_t bytes;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(picks));
  return bytes;
}
#endif

/// Turns a word's 16 pairs of bits into four words of codes, each its pair less 1.
MORAINE_SHARED void spread_pairs(uint32_t pairs, uint32_t* codes) {
#if defined(__CUDA_ARCH__)
  MORAINE_UNROLL
  for (int i = 0; i < 2; ++i) {
    const uint32_t even = permute(0x020100ffU, 0, (pairs & 0x33333333U) >> 16 * i);
    const uint32_t odd = permute(0x020100ffU, 0, (pairs >> 2 & 0x33333333U) >> 16 * i);
    codes[2 * i] = __byte_perm(even, odd, 0x5140);
    codes[2 * i + 1] = __byte_perm(even, odd, 0x7362);
  }
#else
  MORAINE_UNROLL
  for (int i = 0; i < 4; ++i) {
    const uint32_t nibbles = (pairs >> 8 * i & 0xffU) * 0x1001U & 0x000f000fU;
    codes[i] = subtract_bytes(nibbles * 0x41U & 0x03030303U, 1);
  }
#endif
}

/// The 8 or 16 codes that a nibble can stand for.
template <int... kCodes>
struct Levels {
  /// Four of the codes as bytes.
  MORAINE_SHARED static constexpr uint32_t word(int index) {
    constexpr int codes[16] = {kCodes...};
    uint32_t bytes = 0;
    for (int i = 0; i < 4; ++i) bytes |= (codes[4 * index + i] & 0xffU) << 8 * i;
    return bytes;
  }
};

#if defined(__CUDA_ARCH__)
/// The codes of a word's eight nibbles, in their order.
template <int... kCodes>
MORAINE_SHARED Words<2> look_up_adjacent(Levels<kCodes...> /*levels*/, uint32_t nibbles) {
  using Table = Levels<kCodes...>;
  // The instruction's first operand must be a register. Adding an index that is always 0 keeps the constant in one,
  // where ptxas would otherwise load it anew before each use.
  const uint32_t first = Table::word(0) + threadIdx.z, third = Table::word(2) + threadIdx.z;
  constexpr uint32_t kSecond = Table::word(1), kFourth = Table::word(3);
  Words<2> codes;
  MORAINE_UNROLL
  for (int i = 0; i < 2; ++i) {
    const uint32_t picks = (sizeof...(kCodes) > 8 ? nibbles & 0x77777777U : nibbles) >> 16 * i;
    codes.at[i] = permute(first, kSecond, picks);
    if constexpr (sizeof...(kCodes) > 8) {
      codes.at[i] =
          permute(codes.at[i], permute(third, kFourth, picks), (0x32103210U | (nibbles >> 1 & 0x44444444U)) >> 16 * i);
    }
  }
  return codes;
}
#endif

/// Finds the codes of a word's four low nibbles and of its four high ones. With 8 codes, the nibbles are below 8.
template <int... kCodes>
MORAINE_SHARED void look_up_nibbles([[maybe_unused]] Levels<kCodes...> levels, uint32_t nibbles, uint32_t& low,
                                    uint32_t& high) {
  uint32_t codes[2] = {};
#if defined(__CUDA_ARCH__)
  const Words<2> adjacent = look_up_adjacent(levels, nibbles);
  codes[0] = __byte_perm(adjacent.at[0], adjacent.at[1], 0x6420);
  codes[1] = __byte_perm(adjacent.at[0], adjacent.at[1], 0x7531);
#elif MORAINE_ON_GPU
  using Table = Levels<kCodes...>;
  constexpr uint32_t kA = Table::word(0), kB = Table::word(1), kC = Table::word(2), kD = Table::word(3);
  MORAINE_UNROLL
  for (int i = 0; i < 2; ++i) {
    const uint32_t picks = nibbles >> 4 * i;
    codes[i] = __builtin_amdgcn_perm(kB, kA, picks & 0x07070707U);
    if constexpr (sizeof...(kCodes) > 8) {
      const uint32_t upper = __builtin_amdgcn_perm(kD, kC, picks & 0x07070707U);
      codes[i] = __builtin_amdgcn_perm(upper, codes[i], 0x03020100U | (picks >> 1 & 0x04040404U));
    }
  }
#else
  // By byte: the code of its low nibble, and 32 bits further up that of its high one.
  static constexpr auto kPairs = [] {
    constexpr int kTable[16] = {kCodes...};
    std::array<uint64_t, 256> pairs{};
    for (int byte = 0; byte < 256; ++byte)
      pairs[byte] = (kTable[byte % 16] & 0xffU) | uint64_t{kTable[byte / 16] & 0xffU} << 32;
    return pairs;
  }();
  uint64_t both = 0;
  for (int i = 0; i < 4; ++i) both |= kPairs[nibbles >> 8 * i & 0xff] << 8 * i;
  codes[0] = static_cast<uint32_t>(both);
  codes[1] = both >> 32;
#endif
  low = codes[0];
  high = codes[1];
}

}  // namespace moraine::quant
