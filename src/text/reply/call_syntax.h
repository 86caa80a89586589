#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/reply/format.h"

namespace moraine::text {

inline constexpr std::string_view kThinkOpen = "<think>";
inline constexpr std::string_view kThinkClose = "</think>";

/// What a block of calls holds.
enum class CallLayout {
  kJsonObject,  ///< A JSON object with the name and the arguments.
  kJsonArray,   ///< An array of such objects.
  kBare,        ///< Such an object, which needs no mark before it if it starts the answer.
  kAfterName,   ///< The name, `kArgumentsMark` and the arguments as JSON.
  kAddressed,   ///< The arguments as JSON, in a message whose header names the tool.
  kMarked,      ///< `kCallMark`, the name, and an object with bare keys whose strings lie between `kQuoteMark`s.
  kTags,        ///< An element for each call, with one in it for each argument.
};

inline constexpr std::string_view kArgumentsMark = "[ARGS]";
inline constexpr std::string_view kCallIdMark = "[CALL_ID]";  ///< It and an id may precede `kArgumentsMark`.

inline constexpr std::string_view kCallMark = "call:";
inline constexpr std::string_view kQuoteMark = "<|\"|>";
inline constexpr std::string_view kToolAddress = "to=functions.";

/// The marks of a call.
struct CallSyntax {
  CallLayout layout = CallLayout::kTags;
  std::string_view block_open;
  std::string_view block_close;
  std::string_view call_open;  ///< The tool's name follows. Without this mark, the name starts the block.
  std::string_view call_close;
  std::string_view parameter_open;  ///< The key follows.
  std::string_view parameter_close;
  std::string_view name_close;  ///< Ends a name or a key.
  std::string_view value_open;  ///< Follows a key's `name_close` and any white space.
  std::string_view frame;       ///< Stands at each end of a value.
  bool marks_strings = false;   ///< One of the marks below follows each key. Otherwise only the schema tells.

  bool is_json() const { return layout != CallLayout::kTags; }
};

inline constexpr std::string_view kStringMark = R"(" string="true)";
inline constexpr std::string_view kJsonMark = R"(" string="false)";

/// A reply that is a series of messages, each with a header that says what its body is.
struct MessageSyntax {
  std::string_view start;
  std::string_view close;
  std::string_view speaker;         ///< Follows `start`. Without one, the prompt may leave even `start` to the model.
  std::string_view thought_header;  ///< What follows the speaker, as the model usually writes it.
  std::string_view answer_header;
  std::vector<std::string_view> header_ends;
  std::string_view thought_sign;   ///< A header with this, once its spaces are gone, is that of reasoning.
  std::string_view other_marks{};  ///< The further control tokens of headers.

  /// From the end of one body to the next header.
  std::string next() const { return std::string(close).append(start).append(speaker); }
};

/// All that a format's replies have besides text.
struct ReplySyntax {
  CallFormat format;
  std::vector<CallSyntax> calls;  ///< The model's own syntax, and then others that it is known to slip into.
  std::optional<MessageSyntax> messages{};
  std::string_view think_open = kThinkOpen;  ///< These two count only without messages.
  std::string_view think_close = kThinkClose;
  TemplateHints hints{};

  const MessageSyntax* messages_or_null() const { return messages ? &*messages : nullptr; }
};

/// Of two formats that share marks, the one with more of them comes first.
std::span<const ReplySyntax> reply_syntaxes();
const ReplySyntax& syntax_of(CallFormat format);

/// The marks at which a call starts. Models sometimes leave out the block around one.
std::vector<std::string> call_openers(CallFormat format);

}  // namespace moraine::text
