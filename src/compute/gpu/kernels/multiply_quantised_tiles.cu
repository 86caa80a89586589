// Quantised matrix times many rows, for prompts. A block unpacks 128 rows of weights to bytes in shared memory, a few
// groups at a time, and multiplies them by 64 rows of activations on the matrix units.

#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/raw_rows.h"
#include "compute/gpu/kernels/tile_terms.h"
#include "compute/gpu/vendor/registers.h"
#include "quant/formats.h"

namespace moraine::gpu {
namespace {

using quant::kGroupWords;

constexpr int kThreads = 256;
constexpr int kOutputs = 128;
constexpr int kInputs = compute::ExpertJob::kMaxPicks;
constexpr int kStageGroups = 4;
constexpr int kStride = kStageGroups * kGroupWords + 4;  // The padding spreads a tile's rows over all banks.
/// A warp takes kSide x kSide tiles.
constexpr int kSide = 2;
constexpr int kWarpSpan = kSide * kTile;
static_assert(kInputs * kStageGroups == kThreads && quant::kSegmentGroups % kStageGroups == 0);

/// The rows that it is unpacked from follow it.
struct Stage {
  alignas(16) uint32_t weights[kOutputs][kStride];
  alignas(16) uint32_t inputs[kInputs][kStride];
  alignas(16) TileScale input_scales[kStageGroups][kInputs + 4];
  float scales[kStageGroups][kOutputs + 8];
  float offsets[kStageGroups][kOutputs + 8];  ///< Or second scales.
  Pack<int8_t, 4> factors[kStageGroups][kOutputs + 8];
  int target_rows[kInputs];

