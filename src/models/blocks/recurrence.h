#pragma once

#include "compute/mixers.h"
#include "models/loader.h"
#include "models/pass.h"

namespace moraine::models {

/// What lies between a delta net's projections, with its state.
class Recurrence {
 public:
  /// It completes `net` with the output's norm and the place of the state.
  Recurrence(Loader& loader, int layer, compute::DeltaNet net);

  const compute::DeltaNet& net() const { return net_; }
  int width() const { return net_.value_heads * net_.head_size; }
  /// Where the projections go.
  compute::DeltaNetInput input(const Pass& pass) const;
  /// Returns the output, in scratch memory.
  compute::Operand run(const Pass& pass, const compute::DeltaNetInput& in) const;
  /// Runs the last step's inputs into the state again, as far as `RowMeta::run_kept` keeps them.
  void commit(compute::Device& device, const compute::Batch& batch) const;

 private:
  compute::DeltaNet net_;
  /// A step's inputs stay here for `commit`. They are far smaller than a copy of the state.
  compute::DeltaNetInput journal_;
};

}  // namespace moraine::models
