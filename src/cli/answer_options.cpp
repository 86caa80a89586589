#include "cli/answer_options.h"

#include "cli/settings.h"
#include "text/chat_template.h"
#include "text/text_file.h"

namespace moraine::cli {
namespace {

void add_sampling_options(Command& command, chat::SamplingChoices& choices) {
  const auto add = [&](const char* names, auto& choice, auto built_in, const char* help) {
    command.option(names, choice, help).shown_default(show_value(built_in));
  };
  constexpr engine::Sampling kBuiltIn;
  add("--temp", choices.temperature, kBuiltIn.temperature, "The temperature; 0 always takes the likeliest token");
  add("--top-k", choices.top_k, kBuiltIn.top_k, "Keep so many of the likeliest tokens; 0 keeps all");
  add("--top-p", choices.top_p, kBuiltIn.top_p, "Keep the fewest tokens that have this probability together");
  add("--min-p", choices.min_p, kBuiltIn.min_p, "Drop tokens less likely than this times the likeliest");
  add("--repeat-penalty", choices.repeat_penalty, kBuiltIn.repeat_penalty,
      "Divide the logits of recent tokens by this");
  add("--presence-penalty", choices.presence_penalty, kBuiltIn.presence_penalty,
      "Take this from the logits of the answer's tokens");
  add("--frequency-penalty", choices.frequency_penalty, kBuiltIn.frequency_penalty,
      "Take this for each use of a token in the answer");
  add("--repeat-last-n", choices.penalty_window, kBuiltIn.penalty_window, "How many tokens count as recent; -1 is all");
  command.option("-s,--seed", choices.seed, "The same seed gives the same answer").shown_default("random");
}

}  // namespace

void AnswerOptions::add_to(Command& command) {
  const auto parse_limit = [this](Text text) {
    const int limit = parse_count(text, -1, kMaxTokens);
    chosen.max_tokens = limit < 0 ? std::nullopt : std::optional(limit);
  };
  command.custom("-n,--max-tokens", parse_limit, "The most tokens of an answer, unless a request says; -1 for no limit")
      .value_name("N")
      .shown_default("-1");
  command.option("--chat-template", chat_template, "Use this Jinja file instead of the model's template")
      .value_name("FILE");
  command
      .custom(
          "--chat-template-kwargs", [this](Text text) { chosen.add_template_arguments(text); },
          "Variables for the template, as a JSON object, unless a request sets them")
      .value_name("JSON");
  const auto parse_budget = [this](Text text) { chosen.thinking_budget = parse_count(text, 0, kMaxTokens); };
  command.custom("--thinking-budget", parse_budget, "Close a thought after so many tokens, unless a request says")
      .value_name("N")
      .shown_default("none");
  add_sampling_options(command, chosen.sampling);
}

void AnswerOptions::check() const { engine::check(chat::resolve_sampling(chosen.sampling)); }

chat::Defaults AnswerOptions::defaults_for(const gguf::Metadata& model) const {
  chat::Defaults defaults = chosen;
  defaults.sampling = chat::with_model_recommendations(chosen.sampling, model);
  return defaults;
}

std::optional<std::string> AnswerOptions::template_for(const gguf::Metadata& model) const {
  return chat_template ? text::read_text_file(*chat_template) : text::chat_template_of(model);
}

}  // namespace moraine::cli
