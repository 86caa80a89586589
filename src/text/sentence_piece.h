#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace sentencepiece {
class SentencePieceProcessor;
}

namespace moraine::text {

/// The SentencePiece library, with the vocabulary of a GGUF file. It yields no special tokens.
class SentencePiece {
 public:
  explicit SentencePiece(const Vocabulary& vocabulary);

  /// Appends the tokens of valid UTF-8.
  void encode(std::string_view text, std::vector<Token>& tokens) const;

 private:
  std::shared_ptr<sentencepiece::SentencePieceProcessor> processor_;
};

}  // namespace moraine::text
