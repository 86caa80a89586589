#include "chat/conversation.h"

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <span>

namespace moraine::chat {
namespace {

using Json = nlohmann::ordered_json;

Json to_variable(const Tool& tool) {
  Json function{{"name", tool.name}, {"description", tool.description}, {"parameters", Json::parse(tool.parameters)}};
  return {{"type", "function"}, {"function", std::move(function)}};
}

Json to_variable(const ToolCall& call) {
  Json function{{"name", call.name}, {"arguments", Json::parse(call.arguments)}};
  return {{"id", call.id}, {"type", "function"}, {"function", std::move(function)}};
}

Json to_variable(std::span<const Message> messages) {
  constexpr std::array kRoles{"system", "user", "assistant", "tool"};
  std::map<std::string, std::string> tool_of_call;
  Json list = Json::array();
  for (const Message& message : messages) {
    Json entry{{"role", kRoles[static_cast<size_t>(message.role)]}, {"content", message.content}};
    if (!message.reasoning.empty()) entry["reasoning_content"] = message.reasoning;
    for (const ToolCall& call : message.calls) {
      entry["tool_calls"].push_back(to_variable(call));
      tool_of_call[call.id] = call.name;
    }
    if (message.role == Message::Role::kTool) {
      entry["tool_call_id"] = message.call_id;
      entry["name"] = tool_of_call[message.call_id];
    }
    list.push_back(std::move(entry));
  }
  return list;
}

}  // namespace

std::string image_note(std::string_view cause) { return "[An image was left out here. " + std::string(cause) + "]"; }

void merge_leading_system_messages(std::vector<Message>& messages) {
  const auto end =
      std::ranges::find_if(messages, [](const Message& one) { return one.role != Message::Role::kSystem; });
  if (end == messages.begin()) return;
  std::string& merged = messages.front().content;
  for (const Message& next : std::span(messages.begin() + 1, end)) {
    if (!merged.empty() && !next.content.empty()) merged += "\n\n";
    merged += next.content;
  }
  messages.erase(messages.begin() + 1, end);
}

Json template_variables(const Conversation& conversation) {
  Json variables = Json::parse(conversation.template_arguments);
  if (conversation.reasoning.enabled) variables.emplace("enable_thinking", *conversation.reasoning.enabled);
  if (!conversation.reasoning.effort.empty()) variables.emplace("reasoning_effort", conversation.reasoning.effort);
  for (const Tool& tool : conversation.tools) variables["tools"].push_back(to_variable(tool));
  variables["messages"] = to_variable(
      std::span(conversation.messages).first(conversation.messages.size() - (conversation.continues ? 1 : 0)));
  return variables;
}

}  // namespace moraine::chat
