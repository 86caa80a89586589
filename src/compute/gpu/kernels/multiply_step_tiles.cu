// Quantised matrix times the few rows of a step, which then cost little more than one. A block copies four segments of
// 32 rows to shared memory as they are, and each lane unpacks just the codes that it hands to the matrix units.
// multiply_rows.cu is the portable twin.

#include <algorithm>

#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/task.h"
#include "compute/gpu/kernels/tile_terms.h"
#include "compute/gpu/vendor/registers.h"
#include "quant/formats.h"

namespace moraine::gpu {
namespace {

using quant::kGroupWords;
using quant::kSegmentGroups;

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kLanes;
constexpr int kOutputs = quant::kGroupValues;
constexpr int kInputs = compute::kMaxStepRows;
/// A warp takes one segment of one tile of rows.
constexpr int kStageSegments = kWarps / (kOutputs / kTile);
constexpr int kStageGroups = kStageSegments * kSegmentGroups;
constexpr int kInputStride = kStageGroups * kGroupWords + 4;
/// In the end a lane has one row of weights, and its warp so many of the inputs.
constexpr int kWarpInputs = kInputs / kWarps;
static_assert(kInputs == kTile && kOutputs == kLanes);

/// The rows of weights follow it.
struct alignas(16) Stage {
  uint32_t inputs[kInputs][kInputStride];
  TileScale input_scales[kStageGroups][kInputs + 2];
  float sums[kStageSegments][kInputs][kOutputs + 2];

