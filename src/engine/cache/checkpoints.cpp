#include "engine/cache/checkpoints.h"

#include <algorithm>

namespace moraine::engine::cache {
namespace {

using compute::kPageTokens;

/// A prompt ends with the opening of the answer, which a template may write differently once that is history.
constexpr int kOpeningTokens = 16;
/// Between planned checkpoints, one is taken every so many tokens, and no more than so many in one prompt.
constexpr int kLeastInterval = 2048;
constexpr int kMostIntervals = 8;

int on_grid(int position) { return position / kPageTokens * kPageTokens; }

}  // namespace

Checkpoints::Checkpoints(const Task& task, PrefixTree::Match match)
    : length_(static_cast<int>(task.prompt.size())),
      latest_(match.reusable),
      interval_(std::max(kLeastInterval, length_ / kMostIntervals)) {
  const int last = near_end(length_);
  planned_.insert(last);
  const auto plan_if_apart = [&](int position) {
    if (position > latest_ + kPageTokens && position < last) plan_fork(position);
  };
  // Where this prompt leaves the tree, others will.
  plan_if_apart(match.known);
  // The first message is the system prompt, which other conversations will start with.
  if (task.is_end) {
    plan_if_apart(on_grid(static_cast<int>(std::ranges::find_if(task.prompt, task.is_end) - task.prompt.begin())));
  }
}

int Checkpoints::near_end(int length) { return on_grid(std::max(length - kOpeningTokens, 0)); }

void Checkpoints::plan_fork(int position) {
  if (interval_ == 0) return;
  planned_.insert(position);
  forks_.insert(position);
}

std::vector<int> Checkpoints::within(int first, int end) const {
  return {planned_.upper_bound(first), planned_.lower_bound(end)};
}

bool Checkpoints::is_worth_leaving(int position) const {
  return interval_ > 0 && position > latest_ && position == on_grid(position);
}

bool Checkpoints::take(int position) {
  const bool is_due = is_worth_leaving(position) && position >= latest_ + interval_ && position < length_;
  if (!is_due && !planned_.contains(position)) return false;
  latest_ = position;
  return true;
}

}  // namespace moraine::engine::cache
