// The fused kernels of routines/patch_block.h. Both sides of a product lie in VRAM in 16 bits, so they go straight to
// shared memory, and half as many bytes cross the L2 cache for each input as in multiply_half_tiles.cu.

#include "compute/gpu/vendor/overlap.h"
#include "compute/gpu/vendor/registers.h"
#include "compute/gpu/vendor/tiles.h"
#include "compute/routines/patch_block.h"

namespace moraine::gpu {
namespace {

/// Rows of F16 or BF16 values.
struct Halves {
  uint16_t* data = nullptr;
  int count = 0;
  int width = 0;
  bool is_bf16 = false;

  MORAINE_DEVICE void store(int row, int column, float low, float high) const {
    *reinterpret_cast<uint32_t*>(data + static_cast<size_t>(row) * width + column) =
        is_bf16 ? pack_bf16(low, high) : pack_halves(low, high);
  }
};

/// In scratch memory.
Halves input_for(const compute::Matrix& weights, int rows, compute::Scratch& scratch) {
  return {scratch.take<uint16_t>(static_cast<size_t>(rows) * weights.in), rows, weights.in,
          weights.type == quant::Type::BF16};
}

struct Narrowing {
  compute::Rows in;
  compute::PatchNorm norm;  ///< Without a weight there is none.
  Halves out;
};

constexpr int kNarrowThreads = 128;

/// A warp takes one row.
MORAINE_KERNEL(kNarrowThreads, 1) narrow_rows(Narrowing work) {
  const int row = static_cast<int>(blockIdx.x) * (kNarrowThreads / kLanes) + warp();
  if (row >= work.in.count) return;
  const compute::PatchNorm& norm = work.norm;
  const auto each_four = [&](auto visit) {
    MORAINE_UNROLL_BY(3)
    for (int column = 4 * lane(); column < work.in.width; column += 4 * kLanes)
      visit(column, Four(pack_at<4>(work.in.row(row) + column)));
  };
  const auto mean_of = [&](auto term) {
    float sum = 0;
    each_four([&](int /*column*/, Four four) { sum += term(four[0]) + term(four[1]) + term(four[2]) + term(four[3]); });
    return sum_lanes(sum) / static_cast<float>(work.in.width);
  };
  const float mean = norm.bias != nullptr ? mean_of([](float value) { return value; }) : 0;
  const auto square = [&](float value) { return (value - mean) * (value - mean); };
  const float inverse = norm.weight != nullptr ? 1 / sqrtf(mean_of(square) + norm.epsilon) : 1;
  each_four([&](int column, Four four) {
    if (norm.weight != nullptr) {
      const Four weights = pack_at<4>(norm.weight + column);
      const Four biases = norm.bias != nullptr ? pack_at<4>(norm.bias + column) : Four{};
      MORAINE_UNROLL
      for (int i = 0; i < 4; ++i) four[i] = fmaf((four[i] - mean) * inverse, weights[i], biases[i]);
    }
    work.out.store(row, column, four[0], four[1]);
    work.out.store(row, column + 2, four[2], four[3]);
  });
}

void narrow(const runtime::Queue& queue, const Narrowing& work) {
  launch(queue, narrow_rows, {{ceil_div(work.in.count, kNarrowThreads / kLanes)}, kNarrowThreads}, work);
}

struct Product {
  enum class Ending {
    kStore,  ///< The sums go to `out`, without the bias.
    kAdd,    ///< With the bias, they are added to `out`.
    kGelu,   ///< GELU of that goes to `hidden`.
    kGeluByTanh,
  };

  Halves in;
  compute::Affine affine;
  Ending ending;
  compute::Rows out;
  Halves hidden{};
};

/// GELU's result is rounded to 16 bits, which hides these instructions' errors.
struct FastMath {
  MORAINE_DEVICE static float exp(float x) { return fast_exp(x); }
  MORAINE_DEVICE static float inverse(float x) { return fast_inverse(x); }
};

/// A block multiplies so many inputs by as many rows of weights.
constexpr int kSide = 128;
constexpr int kInputTiles = kRegistersAreFew ? 2 : 4;  ///< Of one warp.
constexpr int kWeightTiles = 4;
constexpr int kWeightWarps = kSide / (kWeightTiles * kTile);
constexpr int kThreads = kSide / (kInputTiles * kTile) * kWeightWarps * kLanes;
constexpr int kStageColumns = quant::kGroupValues;
constexpr int kStages = 3;
constexpr int kStride = kStageColumns / 2 + 4;  ///< In words. It spreads a tile's rows over all banks.

struct alignas(16) StageBuffer {
  uint32_t inputs[kSide][kStride];
  uint32_t weights[kSide][kStride];
};

/// A thread's share of bringing one side of the product to shared memory.
class Feeder {
 public:
  /// The matrix's last row stands in for those beyond it.
  MORAINE_DEVICE Feeder(const void* matrix, int first, int rows, int width) {
    MORAINE_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      sources_[i] = static_cast<const uint16_t*>(matrix) + static_cast<size_t>(min(first + row(i), rows - 1)) * width +
                    8 * piece();
    }
  }

