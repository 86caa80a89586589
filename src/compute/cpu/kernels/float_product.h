#pragma once

#include <cstring>
#include <utility>

#include "compute/cpu/kernels/kernels.h"
#include "compute/cpu/kernels/prefetcher.h"
#include "compute/cpu/kernels/simd.h"

namespace moraine::compute::cpu {

/// Multiplies a tile of float weights, a band of rows at a time. The 32 partial sums of a product would take several
/// registers and leave no room to use a loaded value twice. So a register's worth of them goes through a stretch of
/// columns, then the next, while the stretch is in the first-level cache.
template <class Simd, quant::Type kType>
class FloatProduct {
 public:
  explicit FloatProduct(const Product& product) : product_(product) {}

  [[gnu::flatten]] void run() {
    const int rows = product_.weights.out;
    const int passes = product_.count / kMostInputs + __builtin_popcount(product_.count % kMostInputs);
    for (int top = 0; top < rows; top += kBandRows) {
      const bool prefetches = top + 2 * kBandRows <= rows + product_.rows_ahead;
      ahead_ = row_at(top) + (prefetches ? kBandRows * product_.row_bytes : 0);
      ahead_step_ = prefetches ? ceil_div(kPrefetchUnit, passes) : 0;
      for_each_batch<kMostInputs>(0, product_.count, [&]<int kInputs>(int input) { multiply<kInputs>(top, input); });
    }
  }

 private:
  using Floats = typename Simd::Floats;

  static constexpr int kBytes = kFloatBytes<kType>;
  static constexpr int kVectors = quant::kFloatSums / Simd::kLanes;
  static constexpr int kMostInputs = 4;
  static constexpr int kRows = Simd::kAccumulators / kMostInputs;
  /// They share each stretch of the inputs, and stay in the second-level cache for the next inputs.
  static constexpr int kBandRows = 4 * kRows;
  static constexpr int kStretchValues = 2048;  ///< Of all the inputs together.
  static constexpr int kPrefetchUnit = 32;

  /// Some rows of weights, and the partial sums of their products.
  template <int kInputs>
  struct Strip {
    const std::byte* rows[kRows];
    Floats sums[kVectors * kInputs * kRows];  ///< [vector][input][row]
  };

  /// The last row stands in for those that the tile lacks.
  const std::byte* row_at(int row) const {
    const Matrix& weights = product_.weights;
    return weights.data + (row < weights.out ? row : weights.out - 1) * product_.row_bytes;
  }

  template <int kInputs>
  void multiply(int top, int first_input) {
    constexpr int kStretch = kStretchValues / kInputs;
    const Input* inputs = product_.inputs + first_input;
    const int whole = product_.weights.in / quant::kFloatSums * quant::kFloatSums;
    const int rows = product_.weights.out - top;
    const int count = ceil_div(rows < kBandRows ? rows : kBandRows, kRows);

    Strip<kInputs> strips[kBandRows / kRows];
    for (int row = 0; row < count * kRows; ++row) strips[row / kRows].rows[row % kRows] = row_at(top + row);
    for (int first = 0; first < whole; first += kStretch) {
      const int end = first + kStretch < whole ? first + kStretch : whole;
      for (int i = 0; i < count; ++i) add(strips[i], inputs, first, end, first == 0);
    }
    for (int i = 0; i < count; ++i) {
      if (whole < product_.weights.in) add_rest(strips[i], inputs, whole);
      finish(strips[i], top + i * kRows, first_input);
    }
  }

