#pragma once

// The operations that multiply by matrices. A task is one tile of weights times a batch of rows.

#include <span>

#include "compute/cpu/context.h"
#include "compute/operations.h"

namespace moraine::compute::cpu {

void project(Context& context, Operand in, std::span<const Projection> projections);
/// Cuts the matrix into `groups` runs of rows, and multiplies each run by its own part of every row of `in`.
void project_groups(Context& context, Operand in, int groups, const Projection& projection);
void feed_forward(Context& context, Operand in, const FeedForward& weights, Target target);
void apply_experts(Context& context, const ExpertWork& work, const std::byte* experts, int expert_count);
void apply_jobs(Context& context, const ExpertWork& work, const ExpertJobs& jobs);

}  // namespace moraine::compute::cpu
