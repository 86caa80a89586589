#include "engine/drafting/heads.h"

#include <algorithm>
#include <climits>

namespace moraine::engine::drafting {

bool keeps_to_common_tokens(std::span<const Token> history) {
  // Each rare token costs a draft, so more than 2% of them would eat the gain.
  constexpr size_t kLatest = 256;
  constexpr int kOneIn = 50;
  const std::span<const Token> latest = history.last(std::min(history.size(), kLatest));
  return kOneIn * std::ranges::count_if(latest, [](Token token) { return token >= kCommonTokens; }) <=
         std::ssize(latest);
}

void ChainDrafter::write(std::span<const Order> orders) {
  std::vector<Order> open(orders.begin(), orders.end());
  const bool are_common =
      std::ranges::all_of(orders, [](const Order& order) { return keeps_to_common_tokens(order.sequence->tokens()); });
  std::vector<Run> runs;
  for (int written = 0; !open.empty();) {
    runs.clear();
    for (const Order& order : open) runs.push_back({order.sequence, {&order.latest, 1}});
    const std::vector<Token> drafts = evaluator_.draft(runs, written++, are_common ? kCommonTokens : INT_MAX);
    for (size_t row = 0; row < open.size(); ++row) open[row].tokens->push_back(open[row].latest = drafts[row]);
    std::erase_if(open, [&](const Order& order) { return order.depth == written; });
  }
}

void BlockDrafter::write(std::span<const Order> orders) {
  for (const Order& order : orders) {
    const std::vector<Token> block(block_, order.latest);
    const Run runs[] = {{order.sequence, block}};
    const std::vector<Token> drafts = evaluator_.draft(runs, 0);
    order.tokens->assign(drafts.begin() + 1, drafts.end());
  }
}

}  // namespace moraine::engine::drafting
