#pragma once

// The results of a block that multiplies for a prompt, from its stages to the target.

#include "compute/gpu/kernels/product_table.h"
#include "compute/gpu/kernels/prompt_stage.h"

namespace moraine::gpu::prompt_tiles {
inline namespace MORAINE_TILES {

/// A warp's share of `kOutputs` rows of weights times `kInputs` inputs.
template <int kInputs>
class WarpSums {
 public:
  static constexpr int kInputTiles = 2;

  /// `Format` need only be scaled like that of the weights.
  /// `meanwhile` is called for each tile of inputs, between its loads and its products.
  template <class Format, class Meanwhile>
  MORAINE_DEVICE void add_group(const StageBuffer<kInputs>& stage, int slot, Meanwhile meanwhile) {
    WeightTile weights[kRowTiles];
    MORAINE_UNROLL
    for (int m = 0; m < kRowTiles; ++m) weights[m] = stage.weights.template tile<Format>(first_row(m), slot);
    MORAINE_UNROLL
    for (int n = 0; n < kInputTiles; ++n) {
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
    const float scale = find_scale(products, part, task);
    if (thread() < kInputs) target_rows[thread()] = task.target_row(min(thread(), task.count - 1));
    __syncthreads();
    for_each_sum([&](int m, int n, int i) {
      ProductTable::at(first_input(n) + Sums<float>::column(i), first_row(m) + Sums<float>::row(i)) =
          scale * totals_[m][n][i];
    });
    __syncthreads();
    ProductTable{target_rows, task.count, 7}.store(products, part.target, slab);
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

  Sums<float> segment_[kRowTiles][kInputTiles];
  Sums<float> totals_[kRowTiles][kInputTiles];
};

}  // namespace MORAINE_TILES
}  // namespace moraine::gpu::prompt_tiles
