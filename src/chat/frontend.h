#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "chat/defaults.h"
#include "chat/encoded_prompt.h"
#include "chat/image_gate.h"
#include "chat/renderer.h"
#include "chat/reply_decoder.h"
#include "chat/request.h"
#include "text/grammar/token_index.h"
#include "text/reply/rules.h"

namespace moraine::chat {

/// A request that is ready for a scheduler.
struct PreparedRequest {
  engine::Task task;
  std::shared_ptr<ReplyDecoder> decoder;  ///< Must be given each of the task's tokens as soon as it is sampled.
  uint64_t bytes = 0;                     ///< Roughly the memory that the two will hold outside the engine's plan.
};

/// The part of a request's task that takes no tokenizer: all but its prompt, end tokens and constraints. Throws
/// `UsageError` for a sampling setting that is out of range.
engine::Task task_for(const GenerationRequest& request, const Defaults& defaults);

/// The one way from a request to a task, for the command line, the library and the server: it renders and tokenises the
/// prompt, fills in the defaults, and sets up the reply's parser and grammar. Threads may use it at once. Its methods
/// throw `Refusal` for a request that cannot be served, or what `task_for` throws.
class Frontend {
 public:
  /// Without `chat_template`, which is Jinja, only raw prompts can be served. With an `embedding_width`, only
  /// embeddings. With `image_tokens`, conversations may have images.
  Frontend(text::Tokenizer tokenizer, std::optional<std::string> chat_template, const Defaults& defaults,
           int embedding_width = 0, std::shared_ptr<const engine::ImageTokens> image_tokens = nullptr);

  PreparedRequest prepare(GenerationRequest request) const;

  // The steps of that, for a caller that wants several answers to a prompt.

  /// Tokenising may give up once the prompt has `token_limit` tokens, for a caller that will then refuse it.
  EncodedPrompt encode(Prompt prompt, size_t token_limit = SIZE_MAX) const;
  /// Shortens a prompt that asks to be cut to the context. Returns whether it did.
  bool fit(EncodedPrompt& prompt, int context) const;
  /// It ignores the request's own prompt. Each `choice` of a request with a seed has the next seed.
  PreparedRequest prepare(const GenerationRequest& request, EncodedPrompt prompt, int choice = 0) const;

  /// Each image is one placeholder.
  std::string render(Conversation conversation) const;

  /// Parses the template and indexes the vocabulary for grammars now. Otherwise each waits for its first use, so that a
  /// raw prompt needs neither.
  void warm_up() const;

  /// Throws `Error` if there is no template, or one that does not parse.
  const Renderer& renderer() const;
  const text::Tokenizer& tokenizer() const { return tokenizer_; }
  const std::optional<std::string>& chat_template() const { return source_; }
  const Defaults& defaults() const { return defaults_; }
  int embedding_width() const { return embedding_width_; }
  /// Null for a model without a tower.
  const ImageGate* images() const { return images_ ? &*images_ : nullptr; }

 private:
  /// It also notes in `rules` what the prompt asks of the reply.
  RenderedPrompt render(Conversation conversation, text::ReplyRules& rules) const;
  void tokenise(const RenderedPrompt& prompt, size_t token_limit, EncodedPrompt& encoded) const;
  std::shared_ptr<const text::TokenIndex> token_index() const;

  text::Tokenizer tokenizer_;
  std::optional<std::string> source_;
  Defaults defaults_;
  int embedding_width_;
  std::optional<ImageGate> images_;
  mutable std::mutex renderer_mutex_;
  mutable std::optional<Renderer> renderer_;
  mutable std::mutex index_mutex_;
  mutable std::shared_ptr<const text::TokenIndex> index_;
};

}  // namespace moraine::chat
