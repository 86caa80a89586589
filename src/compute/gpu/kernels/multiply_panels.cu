// Dense, quantised matrix times a long prompt. Scaling the matrix units' products leaves a multiprocessor no time for
// anything else, so one kernel unpacks a panel of the weights to VRAM, and another has only to copy it.
// multiply_quantised_tiles.cu is the portable fallback.

#include <algorithm>

#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/prompt_sums.h"
#include "compute/gpu/vendor/registers.h"
#include "quant/formats.h"

namespace moraine::gpu {
namespace {

using namespace prompt_tiles;
using quant::kSegmentGroups;

constexpr int kInputs = 128;
using Unpacked = UnpackedWeights<0>;
/// One input's scales for two groups, as they lie in VRAM.
using TwoScales = Pack<uint64_t, 2>;

struct Shared {
  StageBuffer<kInputs> slots[2];
  TwoScales raw_scales[kThreads];  ///< Loading them to registers would hold up the loads of the tiles.
};
static_assert(kThreads == ProductTable::kThreads && ProductTable::bytes(kInputs) <= sizeof(Shared));

struct Arguments {
  Products products;  ///< Tile 0 is the panel's first.
  Unpacked* panel;    ///< By tile and by stage.
  int stages;

  MORAINE_DEVICE Unpacked* own_stages() const { return panel + blockIdx.x * stages; }
};

/// A block for each segment of each tile.
MORAINE_KERNEL(kThreads, 2) unpack(Arguments arguments) {
  if (!kHasRoomyCards) return;
  pdl_wait();
  const Slab slab = find_slab(find_part(arguments.products), {arguments.products.weights});
  const unsigned group = blockIdx.y * kSegmentGroups + threadIdx.x % kSegmentGroups;
  if (static_cast<int>(group) >= arguments.products.input.groups()) return;
  Unpacked& stage = arguments.own_stages()[group / kStageGroups];
  quant::dispatch(slab.type, [&]<class Format>(Format) {
    MORAINE_UNROLL_BY(1)
    for (int row = thread() / kSegmentGroups; row < kOutputs; row += kThreads / kSegmentGroups) {
      const std::byte* block = slab.row(row, block_offset<Format>(group));
      stage.put<Format>(Format::unpack(block, group % Format::kBlockGroups), row, group % kStageGroups);
    }
  });
}

/// Brings a thread's share of each stage to shared memory, in a few parts.
template <class Format>
class Feeder {
 public:
  static constexpr int kParts = 5;

  MORAINE_DEVICE Feeder(const Arguments& arguments, const Task& task)
      : weights_(arguments.own_stages()), last_input_(task.count - 1), width_(arguments.products.input.width()) {
    const compute::Operand& input = arguments.products.input;
    codes_ = input.codes_of(task.first) + thread() % kRowPieces * kPieceBytes;
    scales_ = reinterpret_cast<const TwoScales*>(input.scales_of(task.first + min(thread() / 2, task.count - 1))) +
              thread() % 2;
  }

  MORAINE_DEVICE void start(StageBuffer<kInputs>& stage, int part) const {
    part == 0 ? start_scales(stage) : start_codes(stage, (part - 1) * kPartRows + thread() / kRowPieces);
  }

  /// A barrier must follow.
  MORAINE_DEVICE void finish(StageBuffer<kInputs>& stage) const {
    await_copies();
    const TwoScales scales = raw_scales();
    MORAINE_UNROLL
    for (int i = 0; i < 2; ++i) {
      stage.input_scales[thread() % 2 * 2 + i][thread() / 2] =
          TileScale::of(same_bits<quant::GroupScale>(scales[i]), quant::kHasHalves<Format>);
    }
  }

  MORAINE_DEVICE void advance(int stages) {
    weights_ += stages;
    codes_ += stages * kStageGroups * quant::kGroupValues;
    scales_ += stages * 2;
  }

 private:
  static constexpr int kRowPieces = kStageWords / 4;
  static constexpr int kPartRows = kThreads / kRowPieces;
  static_assert(kInputs == kOutputs && kInputs * kStageGroups == 2 * kThreads && (kParts - 1) * kPartRows == kInputs);

  MORAINE_DEVICE static TwoScales& raw_scales() { return dynamic_shared<Shared>()->raw_scales[thread()]; }

  MORAINE_DEVICE void start_codes(StageBuffer<kInputs>& stage, int row) const {
    const int word = thread() % kRowPieces * 4;
    start_copy(&stage.weights.codes[row][word], &weights_->codes[row][word]);
    start_copy(&stage.inputs[row][word], codes_ + min(row, last_input_) * width_);
  }