  MORAINE_DEVICE void start(uint32_t (&to)[kSide][kStride], int column) const {
    MORAINE_UNROLL
    for (int i = 0; i < kLoads; ++i) start_copy(&to[row(i)][4 * piece()], in_vram(sources_[i]) + column);
  }

 private:
  static constexpr int kRowPieces = kStageColumns / 8;
  static constexpr int kLoads = kSide * kRowPieces / kThreads;

  MORAINE_DEVICE static int piece() { return thread() % kRowPieces; }
  /// Eight neighbouring threads write at once. Their two rows lie four apart, and so share no bank.
  MORAINE_DEVICE static int row(int load) {
    const int index = thread() / kRowPieces;
    return load * (kThreads / kRowPieces) + index / 8 * 8 + index % 2 * 4 + index / 2 % 4;
  }

  const uint16_t* sources_[kLoads];
};

using WarpSums = Sums<float>[kInputTiles][kWeightTiles];

/// Calls `store(row, column, low, high)` for each pair of neighbouring results, with their biases if they have any.
template <class Store>
MORAINE_DEVICE void for_each_pair(const Product& work, const WarpSums& sums, int first_input, int first_weight,
                                  Store store) {
  MORAINE_UNROLL
  for (int slot = 0; slot < kWeightTiles * Sums<float>::kItems / 2; ++slot) {
    const int m = slot / (Sums<float>::kItems / 2), item = slot % (Sums<float>::kItems / 2) * 2;
    const int column = first_weight + m * kTile + Sums<float>::column(item);
    if (column >= work.affine.weights.out) continue;
    const auto bias = work.ending != Product::Ending::kStore ? pack_at<2>(work.affine.bias + column) : Pack<float, 2>{};
    MORAINE_UNROLL
    for (int n = 0; n < kInputTiles; ++n) {
      const int row = first_input + n * kTile + Sums<float>::row(item);
      if (row < work.in.count) store(row, column, sums[n][m][item] + bias[0], sums[n][m][item + 1] + bias[1]);
    }
  }
}

MORAINE_DEVICE void finish(const Product& work, const WarpSums& sums, int first_input, int first_weight) {
  const auto each = [&](auto store) { for_each_pair(work, sums, first_input, first_weight, store); };
  if (work.ending == Product::Ending::kGelu) {
    each([&](int row, int column, float low, float high) {
      work.hidden.store(row, column, compute::gelu<FastMath>(low), compute::gelu<FastMath>(high));
    });
  } else if (work.ending == Product::Ending::kGeluByTanh) {
    each([&](int row, int column, float low, float high) {
      work.hidden.store(row, column, compute::gelu_by_tanh<FastMath>(low), compute::gelu_by_tanh<FastMath>(high));
    });
  } else {
    each([&](int row, int column, float low, float high) { pack_at<2>(work.out.row(row) + column) = {low, high}; });
  }
}

/// The sums of a product that is added begin as what it is added to, so those loads overlap the first stages'.
MORAINE_DEVICE void begin_with_residual(const Product& work, WarpSums& sums, int first_input, int first_weight) {
  MORAINE_UNROLL
  for (int tile = 0; tile < kInputTiles * kWeightTiles; ++tile) {
    const int n = tile / kWeightTiles, m = tile % kWeightTiles;
    MORAINE_UNROLL
    for (int item = 0; item < Sums<float>::kItems; item += 2) {
      const int row = first_input + n * kTile + Sums<float>::row(item);
      const int column = first_weight + m * kTile + Sums<float>::column(item);
      if (row >= work.out.count || column >= work.out.width) continue;
      const Pack<float, 2> pair = pack_at<2>(work.out.row(row) + column);
      sums[n][m][item] = pair[0];
      sums[n][m][item + 1] = pair[1];
    }
  }
}

template <bool kIsBf16>
MORAINE_KERNEL(kThreads, 2)
multiply_patches(Product work) {
  if (!has_tiles()) return;
  StageBuffer* const stages = dynamic_shared<StageBuffer>();
  const int width = work.in.width;
  const int block_input = static_cast<int>(blockIdx.y) * kSide, block_weight = static_cast<int>(blockIdx.x) * kSide;
  const Feeder inputs(work.in.data, block_input, work.in.count, width);
  const Feeder weights(work.affine.weights.data, block_weight, work.affine.weights.out, width);
  const auto start = [&](int stage, int column) {
    if (column < width) {
      inputs.start(stages[stage].inputs, column);
      weights.start(stages[stage].weights, column);
    }
    close_copies();
  };
  start(0, 0);
  start(1, kStageColumns);

  const int own_input = warp() / kWeightWarps * kInputTiles * kTile;
  const int own_weight = warp() % kWeightWarps * kWeightTiles * kTile;
  WarpSums sums;
  if (work.ending == Product::Ending::kAdd)
    begin_with_residual(work, sums, block_input + own_input, block_weight + own_weight);
  MORAINE_UNROLL_BY(1)
  for (int column = 0, turn = 0; column < width; column += kStageColumns, turn = turn == kStages - 1 ? 0 : turn + 1) {
    await_earlier_copies();
    __syncthreads();
    const StageBuffer& stage = stages[turn];
    MORAINE_UNROLL
    for (int word = 0; word < kStageColumns / 2; word += kTileWords) {
      Tile left[kInputTiles], right[kWeightTiles];
      MORAINE_UNROLL
      for (int m = 0; m < kWeightTiles; ++m)
        right[m] = load_right_tile(&stage.weights[own_weight + m * kTile][word], kStride);
      MORAINE_UNROLL
      for (int n = 0; n < kInputTiles; ++n) left[n] = load_tile(&stage.inputs[own_input + n * kTile][word], kStride);
      // The copies start while the first tiles are on their way. They take the stage of the turn before.
      if (word == 0) start(turn == 0 ? kStages - 1 : turn - 1, column + (kStages - 1) * kStageColumns);
      MORAINE_UNROLL
      for (int tile = 0; tile < kInputTiles * kWeightTiles; ++tile) {
        const int n = tile / kWeightTiles, m = tile % kWeightTiles;
        kIsBf16 ? multiply_bf16(sums[n][m], left[n], right[m]) : multiply_halves(sums[n][m], left[n], right[m]);
      }
    }
  }
  finish(work, sums, block_input + own_input, block_weight + own_weight);
}

void multiply(const runtime::Queue& queue, const Product& work) {
  const runtime::Grid grid = {ceil_div(work.affine.weights.out, kSide), ceil_div(work.in.count, kSide)};
  launch(queue, work.in.is_bf16 ? multiply_patches<true> : multiply_patches<false>,
         {grid, kThreads, kStages * sizeof(StageBuffer)}, work);
}

bool can_fuse(const runtime::Queue& queue, const compute::Matrix& weights) {
  const bool is_half =
      weights.type == quant::Type::F16 || (weights.type == quant::Type::BF16 && queue.pace.has_bf16_tiles);
  return queue.rounds_inputs && is_half && queue.pace.shared_bytes >= kStages * sizeof(StageBuffer);
}

}  // namespace
}  // namespace moraine::gpu

