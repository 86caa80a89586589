#pragma once

#include <optional>

#include "models/blocks/attention_heads.h"

namespace moraine::models {

/// Softmax attention with RoPE.
class AttentionBlock {
 public:
  AttentionBlock(Loader& loader, int layer, const AttentionStyle& style);

  /// Adds the block's result to `pass.result`.
  void add(const Pass& pass, compute::Operand in, const compute::Selection& selection = {}) const;
  /// Only keeps the rows' keys and values, for later rows to attend to. A window must hold them all.
  void store(const Pass& pass, compute::Operand in) const;

 private:
  void add_biases(const Pass& pass, const compute::AttentionInput& heads) const;

  AttentionHeads heads_;
  compute::Matrix query_, key_, value_, output_;
  std::optional<compute::Matrix> gate_;
  const float* biases_ = nullptr;  ///< Of the queries, keys and values, end to end.
  const float* output_bias_ = nullptr;
  const float* sinks_ = nullptr;
};

}  // namespace moraine::models
