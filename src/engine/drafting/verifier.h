#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/drafting/drafter.h"
#include "engine/logit_row.h"

namespace moraine::engine {
class Evaluator;
class Generation;
}  // namespace moraine::engine

namespace moraine::engine::drafting {

class Policy;

/// One answer that is being decoded.
struct Stream {
  Sequence* sequence;
  Generation* generation;
  /// Has the generation choose from these logits, now or before the stream's next round. It may end the generation, but
  /// must leave the sequence alone.
  std::function<void(LogitRow logits)> take;
  std::exception_ptr failure{};  ///< What `take` threw. The sequence is whole all the same.
};

/// The loop that all decoding goes through. A round steps over each stream's latest token and a draft of what follows.
/// Each token is then chosen from its own row, as it would be without the draft, until one differs from the draft.
class Verifier {
 public:
  /// With a `depth`, every round takes that much from the first drafter.
  Verifier(Evaluator& evaluator, std::vector<std::unique_ptr<Drafter>> drafters, std::optional<int> depth);
  ~Verifier();

  /// Forgets all that was measured, and goes on with this depth.
  void restart(std::optional<int> depth);

  /// Gives each of up to `compute::kMaxStepRows` streams one token or more, and returns how many in all. A sequence
  /// that lags behind its generation only catches up by a token. After `compute::DeviceFull` nothing has changed.
  int round(std::span<Stream> streams, bool may_draft = true);

 private:
  /// By stream.
  using Drafts = std::vector<std::span<const Token>>;
  struct Verdict;

  int draft_and_verify(std::span<Stream> streams);
  Verdict verify(std::span<Stream> streams, const Drafts& drafts);

  Evaluator& evaluator_;
  std::vector<std::unique_ptr<Drafter>> drafters_;
  std::unique_ptr<Policy> policy_;
  int resting_rounds_ = 0;
};

}  // namespace moraine::engine::drafting
