#pragma once

#include "models/blocks/recurrence.h"

namespace moraine::models {

struct DeltaNetStyle {
  bool tiled_heads = false;  ///< See `compute::DeltaNet`. A file may say otherwise.
  bool sigmoid_gate = false;
};

/// Whether this layer of a hybrid model has a delta net instead of attention.
bool has_delta_net(const Loader& loader, int layer);

/// Refuses a convolution of another length than the kernels have.
void require_usual_taps(const Keys& keys, std::string_view key);

/// A gated delta net: attention whose memory is one matrix a head instead of a list of keys and values.
class DeltaNetBlock {
 public:
  DeltaNetBlock(Loader& loader, int layer, const DeltaNetStyle& style);

  /// Adds the block's result to `pass.result`.
  void add(const Pass& pass, compute::Operand in) const;
  void commit(compute::Device& device, const compute::Batch& batch) const { recurrence_.commit(device, batch); }

 private:
  void load_input_matrices(Loader& loader, int layer);

  Recurrence recurrence_;
  compute::Matrix mixed_, rates_, gate_, output_;
};

}  // namespace moraine::models
