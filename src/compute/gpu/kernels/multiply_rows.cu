// Matrix times vector, for steps. Most of a step's matrices take a few microseconds, so what counts is the time from
// the inputs' arrival to the last store. A thread has unpacked its first weights by then.

#include <algorithm>

#include "compute/gpu/kernels/divisor.h"
#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/octet_blocks.h"
#include "compute/gpu/vendor/registers.h"
#include "quant/formats.h"

namespace moraine::gpu {
namespace {

using quant::kSegmentGroups;

constexpr int kThreads = 256;
constexpr int kBlocksAtOnce = 3;
constexpr int kWarps = kThreads / kLanes;
/// An item is one segment of four rows. It takes eight lanes, an octet, each with the same group of every row.
constexpr int kItemRows = 4;
constexpr int kOctets = kThreads / kOctet;
/// So many inputs share one reading of the weights.
constexpr int kRoundInputs = 4;
/// About what a block reads of a codebook format in its first turn. It asks for that while the codebook arrives.
constexpr int kFirstBytes = 12 << 10;

struct Arguments {
  Products products;
  int task_rows;
  Divisor segments;
  Divisor targets_per_input;
  int sums_stride;  ///< An odd number of fours, which spreads the rows over all banks.
  int first_sum;    ///< In the dynamic shared memory, where they follow the codebook.
};

/// A block's rows times some of its task's inputs.
struct Round {
  const Arguments& arguments;
  const Task& task;
  const Slab& slab;
  int first;
  int inputs;

