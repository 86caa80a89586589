#include "engine/cache/prefix_tree.h"

#include <algorithm>
#include <climits>

namespace moraine::engine::cache {
namespace {

using compute::kPageTokens;

Key checkpoint_key(const Path& path, int length) {
  Key key = path[length / kPageTokens - 1];
  key.back() ^= 1;
  return key;
}

}  // namespace

int common_length(const Path& a, const Path& b) {
  return kPageTokens * static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

Path PrefixTree::path_of(std::span<const Token> prompt) const {
  Path path;
  if (sum_of(engine_.state_sizes().page) == 0) return path;  // A model without attention has no tree.
  for (; prompt.size() >= kPageTokens; prompt = prompt.subspan(kPageTokens)) {
    path.push_back(derive(path.empty() ? root_ : path.back(), std::as_bytes(prompt.first(kPageTokens))));
  }
  return path;
}

PrefixTree::Match PrefixTree::match(const Path& path, int limit) const {
  Match match;
  for (const Key& key : path) {
    if (match.known + kPageTokens > limit || !store_.has(key)) break;
    match.known += kPageTokens;
    if (!engine_.layout().is_recurrent() || store_.has(checkpoint_key(path, match.known))) match.reusable = match.known;
  }
  return match;
}

bool PrefixTree::has_room(const Path& path, int tokens) const {
  const StateSizes& sizes = engine_.state_sizes();
  return store_.has_room(
      sum_of(sizes.table) + sum_of(sizes.recurrent) + ceil_div(tokens, kPageTokens) * sum_of(sizes.page), path);
}

Sequence PrefixTree::resume(const Path& path, std::span<const Token> tokens) {
  const StateSizes& sizes = engine_.state_sizes();
  mark_used(path);  // So that making room takes from other paths.
  Sequence sequence = engine_.new_sequence([&store = store_](const Sizes& part) { return store.allocate(part); });

  // Whatever turns out to be lost or damaged leaves a shorter match to try.
  std::vector<SharedSpread> pages;
  for (int length = static_cast<int>(tokens.size()) + 1; (length = match(path, length - 1).reusable) > 0;) {
    const bool is_recurrent = engine_.layout().is_recurrent();
    const compute::Buffer state =
        is_recurrent ? store_.get_in_ram(checkpoint_key(path, length), sum_of(sizes.recurrent)) : nullptr;
    if (is_recurrent && !state) continue;

    const size_t wanted = length / kPageTokens;
    while (pages.size() < wanted) {
      SharedSpread page = store_.get_on_device(path[pages.size()], sizes.page);
      if (!page) break;
      pages.push_back(std::move(page));
    }
    if (pages.size() < wanted) continue;
    sequence.resume(tokens.first(length), std::span(pages).first(wanted), state.get());
    break;
  }
  mark_used(path);
  return sequence;
}

void PrefixTree::add_pages(const Path& path, const Sequence& sequence, int first) {
  const int end = std::min(sequence.size() / kPageTokens, static_cast<int>(path.size()));
  for (int index = first / kPageTokens; index < end; ++index) {
    store_.put_on_device(path[index], sequence.page(index));
  }
}

void PrefixTree::add_checkpoint(const Path& path, const Sequence& sequence, bool is_fork) {
  if (path.empty()) return;
  const uint64_t bytes = sum_of(engine_.state_sizes().recurrent);
  store_.put_in_ram(checkpoint_key(path, sequence.size()), sequence.copy_state(), bytes, !is_fork);
  for (int length = kPageTokens; length < sequence.size(); length += kPageTokens)
    store_.supersede(checkpoint_key(path, length));
}

void PrefixTree::touch(const Path& path) {
  mark_used(path);
  const int pages = match(path, INT_MAX).known / kPageTokens;
  if (pages > 0 && (pages >= longest_pages_ || !store_.has(longest_leaf_))) {
    longest_pages_ = pages;
    longest_leaf_ = path[pages - 1];
  }
  store_.trim(longest_pages_ * sum_of(engine_.state_sizes().page));
}

void PrefixTree::mark_used(const Path& path) {
  const int reusable = match(path, INT_MAX).reusable;
  if (reusable > 0) store_.touch(checkpoint_key(path, reusable));
  for (size_t index = path.size(); index-- > 0;) store_.touch(path[index]);
}

}  // namespace moraine::engine::cache
