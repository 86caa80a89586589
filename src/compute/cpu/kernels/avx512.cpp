// Compiled with AVX-512 F, BW, DQ, VL and VNNI.

#include <functional>
#include <iterator>
#include <numeric>

#include "compute/cpu/kernels/table.h"
#include "compute/cpu/kernels/vector_product.h"
#include "compute/cpu/kernels/vectors512.h"

namespace moraine::compute::cpu {
namespace {

/// A codebook with entries of 16 bits. Those of an entry's upper half are moved down between those of its lower half.
template <const auto& kCodebook>
struct ShortCodebook {
  static constexpr int kSize = std::size(kCodebook);
  static constexpr uint32_t kUsedBits = std::accumulate(kCodebook, kCodebook + kSize, 0U, std::bit_or());
  static constexpr int kShift = (kUsedBits & 4) != 0 ? 12 : 14;  ///< For levels of three bits, and of two.
  static_assert((kUsedBits & kUsedBits >> 16 << (16 - kShift) & 0xffff) == 0 && kUsedBits >> kShift <= 0xffff);

  alignas(64) uint16_t entries[kSize] = {};

  constexpr ShortCodebook() {
    for (int i = 0; i < kSize; ++i) entries[i] = kCodebook[i] | kCodebook[i] >> 16 << (16 - kShift);
  }
};

/// The entries for 32 indices of 16 bits. One instruction chooses among 64.
template <int kSize>
__m512i permute(const uint16_t* table, __m512i indices) {
  if constexpr (kSize == 64) {
    return _mm512_permutex2var_epi16(_mm512_load_si512(table), indices, _mm512_load_si512(table + 32));
  } else {
    const __mmask32 is_upper = _mm512_test_epi16_mask(indices, _mm512_set1_epi16(kSize / 2));
    return _mm512_mask_blend_epi16(is_upper, permute<kSize / 2>(table, indices),
                                   permute<kSize / 2>(table + kSize / 2, indices));
  }
}

struct Avx512 : Vectors512<Avx512> {
  /// Permutations beat the instruction that gathers, unless the codebook is as large as IQ1's.
  template <const auto& kCodebook>
  static void look_up_two(const Words* indices, Words* entries) {
    using Short = ShortCodebook<kCodebook>;
    if constexpr (Short::kSize > 1024) {
      for (int i = 0; i < 2; ++i) entries[i] = Words(_mm512_i32gather_epi32(__m512i(indices[i]), kCodebook, 4));
    } else {
      static constexpr Short kShort;
      const auto both = Words(permute<Short::kSize>(kShort.entries, __m512i(indices[0] | indices[1] << 16)));
      const auto join = [](Words low, Words high) { return ((low & 0xffffU) | (high & ~0xffffU)) & Short::kUsedBits; };
      entries[0] = join(both, both << Short::kShift);
      entries[1] = join(both >> 16, both >> (16 - Short::kShift));
    }
  }
};

}  // namespace

constexpr Kernels kAvx512Kernels = kernel_table<Avx512>(vector_product<Avx512>);

}  // namespace moraine::compute::cpu