  MORAINE_DEVICE const compute::Operand& operand() const { return arguments.products.input; }
  MORAINE_DEVICE int target_row(int input) const { return task.target_row(first + input); }
  MORAINE_DEVICE int input_row(int input) const { return arguments.targets_per_input.divide(target_row(input)); }
  MORAINE_DEVICE int segments() const { return quant::is_float(slab.type) ? 1 : arguments.segments.value; }
  MORAINE_DEVICE int whole_rows() const { return (slab.rows + kItemRows - 1) & -kItemRows; }
  /// Those of one input and row, by segment.
  MORAINE_DEVICE float* sums(int input, int row) const {
    return dynamic_shared<float>() + arguments.first_sum + (input * whole_rows() + row) * arguments.sums_stride;
  }
};

/// Adds up an item's terms in their order. Lane i of an octet gets the sum of row i % 4.
MORAINE_DEVICE float sum_segment(const float (&terms)[kItemRows], float input_scale) {
  auto& table = reinterpret_cast<float(&)[kItemRows + 1][kLanes + 4]>(warp_table<kWarps>());
  static_assert(sizeof(table) <= sizeof(WarpTable));
  sync_warp();
  MORAINE_UNROLL
  for (int i = 0; i <= kItemRows; ++i) table[i][lane()] = i < kItemRows ? terms[i] : input_scale;
  sync_warp();
  const auto* row = &pack_at<4>(&table[lane() % kItemRows][lane() & -kOctet]);
  const auto* scales = &pack_at<4>(&table[kItemRows][lane() & -kOctet]);
  float sum = 0;
  MORAINE_UNROLL
  for (int half = 0; half < 2; ++half) {
    const Four four = row[half], their_scales = scales[half];
    MORAINE_UNROLL
    for (int i = 0; i < 4; ++i) sum = fmaf(four[i], their_scales[i], sum);
  }
  return sum;
}

/// Whether a segment's group lies within a row of so many.
template <class Format>
MORAINE_DEVICE bool has_group(int group, int groups) {
  return Format::kBlockGroups == kSegmentGroups || group < groups;
}

/// The sum of an item's terms, as above. A group past the row's end does not exist.
template <class Format>
MORAINE_DEVICE float sum_item(const quant::Group (&weights)[kItemRows], const InputGroup<Format>& input, bool exists) {
  float terms[kItemRows];
  MORAINE_UNROLL
  for (int i = 0; i < kItemRows; ++i) terms[i] = group_term<Format>(weights[i], input);
  MORAINE_UNROLL
  for (float& term : terms) term = exists ? term : 0;
  return sum_segment(terms, exists ? input.scale.scale : 0);
}

/// An octet asks for an item's lines, but for those that begin the next segment.
template <class Format>
MORAINE_DEVICE void prefetch_item(const Round& round, int item) {
  const Divisor segments = round.arguments.segments;
  const int quad = segments.divide(item);
  const int offset =
      block_offset<Format>((item - quad * segments.value) * kSegmentGroups) + lane() / kItemRows % 2 * kLineBytes;
  if (offset < round.slab.row_bytes) prefetch(round.slab.row(quad * kItemRows + lane() % kItemRows, offset));
}

/// For one input and many short rows, as experts have. An octet keeps its segment of the input and goes down the rows.
template <class Format, bool kIsOnce>
MORAINE_DEVICE void sum_downwards(const Round& round) {
  const Slab& slab = round.slab;
  const Divisor segments = round.arguments.segments;
  const int step = segments.divide(kOctets) * kItemRows;
  const int own_row = segments.divide(thread() / kOctet) * kItemRows;
  const int segment = thread() / kOctet - own_row / kItemRows * segments.value;
  const int own = lane() % kOctet;
  const bool exists = has_group<Format>(segment * kSegmentGroups + own, round.operand().groups());
  const int group = exists ? segment * kSegmentGroups + own : 0;
  const unsigned in_block = kept(group % Format::kBlockGroups);
  const unsigned row_bytes = kept(slab.row_bytes);
  const int last_row = kept(slab.rows - kItemRows);
  const std::byte* const column = kept(slab.data + block_offset<Format>(group));
  // Each thread asks for a line of the rows that are two turns ahead.
  const int lead =
      2 * step * slab.row_bytes + thread() * kLineBytes - own_row * slab.row_bytes - block_offset<Format>(group);
  const int prefetch_rows = kept(thread() * kLineBytes < step * slab.row_bytes ? slab.rows - 3 * step + own_row : -1);
  const int rows_to_store = kept(own < kItemRows && own_row < step ? slab.rows : 0);
  const int end = kept(slab.rows + own_row);
  const int first_group = round.input_row(0) * round.operand().groups();
  prefetch_range(slab.data, min(2 * step, slab.rows) * slab.row_bytes);
  pdl_wait();

  const InputGroup<Format> activations(round.operand(), first_group + group);
  float* sums = round.sums(0, own_row + own) + segment;
  const int ahead = kept(lead);
  MORAINE_UNROLL_BY(1)
  for (int row = own_row; row < end; row += step, sums += step * round.arguments.sums_stride) {
    const unsigned first = min(row, last_row);
    const auto block_of = [&](unsigned i) { return address_of(column, first + i, row_bytes); };
    if (row <= prefetch_rows) prefetch(block_of(0) + ahead);
    quant::Group weights[kItemRows];
    unpack_rows<Format, kIsOnce>(block_of, in_block, warp_table<kWarps>(), weights);
    const float sum = sum_item(weights, activations, exists);
    if (row < rows_to_store) *sums = sum;
  }
}

template <class Format, bool kIsOnce>
MORAINE_DEVICE void sum_quantised(const Round& round) {
  const Divisor segments = round.arguments.segments;
  const int groups = round.operand().groups();
  const int items = round.whole_rows() / kItemRows * segments.value;
  // Others do not wait for instructions, or are seldom those of experts.
  if constexpr (Format::kHasCodebook || kIsTransposed<Format> || Format::kType == quant::Type::IQ4_NL) {
    if (round.inputs == 1 && kOctets % segments.value < kOctets / 4 && items > 2 * kOctets &&
        round.slab.rows % kItemRows == 0)
      return sum_downwards<Format, kIsOnce>(round);
  }
  const int first_groups = round.input_row(min(lane(), round.inputs - 1)) * groups;  // Lane i has input i's.
  const int input_sums = round.whole_rows() * round.arguments.sums_stride;
  const int own = lane() % kOctet;

  MORAINE_UNROLL_BY(1)
  for (int item = afresh(thread()) / kOctet; item - lane() / kOctet < items; item += kOctets) {
    const int first_row = segments.divide(item) * kItemRows;
    const int segment = item - segments.divide(item) * segments.value;
    const bool exists = has_group<Format>(segment * kSegmentGroups + own, groups);
    const int group = exists ? segment * kSegmentGroups + own : 0;
    quant::Group weights[kItemRows];
    const std::byte* const column = round.slab.data + block_offset<Format>(group);
    const auto block_of = [&](int i) {
      return address_of(column, min(first_row + i, round.slab.rows - 1), round.slab.row_bytes);
    };
    unpack_rows<Format, kIsOnce>(block_of, group, warp_table<kWarps>(), weights);
    pdl_wait();

    // Asked for any sooner, these lines would hold up the short kernel before this one.
    if (item + kOctets < items) prefetch_item<Format>(round, item + kOctets);
    float* sums = round.sums(0, first_row + own) + segment;
    const bool stores = item < items && own < kItemRows;
    MORAINE_UNROLL_BY(1)
    for (int input = 0; input < round.inputs; ++input, sums += input_sums) {
      const InputGroup<Format> activations(round.operand(), shuffle(first_groups, input) + group);
      const float sum = sum_item(weights, activations, exists);
      if (stores) *sums = sum;
    }
  }
}

/// A warp takes one row times one input.
template <class Weight>
MORAINE_DEVICE void sum_floats(const Round& round) {
  constexpr int kInFlight = 20;
  const int width = round.operand().width();
  pdl_wait();
  MORAINE_UNROLL_BY(1)
  for (int pair = warp(); pair < round.slab.rows * kRoundInputs; pair += kWarps) {
    const int row = round.inputs == 1 ? pair : pair / kRoundInputs;
    const int input = round.inputs == 1 ? 0 : pair % kRoundInputs;
    if (row >= round.slab.rows || input >= round.inputs) continue;
    const auto* weights = reinterpret_cast<const Weight*>(round.slab.row(row)) + afresh(lane());
    const float* values = round.operand().values.row(round.input_row(input)) + lane();
    float sum = 0;
    MORAINE_UNROLL_BY(1)
    for (int left = width - lane(); left > 0; left -= kInFlight * kLanes) {
      Weight some_weights[kInFlight];
      float some_values[kInFlight];
      MORAINE_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        some_weights[i] = i * kLanes < left ? weights[i * kLanes] : Weight{};
        some_values[i] = i * kLanes < left ? values[i * kLanes] : -0.0F;  // This leaves any sum as it is.
      }
      MORAINE_UNROLL
      for (int i = 0; i < kInFlight; ++i) sum = fmaf(some_weights[i].value(), some_values[i], sum);
      weights += kInFlight * kLanes;
      values += kInFlight * kLanes;
    }
    sum = sum_lanes(sum);
    if (lane() == 0) *round.sums(input, row) = sum;
  }
}

/// The rows are dealt to a few warps for each input.
MORAINE_DEVICE void store_totals(const Round& round, const Products::Part& part, float scale) {
  constexpr int kSpan = kThreads / kRoundInputs;
  const int input = round.inputs == 1 ? 0 : thread() / kSpan;
  if (input >= round.inputs) return;
  const int target_row = round.target_row(input);
  MORAINE_UNROLL_BY(1)
  for (int row = afresh(thread()) - input * kSpan; row < round.slab.rows; row += round.inputs == 1 ? kThreads : kSpan) {
    const float* sums = round.sums(input, row);
    float total = quant::is_float(part.type) ? -0.0F : 0.0F;  // A float row's one sum keeps even its sign of zero.
    int segment = 0;
    MORAINE_UNROLL_BY(2)
    for (; segment + 4 <= round.segments(); segment += 4) {
      const Four four = pack_at<4>(sums + segment);
      total = total + four[0] + four[1] + four[2] + four[3];
    }
    MORAINE_UNROLL
    for (int i = 0; i < 3; ++i) {
      if (segment + i < round.segments()) total += sums[segment + i];
    }
    const float stored = store_product(part.target, target_row, round.slab.first + row, scale * total);
    if (part.target.copy != nullptr) part.target.copy[round.slab.first + row] = stored;
  }
}

/// Brings a slab from RAM to its slot in VRAM. A whole block calls this, and a barrier must follow. Each block fetches
/// just what it will read, so hits go on beside it.
MORAINE_DEVICE void fetch_slab(const Slab& slab, const Task& task) {
  constexpr int kInFlight = 5;
  // Where a slab begins or ends inside a piece, two blocks write the same bytes.
  const int skew = static_cast<int>(slab.data - task.weights) & 15;
  auto* to = reinterpret_cast<Bytes16*>(const_cast<std::byte*>(as_global(slab.data) - skew));
  const auto* from = reinterpret_cast<const Bytes16*>(as_global(task.source) + (slab.data - skew - task.weights));
  const int count = ceil_div<int>(skew + slab.rows * slab.row_bytes, sizeof(Bytes16));
  MORAINE_UNROLL_BY(1)
  for (int first = thread(); first < count; first += kInFlight * kThreads) {
    Bytes16 pieces[kInFlight] = {};
    MORAINE_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * kThreads >= count) continue;
      const Bytes16 piece = from[first + i * kThreads];
      // Copied whole, the pieces would be kept in memory on AMD's GPUs.
      MORAINE_UNROLL
      for (int word = 0; word < 4; ++word) pieces[i][word] = piece[word];
    }
    MORAINE_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * kThreads < count)
        to[first + i * kThreads] = {pieces[i][0], pieces[i][1], pieces[i][2], pieces[i][3]};
    }
  }
}

