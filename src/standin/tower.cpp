#include "standin/tower.h"

#include <fmt/format.h>

#include <cmath>

#include "gguf/names.h"

namespace moraine::standin {
namespace {

void add_tower_keys(Layout& layout, const TowerShape& tower, const TowerShape::Sizes& sizes) {
  layout.metadata = {{"general.architecture", "clip"}, {"general.type", "mmproj"}};
  layout.key("has_vision_encoder", true);
  layout.key("projector_type", std::string(tower.projector));
  layout.key(tower.has_swiglu_and_rms_norms ? "use_silu" : "use_gelu", true);
  layout.key("vision.projection_dim", layout.shape.width);
  layout.key("vision.image_size", 48 * tower.patch);
  layout.key("vision.patch_size", tower.patch);
  layout.key("vision.block_count", sizes.blocks);
  layout.key("vision.embedding_length", sizes.width);
  layout.key("vision.feed_forward_length", sizes.hidden);
  layout.key("vision.attention.head_count", sizes.heads);
  layout.key("vision.attention.layer_norm_epsilon", 1e-6F);
  layout.key("vision.image_mean", std::vector(3, 0.5F));
  layout.key("vision.image_std", std::vector(3, 0.5F));
}

void add_tower_tensors(Layout& layout, const TowerShape& tower, const TowerShape::Sizes& sizes) {
  const uint32_t width = sizes.width;
  const bool is_gated = tower.has_swiglu_and_rms_norms;
  const auto add_norm = [&](const std::string& name) {
    layout.norm(name, width);
    if (!is_gated) layout.floats(name + ".bias", {width}, 0, 0.1F);
  };
  layout.floats("v.patch_embd.weight", {tower.patch, tower.patch, 3, width}, 0, 1.0F / static_cast<float>(tower.patch));
  if (sizes.table_side > 0)
    layout.floats("v.position_embd.weight", {width, uint64_t{sizes.table_side} * sizes.table_side}, 0, 1);
  add_norm("v.post_ln");
  for (uint32_t index = 0; index < sizes.blocks; ++index) {
    const std::string block = fmt::format("v.blk.{}.", index);
    add_norm(block + "ln1");
    if (tower.has_fused_qkv) {
      add_linear(layout, block + "attn_qkv", width, uint64_t{3} * width);
    } else {
      for (const char* name : {"attn_q", "attn_k", "attn_v"}) add_linear(layout, block + name, width, width);
    }
    add_linear(layout, block + "attn_out", width, width);
    add_norm(block + "ln2");
    if (is_gated) add_linear(layout, block + "ffn_gate", width, sizes.hidden, false);
    add_linear(layout, block + "ffn_up", width, sizes.hidden, !is_gated);
    add_linear(layout, block + "ffn_down", sizes.hidden, width, !is_gated);
  }
}

}  // namespace

void admit_images(const TowerShape& tower, gguf::Metadata& model) {
  constexpr int kNormalType = 1, kControlType = 3;
  std::vector<std::string> tokens = model.strings("tokenizer.ggml.tokens");
  auto types = model.get<std::vector<int>>("tokenizer.ggml.token_type");
  size_t id = tokens.size() - 1;
  for (const std::string_view token : tower.tokens) {
    while (types[id] != kNormalType) --id;
    tokens[id] = token;
    types[id] = kControlType;
  }
  model.set("tokenizer.ggml.tokens", std::move(tokens));
  model.set("tokenizer.ggml.token_type", std::move(types));

  constexpr std::string_view kContent = "{{ m.content }}";
  const std::string with_parts =
      "{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content or [] %}"
      "{% if part.type == 'text' %}{{ part.text }}{% else %}" +
      std::string(tower.image_text) + "{% endif %}{% endfor %}{% endif %}";
  auto chat = model.get<std::string>("tokenizer.chat_template");
  for (size_t at = 0; (at = chat.find(kContent, at)) != std::string::npos; at += with_parts.size())
    chat.replace(at, kContent.size(), with_parts);
  model.set("tokenizer.chat_template", std::move(chat));
}

void write_tower(const TowerShape& tower, const Layout& model, const std::filesystem::path& model_path) {
  const TowerShape::Sizes& sizes = model.recipe.size == Size::kTiny ? tower.tiny : tower.full;
  Layout layout = {model.shape,
                   {.size = model.recipe.size, .routing = Routing::kRaw, .seed = model.recipe.seed},
                   plain_mix(quant::Type::F16)};
  layout.shape.architecture = "clip";
  add_tower_keys(layout, tower, sizes);
  add_tower_tensors(layout, tower, sizes);
  tower.lay_out(layout, sizes);
  write(layout,
        model_path.parent_path() / fmt::format("mmproj-{}.gguf", gguf::model_name(model_path.filename().string())));
}

void add_linear(Layout& layout, const std::string& name, uint64_t in, uint64_t out, bool has_bias) {
  layout.weights.push_back({{name + ".weight", quant::Type::F16, {in, out}}, 0, 1 / std::sqrt(static_cast<float>(in))});
  if (has_bias) layout.floats(name + ".bias", {out}, 0, 0.1F);
}

}  // namespace moraine::standin
