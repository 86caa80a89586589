#include "compute/arena.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/units.h"
#include "compute/device_full.h"

namespace moraine::compute {

Arena::Arena(std::byte* memory, size_t bytes) : memory_(memory), bytes_(bytes / kMemoryAlignment * kMemoryAlignment) {}

Buffer Arena::allocate(size_t bytes, Lifetime lifetime) {
  bytes = round_up(std::max<size_t>(bytes, 1), kMemoryAlignment);
  if (lifetime == Lifetime::kModel && !tenant_) {
    require_spare(bytes);
    return {memory_ + std::exchange(floor_, floor_ + bytes), [](std::byte*) {}};
  }
  const size_t offset = find_room(bytes);
  taken_[offset] = bytes;
  if (tenant_ && offset == ceiling()) tenant_(spare_bytes());
  return {memory_ + offset, [this, offset](std::byte*) { release(offset); }};
}

void Arena::lend(Tenant tenant, size_t least_bytes) {
  tenant_least_bytes_ = 0;
  require_spare(least_bytes);
  tenant_ = std::move(tenant);
  tenant_least_bytes_ = least_bytes;
}

void Arena::require_spare(size_t bytes) const {
  const size_t available = spare_bytes() - tenant_least_bytes_;
  if (bytes > available) {
    fail<DeviceFull>(
        "The GPU's memory is full: {} more is needed and {} is left. Raise --vram, or lower --ctx or --prefill-chunk.",
        format_size(bytes), format_size(available));
  }
}

bool Arena::is_stranded(const std::byte* allocation) const {
  return tenant_ && allocation == memory_ + ceiling() && find_gap(taken_.begin()->second);
}

/// The highest place between allocations that fits, so that the spare range stays as large as it can.
std::optional<size_t> Arena::find_gap(size_t bytes) const {
  size_t end = bytes_;
  for (const auto& [offset, size] : std::views::reverse(taken_)) {
    if (end - (offset + size) >= bytes) return end - bytes;
    end = offset;
  }
  return std::nullopt;
}

size_t Arena::find_room(size_t bytes) const {
  if (const std::optional<size_t> gap = find_gap(bytes)) return *gap;
  require_spare(bytes);
  return ceiling() - bytes;
}

void Arena::release(size_t offset) {
  const bool was_lowest = offset == ceiling();
  taken_.erase(offset);
  if (tenant_ && was_lowest) tenant_(spare_bytes());
}

}  // namespace moraine::compute
