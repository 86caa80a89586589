#include "models/vision/patch_grid.h"

#include <algorithm>
#include <cmath>

#include "compute/elementary.h"

namespace moraine::models {

PatchOrder::PatchOrder(GridSize patches, int window_side) : grid(patches) {
  for (int top = 0; top < grid.rows; top += window_side) {
    for (int left = 0; left < grid.columns; left += window_side) {
      for (int row = top; row < std::min(top + window_side, grid.rows); ++row) {
        for (int column = left; column < std::min(left + window_side, grid.columns); ++column)
          cells.push_back({row, column});
      }
      window_bounds.push_back(static_cast<int>(cells.size()));
    }
  }
}

std::vector<int> PatchOrder::merged(int side) const {
  const GridSize squares = grid.in_squares_of(side);
  std::vector<int> sources(static_cast<size_t>(squares.count()) * side * side, -1);
  for (int index = 0; const auto [row, column] : cells) {
    const int square = row / side * squares.columns + column / side;
    sources[(square * side + row % side) * side + column % side] = index++;
  }
  return sources;
}

compute::TableSample sample_table(int side, double row, double column) {
  compute::TableSample sample{};
  for (int tap = 0; tap < compute::TableSample::kTaps; ++tap) {
    const int y = static_cast<int>(std::floor(row)) + tap / 2;
    const int x = static_cast<int>(std::floor(column)) + tap % 2;
    if (y < 0 || y >= side || x < 0 || x >= side) continue;
    sample.rows[tap] = y * side + x;
    sample.weights[tap] = static_cast<float>((1 - std::abs(row - y)) * (1 - std::abs(column - x)));
  }
  return sample;
}

std::vector<compute::Turn> axial_turns(int head_size, int first, int count) {
  constexpr double kBase = 10000;  // Files have no key for it.
  const int pairs = head_size / 4;
  std::vector<compute::Turn> turns;
  for (int position = first; position < first + count; ++position) {
    for (int pair = 0; pair < pairs; ++pair) {
      const auto angle = static_cast<float>(position * std::pow(kBase, -static_cast<double>(pair) / pairs));
      turns.push_back({compute::cosine(angle), compute::sine(angle)});
    }
  }
  return turns;
}

}  // namespace moraine::models
