#include "server/pipeline.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "base/units.h"
#include "server/dialects/api_error.h"
#include "server/steering.h"

namespace moraine::server {
namespace {

/// A client shortens its conversation by how far that exceeds the context, so tokens are counted so far beyond it.
constexpr size_t kCountedExcess = 1 << 20;
constexpr uint64_t kBytesPerToken = 2 * sizeof(text::Token);  ///< A job has its prompt, and a history that starts so.

/// Refuses a text that is costly to lay out and count, if no tokenisation could make it fit.
void refuse_hopeless(const Request& request, const text::Tokenizer& tokenizer, int context) {
  std::vector<std::string_view> texts;
  if (const auto* raw = std::get_if<std::string>(&request.prompt)) texts.push_back(*raw);
  if (const auto* chat = std::get_if<Chat>(&request.prompt)) {
    // Templates drop parts of what the assistant wrote.
    for (const Message& message : chat->messages) {
      if (message.role != Message::Role::kAssistant) texts.push_back(message.content);
    }
  }
  size_t bytes = 0;
  for (const std::string_view text : texts) bytes += text.size();
  if (bytes < 2 * kMiB) return;
  size_t tokens = 0;
  for (const std::string_view text : texts) tokens += tokenizer.least_tokens(text);
  check_room(tokens, context);
}

void check_bias(const Request& request, int vocabulary) {
  if (std::ssize(request.logit_bias) < vocabulary) return;
  std::vector<bool> is_banned(vocabulary);
  for (const auto& [token, amount] : request.logit_bias) {
    if (token < vocabulary && std::isinf(amount)) is_banned[token] = true;
  }
  if (std::ranges::count(is_banned, false) > 0) return;
  throw ApiError(ApiError::Kind::kInvalid, "'logit_bias' forbids every token.", "logit_bias");
}

engine::Sampling sampling_for(const SamplingChoices& chosen, const Defaults& defaults) {
  const engine::Sampling& usual = defaults.sampling;
  return {.penalty_window = chosen.penalty_window.value_or(usual.penalty_window),
          .repeat_penalty = chosen.repeat_penalty.value_or(usual.repeat_penalty),
          .presence_penalty = chosen.presence_penalty.value_or(usual.presence_penalty),
          .frequency_penalty = chosen.frequency_penalty.value_or(usual.frequency_penalty),
          .top_k = chosen.top_k.value_or(usual.top_k),
          .top_p = chosen.top_p.value_or(usual.top_p),
          .min_p = chosen.min_p.value_or(usual.min_p),
          .temperature = chosen.temperature.value_or(usual.temperature),
          .seed = chosen.seed.value_or(defaults.keeps_seed ? usual.seed : std::random_device()())};
}

/// Tools that may not be called stay in the prompt, so that a change of choice keeps the cached prefix.
void note_tools(const Chat& chat, text::ReplyRules& rules) {
  using Mode = ToolChoice::Mode;
  const ToolChoice& choice = chat.tool_choice;
  for (const Tool& tool : chat.tools) {
    if (choice.mode == Mode::kNone || (choice.mode == Mode::kNamed && tool.name != choice.name)) continue;
    rules.tools.push_back({tool.name, tool.parameters, tool.strict});
  }
  rules.requires_call = choice.mode == Mode::kRequired || choice.mode == Mode::kNamed;
  rules.allows_parallel_calls = choice.parallel;
}

}  // namespace

Pipeline::Pipeline(text::Tokenizer tokenizer, std::optional<std::string> chat_template, const Defaults& defaults)
    : tokenizer_(std::move(tokenizer)), source_(std::move(chat_template)), defaults_(defaults) {
  if (source_) {
    renderer_.emplace(*source_, tokenizer_);
    markup_ = text::markup_tokens(renderer_->format(), tokenizer_);
  }
  index_ = std::make_shared<text::TokenIndex>(tokenizer_, markup_);
}

Pipeline::Job Pipeline::start(Request request, ModelHost& host) const {
  std::optional<int> budget;
  const Chat* const chat = std::get_if<Chat>(&request.prompt);
  if (chat != nullptr) {
    budget = chat->reasoning.budget ? chat->reasoning.budget : defaults_.thinking_budget;
    if (chat->continues && request.schema) fail("An answer that is continued cannot be held to a schema.");
  }
  text::ReplyRules rules{.streams_calls = request.stream,
                         .schema = request.schema,
                         .is_schema_strict = request.is_schema_strict,
                         .stops = request.stop};
  engine::Task task = task_for(request);
  const int context = host.status().context;  // Unknown until the model is loaded.
  if (context > 0) refuse_hopeless(request, tokenizer_, context);
  task.prompt = encode(request, rules, context > 0 ? context + kCountedExcess : SIZE_MAX);
  if (context > 0) check_room(task.prompt.size(), context);
  if (!rules.tools.empty()) task.call_opener = text::call_opener(rules.format, tokenizer_);

  const bool scores = request.logprobs.has_value();
  auto decoder = chat != nullptr ? std::make_shared<Decoder>(tokenizer_, rules, markup_, scores)
                                 : std::make_shared<Decoder>(tokenizer_, request.stop, scores);
  std::optional<text::Constraint> constraint;
  if (text::needs_constraint(rules)) {
    if (request.ignore_eos) fail("ignore_eos cannot be combined with a schema, a strict tool or a required call.");
    constraint.emplace(index_, rules);
  }
  const uint64_t bytes = kBytesPerToken * task.prompt.size() + (constraint ? constraint->bytes() : 0);
  if (constraint || budget) task.guide = std::make_shared<Steering>(std::move(constraint), budget, decoder);
  return {std::make_unique<Generation>(host, std::move(task), std::move(decoder), request.stream), bytes};
}

std::vector<text::Token> Pipeline::encode(Request request) const {
  text::ReplyRules rules;
  return encode(request, rules, SIZE_MAX);
}

std::string Pipeline::render(Chat chat) const {
  text::ReplyRules rules;
  return std::string(render(std::move(chat), rules).view());
}

std::vector<text::Token> Pipeline::encode(Request& request, text::ReplyRules& rules, size_t limit) const {
  if (auto* chat = std::get_if<Chat>(&request.prompt)) return tokenizer_.encode(render(std::move(*chat), rules), limit);
  if (const auto* raw = std::get_if<std::string>(&request.prompt)) {
    return tokenizer_.encode_prompt(*raw, text::Special::kAll, limit);
  }
  return std::move(std::get<std::vector<text::Token>>(request.prompt));
}

text::MarkedText Pipeline::render(Chat chat, text::ReplyRules& rules) const {
  if (!renderer_) fail("The model has no chat template. Use /v1/completions, or give the server --chat-template.");
  rules.format = renderer_->format();
  note_tools(chat, rules);
  std::optional<std::string> begun;
  if (chat.continues) {
    begun = chat.messages.back().content;
    chat.reasoning.enabled = false;
  }
  text::MarkedText prompt = renderer_->render(std::move(chat));
  rules.opening = text::opening_after(prompt.view());
  if (begun) {
    if (rules.opening == text::Opening::kReasoning) prompt.append(text::ReplyParser(rules).end_of_reasoning());
    prompt.append(*begun, text::Special::kTags);
    rules.opening = text::Opening::kAnswer;
  }
  return prompt;
}

engine::Task Pipeline::task_for(const Request& request) const {
  engine::Task task{.max_tokens = request.max_tokens,
                    .sampling = sampling_for(request.sampling, defaults_),
                    .top_logprobs = request.logprobs};
  engine::check(task.sampling);
  check_bias(request, tokenizer_.size());
  task.reuse_prefix = request.reuse_prefix;
  for (const auto& [token, amount] : request.logit_bias) task.logit_bias.push_back({token, amount});
  if (!request.ignore_eos) {
    task.is_end = [words = tokenizer_](text::Token token) {
      return token < words.size() && words.ends_generation(token);
    };
  }
  return task;
}

}  // namespace moraine::server
