#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "base/printable.h"
#include "cli/client_warnings.h"
#include "cli/clients.h"
#include "cli/commands.h"
#include "cli/server_argument.h"
#include "cli/settings.h"
#include "hub/json.h"
#include "platform/http.h"
#include "platform/user_file.h"

namespace moraine::cli {
namespace {

namespace fs = std::filesystem;

struct ConnectArguments {
  std::string client;
  ServerArgument server;
  std::optional<int> context;
  bool write = false;
  fs::path file;
};

hub::Json ask(const ServerArgument& server, const std::string& path) {
  return hub::parse_json(server.get(path), "The answer of " + server.url());
}

/// Of a server with several models, this is the one that was named, or else its default.
hub::Json ask_for_properties(const ServerArgument& server, const hub::Json& library) {
  try {
    return ask(server, "/props?model=" + platform::escape_path(server.model()));
  } catch (const Error&) {
    if (library.at("switches") == false || library.at("models").empty()) throw;
    std::vector<std::string> names;
    for (const hub::Json& model : library.at("models")) names.push_back(printable(model.at("name").get<std::string>()));
    if (std::ranges::count(names, server.model()) > 0) throw;
    fail<UsageError>("Name one of the server's models after the client: {}.", fmt::join(names, ", "));
  }
}

void ask_about_model(const ServerArgument& server, Endpoint& endpoint) {
  const hub::Json library = ask(server, "/library");
  hub::Json properties = ask_for_properties(server, library);
  const auto context = [&] { return properties.at("default_generation_settings").at("n_ctx").get<int>(); };
  endpoint.model = library.at("switches") == true ? properties.at("model_alias").get<std::string>() : Endpoint().model;
  endpoint.embeds = properties.at("embedding_length") > 0;
  endpoint.takes_images = properties.at("modalities").at("vision") == true;
  endpoint.infill_tokens = properties.at("infill_tokens").get<std::vector<std::string>>();
  if (context() == 0 && !endpoint.embeds && !endpoint.context) {
    log::info("Loading {}, since only that shows how large a context fits", printable(endpoint.model));
    server.post("/api/generate", hub::Json{{"model", endpoint.model}}.dump());
    properties = ask(server, "/props?model=" + platform::escape_path(endpoint.model));
  }
  if (context() > 0) endpoint.context = context();
}

/// A server that refuses is an error, since it would refuse the client too. One that does not answer is none.
Endpoint find_endpoint(const Client& client, const ConnectArguments& options) {
  const ServerArgument& server = options.server;
  Endpoint endpoint{server.url(), server.key(), options.context};
  if (!server.model().empty()) endpoint.model = server.model();
  log::info("Asking {} for the size of its context", server.url());
  try {
    hub::reading("The answer of " + server.url(), [&] { ask_about_model(server, endpoint); });
  } catch (const platform::NetworkError& error) {
    log::warning(
        "No server answers there ({}). Connect again once \"moraine serve\" runs, so that the client learns its "
        "context.",
        printable(error.what()));
  }
  if (endpoint.embeds && !client.takes_embeddings)
    fail("The model is an embedding model, and {} needs one that writes text.", client.name);
  if (!endpoint.embeds && endpoint.context && *endpoint.context < client.least_context) {
    log::warning(
        "A context of {0} tokens is too small for {1}, which needs {2}. Serve with --ctx {2} or more, and connect "
        "again.",
        *endpoint.context, client.name, client.least_context);
  }
  return endpoint;
}

/// A file as it is, and with the settings.
struct FileChange {
  FileChange(fs::path path, const FileFormat& format, const ClientSettings& settings)
      : file(std::move(path)), before(read_client_file(file)), after(format.merge(before, settings, file.string())) {}

  void save(platform::Readers readers) const {
    if (after == before) return log::info("{} already has these settings.", printable(file.string()));
    if (fs::exists(file)) log::info("The earlier settings are kept in {}", printable(platform::back_up(file).string()));
    platform::save_user_file(file, after, readers);
  }

  fs::path file;
  std::string before;
  std::string after;
};

/// No file is written unless all can be merged.
void write(const Client& client, const Endpoint& endpoint, const fs::path& file) {
  std::vector<FileChange> changes = {{file, client.format, client.settings(endpoint)}};
  if (client.companion)
    changes.emplace_back(file.parent_path() / client.companion->name, kJsonFile, client.companion->settings(endpoint));
  for (const FileChange& change : changes) {
    change.save(endpoint.key && change.file == file ? platform::Readers::kOwnerOnly : platform::Readers::kAsBefore);
    fmt::print("{}\n", change.file.string());
  }
}

void print(const Client& client, const Endpoint& endpoint, const fs::path& file) {
  if (const std::optional<CompanionFile>& companion = client.companion) {
    log::info("{} should have these settings: {}", printable((file.parent_path() / companion->name).string()),
              printable(hub::Json::parse(kJsonFile.merge("", companion->settings(endpoint), companion->name)).dump()));
  }
  log::info("These settings belong in {}. Add --write to merge them into it.", printable(file.string()));
  fmt::print("{}", client.format.merge("", client.settings(endpoint), file.string()));
}

void connect(const ConnectArguments& options) {
  const std::vector<Client> all = clients();
  const Client& client = *std::ranges::find(all, options.client, &Client::name);
  const Endpoint endpoint = find_endpoint(client, options);
  const fs::path file = options.file.empty() ? client.file() : fs::absolute(options.file);
  (options.write ? write : print)(client, endpoint, file);
  warn_of_other_settings(client, endpoint, fs::absolute(file).lexically_normal());
  if (client.last_step != nullptr) log::info("{}", client.last_step);
}

}  // namespace

Command connect_command() {
  Command command{
      "connect", "Print an agent's or an editor's settings for the server, or write them",
      "moraine connect claude-code\nmoraine connect codex --write\nmoraine connect zed qwen3-coder-30b --write"};
  auto& options = command.keep<ConnectArguments>();
  std::vector<std::string> names;
  for (const Client& client : clients()) names.emplace_back(client.name);
  command.positional("CLIENT", options.client, "The agent or editor").choices(names);
  command.flag("--write", options.write, "Merge the settings into the client's file, and keep a backup of that");
  command.option("--file", options.file, "Another file than the client's usual one").value_name("FILE");
  options.server.add_to(command);
  const auto parse_context = [&options](Text text) { options.context = parse_count(text, 1, kMaxTokens); };
  command.custom("-c,--ctx", parse_context, "The server's context, in case it is not running").value_name("N");
  command.action = [&options] { connect(options); };
  return command;
}

}  // namespace moraine::cli
