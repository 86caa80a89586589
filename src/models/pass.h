#pragma once

#include <functional>
#include <initializer_list>
#include <span>

#include "compute/device.h"
#include "experts/store.h"
#include "models/loader.h"

namespace moraine::compute {
struct RingBuffer;
}

namespace moraine::models {

/// An RMS norm of the residual.
struct Norm {
  Norm() = default;
  Norm(Loader& loader, const std::string& name)
      : weight(loader.floats(name, {loader.width()})), epsilon(loader.epsilon()) {}

  const float* weight = nullptr;
  float epsilon = 0;
};

/// Consecutive layers.
struct Layers {
  int first = 0;
  int count = 0;

  /// Whether they include a layer and the one before it.
  bool has_pair(int second) const { return second > first && second < first + count; }
};

/// Consecutive rows of a prefill chunk that continue one sequence.
struct SequenceRows {
  int rows;
  int first_position;
  int wanted_rows;  ///< The logits of its last so many rows are wanted.
};

/// Asks a prefill chunk for a copy of a sequence's recurrent state as it is after `position` tokens. A run of the
/// chunk's rows ends there.
struct Snapshot {
  int sequence;
  int position;
  std::byte* state;  ///< On the device, as large as the state.
};

/// One batch on its way through the layers. It exists only inside a device's program.
struct Pass {
  compute::Device& device;
  experts::Store& store;
  compute::Batch batch;
  int width;  ///< Of a block's input and result.
  /// The rows that go from layer to layer. They are wider than `width` where a model has several streams.
  compute::Rows residual;
  compute::Target result = {residual, 1, true};  ///< Where a block writes its output.
  int wanted_rows = batch.count;                 ///< Only the last so many rows need a right final residual.
  Layers layers{};                               ///< Those that the pass goes through, which are all on its device.
  compute::Rows carried{};                       ///< Values that pass from block to block besides the residual.
  std::span<const Snapshot> snapshots{};         ///< By sequence and position.
  /// Several if the chunk holds the prompts of several sequences, or the inputs of an embedding model. Those have one
  /// sequence, and each overwrites the KV cache of the one before, which is not needed again.
  std::span<const SequenceRows> sequences{};
  /// Each block is done with its input before the next norm, so one operand serves them all.
  compute::Operand normalised = operand(width);

  /// The same pass, with blocks that leave their results in `to`.
  Pass into(compute::Rows to) const {
    Pass other = *this;
    other.result = {to};
    return other;
  }

  compute::Operand norm(const Norm& weights) const {
    device.normalise(residual, weights.weight, weights.epsilon, normalised);
    return normalised;
  }

  void project(compute::Operand in, std::initializer_list<compute::Projection> projections) const {
    device.project(in, {projections.begin(), projections.end()});
  }

  /// Completes an operand of which only the floats have been written, if a product with `weights` needs more.
  compute::Operand rounded_for(const compute::Matrix& weights, compute::Operand in) const;

  /// Takes some of the batch's rows, from its row `first` on.
  using Visit = std::function<void(int first, const compute::Batch& rows)>;
  /// Calls `visit` for each sequence in turn, or for a whole step. Every operation that reads KV pages goes through
  /// this.
  void for_each_sequence(const Visit& visit) const;
  /// Every write of recurrent state goes through this, so that snapshots see it. It calls `advance` for each sequence,
  /// in pieces that end at the snapshots' positions. After each piece it copies `bytes` of the state, from `offset` on,
  /// to that snapshot.
  void advance_state(size_t offset, size_t bytes, const Visit& advance) const;
  /// `Device::select` for each sequence.
  void select(const compute::Indexer& indexer) const;
  /// Puts the batch's rows on a ring buffer.
  void remember(compute::Rows fresh, const compute::RingBuffer& ring) const;
  /// How many of the last rows a ring of `window` positions needs, to be right at every sequence's end and at every
  /// snapshot.
  int rows_in_reach(int window) const;
  /// A pass over the last `count` rows, with residual rows of its own in scratch memory.
  Pass for_last_rows(int count) const;

  /// `carried` as several sets of rows, one after another. This is the set of that width behind `first` columns.
  compute::Rows carried_part(int first, int columns) const {
    return {carried.data + static_cast<size_t>(batch.count) * first, batch.count, columns};
  }

  // Scratch memory with one row for each of the batch, until the enclosing scope ends.
  [[nodiscard]] compute::Scratch::Scope scope() const { return compute::Scratch::Scope(device.scratch()); }
  compute::Rows rows(int columns) const { return device.scratch().rows(batch.count, columns); }
  compute::Operand operand(int columns) const { return device.scratch().operand(batch.count, columns); }
};

}  // namespace moraine::models
