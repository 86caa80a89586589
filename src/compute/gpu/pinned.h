#pragma once

// The host memory that this module has pinned. A runtime pins a range only once, for all its devices, so they share it.
// Any thread may call these.

#include <cstddef>

#include "compute/device.h"

namespace moraine::gpu {

compute::Buffer allocate_pinned(int device, size_t bytes);
/// The range must lie either wholly inside one that is pinned, or outside all.
compute::Buffer pin(int device, const compute::Buffer& memory, size_t bytes);
/// Whether this module has pinned a byte, for any of its devices.
bool is_pinned(const void* memory);
/// Where a device's kernels find a byte that was pinned for it. Never waits for a GPU.
const std::byte* mapped(int device, const std::byte* pinned);

}  // namespace moraine::gpu
