#pragma once

// Where the kernels of a step and of a prompt find a stream gate's BF16 weights.

#include "compute/gpu/vendor/lanes.h"
#include "models/flash_next/compute/stream_reading.h"

namespace moraine::gpu {

MORAINE_DEVICE const uint16_t* bf16_row(const compute::Matrix& matrix, int row) {
  return reinterpret_cast<const uint16_t*>(matrix.data) + row * matrix.in;
}

/// The rows of `inject` follow those of `down`.
MORAINE_DEVICE const uint16_t* downward_row(const compute::StreamReading& gate, int row) {
  return row < gate.down.out ? bf16_row(gate.down, row) : bf16_row(gate.inject, row - gate.down.out);
}

}  // namespace moraine::gpu
