#pragma once

#include <bit>
#include <cstdint>

namespace moraine::platform {

/// a * b + c, rounded once, for a processor without that instruction.
inline float fma_in_doubles(float a, float b, float c) {
  const double product = static_cast<double>(a) * b;  // Exact.
  const double sum = product + c;
  const double of_c = sum - product;
  const double lost = (product - (sum - of_c)) + (c - of_c);
  // Rounding an inexact sum to its odd neighbour keeps it off the midpoints between floats.
  auto bits = std::bit_cast<uint64_t>(sum);
  if ((lost < 0 || lost > 0) && bits % 2 == 0) bits += (lost < 0) == (sum < 0) ? 1 : -1;
  return static_cast<float>(std::bit_cast<double>(bits));
}

/// Only for a processor with FMA.
[[gnu::target("fma")]] inline float fma_by_instruction(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

}  // namespace moraine::platform
