#include "models/qwen/standin_tower.h"

namespace moraine::standin::qwen {
namespace {

void lay_out_merger(Layout& layout, const TowerShape::Sizes& sizes) {
  const uint64_t merged = uint64_t{4} * sizes.width;
  layout.key("vision.spatial_merge_size", 2U);
  layout.key("vision.image_min_pixels", 64U * 32 * 32);
  layout.floats("v.patch_embd.weight.1", {16, 16, 3, sizes.width}, 0, 0.03F);
  layout.floats("v.patch_embd.bias", {sizes.width}, 0, 0.1F);
  add_linear(layout, "mm.0", merged, merged);
  add_linear(layout, "mm.2", merged, layout.shape.width);
}

}  // namespace

TowerShape tower() {
  return {.projector = "qwen3vl_merger",
          .tokens = {"<|image_pad|>", "<|vision_end|>", "<|vision_start|>"},
          .image_text = "<|vision_start|><|image_pad|><|vision_end|>",
          .full = {27, 1152, 16, 4304, 48},
          .tiny = {2, 288, 4, 112, 12},
          .patch = 16,
          .has_fused_qkv = true,
          .lay_out = lay_out_merger};
}

}  // namespace moraine::standin::qwen
