#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/drafting/drafter.h"
#include "engine/logit_row.h"

namespace moraine::compute {
class Cpu;
}

namespace moraine::engine {
class Evaluator;
class Generation;
struct SampledToken;
}  // namespace moraine::engine

namespace moraine::engine::drafting {

class Policy;

/// One answer that is being decoded.
struct Stream {
  Sequence* sequence;
  Generation* generation;
  /// Sees each row of logits before it is sampled. If it returns false the row is not sampled, and the stream's owner
  /// must do that before the stream's next round. It may be empty.
  std::function<bool(LogitRow logits)> before_sampling{};
  /// Gets each sampled token. It may end the generation, but must leave the sequence alone. It may be empty.
  std::function<void(const SampledToken&)> on_token{};
  std::exception_ptr failure{};  ///< What sampling or a callback threw. The sequence is whole all the same.
};

/// Decodes, with speculative decoding where that pays. A round is one decode step over each stream's latest token and a
/// draft of what follows. Each token is then sampled from its own row, as it would be without the draft, until one
/// differs from the draft.
class Verifier {
 public:
  /// `cpu` samples a batch's rows side by side. With a `depth`, every round takes so many tokens from the first
  /// drafter.
  Verifier(Evaluator& evaluator, compute::Cpu& cpu, std::vector<std::unique_ptr<Drafter>> drafters,
           std::optional<int> depth);
  ~Verifier();

  /// Forgets all that was measured, and goes on with this depth.
  void restart(std::optional<int> depth);

  /// Gives each of up to `Evaluator::step_rows` streams one token or more, and returns how many in all. A sequence
  /// that lags behind its generation only catches up by a token. After `compute::DeviceFull` nothing has changed.
  int round(std::span<Stream> streams, bool may_draft = true);

 private:
  /// One for each stream.
  using Drafts = std::vector<std::span<const Token>>;
  struct Verdict;

  int draft_and_verify(std::span<Stream> streams);
  Verdict verify(std::span<Stream> streams, const Drafts& drafts);

  Evaluator& evaluator_;
  compute::Cpu& cpu_;
  std::vector<std::unique_ptr<Drafter>> drafters_;
  std::unique_ptr<Policy> policy_;
  int resting_rounds_ = 0;
};

}  // namespace moraine::engine::drafting
