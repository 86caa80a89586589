#pragma once

#include <cstring>

#include "compute/cpu/kernels/kernels.h"
#include "compute/cpu/kernels/lanes.h"

namespace moraine::compute::cpu {

/// A group of each row, ready to multiply.
template <class Simd>
struct ReadyGroup {
  typename Simd::Words codes[quant::kGroupWords];  ///< Plus the bias.
  typename Simd::Floats scale, offset, half_scales[2];
  /// Each two 16-bit integers: a half's factor twice, the factors times minus the bias, and the offset's factors.
  typename Simd::Words factors[2], unbias, offset_factors;
};

/// How the products of a group's two halves come together.
enum class Halves {
  kAlike,
  kWeighed,  ///< Times their factors, as integers.
  kScaled,   ///< Times a float each. The products with factors stay below 2^24, so floats hold them exactly.
};

/// What a product needs to know about a format once its groups are ready. Many formats share one.
template <class Simd, class Dot, bool kHasBias, bool kHasOffset, Halves kHalves>
struct Arithmetic {
  using Words = typename Simd::Words;
  using Floats = typename Simd::Floats;
  using Group = ReadyGroup<Simd>;

  static Words broadcast(const void* from) {
    uint32_t word;
    std::memcpy(&word, from, sizeof(word));
    return Words{} + word;
  }

  /// `quant::term`. Unless the halves are scaled, `last` has both.
  static Floats term(const Group& weights, Words first, Words last, Words input_sums) {
    Floats product = Simd::to_floats(last);
    if constexpr (kHalves == Halves::kScaled)
      product = Simd::fma(weights.half_scales[0], Simd::to_floats(first), weights.half_scales[1] * product);
    if constexpr (kHasOffset) {
      const Words sum = Simd::dot_pairs(input_sums, kHalves == Halves::kAlike ? kOnes : weights.offset_factors);
      return Simd::fma(weights.offset, Simd::to_floats(sum), weights.scale * product);
    } else {
      return weights.scale * product;
    }
  }

  /// Adds the group `index` of some inputs, times that of some vectors of rows, to their segments' sums.
  template <int kInputs, int kVectors>
  static void add_group(const Group* weights, int bias, const Input* inputs, int index,
                        Floats (&sums)[kInputs][kVectors]) {
    constexpr int kPairs = kInputs * kVectors;
    constexpr int kParts = kHalves == Halves::kScaled ? 2 : 1, kPartWords = quant::kGroupWords / kParts;
    constexpr int kRunWords = kHalves == Halves::kAlike || Dot::kRunWords < 4 ? Dot::kRunWords : 4;
    Dot dots[kParts][kPairs];
    MORAINE_UNROLL
    for (int word = 0; word < quant::kGroupWords; ++word) {
      MORAINE_UNROLL
      for (int i = 0; i < kPairs; ++i) {
        const Input& input = inputs[i / kVectors];
        const Group& group = weights[i % kVectors];
        Dot& dot = dots[word / kPartWords][i];
        if (kHasBias && word % kPartWords == 0)
          dot.total = Simd::dot_pairs(broadcast(input.scales[index].sums), unbias(group, bias, word / 4));
        dot.add(group.codes[word], broadcast(input.codes + ptrdiff_t{index} * quant::kGroupValues + 4 * word));
        if ((word + 1) % kRunWords == 0) dot.end_run(kHalves == Halves::kWeighed ? group.factors[word / 4] : kOnes);
      }
    }
    MORAINE_UNROLL
    for (int i = 0; i < kPairs; ++i) {
      const int input = i / kVectors, vector = i % kVectors;
      const quant::GroupScale& scale = inputs[input].scales[index];
      const Floats group_term =
          term(weights[vector], dots[0][i].total, dots[kParts - 1][i].total, broadcast(scale.sums));
      sums[input][vector] = Simd::fma(group_term, Simd::splat(scale.scale), sums[input][vector]);
    }
  }

  /// Whether a group's halves can be multiplied as one, by `add_product`'s caller.
  static constexpr bool kIsWhole = kHalves == Halves::kAlike;

  static Floats add_product(const Group& weights, int bias, Words product, const quant::GroupScale& input, Floats sum) {
    const Words input_sums = broadcast(input.sums);
    if constexpr (kHasBias) product += Simd::dot_pairs(input_sums, unbias(weights, bias, 0));
    return Simd::fma(term(weights, product, product, input_sums), Simd::splat(input.scale), sum);
  }

 private:
  static constexpr Words kOnes = Words{} + 0x10001U;

