#include "server/dialects/custom_input.h"
#include "server/dialects/openai.h"
#include "server/dialects/reading.h"
#include "server/dialects/responses_writer.h"

namespace moraine::server {
namespace {

/// The name by which the model knows a tool.
std::string flat_name(const std::string& space, const std::string& name) {
  if (space.empty()) return name;
  return fmt::format("{}{}{}", space, space.ends_with("__") ? "" : "__", name);
}

std::string read_flat_name(const Field& call) { return flat_name(call["namespace"].as_text(), call["name"].as_text()); }

/// Puts a conversation together from a list of items, in which a turn's thought, text and calls stand apart.
class ChatReader {
 public:
  ChatReader(const Field& body, const Stamp& stamp)
      : chat{.reasoning = openai::read_reasoning(body["reasoning"]["effort"])}, content_(stamp) {
    read_tools(body["tools"], "");
    read_input(body);
    read_tool_choice(body["tool_choice"]);
    chat.tool_choice.parallel = body["parallel_tool_calls"].boolean_or(true);
    read_template_options(chat, body);
  }

  Conversation chat;
  openai::DeclaredTools declared;

 private:
  /// The tools that OpenAI runs itself, such as `web_search`, are left out: agents offer them whatever the server.
  void read_tools(const Field& list, const std::string& space) {
    for (const Field& declaration : list.items()) {
      const std::string type = declaration["type"].string();
      if (type == "namespace") read_tools(declaration["tools"], read_tool_name(declaration["name"]));
      if (type != "function" && type != "custom") continue;
      Tool tool = type == "custom" ? openai::read_custom_tool(declaration) : read_tool(declaration, "parameters");
      const std::string name = flat_name(space, tool.name);
      declared[name] = {.name = std::exchange(tool.name, name), .space = space};
      // The history may declare a tool again.
      if (is_in_history_) std::erase_if(chat.tools, [&](const Tool& other) { return other.name == name; });
      add_tool(chat, std::move(tool), declaration);
    }
  }

  void read_tool_choice(const Field& choice) {
    if (choice.is_object()) {
      choice["type"].one_of({"function", "custom"});
      choose_tool(chat, ToolChoice::Mode::kNamed, read_flat_name(choice), choice);
    } else {
      choose_tool(chat, openai::read_tool_mode(choice), "", choice);
    }
  }

  void read_input(const Field& body) {
    const std::string instructions = body["instructions"].string_or("");
    if (!instructions.empty()) chat.messages.push_back({.role = Message::Role::kSystem, .content = instructions});
    const Field input = body["input"];
    is_in_history_ = true;
    if (input.is_string()) {
      chat.messages.push_back({.content = input.string()});
    } else {
      for (const Field& item : input.items()) read_item(item);
    }
    settle_messages(chat, input, content_);
  }

  void read_item(const Field& item) {
    const std::string type = item["type"] ? item["type"].as_text() : "message";
    if (type == "message") {
      add_message({.role = openai::read_role(item["role"])}, item["content"]);
    } else if (type == "reasoning") {
      const std::string thought = read_text(item["content"].is_blank() ? item["summary"] : item["content"]);
      if (!thought.empty()) append_text(assistant_turn(chat).reasoning, thought);
    } else if (type == "function_call") {
      add_call(item, read_arguments(item["arguments"]));
    } else if (type == "custom_tool_call") {
      add_call(item, wrap_input(item["input"].as_text()));
    } else if (type == "function_call_output" || type == "custom_tool_call_output") {
      add_message({.role = Message::Role::kTool, .call_id = item["call_id"].as_text()}, item["output"]);
    } else if (type == "additional_tools") {
      read_tools(item["tools"], "");
    } else if (type != "web_search_call") {  // That one records a search elsewhere, without its results.
      // As the user's turn, so that the model is not taught to write such notes.
      if (item["output"]) return add_message({}, item["output"]);
      chat.messages.push_back({.content = omission_note(type)});
    }
  }

  void add_message(Message message, const Field& content) {
    if (message.role == Message::Role::kAssistant) return append_text(assistant_turn(chat).content, read_text(content));
    content_.add_content(chat.messages.emplace_back(std::move(message)), content);
  }

  void add_call(const Field& item, std::string arguments) {
    assistant_turn(chat).calls.push_back(
        {.id = item["call_id"].as_text(), .name = read_flat_name(item), .arguments = std::move(arguments)});
  }

  ContentReader content_;
  bool is_in_history_ = false;
};

std::optional<int> read_logprobs(const Field& body) {
  const int alternatives = body["top_logprobs"].optional_integer(0, kMaxAlternatives).value_or(0);
  bool wanted = alternatives > 0;
  for (const Field& extra : body["include"].items()) wanted |= extra.string() == "message.output_text.logprobs";
  return wanted ? std::optional(alternatives) : std::nullopt;
}

JsonText repeated_settings(const Field& body) {
  constexpr std::pair<std::string_view, const char*> kDefaults[] = {{"instructions", "null"},
                                                                    {"max_output_tokens", "null"},
                                                                    {"metadata", "{}"},
                                                                    {"parallel_tool_calls", "true"},
                                                                    {"reasoning", "null"},
                                                                    {"temperature", "null"},
                                                                    {"text", R"({"format":{"type":"text"}})"},
                                                                    {"tool_choice", R"("auto")"},
                                                                    {"tools", "[]"},
                                                                    {"top_p", "null"}};
  JsonText settings = JsonText::object({{"store", false}});
  for (const auto& [name, absent] : kDefaults) {
    settings.add(name, JsonText::verbatim(body[name] ? body[name].json() : absent));
  }
  return settings;
}

class Responses final : public openai::Api {
 public:
  ParsedBody parse(const Field& body, const Stamp& stamp) const override {
    for (const std::string_view name : {"previous_response_id", "conversation", "prompt"}) {
      if (!body[name].is_blank()) body[name].refuse("is not supported, as nothing is stored; send the whole 'input'");
    }
    refuse_unsupported(body, {"background"});

    GenerationRequest request = read_generation(body);
    ChatReader reader(body, stamp);
    request.prompt = std::move(reader.chat);
    request.max_tokens = read_token_limit(body["max_output_tokens"]);
    openai::read_format(request, body["text"]["format"], body["text"]["format"]);
    request.logprobs = read_logprobs(body);
    auto writer = openai::responses_writer(stamp, request, repeated_settings(body), std::move(reader.declared));
    return {std::move(request), std::move(writer)};
  }
};

}  // namespace

const Dialect& responses() {
  static const Responses dialect;
  return dialect;
}

}  // namespace moraine::server
