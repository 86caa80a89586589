#pragma once

// One group of quant/arithmetic.h by one thread, in as few instructions as give its bits.

#include <type_traits>

#include "compute/gpu/vendor/overlap.h"
#include "compute/gpu/vendor/registers.h"
#include "compute/tensors.h"
#include "quant/formats.h"

namespace moraine::gpu {

/// Putting pairs of bits in their order takes longer than multiplying them. So each word takes one pair from each of
/// four bytes, and the activations, which serve several rows, are put in that order instead. Shifts to the left are
/// the cheaper ones, and leave a pair as 32 * (code + 1).
template <class Format>
inline constexpr bool kIsTransposed = std::is_same_v<Format, quant::Q2_0>;

/// Likewise, CUDA looks up the codes of adjacent nibbles together, and these formats give a byte's two nibbles to words
/// so far apart. Each such pair of words stays interleaved, byte by byte. It is 0 where nothing is.
template <class Format>
MORAINE_SHARED constexpr int interleaved_distance() {
  using enum quant::Type;
  if (!kLooksUpAdjacent || Format::kType == IQ3_S) return 0;
  if (Format::kHasCodebook) return 1;
  return Format::kType == IQ4_NL || Format::kType == IQ4_XS || Format::kType == MXFP4 ? 4 : 0;
}

/// What a format reads into, to leave its words interleaved.
struct InterleavedGroup : quant::Group {
  struct Word {
    uint32_t bytes;
  };
  Word codes[quant::kGroupWords];
};

MORAINE_DEVICE void interleave(uint32_t& first, uint32_t& second) {
  const uint32_t low = first;
  first = pick_bytes(low, second, 0x5140);
  second = pick_bytes(low, second, 0x7362);
}

template <class Levels>
MORAINE_DEVICE void look_up_nibbles(Levels levels, uint32_t nibbles, InterleavedGroup::Word& first,
                                    InterleavedGroup::Word& second) {
#if defined(__CUDA_ARCH__)
  const quant::Words<2> codes = quant::look_up_adjacent(levels, nibbles);
  first = {codes.at[0]};
  second = {codes.at[1]};
#else
  quant::look_up_nibbles(levels, nibbles, first.bytes, second.bytes);
  interleave(first.bytes, second.bytes);
#endif
}

/// By how much the codes of `unpack_raised` exceed what its scale multiplies.
template <class Format>
inline constexpr int kRaise = kIsTransposed<Format> ? 32 : Format::kExcess;

/// Word i gets byte i of each word.
MORAINE_DEVICE Bytes16 transpose_bytes(Bytes16 words) {
  const uint32_t low[] = {pick_bytes(words[0], words[1], 0x5140), pick_bytes(words[2], words[3], 0x5140)};
  const uint32_t high[] = {pick_bytes(words[0], words[1], 0x7362), pick_bytes(words[2], words[3], 0x7362)};
  return {pick_bytes(low[0], low[1], 0x5410), pick_bytes(low[0], low[1], 0x7632), pick_bytes(high[0], high[1], 0x5410),
          pick_bytes(high[0], high[1], 0x7632)};
}

template <class Format>
struct InputGroup {
  Bytes16 codes[2];
  quant::GroupScale scale;

  MORAINE_DEVICE InputGroup(const compute::Operand& operand, unsigned index)
      : codes{half(operand, 2 * index), half(operand, 2 * index + 1)},
        scale(same_bits<quant::GroupScale>(
            uint64_t{reinterpret_cast<const uint64_t*>(as_global(operand.scales))[index]})) {
    constexpr int kDistance = interleaved_distance<Format>();
    MORAINE_UNROLL
    for (int i = 0; i < quant::kGroupWords; ++i) {
      if ((i & kDistance) != 0) interleave(codes[(i - kDistance) / 4][(i - kDistance) % 4], codes[i / 4][i % 4]);
    }
  }

 private:
  MORAINE_DEVICE static Bytes16 half(const compute::Operand& operand, unsigned index) {
    const Bytes16 words = reinterpret_cast<const Bytes16*>(as_global(operand.codes))[index];
    return kIsTransposed<Format> ? transpose_bytes(words) : words;
  }
};

/// The codes stay as they are stored, and their excess is taken from the product.
template <class Format, class Block>
MORAINE_DEVICE quant::Group unpack_raised(const Block& block, unsigned group) {
  quant::Group weights;
  if constexpr (interleaved_distance<Format>() > 0) {
    InterleavedGroup interleaved;
    Format::read(block, group, interleaved);
    weights = interleaved;
    MORAINE_UNROLL
    for (int i = 0; i < quant::kGroupWords; ++i) weights.codes[i] = interleaved.codes[i].bytes;
  } else {
    Format::read(block, group, weights);
  }
  if constexpr (kIsTransposed<Format>) {
    const auto pairs = Format::pairs_of(block, group);
    MORAINE_UNROLL
    for (int i = 0; i < quant::kGroupWords; ++i)
      weights.codes[i] = by_now((i % 4 < 3 ? pairs.at[i / 4] << (5 - i % 4 * 2) : pairs.at[i / 4] >> 1) & 0x60606060U);
    weights.scale /= kRaise<Format>;
  } else {
    if constexpr (Format::kHasCodebook && requires { Format::word_of_each_half(block, group, 0); }) {
      MORAINE_UNROLL
      for (unsigned word = 0; word < 4; ++word) {  // That takes fewer instructions than its octets.
        const quant::Words<2> codes = Format::word_of_each_half(block, group, word);
        weights.codes[word] = codes.at[0];
        weights.codes[word + 4] = codes.at[1];
      }
    }
    MORAINE_UNROLL
    for (uint32_t& codes : weights.codes) codes = by_now(quant::add_bytes(codes, Format::kExcess));
  }
  weights.scale = by_now(weights.scale);
  if constexpr (Format::kHasOffset) weights.offset = by_now(weights.offset);
  return weights;
}

template <class Format>
MORAINE_DEVICE float group_term(const quant::Group& raised, const InputGroup<Format>& input) {
  constexpr bool kIsWhole = !quant::kHasHalves<Format>;
  int halves[2] = {-kRaise<Format> * input.scale.sums[0], -kRaise<Format> * input.scale.sums[1]};
  if constexpr (kIsWhole) {
    halves[0] += halves[1];
    halves[1] = 0;
  }
  MORAINE_UNROLL
  for (int i = 0; i < quant::kGroupWords; ++i) {
    int& sum = halves[kIsWhole ? 0 : i / 4];
    sum = dot_bytes(raised.codes[i], input.codes[i / 4][i % 4], sum);
  }
  return quant::term<Format>(raised, halves[0], halves[1], input.scale);
}

}  // namespace moraine::gpu
