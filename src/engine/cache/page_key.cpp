#include "engine/cache/page_key.h"

#include <algorithm>
#include <cstring>

#include "image/picture.h"

namespace moraine::engine::cache {
namespace {

// A key has 4 bytes of its parent's hash, its kind, its length, its mask, and 18 bytes of its own hash.
constexpr size_t kKindAt = 4;
constexpr size_t kLengthAt = 5;
constexpr size_t kMaskAt = 6;
constexpr size_t kHashAt = kMaskAt + sizeof(uint64_t);

constexpr uint8_t kPageKind = 0;
constexpr uint8_t kCheckpointKind = 1;

}  // namespace

/// All images of one size have the same tokens. Each counts for the page where it begins, and through that for the
/// rest.
Key PageKeys::hash(const Key& parent, int first, std::span<const text::Token> tokens) const {
  Key key = derive(parent, std::as_bytes(tokens));
  for (const auto& [image, position] : images_) {
    if (position < first || position >= first + std::ssize(tokens)) continue;
    const std::array<uint64_t, 3> name = {image->digest()[0], image->digest()[1], static_cast<uint64_t>(position)};
    key = derive(key, std::as_bytes(std::span(name)));
  }
  return key;
}

Key PageKeys::of(const Key& parent, int first, std::span<const text::Token> tokens, DecodedMask decoded) {
  auto known = hashes_.find({parent, tokens.size()});
  if (known == hashes_.end())
    known = hashes_.emplace(std::pair(parent, tokens.size()), hash(parent, first, tokens)).first;
  Key key = known->second;
  std::ranges::copy(prefix_of_children(parent), key.begin());
  key[kLengthAt] = static_cast<uint8_t>(tokens.size());
  const uint64_t mask = decoded.to_ullong();
  std::memcpy(&key[kMaskAt], &mask, sizeof(mask));
  return key;
}

Key checkpoint_key(Key page) {
  page[kKindAt] = kCheckpointKind;
  return page;
}

KeyPrefix prefix_of_children(const Key& parent) {
  KeyPrefix prefix;
  std::copy_n(&parent[kHashAt], kKindAt, prefix.begin());
  prefix[kKindAt] = kPageKind;
  return prefix;
}

int length_of(const Key& page) { return page[kLengthAt]; }

DecodedMask decoded_in(const Key& page) {
  uint64_t mask = 0;
  std::memcpy(&mask, &page[kMaskAt], sizeof(mask));
  return mask;
}

}  // namespace moraine::engine::cache
