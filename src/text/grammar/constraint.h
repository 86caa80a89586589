#pragma once

#include <memory>
#include <span>

#include "text/grammar/token_index.h"
#include "text/reply/rules.h"

namespace moraine::text {

/// Whether the rules demand anything that must be enforced while sampling: a schema, a call or a strict tool.
bool needs_constraint(const ReplyRules& rules);

/// Keeps one reply to its rules, token by token. Reasoning is free. One thread at a time may use it.
class Constraint {
 public:
  /// Fails, with a message for the client, for a strict schema that is malformed or has a keyword that is not
  /// enforced, and for one of the content or of a strict tool that is too large or impossible to satisfy.
  Constraint(std::shared_ptr<const TokenIndex> index, const ReplyRules& rules);
  Constraint(Constraint&&) noexcept;
  Constraint& operator=(Constraint&&) noexcept;
  ~Constraint();

  /// Sets the logit of each token that cannot come next to minus infinity. The tokens that end generation are allowed
  /// only where the reply is complete. The row may be longer than the vocabulary. Fails if the schema proves too
  /// ambiguous to follow, or if no token fits.
  void mask(std::span<float> logits);
  /// Moves past a token. Fails if the grammar does not allow it.
  void accept(Token token);
  /// Roughly the memory that it will hold.
  size_t bytes() const;

 private:
  class Matcher;

  std::unique_ptr<Matcher> matcher_;
};

}  // namespace moraine::text
