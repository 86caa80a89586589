#include <algorithm>

#include "base/ascii.h"
#include "base/log.h"
#include "base/log_times.h"
#include "base/printable.h"
#include "cli/commands.h"
#include "cli/detach.h"
#include "cli/mpirun.h"
#include "cli/progress_bar.h"
#include "cli/served_library.h"
#include "cli/server_records.h"
#include "platform/background.h"
#include "platform/memory.h"
#include "server/single_model.h"
#include "server/switching_pool.h"

namespace moraine::cli {
namespace {

/// Connections beyond those of requests that run or wait, for health checks and clients between two requests.
constexpr size_t kSpareConnections = 256;

server::Settings server_settings(const ServeOptions& options) {
  server::Settings settings = options.server;
  settings.version = MORAINE_VERSION;
  settings.limits.connections = options.scheduler.slots + options.scheduler.queue + kSpareConnections;
  settings.limits.memory_bytes = options.scheduler.request_ram;
  return settings;
}

/// Finds the files that have replaced a served model's.
class Successor {
 public:
  /// The first `take` gives the files as they are now.
  explicit Successor(std::filesystem::path path)
      : path_(std::move(path)), file_(std::make_unique<gguf::Reader>(path_)) {}

  /// Whether the new files are whole, and have stayed the same since the call before.
  bool has_settled() {
    try {
      if (file_) {
        file_->check_unchanged();
        return true;
      }
      file_ = std::make_unique<gguf::Reader>(path_);
    } catch (const Error& error) {
      log::debug("{}", printable(error.what()));
      file_.reset();
    }
    return false;
  }

  std::unique_ptr<gguf::Reader> take() { return std::move(file_); }

 private:
  std::filesystem::path path_;
  std::unique_ptr<gguf::Reader> file_;
};

std::shared_ptr<server::ServedModel> open_model(const ServeOptions& options,
                                                const std::shared_ptr<const gguf::Reader>& file) {
  const engine::Mmproj mmproj = chat::find_mmproj(*file, options.model.mmproj);
  const auto load = [&options, file, settings = options.engine_with(mmproj)](server::ModelHost& /*host*/,
                                                                             const Progress& progress) {
    return engine::start_scheduler(*file, settings, options.scheduler, progress);
  };
  const std::string name = printable(options.alias.empty() ? file->path().stem().string() : options.alias);
  return std::make_shared<server::ServedModel>(
      name, options.scheduler.slots, file, [&] { return options.frontend_for(*file, mmproj); }, load,
      server::ModelHost::Options{.idle = options.idle, .first_progress = progress_bar("Loading")});
}

/// What `serve` takes besides the settings.
struct Launch {
  bool detaches = false;
  bool opens_page = false;
};

void open_page(const std::string& url) {
  if (!platform::open_in_browser(url)) log::warning("No browser could be started. Open {} in yours.", url);
}

void run_server(const server::Server& server, server::ModelPool& models, const ServerFolder& folder,
                const Launch& launch) {
  RecordKeeper keeper(folder, server.local_url(), server.port(), models);
  server.run(models, keeper.stop_token(), [&] {
    keeper.note_ready();
    if (launch.opens_page) open_page(server.local_url());
  });
}

void serve_one(const ServeOptions& options, const Launch& launch) {
  Successor successor(options.model.resolve());
  const ServerFolder folder;
  const server::Server server(server_settings(options));
  log::info("Listening on {} while the model loads.", server.url());
  server::SingleModel model([&] { return open_model(options, successor.take()); },
                            [&] { return successor.has_settled(); });
  run_server(server, model, folder, launch);
}

void serve_all(const ServeOptions& options, const Launch& launch, const ModelSettings& settings) {
  const ServerFolder folder;
  const server::Server server(server_settings(options));
  ServedLibrary library(options, settings, folder.path());
  server::SwitchingPool models(library);
  const size_t count = models.list().size();
  log::info("Serving {} model{} on {}. Its page downloads more. Ctrl-C stops it.", count, count == 1 ? "" : "s",
            server.url());
  run_server(server, models, folder, launch);
}

void check_for_one_model(const Flags& flags) {
  for (const char* key : {"alias", "chat-template"}) {
    if (!flags.at(key).empty()) fail<UsageError>("--{} is for one model. Name that model too.", key);
  }
  for (const std::string& choice : flags.at("mmproj")) {
    if (lower_case(choice).ends_with(".gguf")) fail<UsageError>("--mmproj FILE is for one model. Name that model too.");
  }
}

void serve(ServeOptions& options, const Launch& launch, const Flags& flags, const std::filesystem::path& config) {
  const bool has_model = !options.model.name.empty();
  if (options.engine.placement.world != nullptr && (!has_model || launch.detaches))
    fail<UsageError>("Under mpirun, serve needs a model's name and cannot take --detach.");
  options.settle();
  options.scheduler.request_ram =
      plan::request_ram_of(std::min(platform::available_ram(), options.engine.placement.ram.value_or(UINT64_MAX)));
  if (!has_model) check_for_one_model(flags);
  if (has_model && options.disk_bytes && options.scheduler.cache.folder.empty())
    fail<UsageError>("--cache-disk needs --cache-dir.");

  // The Start menu's entry is opened again and again.
  if (launch.opens_page && !has_model) {
    for (const ServerRecord& running : running_servers()) {
      if (running.port == options.server.port) return open_page(running.url);
    }
  }
  if (launch.detaches) {
    if (has_model) options.model.resolve();  // A download shows its progress here.
    return fmt::print("{}\n", start_detached_server(options.server.port));
  }
  log::show_times();
  return has_model ? serve_one(options, launch) : serve_all(options, launch, {flags, config});
}

}  // namespace

Command settings_command() {
  Command command;
  command.keep<ServeOptions>().add_to(command);
  return command;
}

Command serve_command(const std::filesystem::path& config) {
  Command command{"serve", "Serve one model, or all that are here, over OpenAI's, Anthropic's and Ollama's APIs",
                  "moraine serve --detach\n"
                  "moraine serve HuggingFaceTB/SmolLM2-135M-Instruct\n"
                  "moraine serve model.gguf --host 0.0.0.0 --api-key KEY --cache-dir prompts"};
  auto& options = command.keep<ServeOptions>();
  auto& launch = command.keep<Launch>();
  command.flag("--detach", launch.detaches, "Go on in the background, with a log file, until \"moraine stop\"");
  command.flag("--open", launch.opens_page, "Open the web page in a browser");
  options.add_to(command);
  auto& flags = command.keep<Flags>();
  command.on_parsed = [&flags](const Command& self) {
    for (const Option& option : self.options) flags[option.key()] = option.given;
  };
  command.action = [&] {
    run_on_ranks(options.model.name, options.model.hub, options.engine.placement,
                 [&] { serve(options, launch, flags, config); });
  };
  return command;
}

}  // namespace moraine::cli
