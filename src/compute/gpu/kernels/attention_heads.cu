// The first of attention's three kernels: the norms, RoPE, and the writing of the KV cache.

#include <algorithm>

#include "compute/gpu/kernels/attention.h"

namespace moraine::gpu {
namespace {

using compute::RowMeta;

struct Arguments {
  AttentionPass pass;
  compute::AttentionInput in;

  /// Keys and values in turn, and then any queries.
  MORAINE_SHARED int heads_to_prepare() const {
    return 2 * pass.attention.kv_heads + (in.queries.data == nullptr ? 0 : pass.attention.heads);
  }
};

/// RoPE for one value of a head: it becomes value * cosine + partner * sine.
struct Rope {
  int partner;
  float cosine = 1;
  float sine = 0;

  MORAINE_DEVICE Rope(const compute::Attention& attention, int index, const RowMeta& meta) : partner(index) {
    if (index >= attention.rotary_size) return;
    const int pairs = attention.rotary_size / 2;
    const bool leads = attention.adjacent_pairs ? index % 2 == 0 : index < pairs;
    const int pair = attention.adjacent_pairs ? index / 2 : leads ? index : index - pairs;
    partner = attention.adjacent_pairs ? index ^ 1 : leads ? index + pairs : pair;
    sincosf(static_cast<float>(meta.rope_position(meta.position, pair)) * attention.frequencies[pair], &sine, &cosine);
    if (leads) sine = -sine;
  }
};

/// A norm's weights and RoPE together: a value becomes value * `own` + its partner * `other`.
struct WeightedRope {
  int partner;
  float own;
  float other;

  MORAINE_DEVICE static WeightedRope of(const Rope& rope, const float* norm, int index) {
    if (norm == nullptr) return {rope.partner, rope.cosine, rope.sine};
    return {rope.partner, norm[index] * rope.cosine, norm[rope.partner] * rope.sine};
  }
};

/// One head in a warp. Lane i holds values i, i + 32 and so on.
template <int kValues>
struct Head {
  int size;
  float values[kValues];

  /// `value_at` gives each by its index.
  template <class ValueAt>
  MORAINE_DEVICE Head(int head_size, ValueAt value_at) : size(head_size), values() {
    visit([&](int item, int index) { values[item] = value_at(index); });
  }

  template <class Visitor>
  MORAINE_DEVICE void visit(Visitor visitor) const {
    MORAINE_UNROLL
    for (int item = 0; item < kValues; ++item) {
      if (item * kLanes + lane() < size) visitor(item, item * kLanes + lane());
    }
  }

  MORAINE_DEVICE float root_mean_square(float epsilon) const {
    float squares = 0;
    MORAINE_UNROLL
    for (const float value : values) squares = fmaf(value, value, squares);
    return sqrtf(sum_lanes(squares) / static_cast<float>(size) + epsilon);
  }

  template <class Cell>
  MORAINE_DEVICE void store_times(float scale, Cell* to) const {
    visit([&](int item, int index) { store(to, index, values[item] * scale); });
  }
};

template <int kValues, class Cell>
MORAINE_DEVICE void rotate_head(const compute::Attention& attention, const float* from, const WeightedRope* ropes,
                                bool has_norm, float scale, Cell* to) {
  const Head<kValues> raw(attention.head_size, [&](int index) { return from[index]; });
  Head<kValues> rotated(attention.head_size,
                        [&](int index) { return from[ropes[index].partner] * ropes[index].other; });
  raw.visit([&](int item, int index) { rotated.values[item] += raw.values[item] * ropes[index].own; });
  rotated.store_times(has_norm ? scale / raw.root_mean_square(attention.epsilon) : scale, to);
}

/// Normalises and rotates the queries and keys, and appends the keys and values to the KV cache. A block has `kValues`
/// warps, and takes heads of one row. First each thread works out one value's RoPE, and then each warp takes whole
/// heads. Without queries, only the cache is written.
template <class Cell, int kValues>
MORAINE_KERNEL(kMaxHeadSize, 1)
prepare(Arguments arguments) {
  __shared__ WeightedRope query_ropes[kValues * kLanes];
  __shared__ WeightedRope key_ropes[kValues * kLanes];
  const AttentionPass& pass = arguments.pass;
  const compute::Attention& attention = pass.attention;
  const int size = attention.head_size;
  const int row = static_cast<int>(blockIdx.x);
  const RowMeta meta = pass.batch.row_meta[row];
  Cell* const keys = pass.key<Cell>(meta, 0, meta.position);
  if (thread() < size) {
    const Rope rope(attention, thread(), meta);
    query_ropes[thread()] = WeightedRope::of(rope, attention.query_norm, thread());
    key_ropes[thread()] = WeightedRope::of(rope, attention.key_norm, thread());
  }
  __syncthreads();
  pdl_wait();

  MORAINE_UNROLL_BY(1)
  for (int head = static_cast<int>(blockIdx.y) * kValues + warp(); head < arguments.heads_to_prepare();
       head += static_cast<int>(gridDim.y) * kValues) {
    const int kv_head = head / 2;
    Cell* const key = keys + pass.cells_over<Cell>(kv_head);
    if (const int query = head - 2 * attention.kv_heads; query >= 0) {
      rotate_head<kValues>(attention, arguments.in.query(attention, row, query), query_ropes,
                           attention.query_norm != nullptr, attention.score_scale, pass.query(row, query));
    } else if (head % 2 == 0) {
      rotate_head<kValues>(attention, arguments.in.keys.row(row) + kv_head * size, key_ropes,
                           attention.key_norm != nullptr, 1, key);
    } else {
      const Head<kValues> value(size, [&](int index) { return arguments.in.values.row(row)[kv_head * size + index]; });
      value.store_times(attention.normalises_values ? 1 / value.root_mean_square(attention.epsilon) : 1,
                        pass.value_of(key));
    }
  }
}

}  // namespace

void prepare_heads(const runtime::Queue& queue, const AttentionPass& pass, const compute::AttentionInput& in) {
  constexpr int kEnoughWarps = 64;  // For each multiprocessor.
  const Arguments arguments = {pass, in};
  const compute::Attention& attention = pass.attention;
  const int rows = pass.batch.count;
  const auto run = [&](auto kernel, int warps) {
    const int row_warps = ceil_div(kEnoughWarps * queue.pace.multiprocessors, std::max(rows, 1));
    const int row_blocks = ceil_div(std::min(row_warps, arguments.heads_to_prepare()), warps);
    launch(queue, kernel, with_pdl(queue, {{rows, row_blocks}, warps * kLanes}), arguments);
  };
  with_cell(attention.kv_type, [&]<class Cell>(Cell) {
    if (attention.head_size <= 4 * kLanes) return run(prepare<Cell, 4>, 4);
    if (attention.head_size <= 8 * kLanes) return run(prepare<Cell, 8>, 8);
    run(prepare<Cell, kMaxHeadSize / kLanes>, kMaxHeadSize / kLanes);
  });
}

}  // namespace moraine::gpu
