#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/stopwatch.h"
#include "chat/frontend.h"
#include "server/dialects/dialect.h"
#include "server/event_queue.h"
#include "server/model_host.h"

namespace moraine::server {

/// One request in flight, with a job for each of its answers. Destroying it cancels what is left of them.
class ActiveRequest {
 public:
  /// It takes all of `parsed` but its writer. Throws `Error` for a request that cannot be served.
  ActiveRequest(ParsedBody& parsed, const chat::Frontend& frontend, ModelHost& host);
  ActiveRequest(const ActiveRequest&) = delete;
  ~ActiveRequest();

  bool streams() const { return request_.stream; }
  /// Roughly the memory that it holds outside the engine's plan.
  uint64_t bytes() const;

  /// The events since the last call; none if `timeout` passed first. Throws `ApiError`. If the model is loaded, a
  /// refusal comes before `Started`. A request for no answer gets one `Ended`, once the model is loaded.
  std::vector<AnswerEvent> next(Seconds timeout);
  /// Whether `next` has returned every answer's `Ended`.
  bool is_over() const { return scheduler_ != nullptr && submitted_ == answers() && jobs_.empty(); }

 private:
  size_t answers() const { return prompts_.size() * choices_; }
  /// Throws `ApiError` if a prompt does not fit.
  void fit_prompts(int context);
  /// The answer after those that have been submitted.
  chat::PreparedRequest& upcoming();
  void submit_more(std::vector<AnswerEvent>& events);
  void announce(size_t answer, std::vector<AnswerEvent>& events);

  const chat::Frontend& frontend_;
  GenerationRequest request_;  ///< Without its prompt.
  size_t choices_;
  std::vector<chat::EncodedPrompt> prompts_;
  std::optional<chat::PreparedRequest> upcoming_;
  std::optional<ModelHost::Lease> lease_;  ///< Taken once the request has been checked.
  std::shared_ptr<EventQueue> event_queue_;
  engine::AsyncScheduler* scheduler_ = nullptr;  ///< Set once the model is loaded.
  std::map<size_t, engine::JobId> jobs_;         ///< Of the answers that are being made.
  size_t submitted_ = 0;
  size_t announced_ = 0;
  Stopwatch age_;
};

}  // namespace moraine::server
