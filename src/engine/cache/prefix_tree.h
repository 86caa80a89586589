#pragma once

#include <span>
#include <vector>

#include "engine/cache/page_key.h"
#include "engine/cache/store.h"
#include "engine/engine.h"

namespace moraine::engine::cache {

/// For each of a prompt's tokens, whether it was decoded instead of prefilled. All that follow the prompt were.
using Decoded = std::vector<bool>;

/// Some tokens, and how they were computed. Together that fixes every bit of the state after them.
struct Prefix {
  std::span<const Token> tokens;
  PageKeys* keys;                    ///< Of the job that the tokens belong to.
  const Decoded* decoded = nullptr;  ///< Null looks for the tokens however they were computed.

  Prefix first(int count) const { return {tokens.first(count), keys, decoded}; }
};

/// The prompts and answers that have been computed, as a tree of KV pages. Where an answer ends within a page, that
/// partial page is a leaf. A recurrent model also has checkpoints at the ends of some pages. A path is used from its
/// leaf to its root, so leaves are evicted first.
class PrefixTree {
 public:
  /// How much of a prefix the tree has, in tokens.
  struct Match {
    int known = 0;     ///< So far the tree has every page, and the last is an earlier prompt's.
    int reusable = 0;  ///< So far a sequence can skip: for a recurrent model, to the last checkpoint.
  };

  /// What a new checkpoint means for the others on its path.
  enum class Role {
    kLatest,  ///< It supersedes the others.
    kFork,    ///< It supersedes the others, and never superseded, since other conversations begin there.
    kSpare,   ///< The others stay, and it is the first to go when RAM is short.
  };

  /// Unless it `is_on`, nothing is ever added.
  PrefixTree(Engine& engine, PrefixStore& store, const Key& root, bool is_on);

  bool is_on() const { return is_on_; }
  bool needs_checkpoints() const { return is_on_ && engine_.layout().is_recurrent(); }

  Match match(Prefix prefix) const;

  struct Resumed {
    Sequence sequence;
    Decoded decoded;  ///< Of its tokens.
    Match match;
  };
  /// A sequence that holds as much of the prefix as the tree has, with pages for `length` tokens in all. Throws
  /// `compute::DeviceFull`.
  Resumed resume(Prefix prefix, int length);

  // In these two, `prefix` is all of the sequence's tokens.

  /// Adds the whole pages from token `first` on.
  void add_pages(const Sequence& sequence, Prefix prefix, int first);
  /// Adds all that a sequence in or at the end of its answer needs to be resumed. The answer began at `first`.
  void add_answer(const Sequence& sequence, Prefix prefix, int first, Role role, Source source);
  /// `state` is the recurrent state after the prefix, whose pages have been added.
  void add_checkpoint(Prefix prefix, const ShardedBufferPtr& state, Role role, Source source);
  /// Notes a use of the prefix's pages and of its last checkpoints, and restores the store's budgets.
  void touch(Prefix prefix);
  /// Moves the pages that no job uses off the devices. False if there were none.
  bool spill_idle() { return store_.spill_idle(); }

 private:
  struct Node {
    Key key;
    int end;        ///< The length of the prefix that it completes.
    int decoded;    ///< How many of those tokens were decoded.
    size_t parent;  ///< Its index.
  };
  using Nodes = std::vector<Node>;

  /// The root, and then the pages that the store has of the prefix, each after its parent.
  Nodes nodes_of(Prefix prefix) const;
  /// The pages up to the furthest that a sequence can resume from. Of equals, that with the fewest decoded tokens.
  std::vector<Key> reusable_path(const Nodes& nodes) const;
  /// The keys of all pages of a prefix whose `decoded` is known, whether the store has them or not.
  std::vector<Key> path_of(Prefix prefix) const;
  static int known_tokens(const Nodes& nodes);
  bool load(const std::vector<Key>& path, std::span<const Token> tokens, Sequence& sequence);
  void touch(const Nodes& nodes);
  void mark_used(const Nodes& nodes);

  Engine& engine_;
  PrefixStore& store_;
  Key root_;
  bool is_on_;
  // The longest prefix that the store still has whole.
  int longest_pages_ = 0;
  Key longest_leaf_{};
};

}  // namespace moraine::engine::cache
