#pragma once

#include <filesystem>

#include "cli/clients.h"

namespace moraine::cli {

/// Warns of all that would undo `connect` once `file` has the settings for `endpoint`: other keys in that file, files
/// that outrank it, and environment variables.
void warn_of_other_settings(const Client& client, const Endpoint& endpoint, const std::filesystem::path& file);

}  // namespace moraine::cli
