#pragma once

#include "compute/routines/routine.h"
#include "models/pass.h"

namespace moraine::models {

/// A block between two norms.
template <class Block>
struct Sandwich {
  Norm before;
  Block block;
  Norm after;
  float scale = 1;

  /// to = scale * (from + after(block(x))), where x is the norm of `from`, which the caller has left in
  /// `pass.normalised`. Unless `next` is empty, the same kernel puts next(to) there for the following block.
  void add(const Pass& pass, compute::Rows from, compute::Rows to, const Norm& next) const {
    const auto scope = pass.scope();
    const compute::Rows result = pass.rows(pass.width);
    Pass inner = pass.into(result);
    inner.residual = from;
    block.add(inner, pass.normalised);
    pass.device.run(compute::AddNormalised{result, after.weight, after.epsilon, from, to, next.weight, next.epsilon,
                                           pass.normalised, scale});
  }
};

}  // namespace moraine::models
