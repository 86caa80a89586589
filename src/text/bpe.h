#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/hash_index.h"
#include "text/vocabulary.h"

namespace moraine::text {

/// Byte-pair encoding of single words, from their bytes or their characters. It yields no special tokens.
class Bpe {
 public:
  /// `pieces` holds each token's bytes and must outlive this object.
  Bpe(const Vocabulary& vocabulary, std::span<const std::string> pieces, bool prefers_whole_words);

  /// Appends the tokens of each word, in n log n time. As in the `tokenizers` library, a byte that the vocabulary
  /// lacks is dropped.
  void encode(std::span<const std::string_view> words, std::vector<Token>& tokens) const;

  /// Cuts valid UTF-8 between all characters that no token joins, for a vocabulary without a pre-tokenizer. That
  /// changes no token, and short words merge faster.
  std::vector<std::string_view> split(std::string_view text) const;

 private:
  struct Merge {
    uint64_t pair;
    Token result;
  };
  class Word;

  Token find(std::string_view bytes) const;
  /// The rank of the merge, which is its index.
  int32_t find_merge(Token left, Token right) const;
  void add_merge(std::string_view left, std::string_view right);

  bool prefers_whole_words_;
  bool begins_with_characters_;
  std::bitset<1 << 16> joined_bytes_;  ///< The pairs that follow each other in some token.
  std::array<Token, 256> token_of_byte_{};
  std::span<const std::string> pieces_;
  HashIndex piece_index_;
  std::vector<Merge> merges_;
  HashIndex merge_index_;
};

}  // namespace moraine::text
