// The tower of SmolVLM and Idefics3. It takes square tiles of one size: those of the enlarged image, and then the
// whole.

#include "models/tower.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "models/vision/vit.h"

namespace moraine::models::llama {
namespace {

/// The vocabulary has tokens for so many rows and columns of tiles.
constexpr int kMostTilesAcross = 6;

compute::TableSample own_position(int side, GridSize /*grid*/, compute::PatchCell cell) {
  return sample_table(side, cell.row, cell.column);
}

image::Picture square_of(const image::Picture& picture, int top, int left, int side) {
  image::Picture square = {side, side, {}};
  for (int row = top; row < top + side; ++row) {
    const uint8_t* first = &picture.rgb[3 * (static_cast<size_t>(row) * picture.width + left)];
    square.rgb.insert(square.rgb.end(), first, first + 3 * side);
  }
  return square;
}

class TiledTower final : public Tower {
 public:
  explicit TiledTower(TowerLoader& loader)
      : Tower(loader, "<image>"),
        vit_(loader, {.learned_position = own_position,
                      .merge_key = "vision.projector.scale_factor",
                      .projector = {"mm.model.fc"}}),
        tile_(vit_.table_side() * vit_.patch_size()),
        longer_side_(loader.keys().size("vision.preproc_image_size", kMostTilesAcross * tile_, tile_)),
        fence_(loader.token("<fake_token_around_image>")),
        whole_(loader.token("<global-img>")),
        line_end_(loader.token("Ċ")),  // As byte-level vocabularies spell "\n".
        blank_line_(loader.token("ĊĊ")) {
    const int across = ceil_div(longer_side_, tile_);
    for (int index = 0; across > 1 && index < across * across; ++index)
      places_.push_back(loader.token(fmt::format("<row_{}_col_{}>", index / across + 1, index % across + 1)));
  }

  Expansion expand(int width, int height) const override {
    std::vector<int> tokens;
    const auto add_tile = [&](int name) {
      const int side = ceil_div(vit_.table_side(), vit_.merge());
      tokens.insert(tokens.end(), {fence_, name});
      tokens.insert(tokens.end(), side * side, row_token());
    };
    const GridSize tiles = tiles_for(enlarged(width, height));
    for (int row = 0; tiles.count() > 1 && row < tiles.rows; ++row) {
      for (int column = 0; column < tiles.columns; ++column)
        add_tile(places_[row * ceil_div(longer_side_, tile_) + column]);
      tokens.push_back(row + 1 < tiles.rows ? line_end_ : blank_line_);
    }
    add_tile(whole_);
    tokens.push_back(fence_);
    return {tokens};
  }

  std::vector<float> encode(const TowerDevice& on, const image::Picture& picture) const override {
    const auto resized = [](const image::Picture& from, GridSize to) {
      return image::resize(from, to.columns, to.rows, image::Filter::kLanczos);
    };
    const GridSize pixels = enlarged(picture.width, picture.height);
    const GridSize tiles = tiles_for(pixels);
    const image::Picture tiled = resized(resized(picture, pixels), {tiles.rows * tile_, tiles.columns * tile_});
    std::vector<float> rows;
    const auto add_tile = [&](const image::Picture& tile) {
      const std::vector<float> own = vit_.encode(on, tile);
      rows.insert(rows.end(), own.begin(), own.end());
    };
    for (int index = 0; tiles.count() > 1 && index < tiles.count(); ++index)
      add_tile(square_of(tiled, index / tiles.columns * tile_, index % tiles.columns * tile_, tile_));
    add_tile(resized(tiled, {tile_, tile_}));
    return rows;
  }

 private:
  /// The size with `longer` as its longer side, and the shape of `size`. The other side is truncated, as the
  /// reference's arithmetic has it.
  static GridSize fitted(GridSize size, int longer) {
    const double aspect = 1.0 * size.columns / size.rows;
    if (size.columns >= size.rows) return {static_cast<int>(longer / aspect), longer};
    return {longer, static_cast<int>(longer * aspect)};
  }

  GridSize enlarged(int width, int height) const {
    const GridSize size = fitted({height, width}, longer_side_);
    const auto even = [&](int side) { return std::clamp(round_up(side, 2), 1, longer_side_); };
    return {even(size.rows), even(size.columns)};
  }

  GridSize tiles_for(GridSize pixels) const {
    const GridSize size = fitted(pixels, round_up(longer_side_, tile_));
    return GridSize{std::max(size.rows, 1), std::max(size.columns, 1)}.in_squares_of(tile_);
  }

  Vit vit_;
  int tile_;         ///< A tile's side, in pixels.
  int longer_side_;  ///< What an image is enlarged or shrunk to.
  int fence_, whole_, line_end_, blank_line_;
  std::vector<int> places_;  ///< The token that names each tile of the largest grid.
};

}  // namespace

std::vector<KnownTower> towers() { return {{"llama", "idefics3", make_tower<TiledTower>}}; }

}  // namespace moraine::models::llama
