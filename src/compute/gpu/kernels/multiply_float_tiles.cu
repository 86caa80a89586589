// Float matrix times any number of rows. A lane is one of the 32 partial sums that quant/arithmetic.h prescribes, for
// each of its warp's results. Those sums are long chains, so the whole block copies the next columns to shared memory
// while they grow.

#include <algorithm>

#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/task.h"

namespace moraine::gpu {
namespace {

constexpr int kThreads = 256;
/// A stage costs a microsecond, however little it holds. So a block that has room takes long ones. Two short ones fit
/// Pascal's shared memory, and those of two blocks a GeForce's.
constexpr int kStageBytes = 24 << 10;
constexpr int kLongStageBytes = 72 << 10;
static_assert(quant::kFloatSums == kLanes);

/// A block's share: so many warps of so many rows of weights, by so many warps of so many inputs.
template <int kRowWarpCount, int kRowCount, int kInputWarpCount, int kInputCount>
struct Cut {
  static constexpr int kRowWarps = kRowWarpCount, kRows = kRowCount, kInputs = kInputCount;
  static constexpr int kBlockRows = kRowWarps * kRows;
  static constexpr int kBlockInputs = kInputWarpCount * kInputs;
  static constexpr int kSums = kRows * kInputs;
  static constexpr bool kHasLongStages = kBlockRows <= 8;

  MORAINE_SHARED static constexpr int columns(unsigned stage_bytes, unsigned weight_bytes) {
    return stage_bytes / (kBlockRows * weight_bytes + kBlockInputs * unsigned{sizeof(float)}) / kLanes * kLanes;
  }
};

template <class Cut, class Weight>
struct StageBuffer {
  std::byte* start;
  int columns;

