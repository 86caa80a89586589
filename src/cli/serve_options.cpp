#include "cli/serve_options.h"

#include <algorithm>

#include "chat/embedding.h"
#include "cli/llama_flags.h"
#include "cli/settings.h"

namespace moraine::cli {
namespace {

constexpr int kMaxRequests = 1024;
constexpr double kMaxIdleSeconds = 1e8;

Option& add_count(Command& command, const char* names, int& count, int least, int most, const char* help) {
  const auto parse = [&count, least, most](Text text) { count = parse_count(text, least, most); };
  return command.custom(names, parse, help).value_name("N").shown_default(show_value(count));
}

template <class Bytes>
Option& add_size(Command& command, const char* names, Bytes& bytes, const char* help) {
  return command.custom(names, [&bytes](Text text) { bytes = parse_space(text); }, help).value_name("SIZE");
}

void add_network_options(Command& command, server::Settings& settings) {
  server::Access& access = settings.access;
  command.option("--host", settings.host, "The address to listen on; all but loopback need a key")
      .value_name("ADDRESS");
  add_count(command, "--port", settings.port, 0, kMaxPort, "The port to listen on; 0 takes a free one");
  command.option("--api-key", access.key, "The key that clients must send")
      .value_name("KEY")
      .environment("MORAINE_API_KEY")
      .secret();
  command.flag("--no-api-key", access.waives_key, "Serve other machines without a key");
  command.option("--allow-host", access.hosts, "Further names that a server without a key may be called by")
      .value_name("LIST");
  command.option("--allow-origin", access.origins, "Web pages that may call the server, as http://localhost:3000")
      .value_name("LIST");
}

void add_scheduler_options(Command& command, ServeOptions& options) {
  engine::SchedulerSettings& settings = options.scheduler;
  engine::CacheSettings& cache = settings.cache;
  add_count(command, "--parallel", settings.slots, 1, kMaxRequests, "The most requests that run at once");
  add_count(command, "--queue", settings.queue, 0, kMaxRequests, "The most requests that wait; others get status 429");
  add_size(command, "--cache-device", cache.device_bytes,
           "For cached prompts where the model runs; by default a share");
  // llama-server has the same flag, in MiB.
  const auto parse_ram = [&cache](Text text) { cache.ram_bytes = parse_size(lacks_unit(text) ? text + "MiB" : text); };
  command.custom("--cache-ram", parse_ram, "RAM to set aside for cached prompts; by default a share")
      .value_name("SIZE");
  command.option("--cache-dir", cache.folder, "Also keep cached prompts here, across restarts").value_name("FOLDER");
  add_size(command, "--cache-disk", options.disk_bytes, "The most that --cache-dir holds")
      .shown_default(format_size(cache.disk_bytes));
  const auto parse_idle = [&options](Text text) {
    double seconds = 0;
    read_value(text, seconds);
    if (seconds <= 0 || seconds > kMaxIdleSeconds) fail<UsageError>("{} is not a usable number of seconds.", text);
    options.idle.emplace(seconds);
  };
  command.custom("--idle-unload", parse_idle, "Unload the model after so long without a request")
      .value_name("SECONDS")
      .shown_default("never");
}

}  // namespace

void ServeOptions::add_to(Command& command) {
  add_network_options(command, server);
  add_scheduler_options(command, *this);
  command.option("--alias", alias, "The model's name in answers; by default its file's").value_name("NAME");
  answers.add_to(command);
  add_model_options(command, engine);
  add_threads_option(command, engine);
  add_default_model_option(command, model.default_name);
  model.add_mmproj_option(command);
  model.add_to(command);
  std::ranges::find(command.options, "MODEL", &Option::key)->is_required = false;
  command.translate = translate_llama_flags;
}

void ServeOptions::settle() {
  answers.check();
  server::check_access(server.access, server.host);
  scheduler.cache.disk_bytes = disk_bytes.value_or(scheduler.cache.disk_bytes);
}

engine::Settings ServeOptions::engine_with(const engine::Mmproj& mmproj) const {
  engine::Settings settings = engine;
  settings.mmproj = mmproj;
  return settings;
}

chat::Frontend ServeOptions::frontend_for(const gguf::Reader& file, const engine::Mmproj& mmproj) const {
  const gguf::Metadata& metadata = file.metadata();
  return {text::Tokenizer(metadata), answers.template_for(metadata), answers.defaults_for(metadata),
          chat::embedding_width(metadata), mmproj.tokens};
}

}  // namespace moraine::cli
