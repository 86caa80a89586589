// Float matrix times any number of rows. A lane is one of the 32 partial sums that quant/arithmetic.h prescribes, for
// each of its warp's results. Those sums are long chains, so the whole block copies the next columns to shared memory
// while they grow.

#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/task.h"

namespace moraine::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kStageBytes = 24 << 10;
static_assert(quant::kFloatSums == kLanes);

/// A block's share: so many warps of so many rows of weights, by so many warps of so many inputs.
template <int kRowWarpCount, int kRowCount, int kInputWarpCount, int kInputCount>
struct Cut {
  static constexpr int kRowWarps = kRowWarpCount, kRows = kRowCount, kInputs = kInputCount;
  static constexpr int kBlockRows = kRowWarps * kRows;
  static constexpr int kBlockInputs = kInputWarpCount * kInputs;
  static constexpr int kSums = kRows * kInputs;
};

template <class Cut, class Weight>
struct alignas(16) Stage {
  static constexpr int kColumns =
      kStageBytes / (Cut::kBlockRows * sizeof(Weight) + Cut::kBlockInputs * sizeof(float)) / kLanes * kLanes;

  Weight weights[Cut::kBlockRows][kColumns];
  float inputs[Cut::kBlockInputs][kColumns];
};

struct Arguments {
  Products products;
  int task_rows;
};

/// `sum_lanes` of each of `kCount` sums. As long as a lane has several, each step leaves it half of them: in the end,
/// those from lane * kCount / 32 on.
template <int kCount, int kStride = kLanes / 2>
MORAINE_DEVICE void fold(float* sums) {
  if constexpr (kCount == 1) {
    sums[0] = sum_lanes<2 * kStride>(sums[0]);
  } else {
    const bool is_upper = (lane() & kStride) != 0;
    MORAINE_UNROLL
    for (int i = 0; i < kCount / 2; ++i) {
      const float lower = sums[i], upper = sums[kCount / 2 + i];
      sums[i] = (is_upper ? upper : lower) + shuffle_xor(is_upper ? lower : upper, kStride);
    }
    if constexpr (kStride > 1) fold<kCount / 2, kStride / 2>(sums);
  }
}

/// Each `kSpan` threads start to copy `count` values of a row that is `width` long.
template <int kSpan, class T, int kColumns>
MORAINE_DEVICE void stage_row(T (&to)[kColumns], const T* from, int count, int width) {
  if (width * sizeof(T) % kPieceBytes == 0) return start_copies<kSpan, sizeof(to)>(to, from, count * sizeof(T));
  MORAINE_UNROLL_BY(1)
  for (int i = thread() % kSpan; i < count; i += kSpan) to[i] = from[i];
}

