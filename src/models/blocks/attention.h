#pragma once

#include <optional>

#include "compute/mixers.h"
#include "models/loader.h"
#include "models/pass.h"

namespace moraine::models {

/// What follows from the architecture's name and is not in the file.
struct AttentionStyle {
  bool gated = false;
  bool head_norms = false;
  bool adjacent_pairs = false;
  std::optional<float> score_scale;  ///< Unset is one over the root of the head size.
};

/// Softmax attention with rotary positions.
class AttentionBlock {
 public:
  AttentionBlock(Loader& loader, int layer, const AttentionStyle& style);

  /// Adds the block's result to the residual.
  void add(const Pass& pass, compute::Operand in) const;

 private:
  compute::Attention attention_;
  compute::Matrix query_, key_, value_, output_;
};

}  // namespace moraine::models
