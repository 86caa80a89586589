#include "cli/chat.h"

#include <fmt/core.h>

#include <cstdio>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/printable.h"
#include "cli/profile_report.h"
#include "cli/progress_bar.h"
#include "text/narrator.h"

namespace moraine::cli {
namespace {

void show(const std::string& text) {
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

Speaker::Speaker(engine::Engine& engine, std::optional<text::Tokenizer> tokenizer, Echo echo, bool profiles)
    : engine_(engine),
      sequence_(engine.new_sequence()),
      tokenizer_(std::move(tokenizer)),
      echo_(echo),
      profiles_(profiles) {}

Reply Speaker::answer(engine::Request request) {
  interrupts_.take();  // One that came too late for the last answer is not meant for this one.
  Reply reply;
  std::optional<text::Narrator> decoder;
  if (tokenizer_) decoder.emplace(*tokenizer_, request.prompt);
  const auto emit = [&](const std::string& piece) {
    reply.text += piece;
    if (echo_ == Echo::kText) show(piece);
  };

  request.on_prompt = [this, bar = progress_bar("Reading", Unit::kItems)](uint64_t done, uint64_t total) {
    const bool stopped = interrupts_.take();
    bar(stopped ? total : done, total);
    if (stopped) throw engine::Cancelled();
  };
  std::optional<engine::Profiler> profiler;
  if (profiles_) profiler.emplace(engine_);
  std::optional<engine::StepProfile> prefill;
  request.on_token = [&](text::Token token) {
    if (profiler && !prefill) {
      prefill = profiler->finish();
      profiler.emplace(engine_);
    }
    if (!decoder) {
      emit(fmt::format("{}{}", reply.text.empty() ? "" : " ", token));
    } else if (!(request.is_end && request.is_end(token)) && token < tokenizer_->size()) {
      emit(decoder->push(token));
    }
    if (interrupts_.take()) throw engine::Cancelled();
  };
  reply.answer = engine::generate(engine_, sequence_, request);
  const engine::StepProfile profile = profiler ? profiler->finish() : engine::StepProfile{};

  if (decoder) emit(decoder->finish());
  if (echo_ == Echo::kText && !reply.text.ends_with('\n')) show("\n");
  if (reply.answer.stop == engine::Stop::kContextFull) {
    log::warning("The answer was cut because the context of {} tokens is full.", engine_.context());
  }
  log_speed(reply.answer.timings);
  if (prefill) {
    print_prefill_profile("The prompt", *prefill);
    print_profile("The answer", profile);
  }
  return reply;
}

void chat(Speaker& speaker, const text::ChatTemplate& format, const std::vector<text::Message>& opening,
          engine::Request request) {
  platform::LineEditor editor;
  log::info("Ctrl-C stops an answer, /clear starts again, and /exit or Ctrl-D leaves. End a line with \\ to go on.");
  request.will_be_revised = true;
  std::vector<text::Message> messages = opening;
  while (const std::optional<std::string> message = read_message(editor)) {
    if (*message == "/exit") return;
    if (*message == "/clear") messages = opening;
    if (*message == "/clear" || message->find_first_not_of(" \t\n") == std::string::npos) continue;

    messages.push_back({"user", *message});
    try {
      request.prompt = format.encode(messages);
      Reply reply = speaker.answer(request);
      if (reply.answer.tokens.empty()) {
        messages.pop_back();
      } else {
        messages.push_back({"assistant", std::move(reply.text)});
      }
    } catch (const Error& error) {
      // One message that fails, perhaps for its length, should not cost the conversation and the loaded model.
      messages.pop_back();
      log::warning("{} The message was dropped; /clear starts again.", printable(error.what()));
    }
    ++request.sampling.seed;  // Or asking again after /clear would repeat the answer.
    std::fputs("\n", stderr);
  }
  std::fputs("\n", stderr);
}

}  // namespace moraine::cli