/// Stores the products that the CPU has made of the slab's last rows. Returns how many rows are left to the GPU.
MORAINE_DEVICE int take_cpu_products(const Products& products, const Products::Part& part, const Task& task,
                                     const Slab& slab) {
  const int first = (part.offset == 0 ? 0 : part.out) + slab.first;
  const int left = min(max(2 * part.out - task.cpu_rows - first, 0), slab.rows);
  MORAINE_UNROLL_BY(1)
  for (int input = 0; input < task.count; ++input) {
    const float* from = as_global(products.jobs.cpu_products) + input * 2 * part.out + first;
    float* to = part.target.rows.row(task.target_row(input)) + slab.first;
    MORAINE_UNROLL_BY(1)
    for (int row = left + 4 * thread(); row < slab.rows; row += 4 * kThreads)
      pack_at<4>(to + row) = load_fresh(&pack_at<4>(from + row));
  }
  return left;
}

/// In a step over resident experts each choice is a task. The first that chose an expert takes all who did, so that its
/// weights are unpacked once, and the others get no rows.
MORAINE_DEVICE Task gather_choices(const Products& products, Task task) {
  __shared__ int choices[compute::kWideStepRows];
  __shared__ int count;
  if (thread() == 0) count = 0;
  __syncthreads();
  MORAINE_UNROLL_BY(1)
  for (int choice = thread(); choice < products.target_rows; choice += kThreads) {
    if (products.experts[choice] != products.experts[task.first]) continue;
    const int index = atomicAdd(&count, choice < task.first ? -2 * compute::kWideStepRows : 1);
    if (index >= 0) choices[index] = choice;
  }
  __syncthreads();
  return {task.weights, nullptr, choices, 0, uniform(shuffle(max(count, 0), 0))};
}

