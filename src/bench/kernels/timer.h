#pragma once

#include <cstdint>
#include <vector>

#include "base/progress.h"
#include "base/units.h"
#include "bench/kernels/record.h"
#include "compute/cpu/cpu.h"

namespace moraine::bench {

struct KernelStudy {
  std::vector<quant::Type> formats{};
  std::vector<int> rows = {1, 4, 16, 512};
  int repetitions = 5;
  uint64_t bytes = 512 * kMiB;  ///< Of the copies of a matrix, which are taken in turn so that no cache holds them.
};

ProcessorTimings time_kernels(const KernelStudy& study, const compute::CpuOptions& options, const Progress& progress);
/// `gpu` is a number as `--gpus` takes it.
ProcessorTimings time_kernels(const KernelStudy& study, int gpu, const Progress& progress);

}  // namespace moraine::bench
