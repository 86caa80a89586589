#pragma once

#include <optional>
#include <span>
#include <string>

#include "text/detokenizer.h"

namespace moraine::text {

/// Turns an answer into text for a person, in which reasoning ends with `</think>` whatever the model. Muse Glimmer
/// reasons in a message to itself, whose header means nothing to a reader.
class Narrator {
 public:
  Narrator(const Tokenizer& tokenizer, std::span<const Token> prompt);

  /// As a `Detokenizer`'s.
  std::string push(Token token);
  std::string finish();

 private:
  Detokenizer decoder_;
  std::optional<Token> header_close_;  ///< This and the next are unset unless the answer is a series of messages.
  std::optional<Token> message_close_;
  std::optional<std::string> header_;  ///< While one is being written.
  bool is_reasoning_ = false;
};

}  // namespace moraine::text
