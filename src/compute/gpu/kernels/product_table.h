#pragma once

// A block's finished products go to their target by way of shared memory, so that a warp stores whole lines.

#include "compute/gpu/kernels/task.h"

namespace moraine::gpu {

/// The products of some inputs with a slab's rows.
struct ProductTable {
  static constexpr int kThreads = 256;  ///< Of the block.
  static constexpr int kMostRows = 128;
  static constexpr int kStride = kMostRows + 4;  ///< It spreads a tile's items over all banks.

  const int* target_rows;  ///< By input.
  int inputs;
  int row_shift;  ///< The slab has up to `1 << row_shift` rows. With `Products::up`, those of the up matrix follow.

  MORAINE_SHARED static constexpr size_t bytes(int inputs) { return sizeof(float) * inputs * kStride; }
  /// The table takes the place of all else in the block's dynamic shared memory.
  MORAINE_DEVICE static float& at(int input, int row) { return dynamic_shared<float>()[input * kStride + row]; }

  /// The whole block calls this, after a barrier.
  MORAINE_DEVICE void store(const Products& products, const compute::Target& target, const Slab& slab) const {
    const bool is_gated = products.hidden.values.data != nullptr;
    if ((is_gated ? products.hidden.values : target.rows).width % 4 == 0 && slab.rows % 4 == 0)
      return store_fours(products, target, slab);
    MORAINE_UNROLL_BY(1)
    for (int index = thread(); index < inputs << row_shift; index += kThreads) {
      const int input = index >> row_shift, row = index & ((1 << row_shift) - 1);
      if (row < slab.rows) store_tile_product(products, target, target_rows[input], slab.first + row, at(input, row));
    }
  }

 private:
  /// `store_tile_product` for four rows of weights a lane. It also rounds `hidden`.
  MORAINE_DEVICE void store_fours(const Products& products, const compute::Target target, const Slab& slab) const {
    constexpr int kInFlight = 4;
    const bool is_gated = products.hidden.values.data != nullptr;
    const bool has_both = products.up.distance != 0;
    const compute::Rows rows = is_gated ? products.hidden.values : target.rows;
    const int row = thread() * 4 & ((1 << row_shift) - 1);
    const int column = slab.first + row;
    const int own_input = thread() * 4 >> row_shift;
    const int step = kThreads * 4 >> row_shift;
    const int warp_inputs = inputs - (warp() * kLanes * 4 >> row_shift);
    MORAINE_UNROLL_BY(1)
    for (int first = 0; first < warp_inputs; first += kInFlight * step) {
      Four earlier[kInFlight];
      MORAINE_UNROLL
      for (int turn = 0; turn < kInFlight; ++turn) {
        const int input = own_input + first + turn * step;
        const bool is_read = row < slab.rows && input < inputs && (is_gated ? !has_both : target.add);
        earlier[turn] = is_read ? pack_at<4>(rows.row(target_rows[input]) + column) : Four{};
      }
      MORAINE_UNROLL
      for (int turn = 0; turn < kInFlight; ++turn) {
        if (first + turn * step >= warp_inputs) break;
        const bool inside = row < slab.rows && own_input + first + turn * step < inputs;
        const int input = min(own_input + first + turn * step, inputs - 1);
        Four values = pack_at<4>(&at(input, has_both ? row + (1 << row_shift) : row));
        if (has_both) earlier[turn] = pack_at<4>(&at(input, row));
        if (is_gated) {
          values = activate(products.gating, products.experts, rows, target_rows[input], column, earlier[turn], values);
        } else {
          MORAINE_UNROLL
          for (int i = 0; i < 4; ++i) values[i] = with_product(target, earlier[turn][i], values[i]);
        }
        if (inside) pack_at<4>(rows.row(target_rows[input]) + column) = values;
        if (products.hidden.codes != nullptr) store_codes(products.hidden, target_rows[input], column, values, inside);
      }
    }
  }
};

}  // namespace moraine::gpu
