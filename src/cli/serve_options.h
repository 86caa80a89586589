#pragma once

#include <optional>
#include <string>

#include "chat/frontend.h"
#include "chat/mmproj.h"
#include "cli/answer_options.h"
#include "cli/command.h"
#include "cli/model_argument.h"
#include "engine/engine.h"
#include "server/server.h"

namespace moraine::cli {

/// The options of `moraine serve`, which are also the user's settings.
struct ServeOptions {
  ModelArgument model;  ///< Its name is empty if the command line has none.
  std::string alias;
  engine::Settings engine;
  engine::SchedulerSettings scheduler;
  server::Settings server;
  AnswerOptions answers;
  std::optional<server::Seconds> idle;
  std::optional<uint64_t> disk_bytes;

  void add_to(Command& command);
  /// Call it once all values are in. Throws `UsageError` for those that do not go together.
  void settle();
  engine::Settings engine_with(const engine::Mmproj& mmproj) const;
  /// The tokenizer, the template and the sampling defaults come from the same file as the weights.
  chat::Frontend frontend_for(const gguf::Reader& file, const engine::Mmproj& mmproj) const;
};

}  // namespace moraine::cli
