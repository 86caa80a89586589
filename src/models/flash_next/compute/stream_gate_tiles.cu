// A prompt's `StreamReading` with BF16 weights on tensor cores. Its cost is the traffic of the streams, so they are
// read only twice: once to add the result and round them, and once to blend them as their gates leave the tensor cores.
// A stream's norm is only a factor, which is applied to its products afterwards.

#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/operand.h"
#include "compute/gpu/vendor/overlap.h"
#include "compute/gpu/vendor/tiles.h"
#include "models/flash_next/compute/gate_weights.h"

namespace moraine::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kLanes;
constexpr int kStreams = 4;
/// The product with `down` is split along its rows (split-K), by the same measure for any number of inputs.
constexpr int kStreamSplits = 2;
constexpr int kSplits = kStreams * kStreamSplits;

constexpr int kSide = 128;  ///< A block multiplies so many rows of weights by as many inputs.
constexpr int kStageColumns = 32;
constexpr int kStages = 3;
constexpr int kInputTiles = 2;  ///< Of a warp, which has one tile of weights for each stream.

struct Arguments {
  compute::StreamReading gate;
  float share;
  uint16_t* rounded;       ///< The streams times the norm's weights, as BF16.
  float* inverses;         ///< Of each stream's root mean square.
  compute::Rows products;  ///< With `down` and `inject`: a row for each split of each input.
  uint16_t* summaries;     ///< As BF16.

  MORAINE_DEVICE int outputs() const { return gate.down.out + gate.inject.out; }
};

/// A block for one stream of one row.
MORAINE_KERNEL(kThreads, 4) update_stream(Arguments arguments) {
  constexpr int kInFlight = 3;
  __shared__ float warp_squares[kWarps];
  pdl_wait();
  const compute::StreamReading& gate = arguments.gate;
  const int row = static_cast<int>(blockIdx.x) / kStreams, stream = static_cast<int>(blockIdx.x) % kStreams;
  const bool has_result = gate.result.data != nullptr;
  const float strength = has_result ? 2 * quant::sigmoid(gate.strengths.row(row)[stream]) : 0;
  float* const values = gate.streams.row(row) + stream * gate.width();
  uint16_t* const rounded = arguments.rounded + static_cast<size_t>(blockIdx.x) * gate.width();
  float squares = 0;
  MORAINE_UNROLL_BY(1)
  for (int first = 4 * thread(); first < gate.width(); first += 4 * kThreads * kInFlight) {
    Four earlier[kInFlight], results[kInFlight];
    MORAINE_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const int column = first + 4 * kThreads * i;
      earlier[i] = column < gate.width() ? pack_at<4>(values + column) : Four{};
      results[i] = column < gate.width() && has_result ? pack_at<4>(gate.result.row(row) + column) : Four{};
    }
    MORAINE_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const int column = first + 4 * kThreads * i;
      if (column >= gate.width()) break;
      Four weighted = pack_at<4>(gate.norm + stream * gate.width() + column);
      MORAINE_UNROLL
      for (int k = 0; k < 4; ++k) {
        const float value = earlier[i][k] = fmaf(strength, results[i][k], earlier[i][k]);
        squares = fmaf(value, value, squares);
        weighted[k] *= value;
      }
      if (has_result) pack_at<4>(values + column) = earlier[i];
      pack_at<2>(reinterpret_cast<uint32_t*>(rounded + column)) = {pack_bf16(weighted[0], weighted[1]),
                                                                   pack_bf16(weighted[2], weighted[3])};
    }
  }
  squares = sum_lanes(squares);
  if (lane() == 0) warp_squares[warp()] = squares;
  __syncthreads();
  squares = sum_lanes<kWarps>(warp_squares[lane() % kWarps]);
  if (thread() == 0)
    arguments.inverses[blockIdx.x] = 1.0F / sqrtf(squares / static_cast<float>(gate.width()) + gate.epsilon);
}

/// The products of a block, of which a warp has `kStreams` adjacent tiles of weights times `kInputTiles` of inputs.
/// A tile's rows are inputs, so that a lane's neighbouring items are neighbours in memory.
class BlockProducts {
 public:
  static constexpr int kStride = kStageColumns / 2 + 4;  ///< In words. It spreads a tile's rows over all banks.
  using StageBuffer = uint32_t[2][kSide][kStride];       ///< The weights, and the inputs.

  MORAINE_DEVICE static int first_row(int tile) { return (warp() % 2 * kStreams + tile) * kTile; }
  MORAINE_DEVICE static int first_input(int tile) { return (warp() / 2 * kInputTiles + tile) * kTile; }

