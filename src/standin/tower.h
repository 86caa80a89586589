#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "standin/layout.h"

namespace moraine::standin {

/// A vision tower in a published layout.
struct TowerShape {
  struct Sizes {
    uint32_t blocks, width, heads, hidden;
    uint32_t table_side;  ///< Of the learned positions; 0 without any.
  };

  std::string_view projector;
  std::vector<std::string_view> tokens;  ///< The control tokens that it needs.
  std::string_view image_text;           ///< What the chat template writes for an image.
  Sizes full;
  Sizes tiny;
  uint32_t patch;
  bool has_fused_qkv = false;
  bool has_swiglu_and_rms_norms = false;
  /// Adds the keys and tensors that not all towers have. The layout's shape is the text model's.
  void (*lay_out)(Layout& layout, const Sizes& sizes);
};

/// Gives the last ordinary tokens of a model's vocabulary to the tower, and has its chat template write images.
void admit_images(const TowerShape& tower, gguf::Metadata& model);

/// Writes `mmproj-NAME.gguf` beside the model's first file.
void write_tower(const TowerShape& tower, const Layout& model, const std::filesystem::path& model_path);

/// An F16 matrix, and perhaps its bias.
void add_linear(Layout& layout, const std::string& name, uint64_t in, uint64_t out, bool has_bias = true);

}  // namespace moraine::standin
