#include "engine/perplexity.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/model_argument.h"
#include "cli/mpirun.h"
#include "cli/progress_bar.h"
#include "cli/settings.h"
#include "text/text_file.h"
#include "text/tokenizer.h"

namespace moraine::cli {
namespace {

constexpr int kDefaultWindow = 512;

struct PerplexityArguments {
  ModelArgument model;
  std::filesystem::path text;
  engine::Settings settings;
  bool json = false;
};

void perplexity(const PerplexityArguments& options) {
  const std::string content = text::read_text_file(options.text);
  const gguf::Reader file(options.model.resolve());
  engine::Settings settings = options.settings;
  const int trained_context = models::Model::describe(file, settings.kv_type).context;
  if (settings.context == 0) settings.context = trained_context;
  const int window = settings.context.value_or(std::min(kDefaultWindow, trained_context));
  settings.context = window;
  settings.draft = {engine::drafting::Mode::kOff};  // Nothing is decoded.

  const text::Tokenizer tokenizer(file.metadata());
  const std::vector<text::Token> tokens = tokenizer.encode(content, text::Special::kNone);
  const std::optional<text::Token> opener = tokenizer.adds_bos() ? tokenizer.bos() : std::nullopt;
  engine::check_perplexity_input(tokens.size(), window, opener.has_value());

  engine::Engine engine(file, settings, progress_bar("Loading"));
  const engine::Perplexity result =
      engine::measure_perplexity(engine, tokens, window, opener, progress_bar("Scoring", Unit::kItems));
  if (options.json) {
    fmt::print(R"({{"version":1,"perplexity":{},"standard_error":{},"tokens":{},"window":{}}})"
               "\n",
               result.value, result.standard_error, result.scored_tokens, window);
  } else {
    fmt::print("perplexity {:.4f} +/- {:.4f} over {} tokens in windows of {}\n", result.value, result.standard_error,
               result.scored_tokens, window);
  }
}

}  // namespace

Command perplexity_command() {
  Command command{"perplexity", "Measure how well a model predicts a text, in windows of --ctx tokens (512)",
                  "moraine perplexity model.gguf -f book.txt --ctx 2048"};
  auto& options = command.keep<PerplexityArguments>();
  command.option("-f,--file", options.text, "The text, or - for standard input").value_name("FILE").required();
  command.flag("--json", options.json, "Print one JSON object");
  add_model_options(command, options.settings);
  add_threads_option(command, options.settings);
  options.model.add_to(command);
  command.ignored_settings = {"ctx"};  // Here it is the window, which changes the figure.
  command.action = [&options] {
    run_on_ranks(options.model.name, options.model.hub, options.settings.placement, [&] { perplexity(options); });
  };
  return command;
}

}  // namespace moraine::cli
