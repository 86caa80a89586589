#include "models/deepseek/engram.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "compute/routines/routine.h"

namespace moraine::models {
namespace {

using compute::kMixedStreams;

/// Tokens that differ only in case, accents or spaces are hashed alike, and padding precedes the sequence. An n-gram
/// that reaches back into an image is padded from there on.
NGramRows::Spelling by_token_map(const Loader& loader) {
  const Keys& keys = loader.keys();
  auto map = keys.get("engram.token_map", std::vector<int>());
  if (std::ssize(map) != loader.vocabulary() || std::ranges::min(map) < 0) {
    fail("{} must have a number of 0 or more for each of the {} tokens.", keys.name("engram.token_map"),
         loader.vocabulary());
  }
  const int padding = keys.get("engram.pad_token_id", -1);
  if (padding < 0 || padding >= loader.vocabulary())
    fail("{} is missing or outside the vocabulary.", keys.name("engram.pad_token_id"));
  return [map = std::move(map), padding](Recent tokens) {
    std::fill(std::ranges::find(tokens, -1), tokens.end(), padding);
    for (int& token : tokens) token = map[token];
    return tokens;
  };
}

}  // namespace

Engram::Engram(Loader& loader, int layer, int module, int modules)
    : rows_(loader, module, modules, by_token_map(loader)),
      keys_and_value_(
          loader.matrix(in_layer(layer, "engram_kv.weight"), rows_.width(), (kMixedStreams + 1) * loader.width())),
      gate_(loader.floats(in_layer(layer, "engram_gate.weight"), {loader.width(), kMixedStreams})),
      epsilon_(loader.epsilon()) {}

void Engram::add(const Pass& pass) const {
  const auto scope = pass.scope();
  const compute::Rows memory = pass.rows(keys_and_value_.out);
  pass.project(rows_.take(pass), {{keys_and_value_, {memory}}});
  pass.device.run(compute::AdmitEngram{pass.batch, memory, gate_, epsilon_, pass.residual});
}

}  // namespace moraine::models
