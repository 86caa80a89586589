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
using Text = const std::string&;

struct Options {
  std::string client;
  ServerArgument server;
  std::optional<int> context;
  bool write = false;
  fs::path file;
};

/// Empty if no server answers. One that refuses is an error, since it would refuse the client too.
std::optional<int> ask_for_context(const ServerArgument& server) {
  log::info("Asking {} for the size of its context", server.url());
  std::string body;
  try {
    body = server.get("/props");
  } catch (const platform::NetworkError& error) {
    log::warning(
        "No server answers there ({}). Connect again once \"moraine serve\" runs, so that the client learns its "
        "context.",
        printable(error.what()));
    return std::nullopt;
  }
  const std::string origin = "The answer of " + server.url();
  return hub::reading(
      origin, [&] { return hub::parse_json(body, origin).at("default_generation_settings").at("n_ctx").get<int>(); });
}

Endpoint find_endpoint(const Client& client, const Options& options) {
  Endpoint endpoint{options.server.url(), options.server.key()};
  const std::optional<int> served = ask_for_context(options.server);
  endpoint.context = served > 0 ? served : options.context;
  if (endpoint.context && *endpoint.context < client.least_context) {
    log::warning(
        "A context of {0} tokens is too small for {1}, which needs {2}. Serve with --ctx {2} or more, and connect "
        "again.",
        *endpoint.context, client.name, client.least_context);
  }
  return endpoint;
}

void write(const Client& client, const Endpoint& endpoint, const fs::path& file) {
  const std::string before = read_client_file(file);
  const std::string after = client.format.merge(before, client.settings(endpoint), file.string());
  if (after == before) return log::info("The file already has these settings.");
  if (fs::exists(file)) log::info("The earlier settings are kept in {}", printable(platform::back_up(file).string()));
  platform::save_user_file(file, after, endpoint.key ? platform::Readers::kOwnerOnly : platform::Readers::kAsBefore);
}

void connect(const Options& options) {
  const std::vector<Client> all = clients();
  const Client& client = *std::ranges::find(all, options.client, &Client::name);
  const Endpoint endpoint = find_endpoint(client, options);
  const fs::path file = options.file.empty() ? client.file() : fs::absolute(options.file);
  if (options.write) {
    write(client, endpoint, file);
    fmt::print("{}\n", file.string());
  } else {
    log::info("These settings belong in {}. Add --write to merge them into it.", printable(file.string()));
    fmt::print("{}", client.format.merge("", client.settings(endpoint), file.string()));
  }
  warn_of_other_settings(client, endpoint, fs::absolute(file).lexically_normal());
}

}  // namespace

Command connect_command() {
  Command command{"connect", "Print a coding agent's settings for the server, or write them",
                  "moraine connect claude-code\nmoraine connect codex --write"};
  auto& options = command.keep<Options>();
  std::vector<std::string> names;
  for (const Client& client : clients()) names.emplace_back(client.name);
  command.positional("CLIENT", options.client, "The agent").choices(names);
  command.flag("--write", options.write, "Merge the settings into the client's file, and keep a backup of that");
  command.option("--file", options.file, "Another file than the client's usual one").value_name("FILE");
  options.server.add_to(command);
  const auto parse_context = [&options](Text text) { options.context = parse_count(text, 1, kMaxTokens); };
  command.custom("-c,--ctx", parse_context, "The server's context, in case it is not running").value_name("N");
  command.action = [&options] { connect(options); };
  return command;
}

}  // namespace moraine::cli
