#pragma once

#include "models/blocks/recurrence.h"

namespace moraine::models::glm5 {

/// Kimi's delta attention (KDA): a gated delta net whose state decays at another rate for each of a key's values.
class DeltaAttention {
 public:
  DeltaAttention(Loader& loader, int layer);

  void add(const Pass& pass, compute::Operand in) const;
  void commit(compute::Device& device, const compute::Batch& batch) const { recurrence_.commit(device, batch); }

 private:
  struct LowRank {
    compute::Matrix down, up;
  };

  Recurrence recurrence_;
  compute::Matrix query_, key_, value_, strengths_, output_;
  LowRank forget_, gate_;
  const float* forget_biases_;
  const float* forget_rates_;
  float lower_bound_;
};

}  // namespace moraine::models::glm5
