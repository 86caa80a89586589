#include "models/tower.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "models/vision/vit.h"

namespace moraine::models::glimmer {
namespace {

constexpr int kMostCells = 4096;

/// The table is resized to the transposed grid, and its entries go to the patches in reading order. The model was
/// trained so.
compute::TableSample transposed_position(int side, GridSize grid, compute::PatchCell cell) {
  const int index = cell.row * grid.columns + cell.column;
  const auto along = [&](int place, int count) { return (place + 0.5) * side / count - 0.5; };
  return sample_table(side, along(index / grid.rows, grid.columns), along(index % grid.rows, grid.rows));
}

class GlimmerTower final : public Tower {
 public:
  explicit GlimmerTower(TowerLoader& loader)
      : Tower(loader, "<|patch|>"),
        vit_(loader, {.feed_forward = VitStyle::FeedForward::kGelu,
                      .learned_position = transposed_position,
                      .rope = compute::AxialRope{.columns_first = true, .adjacent_pairs = true},
                      .first_position = 1,
                      .global_period = 4,
                      .merges_channels_outermost = true,
                      .projector = {"mm.0", "mm.1", "mm.2"}}),
        cell_(vit_.patch_size() * vit_.merge()),
        opener_(loader.token("<|image_start|>")),
        closer_(loader.token("<|image_end|>")) {}

  Expansion expand(int width, int height) const override {
    std::vector<int> tokens(cells_for(width, height).count() + 2, row_token());
    tokens.front() = opener_;
    tokens.back() = closer_;
    return {tokens};
  }

  std::vector<float> encode(const TowerDevice& on, const image::Picture& picture) const override {
    const GridSize grid = cells_for(picture.width, picture.height);
    return vit_.encode(on, image::resize(picture, grid.columns * cell_, grid.rows * cell_, image::Filter::kLanczos));
  }

 private:
  /// Each side is rounded up or down, whichever keeps the shape best. A tie goes to the larger grid.
  GridSize cells_for(double width, double height) const {
    double rows = height / cell_, columns = width / cell_;
    if (const double ratio = columns / rows; rows * columns > kMostCells) {
      rows = std::sqrt(kMostCells / ratio);
      columns = rows * ratio;
    }
    std::vector<GridSize> grids;
    for (const double down : {std::floor(rows), std::ceil(rows)}) {
      for (const double across : {std::floor(columns), std::ceil(columns)}) {
        if (down * across >= 1 && down * across <= kMostCells)
          grids.push_back({static_cast<int>(down), static_cast<int>(across)});
      }
    }
    if (grids.empty()) fail("The image has {} x {} pixels, which is too narrow for this model.", width, height);
    return std::ranges::min(grids, {}, [&](GridSize grid) {
      return std::pair(std::abs(1.0 * grid.rows / grid.columns - height / width), -grid.count());
    });
  }

  Vit vit_;
  int cell_;  ///< The side of a token's square, in pixels.
  int opener_;
  int closer_;
};

}  // namespace

std::vector<KnownTower> towers() { return {{"muse-glimmer", "muse-glimmer", make_tower<GlimmerTower>}}; }

}  // namespace moraine::models::glimmer
