// Runs the routines of compute/routines/, with a thread block as the team of each item.

#include <algorithm>

#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/operand.h"
#include "compute/gpu/vendor/overlap.h"
#include "compute/routines/routine.h"

namespace moraine::gpu {
namespace {

constexpr int kMostThreads = 512;

/// A thread starts so many loads before it uses the first, since these kernels are bound by memory latency.
template <class Work>
constexpr int in_flight_for() {
  if constexpr (requires { Work::kInFlight; }) {
    return Work::kInFlight;
  } else {
    return 5;
  }
}

template <class Work>
constexpr int kInFlightFor = in_flight_for<Work>();
/// Whether a matrix product follows. The routine then calls `pdl_trigger` at once, so that it can load its weights.
template <class Work>
constexpr bool kPrecedesProducts = requires { requires Work::kPrecedesProducts; };

template <int kInFlight>
struct BlockTeam {
  float* warp_sums;  ///< In shared memory.

  MORAINE_DEVICE static int size() { return static_cast<int>(blockDim.x); }

  template <class Visit>
  MORAINE_DEVICE void each(int count, Visit visit) const {
    for (int i = thread(); i < count; i += size()) visit(i);
  }

  template <class Term>
  MORAINE_DEVICE float sum(int count, Term term) const {
    float own = 0;
    in_batches(count, term, [&](int /*i*/, float value) { own += value; });
    own = sum_lanes(own);
    if (size() == kLanes) return own;
    sync();  // Other warps may still be reading `warp_sums` for the previous sum.
    if (lane() == 0) warp_sums[warp()] = own;
    sync();
    return sum_lanes(lane() < size() / kLanes ? warp_sums[lane()] : 0.0F);
  }

  template <class Value>
  MORAINE_DEVICE void write(const compute::Operand& out, int row, int first, int count, Value value) const {
    in_batches(count, value, [&](int i, float result) { store_operand<1>(out, row, first + i, {result}); });
  }

  template <class Value>
  MORAINE_DEVICE void fill(float* to, int count, Value value) const {
    in_batches(count, value, [&](int i, float result) {
      if (i < count) to[i] = result;
    });
  }

  MORAINE_DEVICE void sync() const { __syncthreads(); }

 private:
  /// Whole warps call `use(i, value(i))`, with 0 for the value past the end.
  template <class Value, class Use>
  MORAINE_DEVICE static void in_batches(int count, Value value, Use use) {
    MORAINE_UNROLL_BY(1)
    for (int first = thread(); first - lane() < count; first += kInFlight * size()) {
      float values[kInFlight];
      MORAINE_UNROLL
      for (int k = 0; k < kInFlight; ++k) values[k] = first + k * size() < count ? value(first + k * size()) : 0.0F;
      MORAINE_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        if (first + k * size() - lane() < count) use(first + k * size(), values[k]);
      }
    }
  }
};

template <class Work>
MORAINE_KERNEL(kMostThreads, 1)
run_item(Work work) {
  __shared__ float warp_sums[kMostThreads / kLanes];
  BlockTeam<kInFlightFor<Work>> team{warp_sums};
  if (kPrecedesProducts<Work>) pdl_trigger();
  pdl_wait();
  work(team, static_cast<int>(blockIdx.x), static_cast<int>(blockIdx.y));
}

template <class Work>
void run_items(const Queue& queue, const Work& work) {
  // A small item gets one warp. A larger one gets a thread for each value, up to a full block, since latency counts
  // here and throughput does not.
  constexpr int kWarpValues = 4 * kLanes;
  const compute::Items items = work.items();
  const int threads = items.values <= kWarpValues ? kLanes : std::min(kMostThreads, round_up(items.values, kLanes));
  launch(queue, run_item<Work>, with_pdl(queue, {{items.rows, items.parts}, threads}), work);
}

void run_items(const Queue& queue, const compute::NormaliseStreams& work) { normalise(queue, work); }
void run_items(const Queue& queue, const compute::ReadStreams& work) { normalise(queue, work); }
void run_items(const Queue& queue, const compute::AddNormalised& work) {
  if (work.in.width <= kWidestAddedNorm) return normalise(queue, work);
  run_items<>(queue, work);
  if (work.next_weight != nullptr) normalise(queue, work.sum, work.next_weight, work.next_epsilon, work.next);
}

template <class Work>
void run_work(const Queue& queue, compute::Scratch& scratch, const Work& work) {
  if constexpr (requires { work.items(); }) {
    run_items(queue, work);
  } else {
    work.launch(queue, scratch);
  }
}

template <class Work>
bool is_fused_work([[maybe_unused]] const Queue& queue, [[maybe_unused]] const Work& work) {
  if constexpr (requires { work.is_fused(queue); }) {
    return work.is_fused(queue);
  } else {
    return false;
  }
}

}  // namespace

bool is_fused(const Queue& queue, const compute::Routine& routine) {
  return std::visit([&](const auto& work) { return is_fused_work(queue, work); }, routine.work);
}

void run(const Queue& queue, compute::Scratch& scratch, const compute::Routine& routine) {
  std::visit([&](const auto& work) { run_work(queue, scratch, work); }, routine.work);
}

}  // namespace moraine::gpu
