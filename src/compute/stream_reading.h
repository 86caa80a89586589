#pragma once

#include "compute/tensors.h"

namespace moraine::compute {

/// How a gate makes a block's input of several streams. routines/gated_streams.h has the parts.
///
///   streams += 2 * sigmoid(strengths) * result      if there is a result
///   x = the RMS norm of each stream
///   strengths = share * inject(x)                   if there is such a matrix
///   out = the mean over the streams of sigmoid(up(silu(share * down(x)))) * x
struct StreamReading {
  Rows streams;
  Rows result;     ///< Of the block before.
  Rows strengths;  ///< One for each stream.
  const float* norm;
  float epsilon;
  Matrix down, inject, up;
  Operand out;

  MORAINE_SHARED int width() const { return out.width(); }
  float share() const { return static_cast<float>(width()) / static_cast<float>(streams.width); }
};

}  // namespace moraine::compute
