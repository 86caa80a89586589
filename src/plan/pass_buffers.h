#pragma once

#include <algorithm>
#include <cstddef>

#include "base/portable.h"
#include "compute/tensors.h"
#include "plan/model_sizes.h"
#include "plan/stage_plan.h"

/// The buffers that a pass's program is handed, and that no rehearsal of it can find. The engine allocates these very
/// sizes, and the plan counts them.
namespace moraine::plan {

/// What an allocation of so many bytes takes of a device.
constexpr size_t aligned(size_t bytes) { return round_up(bytes, compute::kMemoryAlignment); }

/// The most rows that pass through the stages together.
inline int window_for(int context) { return std::min(kMaxPromptChunk, round_up(context, compute::kPageTokens)); }

/// So many rows of the residual stream.
inline size_t residual_bytes(const ModelSizes& model, int rows) {
  return aligned(sizeof(float) * rows * model.row_width());
}

constexpr size_t row_meta_bytes(int rows) { return aligned(sizeof(compute::RowMeta) * rows); }

/// One sequence's, on each stage.
inline size_t page_table_bytes(int context) {
  return aligned(sizeof(std::byte*) * ceil_div(context, compute::kPageTokens));
}

/// What a stage holds from loading on.
struct StepBuffers {
  /// How many embeddings of a prompt go to the device at a time.
  static constexpr int kStagedRows = 256;

  StepBuffers(const ModelSizes& model, bool has_head, int step_rows = compute::kNarrowStepRows)
      : row_meta(row_meta_bytes(step_rows)),
        input(row_meta + residual_bytes(model, step_rows)),
        host_input(row_meta + residual_bytes(model, kStagedRows)),
        logits(has_head ? aligned(sizeof(float) * step_rows * model.output_width()) : 0) {}

  size_t on_device() const { return input + logits; }
  size_t on_host() const { return host_input + logits; }

  size_t row_meta;
  size_t input;  ///< Row metadata, and then residual rows.
  size_t host_input;
  size_t logits;  ///< On the device, and once more on the host.
};

}  // namespace moraine::plan
