#include "chat/transcript.h"

#include <fmt/core.h>

#include <utility>

#include "base/ascii.h"
#include "text/reply/call_syntax.h"

namespace moraine::chat {
namespace {

using text::kThinkClose;
using text::kThinkOpen;

std::vector<text::Token> think_tags(const text::Tokenizer& tokenizer) {
  std::vector<text::Token> tags;
  for (const std::string_view spelling : {kThinkOpen, kThinkClose}) {
    if (const std::optional<text::Token> tag = tokenizer.find_special(spelling)) tags.push_back(*tag);
  }
  return tags;
}

/// Parses a transcript as the server parses a reply. The thought's opening tag is missing if the prompt had it. A model
/// that does not think may merely quote the closing one.
void take_reasoning_apart(Message& answer, bool model_thinks) {
  const bool has_opening = trim(answer.content).starts_with(kThinkOpen);
  if (!has_opening && !(model_thinks && answer.content.find(kThinkClose) != std::string::npos)) return;
  text::ReplyParser parser({.opening = has_opening ? text::Opening::kUndecided : text::Opening::kReasoning});
  const auto add = [&](const std::vector<text::Piece>& pieces) {
    for (const auto& [kind, piece] : pieces)
      (kind == text::Piece::Kind::kReasoning ? answer.reasoning : answer.content) += piece;
  };
  add(parser.push(std::exchange(answer.content, {})));
  add(parser.finish(text::ReplyParser::End::kTurn));
}

}  // namespace

Transcript::Transcript(const ReplyDecoder& decoder) : vocabulary_(decoder.tokenizer().size()) {
  if (!decoder.has_own_markup()) verbatim_.emplace(decoder.tokenizer(), think_tags(decoder.tokenizer()));
}

std::string Transcript::push(const engine::SampledToken& sampled, std::span<const Event> events) {
  if (!verbatim_) return write(events);
  return sampled.is_end || sampled.token >= vocabulary_ ? "" : verbatim_->push(sampled.token);
}

std::string Transcript::finish(std::span<const Event> events) {
  return verbatim_ ? verbatim_->finish() : write(events);
}

std::string Transcript::write(std::span<const Event> events) {
  std::string written;
  for (const Event& event : events) {
    if (const auto* thought = std::get_if<ReasoningText>(&event)) {
      if (!std::exchange(is_in_thought_, true)) written += fmt::format("{}\n", kThinkOpen);
      written += thought->text;
    } else if (const auto* content = std::get_if<ContentText>(&event)) {
      if (std::exchange(is_in_thought_, false)) written += fmt::format("\n{}\n\n", kThinkClose);
      written += content->text;
    }
  }
  return written;
}

Conversation conversation_of(std::vector<Message> messages, const text::ReplyFormat& format) {
  merge_leading_system_messages(messages);
  for (Message& message : messages) {
    if (message.role == Message::Role::kAssistant) take_reasoning_apart(message, format.thinks);
  }
  return {.messages = std::move(messages)};
}

}  // namespace moraine::chat
