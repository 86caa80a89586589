#include <algorithm>
#include <deque>

#include "base/stopwatch.h"
#include "server/dialects/embedding_writer.h"
#include "server/dialects/ollama_writer.h"
#include "server/dialects/openai.h"
#include "server/dialects/reading.h"

namespace moraine::server {
namespace {

using ollama::Shape;

/// `keep_alive` is a number of seconds, or a duration such as `5m`. Only zero is obeyed.
bool asks_to_unload(const Field& body) {
  const std::string time = body["keep_alive"].as_text();
  return time.find('0') != std::string::npos && time.find_first_of("123456789") == std::string::npos;
}

Reasoning read_think(const Field& think) {
  if (think.is_string()) return openai::read_reasoning(think);
  return {.enabled = think ? std::optional(think.boolean()) : std::nullopt};
}

/// The options that size or place a model are the server's to choose, and are passed over.
GenerationRequest read_options(const Field& body) {
  const Field options = body["options"];
  GenerationRequest request = read_generation(options);
  if (const std::optional<int> limit = options["num_predict"].optional_integer(-2); limit > 0)
    request.max_tokens = limit;
  request.stop = read_stop(options["stop"]);
  request.logprobs = openai::read_chat_logprobs(body);
  request.stream = body["stream"].boolean_or(true);
  request.streams_calls = false;
  if (const Field format = body["format"]; format.is_object()) {
    request.schema = format.json();
    request.is_schema_strict = false;
  } else if (!format.is_blank()) {
    format.one_of({"json"});
    request.schema = R"({"type":"object"})";
  }
  return request;
}

/// Clients may leave out the ids of calls. A result then answers the earliest open call of its tool.
class MessageReader {
 public:
  explicit MessageReader(const Stamp& stamp) : content_(stamp) {}

  Message read(const Field& field, bool is_last) {
    Message message{.role = openai::read_role(field["role"])};
    if (field["role"].as_text() == "tool") {
      message.role = Message::Role::kTool;
      message.call_id = answered_call(field["tool_call_id"].as_text(), field["tool_name"].as_text());
    }
    content_.add_content(message, field["content"]);
    content_.add_images(message, field["images"], is_last && message.role == Message::Role::kUser);
    if (message.role != Message::Role::kAssistant) return message;
    message.reasoning = field["thinking"].as_text();
    open_.clear();
    for (const Field& call : field["tool_calls"].items()) {
      const std::string id = call["id"].is_blank() ? fmt::format("call_{}", ++unnamed_) : call["id"].as_text();
      const std::string name = call["function"]["name"].as_text();
      message.calls.push_back({id, name, read_arguments(call["function"]["arguments"])});
      open_.push_back({id, name});
    }
    return message;
  }

 private:
  std::string answered_call(const std::string& id, const std::string& tool) {
    auto call = std::ranges::find(open_, id, &ToolCall::id);
    if (call == open_.end()) call = std::ranges::find(open_, tool, &ToolCall::name);
    if (call == open_.end()) call = open_.begin();
    if (call == open_.end()) return id;
    std::string found = std::move(call->id);
    open_.erase(call);
    return found;
  }

