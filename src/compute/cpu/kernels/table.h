#pragma once

#include "compute/cpu/kernels/elementwise.h"
#include "compute/cpu/kernels/kernels.h"
#include "compute/cpu/kernels/mixers.h"

namespace moraine::compute::cpu {

template <class Simd>
constexpr Kernels kernel_table(void (*multiply)(const Product&)) {
  using Loops = Elementwise<Simd>;
  return {.multiply = multiply,
          .round = Loops::round,
          .activate = Loops::activate,
          .scale = Loops::scale,
          .add_scaled = Loops::add_scaled,
          .sum_squares = Loops::sum_squares,
          .weigh = Loops::weigh,
          .gate = Loops::gate,
          .exponentiate = Loops::exponentiate,
          .add_values = add_values<Simd>,
          .convolve = Loops::convolve,
          .recur = recur<Simd>};
}

}  // namespace moraine::compute::cpu
