#include "text/reply/call_syntax.h"

#include <algorithm>

namespace moraine::text {
namespace {

constexpr CallSyntax kJson{CallLayout::kJsonObject, "<tool_call>", "</tool_call>"};
constexpr CallSyntax kGranite{CallLayout::kJsonArray, "<|tool_call|>"};
constexpr CallSyntax kLlama{CallLayout::kBare, "<|python_tag|>"};
constexpr CallSyntax kMistral{CallLayout::kAfterName, "[TOOL_CALLS]"};
constexpr CallSyntax kMistralNemo{CallLayout::kJsonArray, "[TOOL_CALLS]"};

constexpr CallSyntax kXml{.block_open = "<tool_call>",
                          .block_close = "</tool_call>",
                          .call_open = "<function=",
                          .call_close = "</function>",
                          .parameter_open = "<parameter=",
                          .parameter_close = "</parameter>",
                          .name_close = ">",
                          .frame = "\n"};

constexpr CallSyntax kDeepSeek{.block_open = "<｜DSML｜ calls>",
                               .block_close = "</｜DSML｜ calls>",
                               .call_open = "<｜DSML｜ invoke name=\"",
                               .call_close = "</｜DSML｜ invoke>",
                               .parameter_open = "<｜DSML｜ parameter name=\"",
                               .parameter_close = "</｜DSML｜ parameter>",
                               .name_close = "\">",
                               .marks_strings = true};

constexpr CallSyntax kDeepSeekV4{.block_open = "<｜DSML｜tool_calls>",
                                 .block_close = "</｜DSML｜tool_calls>",
                                 .call_open = "<｜DSML｜invoke name=\"",
                                 .call_close = "</｜DSML｜invoke>",
                                 .parameter_open = "<｜DSML｜parameter name=\"",
                                 .parameter_close = "</｜DSML｜parameter>",
                                 .name_close = "\">",
                                 .marks_strings = true};

constexpr CallSyntax kGlimmer{.block_open = "<atem:function_calls>",
                              .block_close = "</atem:function_calls>",
                              .call_open = "<atem:invoke name=\"",
                              .call_close = "</atem:invoke>",
                              .parameter_open = "<atem:parameter name=\"",
                              .parameter_close = "</atem:parameter>",
                              .name_close = "\">"};

constexpr CallSyntax kGlm{.block_open = "<tool_call>",
                          .block_close = "</tool_call>",
                          .call_close = "</tool_call>",
                          .parameter_open = "<arg_key>",
                          .parameter_close = "</arg_value>",
                          .name_close = "</arg_key>",
                          .value_open = "<arg_value>"};

constexpr CallSyntax kHarmony{CallLayout::kAddressed};
constexpr CallSyntax kGemma{CallLayout::kMarked, "<|tool_call>", "<tool_call|>"};
constexpr CallSyntax kInkling{CallLayout::kJsonObject, "<|content_invoke_tool_json|>"};

std::vector<ReplySyntax> make_syntaxes() {
  const MessageSyntax glimmer = {.start = "<|start|>",
                                 .close = "<|eom|>",
                                 .speaker = "assistant",
                                 .thought_header = " to=self<|message|>",
                                 .answer_header = " to=user<|message|>",
                                 .header_ends = {"<|message|>"},
                                 .thought_sign = "to=self<|message|>"};
  const MessageSyntax harmony = {.start = "<|start|>",
                                 .close = "<|end|>",
                                 .speaker = "assistant",
                                 .thought_header = "<|channel|>analysis<|message|>",
                                 .answer_header = "<|channel|>final<|message|>",
                                 .header_ends = {"<|message|>"},
                                 .thought_sign = "<|channel|>analysis",
                                 .other_marks = "<|constrain|>"};
  const MessageSyntax inkling = {.start = "<|message_model|>",
                                 .close = "<|end_message|>",
                                 .thought_header = "<|content_thinking|>",
                                 .answer_header = "<|content_text|>",
                                 .header_ends = {"<|content_thinking|>", "<|content_text|>", kInkling.block_open},
                                 .thought_sign = "<|content_thinking|>"};
  return {
      {.format = CallFormat::kGlimmer,
       .calls = {kGlimmer, kJson},
       .messages = glimmer,
       .hints = {.least_effort = "low", .repeats_tools = true, .unquoted_effort = "xhigh"}},
      {.format = CallFormat::kHarmony,
       .calls = {kHarmony, kJson},
       .messages = harmony,
       .hints = {.least_effort = "low"}},
      {.format = CallFormat::kInkling,
       .calls = {kInkling, kJson},
       .messages = inkling,
       .hints = {.least_effort = "none"}},
      {.format = CallFormat::kGemma,
       .calls = {kGemma, kJson},
       .think_open = "<|channel>thought",
       .think_close = "<channel|>"},
      {CallFormat::kDeepSeek, {kDeepSeek, kDeepSeekV4, kJson}},
      {CallFormat::kDeepSeekV4, {kDeepSeekV4, kJson}},
      {CallFormat::kXml, {kXml, kJson}},
      {CallFormat::kGlm, {kGlm, kJson}},
      {CallFormat::kJson, {kJson, kXml}},
      {CallFormat::kGranite, {kGranite, kJson}},
      {CallFormat::kMistral, {kMistral, kJson}},
      {CallFormat::kMistralNemo, {kMistralNemo, kMistral, kJson}},
      {CallFormat::kLlama, {kLlama, kJson}},
  };
}

}  // namespace

std::span<const ReplySyntax> reply_syntaxes() {
  static const std::vector<ReplySyntax> kSyntaxes = make_syntaxes();
  return kSyntaxes;
}

const ReplySyntax& syntax_of(CallFormat format) {
  return *std::ranges::find(reply_syntaxes(), format, &ReplySyntax::format);
}

std::vector<std::string> call_openers(CallFormat format) {
  std::vector<std::string> openers;
  for (const CallSyntax& syntax : syntax_of(format).calls) {
    if (!syntax.block_open.empty() && std::ranges::count(openers, syntax.block_open) == 0)
      openers.emplace_back(syntax.block_open);
    if (!syntax.call_open.empty()) openers.emplace_back(syntax.call_open);
  }
  return openers;
}

}  // namespace moraine::text
