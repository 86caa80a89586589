#include "text/reply/conversation.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <map>
#include <nlohmann/json.hpp>

#include "text/reply/json_text.h"

namespace moraine::text {
namespace {

using Json = nlohmann::ordered_json;

const Json& member(const Json& object, const char* key) {
  static const Json kAbsent;
  return object.contains(key) ? object[key] : kAbsent;
}

Json function_of(const Json& entry) { return entry.contains("function") ? entry["function"] : entry; }

std::string print(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string text_of(const Json& message) {
  const Json& content = member(message, "content");
  if (content.is_string()) return content.get<std::string>();
  std::string text;
  for (const Json& part : content) {
    if (member(part, "text").is_string()) text += part["text"].get<std::string>();
  }
  return text;
}

void add_paragraph(Json& message, const std::string& paragraph) {
  Json& content = message["content"];
  if (!content.is_string()) content = text_of(message);
  auto& text = content.get_ref<std::string&>();
  text += text.empty() ? paragraph : "\n\n" + paragraph;
}

void declare(const Json& tools, Json& messages) {
  std::string text = "You can use these tools:\n";
  for (const Json& tool : tools) text += print(function_of(tool)) + "\n";
  text +=
      "\nTo use one, reply in this form. Its result will come back in <tool_response> tags.\n"
      "<tool_call>\n{\"name\": \"NAME\", \"arguments\": {\"KEY\": \"VALUE\"}}\n</tool_call>";
  if (messages.empty() || member(messages[0], "role") != "system") {
    messages.insert(messages.begin(), Json{{"role", "system"}});
  }
  add_paragraph(messages[0], text);
}

std::string print_calls(const Json& calls, bool as_list) {
  std::string text;
  for (const Json& call : calls) {
    const Json function = function_of(call);
    const Json& arguments = member(function, "arguments");
    const bool is_text = arguments.is_string() && is_json(arguments.get_ref<const std::string&>());
    const std::string object = "{\"name\": " + print(member(function, "name")) +
                               ", \"arguments\": " + (is_text ? arguments.get<std::string>() : print(arguments)) + "}";
    if (!text.empty()) text += as_list ? ", " : "\n";
    text += as_list ? object : "<tool_call>\n" + object + "\n</tool_call>";
  }
  return as_list ? "<|tool_call|>[" + text + "]" : text;
}

/// Results in a row become one turn of the user's, since some templates insist that the roles alternate.
Json with_results_from_user(Json& messages) {
  Json turns = Json::array();
  bool follows_result = false;
  for (Json& message : messages) {
    const bool is_result = member(message, "role") == "tool";
    if (is_result) {
      if (!follows_result) turns.push_back({{"role", "user"}, {"content", ""}});
      turns.back()["content"].get_ref<std::string&>() +=
          (follows_result ? "\n" : "") + ("<tool_response>\n" + text_of(message) + "\n</tool_response>");
    } else {
      turns.push_back(std::move(message));
    }
    follows_result = is_result;
  }
  return turns;
}

/// Mistral's templates take only ids of nine letters or digits. Counting keeps earlier ones as the conversation grows.
void renumber_calls(Json& messages) {
  std::map<Json, std::string> new_ids;
  int count = 0;
  for (Json& message : messages) {
    if (message.contains("tool_call_id")) {
      const auto known = new_ids.find(message["tool_call_id"]);
      message["tool_call_id"] = known == new_ids.end() ? "call00000" : known->second;
    }
    if (!member(message, "tool_calls").is_array()) continue;
    for (Json& call : message["tool_calls"]) {
      const Json old_id = member(call, "id");
      call["id"] = new_ids[old_id] = fmt::format("call{:05}", ++count % 100'000);
    }
  }
}

/// Llama's and Harmony's templates take one call in a turn. Each further call gets a turn after the result of the one
/// before.
Json with_single_calls(Json& messages) {
  Json turns = Json::array();
  for (auto message = messages.begin(); message != messages.end();) {
    Json turn = std::move(*message++);
    const Json calls = member(turn, "tool_calls");
    if (calls.size() < 2) {
      turns.push_back(std::move(turn));
      continue;
    }
    const auto end =
        std::find_if(message, messages.end(), [](const Json& next) { return member(next, "role") != "tool"; });
    for (const Json& call : calls) {
      turn["tool_calls"] = Json::array({call});
      turns.push_back(std::exchange(turn, Json{{"role", "assistant"}, {"content", ""}}));
      const auto result = std::find_if(
          message, end, [&](const Json& next) { return member(next, "tool_call_id") == member(call, "id"); });
      if (result == end) continue;
      std::rotate(message, result, result + 1);
      turns.push_back(std::move(*message++));
    }
  }
  return turns;
}

/// Harmony's template refuses a call with both text and reasoning, and any answer that quotes one of its headers.
void fit_for_harmony(Json& messages) {
  for (Json& message : messages) {
    if (member(message, "role") != "assistant") continue;
    if (message.contains("tool_calls") && member(message, "reasoning_content").is_string()) {
      if (const std::string text = text_of(message); !text.empty())
        message["reasoning_content"].get_ref<std::string&>() += "\n\n" + text;
      message["content"] = "";
    }
    for (const char* field : {"content", "reasoning_content"}) {
      if (!member(message, field).is_string()) continue;
      for (const std::string channel : {"analysis", "final"}) {
        boost::replace_all(message[field].get_ref<std::string&>(), "<|channel|>" + channel + "<|message|>",
                           "<|channel|>" + channel + " <|message|>");
      }
    }
  }
}

void open_with_user(Json& messages) {
  const auto first = messages.begin() + (!messages.empty() && member(messages[0], "role") == "system" ? 1 : 0);
  // Some templates do not count a turn that looks like a tool's result.
  if (first != messages.end() && member(*first, "role") == "user" && !text_of(*first).starts_with("<tool_response>")) {
    return;
  }
  messages.insert(first, Json{{"role", "user"}, {"content", "Continue."}});
}

void answer_results(Json& messages) {
  for (size_t i = 1; i < messages.size(); ++i) {
    if (member(messages[i - 1], "role") == "tool" && member(messages[i], "role") == "user")
      messages.insert(messages.begin() + static_cast<ptrdiff_t>(i), Json{{"role", "assistant"}, {"content", "OK."}});
  }
}

/// Joins the messages in a row that are the assistant's, and those that are not. With `keeps_system`, an opening system
/// message stays apart.
Json in_turns(Json& messages, bool keeps_system) {
  Json turns = Json::array();
  for (Json& message : messages) {
    const bool stays = member(message, "role") == "assistant" || (keeps_system && turns.empty());
    if (!stays) message["role"] = "user";
    if (!turns.empty() && turns.back()["role"] == message["role"]) {
      add_paragraph(turns.back(), text_of(message));
    } else {
      turns.push_back({{"role", message["role"]}, {"content", text_of(message)}});
    }
  }
  return turns;
}

}  // namespace

void adapt_conversation(Json& variables, ReplyFormat format, Repair repair) {
  if (!member(variables, "messages").is_array()) return;
  if (repair >= Repair::kUserFirst) open_with_user(variables["messages"]);
  if (repair == Repair::kAnsweredResults) answer_results(variables["messages"]);
  if (repair >= Repair::kPlainTurns) format.renders_calls = false;
  if (repair >= Repair::kPlainTools) format.declares_tools = false;
  if (format.calls == CallFormat::kHarmony) fit_for_harmony(variables["messages"]);
  const bool is_granite = format.calls == CallFormat::kGranite;
  if (Json& messages = variables["messages"]; !format.renders_calls) {
    for (Json& message : messages) {
      if (member(message, "tool_calls").empty()) continue;
      add_paragraph(message, print_calls(message["tool_calls"], is_granite));
      message.erase("tool_calls");
    }
    if (!is_granite) messages = with_results_from_user(messages);
  } else if (format.calls == CallFormat::kLlama || format.calls == CallFormat::kHarmony) {
    messages = with_single_calls(messages);
  } else if (format.calls == CallFormat::kMistral || format.calls == CallFormat::kMistralNemo) {
    renumber_calls(messages);
  }
  if (!format.declares_tools && !member(variables, "tools").empty()) {
    declare(variables["tools"], variables["messages"]);
    variables.erase("tools");
  }
  if (repair >= Repair::kPlainTurns)
    variables["messages"] = in_turns(variables["messages"], repair < Repair::kNoSystem);
}

}  // namespace moraine::text
