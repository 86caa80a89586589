#include "cli/sampling_options.h"

#include <random>

#include "base/error.h"
#include "base/log.h"
#include "base/printable.h"
#include "gguf/metadata.h"

namespace moraine::cli {
namespace {

using engine::Sampling;

template <class T>
void recommend(Sampling& sampling, T Sampling::* field, const gguf::Metadata& metadata, const std::string& key) {
  try {
    Sampling changed = sampling;
    changed.*field = metadata.get(key, sampling.*field);
    engine::check(changed);
    sampling = changed;
  } catch (const Error& error) {
    log::warning("The model's {} is ignored. {}", key, printable(error.what()));
  }
}

}  // namespace

void SamplingOptions::add_to(Command& command) {
  values_.seed = std::random_device()();
  const size_t first = command.options.size();
  command.option("--temp", values_.temperature, "The temperature; 0 always takes the likeliest token");
  command.option("--top-k", values_.top_k, "Keep so many of the likeliest tokens; 0 keeps all");
  command.option("--top-p", values_.top_p, "Keep the fewest tokens that have this probability together");
  command.option("--min-p", values_.min_p, "Drop tokens less likely than this times the likeliest");
  command.option("--repeat-penalty", values_.repeat_penalty, "Divide the logits of recent tokens by this");
  command.option("--presence-penalty", values_.presence_penalty, "Take this from the logits of the answer's tokens");
  command.option("--frequency-penalty", values_.frequency_penalty, "Take this for each use of a token in the answer");
  command.option("--repeat-last-n", values_.penalty_window, "How many tokens count as recent; -1 is all");
  command.option("-s,--seed", values_.seed, "The same seed gives the same answer").shown_default("random");
  for (size_t i = first; i < command.options.size(); ++i) {
    Option& option = command.options[i];
    option.parse = [this, key = option.key(), parse = option.parse](const std::string& text) {
      parse(text);
      chosen_.insert(key);
    };
  }
}

Sampling SamplingOptions::for_model(const gguf::Metadata& metadata) const {
  Sampling sampling = values_;
  const auto fill = [&](const char* option, auto field, const std::string& name) {
    if (!chosen_.contains(option)) recommend(sampling, field, metadata, "general.sampling." + name);
  };
  fill("temp", &Sampling::temperature, "temp");
  fill("top-k", &Sampling::top_k, "top_k");
  fill("top-p", &Sampling::top_p, "top_p");
  fill("min-p", &Sampling::min_p, "min_p");
  fill("repeat-penalty", &Sampling::repeat_penalty, "penalty_repeat");
  fill("repeat-last-n", &Sampling::penalty_window, "penalty_last_n");
  return sampling;
}

}  // namespace moraine::cli
