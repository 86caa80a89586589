#pragma once

// The keys of the prefix tree. A page's bits depend on its tokens and images, on which tokens were decoded, and on the
// pages before it, and its key names all that. Beside a hash, the key spells out a tag of its parent, its length and
// its decoded tokens. So a page's children are found among the store's keys, and the disk needs no index.

#include <array>
#include <bitset>
#include <map>
#include <span>
#include <utility>

#include "compute/tensors.h"
#include "engine/cache/key.h"
#include "engine/prompt_image.h"
#include "text/token.h"

namespace moraine::engine::cache {

/// For each token of a page, whether it was decoded instead of prefilled.
using DecodedMask = std::bitset<compute::kPageTokens>;
using KeyPrefix = std::array<uint8_t, 5>;

/// Computes the page keys of one job's tokens, and hashes each page only once however often the tree is walked.
class PageKeys {
 public:
  /// The job's `images` must outlive it.
  explicit PageKeys(std::span<const PromptImage> images = {}) : images_(images) {}

  /// The key of a page with up to `compute::kPageTokens` tokens, from position `first` on. Every call with the same
  /// parent must take its tokens from the same text, which may have grown.
  Key of(const Key& parent, int first, std::span<const text::Token> tokens, DecodedMask decoded);

 private:
  Key hash(const Key& parent, int first, std::span<const text::Token> tokens) const;

  std::span<const PromptImage> images_;
  std::map<std::pair<Key, size_t>, Key> hashes_;  ///< By parent and length.
};

/// The key of the recurrent state at the end of a page.
Key checkpoint_key(Key page);

/// What the keys of the pages after this one begin with. A few others may too.
KeyPrefix prefix_of_children(const Key& parent);
int length_of(const Key& page);
DecodedMask decoded_in(const Key& page);

}  // namespace moraine::engine::cache
