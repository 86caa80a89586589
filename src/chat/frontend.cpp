#include "chat/frontend.h"

#include <algorithm>
#include <utility>

#include "chat/embedding.h"
#include "chat/infill.h"
#include "chat/refusal.h"
#include "chat/steering.h"
#include "image/picture.h"

namespace moraine::chat {
namespace {

constexpr uint64_t kBytesPerToken = 2 * sizeof(text::Token);  ///< A job holds its prompt, and a copy in its history.
constexpr uint64_t kBytesPerValue = 48;  ///< Of an embedding: a float, its digits, and the copies that sending makes.

/// Tools that may not be called stay in the prompt, so that a change of choice keeps the cached prefix.
void note_tools(const Conversation& conversation, text::ReplyRules& rules) {
  using Mode = ToolChoice::Mode;
  const ToolChoice& choice = conversation.tool_choice;
  for (const Tool& tool : conversation.tools) {
    if (choice.mode == Mode::kNone || (choice.mode == Mode::kNamed && tool.name != choice.name)) continue;
    rules.tools.push_back({tool.name, tool.parameters, tool.strict});
  }
  rules.requires_call = choice.mode == Mode::kRequired || choice.mode == Mode::kNamed;
  rules.allows_parallel_calls = choice.parallel;
}

/// After the middle of a file, a model goes on with the next file, or with padding. Either ends a completion too.
std::function<bool(text::Token)> ends_of(const EncodedPrompt& prompt, const text::Tokenizer& tokenizer) {
  const bool is_infill = !prompt.is_conversation && std::ranges::count(prompt.tokens, tokenizer.infill().middle) > 0;
  return [tokenizer, is_infill](text::Token token) {
    return tokenizer.ends_generation(token) || (is_infill && tokenizer.infill().contains(token));
  };
}

}  // namespace

engine::Task task_for(const GenerationRequest& request, const Defaults& defaults) {
  engine::Task task{.max_tokens = request.max_tokens ? request.max_tokens : defaults.max_tokens,
                    .sampling = resolve_sampling(request.sampling, defaults.sampling),
                    .top_logprobs = request.logprobs,
                    .reuse_prefix = request.reuse_prefix};
  engine::check(task.sampling);
  for (const auto& [token, amount] : request.logit_bias) task.logit_bias.push_back({token, amount});
  return task;
}

Frontend::Frontend(text::Tokenizer tokenizer, std::optional<std::string> chat_template, const Defaults& defaults,
                   int embedding_width, std::shared_ptr<const engine::ImageTokens> image_tokens)
    : tokenizer_(std::move(tokenizer)),
      source_(std::move(chat_template)),
      defaults_(defaults),
      embedding_width_(embedding_width) {
  if (image_tokens) images_.emplace(std::move(image_tokens));
}

PreparedRequest Frontend::prepare(GenerationRequest request) const {
  EncodedPrompt prompt = encode(std::move(request.prompt));
  return prepare(request, std::move(prompt));
}

EncodedPrompt Frontend::encode(Prompt prompt, size_t token_limit) const {
  const auto* inputs = std::get_if<EmbeddingInputs>(&prompt);
  with_own_reasons([&] { engine::check_purpose(embedding_width_ > 0, inputs != nullptr); });
  if (inputs != nullptr) return encode_inputs(*inputs, tokenizer_, embedding_width_, token_limit);
  if (const auto* infill = std::get_if<Infill>(&prompt)) return encode_infill(*infill, tokenizer_);
  if (auto* tokens = std::get_if<std::vector<text::Token>>(&prompt)) return {std::move(*tokens)};
  if (const auto* raw = std::get_if<std::string>(&prompt))
    return {tokenizer_.encode_prompt(*raw, text::Special::kAll, token_limit)};

  auto& conversation = std::get<Conversation>(prompt);
  const std::optional<int> budget = conversation.reasoning.budget;
  EncodedPrompt encoded{.is_conversation = true,
                        .continues_answer = conversation.continues,
                        .thinking_budget = budget ? budget : defaults_.thinking_budget};
  tokenise(render(std::move(conversation), encoded.rules), token_limit, encoded);
  return encoded;
}

void Frontend::tokenise(const RenderedPrompt& prompt, size_t token_limit, EncodedPrompt& encoded) const {
  std::vector<text::Token>& tokens = encoded.tokens;
  const auto add = [&](const std::vector<text::Token>& more) { tokens.insert(tokens.end(), more.begin(), more.end()); };
  size_t done = 0;
  for (const auto& [at, image] : prompt.images) {
    const engine::ImageTokens& layout = images()->tokens();
    add(tokenizer_.encode(prompt.text.substr(done, at - done), token_limit));
    encoded.images.push_back({image, static_cast<int>(tokens.size())});
    add(layout.expand(image->width(), image->height()));
    if (tokens.size() >= token_limit) return;
    done = at + layout.placeholder().size();
  }
  add(done == 0 ? tokenizer_.encode(prompt.text, token_limit)
                : tokenizer_.encode(prompt.text.substr(done), token_limit));
}

bool Frontend::fit(EncodedPrompt& prompt, int context) const {
  return drop_snippets(prompt, context) || truncate_inputs(prompt, tokenizer_, context);
}

PreparedRequest Frontend::prepare(const GenerationRequest& request, EncodedPrompt prompt, int choice) const {
  if (prompt.continues_answer && request.schema)
    throw Refusal("An answer that is continued cannot be held to a schema.");
  text::ReplyRules& rules = prompt.rules;
  rules.streams_calls = request.stream && request.streams_calls;
  rules.schema = request.schema;
  rules.is_schema_strict = request.is_schema_strict;
  rules.stops = request.stop;

  engine::Task task = task_for(request, defaults_);
  task.sampling.seed += choice;
  if (!request.ignore_eos) task.is_end = ends_of(prompt, tokenizer_);
  task.prompt = std::move(prompt.tokens);
  task.images = std::move(prompt.images);
  task.embedding = std::move(prompt.embedding);
  if (!rules.tools.empty()) task.call_opener = text::call_opener(rules.format, tokenizer_);

  const bool scores = request.logprobs.has_value();
  auto decoder = prompt.is_conversation
                     ? std::make_shared<ReplyDecoder>(tokenizer_, rules, renderer().markup(), scores)
                     : std::make_shared<ReplyDecoder>(tokenizer_, request.stop, scores, request.line_limits);
  std::optional<text::Constraint> constraint;
  if (text::needs_constraint(rules)) {
    if (request.ignore_eos)
      throw Refusal("ignore_eos cannot be combined with a schema, a strict tool or a required call.");
    with_reason("The answer's schema, or that of a tool, cannot be enforced.",
                [&] { constraint.emplace(token_index(), rules); });
  }
  uint64_t bytes = kBytesPerToken * task.prompt.size() + (constraint ? constraint->bytes() : 0);
  for (const engine::PromptImage& placed : task.images) bytes += placed.image->file_bytes();
  if (task.embedding) bytes += kBytesPerValue * task.embedding->dimensions * task.embedding->input_ends.size();
  if (constraint || prompt.thinking_budget)
    task.logits_processor = std::make_shared<Steering>(std::move(constraint), prompt.thinking_budget, decoder);
  return {std::move(task), std::move(decoder), bytes};
}

std::string Frontend::render(Conversation conversation) const {
  text::ReplyRules rules;
  return std::string(render(std::move(conversation), rules).text.view());
}

const Renderer& Frontend::renderer() const {
  if (!source_) text::fail_for_no_template();
  const std::scoped_lock lock(renderer_mutex_);
  return renderer_ ? *renderer_
                   : renderer_.emplace(*source_, tokenizer_, images_ ? images_->tokens().placeholder() : "");
}

void Frontend::warm_up() const {
  if (embedding_width_ == 0) token_index();
}

std::shared_ptr<const text::TokenIndex> Frontend::token_index() const {
  const std::scoped_lock lock(index_mutex_);
  if (!index_)
    index_ = std::make_shared<text::TokenIndex>(tokenizer_, source_ ? renderer().markup() : std::vector<text::Token>());
  return index_;
}

RenderedPrompt Frontend::render(Conversation conversation, text::ReplyRules& rules) const {
  rules.format = with_reason("The model has no chat template that can be used.", [&] { return renderer().format(); });
  note_tools(conversation, rules);
  defaults_.fill_template_arguments(conversation);
  std::optional<std::string> begun;
  if (conversation.continues) {
    begun = conversation.messages.back().content;
    conversation.reasoning.enabled = false;
  }
  RenderedPrompt rendered = with_reason("The chat template refuses the conversation.",
                                        [&] { return renderer().render(std::move(conversation)); });
  text::MarkedText& prompt = rendered.text;
  rules.opening = text::opening_after(rules.format, prompt.view());
  if (begun) {
    if (rules.opening == text::Opening::kReasoning) prompt.append(text::ReplyParser(rules).end_of_reasoning());
    prompt.append(*begun, text::Special::kTags);
    rules.opening = text::Opening::kAnswer;
  }
  return rendered;
}

}  // namespace moraine::chat
