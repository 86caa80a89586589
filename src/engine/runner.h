#pragma once

#include <span>
#include <vector>

#include "compute/device.h"
#include "engine/stage_runner.h"
#include "models/model.h"
#include "placement/stage.h"
#include "plan/pass_buffers.h"

namespace moraine::compute {
struct FindMaxima;
}

namespace moraine::engine {

/// Takes batches through the layers of one of this process's stages, and through the head if those are the last.
class Runner final : public StageRunner {
 public:
  Runner(const models::Model& model, const models::Layout& layout, placement::Stage& stage, int context);

  const plan::StagePlan& plan() const override { return stage_.plan(); }

  /// Takes the scratch memory for decode steps and drafts of any width, which the plan has left room for.
  void reserve_step_scratch(const models::Layout& layout);

  void prefill(const Chunk& chunk) override;
  compute::Rows step_input(int rows) const override;
  void step(std::span<const compute::RowMeta> row_meta, std::span<const models::Recent> tokens,
            compute::Rows output) override;
  void commit(std::span<const compute::RowMeta> row_meta) override;

  /// Waits for the step to end, and returns the first rows of its logits.
  Logits await_logits(int step_rows, int wanted_rows);
  /// On the last stage: the token that the draft head finds likeliest for each row, of the first `vocabulary`.
  std::vector<int> draft(std::span<const compute::RowMeta> row_meta, std::span<const models::Recent> tokens,
                         int vocabulary);
  /// Some rows of the logits of the last step or draft.
  Logits download_logits(int first, int rows);
  /// `LogitRow::block_maxima` of a row of the last step, once that has ended. Empty on the CPU.
  std::span<const float> block_maxima(int row) const { return row_of(block_maxima_, row); }

 private:
  void step_program(int rows) const;
  void draft_program(compute::Rows logits) const;
  compute::FindMaxima draft_search(compute::Rows logits) const;
  void run_step(uint64_t shape, std::span<const compute::RowMeta> row_meta, int input_rows,
                const compute::Program& program);
  void start_commit(std::span<const compute::RowMeta> row_meta);
  void commit_postponed();
  void for_each_row(int rows, const std::function<void(int)>& visit);
  void upload_embeddings(const Chunk& chunk, compute::Rows residual);
  void read_out(const Chunk& chunk, compute::Rows residual);
  void download(compute::Rows to, const float* from);
  /// Sends the row metadata by way of `staging`, and so many rows that follow it there.
  void send_input(std::byte* staging, std::span<const compute::RowMeta> row_meta, int input_rows);
  compute::Batch step_batch(int rows) const;
  compute::Rows step_residual(int rows) const;
  compute::Rows device_logits(int rows) const;
  Logits host_logits() const;
  /// Whether a step itself writes its logits to the host.
  bool copies_logits(int step_rows) const;

  const models::Model& model_;
  placement::Stage& stage_;
  compute::Device& device_;
  models::Layers layers_;
  bool is_last_;
  bool is_recurrent_;
  bool is_exact_;
  int width_;
  int output_width_;
  int context_;

  plan::StepBuffers sizes_;
  compute::Buffer step_input_;  ///< Row metadata and then residual rows, so that one copy starts a step.
  compute::Buffer host_input_;
  /// In host memory. A commit has its own, since the next step may start before it ends.
  compute::Buffer commit_input_;
  /// The last step's rows, if it left updating the recurrent state to a commit.
  std::vector<compute::RowMeta> postponed_;
  compute::Buffer logits_;
  compute::Buffer host_logits_;
  compute::Buffer maxima_memory_;  ///< In host memory, where a GPU writes the block maxima.
  compute::Rows block_maxima_;
};

}  // namespace moraine::engine
