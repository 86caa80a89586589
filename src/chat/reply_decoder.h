#pragma once

#include <optional>
#include <string>
#include <vector>

#include "chat/events.h"
#include "engine/job.h"
#include "text/detokenizer.h"
#include "text/reply/line_limits.h"
#include "text/reply/parser.h"
#include "text/reply/stop_strings.h"

namespace moraine::chat {

/// Detokenises one answer and parses it into events. One thread at a time may use it.
class ReplyDecoder {
 public:
  /// For a conversation. `markup` are the control tokens that the parser must see. With `scores`, each token also
  /// yields its log-probabilities.
  ReplyDecoder(const text::Tokenizer& tokenizer, const text::ReplyRules& rules, std::vector<text::Token> markup,
               bool scores);
  /// For a raw completion, all of which is content.
  ReplyDecoder(const text::Tokenizer& tokenizer, const std::vector<std::string>& stops, bool scores,
               const text::LineLimits& lines = {});

  void push(const engine::SampledToken& sampled, std::vector<Event>& events);
  /// Adds what was held back, any embeddings, and `Ended`.
  void finish(const engine::Outcome& outcome, int prompt_tokens, std::vector<Event>& events);

  /// Whether the text has ended the answer: by a stop string, a limit on its lines, or the only call that is allowed.
  bool is_over() const { return parser_ ? parser_->is_over() : stop().has_value() || lines_.is_reached(); }
  /// Whether the answer has other markup than `<think>`, which means nothing to a reader.
  bool has_own_markup() const { return has_own_markup_; }
  const text::Tokenizer& tokenizer() const { return tokenizer_; }
  bool is_reasoning() const { return parser_ && parser_->is_reasoning(); }
  int reasoning_tokens() const { return reasoning_tokens_; }
  /// The tokens that close a thought.
  std::vector<text::Token> end_of_reasoning() const;

 private:
  const std::optional<std::string>& stop() const { return parser_ ? parser_->stop() : stops_.stop(); }
  void take(std::string_view text, std::vector<Event>& events);
  ScoredToken scored(text::Token token, float logprob) const;

  text::Tokenizer tokenizer_;
  text::Detokenizer detokenizer_;
  std::optional<text::ReplyParser> parser_;
  text::StopStrings stops_;  ///< Of a raw completion, which has no parser.
  text::LineLimiter lines_;  ///< Likewise.
  bool scores_;
  bool has_own_markup_ = false;
  int reasoning_tokens_ = 0;
};

}  // namespace moraine::chat
