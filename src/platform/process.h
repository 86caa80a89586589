#pragma once

#include <filesystem>
#include <optional>
#include <string>

/// The surroundings that the process was started in.
namespace moraine::platform {

/// Empty if it is not set.
std::string environment_variable(const std::string& name);

std::optional<std::filesystem::path> home_folder();

/// Where the user's programs keep their settings: `$XDG_CONFIG_HOME` or `~/.config`.
std::optional<std::filesystem::path> config_folder();

/// Where the user's programs keep what they can fetch again: `$XDG_CACHE_HOME` or `~/.cache`.
std::optional<std::filesystem::path> cache_folder();

/// Has a write beyond `ulimit -f` fail like any other, instead of ending the process.
void survive_file_size_limit();

/// The columns of the terminal that standard error goes to, if it is one that can redraw a line.
std::optional<int> error_terminal_width();

}  // namespace moraine::platform
