// Float matrix times many rows, for prompts. A lane is one of the 32 partial sums that quant/arithmetic.h prescribes,
// for each of a warp's 8 x 8 results.

#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/task.h"

namespace moraine::gpu {
namespace {

constexpr int kSide = 8;
constexpr int kOutputs = quant::kGroupValues;
constexpr int kInputs = compute::ExpertJob::kMaxPicks;
constexpr int kThreads = kOutputs / kSide * kLanes;
static_assert(quant::kFloatSums == kLanes);

template <class Read>
MORAINE_DEVICE void accumulate(const Slab& slab, const float* const (&inputs)[kSide], int width, Read read,
                               float (&sums)[kSide][kSide]) {
  for (int k = lane(); k < width; k += kLanes) {
    float weights[kSide];
    MORAINE_UNROLL
    for (int m = 0; m < kSide; ++m) weights[m] = read(slab.row(warp() * kSide + m), k);
    MORAINE_UNROLL
    for (int n = 0; n < kSide; ++n) {
      const float input = inputs[n][k];
      MORAINE_UNROLL
      for (int m = 0; m < kSide; ++m) sums[n][m] = fmaf(weights[m], input, sums[n][m]);
    }
  }
}

MORAINE_KERNEL(kThreads, 3) multiply(Products products) {
  const Task task = find_task(products, kInputs);
  if (task.count == 0) return;
  const Products::Part part = find_part(products);
  const Slab slab = find_slab(part, task);
  const float scale = find_scale(products, part, task);

  for (int first = 0; first < task.count; first += kSide) {
    const float* inputs[kSide];
    MORAINE_UNROLL
    for (int n = 0; n < kSide; ++n) {
      inputs[n] =
          products.input.values.row(task.target_row(min(first + n, task.count - 1)) / products.targets_per_input);
    }
    float sums[kSide][kSide] = {};
    dispatch_float(slab.type, [&](auto read) { accumulate(slab, inputs, products.input.width(), read, sums); });

    MORAINE_UNROLL
    for (int n = 0; n < kSide; ++n) {
      float own = 0;
      MORAINE_UNROLL
      for (int m = 0; m < kSide; ++m) {
        const float sum = sum_lanes(sums[n][m]);
        if (lane() == m) own = sum;
      }
      const int output = warp() * kSide + lane();
      if (lane() < kSide && output < slab.rows && first + n < task.count) {
        store_tile_product(products, part.target, task.target_row(first + n), slab.first + output, scale * own);
      }
    }
  }
  round_hidden(products, task, slab);
}

}  // namespace

void multiply_float_tiles(const Queue& queue, Products products) {
  const int tiles = products.cut_into_tiles([](const Products::Part&) { return kOutputs; });
  launch(queue, multiply, {products.grid(tiles, kInputs), kThreads}, products);
}

}  // namespace moraine::gpu
