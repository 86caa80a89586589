#include <algorithm>

#include "server/dialects/messages_writer.h"
#include "server/dialects/reading.h"

namespace moraine::server {
namespace {

/// Claude Code opens the system prompt with a line for Anthropic's accounts. It changes with each request, so no
/// prefix that held it could be reused.
std::string without_billing_header(std::string text) {
  if (text.starts_with("x-anthropic-billing-header:")) text.erase(0, std::min(text.find('\n'), text.size() - 1) + 1);
  return text;
}

void read_system(Conversation& chat, const Field& content) {
  std::string text;
  if (content.is_array()) {
    for (const Field& block : content.items()) append_text(text, without_billing_header(read_part(block)), "\n\n");
  } else {
    text = without_billing_header(read_text(content));
  }
  if (!text.empty()) chat.messages.push_back({.role = Message::Role::kSystem, .content = std::move(text)});
}

std::string type_of(const Field& block) { return block.is_object() ? block["type"].as_text() : ""; }

/// Results become messages of their own, ahead of what the user adds to them.
void read_user_blocks(Conversation& chat, const Field& content, ContentReader& reader) {
  std::optional<Message> own;
  for (const Field& block : content.items()) {
    if (type_of(block) != "tool_result") {
      reader.add_part(own ? *own : own.emplace(), block);
      continue;
    }
    Message result{.role = Message::Role::kTool, .call_id = block["tool_use_id"].as_text()};
    reader.add_content(result, block["content"]);
    if (constexpr std::string_view kError = "Error: "; !block["is_error"].is_blank()) {
      result.content.insert(0, kError);
      for (chat::PlacedImage& image : result.images) image.at += kError.size();
    }
    chat.messages.push_back(std::move(result));
  }
  if (own) chat.messages.push_back(std::move(*own));
}

void read_assistant_blocks(Message& turn, const Field& content) {
  for (const Field& block : content.items()) {
    const std::string type = type_of(block);
    if (type == "tool_use") {
      turn.calls.push_back(
          {.id = block["id"].as_text(), .name = block["name"].as_text(), .arguments = read_arguments(block["input"])});
    } else if (type == "thinking") {
      append_text(turn.reasoning, block["thinking"].as_text());
    } else if (type != "redacted_thinking") {
      append_text(turn.content, read_part(block));
    }
  }
}

void read_message(Conversation& chat, const Field& message, ContentReader& reader) {
  const std::string role = message["role"].as_text();
  const Field content = message["content"];
  if (role == "system") {
    read_system(chat, content);
  } else if (role != "assistant" && content.is_array()) {
    read_user_blocks(chat, content, reader);
  } else if (role != "assistant") {
    chat.messages.push_back({.content = read_text(content)});
  } else if (content.is_array()) {
    read_assistant_blocks(assistant_turn(chat), content);
  } else {
    append_text(assistant_turn(chat).content, read_text(content));
  }
}

/// Anthropic's own tools are left out. With nothing beside them the model could only make up their results.
void read_tools(Conversation& chat, const Field& tools) {
  for (const Field& tool : tools.items()) {
    if (tool["type"].string_or("custom") == "custom") add_tool(chat, read_tool(tool, "input_schema"), tool);
  }
  if (chat.tools.empty() && !tools.is_blank()) {
    tools.refuse("holds only tools that are built into Anthropic's service, which this server does not have");
  }
}

void read_tool_choice(Conversation& chat, const Field& choice) {
  if (!choice) return;
  const std::string type = choice["type"].one_of({"auto", "any", "tool", "none"});
  if (type == "any") choose_tool(chat, ToolChoice::Mode::kRequired, "", choice);
  if (type == "tool") choose_tool(chat, ToolChoice::Mode::kNamed, choice["name"].string(), choice);
  if (type == "none") choose_tool(chat, ToolChoice::Mode::kNone, "", choice);
  chat.tool_choice.parallel = !choice["disable_parallel_tool_use"].boolean_or(false);
}

/// In this API a model thinks only if it is asked to. With `between_tools` it does not.
Reasoning read_reasoning(const Field& body) {
  const Field thinking = body["thinking"];
  const std::string type =
      thinking ? thinking["type"].one_of({"enabled", "adaptive", "between_tools", "disabled"}) : "";
  return {.enabled = type == "enabled" || type == "adaptive",
          .effort = read_effort(body["output_config"]["effort"]),
          .budget = thinking["budget_tokens"].optional_integer(0)};
}

Conversation read_chat(const Field& body, ContentReader reader) {
  Conversation chat{.reasoning = read_reasoning(body)};
  if (body["messages"].is_blank()) body["messages"].refuse("must hold at least one message");
  read_system(chat, body["system"]);
  for (const Field& message : body["messages"].items()) read_message(chat, message, reader);
  settle_messages(chat, body["messages"], reader);
  continue_final_answer(chat);
  read_tools(chat, body["tools"]);
  read_tool_choice(chat, body["tool_choice"]);
  read_template_options(chat, body);
  return chat;
}

class Messages final : public Dialect {
 public:
  ParsedBody parse(const Field& body, const Stamp& stamp) const override {
    refuse_unsupported(body, {"container", "mcp_servers"});

    GenerationRequest request = read_generation(body);
    request.prompt = read_chat(body, ContentReader(stamp));
    request.max_tokens = read_token_limit(body["max_tokens"]);
    request.stop = read_stop(body["stop_sequences"]);
    if (const Field format = body["output_config"]["format"].otherwise(body["output_format"])) {
      format["type"].one_of({"json_schema"});
      request.schema = format["schema"].object_json();
    }
    auto writer = anthropic::messages_writer(stamp, request);
    return {std::move(request), std::move(writer)};
  }

  std::string error_body(const ApiError& error) const override {
    return JsonText::object({{"type", "error"}, {"error", anthropic::error_object(error)}}).text();
  }
};

}  // namespace

const Dialect& messages() {
  static const Messages dialect;
  return dialect;
}

std::string token_count_body(int tokens) { return JsonText::object({{"input_tokens", tokens}}).text(); }

}  // namespace moraine::server
