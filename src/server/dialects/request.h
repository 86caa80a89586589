#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "text/token.h"

// What every dialect parses to. All strings are valid UTF-8; those described as JSON are valid and of bounded depth.
namespace moraine::server {

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  ///< A JSON object.
};

struct Message {
  enum class Role { kSystem, kUser, kAssistant, kTool };

  Role role = Role::kUser;
  std::string content;
  std::string reasoning;        ///< The assistant's.
  std::vector<ToolCall> calls;  ///< The assistant's.
  std::string call_id;          ///< The call that a tool's message answers.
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

struct Chat {
  std::vector<Message> messages;  ///< Not empty. Leading system messages are merged; later ones stay in place.
  std::vector<Tool> tools;
  ToolChoice tool_choice;
  Reasoning reasoning;
  /// The last message is the start of the assistant's answer, to be continued. It has only content.
  bool continues = false;
  std::string template_arguments = "{}";  ///< A JSON object of further variables for the template.
};

/// What a chat template reads: `messages` (less one that is continued), `tools`, `enable_thinking`, `reasoning_effort`
/// and the template arguments. The arguments of calls are objects, so a client's spacing does not reach the prompt.
nlohmann::ordered_json template_variables(const Chat& chat);

/// Unset fields take the server's defaults. Ranges are checked by the sampler.
struct SamplingChoices {
  std::optional<float> temperature, top_p, min_p;
  std::optional<int> top_k, penalty_window;
  std::optional<float> repeat_penalty, presence_penalty, frequency_penalty;
  std::optional<uint64_t> seed;
};

/// Token ids are not negative, but have yet to be checked against the vocabulary.
struct Request {
  std::variant<Chat, std::string, std::vector<text::Token>> prompt;  ///< Text and ids are continued as they are.
  std::optional<int> max_tokens;  ///< Unset is no limit, and 0 only fills the prefix cache.
  SamplingChoices sampling;
  std::vector<std::pair<text::Token, float>> logit_bias;  ///< Finite, or minus infinity to forbid the token.
  std::vector<std::string> stop;                          ///< None is empty.
  std::optional<std::string> schema;                      ///< The JSON schema of the answer's content.
  bool is_schema_strict = true;                           ///< Otherwise what cannot be enforced is left free.
  std::optional<int> logprobs;  ///< If set, each token is scored, with so many alternatives: 0 to 20.
  bool ignore_eos = false;
  bool reuse_prefix = true;  ///< False reads the whole prompt again, whatever is cached.
  bool stream = false;
};

}  // namespace moraine::server