  /// `weights_of` and `input_of` give the first of so many `columns` in one of the block's rows.
  template <class WeightsOf, class InputOf>
  MORAINE_DEVICE BlockProducts(int rows, int inputs, int columns, WeightsOf weights_of, InputOf input_of) {
    constexpr int kRowPieces = 2 * kStageColumns / kPieceBytes;
    constexpr int kPasses = kSide * kRowPieces / kThreads;
    const int piece = thread() % kRowPieces;
    const uint16_t* sources[2][kPasses];
    MORAINE_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      const int row = (pass * kThreads + thread()) / kRowPieces;
      sources[0][pass] = weights_of(min(row, rows - 1)) + piece * kPieceBytes / 2;
      sources[1][pass] = input_of(min(row, inputs - 1)) + piece * kPieceBytes / 2;
    }
    const auto start = [&](int slot, int column) {
      MORAINE_UNROLL
      for (int i = 0; i < 2 * kPasses; ++i) {
        const int row = (i / 2 * kThreads + thread()) / kRowPieces;
        start_copy_if(column < columns, &dynamic_shared<StageBuffer>()[slot][i % 2][row][4 * piece],
                      sources[i % 2][i / 2] + column);
      }
      close_copies();
    };

    const bool has_work = first_row(0) < rows && first_input(0) < inputs;
    start(0, 0);
    start(1, kStageColumns);
    MORAINE_UNROLL_BY(1)
    for (int column = 0, slot = 0; column < columns; column += kStageColumns, slot = slot == 2 ? 0 : slot + 1) {
      await_earlier_copies();
      __syncthreads();
      start(slot == 0 ? 2 : slot - 1, column + 2 * kStageColumns);
      if (has_work) add(dynamic_shared<StageBuffer>()[slot]);
    }
  }

  MORAINE_DEVICE const Sums<float>& tile(int input_tile, int row_tile) const { return sums_[input_tile][row_tile]; }

 private:
  MORAINE_DEVICE void add(const StageBuffer& stage) {
    MORAINE_UNROLL
    for (int word = 0; word < kStageColumns / 2; word += kTileWords) {
      Tile inputs[kInputTiles];
      MORAINE_UNROLL
      for (int n = 0; n < kInputTiles; ++n) inputs[n] = load_tile(&stage[1][first_input(n)][word], kStride);
      MORAINE_UNROLL
      for (int m = 0; m < kStreams; ++m) {
        const Tile weights = load_right_tile(&stage[0][first_row(m)][word], kStride);
        MORAINE_UNROLL
        for (int n = 0; n < kInputTiles; ++n) multiply_bf16(sums_[n][m], inputs[n], weights);
      }
    }
  }

  Sums<float> sums_[kInputTiles][kStreams];
};

/// `blockIdx` names some rows of `down` and `inject`, a split, and some inputs.
MORAINE_KERNEL(kThreads, 2) multiply_down(Arguments arguments) {
  if (!has_tiles()) return;
  pdl_wait();
  const compute::StreamReading& gate = arguments.gate;
  const int first_row = static_cast<int>(blockIdx.x) * kSide, first_input = static_cast<int>(blockIdx.z) * kSide;
  const int split = static_cast<int>(blockIdx.y);
  const int rows = arguments.outputs() - first_row, inputs = gate.streams.count - first_input;
  const int columns = gate.width() / kStreamSplits;
  const BlockProducts products(
      rows, inputs, columns, [&](int index) { return downward_row(gate, first_row + index) + split * columns; },
      [&](int input) {
        return arguments.rounded + (static_cast<size_t>(first_input + input) * kSplits + split) * columns;
      });

  MORAINE_UNROLL
  for (int tile = 0; tile < kInputTiles * kStreams; ++tile) {
    const Sums<float>& sums = products.tile(tile / kStreams, tile % kStreams);
    MORAINE_UNROLL
    for (int item = 0; item < Sums<float>::kItems; item += 2) {
      const int input = BlockProducts::first_input(tile / kStreams) + Sums<float>::row(item);
      const int row = BlockProducts::first_row(tile % kStreams) + Sums<float>::column(item);
      if (input < inputs && row < rows)
        pack_at<2>(arguments.products.row((first_input + input) * kSplits + split) + first_row + row) = {
            sums[item], sums[item + 1]};
    }
  }
}

/// A block for each input.
MORAINE_KERNEL(kThreads, 4) summarise(Arguments arguments) {
  pdl_wait();
  const compute::StreamReading& gate = arguments.gate;
  const int input = static_cast<int>(blockIdx.x);
  for (int output = thread(); output < arguments.outputs(); output += kThreads) {
    float sum = 0;
    MORAINE_UNROLL
    for (int split = 0; split < kSplits; ++split) {
      sum = fmaf(arguments.inverses[input * kStreams + split / kStreamSplits],
                 arguments.products.row(input * kSplits + split)[output], sum);
    }
    if (output < gate.down.out) {
      arguments.summaries[input * gate.down.out + output] =
          quant::float_to_bf16(quant::silu(arguments.share * gate.down.scale * sum));
    } else {
      gate.strengths.row(input)[output - gate.down.out] = arguments.share * gate.inject.scale * sum;
    }
  }
}