  MORAINE_DEVICE Weight* weights(int row) const { return reinterpret_cast<Weight*>(start) + row * columns; }
  MORAINE_DEVICE float* inputs(int input) const {
    return reinterpret_cast<float*>(weights(Cut::kBlockRows)) + input * columns;
  }
};

/// A row of a short stage, of weights or of inputs.
template <class Cut, class Weight, class T>
constexpr int kRowBytes = Cut::columns(kStageBytes, sizeof(Weight)) * sizeof(T);

struct Arguments {
  Products products;
  int task_rows;
  int stage_bytes;
};

/// Each `kSpan` threads start to copy `count` values of a row that is `width` long.
template <int kSpan, int kBatchBytes, class T>
MORAINE_DEVICE void stage_row(T* to, const T* from, int count, int width) {
  if (width * sizeof(T) % kPieceBytes == 0) {
    constexpr int kBatch = round_up(kBatchBytes, kSpan * kPieceBytes);
    MORAINE_UNROLL_BY(1)
    for (int done = 0; done < count; done += kBatch / sizeof(T))
      start_copies<kSpan, kBatch>(to + done, from + done, (count - done) * sizeof(T));
    return;
  }
  MORAINE_UNROLL_BY(1)
  for (int i = thread() % kSpan; i < count; i += kSpan) to[i] = from[i];
}

template <class Cut, class Weight>
MORAINE_DEVICE void accumulate(const StageBuffer<Cut, Weight>& stage, int first_row, int first_input, int columns,
                               float (&sums)[Cut::kSums]) {
  const auto add_column = [&](int k) {
    float weights[Cut::kRows];
    MORAINE_UNROLL
    for (int m = 0; m < Cut::kRows; ++m) weights[m] = stage.weights(first_row + m)[k].value();
    MORAINE_UNROLL
    for (int i = 0; i < Cut::kSums; ++i)
      sums[i] = fmaf(weights[i % Cut::kRows], stage.inputs(first_input + i / Cut::kRows)[k], sums[i]);
  };
  MORAINE_UNROLL_BY(Cut::kSums > 8 ? 2 : Cut::kHasLongStages ? 16 : 8)
  for (int step = 0; step < columns / kLanes; ++step) add_column(step * kLanes + lane());
  if (lane() < columns % kLanes) add_column(columns - columns % kLanes + lane());
}

/// Stores a warp's results, and clears its sums.
template <class Cut>
MORAINE_DEVICE void store_sums(const Products& products, const Task& task, const Slab& slab, int first_row,
                               int first_input, float (&sums)[Cut::kSums]) {
  fold<Cut::kSums>(sums);
  const Products::Part part = find_part(products);
  const float scale = find_scale(products, part, task);
  MORAINE_UNROLL
  for (int i = 0; i < ceil_div(Cut::kSums, int{kLanes}); ++i) {
    const int result = lane() * Cut::kSums / kLanes + i;
    const int row = first_row + result % Cut::kRows;
    const int input = first_input + result / Cut::kRows;
    if (lane() * Cut::kSums % kLanes == 0 && row < slab.rows && input < task.count)
      store_tile_product(products, part.target, task.target_row(input), slab.first + row, scale * sums[i]);
  }
  MORAINE_UNROLL
  for (float& sum : sums) sum = 0;
}

template <class Cut, class Weight>
MORAINE_DEVICE void multiply_slab(const Products& products, const Task& task, const Slab& slab, int stage_bytes) {
  const int columns = Cut::columns(stage_bytes, sizeof(Weight));
  constexpr int kRowSpan = kThreads / Cut::kBlockRows;
  constexpr int kInputSpan = kThreads / Cut::kBlockInputs;
  const auto stage = [&](int turn) {
    return StageBuffer<Cut, Weight>{dynamic_shared<std::byte>() + turn * stage_bytes, columns};
  };
  const int width = products.input.width();
  const int own_row = warp() % Cut::kRowWarps * Cut::kRows;
  const int own_input = warp() / Cut::kRowWarps * Cut::kInputs;
  const auto* copied_row = reinterpret_cast<const Weight*>(slab.row(thread() / kRowSpan));
  const auto input_from = [&](int first) {
    const int row = task.target_row(min(first + thread() / kInputSpan, task.count - 1));
    return products.input.values.row(row / products.targets_per_input);
  };
  const float* copied_input = input_from(0);

  const auto start_weights = [&](int turn, int column) {
    stage_row<kRowSpan, kRowBytes<Cut, Weight, Weight>>(stage(turn).weights(thread() / kRowSpan), copied_row + column,
                                                        min(columns, width - column), width);
  };
  const auto start_inputs = [&](int turn, int column) {
    stage_row<kInputSpan, kRowBytes<Cut, Weight, float>>(stage(turn).inputs(thread() / kInputSpan),
                                                         copied_input + column, min(columns, width - column), width);
  };

  float sums[Cut::kSums] = {};
  start_weights(0, 0);
  pdl_wait();
  start_inputs(0, 0);
  for (int first = 0, column = 0, turn = 0; first < task.count; turn ^= 1) {
    const bool ends_row = column + columns >= width;
    const int next_first = ends_row ? first + Cut::kBlockInputs : first;
    const int next_column = ends_row ? 0 : column + columns;
    await_copies();
    __syncthreads();
    if (next_first < task.count) {
      if (ends_row) copied_input = input_from(next_first);
      start_weights(turn ^ 1, next_column);
      start_inputs(turn ^ 1, next_column);
    }
    if (own_input < Cut::kBlockInputs && first + own_input < task.count) {
      accumulate(stage(turn), own_row, own_input, min(columns, width - column), sums);
      if (ends_row) store_sums<Cut>(products, task, slab, own_row, first + own_input, sums);
    }
    first = next_first;
    column = next_column;
  }
}

template <class Cut>
MORAINE_KERNEL(kThreads, Cut::kSums > 16 ? 2 : 4)
multiply(Arguments arguments) {
  const Products& products = arguments.products;
  if (!products.tasks_are_settled) pdl_wait();
  const Task task = find_task(products, arguments.task_rows);
  if (task.count == 0) return pdl_wait();
  const Slab slab = find_slab(find_part(products), task);
  if (gridDim.y == 1) slab.prefetch_all();
  const int stage_bytes = Cut::kHasLongStages ? arguments.stage_bytes : kStageBytes;
  dispatch_float(slab.type,
                 [&](auto weight) { multiply_slab<Cut, decltype(weight)>(products, task, slab, stage_bytes); });
  round_hidden(products, task, slab);
}

template <class Cut>
int stage_bytes_for(const Queue& queue, const Products& products, int64_t blocks) {
  if (!Cut::kHasLongStages || blocks > int64_t{2} * queue.pace.multiprocessors) return kStageBytes;
  const int room = std::min(kLongStageBytes, static_cast<int>(queue.pace.shared_bytes / 2));
  if (blocks <= queue.pace.multiprocessors) return room;
  // Two blocks share a multiprocessor, so they take more only for whole rows.
  const int row_bytes = std::ranges::max(products.all_parts(), {}, &Products::Part::row_bytes).row_bytes;
  const int input_bytes = products.input.width() * static_cast<int>(sizeof(float));
  const int whole = round_up(Cut::kBlockRows * row_bytes + Cut::kBlockInputs * input_bytes, kLineBytes);
  return whole <= room ? std::max(whole, kStageBytes) : kStageBytes;
}

template <class Cut>
void launch_with(const Queue& queue, Products products, int task_rows = Cut::kBlockInputs) {
  const int tiles = products.cut_into_tiles([](const Products::Part&) { return Cut::kBlockRows; });
  const runtime::Grid grid = products.grid(tiles, task_rows);
  const int stage_bytes = stage_bytes_for<Cut>(queue, products, int64_t{grid.x} * grid.y * grid.z);
  // What a block leaves of shared memory lets the next kernel start early.
  const int width = products.input.width();
  const auto fills_a_stage = [&](const Products::Part& part) {
    return width > Cut::columns(stage_bytes, part.row_bytes / width);
  };
  const bool needs_two =
      products.target_rows > Cut::kBlockInputs || std::ranges::any_of(products.all_parts(), fills_a_stage);
  launch(queue, multiply<Cut>, with_pdl(queue, {grid, kThreads, size_t{needs_two ? 2U : 1U} * stage_bytes}),
         Arguments{products, task_rows, stage_bytes});
}

}  // namespace

void multiply_float_tiles(const Queue& queue, const Products& products) {
  int outputs = 0;
  for (int i = 0; i < products.part_count; ++i) outputs += products.parts[i].out * products.groups;
  const bool is_tall = outputs >= 16 * queue.pace.multiprocessors;
  const int inputs = products.target_rows;
  using Widest = Cut<4, 8, 2, 8>;
  static_assert(Widest::kBlockRows == quant::kGroupValues, "A block rounds its own part of `hidden`.");
  if (inputs > compute::kWideStepRows || products.hidden.values.data != nullptr || (is_tall && inputs > 8))
    return launch_with<Widest>(queue, products, (is_tall ? 4 : 1) * Widest::kBlockInputs);
  if (is_tall)
    return inputs == 1 ? launch_with<Cut<8, 4, 1, 1>>(queue, products) : launch_with<Cut<8, 4, 1, 4>>(queue, products);
  if (inputs > 4) return launch_with<Cut<4, 2, 2, 4>>(queue, products);
  inputs == 1 ? launch_with<Cut<4, 1, 1, 1>>(queue, products) : launch_with<Cut<4, 1, 2, 2>>(queue, products);
}

}  // namespace moraine::gpu
