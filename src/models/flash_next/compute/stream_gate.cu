// A step's `StreamReading` in two kernels instead of six. Each has its BF16 weights in registers before its turn comes.
// A stream's norm is only a factor, so the first multiplies each stream as it is, and scales the products afterwards.

#include <algorithm>

#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/operand.h"
#include "compute/gpu/vendor/overlap.h"
#include "compute/gpu/vendor/registers.h"
#include "models/flash_next/compute/stream_reading.h"

namespace moraine::gpu {
namespace {

constexpr int kMostBlockInputs = 16;

constexpr int kStreams = 4;

struct Arguments {
  compute::StreamReading gate;
  float share;
  /// These have a row for each stream of each input.
  compute::Rows updated;   ///< The streams, with the result.
  compute::Rows products;  ///< With `down` and `inject`, and then the factor of the stream's norm.
  int block_inputs;        ///< A block takes so many.

  /// Of this block.
  MORAINE_DEVICE int inputs() const { return min(block_inputs, gate.streams.count - row_of(0)); }
  MORAINE_DEVICE int row_of(int input) const { return static_cast<int>(blockIdx.z) * block_inputs + input; }
  MORAINE_DEVICE int outputs() const { return products.width - 1; }
};

/// `sum` plus the products of so many BF16 weights.
template <int kWords>
MORAINE_DEVICE float add_products(const Pack<uint32_t, kWords>& weights, const float* values, float sum) {
  MORAINE_UNROLL
  for (int i = 0; i < kWords; ++i) {
    const uint32_t pair = by_now(weights[i]);
    sum = fmaf(same_bits<float>(pair << 16), values[2 * i], sum);
    sum = fmaf(same_bits<float>(pair & 0xffff0000U), values[2 * i + 1], sum);
  }
  return sum;
}

template <int kWords>
MORAINE_DEVICE Pack<uint32_t, kWords> weights_at(const compute::Matrix& matrix, int row, int column) {
  return pack_at<kWords>(read_once(reinterpret_cast<const uint32_t*>(matrix.data) + (row * matrix.in + column) / 2));
}

namespace downwards {

/// On NVIDIA's GPUs, this bound leaves registers for a block of the other kernel.
constexpr int kMostThreads = kRegistersAreFew ? 512 : 640;
constexpr int kColumns = 8;  ///< Of a thread.
constexpr int kRows = 10;    ///< Of a block.
constexpr int kSums = 16;    ///< One for each row, and then that of the squares.
using Columns = Pack<Four, kColumns / 4>;

MORAINE_DEVICE Columns columns_at(const float* from) { return {pack_at<4>(from), pack_at<4>(from + 4)}; }

/// A block for some rows of the matrices and one stream.
MORAINE_KERNEL(kMostThreads, 1) multiply(Arguments arguments) {
  const compute::StreamReading& gate = arguments.gate;
  const int first_row = static_cast<int>(blockIdx.x) * kRows;
  const int stream = static_cast<int>(blockIdx.y);
  const bool inside = thread() * kColumns < gate.width();
  const int own = inside ? thread() * kColumns : 0;
  const int column = stream * gate.width() + own;
  const bool has_result = gate.result.data != nullptr;
  pdl_trigger();
  Bytes16 weights[kRows];
  MORAINE_UNROLL
  for (int i = 0; i < kRows; ++i) {
    const int row = min(first_row + i, arguments.outputs() - 1);
    weights[i] = row < gate.down.out ? weights_at<4>(gate.down, row, column)
                                     : weights_at<4>(gate.inject, row - gate.down.out, column);
  }
  const Columns norm = columns_at(gate.norm + column);
  pdl_wait();

  Columns earlier = columns_at(gate.streams.row(arguments.row_of(0)) + column);
  Columns result = has_result ? columns_at(gate.result.row(arguments.row_of(0)) + own) : Columns{};
  const int lane_row = arguments.row_of(min(lane(), arguments.inputs() - 1));
  const float strengths = has_result ? 2 * quant::sigmoid(gate.strengths.row(lane_row)[stream]) : 0;
  const int warps = static_cast<int>(blockDim.x) / kLanes;
  auto* warp_sums = dynamic_shared<float>();  // By input, by warp and by sum.
  MORAINE_UNROLL_BY(1)
  for (int input = 0; input < arguments.inputs(); ++input) {
    const float strength = shuffle(strengths, input);
    float values[kColumns];
    float sums[kSums] = {};
    MORAINE_UNROLL
    for (int i = 0; i < kColumns; ++i) {
      const float value = earlier[i / 4][i % 4] = fmaf(strength, result[i / 4][i % 4], earlier[i / 4][i % 4]);
      sums[kRows] = fmaf(value, value, sums[kRows]);
      values[i] = inside ? value * norm[i / 4][i % 4] : 0;
    }
    if (!inside) sums[kRows] = 0;
    if (inside && first_row == 0) {
      float* to = arguments.updated.row(arguments.row_of(input) * kStreams + stream) + own;
      pack_at<4>(to) = earlier[0];
      pack_at<4>(to + 4) = earlier[1];
    }
    if (input + 1 < arguments.inputs()) {
      earlier = columns_at(gate.streams.row(arguments.row_of(input + 1)) + column);
      if (has_result) result = columns_at(gate.result.row(arguments.row_of(input + 1)) + own);
    }
    MORAINE_UNROLL
    for (int i = 0; i < kRows; ++i) sums[i] = add_products(weights[i], values, 0);
    fold<kSums>(sums);
    if (lane() % 2 == 0) warp_sums[(input * warps + warp()) * kSums + lane() / 2] = sums[0];
  }
  __syncthreads();

  MORAINE_UNROLL_BY(1)
  for (int input = warp(); input < arguments.inputs(); input += warps) {
    float total = 0;
    MORAINE_UNROLL
    for (int first = 0; first < kMostThreads / kLanes; first += 2)
      total += first + lane() / kSums < warps ? warp_sums[(input * warps + first) * kSums + lane()] : 0;
    total += shuffle_xor(total, kSums);
    const float inverse = 1.0F / sqrtf(shuffle(total, kRows) / static_cast<float>(gate.width()) + gate.epsilon);
    float* to = arguments.products.row(arguments.row_of(input) * kStreams + stream);
    if (lane() < kRows && first_row + lane() < arguments.outputs()) to[first_row + lane()] = total * inverse;
    if (lane() == kRows && first_row == 0) to[arguments.outputs()] = inverse;
  }
}

}  // namespace downwards

namespace upwards {

constexpr int kColumns = quant::kGroupValues;  ///< Of a block, in every stream.
constexpr int kSpan = 16;                      ///< So many lanes share a column.
constexpr int kThreads = kColumns * kSpan;
constexpr int kFours = 5;  ///< Of a lane.
constexpr int kMostRank = kSpan * kFours * 4;
/// The last threads bring the block's values, and the others the summary.
constexpr int kSummaryThreads = kThreads - kStreams * kColumns;
static_assert(kMostRank + kStreams <= kSummaryThreads && kMostBlockInputs <= kThreads / kLanes);

struct alignas(16) Staged {
  float summary[kMostRank];
  float values[kStreams][kColumns];
};

/// Calls `use(input, load(input))`, with a few loads on their way at once.
template <class Load, class Use>
MORAINE_DEVICE void for_each_input(const Arguments& arguments, Load load, Use use) {
  constexpr int kInFlight = 4;
  if (arguments.inputs() == 1) return use(0, load(0));
  MORAINE_UNROLL_BY(1)
  for (int first = 0; first < arguments.inputs(); first += kInFlight) {
    decltype(load(0)) loaded[kInFlight];
    MORAINE_UNROLL
    for (int i = 0; i < kInFlight; ++i) loaded[i] = load(min(first + i, arguments.inputs() - 1));
    MORAINE_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i < arguments.inputs()) use(first + i, loaded[i]);
    }
  }
}

MORAINE_DEVICE void stage_summaries(const Arguments& arguments, Staged* staged) {
  const compute::StreamReading& gate = arguments.gate;
  const int output = thread();
  const bool is_summary = output < gate.down.out;
  const float scale = arguments.share * (is_summary ? gate.down.scale : gate.inject.scale);
  const auto load = [&](int input) {
    float sum = 0;
    MORAINE_UNROLL
    for (int stream = 0; stream < kStreams; ++stream)
      sum += arguments.products.row(arguments.row_of(input) * kStreams + stream)[min(output, arguments.outputs())];
    return scale * sum;
  };
  for_each_input(arguments, load, [&](int input, float product) {
    if (output < kMostRank) staged[input].summary[output] = is_summary ? quant::silu(product) : 0;
    if (!is_summary && output < arguments.outputs() && blockIdx.x == 0)
      gate.strengths.row(arguments.row_of(input))[output - gate.down.out] = product;
  });
}

/// Of one stream. They also return to the residual here, where no other block reads them.
MORAINE_DEVICE void stage_values(const Arguments& arguments, Staged* staged, int stream, int column, float norm) {
  const auto load = [&](int input) {
    const int row = arguments.row_of(input) * kStreams + stream;
    return Pack<float, 2>{arguments.updated.row(row)[column], arguments.products.row(row)[arguments.outputs()]};
  };
  for_each_input(arguments, load, [&](int input, Pack<float, 2> value_and_factor) {
    staged[input].values[stream][lane()] = value_and_factor[0] * value_and_factor[1] * norm;
    arguments.gate.streams.row(arguments.row_of(input))[stream * arguments.gate.width() + column] = value_and_factor[0];
  });
}

/// A block for each group of the result.
MORAINE_KERNEL(kThreads, 2) multiply(Arguments arguments) {
  const compute::StreamReading& gate = arguments.gate;
  const int first_column = static_cast<int>(blockIdx.x) * kColumns;
  const int own_column = thread() / kSpan;
  const int first_four = thread() % kSpan;
  pdl_trigger();
  Pack<uint32_t, 2> weights[kStreams][kFours];
  MORAINE_UNROLL
  for (int i = 0; i < kStreams * kFours; ++i) {
    const int k = 4 * (first_four + i % kFours * kSpan);
    const int row = i / kFours * gate.width() + first_column + own_column;
    weights[i / kFours][i % kFours] = k < gate.up.in ? weights_at<2>(gate.up, row, k) : Pack<uint32_t, 2>{};
  }
  const int stream = warp() % kStreams;
  const float norm = gate.norm[stream * gate.width() + first_column + lane()];
  pdl_wait();

  auto* staged = dynamic_shared<Staged>();
  if (thread() < kSummaryThreads) {
    stage_summaries(arguments, staged);
  } else {
    stage_values(arguments, staged, stream, first_column + lane(), norm);
  }
  __syncthreads();

  MORAINE_UNROLL_BY(1)
  for (int input = 0; input < arguments.inputs(); ++input) {
    float sums[kStreams] = {};
    MORAINE_UNROLL
    for (int four = 0; four < kFours; ++four) {
      const Four summary = pack_at<4>(staged[input].summary + 4 * (first_four + four * kSpan));
      MORAINE_UNROLL
      for (int i = 0; i < kStreams; ++i) sums[i] = add_products(weights[i][four], summary.items, sums[i]);
    }
    fold<kStreams, kSpan / 2>(sums);
    if (first_four % (kSpan / kStreams) == 0)
      staged[input].values[first_four / (kSpan / kStreams)][own_column] *= quant::sigmoid(gate.up.scale * sums[0]);
  }
  __syncthreads();

  if (warp() >= arguments.inputs()) return;
  float sum = 0;
  MORAINE_UNROLL
  for (const auto& values : staged[warp()].values) sum += values[lane()];
  store_operand<1>(gate.out, arguments.row_of(warp()), first_column + lane(), {sum / kStreams});
}

}  // namespace upwards
}  // namespace