  ContentReader content_;
  std::deque<ToolCall> open_;
  int unnamed_ = 0;
};

std::optional<Prompt> read_ollama_chat(const Field& body, const Stamp& stamp) {
  const std::vector<Field> messages = body["messages"].items();
  if (messages.empty()) return std::nullopt;
  Conversation chat{.reasoning = read_think(body["think"])};
  MessageReader reader(stamp);
  for (const Field& message : messages) chat.messages.push_back(reader.read(message, &message == &messages.back()));
  merge_leading_system_messages(chat.messages);
  continue_final_answer(chat);
  for (const Field& tool : body["tools"].items()) add_tool(chat, read_tool(tool["function"], "parameters"), tool);
  return chat;
}

std::optional<Prompt> read_ollama_prompt(const Field& body, const Stamp& stamp) {
  refuse_unsupported(body, {"template", "context"});
  Message question{.content = body["prompt"].string_or("")};
  ContentReader(stamp).add_images(question, body["images"], true);
  const bool is_infill = !body["suffix"].is_blank(), is_raw = body["raw"].boolean_or(false);
  if (!question.images.empty() && (is_infill || is_raw))
    body["images"].refuse("need the chat template, which 'raw' and 'suffix' leave out");
  if (is_infill) return Infill{std::move(question.content), body["suffix"].string()};
  if (question.content.empty() && question.images.empty()) return std::nullopt;
  if (is_raw) return std::move(question.content);
  Conversation chat{.reasoning = read_think(body["think"])};
  if (!body["system"].is_blank()) chat.messages.push_back({Message::Role::kSystem, body["system"].string()});
  chat.messages.push_back(std::move(question));
  return chat;
}

/// A request without a prompt only loads or unloads its model.
ParsedBody with_prompt(GenerationRequest request, std::optional<Prompt> prompt, const Field& body) {
  request.stream = request.stream && prompt;
  const int choices = prompt ? 1 : 0;
  if (prompt) request.prompt = std::move(*prompt);
  return {.request = std::move(request), .choices = choices, .unloads = asks_to_unload(body)};
}

std::optional<Prompt> read_inputs(const Field& input, const Field& body) {
  if (input.is_blank()) return std::nullopt;
  EmbeddingInputs inputs{read_raw_prompts(input, kMaxEmbeddingInputs), body["dimensions"].optional_integer(0),
                         body["truncate"].boolean_or(true)};
  if (inputs.dimensions == 0) inputs.dimensions.reset();
  return inputs;
}

template <Shape kShape>
ParsedBody parse_answer(const Field& body, const Stamp& stamp) {
  ParsedBody parsed =
      with_prompt(read_options(body),
                  kShape == Shape::kChat ? read_ollama_chat(body, stamp) : read_ollama_prompt(body, stamp), body);
  parsed.writer = ollama::answer_writer(kShape, parsed, stamp);
  return parsed;
}

ParsedBody parse_embed(const Field& body, const Stamp& stamp) {
  ParsedBody parsed = with_prompt({}, read_inputs(body["input"], body), body);
  parsed.writer = std::make_unique<EmbeddingWriter>(
      [model = stamp.model, age = Stopwatch()](std::span<const Embedded> vectors, const Ended& ended) {
        JsonText list = JsonText::array();
        for (const Embedded& vector : vectors) list.push(numbers_of(vector));
        return JsonText::object({{"model", model},
                                 {"total_duration", ollama::nanoseconds(age.seconds())},
                                 {"prompt_eval_count", ended.prompt_tokens}})
            .add("embeddings", list);
      });
  return parsed;
}

ParsedBody parse_embeddings(const Field& body, const Stamp& /*stamp*/) {
  if (body["prompt"].is_array()) body["prompt"].refuse("must be a string; /api/embed takes several");
  ParsedBody parsed = with_prompt({}, read_inputs(body["prompt"], body), body);
  parsed.writer = std::make_unique<EmbeddingWriter>([](std::span<const Embedded> vectors, const Ended& /*ended*/) {
    return JsonText::object({{"embedding", numbers_of(vectors.empty() ? Embedded() : vectors[0])}});
  });
  return parsed;
}

class OllamaApi final : public Dialect {
 public:
  using Parse = ParsedBody (*)(const Field& body, const Stamp& stamp);

  explicit OllamaApi(Parse function) : parse_(function) {}

  ParsedBody parse(const Field& body, const Stamp& stamp) const override { return parse_(body, stamp); }
  std::string error_body(const ApiError& error) const override { return ollama::error_object(error).text(); }
  std::string_view stream_type() const override { return "application/x-ndjson"; }

 private:
  Parse parse_;
};

template <OllamaApi::Parse kParse>
const Dialect& ollama_api() {
  static const OllamaApi dialect(kParse);
  return dialect;
}

}  // namespace

const Dialect& ollama_chat() { return ollama_api<parse_answer<Shape::kChat>>(); }
const Dialect& ollama_generate() { return ollama_api<parse_answer<Shape::kGenerate>>(); }
const Dialect& ollama_embed() { return ollama_api<parse_embed>(); }
const Dialect& ollama_embeddings() { return ollama_api<parse_embeddings>(); }

}  // namespace moraine::server
