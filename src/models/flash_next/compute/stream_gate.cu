// A step's `StreamReading` in two kernels instead of six. Each has its BF16 weights in registers before its turn comes.
// A stream's norm is only a factor, so the first multiplies each stream as it is, and scales the products afterwards.

#include <algorithm>

#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/operand.h"
#include "models/flash_next/compute/gate_weights.h"
#include "models/flash_next/compute/held_weights.h"

namespace moraine::gpu {
namespace {

constexpr int kStreams = 4;
/// Each block reads its columns of all inputs, and each block of the second kernel reads all the products. Splitting a
/// stream in two (split-K) makes the two about equal.
constexpr int kStreamSplits = 2;
constexpr int kSplits = kStreams * kStreamSplits;

struct Arguments {
  compute::StreamReading gate;
  float share;
  compute::Rows updated;   ///< The streams, with the result.
  compute::Rows products;  ///< With `down` and `inject`: a row for each split of each input.
  compute::Rows squares;   ///< By input and by split.
  int block_inputs;        ///< A block takes so many.

  /// Of this block.
  MORAINE_DEVICE int inputs() const { return min(block_inputs, gate.streams.count - row_of(0)); }
  MORAINE_DEVICE int row_of(int input) const { return static_cast<int>(blockIdx.z) * block_inputs + input; }
  MORAINE_DEVICE int outputs() const { return gate.down.out + gate.inject.out; }
};

namespace downwards {

constexpr int kMostThreads = kRegistersAreFew ? 512 : 640;
constexpr int kRows = kLanes;  ///< Of a block.
using Weights = HeldWeights<kRows / 8, 4>;
static_assert(Weights::kColumns == 4 * kLanes);

/// A warp's shared memory. Its sums follow those of all warps, by input.
using Staged = StagedFour[kHeldInputs][kLanes];
struct WarpSums {
  float products[kRows];
  float squares;
};

/// A block for some rows of the matrices and one split. Each warp stages the columns that it multiplies.
template <bool kOnTiles>
MORAINE_KERNEL(kMostThreads, 1)
multiply(Arguments arguments) {
  const compute::StreamReading& gate = arguments.gate;
  const int warps = static_cast<int>(blockDim.x) / kLanes;
  const int first_row = static_cast<int>(blockIdx.x) * kRows;
  const int split = static_cast<int>(blockIdx.y), stream = split / kStreamSplits;
  const int first_column = (split % kStreamSplits * warps + warp()) * Weights::kColumns;
  const bool inside = first_column + 4 * lane() < gate.width();
  const int own = inside ? first_column + 4 * lane() : 0;
  const int column = stream * gate.width() + own;
  const bool has_result = gate.result.data != nullptr;
  pdl_trigger();
  const Weights weights(
      [&](int index) {
        const int row = min(first_row + index, arguments.outputs() - 1);
        return downward_row(gate, row) + (stream * gate.width() + first_column);
      },
      gate.width() - first_column);
  const Four norm = pack_at<4>(gate.norm + column);
  pdl_wait();

  const int inputs = arguments.inputs();
  const float raw_strength = has_result ? gate.strengths.row(arguments.row_of(min(lane(), inputs - 1)))[stream] : 0;
  Staged& staged = dynamic_shared<Staged>()[warp()];
  auto* const sums = reinterpret_cast<WarpSums*>(dynamic_shared<Staged>() + warps);
  MORAINE_UNROLL_BY(1)
  for (int first = 0; first < inputs; first += kHeldInputs) {
    Four values[kHeldInputs], results[kHeldInputs];
    MORAINE_UNROLL
    for (int i = 0; i < kHeldInputs; ++i) {
      const bool exists = inside && first + i < inputs;
      values[i] = exists ? pack_at<4>(gate.streams.row(arguments.row_of(first + i)) + column) : Four{};
      results[i] = exists && has_result ? pack_at<4>(gate.result.row(arguments.row_of(first + i)) + own) : Four{};
    }
    const float strengths = 2 * fast_sigmoid(by_now(raw_strength));
    MORAINE_UNROLL
    for (int i = 0; i < kHeldInputs; ++i) {
      if (first + i >= inputs) break;
      const float strength = shuffle(strengths, first + i);
      Four weighted;
      float squares = 0;
      MORAINE_UNROLL
      for (int k = 0; k < 4; ++k) {
        const float value = values[i][k] = fmaf(strength, results[i][k], values[i][k]);
        squares = fmaf(value, value, squares);
        weighted[k] = value * norm[k];
      }
      stage_four<kOnTiles>(staged[i], lane(), weighted);
      if (first_row > 0) continue;
      if (inside) pack_at<4>(arguments.updated.row(arguments.row_of(first + i)) + column) = values[i];
      squares = sum_lanes(squares);
      if (lane() == 0) sums[(first + i) * warps + warp()].squares = squares;
    }

    const int count = min(inputs - first, int{kHeldInputs});
    sync_warp();
    const Weights::Products products = weights.times<kOnTiles>(staged[0], kLanes, count);
    sync_warp();
    MORAINE_UNROLL
    for (int i = 0; i < kRows / 8; ++i) {
      if (Weights::input() < count)
        sums[(first + Weights::input()) * warps + warp()].products[Weights::row(i)] = products[i];
    }
  }
  __syncthreads();

  MORAINE_UNROLL_BY(1)
  for (int input = warp(); input < inputs; input += warps) {
    const WarpSums* parts = sums + input * warps;
    const int row = arguments.row_of(input);
    float total = 0;
    MORAINE_UNROLL
    for (int part = 0; part < kMostThreads / kLanes; ++part) total += part < warps ? parts[part].products[lane()] : 0;
    if (first_row + lane() < arguments.products.width)
      arguments.products.row(row * kSplits + split)[first_row + lane()] = total;
    if (first_row > 0) continue;
    const float squares = sum_lanes(lane() < warps ? parts[lane()].squares : 0.0F);
    if (lane() == 0) arguments.squares.row(row)[split] = squares;
  }
}

}  // namespace downwards

namespace upwards {

constexpr int kColumns = quant::kGroupValues;        ///< Of a block, in every stream.
constexpr int kWarps = kStreams * kColumns / kTile;  ///< Each has 16 of those in one stream.
using Weights = HeldWeights<2, 10>;
constexpr int kMostRank = Weights::kColumns;

/// For one input.
struct Staged {
  StagedFour summary[kMostRank / 4];
  float gates[kStreams * kColumns];
};

/// The factors of the streams' norms.
MORAINE_DEVICE Four inverses_of(const Arguments& arguments, int row) {
  const Four squares[] = {pack_at<4>(arguments.squares.row(row)), pack_at<4>(arguments.squares.row(row) + 4)};
  const float share = fast_inverse(static_cast<float>(arguments.gate.width()));
  Four inverses;
  MORAINE_UNROLL
  for (int i = 0; i < kStreams; ++i) {
    const float sum = squares[i / 2][i % 2 * 2] + squares[i / 2][i % 2 * 2 + 1];
    inverses[i] = fast_inverse_root(fmaf(sum, share, arguments.gate.epsilon));
  }
  return inverses;
}

/// Four of an input's summary from `first` on, with zeros past its end. There follow the strengths, which it stores.
MORAINE_DEVICE Four summarise(const Arguments& arguments, int row, int first) {
  const compute::StreamReading& gate = arguments.gate;
  if (first >= arguments.outputs()) return {};
  const Four inverses = inverses_of(arguments, row);
  Four sums{};
  MORAINE_UNROLL
  for (int split = 0; split < kSplits; ++split) {
    const Four products = pack_at<4>(arguments.products.row(row * kSplits + split) + first);
    MORAINE_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] = fmaf(inverses[split / kStreamSplits], products[i], sums[i]);
  }
  const bool is_summary = first < gate.down.out;
  MORAINE_UNROLL
  for (float& sum : sums.items) {
    sum *= arguments.share * (is_summary ? gate.down.scale : gate.inject.scale);
    if (is_summary) sum *= fast_sigmoid(sum);
  }
  if (is_summary) return sums;
  if (blockIdx.x == 0) pack_at<kStreams>(gate.strengths.row(row)) = sums;
  return {};
}

/// A block for each group of the result. The streams return to the residual here, where no other block reads them.
template <bool kOnTiles>
MORAINE_KERNEL(kWarps* kLanes, 2)
multiply(Arguments arguments) {
  constexpr int kFours = kMostRank / 4 + 1;
  const compute::StreamReading& gate = arguments.gate;
  const int first_column = static_cast<int>(blockIdx.x) * kColumns;
  const int first_row = warp() * kTile;
  pdl_trigger();
  const Weights weights(
      [&](int index) {
        const int row = first_row / kColumns * gate.width() + first_column + first_row % kColumns + index;
        return bf16_row(gate.up, row);
      },
      gate.up.in);
  if (thread() < kStreams) prefetch(gate.norm + thread() * gate.width() + first_column);
  pdl_wait();

  const int inputs = arguments.inputs();
  auto* const staged = dynamic_shared<Staged>();
  MORAINE_UNROLL_BY(1)
  for (int index = thread(); index < inputs * kFours; index += kWarps * kLanes) {
    const int input = index / kFours, four = index % kFours;
    const Four summary = summarise(arguments, arguments.row_of(input), 4 * four);
    if (four < kMostRank / 4) stage_four<kOnTiles>(staged[input].summary, four, summary);
  }
  // The last warps blend the inputs, since the first have summarised them.
  const int own_input = kWarps - 1 - warp(), own_row = arguments.row_of(own_input);
  Four values{};
  if (own_input < inputs) {
    const Four inverses = inverses_of(arguments, own_row);
    Four norm;
    MORAINE_UNROLL
    for (int stream = 0; stream < kStreams; ++stream) {
      const int column = stream * gate.width() + first_column + lane();
      values[stream] = arguments.updated.row(own_row)[column];
      norm[stream] = gate.norm[column];
    }
    MORAINE_UNROLL
    for (int stream = 0; stream < kStreams; ++stream) {
      gate.streams.row(own_row)[stream * gate.width() + first_column + lane()] = values[stream];
      values[stream] *= inverses[stream] * norm[stream];
    }
  }
  __syncthreads();

  MORAINE_UNROLL_BY(1)
  for (int first = 0; first < inputs; first += kHeldInputs) {
    const int count = min(inputs - first, int{kHeldInputs});
    const Weights::Products products =
        weights.times<kOnTiles>(staged[first].summary, sizeof(Staged) / sizeof(StagedFour), count);
    MORAINE_UNROLL
    for (int i = 0; i < 2; ++i) {
      if (Weights::input() < count) staged[first + Weights::input()].gates[first_row + Weights::row(i)] = products[i];
    }
  }
  __syncthreads();

  if (own_input >= inputs) return;
  float sum = 0;
  MORAINE_UNROLL
  for (int stream = 0; stream < kStreams; ++stream) {
    const float product = staged[own_input].gates[stream * kColumns + lane()];
    sum = fmaf(fast_sigmoid(gate.up.scale * product), values[stream], sum);
  }
  store_operand<1>(gate.out, own_row, first_column + lane(), {sum / kStreams});
}

}  // namespace upwards

template <bool kOnTiles>
void launch_both(const Queue& queue, Arguments arguments) {
  const compute::StreamReading& gate = arguments.gate;
  const int inputs = gate.streams.count;
  // Two blocks share a multiprocessor only for many inputs, since they leave the next kernel no room.
  const auto run = [&](auto kernel, runtime::Grid grid, int warps, size_t bytes, size_t input_bytes) {
    const int most_inputs = std::min<int>(upwards::kWarps, (queue.pace.shared_bytes - bytes) / input_bytes);
    const int shares = inputs > 4 ? std::max(1, 2 * queue.pace.multiprocessors / (grid.x * grid.y)) : 1;
    arguments.block_inputs = ceil_div(inputs, std::max(shares, ceil_div(inputs, most_inputs)));
    grid.z = ceil_div(inputs, arguments.block_inputs);
    launch(queue, kernel, with_pdl(queue, {grid, warps * kLanes, bytes + input_bytes * arguments.block_inputs}),
           arguments);
  };
  const int warps = ceil_div(gate.width(), kStreamSplits * downwards::Weights::kColumns);
  run(downwards::multiply<kOnTiles>, {ceil_div(arguments.products.width, downwards::kRows), kSplits}, warps,
      sizeof(downwards::Staged) * warps, sizeof(downwards::WarpSums) * warps);
  run(upwards::multiply<kOnTiles>, {gate.width() / upwards::kColumns}, upwards::kWarps, 0, sizeof(upwards::Staged));
}

}  // namespace

bool is_bf16_gate_of(int streams, const compute::StreamReading& gate) {
  constexpr quant::Type kType = quant::Type::BF16;
  return gate.down.type == kType && gate.up.type == kType && (gate.inject.out == 0 || gate.inject.type == kType) &&
         gate.streams.width == streams * gate.width();
}

bool fits_stream_gate(const compute::StreamReading& gate) {
  return is_bf16_gate_of(kStreams, gate) && gate.width() <= kStreamSplits * 4 * downwards::kMostThreads &&
         gate.up.in <= upwards::kMostRank && gate.up.in % 8 == 0;
}

void read_streams(const Queue& queue, compute::Scratch& scratch, const compute::StreamReading& gate) {
  const int inputs = gate.streams.count;
  const Arguments arguments = {gate, gate.share(), scratch.rows(inputs, gate.streams.width),
                               scratch.rows(inputs * kSplits, gate.down.out + gate.inject.out),
                               scratch.rows(inputs, kSplits)};
  const bool takes_tiles = queue.matrix_tiles && queue.pace.has_bf16_tiles;
  takes_tiles ? launch_both<kHoldsTiles>(queue, arguments) : launch_both<false>(queue, arguments);
}

}  // namespace moraine::gpu
