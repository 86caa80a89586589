#include <cmath>

#include "hub/tower_mapping.h"
#include "models/qwen/convert.h"

namespace moraine::hub::qwen {

void map_qwen_tower(const Config& config, Mapping& mapping) {
  TowerMapping tower(mapping, config, "qwen3vl_merger", "gelu_pytorch_tanh");
  const uint32_t merge = config.size("vision.spatial_merge_size", 2);
  mapping.set("vision.spatial_merge_size", merge);
  // Despite their names, these two are areas.
  if (config.has("processor.size.shortest_edge"))
    mapping.set("vision.image_min_pixels", config.size("processor.size.shortest_edge"));
  if (config.has("processor.size.longest_edge"))
    mapping.set("vision.image_max_pixels", config.size("processor.size.longest_edge"));

  const std::string from = "model.visual.";
  const uint64_t area = uint64_t{tower.patch} * tower.patch;
  tower.patch_embedding("v.patch_embd.weight", from + "patch_embed.proj.weight", 2, area, {0});
  tower.patch_embedding("v.patch_embd.weight.1", from + "patch_embed.proj.weight", 2, area, {1});
  mapping.copy("v.patch_embd.bias", from + "patch_embed.proj.bias", {tower.width});
  tower.positions(from + "pos_embed", static_cast<uint32_t>(std::sqrt(config.size("vision.num_position_embeddings"))));
  tower.blocks(from + "blocks", {"norm1", "attn.proj", "norm2", "mlp.linear_fc1", "mlp.linear_fc2"},
               [&](const std::string& to, const std::string& block) {
                 tower.linear(to + "attn_qkv", block + "attn.qkv", tower.width, uint64_t{3} * tower.width);
               });
  const uint64_t merged = uint64_t{merge} * merge * tower.width;
  tower.norm("v.post_ln", from + "merger.norm");
  tower.linear("mm.0", from + "merger.linear_fc1", merged, merged);
  tower.linear("mm.2", from + "merger.linear_fc2", merged, tower.text_width);
}

}  // namespace moraine::hub::qwen
