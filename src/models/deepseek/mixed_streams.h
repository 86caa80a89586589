#pragma once

#include <span>
#include <string>

#include "models/deepseek/compute/mixed_streams.h"
#include "models/loader.h"
#include "models/pass.h"

namespace moraine::models {

/// The width of a row of hyper-connected streams, with the weights that go with them.
int mixed_row_width(const Loader& loader);
/// Makes such a row of one that begins with an embedding of `width` values.
void begin_mixed_row(std::span<float> row, int width);
/// The normalised sum of the streams, by the weights that the last block has left.
compute::Operand read_streams(const Pass& pass, const Norm& norm);
/// Writes the mean of the streams to the columns from `first` on.
void average_streams(const Pass& pass, compute::Operand out, int first);
/// The same pass with only some of its rows.
Pass some_rows(Pass pass, int first, int count);

/// The hyper-connection around one block.
class StreamMixer {
 public:
  /// Whose weights a block reads the streams by.
  enum class Reading { kPreviousBlocks, kOwn };

  /// `part` is the block's name in those of its tensors.
  StreamMixer(Loader& loader, int layer, const std::string& part, Reading reading = Reading::kPreviousBlocks);

  /// Takes the streams through a block.
  template <class Block>
  void add(const Pass& pass, const Block& block) const {
    const auto scope = pass.scope();
    auto* const weights = pass.device.scratch().take<compute::StreamWeights>(pass.batch.count);
    const compute::Rows result = pass.rows(pass.width);
    block.add(pass.into(result), read(pass, weights));
    mix(pass, result, weights);
  }

 private:
  compute::Operand read(const Pass& pass, compute::StreamWeights* weights) const;
  static void mix(const Pass& pass, compute::Rows result, const compute::StreamWeights* weights);

  Norm norm_;
  compute::Matrix slices_;
  compute::StreamWeigher weigher_;
  Reading reading_;
};

}  // namespace moraine::models
