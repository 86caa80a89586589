#pragma once

// What the instruction sets with vectors of 256 bits have in common. It takes AVX2, FMA and F16C.

#include <immintrin.h>

#include <cstddef>
#include <cstdint>

#include "quant/type.h"

namespace moraine::compute::cpu {

/// `Owner` only keeps each file's instance its own.
template <class Owner>
struct Vectors256 {  // NOLINT(bugprone-crtp-constructor-accessibility): it is never constructed.
  static constexpr int kLanes = 8;
  static constexpr int kAccumulators = 8;  ///< The registers that a kernel may fill with sums.

  using Floats = float __attribute__((vector_size(32)));
  using Words = uint32_t __attribute__((vector_size(32)));
  using Shorts = int16_t __attribute__((vector_size(32)));
  using Bytes = uint8_t __attribute__((vector_size(32)));

  static Floats splat(float value) { return _mm256_set1_ps(value); }
  static Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
  static void store(float* to, Floats values) { _mm256_storeu_ps(to, values); }

  template <quant::Type kType = quant::Type::F32>
  static Floats load(const void* from) {
    if (kType == quant::Type::F16) return _mm256_cvtph_ps(load_piece(from));
    if (kType == quant::Type::BF16) return Floats(Words(_mm256_cvtepu16_epi32(load_piece(from))) << 16);
    return _mm256_loadu_ps(static_cast<const float*>(from));
  }

  // A piece is 16 bytes: the part of a vector within which the zips and shuffles work.

  static __m128i load_piece(const void* from) { return _mm_loadu_si128(static_cast<const __m128i_u*>(from)); }
  static constexpr int kMostPieces = 1;
  /// `to[i]` gets piece i of as many rows as fit.
  static void load_pieces(const std::byte* from, size_t stride, Words (&to)[1]) {
    to[0] = Words(_mm256_set_m128i(load_piece(from + stride), load_piece(from)));
  }
  static Words zip_low(Words a, Words b) { return Words(_mm256_unpacklo_epi32(__m256i(a), __m256i(b))); }
  static Words zip_high(Words a, Words b) { return Words(_mm256_unpackhi_epi32(__m256i(a), __m256i(b))); }
  static Words zip_low_bytes(Words a, Words b) { return Words(_mm256_unpacklo_epi8(__m256i(a), __m256i(b))); }
  static Words zip_high_bytes(Words a, Words b) { return Words(_mm256_unpackhi_epi8(__m256i(a), __m256i(b))); }
  static Words in_each_piece(const int8_t* bytes) { return Words(_mm256_broadcastsi128_si256(load_piece(bytes))); }
  static Words shuffle_bytes(Words from, Words indices) {
    return Words(_mm256_shuffle_epi8(__m256i(from), __m256i(indices)));
  }

  static Floats to_floats(Words integers) { return _mm256_cvtepi32_ps(__m256i(integers)); }
  static Floats low_halves(Words words) {
    const auto low = __m256i(words & 0xffffU);
    return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
  }
  /// In each lane, the dot product of two signed 16-bit integers.
  static Words dot_pairs(Words a, Words b) { return Words(_mm256_madd_epi16(__m256i(a), __m256i(b))); }

  static Words pair_of(Words low, Words high) {
    return Words(_mm256_blend_epi16(__m256i(low), __m256i(high << 16), 0xaa));
  }
};

}  // namespace moraine::compute::cpu
