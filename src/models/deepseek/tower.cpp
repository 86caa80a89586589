#include "models/tower.h"

#include <algorithm>
#include <cmath>

#include "models/vision/vit.h"

namespace moraine::models::deepseek {
namespace {

/// Of an image's block: a first row, each line of cells with a row for its end, and a last row.
constexpr int kMostBlockRows = 1024;
constexpr int kMostLeastPixels = 1 << 24;

int block_rows(GridSize cells) { return cells.rows * (cells.columns + 1) + 2; }

/// Fits a picture into a size without stretching it, centred on grey.
image::Picture letterboxed(const image::Picture& picture, int width, int height) {
  constexpr uint8_t kGrey = 127;
  const auto nearest = [](double length) { return static_cast<int>(std::nearbyint(length)); };
  const bool is_wider = 1.0 * picture.width / picture.height > 1.0 * width / height;
  const int own_width = is_wider ? width : std::clamp(nearest(1.0 * picture.width / picture.height * height), 1, width);
  const int own_height =
      is_wider ? std::clamp(nearest(1.0 * picture.height / picture.width * width), 1, height) : height;
  const image::Picture fitted = image::resize(picture, own_width, own_height, image::Filter::kBicubic);

  image::Picture boxed = {width, height, std::vector(size_t{3} * width * height, kGrey)};
  const int left = nearest((width - own_width) / 2.0), top = nearest((height - own_height) / 2.0);
  for (size_t row = 0; row < static_cast<size_t>(own_height); ++row)
    std::copy_n(&fitted.rgb[3 * row * own_width], 3 * own_width, &boxed.rgb[3 * ((top + row) * width + left)]);
  return boxed;
}

class DeepSeekTower final : public Tower {
 public:
  explicit DeepSeekTower(TowerLoader& loader)
      : Tower(loader, "<｜deepseek_image｜>"),
        vit_(loader, {.has_rms_norms = true,
                      .feed_forward = VitStyle::FeedForward::kSwiGlu,
                      .rounds_pixels = true,
                      .rope = compute::AxialRope{},
                      .merge_key = "vision.projector.scale_factor",
                      .merges_channels_outermost = true,
                      .projector = {"mm.1", "mm.2"}}),
        least_pixels_(loader.keys().size("vision.image_min_pixels", kMostLeastPixels)),
        first_row_(loader.host_floats("v.token_embd.img_start", vit_.output_width())),
        line_end_(loader.host_floats("v.image_newline", vit_.output_width())),
        last_row_(loader.host_floats("v.token_embd.img_end", vit_.output_width())) {}

  Expansion expand(int width, int height) const override {
    return {std::vector(block_rows(patches_for(width, height).in_squares_of(vit_.merge())), row_token())};
  }

  std::vector<float> encode(const TowerDevice& on, const image::Picture& picture) const override {
    const GridSize patches = patches_for(picture.width, picture.height);
    const std::vector<float> cells =
        vit_.encode(on, letterboxed(picture, patches.columns * vit_.patch_size(), patches.rows * vit_.patch_size()));
    const int line_values = ceil_div(patches.columns, vit_.merge()) * vit_.output_width();
    std::vector<float> block = first_row_;
    for (auto line = cells.begin(); line != cells.end(); line += line_values) {
      block.insert(block.end(), line, line + line_values);
      block.insert(block.end(), line_end_.begin(), line_end_.end());
    }
    block.insert(block.end(), last_row_.begin(), last_row_.end());
    return block;
  }

 private:
  GridSize patches_for(double width, double height) const {
    if (width * height < least_pixels_) {
      const double growth = std::sqrt(least_pixels_ / (width * height));
      width = std::floor(width * growth);
      height = std::floor(height * growth);
    }
    const int patch = vit_.patch_size(), merge = vit_.merge();
    const GridSize whole = GridSize{static_cast<int>(height), static_cast<int>(width)}.in_squares_of(patch);
    if (block_rows(whole.in_squares_of(merge)) <= kMostBlockRows) return whole;

    // The cells across and down at which a block of this shape has the most rows.
    const double aspect = height / width;
    const double across = std::sqrt((kMostBlockRows - 2) / aspect + 0.25) - 0.5;
    const double down = across * aspect;
    if (across < 1) return {(kMostBlockRows - 2) / 2 * merge, merge};
    if (down < 1) return {merge, (kMostBlockRows - 3) * merge};
    const int cell = patch * merge;
    const double scale = std::min(std::floor(across) * cell / width, std::floor(down) * cell / height);
    return {std::max(1, static_cast<int>(height * scale / patch)),
            std::max(1, static_cast<int>(width * scale / patch))};
  }

  Vit vit_;
  int least_pixels_;
  std::vector<float> first_row_, line_end_, last_row_;
};

}  // namespace

/// Some files of V4.1's tower have V4's type. A real one of V4 is refused for its vector of padding.
std::vector<KnownTower> towers() {
  return {{"deepseek41", "deepseek41v", make_tower<DeepSeekTower>},
          {"deepseek41", "deepseek4v", make_tower<DeepSeekTower>}};
}

}  // namespace moraine::models::deepseek
