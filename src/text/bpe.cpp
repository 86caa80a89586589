#include "text/bpe.h"

#include <functional>
#include <queue>
#include <utility>

#include "base/error.h"
#include "text/utf8.h"

namespace moraine::text {
namespace {

constexpr int32_t kNone = HashIndex::kAbsent;

uint64_t hash_of(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

uint64_t pair_key(Token left, Token right) { return static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right); }

size_t byte_pair(unsigned char first, unsigned char second) { return size_t{first} << 8 | second; }

}  // namespace

/// A word as a linked list of symbols, with a heap of the merges that they allow. Its memory serves word after word.
class Bpe::Word {
 public:
  explicit Word(const Bpe& bpe) : bpe_(bpe) {}

  void encode(std::string_view bytes, std::vector<Token>& tokens) {
    spell(bytes);
    while (!candidates_.empty()) {
      const auto [rank, left] = candidates_.top();
      candidates_.pop();
      // A candidate goes stale when one of its symbols merges with another first.
      if (symbols_[left].rank == rank) join(left, bpe_.merges_[rank].result);
    }
    for (const Symbol& symbol : symbols_) {
      if (symbol.token != kNone) tokens.push_back(symbol.token);
    }
  }

 private:
  struct Symbol {
    Token token = kNone;
    int32_t previous = kNone;
    int32_t next = kNone;
    int32_t rank = kNone;  ///< Of the merge with the next symbol.
  };
  using Candidate = std::pair<int32_t, int32_t>;  ///< The rank, then the left symbol: the leftmost of equals wins.

  void spell(std::string_view bytes) {
    symbols_.clear();
    while (!bytes.empty()) {
      const std::string_view unit = bytes.substr(0, bpe_.begins_with_characters_ ? first_character(bytes).size : 1);
      bytes.remove_prefix(unit.size());
      if (const Token whole = bpe_.begins_with_characters_ ? bpe_.find(unit) : kNone; whole != kNone) {
        append(whole);
      } else {
        for (const unsigned char byte : unit) append(bpe_.token_of_byte_[byte]);
      }
    }
  }

  void append(Token token) {
    if (token == kNone) return;
    const auto index = static_cast<int32_t>(symbols_.size());
    symbols_.push_back({.token = token});
    link(index - 1, index);
  }

  void join(int32_t left, Token result) {
    const Symbol right = std::exchange(symbols_[symbols_[left].next], {});
    symbols_[left] = {.token = result, .previous = symbols_[left].previous};
    link(symbols_[left].previous, left);
    link(left, right.next);
  }

  void link(int32_t left, int32_t right) {
    if (left == kNone || right == kNone) return;
    Symbol& symbol = symbols_[left];
    symbol.next = right;
    symbols_[right].previous = left;
    symbol.rank = bpe_.find_merge(symbol.token, symbols_[right].token);
    if (symbol.rank != kNone) candidates_.emplace(symbol.rank, left);
  }

  const Bpe& bpe_;
  std::vector<Symbol> symbols_;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates_;
};

Bpe::Bpe(const Vocabulary& vocabulary, std::span<const std::string> pieces, bool prefers_whole_words)
    : prefers_whole_words_(prefers_whole_words),
      begins_with_characters_(vocabulary.kind != Vocabulary::Kind::kByteLevelBpe),
      pieces_(pieces),
      piece_index_(pieces.size()),
      merge_index_(vocabulary.merges.size()) {
  token_of_byte_.fill(kNone);
  for (Token token = 0; token < std::ssize(pieces); ++token) {
    if (!is_ordinary(vocabulary.types[token])) continue;
    const std::string& piece = pieces[token];
    const bool is_fallback = begins_with_characters_ && vocabulary.types[token] == TokenType::kByte;
    if (!is_fallback) piece_index_.add(hash_of(piece), [&](Token other) { return pieces[other] == piece; }, token);
    if (is_fallback && piece.size() == 1) token_of_byte_[static_cast<unsigned char>(piece[0])] = token;
    for (size_t i = 1; begins_with_characters_ && i < piece.size(); ++i)
      joined_bytes_[byte_pair(piece[i - 1], piece[i])] = true;
  }
  for (int byte = 0; byte < 256; ++byte) {
    if (token_of_byte_[byte] == kNone) token_of_byte_[byte] = find(std::string(1, static_cast<char>(byte)));
  }
  merges_.reserve(vocabulary.merges.size());
  for (int32_t rank = 0; rank < std::ssize(vocabulary.merges); ++rank) {
    const std::string_view merge = vocabulary.merges[rank];
    const size_t space = merge.find(' ', 1);
    if (space == std::string_view::npos) fail("The tokenizer's merge {} is not a pair. The file is damaged.", rank);
    add_merge(vocabulary.bytes_of(merge.substr(0, space)), vocabulary.bytes_of(merge.substr(space + 1)));
  }
}

void Bpe::add_merge(std::string_view left, std::string_view right) {
  const Merge merge{pair_key(find(left), find(right)), find(std::string(left).append(right))};
  // This leaves out merges that would build a special token from text.
  if (merge.result == kNone) return;
  const auto rank = static_cast<int32_t>(merges_.size());
  merges_.push_back(merge);
  merge_index_.add(merge.pair, [&](int32_t other) { return merges_[other].pair == merge.pair; }, rank);
}

void Bpe::encode(std::span<const std::string_view> words, std::vector<Token>& tokens) const {
  Word merger(*this);
  for (const std::string_view word : words) {
    if (const Token whole = prefers_whole_words_ ? find(word) : kNone; whole != kNone) {
      tokens.push_back(whole);
    } else {
      merger.encode(word, tokens);
    }
  }
}

std::vector<std::string_view> Bpe::split(std::string_view text) const {
  std::vector<std::string_view> words;
  size_t start = 0;
  for (size_t end = 1; end <= text.size(); ++end) {
    if (end < text.size() && ((text[end] & 0xC0) == 0x80 || joined_bytes_[byte_pair(text[end - 1], text[end])]))
      continue;
    words.push_back(text.substr(start, end - start));
    start = end;
  }
  return words;
}

Token Bpe::find(std::string_view bytes) const {
  return piece_index_.find(hash_of(bytes), [&](Token token) { return pieces_[token] == bytes; });
}

int32_t Bpe::find_merge(Token left, Token right) const {
  const uint64_t pair = pair_key(left, right);
  return merge_index_.find(pair, [&](int32_t rank) { return merges_[rank].pair == pair; });
}

}  // namespace moraine::text
