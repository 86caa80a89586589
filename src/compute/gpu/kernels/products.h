#pragma once

#include <cstddef>
#include <span>

#include "compute/gpu/vendor/runtime.h"
#include "compute/operations.h"

namespace moraine::gpu {

/// How a feed-forward network's two first products become its hidden values.
struct Gating {
  quant::Activation activation{};
  compute::HiddenBiases biases{};
};

/// One launch of a matrix kernel: a few matrices of one width, either dense or at the same place in each of several
/// experts. `blockIdx.x` is a tile of one matrix's rows, and `blockIdx.y` a task: one set of weights with its input
/// rows. `blockIdx.z` is the group of a block-diagonal matrix.
struct Products {
  static constexpr int kMaxParts = 4;
  using ExpertScale = float compute::ExpertScales::*;

  struct Part {
    ptrdiff_t offset;  ///< From the task's weights.
    quant::Type type;
    int row_bytes;
    int out;
    compute::Target target;
    float scale;
    ExpertScale expert_scale;  ///< Counts instead, if there are `expert_scales`.
    int tile_rows;             ///< These two are the launcher's to fill in.
    int first_tile;
  };

  compute::Operand input;
  int targets_per_input = 1;  ///< Row r of a target comes from row r / targets_per_input of the input.
  int target_rows = 0;
  int most_inputs = 0;  ///< That one set of weights has.
  Part parts[kMaxParts];
  int part_count = 0;
  compute::Operand hidden;  ///< If it has data, it takes the activation, and the parts' targets are not used.
  Gating gating;
  /// If `distance` is not 0, the one part is a gate matrix, and an up matrix of its type lies so many bytes from it.
  struct {
    ptrdiff_t distance = 0;
    float scale = 1;
  } up;
  /// Group g has the g-th of so many matrices that follow one another, and the rows r * groups + g of the input and
  /// the target for each r of its task.
  int groups = 1;

  // The tasks are `jobs`, if there are any. Otherwise they are consecutive target rows, which use `weights`, or with
  // `expert_bytes`, the expert that `experts` names for the row among those at `weights`.
  compute::ExpertJobs jobs;
  int least_inputs = 1;  ///< Jobs with fewer, or with more than `most_inputs`, are left to another launch.
  const std::byte* weights = nullptr;
  const int* experts = nullptr;
  size_t expert_bytes = 0;
  const compute::ExpertScales* expert_scales = nullptr;
  bool tasks_are_settled = false;  ///< Whether they do not depend on the kernel before this one.

  /// Cuts every matrix into tiles of `tile_rows(part)` rows and returns their number.
  template <class TileRows>
  int cut_into_tiles(TileRows tile_rows) {
    int tiles = 0;
    for (int i = 0; i < part_count; ++i) {
      parts[i].tile_rows = tile_rows(parts[i]);
      parts[i].first_tile = tiles;
      tiles += ceil_div(parts[i].out, parts[i].tile_rows);
    }
    return tiles;
  }

  std::span<const Part> all_parts() const { return {parts, parts + part_count}; }
  bool is_routed() const { return expert_bytes != 0 || jobs.jobs != nullptr; }

  int tasks(int rows_per_task) const {
    return jobs.jobs != nullptr ? jobs.count : ceil_div(target_rows, rows_per_task);
  }

  runtime::Grid grid(int tiles, int rows_per_task) const { return {tiles, tasks(rows_per_task), groups}; }
};

}  // namespace moraine::gpu
