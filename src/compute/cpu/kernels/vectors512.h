#pragma once

// What the instruction sets with vectors of 512 bits have in common. It takes AVX-512 F, BW, DQ, VL and VNNI.
// vectors256.h says what the operations mean.

// GCC 12 warns about the deliberately undefined values in its own intrinsics.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include <cstddef>
#include <cstdint>

#include "compute/cpu/kernels/simd.h"

namespace moraine::compute::cpu {

template <class Owner>
struct Vectors512 {  // NOLINT(bugprone-crtp-constructor-accessibility): it is never constructed.
  static constexpr int kLanes = 16;
  static constexpr int kAccumulators = 16;

  using Floats = float __attribute__((vector_size(64)));
  using Words = uint32_t __attribute__((vector_size(64)));
  using Bytes = uint8_t __attribute__((vector_size(64)));

  static Floats splat(float value) { return _mm512_set1_ps(value); }
  static Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
  static void store(float* to, Floats values) { _mm512_storeu_ps(to, values); }

  template <quant::Type kType = quant::Type::F32>
  static Floats load(const void* from) {
    if (kType == quant::Type::F32) return _mm512_loadu_ps(from);
    const __m256i stored = _mm256_loadu_si256(static_cast<const __m256i_u*>(from));
    return kType == quant::Type::F16 ? Floats(_mm512_cvtph_ps(stored))
                                     : Floats(Words(_mm512_cvtepu16_epi32(stored)) << 16);
  }

  static constexpr int kMostPieces = 2;  ///< Loads limit a product with one row, and two pieces take half as many.
  static void load_pieces(const std::byte* from, size_t stride, Words (&to)[1]) {
    __m512i pieces = _mm512_castsi128_si512(_mm_loadu_epi8(from));
    pieces = _mm512_inserti32x4(pieces, _mm_loadu_epi8(from + stride), 1);
    pieces = _mm512_inserti32x4(pieces, _mm_loadu_epi8(from + 2 * stride), 2);
    to[0] = Words(_mm512_inserti32x4(pieces, _mm_loadu_epi8(from + 3 * stride), 3));
  }
  static void load_pieces(const std::byte* from, size_t stride, Words (&to)[2]) {
    const auto two_rows = [&](const std::byte* first) {
      return _mm512_inserti64x4(_mm512_castsi256_si512(_mm256_loadu_epi8(first)), _mm256_loadu_epi8(first + stride), 1);
    };
    const __m512i upper = two_rows(from), lower = two_rows(from + 2 * stride);
    to[0] = Words(_mm512_shuffle_i32x4(upper, lower, 0x88));
    to[1] = Words(_mm512_shuffle_i32x4(upper, lower, 0xdd));
  }
  static Words zip_low(Words a, Words b) { return Words(_mm512_unpacklo_epi32(__m512i(a), __m512i(b))); }
  static Words zip_high(Words a, Words b) { return Words(_mm512_unpackhi_epi32(__m512i(a), __m512i(b))); }
  static Words zip_low_bytes(Words a, Words b) { return Words(_mm512_unpacklo_epi8(__m512i(a), __m512i(b))); }
  static Words zip_high_bytes(Words a, Words b) { return Words(_mm512_unpackhi_epi8(__m512i(a), __m512i(b))); }
  static Words in_each_piece(const int8_t* bytes) { return Words(_mm512_broadcast_i32x4(_mm_loadu_epi8(bytes))); }
  static Words shuffle_bytes(Words from, Words indices) {
    return Words(_mm512_shuffle_epi8(__m512i(from), __m512i(indices)));
  }

  static Floats to_floats(Words integers) { return _mm512_cvtepi32_ps(__m512i(integers)); }
  static Floats low_halves(Words words) { return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(__m512i(words))); }
  static Words dot_pairs(Words a, Words b) { return Words(_mm512_madd_epi16(__m512i(a), __m512i(b))); }
  static Words pair_of(Words low, Words high) { return (low & 0xffffU) | high << 16; }
  static Words add_byte_products(Words sums, Words codes, Words activations) {
    return Words(_mm512_dpbusd_epi32(__m512i(sums), __m512i(codes), __m512i(activations)));
  }

  template <int kCodeSpan>
  using Dot = WideDot<Vectors512>;
};

}  // namespace moraine::compute::cpu
