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

  /// Into the first-level cache. With the second, some formats lose a third of their speed on Zen 5.
  template <int kSteps>
  [[gnu::always_inline]] void advance() {
    MORAINE_UNROLL
    for (int i = 0; i < kSteps; ++i, next += stride) __builtin_prefetch(next);
  }
};

}  // namespace moraine::compute::cpu
