#pragma once

#include <cstring>

#include "compute/cpu/kernels/kernels.h"
#include "compute/cpu/kernels/lanes.h"

namespace moraine::compute::cpu {

/// A group of each row, ready to multiply.
template <class Simd>
struct ReadyGroup {
  typename Simd::Words codes[quant::kGroupWords];  ///< Plus the bias.
  typename Simd::Floats scale, offset, factors[2];
  typename Simd::Words offset_factors;  ///< Two 16-bit integers.
};

/// What a product needs to know about a format once its groups are ready. Many formats share one.
template <class Simd, class Dot, bool kHasBias, bool kHasOffset, bool kHasFactors>
struct Arithmetic {
  using Words = typename Simd::Words;
  using Floats = typename Simd::Floats;
  using Group = ReadyGroup<Simd>;

  static Words broadcast(const void* from) {
    uint32_t word;
    std::memcpy(&word, from, sizeof(word));
    return Words{} + word;
  }

  /// `quant::term`. The products with the factors stay below 2^24, so floats hold them exactly.
  static Floats term(const Group& weights, Words low, Words high, Words input_sums) {
    Floats product = Simd::to_floats(high);
    if constexpr (kHasFactors)
      product = Simd::fma(weights.factors[0], Simd::to_floats(low), weights.factors[1] * product);
    if constexpr (kHasOffset) {
      const Words sum = Simd::dot_pairs(input_sums, kHasFactors ? weights.offset_factors : Words{} + 0x10001U);
      return Simd::fma(weights.offset, Simd::to_floats(sum), weights.scale * product);
    } else {
      return weights.scale * product;
    }
  }

  /// Adds the group `index` of some inputs, times that of some vectors of rows, to their segments' sums.
  template <int kInputs, int kVectors>
  static void add_group(const Group* weights, int bias, const Input* inputs, int index,
                        Floats (&sums)[kInputs][kVectors]) {
    // The bias is taken back through the sums of the input's codes: of each half, or without factors of both at once.
    const Words unbias = Words{} + static_cast<uint16_t>(-bias);
    const auto start = [&](int input, Words halves) {
      return kHasBias ? Dot{Simd::dot_pairs(broadcast(inputs[input].scales[index].sums), halves)} : Dot{};
    };
    Dot dots[2][kInputs][kVectors];
    MORAINE_UNROLL_FULLY
    for (int half = 0; half < 2; ++half) {
      MORAINE_UNROLL_FULLY
      for (int i = 0; i < kInputs * kVectors; ++i) {
        const int input = i / kVectors, vector = i % kVectors;
        Dot& dot = dots[half][input][vector];
        if (kHasFactors) {
          dot = start(input, unbias << 16 * half);
        } else {
          dot = half == 0 ? start(input, unbias | unbias << 16) : Dot{dots[0][input][vector].total()};
        }
      }
      MORAINE_UNROLL_FULLY
      for (int word = 4 * half; word < 4 * (half + 1); ++word) {
        MORAINE_UNROLL_FULLY
        for (int i = 0; i < kInputs * kVectors; ++i) {
          const int8_t* codes = inputs[i / kVectors].codes + ptrdiff_t{index} * quant::kGroupValues + 4 * word;
          dots[half][i / kVectors][i % kVectors].add(weights[i % kVectors].codes[word], broadcast(codes));
        }
      }
    }
    MORAINE_UNROLL_FULLY
    for (int i = 0; i < kInputs * kVectors; ++i) {
      const int input = i / kVectors, vector = i % kVectors;
      const quant::GroupScale& scale = inputs[input].scales[index];
      const Floats group_term =
          term(weights[vector], dots[0][input][vector].total(), dots[1][input][vector].total(), broadcast(scale.sums));
      sums[input][vector] = Simd::fma(group_term, Simd::splat(scale.scale), sums[input][vector]);
    }
  }
};

/// The two loops that are compiled for each format.
template <class Simd, class Format>
struct FormatKernels {
  using Dot = typename Simd::template Dot<Format::kMostCode - Format::kLeastCode>;
  /// Makes the codes unsigned, as the byte products want one of their sides.
  static constexpr int kBias = Dot::kTakesSignedCodes ? 0 : -Format::kLeastCode;
  using Sums = Arithmetic<Simd, Dot, kBias != 0, Format::kHasOffset, Format::kHasFactors || Format::kHasTwoScales>;

  static void make_ready(const LaneGroup<Simd>& group, ReadyGroup<Simd>& ready) {
    MORAINE_UNROLL_FULLY
    for (int i = 0; i < quant::kGroupWords; ++i)
      ready.codes[i] = subtract_bytes(group.codes[i], static_cast<uint8_t>(-kBias)).bits;
    ready.scale = group.scale;
    if constexpr (Format::kHasTwoScales) {
      // As factors under a scale of 1, the two give the bits of `quant::term`.
      ready.scale = Simd::splat(1);
      ready.factors[0] = group.scale;
      ready.factors[1] = group.high_scale;
    }
    if constexpr (Format::kHasOffset) ready.offset = group.offset;
    if constexpr (Format::kHasFactors) {
      ready.factors[0] = to_float(group.factors[0]);
      ready.factors[1] = to_float(group.factors[1]);
      if constexpr (Format::kHasOffset)
        ready.offset_factors = (group.offset_factors[0] | group.offset_factors[1] << 16).bits;
    }
  }

  /// Writes every second entry of `to`.
  [[gnu::flatten]] static void unpack(const Segment& segment, ReadyGroup<Simd>* to) {
    for_each_group<Simd, Format>(segment,
                                 [&](int index, const LaneGroup<Simd>& group) { make_ready(group, to[2 * index]); });
  }

  /// The segment's sum for one input, whose codes and scales start at the segment.
  [[gnu::flatten]] static typename Simd::Floats multiply(const Segment& segment, const Input& input) {
    typename Simd::Floats sum[1][1] = {};
    for_each_group<Simd, Format>(segment, [&](int index, const LaneGroup<Simd>& group) {
      ReadyGroup<Simd> ready;
      make_ready(group, ready);
      Sums::add_group(&ready, kBias, &input, index, sum);
    });
    return sum[0][0];
  }
};

/// Adds an unpacked segment of two vectors of rows to the sums of all inputs.
template <class Simd, class Sums>
[[gnu::flatten]] void add_segment(const ReadyGroup<Simd>* weights, int bias, int first_group, int groups,
                                  const Product& product, int first_row) {
  for_each_batch<Simd::kAccumulators / 4>(0, product.count, [&]<int kInputs>(int first) {
    typename Simd::Floats sums[kInputs][2] = {};
    for (int group = 0; group < groups; ++group) {
      Sums::add_group(weights + 2 * group, bias, product.inputs + first, first_group + group, sums);
    }
    MORAINE_UNROLL_FULLY
    for (int i = 0; i < 2 * kInputs; ++i) {
      float* total = product.sums + (first + i / 2) * product.sums_stride + first_row + i % 2 * Simd::kLanes;
      Simd::store(total, (first_group == 0 ? Simd::splat(0) : Simd::load(total)) + sums[i / 2][i % 2]);
    }
  });
}

}  // namespace moraine::compute::cpu
