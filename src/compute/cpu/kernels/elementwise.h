#pragma once

#include <cmath>
#include <cstdint>

#include "compute/mixers.h"
#include "quant/arithmetic.h"

namespace moraine::compute::cpu {

/// Plain loops, which the compiler vectorises for each instruction set without changing the order of any float sum.
template <class Simd>
struct Elementwise {
  static constexpr int kSums = quant::kFloatSums;

  static void round(const float* values, int groups, int8_t* codes, quant::GroupScale* scales) {
    constexpr int kValues = quant::kGroupValues;
    for (int group = 0; group < groups; ++group, values += kValues, codes += kValues) {
      uint32_t largest = 0;
#pragma omp simd reduction(max : largest)
      for (int i = 0; i < kValues; ++i) {
        const uint32_t magnitude = quant::magnitude_bits(values[i]);
        largest = magnitude > largest ? magnitude : largest;
      }
      const quant::Rounding rounding(largest);
      int whole[kValues];
#pragma omp simd
      for (int i = 0; i < kValues; ++i) whole[i] = rounding.code(values[i]);
#pragma omp simd
      for (int i = 0; i < kValues; ++i) codes[i] = static_cast<int8_t>(whole[i]);
      scales[group] = {rounding.scale, {sum_of_half(whole), sum_of_half(whole + kValues / 2)}};
    }
  }

  static void activate(quant::Activation activation, const float* gate, const float* up, int count, float* to) {
    if (activation.is_soft) {  // NOLINT(bugprone-branch-clone): the check does not look into OpenMP's loops.
#pragma omp simd
      for (int i = 0; i < count; ++i) to[i] = activation.soft(gate[i], up[i]);
    } else {
#pragma omp simd
      for (int i = 0; i < count; ++i) to[i] = activation.hard(gate[i], up[i]);
    }
  }

  static void scale(const float* from, float factor, int count, float* to) {
#pragma omp simd
    for (int i = 0; i < count; ++i) to[i] = factor * from[i];
  }

  static void add_scaled(const float* from, float factor, int count, float* to) {
#pragma omp simd
    for (int i = 0; i < count; ++i) to[i] = fmaf(factor, from[i], to[i]);
  }

  static float sum_squares(const float* values, int count) {
    float sums[kSums] = {};
    int first = 0;
    for (; first + kSums <= count; first += kSums) {
#pragma omp simd
      for (int i = 0; i < kSums; ++i) sums[i] = fmaf(values[first + i], values[first + i], sums[i]);
    }
    for (int i = 0; i < count % kSums; ++i) sums[i] = fmaf(values[first + i], values[first + i], sums[i]);
    return fold(sums);
  }

  static void weigh(const float* from, float factor, const float* weights, int count, float* to) {
#pragma omp simd
    for (int i = 0; i < count; ++i) to[i] = weights[i] * (factor * from[i]);
  }

  static void gate(const float* gates, int count, float* values) {
#pragma omp simd
    for (int i = 0; i < count; ++i) values[i] *= quant::sigmoid(gates[i]);
  }

  static float exponentiate(float* scores, int count, float scale, float& largest) {
    float most = -INFINITY;
#pragma omp simd reduction(max : most)
    for (int i = 0; i < count; ++i) most = scale * scores[i] > most ? scale * scores[i] : most;
    float sums[kSums] = {};
    for (int first = 0; first < count; first += kSums, scores += kSums) {
#pragma omp simd
      for (int i = 0; i < kSums; ++i) {
        const float weight = quant::exp(scale * scores[i] - most);
        scores[i] = first + i < count ? weight : 0;
        sums[i] += scores[i];
      }
    }
    largest = most;
    return fold(sums);
  }

  static void convolve(const float* const* rows, const float* taps, int count, float* to) {
    static_assert(DeltaNet::kTaps == 4);
    const float *oldest = rows[0], *older = rows[1], *previous = rows[2], *current = rows[3];
#pragma omp simd
    for (ptrdiff_t i = 0; i < count; ++i) {
      const float early = fmaf(taps[4 * i + 1], older[i], taps[4 * i] * oldest[i]);
      to[i] = quant::silu(fmaf(taps[4 * i + 3], current[i], fmaf(taps[4 * i + 2], previous[i], early)));
    }
  }

  /// Adds up partial sums in the order of a float product.
  static float fold(float (&sums)[kSums]) {
#pragma GCC unroll 5
    for (int step = kSums / 2; step > 0; step /= 2) {
      for (int i = 0; i < step; ++i) sums[i] += sums[i + step];
    }
    return sums[0];
  }

 private:
  static int16_t sum_of_half(const int* codes) {
    int sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < quant::kGroupValues / 2; ++i) sum += codes[i];
    return static_cast<int16_t>(sum);
  }
};

}  // namespace moraine::compute::cpu
