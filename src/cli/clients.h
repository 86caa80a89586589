#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/client_files.h"

/// The coding agents that `connect` knows, and their settings.
namespace moraine::cli {

/// What a client has to know of a server.
struct Endpoint {
  std::string url;  ///< Without `/v1`.
  std::optional<std::string> key;
  std::optional<int> context;
};

/// A setting of the user's own that `connect` leaves alone, and that sends prompts or a key to the wrong place.
struct Leak {
  document::KeyPath path;
  const char* effect;  ///< Completes "The setting ...".
};

struct Client {
  const char* name;
  const FileFormat& format;
  /// With less, its instructions and tools leave so little room that it compacts all the time.
  int least_context;
  /// Its settings file for all of the user's projects.
  std::filesystem::path (*file)();
  /// The files that outrank that one in the current folder, the weakest first. They need not exist.
  std::vector<std::filesystem::path> (*stronger_files)();
  /// Environment variables that `leaks` looks for, as if a file had them under `env`.
  std::vector<std::string> variables;
  ClientSettings (*settings)(const Endpoint& endpoint);
  /// `settings` is what all its files say together.
  std::vector<Leak> (*leaks)(const nlohmann::json& settings);
};

std::vector<Client> clients();

}  // namespace moraine::cli
