#include "base/error.h"
#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/operand.h"
#include "compute/gpu/vendor/overlap.h"
#include "compute/routines/gated_streams.h"
#include "compute/routines/plain.h"

namespace moraine::gpu {
namespace {

constexpr int kThreads = 512;
constexpr int kWarps = kThreads / kLanes;
/// A block's threads take so many columns at a time.
constexpr int kSpan = 4 * kThreads;
using Four = Pack<float, 4>;

struct Arguments {
  compute::Rows in;
  const float* weight;
  float epsilon;
  compute::Operand out;
  int weight_rows = 1;  ///< The rows take so many rows of weights in turn.
  bool adds = false;    ///< To the floats of `out`.
};

MORAINE_DEVICE Four four_or_zeros(const float* row, int column, int width) {
  return column < width ? pack_at<4>(row + column) : Four{};
}

/// Every block of a row sums all its squares, and then writes its own spans.
MORAINE_KERNEL(kThreads, 2) normalise_row(Arguments arguments) {
  constexpr int kInFlight = 4;
  __shared__ float warp_squares[kWarps];
  const int row = static_cast<int>(blockIdx.x);
  const int width = arguments.in.width;
  const float* in = arguments.in.row(row);
  int column = static_cast<int>(blockIdx.y) * kSpan + thread() * 4;
  const float* weight = arguments.weight + row % arguments.weight_rows * width;
  let_next_start();
  Four weights = four_or_zeros(weight, column, width);
  await_turn();

  float squares = 0;
  MORAINE_UNROLL_BY(1)
  for (int first = thread() * 4; first < width; first += kInFlight * kSpan) {
    Four values[kInFlight];
    MORAINE_UNROLL
    for (int span = 0; span < kInFlight; ++span) values[span] = four_or_zeros(in, first + span * kSpan, width);
    MORAINE_UNROLL
    for (int i = 0; i < 4 * kInFlight; ++i) squares = fmaf(values[i / 4][i % 4], values[i / 4][i % 4], squares);
  }
  const int added_width = arguments.adds ? width : 0;
  Four values = four_or_zeros(in, column, width);
  Four earlier = four_or_zeros(arguments.out.values.row(row), column, added_width);
  squares = sum_lanes(squares);
  if (lane() == 0) warp_squares[warp()] = squares;
  __syncthreads();
  const float mean = sum_lanes<kWarps>(warp_squares[lane() % kWarps]) / static_cast<float>(width);
  const float inverse = 1.0F / sqrtf(mean + arguments.epsilon);

  MORAINE_UNROLL_BY(1)
  while (column - lane() * 4 < width) {
    Four results;
    MORAINE_UNROLL
    for (int i = 0; i < 4; ++i) results[i] = fmaf(values[i] * inverse, weights[i], earlier[i]);
    const int next = column + static_cast<int>(gridDim.y) * kSpan;
    values = four_or_zeros(in, next, width);
    earlier = four_or_zeros(arguments.out.values.row(row), next, added_width);
    weights = four_or_zeros(weight, next, width);
    store_operand(arguments.out, row, column, results);
    column = next;
  }
}

void launch_norm(const Queue& queue, const Arguments& arguments) {
  const compute::Rows& in = arguments.in;
  if (in.width % 4 != 0)
    fail("The GPU needs a model width that is a multiple of 4, not {}. Use --gpus none.", in.width);
  const bool is_spread = in.count <= queue.pace.multiprocessors && in.data != arguments.out.values.data;
  launch(queue, normalise_row, starting_early(queue, {{in.count, is_spread ? ceil_div(in.width, kSpan) : 1}, kThreads}),
         arguments);
}

}  // namespace

void normalise(const Queue& queue, compute::Rows in, const float* weight, float epsilon, compute::Operand out) {
  launch_norm(queue, {in, weight, epsilon, out});
}

void normalise(const Queue& queue, const compute::NormaliseStreams& work) {
  const int streams = work.streams.width / work.width;
  const auto apart = [&](compute::Rows rows) { return compute::Rows{rows.data, rows.count * streams, work.width}; };
  launch_norm(queue, {apart(work.streams),
                      work.weight,
                      work.epsilon,
                      {apart(work.out.values), work.out.codes, work.out.scales},
                      streams});
}

void normalise(const Queue& queue, const compute::AddNormalised& work) {
  launch_norm(queue, {work.in, work.weight, work.epsilon, {work.residual}, 1, true});
}

}  // namespace moraine::gpu
