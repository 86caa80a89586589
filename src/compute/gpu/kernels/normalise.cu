#include "base/error.h"
#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/operand.h"
#include "compute/gpu/vendor/overlap.h"
#include "compute/routines/plain.h"
#include "compute/routines/stream_norms.h"

namespace moraine::gpu {
namespace {

constexpr int kThreads = 512;
constexpr int kWarps = kThreads / kLanes;
/// A block's threads take so many columns at a time.
constexpr int kSpan = 4 * kThreads;

struct Arguments {
  compute::Rows in;
  const float* weight;
  float epsilon;
  compute::Operand out;
  int weight_rows = 1;  ///< The rows take so many rows of weights in turn.
};

MORAINE_DEVICE Four four_or_zeros(const float* row, int column, int width) {
  return column < width ? pack_at<4>(row + column) : Four{};
}

/// A thread's columns of so many spans, which it asks for at once.
struct Share {
  static constexpr int kSpans = kWidestAddedNorm / kSpan;
  Four spans[kSpans];

  template <class FourAt>
  MORAINE_DEVICE explicit Share(FourAt four_at) {
    MORAINE_UNROLL
    for (int span = 0; span < kSpans; ++span) spans[span] = four_at(column(span));
  }
  MORAINE_DEVICE static Share of(const float* row, int width) {
    return Share([&](int own) { return four_or_zeros(row, own, width); });
  }

  MORAINE_DEVICE static int column(int span) { return span * kSpan + thread() * 4; }
  MORAINE_DEVICE float& operator[](int index) { return spans[index / 4][index % 4]; }
  MORAINE_DEVICE float add_squares(float sum) {
    MORAINE_UNROLL
    for (int i = 0; i < 4 * kSpans; ++i) sum = fmaf((*this)[i], (*this)[i], sum);
    return sum;
  }
};

/// From each thread's sum of squares. Each call in a kernel has a `kTurn` of its own.
template <int kTurn>
MORAINE_DEVICE float inverse_rms(float squares, int width, float epsilon) {
  __shared__ float warp_squares[kWarps];
  squares = sum_lanes(squares);
  if (lane() == 0) warp_squares[warp()] = squares;
  __syncthreads();
  return 1.0F / sqrtf(sum_lanes<kWarps>(warp_squares[lane() % kWarps]) / static_cast<float>(width) + epsilon);
}

MORAINE_DEVICE Four weighted(Four values, float inverse, const Four& weights) {
  MORAINE_UNROLL
  for (int i = 0; i < 4; ++i) values[i] = values[i] * inverse * weights[i];
  return values;
}

/// Of a row that is plain, or that holds mixed streams and then the shares by which they are read.
template <bool kIsMixed>
MORAINE_DEVICE Four input_at(const float* row, int column, int width) {
  if (!kIsMixed) return four_or_zeros(row, column, width);
  const Four shares = pack_at<compute::kMixedStreams>(row + compute::kMixedStreams * width);
  Four sum{};
  MORAINE_UNROLL
  for (int stream = 0; stream < compute::kMixedStreams; ++stream) {
    const Four values = four_or_zeros(row + stream * width, column, width);
    MORAINE_UNROLL
    for (int i = 0; i < 4; ++i) sum[i] += shares[stream] * values[i];
  }
  return sum;
}

/// Every block of a row sums all its squares, and then writes its own spans.
template <bool kIsMixed>
MORAINE_KERNEL(kThreads, kIsMixed ? 1 : 2)
normalise_row(Arguments arguments) {
  const int row = static_cast<int>(blockIdx.x);
  const int width = arguments.out.width();
  const auto in = [&](int column) { return input_at<kIsMixed>(arguments.in.row(row), column, width); };
  int column = Share::column(static_cast<int>(blockIdx.y));
  const float* weight = arguments.weight + row % arguments.weight_rows * width;
  pdl_trigger();
  Four weights = four_or_zeros(weight, column, width);
  pdl_wait();

  float squares = 0;
  MORAINE_UNROLL_BY(1)
  for (int first = 0; first < width; first += Share::kSpans * kSpan)
    squares = Share([&](int own) { return in(first + own); }).add_squares(squares);
  Four values = in(column);
  const float inverse = inverse_rms<0>(squares, width, arguments.epsilon);

  MORAINE_UNROLL_BY(1)
  while (column - lane() * 4 < width) {
    const Four results = weighted(values, inverse, weights);
    const int next = column + static_cast<int>(gridDim.y) * kSpan;
    values = in(next);
    weights = four_or_zeros(weight, next, width);
    store_operand(arguments.out, row, column, results);
    column = next;
  }
}

/// Likewise. A block has either one span of its own or all.
MORAINE_KERNEL(kThreads, 2) add_normalised_row(compute::AddNormalised work) {
  const int row = static_cast<int>(blockIdx.x);
  const int width = work.in.width;
  const int next_width = work.next_weight != nullptr ? width : 0;
  const auto own_width = [&](int span) { return gridDim.y == 1 || span == static_cast<int>(blockIdx.y) ? width : 0; };
  pdl_trigger();
  Share weights = Share::of(work.weight, width);
  prefetch_range(work.next_weight, next_width * sizeof(float));
  pdl_wait();

  Share in = Share::of(work.in.row(row), width);
  Share sums = Share::of(work.earlier.row(row), width);
  const float inverse = inverse_rms<0>(in.add_squares(0), width, work.epsilon);
  MORAINE_UNROLL
  for (int i = 0; i < 4 * Share::kSpans; ++i) sums[i] = work.scale * fmaf(in[i] * inverse, weights[i], sums[i]);
  MORAINE_UNROLL
  for (int span = 0; span < Share::kSpans; ++span) {
    const int column = Share::column(span);
    weights.spans[span] = four_or_zeros(work.next_weight, column, min(own_width(span), next_width));
    if (column < own_width(span)) pack_at<4>(work.sum.row(row) + column) = sums.spans[span];
  }
  if (next_width == 0) return;

  const float next_inverse = inverse_rms<1>(sums.add_squares(0), width, work.next_epsilon);
  MORAINE_UNROLL
  for (int span = 0; span < Share::kSpans; ++span) {
    if (Share::column(span) - lane() * 4 < own_width(span))
      store_operand(work.next, row, Share::column(span), weighted(sums.spans[span], next_inverse, weights.spans[span]));
  }
}

runtime::Blocks blocks_for(const Queue& queue, compute::Rows in, bool is_in_place) {
  if (in.width % 4 != 0)
    fail("The GPU needs a model width that is a multiple of 4, not {}. Use --gpus none.", in.width);
  const bool is_spread = in.count <= queue.pace.multiprocessors && !is_in_place;
  return with_pdl(queue, {{in.count, is_spread ? ceil_div(in.width, kSpan) : 1}, kThreads});
}

template <bool kIsMixed = false>
void launch_norm(const Queue& queue, const Arguments& arguments) {
  const compute::Rows& out = arguments.out.values;
  launch(queue, normalise_row<kIsMixed>, blocks_for(queue, out, arguments.in.data == out.data), arguments);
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

void normalise(const Queue& queue, const compute::ReadStreams& work) {
  launch_norm<true>(queue, {work.streams, work.norm, work.epsilon, work.out});
}

void normalise(const Queue& queue, const compute::AddNormalised& work) {
  launch(queue, add_normalised_row, blocks_for(queue, work.in, false), work);
}

}  // namespace moraine::gpu
