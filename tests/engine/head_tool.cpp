// head_tool MODEL DRAFT GPU READ DEPTH TOKEN...
// Reads the first READ tokens, steps through the others but the last, and makes DEPTH drafts after that one. Writes
// the head's logits to standard output, for comparison with a reference. GPU is a number or "none".

#include <cstdio>
#include <string>

#include "engine/engine.h"

int main(int argc, char** argv) {
  using namespace moraine;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  engine::Settings settings{.kv_type = compute::KvType::F32, .prompt_chunk = compute::kPageTokens};
  settings.draft.choose(arguments.at(1));
  settings.placement.gpus = arguments.at(2) == "none" ? std::vector<int>() : std::vector{std::stoi(arguments.at(2))};
  settings.placement.cpu.threads = 1;
  std::vector<engine::Token> tokens;
  for (const std::string& token : std::span(arguments).subspan(5)) tokens.push_back(std::stoi(token));

  const gguf::Reader file(arguments.at(0));
  engine::Engine engine(file, settings);
  engine::Evaluator& evaluator = engine.evaluator();
  engine::Sequence sequence = engine.new_sequence();
  evaluator.prefill(sequence, std::span(tokens).first(std::stoi(arguments.at(3))));
  engine::Token latest = tokens[sequence.size()];
  const engine::Run runs[] = {{&sequence, {&latest, 1}}};
  for (; sequence.size() + 1 < std::ssize(tokens); latest = tokens[sequence.size()]) evaluator.step(runs);
  for (int ahead = 0; ahead < std::stoi(arguments.at(4)); ++ahead) {
    const std::vector block(engine.layout().draft_block, latest);
    latest = evaluator.draft(std::vector<engine::Run>{{&sequence, block}}, ahead).front();
    const engine::Logits logits = evaluator.logits(0, engine.layout().draft_block);
    std::fwrite(logits.data, sizeof(float), logits.size(), stdout);
  }
}
