#include "chat/renderer.h"

#include <exception>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/reply/conversation.h"

namespace moraine::chat {
namespace {

using Role = Message::Role;

/// Moves each later system message into the turn before it, or else to the head of the next. A turn of its own would
/// break the alternation that some templates demand, and would make others drop the reasoning before it.
std::vector<Message> fold_system_messages(std::vector<Message> messages) {
  std::vector<Message> folded;
  bool awaits_user = false;
  for (Message& message : messages) {
    const bool is_late = message.role == Role::kSystem && !folded.empty();
    if (is_late) message = {.role = Role::kUser, .content = fmt::format("<system>\n{}\n</system>", message.content)};
    if (is_late ? folded.back().role != Role::kAssistant : awaits_user && message.role == Role::kUser) {
      folded.back().content += "\n\n" + message.content;
      awaits_user = awaits_user && is_late;
    } else {
      folded.push_back(std::move(message));
      awaits_user = is_late;
    }
  }
  return folded;
}

/// The rendered conversation, or an empty text if the template refuses it.
std::string try_out(const text::ChatTemplate& format, const Conversation& conversation) {
  try {
    return std::string(format.render(template_variables(conversation)).view());
  } catch (const Error&) {
    return {};
  }
}

bool quotes(std::string_view source, std::string_view word) {
  return source.find(fmt::format("'{}'", word)) != std::string_view::npos ||
         source.find(fmt::format("\"{}\"", word)) != std::string_view::npos;
}

}  // namespace

Renderer::Renderer(std::string_view source, const text::Tokenizer& tokenizer, std::string_view image_placeholder)
    : template_(source, tokenizer),
      layout_(template_, std::string(image_placeholder)),
      format_(text::detect_format(source, template_)),
      hints_(text::template_hints(format_)),
      markup_(text::markup_tokens(format_, tokenizer)),
      keeps_system_(keeps_later_system_messages()) {
  for (const char* effort : {"low", "medium", "high"}) efforts_[effort] = word_for_effort(effort);
  // Some templates print whatever word they get, so a trial alone does not show that the model knows these.
  std::string highest = efforts_["high"];
  for (const std::string effort : {"xhigh", "max"}) {
    const bool is_known = quotes(source, effort) || effort == hints_.unquoted_effort;
    if (is_known && word_for_effort(effort) == effort) highest = effort;
    efforts_[effort] = highest;
  }
}

/// A template that accepts a later system message may still drop it, or move it to the start and so spoil the cached
/// prefix.
bool Renderer::keeps_later_system_messages() const {
  if (hints_.repeats_tools) return false;
  const std::string text = try_out(template_, {.messages = {{Role::kSystem, "Opening"},
                                                            {Role::kUser, "Question"},
                                                            {Role::kAssistant, "EarlierAnswer"},
                                                            {Role::kSystem, "LaterNotice"},
                                                            {Role::kUser, "Question"}}});
  const size_t notice = text.find("LaterNotice");
  return notice != std::string::npos && text.find("EarlierAnswer") < notice;
}

std::string Renderer::word_for_effort(const std::string& effort) const {
  for (const std::string& word : {effort, "x" + effort}) {
    if (!try_out(template_, {.messages = {{Role::kUser, "Question"}}, .reasoning = {.effort = word}}).empty()) {
      return word;
    }
  }
  return {};
}

RenderedPrompt Renderer::render(Conversation conversation) const {
  const ImageMarks marks(conversation.messages);
  if (!keeps_system_) conversation.messages = fold_system_messages(std::move(conversation.messages));
  std::string& effort = conversation.reasoning.effort;
  if (!hints_.least_effort.empty() && conversation.reasoning.enabled == false && !conversation.continues)
    effort = hints_.least_effort;
  if (const auto known = efforts_.find(effort); known != efforts_.end()) effort = known->second;

  std::exception_ptr first_refusal;
  using enum text::Repair;
  for (const text::Repair repair : {kNone, kUserFirst, kAnsweredResults, kPlainTurns, kPlainTools, kNoSystem}) {
    nlohmann::ordered_json variables = template_variables(conversation);
    if (!effort.empty()) variables.emplace("reasoning_strength", effort);
    text::adapt_conversation(variables, format_, repair);
    try {
      RenderedPrompt prompt = layout_.render(template_, std::move(variables), marks);
      if (conversation.continues) prompt.text.append(text::answer_header_after(format_, prompt.text.view()));
      return prompt;
    } catch (const Error&) {
      if (!first_refusal) first_refusal = std::current_exception();
    }
  }
  std::rethrow_exception(first_refusal);
}

}  // namespace moraine::chat
