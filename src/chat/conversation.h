#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace moraine::image {
class Image;
}

// A conversation, in a form that is the same for every API and model. Strings that are described as JSON are valid JSON
// of bounded depth.
namespace moraine::chat {

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  ///< A JSON object.
};

using SharedImage = std::shared_ptr<const image::Image>;

struct PlacedImage {
  size_t at;  ///< So many bytes of its text come before it.
  SharedImage image;
};

struct Message {
  enum class Role { kSystem, kUser, kAssistant, kTool };

  Role role = Role::kUser;
  std::string content;
  std::string reasoning;              ///< The assistant's.
  std::vector<ToolCall> calls;        ///< The assistant's.
  std::string call_id;                ///< The call that a tool's message answers.
  std::vector<PlacedImage> images{};  ///< The user's or a tool's, in order, from an `ImageGate`.
};

struct Tool {
  std::string name;
  std::string description;
  std::string parameters;  ///< A JSON schema.
  bool strict = false;     ///< The arguments must be held to the whole schema.
  bool is_custom = false;  ///< Its client wants free text, and not JSON.
};

struct ToolChoice {
  enum class Mode { kAuto, kNone, kRequired, kNamed };

  Mode mode = Mode::kAuto;  ///< `kRequired` and `kNamed` only come with tools.
  std::string name;         ///< For `kNamed`: one of the tools.
  bool parallel = true;     ///< Whether an answer may hold several calls.
};

struct Reasoning {
  std::optional<bool> enabled;  ///< Unset leaves it to the model's template.
  std::string effort;           ///< Empty, `low`, `medium`, `high`, `xhigh` or `max`.
  std::optional<int> budget;    ///< After so many tokens of thought, the thought is closed.
};

struct Conversation {
  std::vector<Message> messages;  ///< Not empty. Leading system messages are merged; later ones stay in place.
  std::vector<Tool> tools;
  ToolChoice tool_choice;
  Reasoning reasoning;
  /// The last message is the start of the assistant's answer, to be continued. It has only content.
  bool continues = false;
  std::string template_arguments = "{}";  ///< A JSON object of further variables for the template.
};

/// Takes the place of an image in the history that cannot be read.
std::string image_note(std::string_view cause);

/// Joins the system messages at the start into one.
void merge_leading_system_messages(std::vector<Message>& messages);

/// What a chat template reads: `messages` (less one that is continued), `tools`, `enable_thinking`, `reasoning_effort`
/// and the template arguments. The arguments of calls are objects, so a client's spacing does not reach the prompt.
nlohmann::ordered_json template_variables(const Conversation& conversation);

}  // namespace moraine::chat