template <class Cut, class Weight>
MORAINE_DEVICE void accumulate(const Stage<Cut, Weight>& stage, int first_row, int first_input, int columns,
                               float (&sums)[Cut::kSums]) {
  const auto add_column = [&](int k) {
    float weights[Cut::kRows];
    MORAINE_UNROLL
    for (int m = 0; m < Cut::kRows; ++m) weights[m] = stage.weights[first_row + m][k].value();
    MORAINE_UNROLL
    for (int i = 0; i < Cut::kSums; ++i)
      sums[i] = fmaf(weights[i % Cut::kRows], stage.inputs[first_input + i / Cut::kRows][k], sums[i]);
  };
  MORAINE_UNROLL_BY(Cut::kSums > 8 ? 2 : 8)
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
MORAINE_DEVICE void multiply_slab(const Products& products, const Task& task, const Slab& slab) {
  constexpr int kColumns = Stage<Cut, Weight>::kColumns;
  constexpr int kRowSpan = kThreads / Cut::kBlockRows;
  constexpr int kInputSpan = kThreads / Cut::kBlockInputs;
  auto* stages = dynamic_shared<Stage<Cut, Weight>>();
  const int width = products.input.width();
  const int own_row = warp() % Cut::kRowWarps * Cut::kRows;
  const int own_input = warp() / Cut::kRowWarps * Cut::kInputs;
  const auto* copied_row = reinterpret_cast<const Weight*>(slab.row(thread() / kRowSpan));
  const auto input_from = [&](int first) {
    const int row = task.target_row(min(first + thread() / kInputSpan, task.count - 1));
    return products.input.values.row(row / products.targets_per_input);
  };
  const float* copied_input = input_from(0);

  const auto start_weights = [&](Stage<Cut, Weight>& stage, int column) {
    stage_row<kRowSpan>(stage.weights[thread() / kRowSpan], copied_row + column, min(kColumns, width - column), width);
  };
  const auto start_inputs = [&](Stage<Cut, Weight>& stage, int column) {
    stage_row<kInputSpan>(stage.inputs[thread() / kInputSpan], copied_input + column, min(kColumns, width - column),
                          width);
  };

  float sums[Cut::kSums] = {};
  start_weights(stages[0], 0);
  await_turn();
  start_inputs(stages[0], 0);
  for (int first = 0, column = 0, turn = 0; first < task.count; turn ^= 1) {
    const bool ends_row = column + kColumns >= width;
    const int next_first = ends_row ? first + Cut::kBlockInputs : first;
    const int next_column = ends_row ? 0 : column + kColumns;
    await_copies();
    __syncthreads();
    if (next_first < task.count) {
      if (ends_row) copied_input = input_from(next_first);
      start_weights(stages[turn ^ 1], next_column);
      start_inputs(stages[turn ^ 1], next_column);
    }
    if (own_input < Cut::kBlockInputs && first + own_input < task.count) {
      accumulate(stages[turn], own_row, own_input, min(kColumns, width - column), sums);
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
  if (!products.tasks_are_settled) await_turn();
  const Task task = find_task(products, arguments.task_rows);
  if (task.count == 0) return await_turn();
  const Slab slab = find_slab(find_part(products), task);
  if (gridDim.y == 1) slab.prefetch_all();
  dispatch_float(slab.type, [&](auto weight) { multiply_slab<Cut, decltype(weight)>(products, task, slab); });
  round_hidden(products, task, slab);
}

template <class Cut>
void launch_with(const Queue& queue, Products products, int task_rows = Cut::kBlockInputs) {
  const int tiles = products.cut_into_tiles([](const Products::Part&) { return Cut::kBlockRows; });
  launch(queue, multiply<Cut>, starting_early(queue, {products.grid(tiles, task_rows), kThreads, 2 * kStageBytes}),
         Arguments{products, task_rows});
}

}  // namespace

void multiply_float_tiles(const Queue& queue, const Products& products) {
  int outputs = 0;
  for (int i = 0; i < products.part_count; ++i) outputs += products.parts[i].out * products.groups;
  const bool is_tall = outputs >= 16 * queue.pace.multiprocessors;
  const int inputs = products.target_rows;
  using Widest = Cut<4, 8, 2, 8>;
  static_assert(Widest::kBlockRows == quant::kGroupValues, "A block rounds its own part of `hidden`.");
  if (inputs > compute::kMaxStepRows || products.hidden.values.data != nullptr || (is_tall && inputs > 8))
    return launch_with<Widest>(queue, products, is_tall ? compute::ExpertJob::kMaxPicks : Widest::kBlockInputs);
  if (is_tall)
    return inputs == 1 ? launch_with<Cut<8, 4, 1, 1>>(queue, products) : launch_with<Cut<8, 4, 1, 4>>(queue, products);
  if (inputs > 4) return launch_with<Cut<4, 2, 2, 4>>(queue, products);
  inputs == 1 ? launch_with<Cut<4, 1, 1, 1>>(queue, products) : launch_with<Cut<4, 1, 2, 2>>(queue, products);
}

}  // namespace moraine::gpu
