#include "moraine/moraine.h"

#include <atomic>
#include <cmath>
#include <utility>

#include "base/build.h"
#include "base/error.h"
#include "base/log.h"
#include "chat/answer.h"
#include "chat/mmproj.h"
#include "chat/transcript.h"
#include "engine/scheduler.h"

namespace moraine {
namespace {

engine::Settings settings_of(const LoadOptions& options, std::string_view draft, const engine::Mmproj& mmproj) {
  if (options.context.value_or(1) < 1) fail("The context must be 1 token or more.");
  engine::Settings settings;
  settings.context = options.context;
  settings.placement.gpus = options.gpus;
  settings.placement.vram = options.vram_bytes;
  settings.placement.ram = options.ram_bytes;
  settings.placement.cpu.threads = options.threads.value_or(0);
  settings.draft.choose(std::string(draft));
  settings.mmproj = mmproj;
  return settings;
}

chat::SamplingChoices sampling_of(const GenerateOptions& options) {
  const auto chosen = [](float value) { return std::isnan(value) ? std::nullopt : std::optional(value); };
  return {.temperature = chosen(options.temperature),
          .top_p = chosen(options.top_p),
          .min_p = chosen(options.min_p),
          .top_k = options.top_k == kDefaultTopK ? std::nullopt : std::optional(options.top_k),
          .repeat_penalty = chosen(options.repeat_penalty),
          .seed = options.seed};
}

chat::Message::Role role_of(const std::string& name) {
  using enum chat::Message::Role;
  if (name == "system" || name == "developer") return kSystem;
  if (name == "user") return kUser;
  if (name == "assistant") return kAssistant;
  if (name == "tool") return kTool;
  fail("\"{}\" is not a role. Use system, user or assistant.", name);
}

chat::Message turn_of(const Message& message, const chat::ImageGate* gate, bool is_last) {
  using enum chat::Message::Role;
  chat::Message turn{role_of(message.role)};
  for (size_t i = 0; i < message.images.size(); ++i) {
    try {
      if (gate == nullptr) fail("The model has no vision tower.");
      if (turn.role != kUser && turn.role != kTool) fail("Only the user and tools can show images.");
      turn.images.push_back({turn.content.size(), gate->open(message.images[i])});
    } catch (const Error& error) {
      if (is_last) fail("Image {} of the last message cannot be read. {}", i + 1, error.what());
      turn.content += chat::image_note(error.what()) + "\n";
    }
  }
  turn.content += message.content;
  return turn;
}

Stop stop_of(engine::Stop stop) {
  if (stop == engine::Stop::kEnd) return Stop::kEnd;
  if (stop == engine::Stop::kLimit) return Stop::kMaxTokens;
  return stop == engine::Stop::kContextFull ? Stop::kContextFull : Stop::kCancelled;
}

/// Has a model to itself while it lives. A mutex would hang on a call from a callback.
class Turn {
 public:
  explicit Turn(std::atomic<bool>& is_taken) : is_taken_(is_taken) {
    if (is_taken_.exchange(true)) fail("The model is writing another answer. It writes one at a time.");
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { is_taken_ = false; }

 private:
  std::atomic<bool>& is_taken_;
};

}  // namespace

class Model::Parts {
 public:
  Parts(const std::filesystem::path& path, const LoadOptions& options, std::string_view draft)
      : file_(path),
        mmproj_(chat::find_mmproj(file_, options.mmproj.string())),
        frontend_(text::Tokenizer(file_.metadata()), text::chat_template_of(file_.metadata()),
                  {chat::with_model_recommendations({}, file_.metadata())}, 0, mmproj_.tokens),
        engine_(file_, settings_of(options, draft, mmproj_), options.on_progress),
        scheduler_(engine_, engine::for_one_client()) {}

  Reply chat(const std::vector<Message>& messages, const GenerateOptions& options) {
    const Turn turn(is_busy_);
    if (messages.empty()) fail("The conversation has no message to answer.");
    std::vector<chat::Message> turns;
    turns.reserve(messages.size());
    for (const Message& message : messages)
      turns.push_back(turn_of(message, frontend_.images(), &message == &messages.back()));
    return answer({chat::conversation_of(std::move(turns), frontend_.renderer().format())}, options);
  }

  Reply complete(std::string_view prompt, const GenerateOptions& options) {
    const Turn turn(is_busy_);
    return answer({std::string(prompt)}, options);
  }

  int context() const { return engine_.context(); }
  bool takes_images() const { return frontend_.images() != nullptr; }

 private:
  Reply answer(chat::GenerationRequest request, const GenerateOptions& options) {
    request.max_tokens = options.max_tokens;
    request.sampling = sampling_of(options);
    chat::PreparedRequest prepared = frontend_.prepare(std::move(request));
    const auto prompt_tokens = static_cast<int>(prepared.task.prompt.size());

    // By reference, since a copy of a callback would not share its state.
    const auto on_prefill = [&](uint64_t done, uint64_t total) {
      return !options.on_prompt || options.on_prompt(done, total);
    };
    const auto on_text = [&](std::string_view piece) {
      return piece.empty() || !options.on_text || options.on_text(piece);
    };
    chat::Answer answer = chat::answer(scheduler_, std::move(prepared), {on_prefill, on_text, on_text});
    return {.text = std::move(answer.text),
            .stop = stop_of(answer.outcome.stop),
            .prompt_tokens = prompt_tokens,
            .reused_tokens = answer.outcome.timings.reused_tokens,
            .answer_tokens = static_cast<int>(answer.outcome.tokens.size()),
            .reasoning = std::move(answer.reasoning),
            .content = std::move(answer.content)};
  }

  gguf::Reader file_;
  engine::Mmproj mmproj_;
  chat::Frontend frontend_;
  engine::Engine engine_;
  engine::Scheduler scheduler_;
  std::atomic<bool> is_busy_ = false;
};

Model::Model(const std::filesystem::path& file, const LoadOptions& options) : Model(file, options, "auto") {}

Model::Model(const std::filesystem::path& file, const LoadOptions& options, std::string_view draft) {
  log::set_level(log::Level::kWarning);
  parts_ = std::make_unique<Parts>(file, options, draft);
}

Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;
Model::~Model() = default;

Reply Model::chat(const std::vector<Message>& messages, const GenerateOptions& options) {
  return parts_->chat(messages, options);
}

Reply Model::complete(std::string_view prompt, const GenerateOptions& options) {
  return parts_->complete(prompt, options);
}

int Model::context() const { return parts_->context(); }

bool Model::takes_images() const { return parts_->takes_images(); }

std::string_view version() { return this_build().version; }

}  // namespace moraine
