#include "server/event_queue.h"

#include <utility>

namespace moraine::server {
namespace {

/// The engine sees no text, so its messages quote none.
std::optional<ApiError> failure_of(const engine::Outcome& outcome) {
  using enum ApiError::Kind;
  if (outcome.is_bias_at_fault) return ApiError(kInvalid, Wording::own(outcome.error), "logit_bias");
  if (outcome.stop == engine::Stop::kFailed) return ApiError(kInternal, Wording::own(outcome.error));
  if (outcome.stop == engine::Stop::kCancelled) return ApiError(kInternal, "The request was cancelled.");
  return std::nullopt;
}

}  // namespace

void EventQueue::attach(engine::Job& job, size_t answer, std::shared_ptr<chat::ReplyDecoder> decoder) {
  const auto self = shared_from_this();
  const auto sender = std::make_shared<Sender>(Sender{answer, std::move(decoder), static_cast<int>(job.prompt.size())});
  job.on_prefill = [self, sender](const engine::PrefillProgress& progress) {
    if (!sender->prefilling) sender->prefilling.emplace();
    self->post(*sender, {PromptProgress{progress.done, progress.reused, sender->prefilling->seconds()}});
  };
  job.on_token = [self, sender](const engine::SampledToken& sampled) {
    std::vector<Event> events;
    sender->decoder->push(sampled, events);
    self->post(*sender, std::move(events));
    return !sender->decoder->is_over();
  };
  job.on_end = [self, sender](const engine::Outcome& outcome) { self->end(*sender, outcome); };
}

void EventQueue::end(Sender& sender, const engine::Outcome& outcome) {
  if (std::optional<ApiError> failure = failure_of(outcome)) {
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_ = std::move(failure);
    changed_.notify_one();
    return;
  }
  std::vector<Event> events;
  sender.decoder->finish(outcome, sender.prompt_tokens, events);
  post(sender, std::move(events));
}

void EventQueue::post(const Sender& sender, std::vector<Event> events) {
  if (events.empty()) return;
  const bool is_urgent = streams_ || std::holds_alternative<Ended>(events.back());
  const std::scoped_lock lock(mutex_);
  for (Event& event : events) events_.push_back({sender.answer, std::move(event)});
  has_news_ = has_news_ || is_urgent;
  if (is_urgent) changed_.notify_one();
}

std::vector<AnswerEvent> EventQueue::take(Seconds timeout) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, timeout, [this] { return has_news_ || failure_; });
  if (failure_ && events_.empty()) throw ApiError(*failure_);
  has_news_ = false;
  return std::exchange(events_, {});
}

}  // namespace moraine::server
