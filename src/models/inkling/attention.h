#pragma once

#include <array>
#include <optional>
#include <vector>

#include "models/blocks/attention_heads.h"
#include "models/inkling/convolution.h"

namespace moraine::models::inkling {

/// Attention without RoPE. A bias by distance that depends on the query carries the positions, keys and values pass
/// through a short convolution, and each query has its own sink.
class Attention {
 public:
  /// The inputs of the queries, the keys and the values.
  using Inputs = std::array<compute::Operand, 3>;

  /// Each of the `passes` has its own KV cache.
  Attention(Loader& loader, int layer, int window, int passes);

  void run(const Pass& pass, int round, const Inputs& in, compute::Rows out) const;

 private:
  struct DynamicTaps {
    compute::Matrix of_keys, of_values;
  };

  /// Keys and then values, after their convolution.
  compute::Rows keys_and_values(const Pass& pass, int round, const Inputs& in) const;

  std::vector<AttentionHeads> heads_;  ///< By pass.
  Convolution convolution_;
  compute::Matrix query_, key_, value_, relative_, sinks_, gate_, output_;
  std::optional<DynamicTaps> dynamic_taps_;
  compute::inkling::PrepareQueries prepare_{};
  int distances_;
};

}  // namespace moraine::models::inkling
