#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/stopwatch.h"
#include "chat/reply_decoder.h"
#include "server/dialects/api_error.h"
#include "server/dialects/chat_types.h"
#include "server/model_host.h"

namespace moraine::server {

struct AnswerEvent {
  size_t answer;  ///< Which of a request's.
  Event event;
};

/// Carries a request's events from the scheduler's thread to its own. Tokens are decoded on the former, so that a stop
/// string ends a job at once. Its jobs keep it alive after their client has left.
class EventQueue : public std::enable_shared_from_this<EventQueue> {
 public:
  /// Unless it `streams`, events are handed over only when an answer ends, which spares a wake-up for each token.
  explicit EventQueue(bool streams) : streams_(streams) {}

  /// Sets the job's callbacks.
  void attach(engine::Job& job, size_t answer, std::shared_ptr<chat::ReplyDecoder> decoder);
  /// The events since the last call; none if `timeout` passed first. After them it throws a job's failure.
  std::vector<AnswerEvent> take(Seconds timeout);

 private:
  /// Only the scheduler's thread uses one.
  struct Sender {
    size_t answer;
    std::shared_ptr<chat::ReplyDecoder> decoder;
    int prompt_tokens;
    std::optional<Stopwatch> prefilling{};
  };

  void end(Sender& sender, const engine::Outcome& outcome);
  void post(const Sender& sender, std::vector<Event> events);

  bool streams_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<AnswerEvent> events_;
  bool has_news_ = false;
  std::optional<ApiError> failure_;
};

}  // namespace moraine::server
