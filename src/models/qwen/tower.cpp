#include "models/qwen/tower.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "models/vision/vit.h"

namespace moraine::models::qwen {
namespace {

constexpr int kLeastTokens = 64;
/// The publisher allows four times as many, which takes sixteen times as long.
constexpr int kMostTokens = 4096;
constexpr int kMostAspect = 200;

/// The table is stretched over the grid, corner to corner.
compute::TableSample stretched_position(int side, GridSize grid, compute::PatchCell cell) {
  const auto along = [&](int index, int count) { return count > 1 ? index * (side - 1.0) / (count - 1) : 0; };
  return sample_table(side, along(cell.row, grid.rows), along(cell.column, grid.columns));
}

/// `compute::RowMeta::rope_position` has the pairs take turns at the three axes, from the first to the last.
void require_even_mrope(const Keys& keys) {
  constexpr std::string_view kKey = "rope.dimension_sections";
  const auto sections = keys.get(kKey, std::vector<int>());
  const int pairs = keys.size("rope.dimension_count", kMaxHeadSize) / 2;
  if (sections.size() < 3 || sections[1] < (pairs + 1) / 3 || sections[2] < pairs / 3)
    keys.refuse(kKey, "M-RoPE that favours one axis");
}

class QwenTower final : public Tower {
 public:
  explicit QwenTower(TowerLoader& loader)
      : Tower(loader, "<|image_pad|>"),
        vit_(loader,
             {.learned_position = stretched_position, .rope = compute::AxialRope{}, .projector = {"mm.0", "mm.2"}}),
        cell_(vit_.patch_size() * vit_.merge()) {
    require_even_mrope(loader.model_keys());
    const auto pixels = [&](std::string_view key, int usual_tokens) {
      return std::clamp(loader.keys().size(key, INT32_MAX, usual_tokens * cell_ * cell_), cell_ * cell_,
                        kMostTokens * cell_ * cell_);
    };
    least_pixels_ = pixels("vision.image_min_pixels", kLeastTokens);
    most_pixels_ = pixels("vision.image_max_pixels", kMostTokens);
  }

  Expansion expand(int width, int height) const override {
    const GridSize grid = cells_for(width, height);
    return {std::vector(grid.count(), row_token()), grid.columns};
  }

  std::vector<float> encode(const TowerDevice& on, const image::Picture& picture) const override {
    const GridSize grid = cells_for(picture.width, picture.height);
    return vit_.encode(on, image::resize(picture, grid.columns * cell_, grid.rows * cell_, image::Filter::kBicubic));
  }

 private:
  GridSize cells_for(double width, double height) const {
    if (std::max(width, height) > kMostAspect * std::min(width, height)) {
      fail("The image has {} x {} pixels, and this model takes none that is over {} times as long as it is wide.",
           width, height, kMostAspect);
    }
    const auto by = [&](auto cells) {
      return GridSize{static_cast<int>(cells(height)), static_cast<int>(cells(width))};
    };
    const GridSize nearest = by([&](double side) { return std::nearbyint(side / cell_); });
    const double pixels = 1.0 * nearest.count() * cell_ * cell_;
    if (pixels > most_pixels_) {
      const double shrink = std::sqrt(height * width / most_pixels_);
      return by([&](double side) { return std::max(1.0, std::floor(side / shrink / cell_)); });
    }
    if (pixels >= least_pixels_) return nearest;
    const double growth = std::sqrt(least_pixels_ / (height * width));
    return by([&](double side) { return std::ceil(side * growth / cell_); });
  }

  Vit vit_;
  int cell_;  ///< The side of a token's square, in pixels.
  int least_pixels_;
  int most_pixels_;
};

}  // namespace

KnownTower tower_for(std::string_view architecture) { return {architecture, "qwen3vl_merger", make_tower<QwenTower>}; }

std::vector<KnownTower> towers() { return {tower_for("qwen35"), tower_for("qwen35moe")}; }

}  // namespace moraine::models::qwen
