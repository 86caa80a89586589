#pragma once

// How a block of a matrix kernel finds its work in `Products`, and where it puts the results.

#include <type_traits>

#include "compute/gpu/kernels/operand.h"
#include "compute/gpu/kernels/products.h"
#include "compute/gpu/vendor/overlap.h"
#include "compute/gpu/vendor/registers.h"
#include "quant/half.h"

namespace moraine::gpu {

struct Task {
  const std::byte* weights;
  const std::byte* source;  ///< See `ExpertJob`.
  const int* order;
  int first;
  int count;
  int groups = 1;
  int cpu_rows = 0;  ///< See `ExpertJob`.

  MORAINE_DEVICE int target_row(int index) const {
    return order != nullptr ? order[first + index] : (first + index) * groups + static_cast<int>(blockIdx.z);
  }
};

MORAINE_DEVICE Task find_task(const Products& products, int rows_per_task) {
  const int index = static_cast<int>(blockIdx.y);
  const int* const order = as_global(products.jobs.order);  // Null without jobs.
  if (products.jobs.jobs != nullptr) {
    const compute::ExpertJob job = products.jobs.jobs[index];
    const bool is_own = job.count >= products.least_inputs && job.count <= products.most_inputs;
    return {job.weights, job.source, order, job.first, is_own ? job.count : 0, 1, job.cpu_rows};
  }
  const int first = index * rows_per_task;
  const size_t offset = products.expert_bytes != 0 ? products.experts[index] * products.expert_bytes : 0;
  return {products.weights + offset,
          nullptr,
          order,
          first,
          min(rows_per_task, products.target_rows - first),
          products.groups};
}

/// The rows of one matrix that a block multiplies.
struct Slab {
  const std::byte* data;
  quant::Type type;
  int row_bytes;
  int first;
  int rows;

  /// Rows past the end repeat the last, so that loops need no branch.
  MORAINE_DEVICE const std::byte* row(int index, unsigned offset = 0) const {
    return in_vram(data + (min(index, rows - 1) * static_cast<unsigned>(row_bytes) + offset));
  }

  MORAINE_DEVICE Slab moved_by(ptrdiff_t bytes) const { return {data + bytes, type, row_bytes, first, rows}; }

  /// A whole block calls this to bring the slab to the second-level cache, unless it would crowd others out.
  MORAINE_DEVICE void prefetch_all() const {
    constexpr int kMostBytes = 96 << 10;
    if (rows * row_bytes <= kMostBytes) prefetch_range(data, rows * row_bytes);
  }
};

/// Given an index into a kernel's arguments, AMD's compiler would copy them all to memory.
MORAINE_DEVICE Products::Part find_part(const Products& products) {
  int index = 0;
  Products::Part part = products.parts[0];
  MORAINE_UNROLL
  for (int i = 1; i < Products::kMaxParts; ++i) {
    if (i < products.part_count && static_cast<int>(blockIdx.x) >= products.parts[i].first_tile) {
      index = i;
      part = products.parts[i];
    }
  }
  return kRegistersAreFew ? part : products.parts[index];
}

MORAINE_DEVICE Slab find_slab(const Products::Part& part, const Task& task) {
  const int first = (static_cast<int>(blockIdx.x) - part.first_tile) * part.tile_rows;
  const size_t start = (static_cast<size_t>(blockIdx.z) * part.out + first) * part.row_bytes;
  return {task.weights + part.offset + start, part.type, part.row_bytes, first, min(part.tile_rows, part.out - first)};
}

MORAINE_DEVICE float find_scale(const Products& products, const Products::Part& part, const Task& task) {
  if (products.expert_scales == nullptr) return part.scale;
  return as_global(products.expert_scales)[as_global(products.experts)[task.target_row(0)]].*part.expert_scale;
}

MORAINE_DEVICE float find_up_scale(const Products& products, const Task& task) {
  if (products.expert_scales == nullptr) return products.up.scale;
  return products.expert_scales[products.experts[task.target_row(0)]].up;
}

/// Where in a row the block with a group begins.
template <class Format>
MORAINE_DEVICE unsigned block_offset(unsigned group) {
  return group / Format::kBlockGroups * Format::kBlockBytes;
}

template <quant::Type kType>
struct FloatWeight {
  std::conditional_t<kType == quant::Type::F32, float, uint16_t> stored;

  MORAINE_DEVICE float value() const {
    if constexpr (kType == quant::Type::F32) {
      return stored;
    } else {
      return kType == quant::Type::F16 ? quant::half_to_float(stored) : quant::bf16_to_float(stored);
    }
  }
};

/// Calls `use` with the `FloatWeight` of a float type.
template <class Use>
MORAINE_DEVICE void dispatch_float(quant::Type type, Use use) {
  if (type == quant::Type::F32) {
    use(FloatWeight<quant::Type::F32>{});
  } else if (type == quant::Type::F16) {
    use(FloatWeight<quant::Type::F16>{});
  } else {
    use(FloatWeight<quant::Type::BF16>{});
  }
}

MORAINE_DEVICE float with_product(const compute::Target& target, const float& earlier, float product) {
  return target.add ? fmaf(target.scale, product, earlier) : target.scale * product;
}

MORAINE_DEVICE float store_product(const compute::Target& target, int row, int column, float product) {
  float& out = target.rows.row(row)[column];
  return out = with_product(target, out, product);
}

/// The hidden values of some adjacent columns. `experts` has the expert of each row, and is read only with biases.
template <int kCount>
MORAINE_DEVICE Pack<float, kCount> activate(const Gating& gating, const int* experts, compute::Rows hidden, int row,
                                            int column, Pack<float, kCount> gates, Pack<float, kCount> ups) {
  if (gating.biases.gate != nullptr && column < hidden.width) {
    const int first = as_global(experts)[row] * hidden.width + column;
    const auto gate_biases = pack_at<kCount>(as_global(gating.biases.gate) + first);
    const auto up_biases = pack_at<kCount>(as_global(gating.biases.up) + first);
    MORAINE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      gates[i] += gate_biases[i];
      ups[i] += up_biases[i];
    }
  }
  MORAINE_UNROLL
  for (int i = 0; i < kCount; ++i) gates[i] = gating.activation(gates[i], ups[i]);
  return gates;
}

/// How the tile kernels store: to the target, or over the gate's product in `hidden`.
MORAINE_DEVICE void store_tile_product(const Products& products, const compute::Target& target, int row, int column,
                                       float product) {
  if (products.hidden.values.data == nullptr) {
    store_product(target, row, column, product);
  } else {
    float& out = products.hidden.values.row(row)[column];
    out = activate<1>(products.gating, products.experts, products.hidden.values, row, column, {out}, {product})[0];
  }
}

/// Completes the block's part of `hidden` once all of its threads have stored their products.
MORAINE_DEVICE void round_hidden(const Products& products, const Task& task, const Slab& slab) {
  if (products.hidden.codes == nullptr) return;
  __syncthreads();
  for (int index = warp(); index < task.count; index += static_cast<int>(blockDim.x) / kLanes) {
    const int row = task.target_row(index);
    const bool inside = lane() * 4 < slab.rows;
    const int column = slab.first + lane() * 4;
    const auto values = inside ? pack_at<4>(products.hidden.values.row(row) + column) : Four{};
    store_codes(products.hidden, row, column, values, inside);
  }
}

}  // namespace moraine::gpu
