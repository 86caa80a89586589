#pragma once

// Reads the codes of quant/formats/iq_codebook.h with AVX-512 VBMI. A word of a block holds four indices, and byte
// permutations look all four up where they lie, in half of the instructions that the formats' own descriptions take.

#include <array>
#include <iterator>

#include "compute/cpu/kernels/lanes.h"
#include "compute/cpu/kernels/vectors512.h"

namespace moraine::compute::cpu {

/// Reads the groups of a transposed block. An entry of 16 bits is spread over four bytes, each with the levels and then
/// the signs of its values: of value i for the codebooks of 4 values, and of i and i + 4 for those of 8. These bytes
/// index the codes.
template <class Simd, class Format>
class ByteCodebookReader {
 public:
  /// As `GroupReader::read`. All entries are looked up first, while the codebook is in registers.
  template <class Visitor>
  static void read(const LaneWord<Simd>* words, int /*blocks*/, const Visitor& visit) {
    const ByteCodebookReader reader(words);
    Entries entries[quant::kSegmentGroups];
    MORAINE_UNROLL
    for (int group = 0; group < quant::kSegmentGroups; ++group) reader.find_entries(group, entries[group]);
    asm("" : "+m"(entries));

    MORAINE_UNROLL
    for (int group = 0; group < quant::kSegmentGroups; ++group) {
      LaneGroup<Simd> out;
      find_codes(entries[group], reader.signs_of(group), out.codes);
      Format::read_scale(reader.block_, group, out);
      visit(group, out);
    }
  }

 private:
  using Words = typename Simd::Words;
  using Type = quant::Type;

  static constexpr Type kType = Format::kType;
  static constexpr int kByteValues = kType == Type::IQ3_XXS || kType == Type::IQ3_S ? 1 : 2;
  static constexpr int kParts = 2 / kByteValues;  ///< Of a group, with four entries each.
  static constexpr int kLevelBits = kByteValues == 1 ? 3 : 2;
  static constexpr int kFieldBits = kByteValues * kLevelBits;
  static constexpr int kEntries = std::size(Format::codebook());
  static constexpr int kBias = -Format::kLeastCode;  ///< The product adds it too, so the compiler cancels the two.

  /// For each of an octet's values, the bits of a byte whose parity is its sign.
  using Parities = std::array<uint8_t, 8>;

  /// Four indices, by their low bytes and by the bits above those.
  struct Indices {
    Words low, high;
  };

  using Entries = Words[2 * kParts];  ///< A group's, two to a word.

  explicit ByteCodebookReader(const LaneWord<Simd>* words) : block_{words, kSegmentStart<Format>} {}

  void find_entries(unsigned group, Entries& entries) const {
    MORAINE_UNROLL
    for (unsigned part = 0; part < kParts; ++part) {
      const Indices indices = indices_of(group, part);
      const Words low = look_up(kPlanes[0].data(), indices), high = look_up(kPlanes[1].data(), indices);
      entries[2 * part] = bytes_of(low, high, {0, 4, 1, 5});
      entries[2 * part + 1] = bytes_of(low, high, {2, 6, 3, 7});
    }
  }

  static void find_codes(const Entries& entries, Words signs, LaneWord<Simd>* codes) {
    MORAINE_UNROLL
    for (unsigned entry = 0; entry < 4 * kParts; ++entry) {
      const unsigned word = entry * kByteValues;
      const __m512i bytes = join(fields(entries[entry / 2], entry % 2 * 16, kFieldBits),
                                 fields(signs, 64 + 4 * word - kFieldBits, kByteValues));
      MORAINE_UNROLL
      for (unsigned value = 0; value < kByteValues; ++value) {
        const __m512i biased = _mm512_permutexvar_epi8(bytes, _mm512_load_si512(kCodes[value].data()));
        codes[word + value] = subtract_bytes(LaneWord<Simd>{Words(biased)}, kBias);
      }
    }
  }

  Indices indices_of(unsigned group, unsigned part) const {
    if constexpr (kType == Type::IQ2_XXS) return {at(2 + 8 * group), Words{}};
    if constexpr (kType == Type::IQ2_XS) return {iq2_xs_bytes(group, 0), iq2_xs_bytes(group, 1)};
    if constexpr (kType == Type::IQ2_S) return {at(2 + 4 * group), fields_at(66, 8 * group, 2)};
    if constexpr (kType == Type::IQ3_XXS) return {at(2 + 8 * group + 4 * part), Words{}};
    if constexpr (kType == Type::IQ3_S) return {at(2 + 8 * group + 4 * part), fields_at(66, 8 * group + 4 * part, 1)};
    if constexpr (kType == Type::IQ1_S) return {at(2 + 4 * group), fields_at(34, 16 * group, 3)};
    if constexpr (kType == Type::IQ1_M) return {at(4 * group), fields_at(32, 16 * group, 4)};
  }

