#include "engine/cache/prefix_tree.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "compute/device_full.h"

namespace moraine::engine::cache {
namespace {

using compute::kPageTokens;

DecodedMask mask_of(const Decoded& decoded, int first, int count) {
  DecodedMask mask;
  for (int index = 0; index < count; ++index)
    mask[index] = first + index >= std::ssize(decoded) || decoded[first + index];
  return mask;
}

int tokens_in(const std::vector<Key>& path) {
  return path.empty() ? 0 : static_cast<int>(path.size() - 1) * kPageTokens + length_of(path.back());
}

}  // namespace

PrefixTree::PrefixTree(Engine& engine, PrefixStore& store, const Key& root, bool is_on)
    : engine_(engine), store_(store), root_(root), is_on_(is_on && sum_of(engine.state_sizes().page) > 0) {}

PrefixTree::Match PrefixTree::match(Prefix prefix) const {
  const Nodes nodes = nodes_of(prefix);
  return {known_tokens(nodes), tokens_in(reusable_path(nodes))};
}

int PrefixTree::known_tokens(const Nodes& nodes) {
  int known = 0;
  for (const Node& node : nodes | std::views::drop(1)) {
    if (decoded_in(node.key).none()) known = std::max(known, node.end);
  }
  return known;
}

PrefixTree::Resumed PrefixTree::resume(Prefix prefix, int length) {
  Nodes nodes = nodes_of(prefix);
  std::vector<Key> path = reusable_path(nodes);
  const StateSizes& sizes = engine_.state_sizes();
  const uint64_t bytes =
      sum_of(sizes.table) + sum_of(sizes.recurrent) + ceil_div(length, kPageTokens) * sum_of(sizes.page);
  // Trying to allocate would empty the cache in vain.
  if (!store_.has_room(bytes, path)) fail<compute::DeviceFull>("Other requests fill the memory.");

  mark_used(nodes);  // So that making room takes from other paths.
  Resumed resumed{engine_.new_sequence([&store = store_](const Sizes& part) { return store.allocate(part); })};
  // Whatever turns out to be lost or damaged leaves a shorter match to try.
  while (!path.empty() && !load(path, prefix.tokens.first(tokens_in(path)), resumed.sequence)) {
    nodes = nodes_of(prefix.first(tokens_in(path) - 1));
    path = reusable_path(nodes);
  }
  for (const Key& page : path) {
    const DecodedMask mask = decoded_in(page);
    for (int index = 0; index < length_of(page); ++index) resumed.decoded.push_back(mask[index]);
  }
  mark_used(nodes);  // Loading has marked them from the root on, but leaves must be the first to go.
  resumed.match = {known_tokens(nodes), resumed.sequence.size()};
  resumed.sequence.reserve(length - resumed.sequence.size());
  return resumed;
}

/// Fills an empty sequence from the store. False if a part is missing; the sequence is then still empty.
bool PrefixTree::load(const std::vector<Key>& path, std::span<const Token> tokens, Sequence& sequence) {
  const StateSizes& sizes = engine_.state_sizes();
  compute::Buffer state;
  if (engine_.layout().is_recurrent()) {
    state = store_.get_in_ram(checkpoint_key(path.back()), sum_of(sizes.recurrent));
    if (!state) return false;
  }
  compute::Buffer partial_page;
  if (tokens.size() % kPageTokens != 0) {
    partial_page = store_.get_in_ram(path.back(), sum_of(sizes.page));
    if (!partial_page) return false;
  }
  std::vector<ShardedBufferPtr> pages;
  while (pages.size() < tokens.size() / kPageTokens) {
    pages.push_back(store_.get_on_device(path[pages.size()], sizes.page));
    if (!pages.back()) return false;
  }
  sequence.resume(tokens, pages, partial_page.get(), state.get());
  return true;
}

void PrefixTree::add_pages(const Sequence& sequence, Prefix prefix, int first) {
  const int pages = sequence.size() / kPageTokens;
  if (!is_on_ || first / kPageTokens == pages) return;
  const std::vector<Key> path = path_of(prefix.first(pages * kPageTokens));
  for (int index = first / kPageTokens; index < pages; ++index) store_.put_on_device(path[index], sequence.page(index));
}

void PrefixTree::add_answer(const Sequence& sequence, Prefix prefix, int first, Role role, Source source) {
  if (!is_on_) return;
  add_pages(sequence, prefix, first);
  if (sequence.size() % kPageTokens != 0) {
    // Every sequence that goes on from here writes to the last page, so they cannot share it.
    store_.put_in_ram(path_of(prefix).back(), sequence.page(sequence.size() / kPageTokens), source);
  }
  if (needs_checkpoints()) return add_checkpoint(prefix, sequence.recurrent_state(), role, source);
  touch(prefix);
}

void PrefixTree::add_checkpoint(Prefix prefix, const ShardedBufferPtr& state, Role role, Source source) {
  const Key key = checkpoint_key(path_of(prefix).back());
  store_.put_in_ram(key, state, source, role != Role::kFork);
  const Nodes nodes = nodes_of(prefix);
  if (role == Role::kSpare) {
    store_.supersede(key);
  } else {
    for (const Node& node : nodes) {
      if (node.end < std::ssize(prefix.tokens)) store_.supersede(checkpoint_key(node.key));
    }
  }
  touch(nodes);
}

void PrefixTree::touch(Prefix prefix) { touch(nodes_of(prefix)); }

void PrefixTree::touch(const Nodes& nodes) {
  mark_used(nodes);
  const Node& last = *std::ranges::max_element(nodes, {}, [](const Node& node) { return node.end / kPageTokens; });
  const int pages = last.end / kPageTokens;
  if (pages > 0 && (pages >= longest_pages_ || !store_.has(longest_leaf_))) {
    longest_pages_ = pages;
    longest_leaf_ = last.key;
  }
  store_.trim(longest_pages_ * sum_of(engine_.state_sizes().page));
}

void PrefixTree::mark_used(const Nodes& nodes) {
  if (const std::vector<Key> path = reusable_path(nodes); !path.empty()) {
    store_.touch(checkpoint_key(path.back()));
    store_.touch(path.back());
    // A prompt's checkpoint serves more clients than its answer's, so it should outlast that.
    for (const Key& page : path | std::views::reverse) {
      if (decoded_in(page)[length_of(page) - 1] || !store_.has(checkpoint_key(page))) continue;
      store_.touch(checkpoint_key(page));
      break;
    }
  }
  // The other partial pages ended earlier turns, and are left to age.
  for (const Node& node : nodes | std::views::reverse) {
    if (node.end % kPageTokens == 0) store_.touch(node.key);
  }
}

PrefixTree::Nodes PrefixTree::nodes_of(Prefix prefix) const {
  Nodes nodes = {{root_, 0, 0, 0}};
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Node parent = nodes[index];
    if (parent.end % kPageTokens != 0) continue;
    const std::span<const Token> rest = prefix.tokens.subspan(parent.end);
    for (const Key& key : store_.keys_with(prefix_of_children(parent.key))) {
      const int length = length_of(key);
      if (length < 1 || length > kPageTokens || length > std::ssize(rest)) continue;
      const DecodedMask mask =
          prefix.decoded != nullptr ? mask_of(*prefix.decoded, parent.end, length) : decoded_in(key);
      if (key == prefix.keys->of(parent.key, parent.end, rest.first(length), mask))
        nodes.push_back({key, parent.end + length, parent.decoded + static_cast<int>(mask.count()), index});
    }
  }
  return nodes;
}

std::vector<Key> PrefixTree::reusable_path(const Nodes& nodes) const {
  const bool is_recurrent = engine_.layout().is_recurrent();
  const auto rank = [&](size_t index) { return std::pair(nodes[index].end, -nodes[index].decoded); };
  size_t best = 0;
  for (size_t index = 1; index < nodes.size(); ++index) {
    if (rank(index) > rank(best) && (!is_recurrent || store_.has(checkpoint_key(nodes[index].key)))) best = index;
  }
  std::vector<Key> path;
  for (size_t index = best; index > 0; index = nodes[index].parent) path.push_back(nodes[index].key);
  std::ranges::reverse(path);
  return path;
}

std::vector<Key> PrefixTree::path_of(Prefix prefix) const {
  const int size = static_cast<int>(prefix.tokens.size());
  std::vector<Key> path;
  for (int first = 0; first < size; first += kPageTokens) {
    const int length = std::min(kPageTokens, size - first);
    path.push_back(prefix.keys->of(path.empty() ? root_ : path.back(), first, prefix.tokens.subspan(first, length),
                                   mask_of(*prefix.decoded, first, length)));
  }
  return path;
}

}  // namespace moraine::engine::cache
