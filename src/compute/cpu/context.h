#pragma once

#include "compute/cpu/cpu.h"
#include "compute/cpu/kernels/kernels.h"
#include "compute/cpu/thread_pool.h"
#include "compute/scratch.h"

namespace moraine::compute::cpu {

const Kernels& kernels_of(Isa isa);

/// What an operation runs with.
struct Context {
  const Kernels& kernels;
  ThreadPool pool;
  Scratch scratch;
};

}  // namespace moraine::compute::cpu
