#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"
#include "text/token.h"
#include "text/vocabulary.h"

namespace moraine::text {

/// Text to tokens and back. Copies are cheap and share their tables; threads may use one at once.
class Tokenizer {
 public:
  explicit Tokenizer(const Vocabulary& vocabulary);
  explicit Tokenizer(const gguf::Metadata& metadata) : Tokenizer(read_vocabulary(metadata)) {}

  /// Takes any bytes, valid UTF-8 or not, and adds no token of its own.
  std::vector<Token> encode(std::string_view text, Special special) const;
  /// It may give up once it has `limit` tokens.
  std::vector<Token> encode(const MarkedText& text, size_t limit = SIZE_MAX) const;
  /// Encodes the start of a sequence that has no chat template: one BOS comes first if the model asks for it.
  std::vector<Token> encode_prompt(std::string_view text, Special special, size_t limit = SIZE_MAX) const;
  /// A number of tokens that the text cannot have fewer of. It is much quicker than encoding.
  size_t least_tokens(std::string_view text) const;

  /// The bytes that a token stands for, which may be part of a character. Fails for an id outside the vocabulary.
  std::string_view piece(Token token) const;
  /// The pieces joined, those of control tokens included. For text to show, see `Detokenizer`.
  std::string decode(std::span<const Token> tokens) const;

  int size() const;
  bool is_control(Token token) const;
  /// The special token that is spelled `text`, such as `</think>`.
  std::optional<Token> find_special(std::string_view text) const;
  std::optional<Token> bos() const;
  std::optional<Token> eos() const;
  /// Whether a sequence should start with `bos()`.
  bool adds_bos() const;
  /// Whether an embedding model's input should end with `eos()`.
  bool adds_eos() const;
  bool ends_generation(Token token) const;
  const InfillTokens& infill() const;

 private:
  struct Tables;

  bool has(Token token) const { return token >= 0 && token < size(); }

  std::shared_ptr<const Tables> tables_;
};

}  // namespace moraine::text
