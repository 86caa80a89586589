#pragma once

#include <functional>
#include <span>

#include "compute/device.h"
#include "models/model.h"
#include "plan/stage_plan.h"

namespace moraine::engine {

/// One row of logits a token, in host memory. They are valid, and free to be changed, until the evaluator's next call.
using Logits = compute::Rows;

inline std::span<float> row_of(compute::Rows rows, int row) { return {rows.row(row), static_cast<size_t>(rows.width)}; }

/// For each of a prompt's tokens, the row from a vision tower that stands in for its embedding, or null. It may be
/// empty if all are null.
using GivenRows = std::span<const float* const>;

inline GivenRows some_of(GivenRows rows, int first, int count) {
  return rows.empty() ? rows : rows.subspan(first, count);
}

/// Takes batches through one stage's layers, in this process or on another rank.
class StageRunner {
 public:
  /// A prefill chunk on its way in and out. Its rows are in host memory.
  struct Chunk {
    std::span<const compute::RowMeta> row_meta;
    models::Announcement tokens;
    compute::Rows rows;  ///< What the stage before has left, and what this one leaves.
    std::span<const models::SequenceRows> sequences;
    std::span<const models::Snapshot> snapshots;
    GivenRows given{};
    int first_row = 0;  ///< Its place in the window.
    /// On the model's last stage, it gets the sequences' wanted logits, a few rows at a time and in order.
    std::function<void(int sequence, Logits)> take{};
  };

  virtual ~StageRunner() = default;

  virtual const plan::StagePlan& plan() const = 0;

  /// Throws `compute::DeviceFull` only while every sequence's state is as it was.
  virtual void prefill(const Chunk& chunk) = 0;

  /// Where a step's rows must be put, in host memory. The model's first stage embeds its tokens itself.
  virtual compute::Rows step_input(int rows) const = 0;
  /// Runs a decode step, and leaves its rows in `output`, the next stage's input. The model's last stage takes an empty
  /// one, and leaves logits. A step that times out is repeated.
  virtual void step(std::span<const compute::RowMeta> row_meta, std::span<const models::Recent> tokens,
                    compute::Rows output) = 0;
  virtual void commit(std::span<const compute::RowMeta> row_meta) = 0;
};

}  // namespace moraine::engine
