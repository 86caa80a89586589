#pragma once

// The geometry of an image's patches.

#include <vector>

#include "compute/routines/patches.h"

namespace moraine::models {

struct GridSize {
  int rows;
  int columns;

  int count() const { return rows * columns; }
  /// The grid of squares of `side` that covers this one.
  GridSize in_squares_of(int side) const { return {ceil_div(rows, side), ceil_div(columns, side)}; }
};

/// The order in which a tower keeps patches: square windows in reading order, and the patches of each in reading order.
struct PatchOrder {
  PatchOrder(GridSize patches, int window_side);

  /// `compute::MergePatches::sources` for squares of `side` patches, in reading order.
  std::vector<int> merged(int side) const;

  GridSize grid;
  std::vector<compute::PatchCell> cells;
  std::vector<int> window_bounds = {0};
};

/// Samples a square table between its entries. Beyond its edge are zeros.
compute::TableSample sample_table(int side, double row, double column);

/// `compute::AxialRope::turns` for `count` rows or columns, of which the first has the position `first`.
std::vector<compute::Turn> axial_turns(int head_size, int first, int count);

}  // namespace moraine::models
