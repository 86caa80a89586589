#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>

#include "experts/layer.h"
#include "plan/model_sizes.h"

namespace moraine::models {

class Model;

/// What a model takes, known from its header before anything is loaded.
struct Layout : plan::ModelSizes {
  std::vector<experts::Layer> expert_layers;
  uint64_t dense_file_bytes = 0;                 ///< What loading reads besides the experts.
  int draft_block = 0;                           ///< As the draft head has it; 0 without one.
  bool is_exact = false;                         ///< With `--kv f32`, no activation is rounded to 16 bits.
  std::optional<int> first_tap;                  ///< The first layer whose input that head takes.
  std::shared_ptr<const Model> without_weights;  ///< Its programs can only be rehearsed.

  /// Whether a draft may have so many rows: one for each sequence, or one block.
  bool drafts_in(int rows) const { return draft_block == 1 || draft_block == rows; }
  bool is_recurrent() const {
    return std::ranges::any_of(layers, [](const plan::LayerSizes& layer) { return layer.recurrent_bytes > 0; });
  }
};

}  // namespace moraine::models
