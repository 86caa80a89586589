#include "cli/terminal_chat.h"

#include <fmt/core.h>

#include <cstdio>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"
#include "base/printable.h"
#include "chat/transcript.h"
#include "cli/profile_report.h"
#include "cli/progress_bar.h"

namespace moraine::cli {
namespace {

constexpr const char* kChatHelp = R"(/help    Show this
/clear   Start the conversation again
/exit    Leave, as do /bye and Ctrl-D
Ctrl-C   Stop an answer, or drop what is typed
\        At the end of a line, go on in the next
What you paste is one message, however many lines it has.
)";

void show_text(std::string_view text) {
  std::fputs(printable(text, "\n\t").c_str(), stdout);
  if (std::fflush(stdout) != 0) fail("Cannot write to standard output.");
}

void log_speed(const engine::Timings& timings) {
  if (timings.prompt_tokens == 0) return;
  std::string line =
      fmt::format("prompt: {} tokens, {:.1f}/s", timings.prompt_tokens, timings.prompt_tokens / timings.prompt_seconds);
  if (timings.reused_tokens > 0) line += fmt::format(", {} reused", timings.reused_tokens);
  if (timings.steps > 0) {
    line += fmt::format("; answer: {} tokens, {:.1f}/s", timings.steps + 1, timings.steps / timings.step_seconds);
  }
  if (timings.drafted > 0) line += fmt::format(", {} of {} drafts kept", timings.accepted, timings.drafted);
  log::info("{}", line);
}

/// A slash and one word. A path or a comment in C++ is a message.
bool is_chat_command(std::string_view message) {
  return message.size() > 1 && message[0] == '/' &&
         message.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == std::string_view::npos;
}

/// A backslash at the end of a line continues the message on the next.
std::optional<std::string> read_message(platform::LineEditor& editor) {
  std::optional<std::string> message = editor.read("> ");
  while (message && message->ends_with('\\')) {
    const std::optional<std::string> line = editor.read(". ");
    if (!line) return std::nullopt;
    message->back() = '\n';
    *message += *line;
  }
  return message;
}

}  // namespace

TerminalClient::TerminalClient(engine::Engine& engine, const engine::SchedulerSettings& settings, Options options)
    : engine_(engine), scheduler_(engine, settings), options_(std::move(options)) {}

chat::Answer TerminalClient::answer(chat::PreparedRequest request) {
  interrupts_.take();  // One that came too late for the last answer is not meant for this one.
  std::optional<engine::Profiler> profiler;
  if (options_.profiles) profiler.emplace(engine_);
  std::optional<engine::StepProfile> prefill;

  chat::Listener listener{.on_logits = options_.on_logits};
  listener.on_prefill = [this, bar = progress_bar("Prefill", Unit::kItems)](uint64_t done, uint64_t total) {
    const bool stopped = interrupts_.take();
    bar(stopped ? total : done, total);
    return !stopped;
  };
  listener.on_token = [&](std::string_view piece) {
    if (profiler && !prefill) {
      prefill = profiler->finish();
      profiler.emplace(engine_);
    }
    if (options_.shows_text) show_text(piece);
    return !interrupts_.take();
  };
  if (options_.shows_text) listener.on_rest = show_text;
  chat::Answer answer = chat::answer(scheduler_, std::move(request), listener);
  const engine::StepProfile profile = profiler ? profiler->finish() : engine::StepProfile{};

  if (options_.shows_text && !answer.text.ends_with('\n')) show_text("\n");
  if (answer.outcome.stop == engine::Stop::kContextFull) {
    log::warning("The answer was cut because the context of {} tokens is full.", engine_.context());
  }
  log_speed(answer.outcome.timings);
  if (prefill) {
    print_prefill_profile("The prompt", *prefill);
    print_profile("The answer", profile);
  }
  return answer;
}

void chat_at_terminal(TerminalClient& client, const chat::Frontend& frontend, const std::vector<chat::Message>& opening,
                      chat::GenerationRequest request, std::vector<chat::PlacedImage> images) {
  using Role = chat::Message::Role;
  platform::LineEditor editor;
  log::info("Ctrl-C stops an answer, Ctrl-D leaves, and /help lists the commands.");
  std::vector<chat::Message> messages = opening;
  while (const std::optional<std::string> message = read_message(editor)) {
    const std::string_view typed = trim(*message);
    if (typed == "/exit" || typed == "/bye") return;
    if (typed == "/clear") {
      messages = opening;
      images.clear();
    } else if (is_chat_command(typed)) {
      if (typed != "/help" && typed != "/?") fmt::print(stderr, "There is no command {}.\n", typed);
      std::fputs(kChatHelp, stderr);
    }
    if (typed.empty() || is_chat_command(typed)) continue;

    messages.push_back({Role::kUser, message->substr(0, message->find_last_not_of('\n') + 1)});
    messages.back().images = images;
    try {
      request.prompt = chat::conversation_of(messages, frontend.renderer().format());
      chat::Answer answer = client.answer(frontend.prepare(request));
      if (answer.outcome.tokens.empty()) {
        messages.pop_back();
      } else {
        messages.push_back({Role::kAssistant, std::move(answer.text)});
        images.clear();
      }
    } catch (const Error& error) {
      // One message that fails, perhaps for its length, should not cost the conversation and the loaded model.
      messages.pop_back();
      log::warning("{} The message was dropped; /clear starts again.", printable(error.what()));
    }
    std::fputs("\n", stderr);
  }
  std::fputs("\n", stderr);
}

}  // namespace moraine::cli
