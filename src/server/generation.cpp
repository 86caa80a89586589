#include "server/generation.h"

#include <condition_variable>
#include <mutex>

#include "server/dialects/api_error.h"

namespace moraine::server {
namespace {

/// A stream starts after so many seconds even if the model is still loading, so that keep-alives can follow.
constexpr double kLongestSilence = 3;

}  // namespace

/// Carries events from the scheduler's thread to the request's. Tokens are decoded on the former, so that a stop string
/// ends the job at once. It outlives a request whose client has left.
class Generation::Mailbox {
 public:
  Mailbox(std::shared_ptr<Decoder> decoder, int prompt_tokens, bool streams)
      : decoder_(std::move(decoder)), prompt_tokens_(prompt_tokens), streams_(streams) {}

  void on_prompt(const engine::PromptProgress& progress) {
    if (!reading_) reading_.emplace();
    const std::lock_guard lock(mutex_);
    events_.emplace_back(PromptProgress{progress.done, progress.reused, reading_->seconds()});
    if (is_ready()) changed_.notify_one();
  }

  bool on_token(const engine::Choice& choice) {
    const std::lock_guard lock(mutex_);
    decoder_->push(choice, events_);
    if (is_ready()) changed_.notify_one();
    return !decoder_->is_over();
  }

  void on_end(const engine::Outcome& outcome) {
    const std::lock_guard lock(mutex_);
    if (outcome.is_bias_at_fault) {
      failure_.emplace(ApiError::Kind::kInvalid, outcome.error, "logit_bias");
    } else if (outcome.stop == engine::Stop::kFailed) {
      failure_.emplace(ApiError::Kind::kInternal, outcome.error);
    } else if (outcome.stop == engine::Stop::kCancelled) {
      failure_.emplace(ApiError::Kind::kInternal, "The request was cancelled.");
    } else {
      decoder_->finish(outcome, prompt_tokens_, events_);
    }
    has_ended_ = true;
    changed_.notify_one();
  }

  std::vector<Event> take(Seconds timeout) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, timeout, [this] { return is_ready(); });
    if (failure_ && events_.empty()) throw ApiError(*failure_);
    return std::exchange(events_, {});
  }

 private:
  bool is_ready() const { return has_ended_ || (streams_ && !events_.empty()); }

  std::shared_ptr<Decoder> decoder_;
  int prompt_tokens_;
  bool streams_;
  std::optional<Stopwatch> reading_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Event> events_;
  std::optional<ApiError> failure_;
  bool has_ended_ = false;
};

Generation::Generation(ModelHost& host, engine::Task task, std::shared_ptr<Decoder> decoder, bool streams)
    : lease_(host),
      task_(std::move(task)),
      prompt_tokens_(static_cast<int>(task_.prompt.size())),
      mailbox_(std::make_shared<Mailbox>(std::move(decoder), prompt_tokens_, streams)) {}

Generation::~Generation() {
  if (scheduler_ != nullptr) scheduler_->cancel(job_);
}

std::vector<Event> Generation::next(Seconds timeout) {
  if (scheduler_ != nullptr) return mailbox_->take(timeout);
  if (engine::Scheduler* scheduler = lease_.wait(timeout)) submit(*scheduler);
  std::vector<Event> events;
  if ((scheduler_ != nullptr || age_.seconds() > kLongestSilence) && !std::exchange(has_started_, true)) {
    events.emplace_back(Started{prompt_tokens_});
  }
  return events;
}

void Generation::submit(engine::Scheduler& scheduler) {
  check_room(prompt_tokens_, scheduler.context());  // Less may fit than before an unload.
  engine::Job job{std::move(task_)};
  job.on_prompt = [mailbox = mailbox_](const engine::PromptProgress& progress) { mailbox->on_prompt(progress); };
  job.on_token = [mailbox = mailbox_](const engine::Choice& choice) { return mailbox->on_token(choice); };
  job.on_end = [mailbox = mailbox_](const engine::Outcome& outcome) { mailbox->on_end(outcome); };
  const std::optional<engine::JobId> id = scheduler.submit(std::move(job));
  if (!id) throw ApiError(ApiError::Kind::kBusy, "The server's queue is full. Try again shortly.");
  scheduler_ = &scheduler;
  job_ = *id;
}

void check_room(size_t prompt_tokens, int context) {
  if (std::cmp_greater_equal(prompt_tokens, context)) {
    throw ApiError::context_length(static_cast<int>(prompt_tokens), context);
  }
}

}  // namespace moraine::server
