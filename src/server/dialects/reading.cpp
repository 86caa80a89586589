#include "server/dialects/reading.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <limits>

#include "server/dialects/json_text.h"

namespace moraine::server {
namespace {

constexpr float kHuge = 1e6F;
constexpr float kTiny = 1e-6F;
constexpr int kMaxAnswers = 128;
constexpr size_t kMaxStopStrings = 64;
constexpr size_t kMaxStopBytes = 1024;
constexpr size_t kMaxTools = 1024;
constexpr size_t kMaxToolNameBytes = 256;

SamplingChoices read_sampling(const Field& body) {
  SamplingChoices sampling{
      .temperature = body["temperature"].optional_number(0, kHuge),
      .top_p = body["top_p"].optional_number(0, 1),
      .min_p = body["min_p"].optional_number(0, 1),
      .top_k = body["top_k"].optional_integer(-1),
      .penalty_window = body["repeat_last_n"].optional_integer(-1),
      .repeat_penalty = body["repeat_penalty"].otherwise(body["repetition_penalty"]).optional_number(kTiny, kHuge),
      .presence_penalty = body["presence_penalty"].optional_number(-kHuge, kHuge),
      .frequency_penalty = body["frequency_penalty"].optional_number(-kHuge, kHuge),
  };
  if (sampling.top_k == -1) sampling.top_k = 0;
  if (const Field field = body["seed"]) {
    const int64_t seed = field.integer(std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max());
    if (seed != -1) sampling.seed = static_cast<uint64_t>(seed);
  }
  return sampling;
}

/// Samplers that Moraine lacks. Clients send them at the value that turns them off, which is accepted.
void refuse_unless_neutral(const Field& body, std::initializer_list<std::string_view> own) {
  constexpr std::pair<std::string_view, float> kNeutral[] = {
      {"n", 1},         {"best_of", 1},         {"n_probs", 0},        {"mirostat", 0},
      {"typical_p", 1}, {"xtc_probability", 0}, {"dry_multiplier", 0}, {"dynatemp_range", 0}};
  for (const auto& [name, neutral] : kNeutral) {
    if (std::ranges::count(own, name) == 0 && body[name].optional_number(-kHuge, kHuge).value_or(neutral) != neutral) {
      body[name].refuse(worded("is not supported with any value but {}", neutral));
    }
  }
}

float read_bias(const Field& bias) {
  if (bias.is_boolean() && !bias.boolean()) return -std::numeric_limits<float>::infinity();
  return bias.number(-kHuge, kHuge);
}

/// OpenAI's object, or llama-server's list of pairs.
std::vector<std::pair<text::Token, float>> read_logit_bias(const Field& field) {
  std::vector<std::pair<text::Token, float>> biases;
  if (field.is_array()) {
    for (const Field& entry : field.items()) {
      const std::vector<Field> pair = entry.items();
      if (pair.size() != 2) entry.refuse("must be a token id and a bias");
      biases.emplace_back(pair[0].integer(0), read_bias(pair[1]));
    }
    return biases;
  }
  for (const auto& [key, bias] : field.members()) {
    text::Token token = -1;
    const char* end = key.data() + key.size();
    if (std::from_chars(key.data(), end, token).ptr != end || token < 0) bias.refuse("is not a token id");
    biases.emplace_back(token, read_bias(bias));
  }
  return biases;
}

RawPrompt read_raw_prompt(const Field& prompt) {
  if (!prompt.is_array()) return prompt.string();
  if (prompt.is_blank()) prompt.refuse("must not be empty");
  std::vector<text::Token> tokens;
  for (const Field& item : prompt.items()) tokens.push_back(static_cast<text::Token>(item.integer(0)));
  return tokens;
}

bool has_tool(const Conversation& chat, const std::string& name) {
  return std::ranges::find(chat.tools, name, &Tool::name) != chat.tools.end();
}

}  // namespace

GenerationRequest read_generation(const Field& body, std::initializer_list<std::string_view> own) {
  refuse_unless_neutral(body, own);
  refuse_unsupported(body, {"grammar", "lora"});
  return {.sampling = read_sampling(body),
          .logit_bias = read_logit_bias(body["logit_bias"]),
          .ignore_eos = body["ignore_eos"].boolean_or(false),
          .reuse_prefix = body["cache_prompt"].boolean_or(true),
          .stream = body["stream"].boolean_or(false)};
}

std::vector<RawPrompt> read_raw_prompts(const Field& field, size_t most) {
  const std::vector<Field> items = field.is_array() ? field.items() : std::vector<Field>();
  if (items.empty() || !(items[0].is_string() || items[0].is_array())) return {read_raw_prompt(field)};
  if (items.size() > most) field.refuse(worded("has more than {} entries; divide them among several requests", most));
  std::vector<RawPrompt> prompts(items.size());
  std::ranges::transform(items, prompts.begin(), read_raw_prompt);
  return prompts;
}

void read_prompts(ParsedBody& parsed, const Field& prompts) {
  std::vector<Prompt>& all = parsed.further_prompts;
  for (RawPrompt& prompt : read_raw_prompts(prompts, kMaxAnswers))
    std::visit([&](auto& raw) { all.emplace_back(std::move(raw)); }, prompt);
  parsed.request.prompt = std::move(all.front());
  all.erase(all.begin());
}

void read_choices(ParsedBody& parsed, const Field& count) {
  parsed.choices = count.optional_integer(1, kMaxAnswers).value_or(1);
  if (parsed.answers() > kMaxAnswers)
    count.refuse(worded("asks for more than {} answers to all prompts together", kMaxAnswers));
}

std::optional<int> read_token_limit(const Field& limit) {
  const std::optional<int> tokens = limit.optional_integer(-1);
  return tokens == -1 ? std::nullopt : tokens;
}

std::vector<std::string> read_stop(const Field& stop) {
  std::vector<std::string> strings;
  for (const Field& item : stop.is_string() ? std::vector{stop} : stop.items()) {
    std::string string = item.string();
    if (string.size() > kMaxStopBytes) item.refuse(worded("is longer than {} bytes", kMaxStopBytes));
    if (!string.empty()) strings.push_back(std::move(string));
  }
  if (strings.size() > kMaxStopStrings) stop.refuse(worded("holds more than {} strings", kMaxStopStrings));
  return strings;
}

void refuse_unsupported(const Field& body, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (!body[name].is_blank()) body[name].refuse("is not supported by this server; leave it out");
  }
}

