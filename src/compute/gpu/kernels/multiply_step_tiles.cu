// Quantised matrix times the few rows of a step, which then cost little more than one. A block copies a few segments of
// its rows to shared memory as they are, and each lane unpacks just the codes that it hands to the matrix units.
// multiply_rows.cu is the portable twin.

#include <algorithm>

#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/task.h"
#include "compute/gpu/kernels/tile_terms.h"
#include "compute/gpu/vendor/registers.h"
#include "compute/gpu/vendor/row_copier.h"
#include "quant/formats.h"

namespace moraine::gpu {
namespace {

using quant::kGroupWords;
using quant::kSegmentGroups;

constexpr int kInputs = compute::kMaxStepRows;
/// A block goes along its rows in stages. In each, a warp takes one segment of one tile of rows.
constexpr int kStageSegments = 4;
constexpr int kStageGroups = kStageSegments * kSegmentGroups;
constexpr int kTileThreads = kStageSegments * kLanes;
constexpr int kTiles = 2;
constexpr int kThreads = kTiles * kTileThreads;
constexpr int kBlocksAtOnce = 2;
constexpr int kMostSegmentBytes = kSegmentGroups * quant::Q8_0::kBlockBytes;
constexpr int kInputStride = kStageGroups * kGroupWords + 4;
static_assert(kInputs == kTile);

/// The rows of weights follow it.
struct alignas(16) Stage {
  uint32_t inputs[kInputs][kInputStride];
  TileScale input_scales[kStageGroups][kInputs + 2];

  MORAINE_DEVICE std::byte* weights() { return reinterpret_cast<std::byte*>(this + 1); }
};

/// What the warps have made of a stage.
using StageSums = float[kTiles][kStageSegments][kInputs][kTile];

/// Shared memory holds a `StageSums`, and then one stage or two. The second arrives while the first is multiplied.
struct Room {
  int row_stride;
  int second_stage;  ///< Its distance from the first, or 0 if there is none.