  MORAINE_DEVICE std::byte* weights() { return reinterpret_cast<std::byte*>(this + 1); }
};

/// A staged row starts as far into its first piece as it does in VRAM.
MORAINE_DEVICE int skew_of(const std::byte* row) { return reinterpret_cast<uintptr_t>(row) % kPieceBytes; }

/// Room for a row at any skew. An odd number of pieces spreads eight rows over all banks.
MORAINE_SHARED constexpr int row_stride(int segment_bytes) {
  return ((ceil_div(kStageSegments * segment_bytes, int{kPieceBytes}) + 1) | 1) * kPieceBytes;
}

template <class Format>
MORAINE_DEVICE WeightTile unpack_tile(const std::byte* const (&rows)[kLaneRows], unsigned group) {
  const int own = Tile::column(0);
  WeightTile tile;
  MORAINE_UNROLL
  for (int slot = 0; slot < kLaneRows; ++slot) {
    const std::byte* block = block_of_group<Format>(rows[slot], group);
    tile.scales[slot] = Format::unpack_from(block, group % Format::kBlockGroups, Format::kIsPlanar ? own : 0);
    const uint32_t* codes = tile.scales[slot].codes;
    MORAINE_UNROLL
    for (int i = slot; i < 4; i += kLaneRows) {
      const int word = Layout::column(0, i);
      tile.codes.words[i] = codes[word];
      MORAINE_UNROLL
      for (int skip = 1; skip < (Format::kIsPlanar ? 1 : 4); ++skip)
        tile.codes.words[i] = own == skip ? codes[(word + skip) % kGroupWords] : tile.codes.words[i];
    }
  }
  return tile;
}

template <class Format>
MORAINE_DEVICE Sums<float> sum_segment(const Stage& stage, const std::byte* const (&rows)[kLaneRows], int segment,
                                       int groups) {
  // Unrolled, a large block's groups share their loads and know their shifts.
  constexpr bool kUnrolls = Format::kIsPlanar && Format::kBlockGroups == kSegmentGroups;
  Sums<float> sums;
  MORAINE_UNROLL_BY(kUnrolls ? kSegmentGroups : Format::kIsPlanar && !kRegistersAreFew ? 2 : 1)
  for (int group = 0; group < (kUnrolls ? kSegmentGroups : groups); ++group) {
    hold_back_loads();
    const int slot = segment * kSegmentGroups + group;
    const InputTile inputs(&stage.inputs[0][slot * kGroupWords], kInputStride, stage.input_scales[slot]);
    add_terms<Format>(sums, unpack_tile<Format>(rows, group), inputs);
  }
  return sums;
}

/// Starts to bring so many groups of the inputs, from `first` on. Each 16 threads take one input.
template <class Format>
MORAINE_DEVICE void stage_inputs(Stage& stage, const compute::Operand& input, const Task& task, int first, int groups) {
  constexpr int kSpan = kThreads / kInputs;
  const int index = thread() / kSpan;
  if (index >= task.count) return;
  const int row = task.target_row(index);
  start_copies<kSpan, kStageGroups * quant::kGroupValues>(
      stage.inputs[index], input.codes_of(row) + first * quant::kGroupValues, groups * quant::kGroupValues);
  MORAINE_UNROLL
  for (int round = 0; round < kStageGroups / kSpan; ++round) {
    const int slot = round * kSpan + thread() % kSpan;
    stage.input_scales[slot][index] =
        TileScale::of(input.scales_of(row)[first + min(slot, groups - 1)], kHasHalves<Format>);
  }
}

template <class Format>
MORAINE_DEVICE void multiply_slab(Stage& stage, const Slab& slab, const compute::Operand& input, const Task& task,
                                  float (&totals)[kWarpInputs]) {
  constexpr int kSegmentBytes = kSegmentGroups / Format::kBlockGroups * Format::kBlockBytes;
  constexpr int kStageBytes = kStageSegments * kSegmentBytes;
  constexpr int kStride = row_stride(kSegmentBytes);
  constexpr int kSpan = kThreads / kOutputs;
  const int own_segment = warp() % kStageSegments;
  const int own_row = warp() / kStageSegments * kTile;
  const std::byte* copied = slab.row(afresh(thread()) / kSpan);

  for (int first = 0, start = 0; first < input.groups(); first += kStageGroups, start += kStageBytes) {
    const int groups = min(kStageGroups, input.groups() - first);
    const int skew = skew_of(copied + start);
    start_copies<kSpan, kStride>(stage.weights() + thread() / kSpan * kStride, copied + start - skew,
                                 skew + min(kStageBytes, slab.row_bytes - start));
    stage_inputs<Format>(stage, input, task, first, groups);
    await_copies();
    __syncthreads();

    if (own_segment * kSegmentGroups < groups) {
      const std::byte* rows[kLaneRows];
      MORAINE_UNROLL
      for (int slot = 0; slot < kLaneRows; ++slot) {
        const int row = own_row + Tile::row(slot);
        const int own_skew = Format::kAlignment == kPieceBytes ? 0 : skew_of(slab.row(row) + start);
        rows[slot] = stage.weights() + row * kStride + own_skew + own_segment * kSegmentBytes;
      }
      const Sums<float> sums =
          sum_segment<Format>(stage, rows, own_segment, min(kSegmentGroups, groups - own_segment * kSegmentGroups));
      MORAINE_UNROLL
      for (int i = 0; i < Sums<float>::kItems; ++i)
        stage.sums[own_segment][Sums<float>::column(i)][own_row + Sums<float>::row(i)] = sums[i];
    }
    __syncthreads();

    MORAINE_UNROLL
    for (int segment = 0; segment < kStageSegments; ++segment) {
      if (segment * kSegmentGroups >= groups) break;
      MORAINE_UNROLL
      for (int i = 0; i < kWarpInputs; ++i) totals[i] += stage.sums[segment][i * kWarps + warp()][lane()];
    }
  }
}

MORAINE_KERNEL(kThreads, 3) multiply(Products products) {
  if (!has_tiles()) return;
  const Task task = find_task(products, kInputs);
  const bool gated = products.hidden.values.data != nullptr;
  const Products::Part part = gated ? products.parts[0] : find_part(products);
  const Slab first = find_slab(part, task);

  float gates[kWarpInputs] = {};
  float totals[kWarpInputs] = {};
  quant::dispatch(first.type, [&](auto format) {
    Slab slab = first;
    MORAINE_UNROLL_BY(1)
    for (int matrix = 0; matrix < (gated ? 2 : 1); ++matrix) {
      MORAINE_UNROLL
      for (int i = 0; i < kWarpInputs; ++i) {
        gates[i] = totals[i];
        totals[i] = 0;
      }
      multiply_slab<decltype(format)>(*dynamic_shared<Stage>(), slab, products.input, task, totals);
      slab.data += products.parts[1].offset - products.parts[0].offset;
    }
  });

  MORAINE_UNROLL
  for (int i = 0; i < kWarpInputs; ++i) {
    if (i * kWarps + warp() >= task.count) break;
    const int row = task.target_row(i * kWarps + warp());
    if (gated) {
      const float value = limited_swiglu(part.scale * gates[i], products.parts[1].scale * totals[i], products.limit);
      store_operand<1>(products.hidden, row, first.first + lane(), {value});
    } else if (lane() < first.rows) {
      store_product(part.target, row, first.first + lane(), part.scale * totals[i]);
    }
  }
}

}  // namespace

void multiply_step_tiles(const Queue& queue, Products products) {
  int widest = 0;
  for (int i = 0; i < products.part_count; ++i) widest = std::max(widest, products.parts[i].row_bytes);
  const int stride = row_stride(widest * kSegmentGroups / products.input.groups());
  const int tiles = products.hidden.values.data != nullptr
                        ? products.cut_into_pairs(kOutputs)
                        : products.cut_into_tiles([](const Products::Part&) { return kOutputs; });
  // Started early, its few long blocks would crowd on the multiprocessors that come free first.
  launch(queue, multiply, {products.grid(tiles, kInputs), kThreads, sizeof(Stage) + kOutputs * stride}, products);
}

}  // namespace moraine::gpu