Message& assistant_turn(Conversation& chat) {
  if (chat.messages.empty() || chat.messages.back().role != Message::Role::kAssistant) {
    chat.messages.push_back({.role = Message::Role::kAssistant});
  }
  return chat.messages.back();
}

std::string read_arguments(const Field& arguments) {
  return arguments.is_object() ? arguments.json() : arguments_object(arguments.as_text());
}

std::string arguments_object(const std::string& text) {
  if (text.empty()) return "{}";
  // A call that a limit cut short comes back with every later turn.
  const std::optional<Document> parsed = Document::try_parse(text);
  return parsed ? parsed->root().json() : JsonText::object({{"arguments", text}}).text();
}

void settle_messages(Conversation& chat, const Field& origin, const ContentReader& reader) {
  auto& messages = chat.messages;
  if (origin.is_array() && !origin.is_blank()) reader.check_newest_message(chat, origin);
  if (messages.empty()) origin.refuse("must hold at least one message");
  merge_leading_system_messages(messages);
}

void continue_final_answer(Conversation& chat) {
  Message& last = chat.messages.back();
  chat.continues = chat.messages.size() > 1 && last.role == Message::Role::kAssistant && last.calls.empty();
  if (chat.continues) last.reasoning.clear();
}

std::string read_tool_name(const Field& name) {
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:/";
  std::string text = name.string();
  if (text.empty() || text.size() > kMaxToolNameBytes || text.find_first_not_of(kAllowed) != std::string::npos) {
    name.refuse(worded("must be 1 to {} letters, digits or characters of '_-.:/'", kMaxToolNameBytes));
  }
  return text;
}

Tool read_tool(const Field& declaration, std::string_view schema_key) {
  const Field schema = declaration[schema_key];
  return {.name = read_tool_name(declaration["name"]),
          .description = declaration["description"].string_or(""),
          .parameters = schema ? schema.object_json() : R"({"type":"object","properties":{}})",
          .strict = declaration["strict"].boolean_or(false)};
}

void add_tool(Conversation& chat, Tool tool, const Field& declaration) {
  if (chat.tools.size() == kMaxTools) declaration.refuse(worded("is past the limit of {} tools", kMaxTools));
  if (has_tool(chat, tool.name)) declaration.refuse(worded("is a second tool named '{}'", tool.name));
  chat.tools.push_back(std::move(tool));
}

void choose_tool(Conversation& chat, ToolChoice::Mode mode, const std::string& name, const Field& choice) {
  if (mode == ToolChoice::Mode::kRequired && chat.tools.empty()) {
    choice.refuse("demands a call, but 'tools' holds nothing that the model can call");
  }
  if (mode == ToolChoice::Mode::kNamed && !has_tool(chat, name)) {
    choice.refuse(worded("names '{:.64}', which is not in 'tools'", name));
  }
  chat.tool_choice.mode = mode;
  chat.tool_choice.name = name;
}

std::string read_effort(const Field& effort) {
  if (!effort) return "";
  std::string level = effort.one_of({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  if (level == "none") return "";
  if (level == "minimal") return "low";
  return level;
}

void read_template_options(Conversation& chat, const Field& body) {
  const std::optional<int> budget = body["thinking_budget_tokens"].optional_integer(-1);
  if (budget) chat.reasoning.budget = budget == -1 ? std::nullopt : budget;

  const Field arguments = body["chat_template_kwargs"];
  if (!arguments) return;
  for (const auto& [name, value] : arguments.members()) {
    if (name == "messages" || name == "tools" || name == "add_generation_prompt") value.refuse("is set by the server");
  }
  if (const Field thinks = arguments["enable_thinking"]) chat.reasoning.enabled = thinks.boolean();
  chat.template_arguments = arguments.json();
}

}  // namespace moraine::server
