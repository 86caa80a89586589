#pragma once

// Writing an operand. A whole warp calls these, with `kCount` consecutive values a lane, starting on a group's edge.

#include "compute/gpu/vendor/lanes.h"
#include "compute/tensors.h"

namespace moraine::gpu {

template <int kCount>
MORAINE_DEVICE void store_codes(const compute::Operand& out, int row, int column, const Pack<float, kCount>& values,
                                bool inside) {
  constexpr int kGroupLanes = quant::kGroupValues / kCount;
  uint32_t largest = 0;
  MORAINE_UNROLL
  for (int i = 0; i < kCount; ++i) largest = max(largest, quant::magnitude_bits(values[i]));
  const quant::Rounding rounding(max_lanes<kGroupLanes>(largest));

  Pack<int8_t, kCount> codes;
  int sum = 0;
  MORAINE_UNROLL
  for (int i = 0; i < kCount; ++i) {
    codes[i] = static_cast<int8_t>(rounding.code(values[i]));
    sum += codes[i];
  }
  // Both halves are summed in one word.
  const int sums = sum_lanes<kGroupLanes>(lane() % kGroupLanes < kGroupLanes / 2 ? sum : sum * 0x10000);

  if (!inside) return;
  pack_at<kCount>(out.codes_of(row) + column) = codes;
  if (lane() % kGroupLanes == 0) {
    out.scales_of(row)[column / quant::kGroupValues] = {
        rounding.scale, {static_cast<int16_t>(sums), static_cast<int16_t>((sums + 0x8000) >> 16)}};
  }
}

/// Lanes past the operand's width take part but store nothing.
template <int kCount>
MORAINE_DEVICE void store_operand(const compute::Operand& out, int row, int column, const Pack<float, kCount>& values) {
  const bool inside = column < out.width();
  if (inside) pack_at<kCount>(out.values.row(row) + column) = values;
  if (out.codes != nullptr) store_codes(out, row, column, values, inside);
}

}  // namespace moraine::gpu
