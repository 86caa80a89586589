#pragma once

#include "engine/stage_runner.h"
#include "placement/remote_stage.h"

namespace moraine::engine {

/// Has a worker run one of its stages. rank_worker.cpp is the other end.
class RemoteRunner final : public StageRunner {
 public:
  RemoteRunner(placement::RemoteStage& stage, const models::Layout& layout);

  const plan::StagePlan& plan() const override { return stage_.plan(); }
  void prefill(const Chunk& chunk) override;
  compute::Rows step_input(int rows) const override;
  void step(std::span<const compute::RowMeta> row_meta, std::span<const models::Recent> tokens,
            compute::Rows output) override;
  void commit(std::span<const compute::RowMeta> row_meta) override;

 private:
  placement::RemoteStage& stage_;
  int embedding_width_;
  int width_;
  compute::Buffer step_input_;
};

inline std::span<std::byte> bytes_of(compute::Rows rows) {
  return std::as_writable_bytes(std::span(rows.data, rows.size()));
}

}  // namespace moraine::engine
