#pragma once

#include <vector>

#include "chat/answer.h"
#include "engine/scheduler.h"
#include "platform/terminal.h"

namespace moraine::cli {

/// Gets answers from a model for a person at a terminal. While it lives, Ctrl-C stops an answer.
class TerminalClient {
 public:
  struct Options {
    bool shows_text = true;
    bool profiles = false;  ///< Each answer is followed by where the time of its prefill and its decode steps went.
    std::function<void(std::span<const float> row)> on_logits{};
  };

  TerminalClient(engine::Engine& engine, const engine::SchedulerSettings& settings, Options options);

  /// Shows the prefill's progress on standard error, and the answer on standard output as it comes.
  chat::Answer answer(chat::PreparedRequest request);

 private:
  engine::Engine& engine_;
  engine::Scheduler scheduler_;
  Options options_;
  platform::InterruptTrap interrupts_;
};

/// Talks with the user until the input ends. `opening` starts each conversation, and `request` lacks only its prompt.
/// `images` go with the first message.
void chat_at_terminal(TerminalClient& client, const chat::Frontend& frontend, const std::vector<chat::Message>& opening,
                      chat::GenerationRequest request, std::vector<chat::PlacedImage> images);

}  // namespace moraine::cli
