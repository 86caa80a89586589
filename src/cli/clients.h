#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/client_files.h"

/// The coding agents and editors that `connect` knows, and their settings.
namespace moraine::cli {

/// What a client has to know of a server.
struct Endpoint {
  std::string url;  ///< Without `/v1`.
  std::optional<std::string> key;
  std::optional<int> context{};
  /// A server with one model answers to any name, so its clients' settings outlast a change of model.
  std::string model = "local";
  bool embeds = false;
  bool takes_images = false;
  std::vector<std::string> infill_tokens{};  ///< For the prefix, the suffix and the middle, or none.
};

/// A setting of the user's own that `connect` leaves alone, and that sends prompts or a key to the wrong place.
struct Leak {
  document::KeyPath path;
  const char* effect;  ///< Completes "The setting ...".
};

/// A second file of a client's, in the folder of its first.
struct CompanionFile {
  const char* name;
  ClientSettings (*settings)(const Endpoint& endpoint);  ///< The file is JSON.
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
  std::optional<CompanionFile> companion{};
  const char* last_step = nullptr;  ///< What the user must still do, if anything.
  bool takes_embeddings = false;
};

std::vector<Client> clients();

}  // namespace moraine::cli
