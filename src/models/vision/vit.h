#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/tower.h"
#include "models/vision/patch_grid.h"
#include "models/vision/tower_loader.h"

namespace moraine::models {

/// What follows from the projector's type and is not in the file.
struct VitStyle {
  enum class FeedForward { kGelu, kGeluByTanh, kSwiGlu };

  bool has_rms_norms = false;  ///< Otherwise LayerNorm.
  FeedForward feed_forward = FeedForward::kGeluByTanh;
  bool rounds_pixels = false;  ///< To BF16, after they are normalised.

  /// Which entries of the square table of learned positions a patch gets. Null without a table.
  compute::TableSample (*learned_position)(int side, GridSize grid, compute::PatchCell cell) = nullptr;
  std::optional<compute::AxialRope> rope{};  ///< Its `turns` are made for each image.
  int first_position = 0;                    ///< For RoPE, that of the first row and of the first column.
  /// If not 0, only every so many blocks and the last see the whole image. The others see windows of the table's size.
  int global_period = 0;

  std::string_view merge_key = "vision.spatial_merge_size";
  bool merges_channels_outermost = false;
  std::vector<std::string> projector;  ///< Its matrices, without `.weight`. The exact GELU lies between them.
};

/// A vision transformer, and the projector that turns each square of its patches into a row for the text model.
class Vit {
 public:
  Vit(TowerLoader& loader, VitStyle style);

  int patch_size() const { return patch_size_; }
  /// The side of a merged square, in patches.
  int merge() const { return merge_; }
  /// The side of the table of learned positions.
  int table_side() const { return table_side_; }
  /// Of a row that it yields.
  int output_width() const { return projector_.back().weights.rows; }

  /// The rows of the merged squares, in reading order. The picture's sides are whole patches. Throws
  /// `compute::DeviceFull`.
  std::vector<float> encode(const TowerDevice& on, const image::Picture& picture) const;

 private:
  struct Linear {
    MatrixAt weights;
    FloatsAt bias;  ///< Zeros, if there is none.
  };
  struct Norm {
    FloatsAt weight, bias;
  };
  struct Block {
    Norm attention_norm;
    Linear qkv, attention_out;
    Norm feed_forward_norm;
    Linear gate, up, down;
  };
  class Encoding;

  static Linear load_linear(TowerLoader& loader, const std::vector<std::string>& names, int in, int out, int total_out);
  Norm load_norm(TowerLoader& loader, const std::string& name) const;
  void load_embedding(TowerLoader& loader);
  Block load_block(TowerLoader& loader, const std::string& prefix) const;
  void load_projector(TowerLoader& loader);

  VitStyle style_;
  int width_;
  int heads_;
  int patch_size_;
  int merge_;
  float epsilon_;
  int table_side_ = 0;

  FloatsAt levels_;
  Linear embedding_;
  FloatsAt table_;
  std::optional<Norm> first_norm_;
  std::vector<Block> blocks_;
  Norm last_norm_;
  std::vector<Linear> projector_;
  std::vector<Segment> segments_;  ///< The embedding's, one for each block, and the projector's.
};

}  // namespace moraine::models
