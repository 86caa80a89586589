#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"

namespace moraine::standin {

/// A byte-level vocabulary of made-up words around a model's special tokens.
struct Vocabulary {
  /// The role of a token that stays visible in an answer, such as `<think>`.
  static constexpr std::string_view kShown = "shown";

  struct Special {
    uint32_t id;
    std::string_view text;
    std::string_view role{};  ///< `kShown`, or the X of a key `tokenizer.ggml.X_token_id`.
  };

  std::string pre_tokenizer;
  std::vector<Special> specials;  ///< By rising id.
  std::string chat_template;
  bool adds_bos = false;

  /// Of a special token. If `size` is too small for the published ids, all that do not lead the list move to its end.
  uint32_t id_of(std::string_view text, uint32_t size) const;

  gguf::Metadata metadata(uint32_t size) const;
};

}  // namespace moraine::standin
