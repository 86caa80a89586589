#pragma once

#include "compute/tensors.h"

namespace moraine::gpu {

/// The most rows that the decode kernels multiply at once. More rows go to the prefill kernels.
inline constexpr int kFewRows = 16;
static_assert(compute::kNarrowStepRows <= kFewRows, "Only the decode kernels fetch an expert as they compute it.");

}  // namespace moraine::gpu
