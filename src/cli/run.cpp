#include <fmt/core.h>

#include <bit>

#include "base/ascii.h"
#include "base/log.h"
#include "base/printable.h"
#include "bench/report.h"
#include "chat/mmproj.h"
#include "chat/transcript.h"
#include "cli/answer_options.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/llama_flags.h"
#include "cli/model_argument.h"
#include "cli/mpirun.h"
#include "cli/progress_bar.h"
#include "cli/settings.h"
#include "cli/terminal_chat.h"
#include "platform/file.h"
#include "text/text_file.h"
#include "text/token_list.h"

namespace moraine::cli {
namespace {

using Role = chat::Message::Role;

constexpr const char* kGreeting = "Hello! What can you help me with?";

struct RunArguments {
  ModelArgument model;
  engine::Settings settings;
  chat::GenerationRequest request;  ///< Without its prompt.
  AnswerOptions answers;
  std::optional<std::string> prompt;
  std::optional<std::string> ids;
  std::optional<std::string> system;
  std::vector<std::filesystem::path> images;
  std::optional<std::filesystem::path> logits;
  bool adds_input = false;  ///< Whether what is piped in comes before `prompt`.
  bool raw = false;
  bool json = false;

  bool is_chat() const { return !prompt && !ids && platform::input_is_terminal(); }
};

void check(const RunArguments& options) {
  if (options.prompt && options.ids) fail<UsageError>("Give the prompt with -p or with --ids, not both.");
  if (options.system && (options.raw || options.ids)) {
    fail<UsageError>("--system needs the chat template, which --raw and --ids leave out.");
  }
  if (!options.images.empty() && (options.raw || options.ids)) {
    fail<UsageError>("--image needs the chat template, which --raw and --ids leave out.");
  }
  if (options.is_chat() && (options.raw || options.json || options.logits)) {
    fail<UsageError>("--raw, --json and --logits are for one answer. Give its prompt with -p or --ids.");
  }
  options.answers.check();
}

/// `@FILE` stands for the file's text, and `@@` for one `@`.
std::string expand(const std::string& argument) {
  if (!argument.starts_with('@')) return argument;
  if (argument.starts_with("@@")) return argument.substr(1);
  try {
    return text::read_text_file(argument.substr(1));
  } catch (const Error& error) {
    fail("{} Write @@ for a text that begins with @.", error.what());
  }
}

/// The kind of line end, and whether the last line has one, belong to the editor or the shell and not to the message.
chat::Message message_of(Role role, std::string_view typed) {
  typed = typed.substr(0, typed.find_last_not_of("\r\n") + 1);
  std::string content;
  for (size_t at = 0; at < typed.size(); ++at) {
    if (!typed.substr(at).starts_with("\r\n")) content += typed[at];
  }
  return {role, std::move(content)};
}

std::vector<chat::Message> opening_of(const RunArguments& options) {
  if (!options.system) return {};
  return {message_of(Role::kSystem, expand(*options.system))};
}

/// They come before the text of their message.
std::vector<chat::PlacedImage> images_of(const RunArguments& options, const chat::Frontend& frontend) {
  constexpr uint64_t kMaxFileBytes = 256 * kMiB;
  std::vector<chat::PlacedImage> images;
  for (const std::filesystem::path& path : options.images) {
    if (frontend.images() == nullptr)
      fail("The model has no vision tower for {}. Pull it again, or name its file with --mmproj.", path.string());
    std::string file = platform::read_file(path, kMaxFileBytes);
    try {
      images.push_back({0, frontend.images()->open(std::move(file))});
    } catch (const Error& error) {
      fail("{} cannot be read as an image. {}", path.string(), error.what());
    }
  }
  return images;
}

/// Ids need no tokenizer, so a model can be run by them even if it has none that we know.
std::optional<text::Tokenizer> open_tokenizer(const gguf::Reader& file, const RunArguments& options) {
  try {
    return text::Tokenizer(file.metadata());
  } catch (const Error& error) {
    if (!options.ids) throw;
    log::info("The answer is shown as ids. {}", printable(error.what()));
    return std::nullopt;
  }
}

std::string question_of(const RunArguments& options) {
  const bool reads_input = !options.prompt || (options.adds_input && !platform::input_is_terminal());
  std::string input = reads_input ? text::read_text_file("-") : "";
  if (options.prompt && trim(input).empty()) return expand(*options.prompt);
  if (options.prompt) return input + (input.ends_with('\n') ? "\n" : "\n\n") + expand(*options.prompt);
  if (!trim(input).empty()) return input;
  log::info("> {}", kGreeting);
  return kGreeting;
}

chat::PreparedRequest prepare(const RunArguments& options, const chat::Frontend& frontend, int vocabulary) {
  chat::GenerationRequest request = options.request;
  if (options.ids) {
    request.prompt = text::parse_token_list(expand(*options.ids), vocabulary);
  } else if (options.raw) {
    request.prompt = question_of(options);
  } else {
    std::vector<chat::Message> messages = opening_of(options);
    messages.push_back(message_of(Role::kUser, question_of(options)));
    messages.back().images = images_of(options, frontend);
    request.prompt = chat::conversation_of(std::move(messages), frontend.renderer().format());
  }
  return frontend.prepare(std::move(request));
}

const char* name_of(engine::Stop stop) {
  return stop == engine::Stop::kEnd ? "eos" : stop == engine::Stop::kLimit ? "limit" : "context";
}

OrderedJson timings_of(const engine::Outcome& outcome) {
  const engine::Timings& timings = outcome.timings;
  const auto ratio = [](double amount, double unit) { return unit > 0 ? amount / unit : 0; };
  return {{"cache_n", timings.reused_tokens},
          {"prompt_n", timings.prompt_tokens},
          {"prompt_ms", 1000 * timings.prompt_seconds},
          {"prompt_per_token_ms", ratio(1000 * timings.prompt_seconds, timings.prompt_tokens)},
          {"prompt_per_second", ratio(timings.prompt_tokens, timings.prompt_seconds)},
          {"predicted_n", outcome.tokens.size()},
          {"predicted_ms", 1000 * timings.step_seconds},
          {"predicted_per_token_ms", ratio(1000 * timings.step_seconds, timings.steps)},
          {"predicted_per_second", ratio(timings.steps, timings.step_seconds)},
          {"draft_n", timings.drafted},
          {"draft_n_accepted", timings.accepted}};
}

void print_json(const chat::Answer& answer, uint64_t seed, const experts::Counters& selected) {
  const engine::Outcome& outcome = answer.outcome;
  const OrderedJson all = {{"version", 1},
                           {"tokens", outcome.tokens},
                           {"text", answer.text},
                           {"reasoning_content", answer.reasoning},
                           {"content", answer.content},
                           {"stop", name_of(outcome.stop)},
                           {"seed", seed},
                           {"logits_hash", fmt::format("{:016x}", outcome.logits_hash)},
                           {"timings", timings_of(outcome)},
                           {"experts", bench::to_json(selected)}};
  constexpr bool kAsciiOnly = true;  // So that no control character reaches a terminal.
  fmt::print("{}\n", all.dump(-1, ' ', kAsciiOnly));
}

void answer_once(const RunArguments& options, const gguf::Reader& file, int trained_context,
                 chat::PreparedRequest request) {
  // All that can be wrong with the prompt or the output file shows before the model loads, which can take minutes.
  const int context = options.settings.context.value_or(0);
  engine::check_prompt_length(request.task.prompt.size(), context > 0 ? context : trained_context);
  TerminalClient::Options shown{.shows_text = !options.json, .profiles = options.settings.placement.is_profiled};
  std::optional<platform::PendingFile> logits_file;
  if (options.logits) {
    static_assert(std::endian::native == std::endian::little);
    shown.on_logits = [&out = logits_file.emplace(*options.logits)](std::span<const float> row) {
      out.write(out.size(), std::as_bytes(row));
    };
  }
  request.task.hash_logits = options.json;
  const uint64_t seed = request.task.sampling.seed;

  engine::Engine engine(file, options.settings, progress_bar("Loading"));
  TerminalClient client(engine, engine::for_one_client_without_cache(), std::move(shown));
  const chat::Answer answer = client.answer(std::move(request));
  if (answer.outcome.stop == engine::Stop::kCancelled) fail("Interrupted.");
  if (logits_file) logits_file->commit();
  if (options.json) print_json(answer, seed, engine.evaluator().take_counters());
}

void converse(const RunArguments& options, const gguf::Reader& file, const chat::Frontend& frontend) {
  frontend.renderer();  // A missing template should show before the model loads.
  const std::vector<chat::Message> opening = opening_of(options);
  std::vector<chat::PlacedImage> images = images_of(options, frontend);
  engine::Engine engine(file, options.settings, progress_bar("Loading"));
  TerminalClient client(engine, engine::for_one_client(), {.profiles = options.settings.placement.is_profiled});
  chat_at_terminal(client, frontend, opening, options.request, std::move(images));
}

void run(RunArguments& options) {
  check(options);
  const gguf::Reader file(options.model.resolve());
  const models::Layout layout = models::Model::describe(file, options.settings.kv_type);
  const std::optional<text::Tokenizer> tokenizer = open_tokenizer(file, options);
  const chat::Defaults defaults = options.answers.defaults_for(file.metadata());
  if (!tokenizer) {
    chat::PreparedRequest request{chat::task_for(options.request, defaults)};
    request.task.prompt = text::parse_token_list(expand(options.ids.value_or("")), layout.vocabulary);
    return answer_once(options, file, layout.context, std::move(request));
  }
  const bool needs_tower = !options.images.empty() || options.model.mmproj != "auto";
  const engine::Mmproj mmproj = chat::find_mmproj(file, needs_tower ? options.model.mmproj : "off");
  options.settings.mmproj = mmproj;
  const chat::Frontend frontend(*tokenizer, options.answers.template_for(file.metadata()), defaults, 0, mmproj.tokens);
  if (options.is_chat()) return converse(options, file, frontend);
  answer_once(options, file, layout.context, prepare(options, frontend, layout.vocabulary));
}

}  // namespace

Command run_command() {
  Command command{"run", "Chat with a model, or get one answer",
                  "moraine run HuggingFaceTB/SmolLM2-135M-Instruct\n"
                  "moraine run model.gguf \"Why is the sky blue?\" --vram 12GiB\n"
                  "moraine run model.gguf --ids 1,2,3 -n 64 --temp 0 --json"};
  auto& options = command.keep<RunArguments>();
  command.option("-p,--prompt", options.prompt, "Answer this, or the text in @FILE, and exit").value_name("TEXT");
  command.flag("--raw", options.raw, "Continue the prompt as it is, without the chat template");
  command.option("--ids", options.ids, "Continue these token ids, or those in @FILE, and exit").value_name("LIST");
  command.option("--system", options.system, "The system message, or @FILE").value_name("TEXT");
  const auto add_image = [&options](const std::string& path) { options.images.emplace_back(path); };
  command.custom("--image", add_image, "Show the model this PNG, JPEG, WebP or GIF file; may be repeated")
      .value_name("FILE")
      .is_path = true;
  command.flag("--ignore-eos", options.request.ignore_eos, "Go on after the model ends its answer");
  command.flag("--json", options.json, "Print the tokens, text, logits hash and timings as one JSON object");
  command.option("--logits", options.logits, "Write every position's logits as little-endian f32").value_name("FILE");
  command.flag("--profile", options.settings.placement.is_profiled,
               "After each answer, print where the time of its prefill and of a decode step went");
  options.answers.add_to(command);
  add_model_options(command, options.settings);
  add_threads_option(command, options.settings);
  options.model.add_mmproj_option(command);
  options.model.add_to(command);
  const auto parse_question = [&options](const std::string& text) {
    if (options.prompt) fail<UsageError>("Give it in one pair of quotes, or with -p, not both.");
    options.prompt = text;
    options.adds_input = true;
  };
  command.custom("QUESTION", parse_question, "As --prompt, but after the text that is piped in, if any");
  command.translate = translate_llama_flags;
  command.action = [&options] {
    run_on_ranks(options.model.name, options.model.hub, options.settings.placement, [&] { run(options); });
  };
  return command;
}

}  // namespace moraine::cli
