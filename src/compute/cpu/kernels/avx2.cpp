// Compiled with AVX2, FMA and F16C.

#include "compute/cpu/kernels/table.h"
#include "compute/cpu/kernels/vector_product.h"
#include "compute/cpu/kernels/vectors256.h"

namespace moraine::compute::cpu {
namespace {

struct Avx2 : Vectors256<Avx2> {
  template <const auto& kCodebook>
  static void look_up_two(const Words* indices, Words* entries) {
    entries[0] = gather(kCodebook, indices);
    entries[1] = gather(kCodebook, indices + 1);
  }

  /// The instruction for it is slow on the processors that have nothing newer.
  static Words gather(const uint32_t* table, const Words* indices) {
    int entries[kLanes];
    MORAINE_UNROLL
    for (int i = 0; i < kLanes; i += 2) {
      uint64_t pair;
      std::memcpy(&pair, reinterpret_cast<const std::byte*>(indices) + sizeof(uint32_t) * i, sizeof(pair));
      // Loads are the limit, so the compiler must not make two of this one. Nor may it do all first, and spill them.
      asm volatile("" : "+r"(pair));
      entries[i] = static_cast<int>(table[pair & 0xffffffffU]);
      entries[i + 1] = static_cast<int>(table[pair >> 32]);
    }
    const auto piece = [](const int* four) {
      const __m128i two = _mm_insert_epi32(_mm_cvtsi32_si128(four[0]), four[1], 1);
      return _mm_insert_epi32(_mm_insert_epi32(two, four[2], 2), four[3], 3);
    };
    return Words(_mm256_set_m128i(piece(entries + 4), piece(entries)));
  }

  /// In each lane, the dot product of codes with activations, which are within ±127. The instruction adds two byte
  /// products in 16 bits, where a run of `kWords` such sums must fit. Codes that are too wide even for one stay signed,
  /// and hand their signs to the activations.
  template <int kWords>
  struct NarrowDot {
    static constexpr bool kTakesSignedCodes = kWords == 0;
    static constexpr int kRunWords = kTakesSignedCodes ? 1 : kWords;
    static constexpr bool kWeighsRuns = true;

    Words total{};
    __m256i run{};

    void add(Words code_words, Words activation_words) {
      const auto codes = __m256i(code_words);
      const auto activations = __m256i(activation_words);
      run = _mm256_add_epi16(
          run, kTakesSignedCodes ? _mm256_maddubs_epi16(_mm256_abs_epi8(codes), _mm256_sign_epi8(activations, codes))
                                 : _mm256_maddubs_epi16(codes, activations));
      asm("" : "+x"(run));  // Or the compiler adds the products as a tree, for which there are too few registers.
    }
    /// `factors` has one twice.
    void end_run(Words factors) {
      total += dot_pairs(Words(run), factors);
      asm("" : "+x"(total));
      run = __m256i{};
    }
  };

  template <int kCodeSpan>
  using Dot = NarrowDot<(kCodeSpan <= 16    ? 8
                         : kCodeSpan <= 32  ? 4
                         : kCodeSpan <= 64  ? 2
                         : kCodeSpan <= 128 ? 1
                                            : 0)>;
};

}  // namespace

constexpr Kernels kAvx2Kernels = kernel_table<Avx2>(vector_product<Avx2>);

}  // namespace moraine::compute::cpu
