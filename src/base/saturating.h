#pragma once

#include <algorithm>
#include <cstdint>

namespace moraine {

/// What is left of `from` without `amount`, or 0.
constexpr uint64_t less(uint64_t from, uint64_t amount) { return from - std::min(from, amount); }

}  // namespace moraine
