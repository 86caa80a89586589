#include "server/active_request.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/units.h"
#include "server/dialects/api_error.h"

namespace moraine::server {
namespace {

/// A stream starts after so many seconds even if the model is still loading, so that keep-alives can follow.
constexpr double kLongestSilence = 3;
/// A client shortens its conversation by how far that exceeds the context, so tokens are counted so far beyond it.
constexpr size_t kCountedExcess = 1 << 20;
/// Of one request at a time: as many as a decode step takes. More would only keep other clients out of the queue.
constexpr size_t kMostJobs = 16;

/// Throws `ApiError` unless a prompt leaves room for an answer.
void check_room(size_t prompt_tokens, int context) {
  if (std::cmp_greater_equal(prompt_tokens, context)) {
    throw ApiError::context_length(static_cast<int>(prompt_tokens), context);
  }
}

/// Refuses a text that is costly to lay out and count, if no tokenisation could make it fit.
void refuse_hopeless(const Prompt& prompt, const text::Tokenizer& tokenizer, int context) {
  std::vector<std::string_view> texts;
  if (const auto* raw = std::get_if<std::string>(&prompt)) texts.push_back(*raw);
  if (const auto* conversation = std::get_if<Conversation>(&prompt)) {
    // Templates drop parts of what the assistant wrote.
    for (const chat::Message& message : conversation->messages) {
      if (message.role != chat::Message::Role::kAssistant) texts.push_back(message.content);
    }
  }
  size_t bytes = 0;
  for (const std::string_view text : texts) bytes += text.size();
  if (bytes < 2 * kMiB) return;
  size_t tokens = 0;
  for (const std::string_view text : texts) tokens += tokenizer.least_tokens(text);
  check_room(tokens, context);
}

void check_bias(const GenerationRequest& request, int vocabulary) {
  if (std::ssize(request.logit_bias) < vocabulary) return;
  std::vector<bool> is_banned(vocabulary);
  for (const auto& [token, amount] : request.logit_bias) {
    if (token < vocabulary && std::isinf(amount)) is_banned[token] = true;
  }
  if (std::ranges::count(is_banned, false) > 0) return;
  throw ApiError(ApiError::Kind::kInvalid, "'logit_bias' forbids every token.", "logit_bias");
}

/// `context` is 0 until the model has been loaded.
chat::EncodedPrompt encode(Prompt prompt, const chat::Frontend& frontend, int context) {
  if (context > 0) refuse_hopeless(prompt, frontend.tokenizer(), context);
  return frontend.encode(std::move(prompt), context > 0 ? context + kCountedExcess : SIZE_MAX);
}

}  // namespace

ActiveRequest::ActiveRequest(ParsedBody& parsed, const chat::Frontend& frontend, ModelHost& host)
    : frontend_(frontend),
      request_(std::move(parsed.request)),
      choices_(parsed.choices),
      event_queue_(std::make_shared<EventQueue>(request_.stream)) {
  if (choices_ > 0) {
    check_bias(request_, frontend.tokenizer().size());
    const int context = host.status().context;
    prompts_.push_back(encode(std::move(request_.prompt), frontend, context));
    for (Prompt& prompt : parsed.further_prompts) prompts_.push_back(encode(std::move(prompt), frontend, context));
    if (context > 0) fit_prompts(context);
    upcoming();
  }
  lease_.emplace(host);
}

ActiveRequest::~ActiveRequest() {
  for (const auto& [answer, job] : jobs_) scheduler_->cancel(job);
}

uint64_t ActiveRequest::bytes() const {
  uint64_t bytes = upcoming_ ? upcoming_->bytes * std::min(choices_, kMostJobs) : 0;
  if (answers() == 1) return bytes;  // Its prompt is dropped before the scheduler makes a copy.
  for (const chat::EncodedPrompt& prompt : prompts_) bytes += sizeof(text::Token) * prompt.tokens.size();
  return bytes;
}

std::vector<AnswerEvent> ActiveRequest::next(Seconds timeout) {
  std::vector<AnswerEvent> events;
  if (scheduler_ != nullptr) {
    events = event_queue_->take(timeout);
    const size_t running = jobs_.size();
    for (const auto& [answer, event] : events) {
      if (std::holds_alternative<Ended>(event)) jobs_.erase(answer);
    }
    if (jobs_.size() < running) submit_more(events);
    return events;
  }
  if (lease_) scheduler_ = lease_->wait(timeout);
  if (scheduler_ != nullptr) {
    if (answers() == 0) return {{0, Ended{}}};
    fit_prompts(scheduler_->context());  // Less may fit than before an unload.
    submit_more(events);
  } else if (age_.seconds() > kLongestSilence && answers() > 0) {
    announce(0, events);
  }
  return events;
}

void ActiveRequest::fit_prompts(int context) {
  for (chat::EncodedPrompt& prompt : prompts_) {
    if (frontend_.fit(prompt, context)) upcoming_.reset();
    if (!prompt.embedding) {
      check_room(prompt.tokens.size(), context);
    } else if (const int longest = prompt.embedding->longest_input(); longest > context) {
      throw ApiError::context_length(longest, context);
    }
  }
}

chat::PreparedRequest& ActiveRequest::upcoming() {
  if (upcoming_) return *upcoming_;
  const auto choice = static_cast<int>(submitted_ % choices_);
  return upcoming_.emplace(frontend_.prepare(request_, prompts_[submitted_ / choices_], choice));
}

/// The choices of one prompt wait in the scheduler for the first to prefill it, and then take it from the prefix cache.
void ActiveRequest::submit_more(std::vector<AnswerEvent>& events) {
  for (; submitted_ < answers() && jobs_.size() < kMostJobs; ++submitted_) {
    chat::PreparedRequest prepared = std::move(upcoming());
    upcoming_.reset();
    engine::Job job{std::move(prepared.task)};
    event_queue_->attach(job, submitted_, std::move(prepared.decoder));
    const std::optional<engine::JobId> id = chat::with_own_reasons([&] { return scheduler_->submit(std::move(job)); });
    if (!id && jobs_.empty()) throw ApiError(ApiError::Kind::kBusy, "The server's queue is full. Try again shortly.");
    if (!id) return;  // It takes the place of the next of its own that ends.
    jobs_[submitted_] = *id;
    announce(submitted_, events);
    if ((submitted_ + 1) % choices_ == 0) prompts_[submitted_ / choices_] = {};
  }
}

void ActiveRequest::announce(size_t answer, std::vector<AnswerEvent>& events) {
  if (answer < announced_) return;
  announced_ = answer + 1;
  const std::vector<text::Token>& tokens = prompts_[answer / choices_].tokens;
  Started started{static_cast<int>(tokens.size())};
  const text::Tokenizer& tokenizer = frontend_.tokenizer();
  for (size_t i = 0; request_.returns_prompt && i < tokens.size(); ++i) {
    if (tokens[i] < tokenizer.size()) started.prompt += tokenizer.piece(tokens[i]);
  }
  events.push_back({answer, std::move(started)});
}

}  // namespace moraine::server
