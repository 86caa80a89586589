#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/generate.h"
#include "platform/terminal.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace moraine::cli {

struct Reply {
  engine::Answer answer;
  std::string text;  ///< What the model wrote, without escapes for the terminal.
};

/// Gets answers from a model for a person at a terminal. While it lives, Ctrl-C stops an answer.
class Speaker {
 public:
  enum class Echo { kText, kNothing };

  /// Without a tokenizer, an answer is shown as ids. With `profiles`, each is followed by the profile of its steps.
  Speaker(engine::Engine& engine, std::optional<text::Tokenizer> tokenizer, Echo echo, bool profiles);

  /// Shows the prompt's progress on standard error, and the answer on standard output as it comes.
  Reply answer(engine::Request request);

 private:
  engine::Engine& engine_;
  engine::Sequence sequence_;
  std::optional<text::Tokenizer> tokenizer_;
  Echo echo_;
  bool profiles_;
  platform::InterruptTrap interrupts_;
};

/// Talks with the user until the input ends. `opening` starts each conversation, and `request` lacks only its prompt.
void chat(Speaker& speaker, const text::ChatTemplate& format, const std::vector<text::Message>& opening,
          engine::Request request);

}  // namespace moraine::cli
