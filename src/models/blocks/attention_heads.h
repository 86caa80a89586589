#pragma once

#include <optional>

#include "compute/mixers.h"
#include "models/blocks/rope.h"
#include "models/loader.h"
#include "models/pass.h"

namespace moraine::models {

/// What follows from the architecture's name and is not in the file.
struct AttentionStyle {
  bool gated = false;            ///< An output gate from the second half of each query head.
  bool has_gate_matrix = false;  ///< An output gate from a matrix of its own.
  bool has_biases = false;       ///< On the queries, keys and values.
  bool has_output_bias = false;
  bool has_sinks = false;
  bool head_norms = false;
  bool normalises_values = false;
  bool adjacent_pairs = false;
  std::optional<float> score_scale;  ///< Unset is one over the root of the head size.
  bool rotates = true;
  /// 0 in a layer that sees all earlier positions. Unset in a model that knows no windows. With a window, a key that
  /// ends in `_swa` takes the place of the usual one.
  std::optional<int> window;
  RopeStyle rope{};
  int block = 0;  ///< See `compute::Attention`.
  /// An earlier layer on this device whose keys and values this one is given. It takes that layer's key norm, and
  /// without a window its KV pages.
  const compute::Attention* kv_source = nullptr;
};

/// A layer's `AttentionStyle::window`. Unless the file says otherwise, the last of every `usual_period` has none.
int window_of(const Keys& keys, int layer, int usual_period);

/// What lies between attention's projections: the heads' norms, RoPE, the KV cache and the softmax.
class AttentionHeads {
 public:
  AttentionHeads(Loader& loader, int layer, const AttentionStyle& style);

  const compute::Attention& settings() const { return attention_; }
  int query_width() const { return attention_.heads * attention_.head_size; }
  int kv_width() const { return attention_.kv_heads * attention_.head_size; }

  /// Without queries it only stores the keys and values, and `out` is empty.
  void attend(const Pass& pass, const compute::AttentionInput& in, compute::Operand out) const;

 private:
  compute::Attention attention_;
};

}  // namespace moraine::models
