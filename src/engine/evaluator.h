#pragma once

#include <climits>
#include <span>
#include <vector>

#include "engine/file_watch.h"
#include "engine/pipeline.h"
#include "engine/remote_runner.h"
#include "engine/runner.h"
#include "engine/sequence.h"
#include "models/model.h"
#include "placement/placement.h"

namespace moraine::engine {

/// One sequence's rows in a step.
struct Run {
  Sequence* sequence;
  std::span<const Token> tokens;
};

/// One sequence's rows in a prefill chunk.
struct PromptPart {
  Sequence* sequence;
  std::span<const Token> tokens;
  Readout readout{};
  std::span<const Snapshot> snapshots{};  ///< By position.
  GivenRows given{};
  std::span<const Token> upcoming{};  ///< The tokens that the next chunk will probably have.
};

/// Runs tokens through a model, as prompts or as steps, and extends their sequences.
class Evaluator {
 public:
  /// `chunk` is the most rows of a prefill chunk, a multiple of `compute::kPageTokens`.
  Evaluator(const models::Model& model, const models::Layout& layout, placement::Placement& placement, FileWatch& files,
            int chunk);

  /// Once the experts are loaded, and before any sequence exists.
  void reserve_step_scratch(const models::Layout& layout);

  /// Evaluates one chunk, with parts of different sequences. Each gets the bits that it would get alone.
  void prefill(std::span<const PromptPart> parts);
  /// Evaluates a prompt of any length, chunk by chunk.
  void prefill(Sequence& sequence, std::span<const Token> tokens, const Readout& readout = {});
  /// Evaluates one chunk of an embedding model's inputs, of which the first may continue `sequence`. That must have
  /// pages for the longest, and is left with what has been read of an input that goes on. `take` gets the last row of
  /// each input that ends, before the token of that index in `input_ends`.
  void embed(Sequence& sequence, std::span<const Token> tokens, std::span<const int> input_ends,
             const std::function<void(Logits)>& take);

  /// Evaluates up to `step_rows()` rows, of different sequences or one. A run of one row extends its sequence at once.
  /// If any run is longer, the step must be narrow, and `commit` must follow. It returns the logits of all rows, or of
  /// the `first_rows`.
  Logits step(std::span<const Run> runs, int first_rows = INT_MAX);
  /// More rows of the last step's logits, or those of the last draft.
  Logits logits(int first, int rows) { return runners_.back().download_logits(first, rows); }
  /// `LogitRow::block_maxima` of a row of the last step.
  std::span<const float> block_maxima(int row) const { return runners_.back().block_maxima(row); }
  /// `kept` says, for each run of the last step that had several rows, how many of them its sequence keeps.
  void commit(std::span<const int> kept);

  /// The draft head's token for each row. The runs stand `ahead` positions beyond their sequences' ends, and the
  /// drafts for the positions before must have been made since the last step. It extends nothing. A head that
  /// drafts one token a pass can be held to the first `vocabulary` tokens, and its logits are then only so wide.
  std::vector<Token> draft(std::span<const Run> runs, int ahead, int vocabulary = INT_MAX);

  /// Throws `Error` unless these tokens can be evaluated now. `prefill` and `step` check their own.
  void check(std::span<const Token> tokens) const;

  /// The most rows of a prefill chunk.
  int chunk() const { return chunk_; }
  /// The batch limit.
  int step_rows() const { return step_rows_; }

  /// How many prefill chunks have gone through the model.
  uint64_t chunks() const { return chunks_; }
  /// How many calls of `step` have succeeded.
  uint64_t steps() const { return steps_; }
  /// Which tiers served the selected experts since the last call.
  experts::Counters take_counters();

 private:
  struct PastRun {
    Sequence* sequence;
    std::vector<Token> tokens;
  };

  void run_window(std::span<const Window::Part> parts, GivenRows given = {});
  void check(std::span<const Run> runs) const;
  void hide_image_tokens(const Sequence& sequence, std::span<models::Recent> rows) const;
  Logits step_stages(std::span<const Run> runs, int wanted_rows);

  std::vector<RemoteRunner> remote_runners_;
  std::vector<Runner> runners_;       ///< This process's, which follow those.
  std::vector<StageRunner*> stages_;  ///< All of them, in order.
  const placement::Placement& placement_;
  const models::Model& model_;
  FileWatch& files_;
  int vocabulary_;
  bool is_recurrent_;
  int chunk_;
  int step_rows_ = compute::kWideStepRows;

  compute::Buffer between_memory_;
  compute::Rows between_;  ///< A chunk's rows between two stages.
  std::vector<compute::RowMeta> row_meta_;
  std::vector<models::Recent> recent_;  ///< Of the rows of a step, or of a chunk and the next.
  std::vector<PastRun> uncommitted_;    ///< All runs of the last step, while `commit` is due.
  uint64_t rows_evaluated_ = 0;
  uint64_t chunks_ = 0;
  uint64_t steps_ = 0;
};

}  // namespace moraine::engine
