#include "text/sentence_piece.h"

#include <sentencepiece_processor.h>

#include <algorithm>
#include <string>

#include "base/error.h"
#include "base/printable.h"

namespace moraine::text {
namespace {

// The library takes a model only as a protocol buffer, and does not export the classes that write one.

std::string varint(size_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string number_field(size_t field, size_t value) { return varint(field << 3) + varint(value); }
std::string bytes_field(size_t field, const std::string& bytes) {
  return varint(field << 3 | 2) + varint(bytes.size()) + bytes;
}
std::string float_field(size_t field, float value) {
  return varint(field << 3 | 5).append(reinterpret_cast<const char*>(&value), sizeof(value));
}

/// A `ModelProto` of BPE that changes nothing in the text but its spaces.
std::string serialise(const Vocabulary& vocabulary) {
  const auto& types = vocabulary.types;
  // There must be exactly one unknown token, and no two may have the same text.
  const size_t unknown = std::ranges::find(types, TokenType::kUnknown) - types.begin();
  std::string model;
  const auto add = [&](const std::string& text, float score, TokenType type) {
    model += bytes_field(1, bytes_field(1, text) + float_field(2, score) + number_field(3, static_cast<size_t>(type)));
  };
  for (size_t token = 0; token < std::max(types.size(), unknown + 1); ++token) {
    if (token != unknown && is_ordinary(types[token])) {
      add(vocabulary.tokens[token], vocabulary.scores[token], types[token]);
    } else {
      add(fmt::format("<special {}>", token), 0, token == unknown ? TokenType::kUnknown : TokenType::kControl);
    }
  }
  constexpr size_t kModelType = 3, kBpe = 2, kByteFallback = 35, kAddsSpace = 3, kJoinsSpaces = 4;
  const size_t has_bytes = std::ranges::count(types, TokenType::kByte) > 0 ? 1 : 0;
  return model + bytes_field(2, number_field(kModelType, kBpe) + number_field(kByteFallback, has_bytes)) +
         bytes_field(3, number_field(kAddsSpace, 0) + number_field(kJoinsSpaces, 0));
}

}  // namespace

SentencePiece::SentencePiece(const Vocabulary& vocabulary)
    : processor_(std::make_shared<sentencepiece::SentencePieceProcessor>()) {
  if (vocabulary.scores.size() != vocabulary.tokens.size()) {
    fail("The tokenizer has {} tokens but {} scores. The file is damaged.", vocabulary.tokens.size(),
         vocabulary.scores.size());
  }
  if (const auto status = processor_->LoadFromSerializedProto(serialise(vocabulary)); !status.ok())
    fail("SentencePiece refuses the model's vocabulary: {}", printable(status.ToString()));
}

void SentencePiece::encode(std::string_view text, std::vector<Token>& tokens) const {
  const std::vector<int> ids = processor_->EncodeAsIds(text);
  tokens.insert(tokens.end(), ids.begin(), ids.end());
}

}  // namespace moraine::text
