#include <fmt/core.h>

#include "base/ascii.h"
#include "cli/commands.h"
#include "cli/model_argument.h"
#include "gguf/reader.h"
#include "hub/local_models.h"
#include "hub/reference.h"

namespace moraine::cli {
namespace {

/// A repository is asked even if another quantisation of it is here, and what Hugging Face's tools have cached is
/// linked. But what another program has under this very name is not downloaded a second time.
std::filesystem::path pull_model(const ModelArgument& model) {
  if (std::error_code absent; std::filesystem::exists(model.name, absent) || !hub::parse_reference(model.name))
    return model.resolve();
  for (const hub::LocalModel& local : hub::local_models(model.hub)) {
    const bool is_foreign = local.source != hub::Source::kMoraine && local.source != hub::Source::kHuggingFace;
    if (is_foreign && lower_case(local.name) == lower_case(model.name)) return model.resolve();
  }
  return hub::pull(model.name, with_progress_bars(model.hub));
}

}  // namespace

Command pull_command() {
  Command command{"pull", "Download a model from Hugging Face and print its path",
                  "moraine pull smollm2-135m\n"
                  "moraine pull qwen3-coder-30b:Q5_K_M\n"
                  "moraine pull unsloth/Qwen3-Coder-Next-GGUF:Q4_0"};
  auto& model = command.keep<ModelArgument>();
  model.add_mmproj_option(command);
  model.add_to(command);
  // Opening the model checks it, so that a script never gets the path of a file that cannot be read.
  command.action = [&model] { fmt::print("{}\n", gguf::Reader(pull_model(model)).path().string()); };
  return command;
}

}  // namespace moraine::cli
