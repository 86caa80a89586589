#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "engine/guide.h"
#include "server/decoder.h"
#include "text/grammar/constraint.h"

namespace moraine::server {

/// Holds an answer to its grammar, and closes its thought once that has used up its budget.
class Steering : public engine::Guide {
 public:
  /// `decoder` is the one that gets the same tokens.
  Steering(std::optional<text::Constraint> constraint, std::optional<int> budget,
           std::shared_ptr<const Decoder> decoder)
      : constraint_(std::move(constraint)), budget_(budget), decoder_(std::move(decoder)) {}

  bool prepares() const override { return constraint_.has_value(); }
  void prepare() override;
  void restrict(std::span<float> logits) override;
  void accept(text::Token token) override;

 private:
  std::optional<text::Constraint> constraint_;
  std::optional<int> budget_;
  std::shared_ptr<const Decoder> decoder_;
  std::deque<text::Token> forced_;
};

}  // namespace moraine::server
