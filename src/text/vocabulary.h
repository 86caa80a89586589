#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "text/infill_tokens.h"
#include "text/token.h"

namespace moraine::gguf {
class Metadata;
}

namespace moraine::text {

/// The values of `tokenizer.ggml.token_type`.
enum class TokenType : uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

/// Whether BPE yields tokens of this type.
inline bool is_ordinary(TokenType type) { return type == TokenType::kNormal || type == TokenType::kByte; }

/// How the vocabularies that are not byte-level write a space.
inline constexpr std::string_view kSpaceMark = "\u2581";

/// A tokenizer as a GGUF file describes it.
struct Vocabulary {
  /// The last two write their tokens as text, and have a token of the type `kByte` for each byte.
  enum class Kind { kByteLevelBpe, kCharacterBpe, kSentencePiece };

  Kind kind = Kind::kByteLevelBpe;
  std::string pre_tokenizer = "default";
  std::vector<std::string> tokens;  ///< Byte-level ones are written in GPT-2's byte alphabet.
  std::vector<TokenType> types;     ///< One for each token.
  std::vector<std::string> merges;  ///< `LEFT RIGHT`, the most urgent first.
  std::vector<float> scores;        ///< SentencePiece has these instead, one for each token.
  bool adds_space = false;          ///< At the start of a text, and after each special token.
  std::optional<Token> bos;
  std::optional<Token> eos;
  std::vector<Token> other_ends;  ///< Besides `eos`, these end an answer.
  std::optional<bool> adds_bos;   ///< If unset, as is usual with the pre-tokenizer.
  bool adds_eos = false;          ///< After each input of an embedding model.
  InfillTokens infill;            ///< Those that are not named here are found by their spelling.

  /// The bytes that a normal token stands for.
  std::string bytes_of(std::string_view spelling) const;
};

/// `text` with a space for each `kSpaceMark`.
std::string with_spaces(std::string_view text);

/// Fails for a kind of tokenizer that is not supported.
Vocabulary read_vocabulary(const gguf::Metadata& metadata);

}  // namespace moraine::text