  /// The bias is taken back through the sums of the input's codes, times these.
  static Words unbias(const Group& group, int bias, int half) {
    if (kHalves == Halves::kWeighed) return group.unbias;
    return Words{} + static_cast<uint16_t>(-bias) * (kHalves == Halves::kAlike ? 0x10001U : 1U << 16 * half);
  }
};

/// The two loops that are compiled for each format.
template <class Simd, class Format>
struct FormatKernels {
  using Dot = typename Simd::template Dot<Format::kMostCode - Format::kLeastCode>;
  /// Makes the codes unsigned, as the byte products want one of their sides.
  static constexpr int kBias = Dot::kTakesSignedCodes ? 0 : -Format::kLeastCode;
  static constexpr Halves kHalves = Format::kHasFactors && Dot::kWeighsRuns ? Halves::kWeighed
                                    : quant::kHasHalves<Format>             ? Halves::kScaled
                                                                            : Halves::kAlike;
  using Sums = Arithmetic<Simd, Dot, kBias != 0, Format::kHasOffset, kHalves>;

  static void make_ready(const LaneGroup<Simd>& group, ReadyGroup<Simd>& ready) {
    MORAINE_UNROLL
    for (int i = 0; i < quant::kGroupWords; ++i)
      ready.codes[i] = subtract_bytes(group.codes[i], static_cast<uint8_t>(-kBias)).bits;
    ready.scale = group.scale;
    if constexpr (Format::kHasOffset) ready.offset = group.offset;
    if constexpr (Format::kHasOffset && Format::kHasFactors)
      ready.offset_factors = pair_of(group.offset_factors[0], group.offset_factors[1]).bits;
    if constexpr (Format::kHasTwoScales) {
      // Under a scale of 1, the two give the bits of `quant::term`.
      ready.scale = Simd::splat(1);
      ready.half_scales[0] = group.scale;
      ready.half_scales[1] = group.high_scale;
    } else if constexpr (kHalves == Halves::kScaled) {
      ready.half_scales[0] = to_float(group.factors[0]);
      ready.half_scales[1] = to_float(group.factors[1]);
    } else if constexpr (kHalves == Halves::kWeighed) {
      ready.factors[0] = pair_of(group.factors[0], group.factors[0]).bits;
      ready.factors[1] = pair_of(group.factors[1], group.factors[1]).bits;
      ready.unbias = multiply_pairs(pair_of(group.factors[0], group.factors[1]), -kBias).bits;
    }
  }

  /// Writes every second entry of `to`.
  [[gnu::flatten]] static void unpack(const Segment& segment, ReadyGroup<Simd>* to) {
    for_each_group<Simd, Format>(segment,
                                 [&](int index, const LaneGroup<Simd>& group) { make_ready(group, to[2 * index]); });
  }

  /// The segment's sum for one input, whose codes and scales start at the segment. Windows' own calling convention
  /// would have it save and restore up to ten vector registers each time.
  [[gnu::flatten, gnu::sysv_abi]] static typename Simd::Floats multiply(const Segment& segment, const Input& input) {
    typename Simd::Floats sum[1][1] = {};
    for_each_group<Simd, Format>(segment, [&](int index, const LaneGroup<Simd>& group) {
      ReadyGroup<Simd> ready;
      make_ready(group, ready);
      Sums::add_group(&ready, kBias, &input, index, sum);
      // Or the compiler puts all prefetches first. That slows the formats which can keep up with RAM.
      if constexpr (!Format::kHasCodebook) asm volatile("" : "+v"(sum[0][0]));
    });
    return sum[0][0];
  }
};

[[gnu::always_inline]] inline Input from_group(const Input& input, ptrdiff_t group) {
  return {nullptr, input.codes + group * quant::kGroupValues, input.scales + group};
}

template <class Simd>
void add_to_total(float* total, int first_group, typename Simd::Floats segment) {
  Simd::store(total, (first_group == 0 ? Simd::splat(0) : Simd::load(total)) + segment);
}

/// Adds an unpacked segment of two vectors of rows to the sums of all inputs. `ahead` is advanced once for each group
/// of each input.
template <class Simd, class Sums>
[[gnu::flatten, gnu::noinline]] void add_segment(const ReadyGroup<Simd>* weights, int bias, int first_group, int groups,
                                                 const Product& product, int first_row, Prefetcher ahead) {
  // With 16 registers their sums are spilled, which costs less than loading the weights more often.
  constexpr int kMostInputs = 4;
  for_each_batch<kMostInputs>(0, product.count, [&]<int kInputs>(int first) {
    typename Simd::Floats sums[kInputs][2] = {};
    Input inputs[kInputs];  // Copies, which stay in registers.
    MORAINE_UNROLL
    for (int i = 0; i < kInputs; ++i) inputs[i] = from_group(product.inputs[first + i], first_group);
    for (int group = 0; group < groups; ++group) {
      ahead.advance<kInputs>();
      Sums::add_group(weights + 2 * group, bias, inputs, group, sums);
    }
    MORAINE_UNROLL
    for (int i = 0; i < 2 * kInputs; ++i) {
      float* total = product.sums + (first + i / 2) * product.sums_stride + first_row + i % 2 * Simd::kLanes;
      add_to_total<Simd>(total, first_group, sums[i / 2][i % 2]);
    }
  });
}

}  // namespace moraine::compute::cpu
