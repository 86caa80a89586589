// Runs the routines, with a block as each item's team.

#include <algorithm>

#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/operand.h"
#include "compute/routines/routine.h"

namespace moraine::gpu {
namespace {

constexpr int kMostThreads = 512;

struct Crew {
  float* warp_sums;  ///< In shared memory.

  MORAINE_DEVICE static int size() { return static_cast<int>(blockDim.x); }

  template <class Visit>
  MORAINE_DEVICE void each(int count, Visit visit) const {
    for (int i = thread(); i < count; i += size()) visit(i);
  }

  template <class Term>
  MORAINE_DEVICE float sum(int count, Term term) const {
    float own = 0;
    each(count, [&](int i) { own += term(i); });
    own = sum_lanes(own);
    if (size() == kLanes) return own;
    sync();  // The sum before may still be read.
    if (lane() == 0) warp_sums[warp()] = own;
    sync();
    return sum_lanes(lane() < size() / kLanes ? warp_sums[lane()] : 0.0F);
  }

  template <class Value>
  MORAINE_DEVICE void write(const compute::Operand& out, int row, int first, int count, Value value) const {
    for (int i = thread(); i - lane() < count; i += size())
      store_operand<1>(out, row, first + i, {i < count ? value(i) : 0.0F});
  }

  MORAINE_DEVICE void sync() const { __syncthreads(); }
};

template <class Work>
MORAINE_KERNEL(kMostThreads, 1)
run_item(Work work) {
  __shared__ float warp_sums[kMostThreads / kLanes];
  Crew team{warp_sums};
  work(team, static_cast<int>(blockIdx.x), static_cast<int>(blockIdx.y));
}

template <class Work>
void run_items(const Queue& queue, const Work& work) {
  // Small items get a warp, and larger ones a thread a value as far as that goes: a step waits for the slowest.
  constexpr int kWarpValues = 4 * kLanes;
  const compute::Items items = work.items();
  const int threads = items.values <= kWarpValues ? kLanes : std::min(kMostThreads, round_up(items.values, kLanes));
  launch(queue, run_item<Work>, {{items.rows, items.parts}, threads}, work);
}

}  // namespace

void run(const Queue& queue, const compute::Routine& routine) {
  std::visit([&](const auto& work) { run_items(queue, work); }, routine.work);
}

}  // namespace moraine::gpu
