#pragma once

#include <filesystem>
#include <string>

#include "cli/command.h"
#include "engine/drafting/settings.h"
#include "hub/hub.h"

namespace moraine::cli {

/// Adds `--draft`.
void add_draft_option(Command& command, engine::drafting::Settings& settings);

/// Adds the flags that say where models are kept. A command that has them also takes the user's settings.
void add_folder_options(Command& command, hub::Options& options);

/// Adds those, and the flags that say what is pulled from where. If the command has `--draft` by now, that also says
/// whether a drafter is pulled.
void add_hub_options(Command& command, hub::Options& options);

/// Adds the positional argument OUT. Its name must end in `.gguf`, so that a typo overwrites no other kind of file.
void add_output_argument(Command& command, std::filesystem::path& path);

/// Adds `--default-model`.
void add_default_model_option(Command& command, std::string& name);

/// The same options, with progress bars.
hub::Options with_progress_bars(hub::Options options);
/// `hub::resolve` with them.
std::filesystem::path resolve_model(const std::string& model, const hub::Options& options);

/// The positional argument MODEL with the options that say where to find it. A command line that lacks it gets the
/// settings' default model, as long as the argument is marked as required.
struct ModelArgument {
  std::string name;
  std::string default_name;     ///< Only `serve` has the flag.
  std::string mmproj = "auto";  ///< For `chat::find_mmproj`.
  hub::Options hub;

  void add_to(Command& command);
  /// Adds `--mmproj`, which also says whether a vision tower is pulled.
  void add_mmproj_option(Command& command);
  /// A local GGUF file, which is pulled first if need be.
  std::filesystem::path resolve() const { return resolve_model(name, hub); }
};

}  // namespace moraine::cli
