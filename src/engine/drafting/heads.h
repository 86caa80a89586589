#pragma once

#include "engine/drafting/drafter.h"
#include "engine/evaluator.h"

namespace moraine::engine::drafting {

/// A head's pass is mostly its output matrix, and tokenizers number their tokens by frequency. So a head that looks
/// only at so many is two or three times as cheap, and nearly as often right about English and code.
inline constexpr int kCommonTokens = 96 << 10;

/// Whether a sequence has lately had so few other tokens that its drafts can do without them.
bool keeps_to_common_tokens(std::span<const Token> history);

/// Drafts with a head that takes a pass for each token, given the one before.
class ChainDrafter final : public Drafter {
 public:
  explicit ChainDrafter(Evaluator& evaluator) : evaluator_(evaluator) {}

  Offer offer(std::span<const Token> /*history*/) const override { return {kMaxDepth}; }
  void write(std::span<const Order> orders) override;
  int passes(int depth) const override { return depth; }

 private:
  Evaluator& evaluator_;
};

/// Drafts with a head that fills a whole block in one pass. The block begins with the latest token.
class BlockDrafter final : public Drafter {
 public:
  BlockDrafter(Evaluator& evaluator, int block) : evaluator_(evaluator), block_(block) {}

  Offer offer(std::span<const Token> /*history*/) const override { return {block_ - 1}; }
  void write(std::span<const Order> orders) override;
  int passes(int depth) const override { return depth > 0 ? 1 : 0; }

 private:
  Evaluator& evaluator_;
  int block_;
};

}  // namespace moraine::engine::drafting
