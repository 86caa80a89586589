#pragma once

#include <cstddef>

#include "base/portable.h"

namespace moraine::compute::cpu {

inline constexpr int kLineBytes = 64;

/// Prefetches consecutive bytes in small steps. A core has only so many reads under way, so a burst stalls it and then
/// leaves RAM idle. Every loop of a product therefore takes a share of the steps.
struct Prefetcher {
  const std::byte* next;
  ptrdiff_t stride;  ///< At most `kLineBytes`.

  /// Into the second-level cache, or with `kIsUrgent` the first.
  template <int kSteps, bool kIsUrgent = false>
  [[gnu::always_inline]] void advance() {
    MORAINE_UNROLL
    for (int i = 0; i < kSteps; ++i, next += stride) __builtin_prefetch(next, 0, kIsUrgent ? 3 : 2);
  }
};

}  // namespace moraine::compute::cpu
