#pragma once

#include <optional>
#include <span>
#include <vector>

#include "plan/effort.h"
#include "plan/fit.h"

namespace moraine::plan {

/// Stages for the first so many layers.
struct Arrangement {
  struct Step {
    const Candidate* gpu;  ///< Null for the CPU.
    StagePlan stage;
  };

  RamUse ram;
  Effort turn;
  std::vector<Step> steps;

  /// What it adds to a turn. With other PCs, that is only a share of the work that overlaps with theirs, so a long
  /// chunk, which they must wait for, costs more than it does alone.
  double seconds(const Problem& problem) const {
    Effort own = turn;
    own.overlapped /= problem.pcs;
    own.touched /= problem.pcs;
    return seconds(problem, own);
  }
  /// For any work of these stages.
  double seconds(const Problem& problem, Effort effort) const;
};

/// How many layers the CPU may take, at the model's start.
struct CpuShare {
  int least = 0;
  int most = 0;
};

/// The fastest arrangement of all layers over the CPU and then some of `gpus`, in that order. Nothing if none fits.
std::optional<Arrangement> search(const Problem& problem, CpuShare cpu, std::span<const Candidate> gpus);

}  // namespace moraine::plan