  MORAINE_DEVICE void start_scales(StageBuffer<kInputs>& stage) const {
    start_copy(&raw_scales(), scales_);
    const int slot = thread() / (kOutputs / 2);
    const int row = thread() % (kOutputs / 2) * 2;
    start_copy(&stage.weights.scales[slot][row], &weights_->scales[slot][row]);
    if (Format::kHasFactors && row % 4 == 0)
      start_copy(&stage.weights.factors[slot][row], &weights_->factors[slot][row]);
  }

  const Unpacked* weights_;
  int last_input_;  ///< It stands in for those past it.
  unsigned width_;
  const int8_t* codes_;
  const TwoScales* scales_;
};

/// The next stage's copies are spread among the products, or all warps would queue behind them at once.
template <class Format>
MORAINE_DEVICE void multiply_stages(const Arguments& arguments, const Task& task, WarpSums<kInputs>& sums) {
  StageBuffer<kInputs>* slots = dynamic_shared<Shared>()->slots;
  Feeder<Format> feeder(arguments, task);
  MORAINE_UNROLL
  for (int part = 0; part < Feeder<Format>::kParts; ++part) feeder.start(slots[0], part);
  MORAINE_UNROLL_BY(1)
  for (int index = 0; index < arguments.stages; ++index) {
    StageBuffer<kInputs>& stage = slots[index & 1];
    StageBuffer<kInputs>& next = slots[~index & 1];
    feeder.finish(stage);
    __syncthreads();
    const bool is_last = index + 1 == arguments.stages;
    feeder.advance(is_last ? 0 : 1);  // Copying the last stage again spares the products a branch.
    MORAINE_UNROLL
    for (int slot = 0; slot < kStageGroups; ++slot) {
      sums.add_group<Format>(stage, slot, [&](int input_tile) {
        if (const int part = slot * WarpSums<kInputs>::kInputTiles + input_tile; part < Feeder<Format>::kParts)
          feeder.start(next, part);
      });
    }
    if (is_last || (index + 1) % (kSegmentGroups / kStageGroups) == 0) sums.end_segment();
  }
  await_copies();
}

MORAINE_KERNEL(kThreads, 1) multiply(Arguments arguments) {
  if (!kHasRoomyCards) return;
  pdl_wait();
  const Products& products = arguments.products;
  const Task task = find_task(products, kInputs);
  WarpSums<kInputs> sums;
  Scaling::of(find_part(products).type).dispatch([&]<class Format>(Format) {
    multiply_stages<Format>(arguments, task, sums);
  });
  const Products::Part part = find_part(products);
  sums.store(products, part, task, find_slab(part, task));
}

/// The tiles of a panel that leave the fewest multiprocessors idle, or 0 if they would all leave too many.
int panel_tiles(int tiles, int tasks, int multiprocessors) {
  // The blocks of a wave should share their weights.
  const int most = std::min(tiles, ceil_div(multiprocessors, 4));
  const auto waves_of = [&](int count) { return ceil_div(count * tasks, multiprocessors); };
  int best = 0;
  int fewest = 5 * tiles * tasks / (4 * multiprocessors);
  for (int count = 1; count <= most; ++count) {
    const int waves = tiles / count * waves_of(count) + waves_of(tiles % count);
    if (waves > fewest) continue;
    best = count;
    fewest = waves;
  }
  return best;
}

}  // namespace

bool multiply_panels(const Queue& queue, compute::Scratch& scratch, Products products) {
  constexpr int kLeastStages = 8;
  constexpr size_t kStaticBytes = 1 << 10;
  const int tiles = products.cut_into_tiles([](const Products::Part&) { return kOutputs; });
  const int tasks = products.tasks(kInputs);
  const int groups = products.input.groups();
  const int stages = groups / kStageGroups;
  const bool suits_device =
      kHasRoomyCards && queue.matrix_tiles && sizeof(Shared) + kStaticBytes <= queue.pace.shared_bytes;
  const bool is_plain = !products.is_routed() && products.groups == 1 && groups % kStageGroups == 0;
  if (!suits_device || !is_plain || products.target_rows < kLeastPanelRows || stages < kLeastStages) return false;
  const int at_once = panel_tiles(tiles, tasks, queue.pace.multiprocessors);
  if (at_once == 0) return false;

  const compute::Scratch::Scope scope(scratch);
  Arguments arguments = {products, scratch.take<Unpacked>(static_cast<size_t>(at_once) * stages), stages};
  for (int first = 0; first < tiles; first += at_once) {
    const int count = std::min(at_once, tiles - first);
    launch(queue, unpack, with_pdl(queue, {{count, ceil_div(groups, kSegmentGroups)}, kThreads}), arguments);
    launch(queue, multiply, with_pdl(queue, {{count, tasks}, kThreads, sizeof(Shared)}), arguments);
    for (Products::Part& part : std::span(arguments.products.parts, products.part_count)) part.first_tile -= count;
  }
  return true;
}

}  // namespace moraine::gpu