/// `blockIdx` names a group of the result, whose gates in all streams are the block's rows, and some inputs.
MORAINE_KERNEL(kThreads, 2) multiply_up_and_blend(Arguments arguments) {
  constexpr int kColumns = quant::kGroupValues;
  using Blends = float[kSide][kColumns + 4];
  static_assert(kStreams * kColumns == kSide && sizeof(Blends) <= kStages * sizeof(BlockProducts::StageBuffer));
  if (!has_tiles()) return;
  pdl_wait();
  const compute::StreamReading& gate = arguments.gate;
  const int first_column = static_cast<int>(blockIdx.x) * kColumns, first_input = static_cast<int>(blockIdx.y) * kSide;
  const int inputs = min(gate.streams.count - first_input, int{kSide});
  for (int line = thread(); line < inputs * kStreams; line += kThreads)
    prefetch(gate.streams.row(first_input + line / kStreams) + line % kStreams * gate.width() + first_column);
  const BlockProducts gates(
      kSide, inputs, gate.up.in,
      [&](int row) {
        const int stream = row / kTile % kStreams, column = row / (kTile * kStreams) * kTile + row % kTile;
        return bf16_row(gate.up, stream * gate.width() + first_column + column);
      },
      [&](int input) { return arguments.summaries + (first_input + input) * gate.up.in; });
  __syncthreads();

  Blends& blends = *dynamic_shared<Blends>();
  MORAINE_UNROLL
  for (int n = 0; n < kInputTiles; ++n) {
    if (BlockProducts::first_input(n) >= inputs) break;
    MORAINE_UNROLL
    for (int item = 0; item < Sums<float>::kItems; item += 2) {
      const int input = BlockProducts::first_input(n) + Sums<float>::row(item);
      const int row = first_input + min(input, inputs - 1);
      const int column = warp() % 2 * kTile + Sums<float>::column(item);
      const Four inverses = pack_at<kStreams>(arguments.inverses + row * kStreams);
      Pack<float, 2> blend{};
      MORAINE_UNROLL
      for (int stream = 0; stream < kStreams; ++stream) {
        const int place = stream * gate.width() + first_column + column;
        const Pack<float, 2> values = pack_at<2>(gate.streams.row(row) + place), norm = pack_at<2>(gate.norm + place);
        MORAINE_UNROLL
        for (int i = 0; i < 2; ++i) {
          const float opening = fast_sigmoid(gate.up.scale * gates.tile(n, stream)[item + i]);
          blend[i] = fmaf(opening, values[i] * inverses[stream] * norm[i], blend[i]);
        }
      }
      pack_at<2>(&blends[input][column]) = {blend[0] / kStreams, blend[1] / kStreams};
    }
  }
  __syncthreads();

  constexpr int kSpan = kColumns / 4;
  MORAINE_UNROLL_BY(1)
  for (int input = thread() / kSpan; input - lane() / kSpan < inputs; input += kThreads / kSpan) {
    const int column = thread() % kSpan * 4;
    const Four values = pack_at<4>(&blends[min(input, inputs - 1)][column]);
    if (input < inputs) pack_at<4>(gate.out.values.row(first_input + input) + first_column + column) = values;
    store_codes(gate.out, first_input + input, first_column + column, values, input < inputs);
  }
}

}  // namespace

bool fits_stream_gate_tiles(const Queue& queue, const compute::StreamReading& gate) {
  return queue.rounds_inputs && queue.pace.has_bf16_tiles && is_bf16_gate_of(kStreams, gate) &&
         gate.width() % (kStreamSplits * kStageColumns) == 0 && gate.up.in % kStageColumns == 0;
}

void read_streams_by_tiles(const Queue& queue, compute::Scratch& scratch, const compute::StreamReading& gate) {
  const int inputs = gate.streams.count;
  const int outputs = gate.down.out + gate.inject.out;
  const Arguments arguments = {gate,
                               gate.share(),
                               scratch.take<uint16_t>(gate.streams.size()),
                               scratch.rows(inputs, kStreams).data,
                               scratch.rows(inputs * kSplits, outputs),
                               scratch.take<uint16_t>(static_cast<size_t>(inputs) * gate.up.in)};
  constexpr size_t kSharedBytes = kStages * sizeof(BlockProducts::StageBuffer);
  const int tasks = ceil_div(inputs, kSide);
  launch(queue, update_stream, with_pdl(queue, {{inputs * kStreams}, kThreads}), arguments);
  launch(queue, multiply_down, with_pdl(queue, {{ceil_div(outputs, kSide), kSplits, tasks}, kThreads, kSharedBytes}),
         arguments);
  launch(queue, summarise, with_pdl(queue, {{inputs}, kThreads}), arguments);
  launch(queue, multiply_up_and_blend,
         with_pdl(queue, {{gate.width() / quant::kGroupValues, tasks}, kThreads, kSharedBytes}), arguments);
}

}  // namespace moraine::gpu
