#pragma once

#include "engine/drafting/drafter.h"

namespace moraine::engine::drafting {

/// Finds where the text's ending has occurred before, and offers what followed it there. The longer the match, the
/// higher the grade.
class Lookup final : public Drafter {
 public:
  Offer offer(std::span<const Token> history) const override;
};

}  // namespace moraine::engine::drafting