  /// Inlined, it would lack registers for its pointers.
  template <int kInputs>
  [[gnu::noinline, gnu::sysv_abi]] void add(Strip<kInputs>& strip, const Input* inputs, int first, int end,
                                            bool starts) {
    // Fewer inputs leave registers for more vectors of sums.
    constexpr int kAtOnce = kMostInputs / kInputs < kVectors ? kMostInputs / kInputs : kVectors;
    constexpr int kSums = kAtOnce * kInputs * kRows;
    constexpr int kUsedBytes = kAtOnce * kRows * Simd::kLanes * kBytes;  // Of weights, for each 32 columns.
    constexpr int kStepBytes = kUsedBytes < kLineBytes ? kUsedBytes : kLineBytes;
    Prefetcher ahead = {ahead_, ahead_step_ * (kStepBytes / kPrefetchUnit)};
    for (int vector = 0; vector < kVectors; vector += kAtOnce) {
      Floats* const kept = strip.sums + vector * kInputs * kRows;
      Floats sums[kSums];
      MORAINE_UNROLL
      for (int i = 0; i < kSums; ++i) sums[i] = starts ? Floats{} : kept[i];
      for (ptrdiff_t column = first + vector * Simd::kLanes; column < end; column += quant::kFloatSums) {
        ahead.advance<kUsedBytes / kStepBytes>();
        MORAINE_UNROLL
        for (int i = 0; i < kAtOnce * kInputs; ++i) {
          const ptrdiff_t at = column + i / kInputs * Simd::kLanes;
          Floats values = Simd::load(inputs[i % kInputs].values + at);
          asm("" : "+v"(values));  // Or the compiler loads them anew for each row.
          MORAINE_UNROLL
          for (int row = 0; row < kRows; ++row) {
            Floats& sum = sums[i * kRows + row];
            sum = Simd::fma(Simd::template load<kType>(strip.rows[row] + at * kBytes), values, sum);
          }
        }
      }
      MORAINE_UNROLL
      for (int i = 0; i < kSums; ++i) kept[i] = sums[i];
    }
    ahead_ = ahead.next;
  }

  /// Adds the last columns, padded with products of -0, which change no sum.
  template <int kInputs>
  void add_rest(Strip<kInputs>& strip, const Input* inputs, int first) {
    const int count = product_.weights.in - first;
    std::byte weights[kRows][quant::kFloatSums * kBytes] = {};
    for (int row = 0; row < kRows; ++row) {
      std::memcpy(weights[row], strip.rows[row] + first * kBytes, count * kBytes);
      strip.rows[row] = weights[row];
    }
    float values[kInputs][quant::kFloatSums];
    Input padded[kInputs] = {};
    for (int input = 0; input < kInputs; ++input) {
      for (float& value : values[input]) value = -0.0F;
      std::memcpy(values[input], inputs[input].values + first, count * sizeof(float));
      padded[input].values = values[input];
    }
    add(strip, padded, 0, quant::kFloatSums, first == 0);
  }

  template <int kInputs>
  void finish(const Strip<kInputs>& strip, int first_row, int first_input) const {
    constexpr int kProducts = kInputs * kRows;
    Floats products[kProducts];
    MORAINE_UNROLL
    for (int i = 0; i < kProducts; ++i) {
      Floats sums[kVectors];
      MORAINE_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) sums[vector] = strip.sums[vector * kProducts + i];
      MORAINE_UNROLL
      for (int step = kVectors / 2; step > 0; step /= 2) {
        MORAINE_UNROLL
        for (int vector = 0; vector < step; ++vector) sums[vector] += sums[vector + step];
      }
      products[i] = sums[0];
    }
    float results[Simd::kLanes];
    Simd::store(results, fold<kProducts>(products, std::make_index_sequence<Simd::kLanes>()));

    const int rows = product_.weights.out - first_row;
    MORAINE_UNROLL
    for (int input = 0; input < kInputs; ++input) {
      float* const to = product_.sums + (first_input + input) * product_.sums_stride + first_row;
      if (rows >= kRows) {
        std::memcpy(to, results + input * kRows, kRows * sizeof(float));
      } else {
        std::memcpy(to, results + input * kRows, rows * sizeof(float));
      }
    }
  }

  /// Adds the upper half of each product's `2 * kStep` sums to the lower, until one is left. Each round packs two
  /// vectors into one, so the products end up side by side, in order.
  template <int kCount, int kStep = Simd::kLanes / 2, size_t... kLane>
  static Floats fold(Floats* vectors, std::index_sequence<kLane...> lanes) {
    if constexpr (kStep == 0) {
      return vectors[0];
    } else {
      MORAINE_UNROLL
      for (int i = 0; i < kCount; i += 2) {
        const Floats a = vectors[i], b = vectors[kCount > 1 ? i + 1 : i];
        vectors[i / 2] = __builtin_shufflevector(a, b, (kLane + kLane / kStep * kStep)...) +
                         __builtin_shufflevector(a, b, (kLane + kLane / kStep * kStep + kStep)...);
      }
      return fold<(kCount + 1) / 2, kStep / 2>(vectors, lanes);
    }
  }

  const Product& product_;
  const std::byte* ahead_ = nullptr;
  ptrdiff_t ahead_step_ = 0;  ///< For each `kPrefetchUnit` bytes that a pass over the band uses.
};

}  // namespace moraine::compute::cpu
