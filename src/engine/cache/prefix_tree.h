#pragma once

#include <span>
#include <vector>

#include "engine/cache/store.h"
#include "engine/engine.h"

namespace moraine::engine::cache {

/// A prompt's way through the tree: the key of each of its whole pages, derived from the key before it.
using Path = std::vector<Key>;

/// In tokens, a multiple of the page.
int common_length(const Path& a, const Path& b);

/// The prompts that have been read, as a tree of whole KV pages. A recurrent model also has checkpoints at the ends of
/// some. It holds only what prompt chunks computed, which has the same bits whoever computed it, and never what a step
/// did. A path is used from its leaf to its root, so leaves are evicted first.
class PrefixTree {
 public:
  /// In tokens.
  struct Match {
    int known = 0;     ///< So far the tree has every page.
    int reusable = 0;  ///< So far a sequence can skip: for a recurrent model, to the last checkpoint.
  };

  PrefixTree(Engine& engine, Store& store, const Key& root) : engine_(engine), store_(store), root_(root) {}

  Path path_of(std::span<const Token> prompt) const;
  /// Looks at no more than the first `limit` tokens.
  Match match(const Path& path, int limit) const;

  /// Whether the budget has room for a sequence of so many tokens that begins with the path, if the cache gives way.
  bool has_room(const Path& path, int tokens) const;
  /// A sequence that holds as many of `tokens`, the start of the path, as the tree has. Throws `compute::DeviceFull`.
  Sequence resume(const Path& path, std::span<const Token> tokens);
  /// Adds the sequence's whole pages from token `first` on.
  void add_pages(const Path& path, const Sequence& sequence, int first);
  /// Of a recurrent sequence that is at the end of one of the path's pages. It supersedes the earlier ones on the path,
  /// but for those at a fork, where other conversations begin too.
  void add_checkpoint(const Path& path, const Sequence& sequence, bool is_fork = false);
  /// Notes a use of the path and of its last checkpoint, and restores the store's budgets.
  void touch(const Path& path);

 private:
  void mark_used(const Path& path);

  Engine& engine_;
  Store& store_;
  Key root_;
  // The longest prompt that the store still has whole.
  int longest_pages_ = 0;
  Key longest_leaf_{};
};

}  // namespace moraine::engine::cache
