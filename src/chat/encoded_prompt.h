#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "engine/job.h"
#include "text/reply/rules.h"

namespace moraine::chat {

/// A prompt's tokens, and what it asks of its answers.
struct EncodedPrompt {
  std::vector<text::Token> tokens;
  std::optional<engine::Embedding> embedding{};
  std::vector<engine::PromptImage> images{};
  bool is_conversation = false;
  bool continues_answer = false;
  text::ReplyRules rules{};
  std::optional<int> thinking_budget{};

  // What may be given up for want of context, which is not known until the model has been loaded.
  size_t snippet_tokens = 0;      ///< Of an infill: so many of the first tokens come from other files.
  bool truncates_inputs = false;  ///< Of an embedding.
};

}  // namespace moraine::chat
