#pragma once

#include <cstdint>

#include "base/portable.h"

namespace moraine::gpu {

/// Divides by one multiplication, where a GPU's own division takes some thirty instructions in a row.
struct Divisor {
  int value;
  uint32_t inverse;

  explicit Divisor(int given) : value(given), inverse((1U << 31) / given + 1) {}

  /// `dividend * value` must be below 2^31.
  MORAINE_SHARED int divide(unsigned dividend) const { return static_cast<int>(uint64_t{dividend} * inverse >> 31); }
};

}  // namespace moraine::gpu
