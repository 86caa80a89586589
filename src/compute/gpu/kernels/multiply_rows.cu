// Matrix times vector, for steps. A block takes a slab of rows and has all of it in flight at once, since a step's
// matrices are too small to hide one load behind another.

#include <algorithm>

#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/task.h"
#include "compute/gpu/vendor/registers.h"
#include "quant/formats.h"

namespace moraine::gpu {
namespace {

using quant::kGroupWords;
using quant::kSegmentGroups;

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kLanes;
/// Eight lanes, an octet, take one segment of eight rows: a lane takes the same group of each row.
constexpr int kOctet = kSegmentGroups;
constexpr int kOctets = kThreads / kOctet;

MORAINE_SHARED int segments_of(const compute::Operand& input) { return ceil_div(input.groups(), kSegmentGroups); }

struct InputGroup {
  Bytes16 codes[2];
  quant::GroupScale scale;
};

template <class Format>
MORAINE_DEVICE float group_term(const std::byte* row, int group, const InputGroup& input) {
  const quant::Group weights = unpack_group<Format>(row, group);
  int halves[2] = {0, 0};
  MORAINE_UNROLL
  for (int i = 0; i < kGroupWords; ++i)
    halves[i / 4] = dot_bytes(weights.codes[i], input.codes[i / 4][i % 4], halves[i / 4]);
  return quant::term<Format>(weights, halves[0], halves[1], input.scale);
}

/// Leaves the sum of segment s of row r in `sums[s * stride + r]`.
MORAINE_DEVICE void sum_quantised(const Slab& slab, const compute::Operand& input, int input_row, float* sums,
                                  int stride) {
  __shared__ float warp_terms[kWarps][kOctet][kLanes + 1];
  auto& terms = warp_terms[warp()];
  const int segments = segments_of(input);
  const int items = ceil_div(slab.rows, kOctet) * segments;
  const int octet_start = lane() / kOctet * kOctet;

  for (int item = thread() / kOctet; item - lane() / kOctet < items; item += kOctets) {
    const int first_row = item / segments * kOctet;
    const int segment = item % segments;
    const int group = afresh(segment * kSegmentGroups + lane() % kOctet);
    float input_scale = 0;
    float own_terms[kOctet] = {};
    if (item < items && group < input.groups()) {
      const auto* codes = reinterpret_cast<const Bytes16*>(input.codes_of(input_row)) + 2 * group;
      const InputGroup activations = {{codes[0], codes[1]}, input.scales_of(input_row)[group]};
      input_scale = activations.scale.scale;
      quant::dispatch(slab.type, [&](auto format) {
        MORAINE_UNROLL
        for (int i = 0; i < kOctet; ++i) {
          if (i == kOctet / 2) hold_back_loads();
          own_terms[i] = by_now(group_term<decltype(format)>(slab.row(first_row + i), group, activations));
        }
      });
    }

    // Transposes within the octet, so that each lane can add up one row's terms in their order.
    MORAINE_UNROLL
    for (int i = 0; i < kOctet; ++i) terms[i][lane()] = own_terms[i];
    sync_warp();
    const Across<float> input_scales(input_scale);
    float sum = 0;
    MORAINE_UNROLL
    for (int i = 0; i < kOctet; ++i)
      sum = fmaf(terms[lane() % kOctet][octet_start + i], input_scales.from(octet_start + i), sum);
    if (item < items) sums[segment * stride + first_row + lane() % kOctet] = sum;
    sync_warp();
  }
}

/// Leaves the product of row r in `sums[r]`. A warp takes a row.
MORAINE_DEVICE void sum_floats(const Slab& slab, const float* input, int width, float* sums) {
  constexpr int kInFlight = 16;
  for (int row = warp(); row < slab.rows; row += kWarps) {
    const std::byte* weights = slab.row(row);
    for (int byte = lane() * 128; byte < slab.row_bytes; byte += kLanes * 128) prefetch(weights + byte);
    float sum = 0;
    dispatch_float(slab.type, [&](auto weight) {
      const auto* values = reinterpret_cast<const decltype(weight)*>(weights);
      int k = afresh(lane());
      for (; k + (kInFlight - 1) * kLanes < width; k += kInFlight * kLanes) {
        MORAINE_UNROLL
        for (int i = 0; i < kInFlight; ++i) sum = fmaf(values[k + i * kLanes].value(), input[k + i * kLanes], sum);
      }
      for (; k < width; k += kLanes) sum = fmaf(values[k].value(), input[k], sum);
    });
    sum = sum_lanes(sum);
    if (lane() == 0) sums[row] = sum;
  }
}

MORAINE_DEVICE float total(quant::Type type, const float* sums, int segments, int stride) {
  if (quant::is_float(type)) return sums[0];
  float sum = 0;
  for (int segment = 0; segment < segments; ++segment) sum += sums[segment * stride];
  return sum;
}

/// Brings a slab over the link. Each block fetches just what it will read, so hits go on beside it.
MORAINE_DEVICE void fetch(const Slab& slab, const Task& task) {
  constexpr int kInFlight = 4;
  // Where a slab begins or ends inside a piece, two blocks write the same bytes.
  const int skew = static_cast<int>(slab.data - task.weights) & 15;
  auto* to = reinterpret_cast<Bytes16*>(const_cast<std::byte*>(slab.data - skew));
  const auto* from = reinterpret_cast<const Bytes16*>(task.source + (slab.data - skew - task.weights));
  const int count = ceil_div<int>(skew + slab.rows * slab.row_bytes, sizeof(Bytes16));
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

struct Arguments {
  Products products;
  int task_rows;
};

MORAINE_KERNEL(kThreads, 3) multiply(Arguments arguments) {
  const Products& products = arguments.products;
  if (!products.tasks_are_settled) await_turn();
  const Task task = find_task(products, arguments.task_rows);
  if (task.count == 0) return await_turn();
  const bool gated = products.hidden.values.data != nullptr;
  const Products::Part part = gated ? products.parts[0] : find_part(products);
  const Slab first = find_slab(part, task);
  const Slab up = gated ? find_slab(products.parts[1], task) : first;
  const int slab_count = gated ? 2 : 1;
  const int segments = segments_of(products.input);
  const int stride = slab_count * part.tile_rows;
  if (task.source == nullptr && !gated) first.prefetch_all();
  if (products.tasks_are_settled) await_turn();
  float* sums = dynamic_shared<float>();

  if (task.source != nullptr) {
    for (int i = 0; i < slab_count; ++i) fetch(i == 0 ? first : up, task);
    __syncthreads();
  }

  for (int index = 0; index < task.count; ++index) {
    const int row = task.target_row(index);
    const int input_row = row / products.targets_per_input;
    MORAINE_UNROLL_BY(1)
    for (int i = 0; i < slab_count; ++i) {
      const Slab slab = i == 0 ? first : up;
      float* slab_sums = sums + i * part.tile_rows;
      if (quant::is_float(slab.type)) {
        sum_floats(slab, products.input.values.row(input_row), products.input.width(), slab_sums);
      } else {
        sum_quantised(slab, products.input, input_row, slab_sums, stride);
      }
    }
    __syncthreads();

    const int own = afresh(thread());
    const bool inside = own < first.rows;
    const Products::Part own_part = gated ? products.parts[0] : find_part(products);
    const float product =
        inside ? find_scale(products, own_part, task) * total(first.type, sums + own, segments, stride) : 0;
    if (!gated) {
      if (inside) store_product(own_part.target, row, first.first + own, product);
    } else if (warp() == 0) {
      const float up_product = inside ? find_scale(products, products.parts[1], task) *
                                            total(up.type, sums + part.tile_rows + own, segments, stride)
                                      : 0;
      store_operand<1>(products.hidden, row, first.first + own, {limited_swiglu(product, up_product, products.limit)});
    }
    __syncthreads();
  }
}

struct GateArguments {
  compute::Rows ups;
  float limit;
  compute::Operand hidden;
};

MORAINE_KERNEL(kThreads, 1) gate_row(GateArguments arguments) {
  const int row = static_cast<int>(blockIdx.y);
  const int column = static_cast<int>(blockIdx.x) * kThreads + thread();
  await_turn();
  const float value = column < arguments.ups.width ? limited_swiglu(arguments.hidden.values.row(row)[column],
                                                                    arguments.ups.row(row)[column], arguments.limit)
                                                   : 0;
  store_operand<1>(arguments.hidden, row, column, {value});
}

}  // namespace

void gate_rows(const Queue& queue, compute::Rows ups, float limit, compute::Operand hidden) {
  launch(queue, gate_row, starting_early(queue, {{ceil_div(ups.width, kThreads), ups.count}, kThreads}),
         GateArguments{ups, limit, hidden});
}

void multiply_rows(const Queue& queue, Products products) {
  const int segments = std::max(1, segments_of(products.input));
  int tiles = 0;
  int rows = 0;
  if (products.hidden.values.data != nullptr) {
    // A block takes the same group of the gate's and the up matrix's rows, and so can round their swiglu.
    tiles = products.cut_into_pairs(quant::kGroupValues);
    rows = 2 * quant::kGroupValues;
  } else {
    rows = kOctet * std::max(1, kOctets / segments);
    tiles =
        products.cut_into_tiles([&](const Products::Part& part) { return quant::is_float(part.type) ? kWarps : rows; });
  }
  // A matrix that fills the GPU by itself may not fit its cache, so there one block takes a slab through all rows.
  const bool is_large = products.expert_bytes == 0 && tiles >= 3 * queue.pace.multiprocessors;
  const int task_rows = is_large ? compute::kMaxStepRows : 1;
  launch(queue, multiply,
         starting_early(queue, {products.grid(tiles, task_rows), kThreads, sizeof(float) * rows * segments}),
         Arguments{products, task_rows});
}

}  // namespace moraine::gpu
