#pragma once

// The keys of the prefix tree. A page's bits depend on its tokens, on which of them were decoded, and on the pages
// before it, and its key names all that. Beside a hash, the key spells out a tag of its parent, its length and its
// decoded tokens. So a page's children are found among the store's keys, and the disk needs no index.

#include <array>
#include <bitset>
#include <span>

#include "compute/tensors.h"
#include "engine/cache/key.h"
#include "text/token.h"

namespace moraine::engine::cache {

/// For each token of a page, whether it was decoded instead of prefilled.
using DecodedMask = std::bitset<compute::kPageTokens>;
using KeyPrefix = std::array<uint8_t, 5>;

/// Of a page with up to `compute::kPageTokens` tokens.
Key page_key(const Key& parent, std::span<const text::Token> tokens, DecodedMask decoded);
/// Of the recurrent state at the end of a page.
Key checkpoint_key(Key page);

/// What the keys of the pages after this one begin with. A few others may too.
KeyPrefix prefix_of_children(const Key& parent);
int length_of(const Key& page);
DecodedMask decoded_in(const Key& page);

}  // namespace moraine::engine::cache
