#include "engine/remote_runner.h"

#include <vector>

#include "platform/pages.h"

namespace moraine::engine {

RemoteRunner::RemoteRunner(placement::RemoteStage& stage, const models::Layout& layout)
    : stage_(stage),
      embedding_width_(layout.width),
      width_(layout.row_width()),
      step_input_(platform::allocate_pages(sizeof(float) * stage.plan().step_rows * width_)) {}

void RemoteRunner::prefill(const Chunk& chunk) {
  // The model's first stage embeds the tokens itself, so it needs only the rows of images.
  const bool embeds = plan().first_layer == 0;
  std::vector<int> given_rows;
  std::vector<float> given;
  for (int row = 0; embeds && row < std::ssize(chunk.given); ++row) {
    if (chunk.given[row] == nullptr) continue;
    given_rows.push_back(row);
    given.insert(given.end(), chunk.given[row], chunk.given[row] + embedding_width_);
  }
  const std::span<std::byte> rows = bytes_of(chunk.rows);
  const std::span<const std::byte> input = embeds ? std::as_bytes(std::span(given)) : rows;
  stage_.peer().call(stage_.command(ranks::Command::kPrefill, chunk.first_row, chunk.row_meta, chunk.tokens.rows,
                                    chunk.tokens.upcoming, chunk.sequences, chunk.snapshots, given_rows),
                     stage_.is_first() ? input : input.first(0), stage_.is_last() ? rows : rows.first(0));
}

compute::Rows RemoteRunner::step_input(int rows) const {
  return {reinterpret_cast<float*>(step_input_.get()), rows, width_};
}

void RemoteRunner::step(std::span<const compute::RowMeta> row_meta, std::span<const models::Recent> tokens,
                        compute::Rows output) {
  const bool takes_rows = stage_.is_first() && plan().first_layer > 0;
  stage_.peer().call(stage_.command(ranks::Command::kStep, row_meta, tokens),
                     bytes_of(step_input(takes_rows ? output.count : 0)),
                     bytes_of(stage_.is_last() ? output : compute::Rows{}));
}

void RemoteRunner::commit(std::span<const compute::RowMeta> row_meta) {
  stage_.peer().call(stage_.command(ranks::Command::kCommit, row_meta));
}

}  // namespace moraine::engine
