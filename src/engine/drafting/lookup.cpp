#include "engine/drafting/lookup.h"

#include <algorithm>

namespace moraine::engine::drafting {
namespace {

constexpr int kShortestMatch = 2;
/// A match this long ends the search.
constexpr int kLongestMatch = 32;

struct Match {
  int end = 0;
  int length = kShortestMatch - 1;
};

/// Of equally long ones, the latest. A plain scan is quick enough that no index need follow each sequence around.
Match longest_match(std::span<const Token> history) {
  const auto ending = history.rbegin();
  Match best;
  for (auto at = ending + 1; best.length < kLongestMatch; ++at) {
    at = std::find(at, history.rend(), *ending);
    if (at == history.rend()) break;
    const auto end = static_cast<int>(history.rend() - at);
    const auto length = static_cast<int>(std::mismatch(at, at + std::min(end, kLongestMatch), ending).first - at);
    if (length > best.length) best = {end, length};
  }
  return best;
}

}  // namespace

Offer Lookup::offer(std::span<const Token> history) const {
  const Match match = longest_match(history);
  if (match.length < kShortestMatch) return {};
  // A match near the end is a text that repeats itself, and it may go on doing so.
  const std::span<const Token> sequel = history.subspan(match.end);
  Offer offer{kMaxDepth, match.length - kShortestMatch};
  for (int index = 0; index < offer.length; ++index) offer.tokens.push_back(sequel[index % sequel.size()]);
  return offer;
}

}  // namespace moraine::engine::drafting
