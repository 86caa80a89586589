#include "text/tokenizer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

#include "base/error.h"
#include "base/units.h"
#include "text/bpe.h"
#include "text/pre_tokenizer.h"
#include "text/sentence_piece.h"
#include "text/special_tokens.h"
#include "text/utf8.h"

namespace moraine::text {
namespace {

constexpr size_t kMaxTextBytes = 256 * kMiB;
constexpr size_t kSlabBytes = kMiB;  ///< Splitting and merging take some 30 bytes for each byte of a slab.

// Files name one or two ids, but models stop on all of these that they know.
constexpr auto kEndSpellings = std::to_array<std::string_view>(
    {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|return|>", "<|call|>",
     "<eos>", "<turn|>", "<|tool_response>", "<|content_model_end_sampling|>", "<｜end▁of▁sentence｜>"});

void check(const Vocabulary& vocabulary) {
  const auto size = std::ssize(vocabulary.tokens);
  if (size == 0) fail("The tokenizer has no tokens. The file is damaged.");
  if (std::ssize(vocabulary.types) != size) {
    fail("The tokenizer has {} tokens but {} token types. The file is damaged.", size, vocabulary.types.size());
  }
  std::vector<std::optional<Token>> named{vocabulary.bos, vocabulary.eos};
  named.insert(named.end(), vocabulary.other_ends.begin(), vocabulary.other_ends.end());
  for (const std::optional<Token>& token : named) {
    if (token && (*token < 0 || *token >= size)) {
      fail("The tokenizer names token {} but has only {}. The file is damaged.", *token, size);
    }
  }
}

std::string piece_of(const Vocabulary& vocabulary, size_t token) {
  const std::string& spelling = vocabulary.tokens[token];
  const TokenType type = vocabulary.types[token];
  if (type == TokenType::kUnused) return "";
  if (vocabulary.kind == Vocabulary::Kind::kByteLevelBpe)
    return is_ordinary(type) ? vocabulary.bytes_of(spelling) : spelling;
  if (type != TokenType::kByte || spelling.size() != 6) return with_spaces(spelling);
  unsigned char byte = 0;  // It is spelled <0x0A>.
  std::from_chars(&spelling[3], &spelling[5], byte, 16);
  return {static_cast<char>(byte)};
}

std::vector<std::string> pieces_of(const Vocabulary& vocabulary) {
  std::vector<std::string> pieces(vocabulary.tokens.size());
  for (size_t token = 0; token < pieces.size(); ++token) pieces[token] = piece_of(vocabulary, token);
  return pieces;
}

bool is_letter(char byte) { return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z'; }

/// The start of a text, up to a space between two letters. Every pre-tokenizer cuts there.
std::string_view first_slab(std::string_view text) {
  if (text.size() <= kSlabBytes + 1) return text;
  for (size_t end = kSlabBytes; end > kSlabBytes / 2; --end) {
    if (text[end] == ' ' && is_letter(text[end - 1]) && is_letter(text[end + 1])) return text.substr(0, end);
  }
  size_t end = kSlabBytes;
  while (end > kSlabBytes - 3 && (text[end] & 0xC0) == 0x80) --end;
  return text.substr(0, end);
}

/// For each byte, the least part of a token that it can be: one over the length of the longest piece that has it.
std::array<double, 256> byte_shares_of(const std::vector<std::string>& pieces) {
  std::array<size_t, 256> longest{};
  for (const std::string& piece : pieces) {
    for (const unsigned char byte : piece) longest[byte] = std::max(longest[byte], piece.size());
  }
  std::array<double, 256> shares{};  // A byte without a token of its own may be dropped.
  for (const std::string& piece : pieces) {
    if (piece.size() != 1) continue;
    const auto byte = static_cast<unsigned char>(piece[0]);
    shares[byte] = 1.0 / static_cast<double>(longest[byte]);
  }
  return shares;
}

}  // namespace

struct Tokenizer::Tables {
  explicit Tables(const Vocabulary& vocabulary)
      : kind(vocabulary.kind),
        adds_space(vocabulary.adds_space),
        pre_tokenizer(vocabulary.pre_tokenizer),
        pieces(pieces_of(vocabulary)),
        byte_shares(byte_shares_of(pieces)),
        bpe(vocabulary, pieces, pre_tokenizer.habits().prefers_whole_words),
        controls(pieces.size()),
        ends(pieces.size()),
        bos(vocabulary.bos),
        eos(vocabulary.eos),
        adds_bos(bos && vocabulary.adds_bos.value_or(pre_tokenizer.habits().adds_bos ||
                                                     kind == Vocabulary::Kind::kSentencePiece)),
        adds_eos(eos && vocabulary.adds_eos),
        infill(vocabulary.infill) {
    if (kind == Vocabulary::Kind::kSentencePiece) sentence_piece.emplace(vocabulary);
    if (eos) ends[*eos] = true;
    for (const Token token : vocabulary.other_ends) ends[token] = true;
    for (Token token = 0; token < std::ssize(pieces); ++token) {
      if (!is_ordinary(vocabulary.types[token])) add_special(token, vocabulary.types[token]);
    }
    infill.complete_from(specials);
  }

