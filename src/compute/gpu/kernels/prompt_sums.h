#pragma once

// The results of a block that multiplies for a prompt, from its stages to the target.

#include "compute/gpu/kernels/prompt_stage.h"
#include "compute/gpu/kernels/task.h"

namespace moraine::gpu::prompt_tiles {
inline namespace MORAINE_TILES {

/// A warp's share of `kOutputs` rows of weights times `kInputs` inputs.
template <int kInputs>
class WarpSums {
 public:
  static constexpr int kInputTiles = 2;
  /// Takes the place of the block's stages in the end.
  using Table = float[kInputs][kOutputs + kPadding];

  MORAINE_DEVICE static bool has_any_of(int inputs) { return first_input(0) < inputs; }

  /// `Format` need only be scaled like that of the weights. Inputs from `wanted` on may be left out.
  /// `meanwhile` is called for each tile of inputs, between its loads and its products.
  template <class Format, class Meanwhile>
  MORAINE_DEVICE void add_group(const Stage<kInputs>& stage, int slot, int wanted, Meanwhile meanwhile) {
    WeightTile weights[kRowTiles];
    MORAINE_UNROLL
    for (int m = 0; m < kRowTiles; ++m) weights[m] = stage.weights.template tile<Format>(first_row(m), slot);
    MORAINE_UNROLL
    for (int n = 0; n < kInputTiles; ++n) {
      if (wanted < kInputs && first_input(n) >= wanted) break;
      const InputTile inputs = stage.input_tile(first_input(n), slot);
      meanwhile(n);
      MORAINE_UNROLL
      for (int m = 0; m < kRowTiles; ++m) add_terms<Format>(segment_[m][n], weights[m], inputs);
    }
  }

  MORAINE_DEVICE void end_segment() {
    for_each_sum([&](int m, int n, int i) {
      totals_[m][n][i] += segment_[m][n][i];
      segment_[m][n][i] = 0;
    });
  }

  /// The whole block calls this. The totals go by way of shared memory, so that a warp stores a whole row.
  MORAINE_DEVICE void store(const Products& products, const Products::Part& part, const Task& task,
                            const Slab& slab) const {
    __shared__ int target_rows[kInputs];
    Table& table = *dynamic_shared<Table>();
    const float scale = find_scale(products, part, task);
    if (thread() < kInputs) target_rows[thread()] = task.target_row(min(thread(), task.count - 1));
    __syncthreads();
    for_each_sum([&](int m, int n, int i) {
      table[first_input(n) + Sums<float>::column(i)][first_row(m) + Sums<float>::row(i)] = scale * totals_[m][n][i];
    });
    __syncthreads();

    const bool is_gated = products.hidden.values.data != nullptr;
    if ((is_gated ? products.hidden.values : part.target.rows).width % 4 == 0 && slab.rows % 4 == 0)
      return store_fours(products, part.target, table, target_rows, task.count, slab);
    for (int input = warp(); input < task.count; input += kWarps) {
      for (int row = lane(); row < slab.rows; row += kLanes)
        store_tile_product(products, part.target, target_rows[input], slab.first + row, table[input][row]);
    }
  }

 private:
  static constexpr int kWarps = kThreads / kLanes;
  static constexpr int kRowWarps = kWarps * kInputTiles * kTile / kInputs;
  static constexpr int kRowTiles = kOutputs / kRowWarps / kTile;

  MORAINE_DEVICE static int first_row(int tile) { return (warp() % kRowWarps * kRowTiles + tile) * kTile; }
  MORAINE_DEVICE static int first_input(int tile) { return (warp() / kRowWarps * kInputTiles + tile) * kTile; }

  template <class Visit>
  MORAINE_DEVICE static void for_each_sum(Visit visit) {
    MORAINE_UNROLL
    for (int tile = 0; tile < kRowTiles * kInputTiles; ++tile) {
      MORAINE_UNROLL
      for (int i = 0; i < Sums<float>::kItems; ++i) visit(tile % kRowTiles, tile / kRowTiles, i);
    }
  }

  /// `store_tile_product` for four columns a lane. It also rounds `hidden`.
  MORAINE_DEVICE static void store_fours(const Products& products, const compute::Target target, const Table& table,
                                         const int* target_rows, int count, const Slab& slab) {
    constexpr int kInFlight = 4;
    const bool is_gated = products.hidden.values.data != nullptr;
    const compute::Rows rows = is_gated ? products.hidden.values : target.rows;
    const bool inside = lane() * 4 < slab.rows;
    const int column = slab.first + lane() * 4;
    MORAINE_UNROLL_BY(1)
    for (int first = warp(); first < count; first += kInFlight * kWarps) {
      Four earlier[kInFlight];
      MORAINE_UNROLL
      for (int turn = 0; turn < kInFlight; ++turn) {
        const bool is_read = inside && first + turn * kWarps < count && (is_gated || target.add);
        earlier[turn] = is_read ? pack_at<4>(rows.row(target_rows[first + turn * kWarps]) + column) : Four{};
      }
      MORAINE_UNROLL
      for (int turn = 0; turn < kInFlight; ++turn) {
        const int input = first + turn * kWarps;
        if (input >= count) break;
        Four values = pack_at<4>(&table[input][lane() * 4]);
        MORAINE_UNROLL
        for (int i = 0; i < 4; ++i) {
          values[i] = is_gated ? limited_swiglu(earlier[turn][i], values[i], products.limit)
                               : with_product(target, earlier[turn][i], values[i]);
        }
        if (is_gated) {
          store_operand(products.hidden, target_rows[input], column, values);
        } else if (inside) {
          pack_at<4>(rows.row(target_rows[input]) + column) = values;
        }
      }
    }
  }

  Sums<float> segment_[kRowTiles][kInputTiles];
  Sums<float> totals_[kRowTiles][kInputTiles];
};

}  // namespace MORAINE_TILES
}  // namespace moraine::gpu::prompt_tiles