  MORAINE_DEVICE std::byte* raw_rows() { return reinterpret_cast<std::byte*>(this + 1); }
};

using WarpSums = Sums<float>[kSide][kSide];

MORAINE_DEVICE int warp_output() { return warp() % (kOutputs / kWarpSpan) * kWarpSpan; }
MORAINE_DEVICE int warp_input() { return warp() / (kOutputs / kWarpSpan) * kWarpSpan; }

/// Each thread unpacks one group of two rows.
template <class Format>
MORAINE_DEVICE void stage_weights(Stage& stage, const Slab& slab, unsigned group) {
  constexpr RawRows kRaw = RawRows::of<Format>(kStageGroups);
  constexpr int kRowsAtOnce = kThreads / kStageGroups;
  const int slot = thread() % kStageGroups;
  MORAINE_UNROLL
  for (int round = 0; round < kOutputs / kRowsAtOnce; ++round) {
    const int row = round * kRowsAtOnce + thread() / kStageGroups;
    const std::byte* raw = stage.raw_rows() + kRaw.offset(slab, row, group / kRaw.groups);
    const quant::Group weights =
        Format::unpack(raw + block_offset<Format>(group % kRaw.groups), group % Format::kBlockGroups);
    uint32_t* codes = &stage.weights[row][slot * kGroupWords];
    pack_at<4>(codes) = {weights.codes[0], weights.codes[1], weights.codes[2], weights.codes[3]};
    pack_at<4>(codes + 4) = {weights.codes[4], weights.codes[5], weights.codes[6], weights.codes[7]};
    stage.scales[slot][row] = weights.scale;
    if constexpr (Format::kHasOffset) stage.offsets[slot][row] = weights.offset;
    if constexpr (Format::kHasTwoScales) stage.offsets[slot][row] = weights.high_scale;
    if constexpr (Format::kHasFactors) {
      stage.factors[slot][row] = {static_cast<int8_t>(weights.factors[0]), static_cast<int8_t>(weights.factors[1]),
                                  static_cast<int8_t>(weights.offset_factors[0]),
                                  static_cast<int8_t>(weights.offset_factors[1])};
    }
  }
}

/// All of a staged group but its codes.
template <class Format>
MORAINE_DEVICE quant::Group staged_scales(const Stage& stage, int slot, int row) {
  quant::Group group{};
  group.scale = stage.scales[slot][row];
  if constexpr (Format::kHasOffset) group.offset = stage.offsets[slot][row];
  if constexpr (Format::kHasTwoScales) group.high_scale = stage.offsets[slot][row];
  if constexpr (Format::kHasFactors) {
    const Pack<int8_t, 4> factors = stage.factors[slot][row];
    MORAINE_UNROLL
    for (int half = 0; half < 2; ++half) {
      group.factors[half] = factors[half];             // NOLINT(bugprone-signed-char-misuse): these are numbers
      group.offset_factors[half] = factors[2 + half];  // NOLINT(bugprone-signed-char-misuse)
    }
  }
  return group;
}

/// Adds one staged group to the warp's segment sums.
template <class Format>
MORAINE_DEVICE void add_group(const Stage& stage, int slot, int input_count, WarpSums& sums) {
  WeightTile weights[kSide];
  MORAINE_UNROLL
  for (int m = 0; m < kSide; ++m) {
    const int first = warp_output() + m * kTile;
    weights[m].codes = load_tile(&stage.weights[first][slot * kGroupWords], kStride);
    MORAINE_UNROLL
    for (int i = 0; i < kLaneRows; ++i) weights[m].scales[i] = staged_scales<Format>(stage, slot, first + Tile::row(i));
  }
  MORAINE_UNROLL
  for (int n = 0; n < kSide; ++n) {
    const int first = warp_input() + n * kTile;
    if (first >= input_count) break;
    const InputTile inputs(&stage.inputs[first][slot * kGroupWords], kStride, &stage.input_scales[slot][first]);
    MORAINE_UNROLL
    for (int m = 0; m < kSide; ++m) add_terms<Format>(sums[m][n], weights[m], inputs);
  }
}

template <class Visit>
MORAINE_DEVICE void for_each_sum(Visit visit) {
  MORAINE_UNROLL
  for (int n = 0; n < kSide; ++n) {
    MORAINE_UNROLL
    for (int m = 0; m < kSide; ++m) {
      MORAINE_UNROLL
      for (int i = 0; i < Sums<float>::kItems; ++i) visit(m, n, i);
    }
  }
}

template <class Format>
MORAINE_DEVICE void multiply_slab(Stage& stage, const Slab& slab, const compute::Operand& input, int input_row,
                                  int input_count, WarpSums& totals) {
  const int groups = input.groups();
  const int slot = thread() % kStageGroups;
  const int staged_row = thread() / kStageGroups;
  constexpr RawRows kRaw = RawRows::of<Format>(kStageGroups);
  const auto start_raw_rows = [&](int first_group) {
    if (first_group % kRaw.groups != 0 || first_group >= groups) return;
    constexpr int kSpan = 8;
    MORAINE_UNROLL
    for (int round = 0; round < kOutputs * kSpan / kThreads; ++round) {
      const int row = (round * kThreads + afresh(thread())) / kSpan;
      const RawRows::Source source = kRaw.source(slab, row, first_group / kRaw.groups);
      start_copies<kSpan, kRaw.stride>(stage.raw_rows() + row * kRaw.stride, source.from, source.bytes);
    }
  };
  start_raw_rows(0);

  WarpSums segment;
  for (int first = 0; first < groups; first += kStageGroups) {
    const int group = min(first + slot, groups - 1);
    const auto* codes = reinterpret_cast<const Bytes16*>(input.codes_of(input_row)) + 2 * group;
    const Bytes16 low = codes[0];
    const Bytes16 high = codes[1];
    const quant::GroupScale scale = input.scales_of(input_row)[group];
    await_copies();
    __syncthreads();
    stage_weights<Format>(stage, slab, group);
    pack_at<4>(&stage.inputs[staged_row][slot * kGroupWords]) = low;
    pack_at<4>(&stage.inputs[staged_row][slot * kGroupWords + 4]) = high;
    stage.input_scales[slot][staged_row] = TileScale::of(scale, quant::kHasHalves<Format>);
    __syncthreads();

    start_raw_rows(first + kStageGroups);
    const int end = min(first + kStageGroups, groups);
    if (warp_input() < input_count) {
      MORAINE_UNROLL_BY(1)
      for (int i = 0; i < end - first; ++i) add_group<Format>(stage, i, input_count, segment);
    }
    if (end % quant::kSegmentGroups == 0 || end == groups) {
      for_each_sum([&](int m, int n, int i) {
        totals[m][n][i] += segment[m][n][i];
        segment[m][n][i] = 0;
      });
    }
  }
}

/// The totals go by way of shared memory, so that a warp stores a whole row.
MORAINE_DEVICE void store_totals(Stage& stage, const Products& products, const compute::Target target, const Task& task,
                                 const Slab& slab, float scale, const WarpSums& totals) {
  auto& table = *reinterpret_cast<float(*)[kInputs][kOutputs + 4]>(&stage);
  static_assert(sizeof(table) <= offsetof(Stage, target_rows));
  __syncthreads();
  for_each_sum([&](int m, int n, int i) {
    table[warp_input() + n * kTile + Sums<float>::column(i)][warp_output() + m * kTile + Sums<float>::row(i)] =
        scale * totals[m][n][i];
  });
  __syncthreads();

  const compute::Operand& hidden = products.hidden;
  if (hidden.codes == nullptr) {
    MORAINE_UNROLL_BY(2)
    for (int input = warp(); input < task.count; input += kThreads / kLanes) {
      MORAINE_UNROLL
      for (int first = 0; first < kOutputs; first += kLanes) {
        if (first + lane() < slab.rows)
          store_tile_product(products, target, stage.target_rows[input], slab.first + first + lane(),
                             table[input][first + lane()]);
      }
    }
    return;
  }
  const int column = slab.first + lane() * 4;
  const auto gates_of = [&](int input) {
    const bool exists = input < task.count && lane() * 4 < slab.rows;
    return exists ? pack_at<4>(hidden.values.row(stage.target_rows[input]) + column) : Pack<float, 4>{};
  };
  Pack<float, 4> next_gates = gates_of(warp());
  MORAINE_UNROLL_BY(1)
  for (int input = warp(); input < task.count; input += kThreads / kLanes) {
    Pack<float, 4> values = next_gates;
    next_gates = gates_of(input + kThreads / kLanes);
    const Pack<float, 4> ups = pack_at<4>(&table[input][lane() * 4]);
    MORAINE_UNROLL
    for (int i = 0; i < 4; ++i) values[i] = limited_swiglu(values[i], ups[i], products.limit);
    store_operand(hidden, stage.target_rows[input], column, values);
  }
}

MORAINE_KERNEL(kThreads, 2) multiply(Products products) {
  if (!has_tiles()) return;
  Stage& stage = *dynamic_shared<Stage>();
  const Task task = find_task(products, kInputs);
  if (task.count == 0) return;
  const Products::Part part = find_part(products);
  const Slab slab = find_slab(part, task);
  const int staged_target = task.target_row(min(thread() / kStageGroups, task.count - 1));
  if (thread() % kStageGroups == 0) stage.target_rows[thread() / kStageGroups] = staged_target;

  WarpSums totals;
  quant::dispatch(slab.type, [&](auto format) {
    multiply_slab<decltype(format)>(stage, slab, products.input, staged_target / products.targets_per_input, task.count,
                                    totals);
  });

  store_totals(stage, products, part.target, task, slab, find_scale(products, part, task), totals);
}

}  // namespace

void multiply_quantised_tiles(Twin, const Queue& queue, Products products) {
  const int tiles = products.cut_into_tiles([](const Products::Part&) { return kOutputs; });
  const size_t shared_bytes = sizeof(Stage) + kOutputs * widest_raw_stride(products, kStageGroups);
  launch(queue, multiply, {products.grid(tiles, kInputs), kThreads, shared_bytes}, products);
}

}  // namespace moraine::gpu
