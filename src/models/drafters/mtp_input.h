#pragma once

#include <span>

#include "compute/routines/ring_buffer.h"
#include "models/drafters/embedder.h"

namespace moraine::models {

/// Throws `Error` unless `file` has a multi-token-prediction (MTP) head for a model like the loader's.
void turn_to_mtp_head(Loader& loader, const gguf::Reader& file);

/// Makes the residual of an MTP head from each row's token and the state of the position before.
/// That state is the model's, or beyond a sequence's end the head's own.
///
/// A head has one layer, so its keys and values follow from this residual. Following the model takes no more of it.
class MtpInput {
 public:
  /// `embedding` is the model's, in host memory. Load the head's attention after this, and its experts before.
  MtpInput(Loader& loader, const compute::Matrix& embedding, int state_width);

  void announce(std::span<const Recent> rows) { embedder_.announce(rows); }
  /// The head's own pass. `states` are those of the batch's rows, unless each row is alone in its run.
  Pass enter(const Pass& pass, compute::Rows states = {}) const;
  /// Keeps the rows' states for the positions after them.
  void keep(const Pass& pass, compute::Rows states) const;

 private:
  Embedder embedder_;
  compute::RingBuffer states_;
  const float* embedding_norm_;
  const float* state_norm_;
  float epsilon_;
  compute::Matrix projection_;
};

}  // namespace moraine::models