bool is_bf16_gate_of(int streams, const compute::StreamReading& gate) {
  constexpr quant::Type kType = quant::Type::BF16;
  return gate.down.type == kType && gate.up.type == kType && (gate.inject.out == 0 || gate.inject.type == kType) &&
         gate.streams.width == streams * gate.width();
}

bool fits_stream_gate(const compute::StreamReading& gate) {
  return is_bf16_gate_of(kStreams, gate) && gate.width() <= downwards::kMostThreads * downwards::kColumns &&
         gate.up.in <= upwards::kMostRank && gate.up.in % 4 == 0;
}

void read_streams(const Queue& queue, compute::Scratch& scratch, const compute::StreamReading& gate) {
  const int inputs = gate.streams.count;
  const int outputs = gate.down.out + gate.inject.out;
  Arguments arguments = {gate, gate.share(), scratch.rows(inputs * kStreams, gate.width()),
                         scratch.rows(inputs * kStreams, outputs + 1)};
  // Two blocks share a multiprocessor only for many inputs, since they leave the next kernel no room.
  const auto run = [&](auto kernel, runtime::Grid grid, int threads, size_t input_bytes) {
    const int shares = inputs > 4 ? std::max(1, 2 * queue.pace.multiprocessors / (grid.x * grid.y)) : 1;
    arguments.block_inputs = ceil_div(inputs, std::max(shares, ceil_div(inputs, kMostBlockInputs)));
    grid.z = ceil_div(inputs, arguments.block_inputs);
    launch(queue, kernel, with_pdl(queue, {grid, threads, input_bytes * arguments.block_inputs}), arguments);
  };
  const int warps = ceil_div(gate.width(), downwards::kColumns * kLanes);
  run(downwards::multiply, {ceil_div(outputs, downwards::kRows), kStreams}, warps * kLanes,
      sizeof(float) * warps * downwards::kSums);
  run(upwards::multiply, {gate.width() / upwards::kColumns}, upwards::kThreads, sizeof(upwards::Staged));
}

}  // namespace moraine::gpu
