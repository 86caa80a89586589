#include "server/dialects/choice_writer.h"
#include "server/dialects/custom_input.h"
#include "server/dialects/openai.h"
#include "server/dialects/reading.h"

namespace moraine::server {
namespace {

const char* type_of(const Part& call) { return call.is_custom ? "custom" : "function"; }
const char* key_of(const Part& call) { return call.is_custom ? "input" : "arguments"; }

class ChatWriter final : public openai::ChoiceWriter {
 public:
  using ChoiceWriter::ChoiceWriter;

 private:
  void open(const Part& part) override {
    if (part.kind == Part::Kind::kCall) send_choice(call_delta(call(part)));
  }

  void extend(const Part& part, const std::string& text, std::span<const Logprobs> scores) override {
    if (part.kind == Part::Kind::kCall) {
      send_choice(call_delta(JsonText::object({{type_of(part), JsonText::object({{key_of(part), text}})}})), scores);
    } else {
      const char* key = part.kind == Part::Kind::kContent ? "content" : "reasoning_content";
      send_choice(delta(JsonText::object({{key, text}})), scores);
    }
  }

  JsonText idle_choice() override { return delta(JsonText::object()); }

  JsonText whole_choice() const override {
    const std::string content = all_text(Part::Kind::kContent);
    const std::string reasoning = all_text(Part::Kind::kReasoning);
    JsonText message = JsonText::object(
        {{"role", "assistant"}, {"content", calls() > 0 ? JsonText::string_or_null(content) : JsonText(content)}});
    if (!reasoning.empty()) message.add("reasoning_content", reasoning);
    JsonText list = JsonText::array();
    for (const Part& part : parts()) {
      if (part.kind == Part::Kind::kCall) list.push(call(part));
    }
    if (calls() > 0) message.add("tool_calls", list);
    return JsonText::object({{"message", message}});
  }

  JsonText logprobs(std::span<const Logprobs> scores) const override {
    return JsonText::object({{"content", openai::logprob_list(scores)}, {"refusal", nullptr}});
  }

  JsonText call(const Part& part) const {
    return JsonText::object({{"id", id_of(part, index() == 0 ? "call" : fmt::format("call_{}", index()))},
                             {"type", type_of(part)},
                             {type_of(part), JsonText::object({{"name", part.name}, {key_of(part), part.text}})}});
  }

  JsonText call_delta(JsonText change) {
    return delta(JsonText::object({{"tool_calls", JsonText::array({change.add("index", calls() - 1)})}}));
  }

  /// The role waits for the first chunk that has a reason to be sent, which load testers take for the first token.
  JsonText delta(JsonText change) {
    if (!std::exchange(role_sent_, true)) change.add("role", "assistant");
    return JsonText::object({{"delta", change}});
  }

  bool role_sent_ = false;
};

ToolCall read_call(const Field& id, const Field& function) {
  return {.id = id.as_text(), .name = function["name"].as_text(), .arguments = read_arguments(function["arguments"])};
}

Message read_message(const Field& field, ContentReader& reader) {
  Message message{.role = openai::read_role(field["role"])};
  if (const std::string role = field["role"].as_text(); role == "tool" || role == "function") {
    message.role = Message::Role::kTool;
    message.call_id = field["tool_call_id"].as_text();
  }
  reader.add_content(message, field["content"]);
  if (message.role != Message::Role::kAssistant) return message;
  if (!field["audio"].is_blank()) append_text(message.content, omission_note("audio"));
  message.reasoning = read_text(field["reasoning_content"].otherwise(field["reasoning"]));
  if (!field["function_call"].is_blank()) message.calls.push_back(read_call(field["id"], field["function_call"]));
  for (const Field& call : field["tool_calls"].items()) {
    const Field custom = call["custom"];
    message.calls.push_back(read_call(call["id"], custom.otherwise(call["function"])));
    if (custom) message.calls.back().arguments = wrap_input(custom["input"].as_text());
  }
  return message;
}

/// The tools that a service runs itself are left out.
void read_tools(Conversation& chat, const Field& body) {
  for (const Field& tool : body["tools"].items()) {
    const std::string type = tool["type"].string_or("function");
    if (type == "function") add_tool(chat, read_tool(tool["function"], "parameters"), tool);
    if (type == "custom") add_tool(chat, openai::read_custom_tool(tool["custom"]), tool);
  }
  const Field choice = body["tool_choice"];
  if (choice.is_object()) {
    const std::string type = choice["type"].one_of({"function", "custom"});
    choose_tool(chat, ToolChoice::Mode::kNamed, choice[type]["name"].string(), choice);
  } else {
    choose_tool(chat, openai::read_tool_mode(choice), "", choice);
  }
  chat.tool_choice.parallel = body["parallel_tool_calls"].boolean_or(true);
}

Conversation read_chat(const Field& body, ContentReader reader) {
  Conversation chat{.reasoning = openai::read_reasoning(body["reasoning_effort"])};
  for (const Field& message : body["messages"].items()) chat.messages.push_back(read_message(message, reader));
  settle_messages(chat, body["messages"], reader);
  continue_final_answer(chat);
  read_tools(chat, body);
  read_template_options(chat, body);
  return chat;
}

class ChatCompletions final : public openai::Api {
 public:
  ParsedBody parse(const Field& body, const Stamp& stamp) const override {
    refuse_unsupported(body, {"audio", "functions", "function_call", "web_search_options"});
    for (const Field& modality : body["modalities"].items()) modality.one_of({"text"});

    ParsedBody parsed{openai::read_completion(body)};
    parsed.request.prompt = read_chat(body, ContentReader(stamp));
    parsed.request.logprobs = openai::read_chat_logprobs(body);
    read_choices(parsed, body["n"]);
    const openai::Envelope envelope({"chatcmpl", "chat.completion.chunk", "chat.completion"}, body, stamp);
    parsed.writer = openai::choices_writer(
        envelope, parsed, [&](size_t index) { return std::make_unique<ChatWriter>(envelope, parsed.request, index); });
    return parsed;
  }
};

}  // namespace

const Dialect& chat_completions() {
  static const ChatCompletions dialect;
  return dialect;
}

}  // namespace moraine::server
