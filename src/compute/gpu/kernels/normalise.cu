#include "base/error.h"
#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/operand.h"
#include "compute/gpu/vendor/overlap.h"

namespace moraine::gpu {
namespace {

constexpr int kThreads = 512;
constexpr int kWarps = kThreads / kLanes;
using Four = Pack<float, 4>;

struct Arguments {
  compute::Rows in;
  const float* weight;
  float epsilon;
  compute::Operand out;
};

/// One block a row.
MORAINE_KERNEL(kThreads, 2) normalise_row(Arguments arguments) {
  __shared__ float warp_squares[kWarps];
  const int row = static_cast<int>(blockIdx.x);
  const int width = arguments.in.width;
  const float* in = arguments.in.row(row);
  await_turn();

  float squares = 0;
  for (int column = thread() * 4; column < width; column += kThreads * 4) {
    prefetch(arguments.weight + column);
    const Four values = pack_at<4>(in + column);
    MORAINE_UNROLL
    for (int i = 0; i < 4; ++i) squares = fmaf(values[i], values[i], squares);
  }
  squares = sum_lanes(squares);
  if (lane() == 0) warp_squares[warp()] = squares;
  __syncthreads();
  const float mean = sum_lanes<kWarps>(warp_squares[lane() % kWarps]) / static_cast<float>(width);
  const float inverse = 1.0F / sqrtf(mean + arguments.epsilon);

  for (int column = thread() * 4; column - lane() * 4 < width; column += kThreads * 4) {
    Four values{};
    if (column < width) {
      values = pack_at<4>(in + column);
      const Four weights = pack_at<4>(arguments.weight + column);
      MORAINE_UNROLL
      for (int i = 0; i < 4; ++i) values[i] = values[i] * inverse * weights[i];
    }
    store_operand(arguments.out, row, column, values);
  }
}

}  // namespace

void normalise(const Queue& queue, compute::Rows in, const float* weight, float epsilon, compute::Operand out) {
  if (in.width % 4 != 0)
    fail("The GPU needs a model width that is a multiple of 4, not {}. Use --gpus none.", in.width);
  launch(queue, normalise_row, starting_early(queue, {{in.count}, kThreads}), Arguments{in, weight, epsilon, out});
}

}  // namespace moraine::gpu
