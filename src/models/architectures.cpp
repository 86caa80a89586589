#include "models/architectures.h"

#include "base/error.h"
#include "base/printable.h"

namespace moraine::models {
namespace {

struct Known {
  std::string_view name;
  LoadArchitecture load;
};

constexpr Known kArchitectures[] = {{"deepseek41", load_deepseek41}, {"granitemoe", load_granitemoe},
                                    {"llama", load_llama},           {"muse-glimmer", load_muse_glimmer},
                                    {"qwen3", load_qwen3},           {"qwen35", load_qwen35},
                                    {"qwen35moe", load_qwen35moe},   {"qwen3moe", load_qwen3moe},
                                    {"qwen3next", load_qwen3next},   {"qwen4exp", load_qwen4exp}};

}  // namespace

LoadArchitecture find_architecture(const std::string& name) {
  std::string supported;
  for (const Known& known : kArchitectures) {
    if (known.name == name) return known.load;
    supported += (supported.empty() ? "" : ", ") + std::string(known.name);
  }
  fail("The architecture \"{}\" is not supported. Moraine runs {}.", printable(name), supported);
}

}  // namespace moraine::models
