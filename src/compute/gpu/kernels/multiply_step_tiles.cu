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
    const std::byte* block = rows[slot] + block_offset<Format>(group);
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

/// A thread's share in fetching the block's weights, stage after stage, and in multiplying them.
template <class Format>
class Weights {
 public:
  MORAINE_DEVICE Weights(const RowCopier& copier, const Slab& slab)
      : copier_(copier), next_(slab.row(thread() / kSpan)), bytes_left_(slab.row_bytes) {
    MORAINE_UNROLL
    for (int slot = 0; slot < kLaneRows; ++slot) skews_[slot] = skew_of(slab.row(own_row(slot)));
  }

  MORAINE_DEVICE void fetch_next(Stage& stage) {
    const int skew = kIsAligned ? 0 : skew_of(next_);
    copier_.start<kSpan, kStageBytes + (kIsAligned ? 0 : kPieceBytes)>(
        stage.weights() + thread() / kSpan * kStride, next_ - skew, skew + min(bytes_left_, int{kStageBytes}));
    next_ += kStageBytes;
    bytes_left_ -= kStageBytes;
  }

  /// `groups` counts those from the stage on, here and below.
  MORAINE_DEVICE Sums<float> multiply(Stage& stage, int index, int groups) const {
    const int segment = warp() % kStageSegments;
    if (groups <= segment * kSegmentGroups) return {};
    const std::byte* rows[kLaneRows];
    MORAINE_UNROLL
    for (int slot = 0; slot < kLaneRows; ++slot) {
      const unsigned skew = kIsAligned ? 0 : skews_[slot] + index * kStageBytes;
      rows[slot] = stage.weights() + own_row(slot) * kStride + skew % kPieceBytes + segment * kSegmentBytes;
    }
    return sum_segment<Format>(stage, rows, segment, min(groups - segment * kSegmentGroups, int{kSegmentGroups}));
  }

 private:
  static constexpr int kSpan = kTileThreads / kTile;
  static constexpr int kSegmentBytes = kSegmentGroups / Format::kBlockGroups * Format::kBlockBytes;
  static constexpr int kStageBytes = kStageSegments * kSegmentBytes;
  static constexpr int kStride = row_stride(kSegmentBytes);
  static constexpr bool kIsAligned = Format::kAlignment == kPieceBytes;

  MORAINE_DEVICE static int own_row(int slot) { return warp() / kStageSegments * kTile + Tile::row(slot); }

  const RowCopier& copier_;
  const std::byte* next_;
  int bytes_left_;
  int skews_[kLaneRows];
};

/// A thread's share in fetching the inputs, stage after stage.
class Inputs {
 public:
  MORAINE_DEVICE Inputs(const compute::Operand& input, const Task& task)
      : exists_(own() < task.count),
        codes_(input.codes_of(task.target_row(exists_ ? own() : 0))),
        scales_(input.scales_of(task.target_row(exists_ ? own() : 0)) + slot(0)) {}

  MORAINE_DEVICE void fetch_next(Stage& stage, int groups) {
    const int wanted = exists_ ? groups : 0;
    start_copies<kSpan, kStageBytes>(stage.inputs[own()], codes_, wanted * quant::kGroupValues);
    MORAINE_UNROLL
    for (int round = 0; round < kRounds; ++round) {
      if (slot(round) < wanted)
        start_copy<sizeof(TileScale)>(&stage.input_scales[slot(round)][own()], scales_ + round * kSpan);
    }
    codes_ += kStageBytes;
    scales_ += kStageGroups;
  }

  /// Once they have arrived.
  MORAINE_DEVICE static void join_halves(Stage& stage) {
    MORAINE_UNROLL
    for (int round = 0; round < kRounds; ++round) stage.input_scales[slot(round)][own()].join_halves();
  }

 private:
  static constexpr int kSpan = kThreads / kInputs;
  static constexpr int kRounds = kStageGroups / kSpan;
  static constexpr int kStageBytes = kStageGroups * quant::kGroupValues;

  MORAINE_DEVICE static int own() { return thread() / kSpan; }
  MORAINE_DEVICE static int slot(int round) { return round * kSpan + thread() % kSpan; }

  bool exists_;
  const int8_t* codes_;
  const quant::GroupScale* scales_;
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

/// Shared memory holds a `StageSums` and a stage. At `second_stage` bytes from that, unless it is 0, another arrives
/// while the first is multiplied.
template <class Format>
MORAINE_DEVICE void multiply_slab(const RowCopier& copier, const Slab& slab, Inputs inputs, int groups,
                                  int second_stage, Totals& totals) {
  const auto stage_at = [](int offset) -> Stage& {
    return *reinterpret_cast<Stage*>(dynamic_shared<std::byte>() + sizeof(StageSums) + offset);
  };
  Weights<Format> weights(copier, slab);
  weights.fetch_next(stage_at(0));
  await_turn();
  inputs.fetch_next(stage_at(0), groups);

  for (int index = 0, offset = 0; groups > 0; ++index, offset ^= second_stage, groups -= kStageGroups) {
    const auto fetch_next = [&] {
      if (groups <= kStageGroups) return;
      weights.fetch_next(stage_at(offset ^ second_stage));
      inputs.fetch_next(stage_at(offset ^ second_stage), groups - kStageGroups);
    };
    await_copies();
    if constexpr (Format::kHasOffset && !kHasHalves<Format>) Inputs::join_halves(stage_at(offset));
    copier.await(index);
    __syncthreads();
    if (index > 0) totals.add();
    if (second_stage != 0) fetch_next();
    const Sums<float> sums = weights.multiply(stage_at(offset), index, groups);
    __syncthreads();
    if (second_stage == 0) fetch_next();
    Totals::leave(sums);
  }
  __syncthreads();
  totals.add();
}

struct Arguments {
  Products products;
  int second_stage;
};

MORAINE_KERNEL(kThreads, kBlocksAtOnce) multiply(Arguments arguments) {
  if (!has_tiles()) return;
  const Products& products = arguments.products;
  const Task task = find_task(products, kInputs);
  const Slab slab = find_slab(find_part(products), task);
  const RowCopier copier;
  Totals totals;
  quant::dispatch(slab.type, [&]<class Format>(Format) {
    multiply_slab<Format>(copier, slab, {products.input, task}, products.input.groups(), arguments.second_stage,
                          totals);
  });
  totals.store(find_part(products), task, slab);
}

}  // namespace

void multiply_step_tiles(const Queue& queue, Products products) {
  int widest = 0;
  for (int i = 0; i < products.part_count; ++i) widest = std::max(widest, products.parts[i].row_bytes);
  const int stride = row_stride(widest * kSegmentGroups / products.input.groups());
  const int stage_bytes = sizeof(Stage) + kTiles * kTile * stride;
  const size_t least_bytes = sizeof(StageSums) + stage_bytes;
  const int second_stage = kBlocksAtOnce * (least_bytes + stage_bytes) < queue.pace.shared_bytes ? stage_bytes : 0;
  const int tiles = products.cut_into_tiles([](const Products::Part&) { return kTiles * kTile; });
  launch(queue, multiply, starting_early(queue, {products.grid(tiles, kInputs), kThreads, least_bytes + second_stage}),
         Arguments{products, second_stage});
}

}  // namespace moraine::gpu
