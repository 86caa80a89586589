#pragma once

#include <span>

#include "base/error.h"
#include "models/architecture.h"

namespace moraine::models {

/// A file is no draft head of the kind that this architecture takes.
class ForeignHead : public Error {
 public:
  using Error::Error;
};

/// Weights that draft a model's next tokens from its state. They lie on the device of its last layer. What they
/// remember lies in the sequence's pages and recurrent state, and follows from the tokens up to there alone.
class DraftHead {
 public:
  virtual ~DraftHead() = default;

  /// The rows of a sequence in one draft. A lone row drafts the token after it. In a block, the rows after the first
  /// draft their own.
  virtual int block() const { return 1; }
  /// The layers whose inputs it wants.
  virtual std::span<const int> taps() const { return {}; }
  /// Writes what it wants of such an input to `pass.width` columns, from `first` on.
  virtual void tap(const Pass& /*pass*/, compute::Operand /*out*/, int /*first*/) const {}

  /// Must precede each of the following.
  virtual void announce(std::span<const Recent> rows) = 0;
  /// Takes note of every batch that has passed the last layer, which replaces what drafts have left at its positions.
  /// `tapped` has those inputs side by side.
  virtual void follow(const Pass& pass, compute::Operand tapped) const = 0;
  /// Takes a step's rows, which lie beyond their sequences' ends and have no residual. Returns what the output matrix
  /// makes the logits of.
  virtual compute::Operand draft(const Pass& pass) const = 0;
  /// Completes those logits.
  virtual void refine(const Pass& /*pass*/, compute::Rows /*logits*/) const {}
};

}  // namespace moraine::models