/// See `read_once` and `gather_choices`. The latter would slow a kernel that only might call it.
template <bool kIsOnce, bool kGathers = false>
MORAINE_KERNEL(kThreads, kBlocksAtOnce)
multiply(Arguments arguments) {
  const Products& products = arguments.products;
  const Products::Part part = find_part(products);
  if (!products.tasks_are_settled) pdl_wait();
  const Task own = find_task(products, arguments.task_rows);
  const Task task = kGathers ? gather_choices(products, own) : own;
  if (task.count == 0) return pdl_wait();
  Slab slab = find_slab(part, task);
  if (task.cpu_rows > 0 && products.jobs.cpu_products != nullptr) {
    slab.rows = take_cpu_products(products, part, task, slab);
    if (slab.rows == 0) return;
  }
  const float scale = find_scale(products, part, task);
  if (arguments.first_sum > 0) stage_codebook(slab.type);
  if (task.source != nullptr) {
    fetch_slab(slab, task);
  } else if (quant::is_float(slab.type)) {
    slab.prefetch_all();
  } else if (arguments.first_sum > 0 && thread() * kLineBytes < min(slab.rows * slab.row_bytes, int{kFirstBytes})) {
    prefetch(slab.data + thread() * kLineBytes);
  }
  await_copies();
  if (arguments.first_sum > 0 || task.source != nullptr) __syncthreads();

  MORAINE_UNROLL_BY(1)
  for (int first = 0; first < task.count; first += kRoundInputs) {
    if (first > 0) __syncthreads();
    const Round round = {arguments, task, slab, first, min(task.count - first, int{kRoundInputs})};
    if (quant::is_float(slab.type)) {
      dispatch_float(slab.type, [&]<class Weight>(Weight) { sum_floats<Weight>(round); });
    } else {
      quant::dispatch(slab.type, [&]<class Format>(Format) { sum_quantised<Format, kIsOnce>(round); });
    }
    pdl_wait();
    __syncthreads();
    store_totals(round, part, scale);
  }
}

