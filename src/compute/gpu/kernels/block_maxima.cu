// The largest logit of each block of columns, so that the sampler need only read the few blocks that can matter.

#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/vendor/overlap.h"

namespace moraine::gpu {
namespace {

constexpr int kColumns = compute::Gpu::kMaximaColumns;
constexpr int kWarps = 8;
/// A thread block finds one maximum for each lane of a warp, and stores them in one write, since that may cross PCIe.
constexpr int kWarpMaxima = kLanes / kWarps;

struct Arguments {
  compute::Rows rows;
  compute::Rows maxima;
};

/// Orders values as integers, with every NaN above the rest.
MORAINE_DEVICE uint32_t rank_of(float value) {
  return quant::magnitude_bits(value) > 0x7f800000U ? ~0U : quant::ordered_bits(value);
}

MORAINE_DEVICE float value_of(uint32_t rank) { return same_bits<float>(rank >> 31 != 0 ? rank ^ 1U << 31 : ~rank); }

MORAINE_KERNEL(kWarps* kLanes, 4) find(Arguments arguments) {
  __shared__ uint32_t found[kLanes];
  const int row = static_cast<int>(blockIdx.y);
  const int first = static_cast<int>(blockIdx.x) * kLanes;
  pdl_wait();
  uint32_t ranks[kWarpMaxima] = {};
  MORAINE_UNROLL
  for (int i = 0; i < kWarpMaxima * kColumns; i += kLanes) {
    const int column = min((first + warp() * kWarpMaxima) * kColumns + i + lane(), arguments.rows.width - 1);
    ranks[i / kColumns] = max(ranks[i / kColumns], rank_of(arguments.rows.row(row)[column]));
  }
  MORAINE_UNROLL
  for (int i = 0; i < kWarpMaxima; ++i) {
    const uint32_t best = max_lanes(ranks[i]);
    if (lane() == 0) found[warp() * kWarpMaxima + i] = best;
  }
  __syncthreads();
  if (warp() == 0 && first + lane() < arguments.maxima.width)
    arguments.maxima.row(row)[first + lane()] = value_of(found[lane()]);
}

}  // namespace

void find_block_maxima(const Queue& queue, compute::Rows rows, compute::Rows maxima) {
  launch(queue, find, with_pdl(queue, {{ceil_div(maxima.width, kLanes), rows.count}, kWarps * kLanes}),
         Arguments{rows, maxima});
}

}  // namespace moraine::gpu