  void add_special(Token token, TokenType type) {
    const std::string_view spelling = pieces[token];
    if (std::ranges::count(kEndSpellings, spelling) > 0) ends[token] = true;
    // Some files call the end of a turn user-defined. No message may spell it all the same.
    controls[token] = type != TokenType::kUserDefined || ends[token] || token == bos;
    // Some vocabularies add runs of spaces, which are no markup.
    const bool is_blank = spelling.find_first_not_of(" \t\r\n") == std::string_view::npos;
    specials.add(spelling, token, controls[token] ? Special::kAll : is_blank ? Special::kNone : Special::kTags);
  }

  void encode_ordinary(std::string_view text, size_t limit, std::vector<Token>& tokens) const {
    std::string spaced;
    if (kind != Vocabulary::Kind::kByteLevelBpe && !text.empty())
      text = spaced = (adds_space ? " " : "") + with_spaces(text);
    while (!text.empty() && tokens.size() < limit) {
      const std::string_view slab = first_slab(text);
      encode_slab(slab, tokens);
      text.remove_prefix(slab.size());
    }
  }

  void encode_slab(std::string_view text, std::vector<Token>& tokens) const {
    while (!text.empty()) {
      const std::string_view run = text.substr(0, std::max<size_t>(valid_prefix(text), 1));
      if (!first_character(run).is_valid()) {
        bpe.encode({&run, 1}, tokens);
      } else if (sentence_piece) {
        sentence_piece->encode(run, tokens);
      } else {
        bpe.encode(kind == Vocabulary::Kind::kByteLevelBpe ? pre_tokenizer.split(run) : bpe.split(run), tokens);
      }
      text.remove_prefix(run.size());
    }
  }

  Vocabulary::Kind kind;
  bool adds_space;
  PreTokenizer pre_tokenizer;
  std::vector<std::string> pieces;
  std::array<double, 256> byte_shares;
  Bpe bpe;  ///< Beside SentencePiece, it takes only the bytes that are no UTF-8.
  std::optional<SentencePiece> sentence_piece;
  SpecialTokens specials;
  std::vector<bool> controls;
  std::vector<bool> ends;
  std::optional<Token> bos;
  std::optional<Token> eos;
  bool adds_bos;
  bool adds_eos;
  InfillTokens infill;
};

Tokenizer::Tokenizer(const Vocabulary& vocabulary) {
  check(vocabulary);
  tables_ = std::make_shared<Tables>(vocabulary);
}

std::vector<Token> Tokenizer::encode(std::string_view text, Special special) const {
  return encode(MarkedText(std::string(text), special));
}

std::vector<Token> Tokenizer::encode(const MarkedText& text, size_t limit) const {
  if (text.size() > kMaxTextBytes) {
    fail("The text has {}; the tokenizer takes at most {}.", format_size(text.size()), format_size(kMaxTextBytes));
  }
  std::vector<Token> tokens;
  size_t at = 0;
  while (const auto special = tables_->specials.search(text, at)) {
    tables_->encode_ordinary(text.view().substr(at, special->begin - at), limit, tokens);
    if (tokens.size() >= limit) return tokens;
    tokens.push_back(special->token);
    at = special->end;
  }
  tables_->encode_ordinary(text.view().substr(at), limit, tokens);
  return tokens;
}

std::vector<Token> Tokenizer::encode_prompt(std::string_view text, Special special, size_t limit) const {
  std::vector<Token> tokens = encode(MarkedText(std::string(text), special), limit);
  const std::optional<Token> first = adds_bos() ? bos() : std::nullopt;
  if (first && (tokens.empty() || tokens.front() != *first)) tokens.insert(tokens.begin(), *first);
  return tokens;
}

size_t Tokenizer::least_tokens(std::string_view text) const {
  std::array<size_t, 256> counts{};
  for (const unsigned char byte : text) ++counts[byte];
  return static_cast<size_t>(std::inner_product(counts.begin(), counts.end(), tables_->byte_shares.begin(), 0.0));
}

std::string_view Tokenizer::piece(Token token) const {
  if (!has(token)) fail("There is no token {}: the model's ids run from 0 to {}.", token, size() - 1);
  return tables_->pieces[token];
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::string text;
  for (const Token token : tokens) text += piece(token);
  return text;
}

int Tokenizer::size() const { return static_cast<int>(tables_->pieces.size()); }
bool Tokenizer::is_control(Token token) const { return has(token) && tables_->controls[token]; }
std::optional<Token> Tokenizer::find_special(std::string_view text) const { return tables_->specials.find(text); }
std::optional<Token> Tokenizer::bos() const { return tables_->bos; }
std::optional<Token> Tokenizer::eos() const { return tables_->eos; }
bool Tokenizer::adds_bos() const { return tables_->adds_bos; }
bool Tokenizer::adds_eos() const { return tables_->adds_eos; }
const InfillTokens& Tokenizer::infill() const { return tables_->infill; }
bool Tokenizer::ends_generation(Token token) const { return has(token) && tables_->ends[token]; }

}  // namespace moraine::text