namespace moraine::compute {

using Ending = gpu::Product::Ending;

bool AddPatchAttention::is_fused(const gpu::runtime::Queue& queue) const {
  return gpu::can_fuse(queue, qkv.weights) && out.weights.type == qkv.weights.type;
}

void AddPatchAttention::launch(const gpu::runtime::Queue& queue, Scratch& scratch) const {
  const gpu::Halves rows = gpu::input_for(qkv.weights, residual.count, scratch);
  const Rows projected = scratch.rows(residual.count, qkv.weights.out);
  // Attention works on a copy of its heads, so its result can take their place.
  const Rows attended = {projected.data, residual.count, residual.width};
  gpu::narrow(queue, {residual, norm, rows});
  gpu::multiply(queue, {rows, qkv, Ending::kStore, projected});
  attention(projected, attended).launch(queue, scratch);
  gpu::narrow(queue, {attended, {}, rows});
  gpu::multiply(queue, {rows, out, Ending::kAdd, residual});
}

bool AddPatchFeedForward::is_fused(const gpu::runtime::Queue& queue) const {
  return gpu::can_fuse(queue, up.weights) && gpu::can_fuse(queue, down.weights);
}

void AddPatchFeedForward::launch(const gpu::runtime::Queue& queue, Scratch& scratch) const {
  const gpu::Halves in = gpu::input_for(up.weights, residual.count, scratch);
  const gpu::Halves hidden = gpu::input_for(down.weights, residual.count, scratch);
  gpu::narrow(queue, {residual, norm, in});
  gpu::multiply(queue, {in, up, by_tanh ? Ending::kGeluByTanh : Ending::kGelu, {}, hidden});
  gpu::multiply(queue, {hidden, down, Ending::kAdd, residual});
}

}  // namespace moraine::compute
