#include "compute/scratch.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"

namespace moraine::compute {

std::byte* Scratch::placeholder() {
  return reinterpret_cast<std::byte*>(kMemoryAlignment);  // NOLINT(performance-no-int-to-ptr)
}

Rows Scratch::rows(int count, int width) { return {take<float>(static_cast<size_t>(count) * width), count, width}; }

Operand Scratch::operand(int count, int width) {
  const Rows values = rows(count, width);
  if (width % quant::kGroupValues != 0) return {values};
  return {values, take<int8_t>(values.size()), take<quant::GroupScale>(values.size() / quant::kGroupValues)};
}

std::byte* Scratch::take_bytes(size_t bytes) {
  bytes = round_up(bytes, kMemoryAlignment);
  if (bytes > capacity_ - used_) {
    fail("A pass needs more than its {} of scratch memory. Lower --prefill-chunk.", format_size(capacity_));
  }
  std::byte* const taken = memory_ + used_;
  used_ += bytes;
  peak_ = std::max(peak_, used_);
  return taken;
}

}  // namespace moraine::compute
