#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace moraine::text {

/// How a model writes a tool call.
enum class CallFormat {
  kJson,         ///< `<tool_call>{"name": …, "arguments": …}</tool_call>`
  kXml,          ///< `<tool_call><function=NAME><parameter=KEY>…`
  kGranite,      ///< `<|tool_call|>[{"name": …, "arguments": …}]`
  kDeepSeek,     ///< `<｜DSML｜ calls><｜DSML｜ invoke name="NAME">…`
  kDeepSeekV4,   ///< `<｜DSML｜tool_calls><｜DSML｜invoke name="NAME">…`
  kGlimmer,      ///< `<atem:function_calls>…`, in a reply that consists of addressed messages.
  kGlm,          ///< `<tool_call>NAME<arg_key>KEY</arg_key><arg_value>…`
  kLlama,        ///< `{"name": …, "parameters": …}`, as the whole answer.
  kMistral,      ///< `[TOOL_CALLS]NAME[ARGS]{…}`
  kMistralNemo,  ///< `[TOOL_CALLS][{"name": …, "arguments": …}]`
  kHarmony,      ///< A message `to=functions.NAME` that holds the arguments.
  kGemma,        ///< `<|tool_call>call:NAME{KEY:<|"|>…<|"|>}<tool_call|>`
  kInkling,      ///< A message `NAME<|content_invoke_tool_json|>{"name": …, "args": …}`
};

/// What a chat template says about the model's replies.
struct ReplyFormat {
  CallFormat calls = CallFormat::kJson;
  bool thinks = false;          ///< The model may reason before it answers.
  bool declares_tools = false;  ///< The template tells the model of the tools, and how to call them.
  bool renders_calls = false;   ///< It also lays out earlier calls.
};

/// What a renderer must know of a format's chat templates and cannot find out by trying them.
struct TemplateHints {
  std::string_view least_effort;     ///< If reasoning cannot be turned off, the effort that stands in for that.
  bool repeats_tools = false;        ///< Every system message declares all the tools again.
  std::string_view unquoted_effort;  ///< A reasoning effort that the model knows but its template does not name.
};

TemplateHints template_hints(const ReplyFormat& format);

/// Renders a sample call, and finds the format in which it can be read. A template that knows none of the formats gets
/// `kJson`, which `adapt_conversation` teaches the model. `source` is that of `layout`.
ReplyFormat detect_format(std::string_view source, const ChatTemplate& layout);

/// The control tokens that are part of the format. The `Detokenizer` that feeds a `ReplyParser` must show them.
std::vector<Token> markup_tokens(const ReplyFormat& format, const Tokenizer& tokenizer);

/// The token with which the model begins its tool calls, if it has one for that.
std::optional<Token> call_opener(const ReplyFormat& format, const Tokenizer& tokenizer);

/// Whether reasoning lies between `<think>` and `</think>`.
bool uses_think_tags(const ReplyFormat& format);

/// Where a prompt leaves the model.
enum class Opening {
  kUndecided,  ///< It may begin with reasoning.
  kReasoning,  ///< The prompt ends in `<think>`.
  kAnswer,     ///< It ends in `</think>`, or within an answer that the model is to continue.
};

/// `prompt` is the rendered text, or its end.
Opening opening_after(const ReplyFormat& format, std::string_view prompt);

/// What must follow `prompt` before an answer can be continued.
std::string answer_header_after(const ReplyFormat& format, std::string_view prompt);

}  // namespace moraine::text
