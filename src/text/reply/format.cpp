#include "text/reply/format.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/ascii.h"
#include "base/error.h"
#include "text/reply/call_syntax.h"
#include "text/reply/parser.h"

namespace moraine::text {
namespace {

constexpr std::string_view kDsml = "｜DSML｜";

bool has_text(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// The first messages of a question, a call and its result. Empty if the template refuses them.
std::string render_sample(const ChatTemplate& layout, size_t messages) {
  auto sample = nlohmann::ordered_json::parse(R"({
      "tools": [{"type": "function", "function": {"name": "sample_tool", "description": "A tool.", "parameters":
          {"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}, "required": ["key"]}}}],
      "messages": [
          {"role": "user", "content": "SampleQuestion"},
          {"role": "assistant", "content": "", "tool_calls": [{"id": "a1b2c3d4e", "type": "function",
              "function": {"name": "sample_tool", "arguments": {"key": "SampleValue"}}}]},
          {"role": "tool", "tool_call_id": "a1b2c3d4e", "name": "sample_tool", "content": "SampleResult"}]})");
  sample["messages"].get_ref<nlohmann::ordered_json::array_t&>().resize(messages);
  try {
    return std::string(layout.render(sample).view());
  } catch (const Error&) {
    return "";
  }
}

/// What a template writes between the sample's question and its result, without `prompt` if that is how it starts.
/// Empty if it leaves the call out.
std::string render_sample_call(const ChatTemplate& layout, std::string_view prompt) {
  const std::string text = render_sample(layout, 3);
  const size_t start = text.starts_with(prompt) ? prompt.size() : std::min(text.find("SampleQuestion"), text.size());
  const std::string call = text.substr(start, text.find("SampleResult", start) - start);
  return has_text(call, "SampleValue") ? call : "";
}

bool has_marks(std::string_view text, const CallSyntax& syntax) {
  return has_text(text, syntax.block_open) && has_text(text, syntax.call_open) && has_text(text, syntax.value_open) &&
         (syntax.layout != CallLayout::kAfterName || has_text(text, kArgumentsMark));
}

bool is_written_in(std::string_view call, const ReplySyntax& format) {
  const CallSyntax& syntax = format.calls[0];
  const bool is_addressed = syntax.layout == CallLayout::kAddressed;
  if (syntax.layout != CallLayout::kBare) {
    const size_t start = call.find(is_addressed ? kToolAddress : syntax.block_open);
    if (start == std::string_view::npos || !has_marks(call, syntax)) return false;
    call.remove_prefix(start);
  }
  ReplyParser parser({.format = {format.format},
                      .opening = is_addressed ? Opening::kUndecided : Opening::kAnswer,
                      .tools = {{"sample_tool"}}});
  const std::vector<Piece> pieces = parser.push(call);
  return pieces.size() >= 2 && pieces[0] == Piece{Piece::Kind::kCall, "sample_tool"} &&
         nlohmann::json::parse(pieces[1].text, nullptr, false) == nlohmann::json{{"key", "SampleValue"}};
}

/// Formats that cannot be read have `<tool_call>` too, so that mark alone does not show `kJson`.
bool is_described_in(std::string_view prompt, const ReplySyntax& syntax) {
  return has_marks(prompt, syntax.calls[0]) &&
         (syntax.format != CallFormat::kJson || has_text(prompt, "arguments") || has_text(lower_case(prompt), " json"));
}

/// The format in which a template writes calls, or else one that it describes and does not contradict.
std::optional<CallFormat> find_format(std::string_view prompt, std::string_view call) {
  for (const ReplySyntax& syntax : reply_syntaxes()) {
    if (is_written_in(call, syntax)) return syntax.format;
  }
  for (const ReplySyntax& syntax : reply_syntaxes()) {
    if (is_described_in(prompt, syntax) && !has_text(call, syntax.calls[0].block_open)) return syntax.format;
  }
  return std::nullopt;
}

}  // namespace

ReplyFormat detect_format(std::string_view source, const ChatTemplate& layout) {
  const std::string prompt = render_sample(layout, 1);
  const std::string call = render_sample_call(layout, prompt);
  const std::optional<CallFormat> calls = find_format(prompt, call);
  const ReplySyntax& syntax = syntax_of(calls.value_or(CallFormat::kJson));
  return {.calls = syntax.format,
          .thinks = syntax.messages || has_text(source, syntax.think_close) || has_text(source, syntax.think_open),
          .declares_tools = calls && has_text(prompt, "sample_tool"),
          .renders_calls = calls && !call.empty()};
}

TemplateHints template_hints(const ReplyFormat& format) { return syntax_of(format.calls).hints; }

std::vector<Token> markup_tokens(const ReplyFormat& format, const Tokenizer& tokenizer) {
  const ReplySyntax& syntax = syntax_of(format.calls);
  std::vector<std::string_view> marks{syntax.think_open, syntax.think_close, kDsml,
                                      kArgumentsMark,    kCallIdMark,        kQuoteMark};
  if (const auto& messages = syntax.messages)
    marks = {messages->start, messages->close, messages->thought_header, messages->answer_header,
             messages->other_marks};
  for (const CallSyntax& call : syntax.calls) marks.insert(marks.end(), {call.block_open, call.block_close});
  std::vector<Token> tokens;
  for (const std::string_view mark : marks) {
    for (const Token token : tokenizer.encode(mark, Special::kAll)) {
      if (tokenizer.is_control(token) && std::ranges::count(tokens, token) == 0) tokens.push_back(token);
    }
  }
  return tokens;
}

std::optional<Token> call_opener(const ReplyFormat& format, const Tokenizer& tokenizer) {
  const std::string_view opening = syntax_of(format.calls).calls[0].block_open;
  return tokenizer.find_special(has_text(opening, kDsml) ? kDsml : opening);
}

bool uses_think_tags(const ReplyFormat& format) {
  const ReplySyntax& syntax = syntax_of(format.calls);
  return !syntax.messages && syntax.think_open == kThinkOpen;
}

Opening opening_after(const ReplyFormat& format, std::string_view prompt) {
  const ReplySyntax& syntax = syntax_of(format.calls);
  prompt = trim(prompt);
  if (prompt.ends_with(syntax.think_open)) return Opening::kReasoning;
  return prompt.ends_with(syntax.think_close) ? Opening::kAnswer : Opening::kUndecided;
}

std::string answer_header_after(const ReplyFormat& format, std::string_view prompt) {
  const std::optional<MessageSyntax>& messages = syntax_of(format.calls).messages;
  if (!messages) return "";
  const bool lacks_start = messages->speaker.empty() && !prompt.ends_with(messages->start);
  return std::string(lacks_start ? messages->start : "").append(messages->answer_header);
}

}  // namespace moraine::text
