// F16 or BF16 matrix times a prompt's rows, on tensor cores. The inputs are rounded to the weights' format on their way
// to shared memory. Each result is one chain of products along its row, whatever the size of the blocks, so it does not
// depend on the chunk size. multiply_float_tiles.cu is the exact fallback.

#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/task.h"
#include "compute/gpu/vendor/tiles.h"

namespace moraine::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kLanes;
constexpr int kStageValues = 4096;  ///< Of the weights, and as many of the inputs.

/// A block multiplies `kSide` rows of weights by as many inputs.
template <int kSideCount>
struct Square {
  static constexpr int kSide = kSideCount;
  static constexpr int kColumns = kStageValues / kSide;
  static constexpr int kStride = kColumns / 2 + 4;  ///< In words. It spreads a tile's rows over all banks.
  static constexpr int kTiles = kSide / kTile;
  static constexpr int kRowWarps = kTiles < 4 ? kTiles : 4;
  static constexpr int kInputWarps = 2;
  static constexpr int kRowTiles = kTiles / kRowWarps;
  static constexpr int kInputTiles = kTiles / kInputWarps;

  struct alignas(16) StageBuffer {
    uint32_t weights[kSide][kStride];
    uint32_t inputs[kSide][kStride];
  };
  struct Shared {
    StageBuffer stages[2];
    float gains[kSide];  ///< By input, for F16.
  };
};

/// F16 ends at 65,504, so an input is first multiplied by a power of two that brings its largest value near 2^14.
template <class Shape>
MORAINE_DEVICE void find_gains(const compute::Operand& input, const Task& task, float* gains) {
  for (int index = warp(); index < Shape::kSide; index += kWarps) {
    const quant::GroupScale* scales = input.scales_of(task.target_row(min(index, task.count - 1)));
    uint32_t largest = 0;
    for (int group = lane(); group < input.groups(); group += kLanes)
      largest = max(largest, quant::magnitude_bits(scales[group].scale));
    // A scale is a 127th of its group's largest value.
    const uint32_t exponent = min(max(max_lanes(largest) >> 23, 16U), 240U);
    if (lane() == 0) gains[index] = same_bits<float>((2 * 127 + 7 - exponent) << 23);
  }
  __syncthreads();
}

/// Brings a thread's share of each stage to shared memory. The inputs wait in registers meanwhile.
template <class Shape, bool kIsBf16>
class Feeder {
 public:
  MORAINE_DEVICE Feeder(const compute::Operand& input, const Task& task, const Slab& slab)
      : slab_(slab), width_(input.width()) {
    MORAINE_UNROLL
    for (int i = 0; i < kLoads; ++i)
      rows_[i] = input.values.row(task.target_row(min(input_row(i), task.count - 1))) + input_column();
  }

  MORAINE_DEVICE void start(typename Shape::StageBuffer& stage, int first_column) {
    constexpr int kRowPieces = Shape::kColumns * 2 / kPieceBytes;
    const int column = thread() % kRowPieces * (kPieceBytes / 2);
    MORAINE_UNROLL
    for (int first = 0; first < Shape::kSide; first += kThreads / kRowPieces) {
      const int row = first + thread() / kRowPieces;
      if (first_column + column < width_)
        start_copy(&stage.weights[row][column / 2], slab_.row(row, 2 * (first_column + column)));
    }
    const int offset = first_column + input_column() < width_ ? first_column : -input_column();
    MORAINE_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      values_[i] = pack_at<4>(in_vram(rows_[i] + offset));
      if (input_column() % kLineValues == 0 && offset + kAhead < width_) prefetch(rows_[i] + offset + kAhead);
    }
  }

  /// A barrier must follow.
  MORAINE_DEVICE void finish(typename Shape::StageBuffer& stage, const float* gains) const {
    MORAINE_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      const float gain = kIsBf16 ? 1 : gains[input_row(i)];
      const auto round = [&](int first) {
        return kIsBf16 ? pack_bf16(values_[i][first], values_[i][first + 1])
                       : pack_halves(gain * values_[i][first], gain * values_[i][first + 1]);
      };
      pack_at<2>(&stage.inputs[input_row(i)][input_column() / 2]) = {round(0), round(2)};
    }
    await_copies();
  }

 private:
  static constexpr int kLoads = kStageValues / 4 / kThreads;
  static constexpr int kLineValues = kLineBytes / sizeof(float);
  /// One stage in flight covers the latency of the second-level cache, but not that of VRAM.
  static constexpr int kAhead = 4 * Shape::kColumns;
  static constexpr int kRowFours = Shape::kColumns / 4;

  MORAINE_DEVICE static int input_row(int load) { return (load * kThreads + thread()) / kRowFours; }
  MORAINE_DEVICE static int input_column() { return thread() % kRowFours * 4; }

  const Slab& slab_;
  int width_;
  const float* rows_[kLoads];
  Four values_[kLoads];
};

/// A warp's results. A tile's rows are inputs, so that a lane's neighbouring items are neighbours in the target.
template <class Shape>
class WarpProducts {
 public:
  MORAINE_DEVICE static bool has_work(const Task& task, const Slab& slab) {
    return first_input(0) < task.count && first_row(0) < slab.rows;
  }