  /// Byte i has the signs of octet i, in the order of its values in an entry.
  Words signs_of(unsigned group) const {
    constexpr Parities kEight = {1, 2, 4, 8, 16, 32, 64, 128}, kSeven = {1, 2, 4, 8, 16, 32, 64, 127};
    constexpr Parities kLowest = {1, 1, 1, 1, 1, 1, 1, 1};
    if constexpr (kType == Type::IQ2_XXS) return signs_from<kSeven>(fields(at(6 + 8 * group), 0, 7));
    if constexpr (kType == Type::IQ2_XS) return signs_from<kSeven>(iq2_xs_bytes(group, 1) >> 1);
    if constexpr (kType == Type::IQ2_S) return signs_from<kEight>(at(34 + 4 * group));
    if constexpr (kType == Type::IQ3_XXS) return signs_from<kSeven>(fields(at(66 + 4 * group), 0, 7));
    if constexpr (kType == Type::IQ3_S) return at(74 + 4 * group);
    if constexpr (kType == Type::IQ1_S) return signs_from<kLowest>(fields_at(34, 16 * group + 15, 0));
    if constexpr (kType == Type::IQ1_M) return signs_from<kLowest>(fields_at(32, 16 * group + 3, 4));
  }

  Words at(unsigned offset) const { return block_.u32(offset).bits; }
  Words fields_at(unsigned offset, unsigned bit, unsigned pitch) const {
    return fields(at(offset + bit / 32 * 4), bit % 32, pitch);
  }
  /// The low or the high bytes of the four 16-bit fields.
  Words iq2_xs_bytes(unsigned group, unsigned half) const {
    return bytes_of(at(2 + 8 * group), at(6 + 8 * group), {half, half + 2, half + 4, half + 6});
  }

  /// Byte i of a lane begins with the bit `first + i * pitch` of its word. The instruction counts bits within two
  /// lanes, modulo 64.
  static Words fields(Words words, unsigned first, unsigned pitch) {
    const uint64_t own = first * 0x01010101U + pitch * 0x03020100U;
    const __m512i firsts = _mm512_set1_epi64(static_cast<int64_t>(own | (own + 0x20202020U) << 32));
    return Words(_mm512_multishift_epi64_epi8(firsts, __m512i(words)));
  }
  /// Each byte's low `kFieldBits` from `levels`, and the rest from `signs`.
  static __m512i join(Words levels, Words signs) {
    return _mm512_ternarylogic_epi32(__m512i(levels), __m512i(signs), _mm512_set1_epi8((1 << kFieldBits) - 1), 0xe4);
  }
  /// Bytes 0 to 3 are those of a lane in `a`, and 4 to 7 those in `b`.
  static Words bytes_of(Words a, Words b, const unsigned (&chosen)[4]) {
    constexpr Words kLaneNumbers = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    uint32_t in_first_lane = 0;
    MORAINE_UNROLL
    for (int i = 0; i < 4; ++i) in_first_lane |= (chosen[i] % 4 + chosen[i] / 4 * 64) << 8 * i;
    return Words(_mm512_permutex2var_epi8(__m512i(a), __m512i(kLaneNumbers * 0x04040404U + in_first_lane), __m512i(b)));
  }
  /// Which of an entry's values has this place in it.
  static constexpr int value_at(int place) { return kByteValues == 1 ? place : place / 2 + place % 2 * 4; }

  template <Parities kParities>
  static Words signs_from(Words bytes) {
    constexpr uint64_t kMatrix = [] {
      uint64_t matrix = 0;
      for (int place = 0; place < 8; ++place) matrix = matrix << 8 | kParities[value_at(place)];
      return matrix;
    }();
    return Words(_mm512_gf2p8affine_epi64_epi8(__m512i(bytes), _mm512_set1_epi64(static_cast<int64_t>(kMatrix)), 0));
  }

  /// The codebook with entries of 16 bits: all low bytes, then all high ones.
  alignas(64) static constexpr auto kPlanes = [] {
    std::array<std::array<uint8_t, kEntries>, 2> planes{};
    for (int entry = 0; entry < kEntries; ++entry) {
      uint32_t packed = 0;
      for (int place = 0; place < 8; ++place) {
        const int value = value_at(place);
        packed |= (Format::codebook()[entry] >> (value % 4 * 8 + value / 4 * 4) & 15) << place * kLevelBits;
      }
      planes[0][entry] = packed;
      planes[1][entry] = packed >> 8;
    }
    return planes;
  }();

  /// One instruction chooses among 128 bytes.
  template <int kSize = kEntries>
  static Words look_up(const uint8_t* plane, const Indices& indices) {
    if constexpr (kSize == 128) {
      return Words(
          _mm512_permutex2var_epi8(_mm512_load_si512(plane), __m512i(indices.low), _mm512_load_si512(plane + 64)));
    } else {
      const __mmask64 is_upper = kSize == 256
                                     ? _mm512_movepi8_mask(__m512i(indices.low))
                                     : _mm512_test_epi8_mask(__m512i(indices.high), _mm512_set1_epi8(kSize / 512));
      return Words(_mm512_mask_blend_epi8(is_upper, __m512i(look_up<kSize / 2>(plane, indices)),
                                          __m512i(look_up<kSize / 2>(plane + kSize / 2, indices))));
    }
  }

  /// For each of a byte's values, its code plus the bias.
  alignas(64) static constexpr auto kCodes = [] {
    std::array<std::array<uint8_t, 64>, kByteValues> codes{};
    for (int value = 0; value < kByteValues; ++value) {
      for (int byte = 0; byte < 64; ++byte) {
        const int level = (byte >> value * kLevelBits) % (1 << kLevelBits), sign = byte >> (kFieldBits + value) & 1;
        const int nibble = sign << kLevelBits | level;
        codes[value][byte] = (Format::Levels::word(nibble / 4) >> nibble % 4 * 8) + kBias;
      }
    }
    return codes;
  }();

  LaneBlock<Simd> block_;
};

}  // namespace moraine::compute::cpu
