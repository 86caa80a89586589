#pragma once

// Matrix operations as launches of the matrix kernels. All kernels give the same bits, so only speed picks between
// them.

#include <span>

#include "compute/gpu/kernels/kernels.h"

namespace moraine::gpu {

void project(const Queue& queue, compute::Scratch& scratch, compute::Operand in,
             std::span<const compute::Projection> projections);
/// Cuts the matrix into `groups` runs of rows, and multiplies each run by its own part of every row of `in`.
void project_groups(const Queue& queue, compute::Scratch& scratch, compute::Operand in, int groups,
                    const compute::Projection& projection);
void feed_forward(const Queue& queue, compute::Scratch& scratch, compute::Operand in,
                  const compute::FeedForward& weights, compute::Target target);
void apply_experts(const Queue& queue, compute::Scratch& scratch, const compute::ExpertWork& work,
                   const std::byte* experts, int expert_count);
void apply_jobs(const Queue& queue, compute::Scratch& scratch, const compute::ExpertWork& work,
                const compute::ExpertJobs& jobs);

}  // namespace moraine::gpu