  template <bool kIsBf16>
  MORAINE_DEVICE void add(const typename Shape::StageBuffer& stage, int first_word) {
    Tile weights[Shape::kRowTiles];
    MORAINE_UNROLL
    for (int m = 0; m < Shape::kRowTiles; ++m)
      weights[m] = load_right_tile(&stage.weights[first_row(m)][first_word], Shape::kStride);
    MORAINE_UNROLL
    for (int n = 0; n < Shape::kInputTiles; ++n) {
      const Tile inputs = load_tile(&stage.inputs[first_input(n)][first_word], Shape::kStride);
      MORAINE_UNROLL
      for (int m = 0; m < Shape::kRowTiles; ++m)
        kIsBf16 ? multiply_bf16(sums_[n][m], inputs, weights[m]) : multiply_halves(sums_[n][m], inputs, weights[m]);
    }
  }

  /// `gains` is null for BF16.
  MORAINE_DEVICE void store(const Products& products, const Products::Part& part, const Task& task, const Slab& slab,
                            const float* gains) const {
    const bool is_plain = products.hidden.values.data == nullptr && !part.target.add && part.target.rows.width % 2 == 0;
    MORAINE_UNROLL
    for (int tile = 0; tile < Shape::kInputTiles * Shape::kRowTiles; ++tile) {
      const int n = tile / Shape::kRowTiles, m = tile % Shape::kRowTiles;
      MORAINE_UNROLL
      for (int item = 0; item < Sums<float>::kItems; item += 2) {
        const int input = first_input(n) + Sums<float>::row(item);
        const int row = first_row(m) + Sums<float>::column(item);
        if (input >= task.count || row >= slab.rows) continue;
        // Dividing by a power of two is subtracting its exponent.
        const float inverse =
            gains == nullptr ? 1 : same_bits<float>((2U * 127 << 23) - same_bits<uint32_t>(gains[input]));
        const float low = part.scale * (inverse * sums_[n][m][item]);
        const float high = part.scale * (inverse * sums_[n][m][item + 1]);
        const int target_row = task.target_row(input);
        if (is_plain) {
          pack_at<2>(part.target.rows.row(target_row) + slab.first + row) = {part.target.scale * low,
                                                                             part.target.scale * high};
          continue;
        }
        // With two copies of this, clang does not unroll the loop over the tiles, and keeps the sums in memory.
        MORAINE_UNROLL_BY(1)
        for (int own = row; own < min(row + 2, slab.rows); ++own)
          store_tile_product(products, part.target, target_row, slab.first + own, own == row ? low : high);
      }
    }
  }

 private:
  MORAINE_DEVICE static int first_row(int tile) {
    return (warp() % Shape::kRowWarps * Shape::kRowTiles + tile) * kTile;
  }
  MORAINE_DEVICE static int first_input(int tile) {
    return (warp() / Shape::kRowWarps * Shape::kInputTiles + tile) * kTile;
  }

  Sums<float> sums_[Shape::kInputTiles][Shape::kRowTiles];
};

template <class Shape, bool kIsBf16>
MORAINE_DEVICE void multiply_slab(const Products& products, const Task& task, const Slab& slab,
                                  WarpProducts<Shape>& sums) {
  auto& shared = *dynamic_shared<typename Shape::Shared>();
  const int width = products.input.width();
  if (!kIsBf16) find_gains<Shape>(products.input, task, shared.gains);
  Feeder<Shape, kIsBf16> feeder(products.input, task, slab);
  const bool has_work = sums.has_work(task, slab);
  feeder.start(shared.stages[0], 0);
  MORAINE_UNROLL_BY(1)
  for (int column = 0, turn = 0; column < width; column += Shape::kColumns, turn ^= 1) {
    feeder.finish(shared.stages[turn], shared.gains);
    __syncthreads();
    if (column + Shape::kColumns < width) feeder.start(shared.stages[turn ^ 1], column + Shape::kColumns);
    if (!has_work) continue;
    MORAINE_UNROLL
    for (int done = 0; done < Shape::kColumns; done += kTile) {
      if (done < quant::kGroupValues || column + done < width)
        sums.template add<kIsBf16>(shared.stages[turn], done / 2);
    }
  }
}

template <class Shape>
MORAINE_KERNEL(kThreads, 2)
multiply(Products products) {
  if (!has_tiles()) return;
  pdl_wait();
  const Task task = find_task(products, Shape::kSide);
  const Slab slab = find_slab(find_part(products), task);
  const bool is_bf16 = slab.type == quant::Type::BF16;
  WarpProducts<Shape> sums;
  is_bf16 ? multiply_slab<Shape, true>(products, task, slab, sums)
          : multiply_slab<Shape, false>(products, task, slab, sums);
  sums.store(products, find_part(products), task, slab,
             is_bf16 ? nullptr : dynamic_shared<typename Shape::Shared>()->gains);
  round_hidden(products, task, slab);
}

/// Returns false, unless `is_last`, if blocks of this size would leave multiprocessors idle.
template <class Shape>
bool launch_with(const Queue& queue, Products products, bool is_last = false) {
  const int tiles = products.cut_into_tiles([](const Products::Part&) { return Shape::kSide; });
  const runtime::Grid grid = products.grid(tiles, Shape::kSide);
  const bool fills =
      int64_t{grid.x} * grid.y * grid.z >= queue.pace.multiprocessors && 2 * products.target_rows > Shape::kSide;
  if (fills || is_last)
    launch(queue, multiply<Shape>, with_pdl(queue, {grid, kThreads, sizeof(typename Shape::Shared)}), products);
  return fills;
}

}  // namespace

void multiply_half_tiles(const Queue& queue, const Products& products) {
  if (!launch_with<Square<128>>(queue, products) && !launch_with<Square<64>>(queue, products))
    launch_with<Square<32>>(queue, products, true);
}

}  // namespace moraine::gpu