/// Of one task's quantised matrices, if each block takes so many rows.
int64_t count_blocks(const Products& products, int rows) {
  int64_t count = 0;
  for (const Products::Part& part : products.all_parts())
    count += quant::is_float(part.type) ? 0 : ceil_div(part.out, rows);
  return count * products.groups;
}

/// Long blocks cost least, as long as they fill whole waves of `slots`.
int rows_per_block(const Products& products, int tasks, int slots, int least_rows, int most_rows) {
  const int64_t waves = ceil_div<int64_t>(tasks * count_blocks(products, most_rows), slots);
  int rows = least_rows;
  while (tasks * count_blocks(products, rows) > waves * slots) rows += kItemRows;
  return rows;
}

}  // namespace

void multiply_rows(const Queue& queue, Products products) {
  constexpr int kMostBlockItems = 48 * kOctets;
  constexpr int kStaticBytes = kWarps * sizeof(WarpTable) + (2 << 10);
  // A block's sums may take what leaves its multiprocessor room for the other blocks.
  const int room =
      static_cast<int>(queue.pace.shared_bytes) / kBlocksAtOnce - kStaticBytes - largest_codebook(products);
  const int most_sums = std::clamp(room / static_cast<int>(sizeof(float)), 4096, 8192);
  const int segments = std::max(1, ceil_div(products.input.groups(), kSegmentGroups));
  const int slots = kBlocksAtOnce * queue.pace.multiprocessors;
  const int least_rows = kItemRows * std::max(1, kOctets / segments);
  // Dense weights are read anew for each input only while that keeps multiprocessors from idling.
  const bool shares_weights = !products.is_routed() && products.target_rows > 1 &&
                              count_blocks(products, least_rows) * products.target_rows > slots;
  const int task_rows = shares_weights ? kFewRows : 1;
  const bool gathers = products.expert_bytes != 0 && products.most_inputs > 2;
  const bool has_several = shares_weights || gathers || products.jobs.jobs != nullptr;
  const int inputs = has_several ? std::min(products.most_inputs, kRoundInputs) : 1;
  const int sums_stride = 4 * (ceil_div(segments, 4) | 1);

  const int most_rows =
      kItemRows * std::min(kMostBlockItems / segments, most_sums / (kItemRows * inputs * sums_stride));
  const int rows =
      rows_per_block(products, products.tasks(task_rows), slots, least_rows, std::max(least_rows, most_rows));
  const int float_rows = shares_weights ? kWarps / kRoundInputs : kWarps;
  const int tiles = products.cut_into_tiles(
      [&](const Products::Part& part) { return quant::is_float(part.type) ? float_rows : rows; });
  const int first_sum = largest_codebook(products) / static_cast<int>(sizeof(float));
  const size_t shared_bytes = sizeof(float) * (first_sum + inputs * std::max(rows, kWarps) * sums_stride);
  // The rows of a larger step may select the same experts, and long streams of weights run slower under that policy.
  constexpr int64_t kMostWeightsOnce = 64 << 20;
  const int64_t weights = int64_t{tiles} * rows * products.input.width() * products.tasks(task_rows);
  auto* kernel = multiply<false>;
  if (weights <= kMostWeightsOnce && products.target_rows <= kFewRows) kernel = multiply<kHasCachePolicies>;
  if (gathers) kernel = multiply<false, true>;
  launch(
      queue, kernel, with_pdl(queue, {products.grid(tiles, task_rows), kThreads, shared_bytes}),
      Arguments{products, task_rows, Divisor(segments), Divisor(products.targets_per_input), sums_stride, first_sum});
}

}  // namespace moraine::gpu