  MORAINE_DEVICE Stage& stage(int index) const {
    auto* first = reinterpret_cast<std::byte*>(dynamic_shared<StageSums>() + 1);
    return *reinterpret_cast<Stage*>(first + (index & 1) * second_stage);
  }
};

/// A staged row starts as far into its first piece as it does in VRAM.
MORAINE_DEVICE int skew_of(const std::byte* row) { return reinterpret_cast<uintptr_t>(row) % kPieceBytes; }

/// Room for a row at any skew. An odd number of pieces spreads eight rows over all banks.
int row_stride(int segment_bytes) {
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

/// A thread's share in fetching and multiplying the block's weights.
class Weights {
 public:
  MORAINE_DEVICE Weights(const Slab& slab, int groups)
      : type_(slab.type),
        row_bytes_(slab.row_bytes),
        segment_bytes_(slab.row_bytes * kSegmentGroups / groups),
        copied_(slab.row(thread() / kSpan)) {
    MORAINE_UNROLL
    for (int slot = 0; slot < kLaneRows; ++slot) skews_[slot] = skew_of(slab.row(own_row(slot)));
  }

  MORAINE_DEVICE void fetch(const RowCopier& copier, const Room& room, int index) const {
    const int start = index * kStageSegments * segment_bytes_;
    const int skew = skew_of(copied_ + start);
    copier.start<kSpan, kStageSegments * kMostSegmentBytes + kPieceBytes>(
        room.stage(index).weights() + thread() / kSpan * room.row_stride, copied_ + start - skew,
        skew + min(kStageSegments * segment_bytes_, row_bytes_ - start));
  }

  /// `groups` counts those from the stage on, here and below.
  MORAINE_DEVICE Sums<float> multiply(const Room& room, int index, int groups) const {
    const int segment = warp() % kStageSegments;
    const int own_groups = min(groups - segment * kSegmentGroups, int{kSegmentGroups});
    Sums<float> sums;
    if (own_groups <= 0) return sums;
    Stage& stage = room.stage(index);
    const std::byte* rows[kLaneRows];
    MORAINE_UNROLL
    for (int slot = 0; slot < kLaneRows; ++slot) {
      const unsigned skew = skews_[slot] + index * kStageSegments * segment_bytes_;
      rows[slot] = stage.weights() + own_row(slot) * room.row_stride + skew % kPieceBytes + segment * segment_bytes_;
    }
    quant::dispatch(type_,
                    [&](auto format) { sums = sum_segment<decltype(format)>(stage, rows, segment, own_groups); });
    return sums;
  }

 private:
  static constexpr int kSpan = kTileThreads / kTile;

  MORAINE_DEVICE static int own_row(int slot) { return warp() / kStageSegments * kTile + Tile::row(slot); }

  quant::Type type_;
  int row_bytes_;
  int segment_bytes_;
  const std::byte* copied_;
  int skews_[kLaneRows];
};

/// A thread's share in fetching the inputs.
class Inputs {
 public:
  MORAINE_DEVICE Inputs(const compute::Operand& input, const Task& task, quant::Type type) {
    if (own() >= task.count) return;
    codes_ = input.codes_of(task.target_row(own()));
    scales_ = input.scales_of(task.target_row(own()));
    quant::dispatch(type, [&]<class Format>(Format) { joins_halves_ = Format::kHasOffset && !kHasHalves<Format>; });
  }

  MORAINE_DEVICE void fetch(const RowCopier& copier, Stage& stage, int index, int groups) const {
    if (codes_ == nullptr) return;
    copier.start<kSpan, kStageBytes>(stage.inputs[own()], codes_ + index * kStageBytes,
                                     min(groups, int{kStageGroups}) * quant::kGroupValues);
    MORAINE_UNROLL
    for (int round = 0; round < kRounds; ++round) {
      start_copy<sizeof(TileScale)>(&stage.input_scales[slot(round)][own()],
                                    scales_ + index * kStageGroups + min(slot(round), groups - 1));
    }
  }

  /// Once they have arrived.
  MORAINE_DEVICE void convert_scales(Stage& stage) const {
    if (!joins_halves_) return;
    MORAINE_UNROLL
    for (int round = 0; round < kRounds; ++round) stage.input_scales[slot(round)][own()].join_halves();
  }

 private:
  static constexpr int kSpan = kThreads / kInputs;
  static constexpr int kRounds = kStageGroups / kSpan;
  static constexpr int kStageBytes = kStageGroups * quant::kGroupValues;

  MORAINE_DEVICE static int own() { return thread() / kSpan; }
  MORAINE_DEVICE static int slot(int round) { return round * kSpan + thread() % kSpan; }

  const int8_t* codes_ = nullptr;
  const quant::GroupScale* scales_ = nullptr;
  bool joins_halves_ = false;
};

/// Adds up the segments in their order. A thread has two rows of weights times one input.
class Totals {
 public:
  MORAINE_DEVICE static void leave(const Sums<float>& sums) {
    MORAINE_UNROLL
    for (int i = 0; i < Sums<float>::kItems; ++i)
      at(warp() % kStageSegments, Sums<float>::column(i), Sums<float>::row(i)) = sums[i];
  }

  /// A segment past the end adds zero.
  MORAINE_DEVICE void add() {
    MORAINE_UNROLL
    for (int segment = 0; segment < kStageSegments; ++segment) {
      const auto sums = pack_at<2>(&at(segment, input(), row()));
      values_ = {values_[0] + sums[0], values_[1] + sums[1]};
    }
  }

  MORAINE_DEVICE void store(const Products::Part& part, const Task& task, const Slab& slab) const {
    MORAINE_UNROLL
    for (int i = 0; i < 2; ++i) {
      const int in_slab = thread() / kTileThreads * kTile + row() + i;
      if (input() < task.count && in_slab < slab.rows)
        store_product(part.target, task.target_row(input()), slab.first + in_slab, part.scale * values_[i]);
    }
  }

 private:
  MORAINE_DEVICE static int input() { return 2 * (thread() % kTileThreads) / kTile; }
  MORAINE_DEVICE static int row() { return 2 * thread() % kTile; }
  /// Inputs and rows are shuffled so that a tile covers all banks.
  MORAINE_DEVICE static float& at(int segment, int input, int row) {
    return (*dynamic_shared<StageSums>())[thread() / kTileThreads][segment][input ^ (input >> 2 & 1)]
                                         [row ^ (input & 2) * 4];
  }

  Pack<float, 2> values_{};
};

struct Arguments {
  Products products;
  Room room;
};

MORAINE_KERNEL(kThreads, kBlocksAtOnce) multiply(Arguments arguments) {
  if (!has_tiles()) return;
  const Products& products = arguments.products;
  const Room& room = arguments.room;
  const Task task = find_task(products, kInputs);
  const Slab slab = find_slab(find_part(products), task);
  const RowCopier copier;
  const Weights weights(slab, products.input.groups());
  const Inputs inputs(products.input, task, slab.type);
  Totals totals;

  weights.fetch(copier, room, 0);
  await_turn();
  inputs.fetch(copier, room.stage(0), 0, products.input.groups());
  for (int index = 0, groups = products.input.groups(); groups > 0; ++index, groups -= kStageGroups) {
    const auto fetch_next = [&] {
      if (groups <= kStageGroups) return;
      weights.fetch(copier, room, index + 1);
      inputs.fetch(copier, room.stage(index + 1), index + 1, groups - kStageGroups);
    };
    await_copies();
    inputs.convert_scales(room.stage(index));
    copier.await(index);
    __syncthreads();
    if (room.second_stage != 0) fetch_next();
    if (index > 0) totals.add();
    const Sums<float> sums = weights.multiply(room, index, groups);
    __syncthreads();
    if (room.second_stage == 0) fetch_next();
    Totals::leave(sums);
  }
  __syncthreads();
  totals.add();
  totals.store(find_part(products), task, slab);
}

}  // namespace

void multiply_step_tiles(const Queue& queue, Products products) {
  int widest = 0;
  for (int i = 0; i < products.part_count; ++i) widest = std::max(widest, products.parts[i].row_bytes);
  const int stride = row_stride(widest * kSegmentGroups / products.input.groups());
  const int stage_bytes = sizeof(Stage) + kTiles * kTile * stride;
  const size_t least_bytes = sizeof(StageSums) + stage_bytes;
  const Room room = {stride, kBlocksAtOnce * (least_bytes + stage_bytes) < queue.pace.shared_bytes ? stage_bytes : 0};
  const int tiles = products.cut_into_tiles([](const Products::Part&) { return kTiles * kTile; });
  launch(queue, multiply,
         starting_early(queue, {products.grid(tiles, kInputs), kThreads, least_bytes + room.second_stage}),
         Arguments{products, room});
}

}  // namespace moraine::gpu
