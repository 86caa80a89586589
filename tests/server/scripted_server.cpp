// The real server around a model that replays replies: `scripted_server SCRIPT.json`. The script is an object:
//
//   model     a GGUF file, of which only the tokenizer is used, and the header of a tower that lies beside it
//   template  Jinja
//   replies   each a string or an object; see `ScriptedReply`
//   record    a file that gets a line of JSON for each prompt
//   experts   optional; for each layer, a pair of tier and heat for each expert, which takes 1 MiB
//   gate      optional; a file, until whose creation the first load stays half done
//
// It may also set context, slots, queue, api_key, allow_hosts, allow_origins, connections, patience_seconds,
// memory_bytes, keep_alive_seconds, idle_seconds, reload_seconds and failing_reloads.

#include <fmt/core.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "chat/mmproj.h"
#include "gguf/reader.h"
#include "image/picture.h"
#include "scripted_model.h"
#include "server/server.h"
#include "server/single_model.h"
#include "text/text_file.h"

namespace moraine::server {
namespace {

using Json = nlohmann::json;

ScriptedReply reply_from(const Json& json) {
  if (json.is_string()) return {.text = json.get<std::string>()};
  return {.text = json.value("text", ""),
          .when = json.value("when", ""),
          .prompt_seconds = json.value("prompt_seconds", 0.0),
          .token_seconds = json.value("token_seconds", 0.0),
          .is_endless = json.value("endless", false),
          .after_forcing = json.value("after_forcing", ""),
          .error = json.value("error", ""),
          .loses_gpu = json.value("loses_gpu", false)};
}

engine::Inventory inventory_from(const Json& layers) {
  engine::Inventory inventory{.dense_bytes = kGiB, .has_gpu = true, .summary = "Running on a script."};
  experts::Survey& survey = inventory.experts;
  const std::array bytes = {&survey.vram_bytes, &survey.ram_bytes, &survey.disk_bytes};
  for (const Json& layer : layers) {
    experts::LayerSurvey& row = survey.layers.emplace_back();
    for (const Json& expert : layer) {
      const auto tier = expert.at(0).get<size_t>();
      row.tiers.push_back(static_cast<experts::Tier>(tier));
      row.heat.push_back(expert.at(1).get<float>());
      *bytes.at(tier) += kMiB;
    }
  }
  return inventory;
}

Script script_from(const Json& json) {
  Script script;
  for (const Json& reply : json.at("replies")) script.replies.push_back(reply_from(reply));
  script.context = json.value("context", script.context);
  script.slots = json.value("slots", script.slots);
  script.queue = json.value("queue", script.queue);
  script.inventory = inventory_from(json.value("experts", Json::array()));
  script.record = [path = json.at("record").get<std::string>()](const std::string& prompt, const engine::Task& task) {
    Json line = {{"prompt", prompt}, {"tokens", task.prompt}, {"images", Json::array()}};
    for (const auto& [image, first] : task.images) line["images"].push_back({image->width(), image->height()});
    std::ofstream(path, std::ios::app) << line.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
  };
  return script;
}

Settings settings_from(const Json& json) {
  Settings settings{.port = 0};
  if (json.contains("api_key")) settings.access.key = json["api_key"].get<std::string>();
  settings.access.hosts = json.value("allow_hosts", settings.access.hosts);
  settings.access.origins = json.value("allow_origins", settings.access.origins);
  settings.keep_alive = Seconds(json.value("keep_alive_seconds", settings.keep_alive.count()));
  http::Limits& limits = settings.limits;
  limits.memory_bytes = json.value("memory_bytes", limits.memory_bytes);
  limits.connections = json.value("connections", limits.connections);
  const Seconds patience(json.value("patience_seconds", Seconds(limits.patience).count()));
  limits.patience = std::chrono::ceil<std::chrono::milliseconds>(patience);
  return settings;
}

void run(const Json& json) {
  const auto file = std::make_shared<gguf::Reader>(json.at("model").get<std::string>());
  const text::Tokenizer tokenizer(file->metadata());
  const Script script = script_from(json);
  const Server server(settings_from(json));
  log::info("Listening on {} while the model loads.", server.url());
  const auto frontend = [&] {
    return chat::Frontend(tokenizer, json.at("template").get<std::string>(), {.sampling = {.temperature = 0}}, 0,
                          chat::find_mmproj(*file, "auto").tokens);
  };
  const auto load = [&, reloads = -1](ModelHost& /*host*/, const Progress& progress) mutable {
    while (json.contains("gate") && !std::filesystem::exists(json["gate"].get<std::string>())) {
      progress(kGiB, 2 * kGiB);
      std::this_thread::sleep_for(Seconds(0.01));
    }
    if (++reloads > 0) {
      std::this_thread::sleep_for(Seconds(json.value("reload_seconds", 0.0)));
      if (reloads <= json.value("failing_reloads", 0)) fail("The script says so.");
    }
    return start_scripted_model(tokenizer, script);
  };
  ModelHost::Options options;
  if (json.contains("idle_seconds")) options.idle.emplace(json["idle_seconds"].get<double>());
  SingleModel model(
      [&] { return std::make_shared<ServedModel>("scripted", script.slots, file, frontend, load, options); });
  server.run(model);
}

}  // namespace
}  // namespace moraine::server

int main(int argc, char** argv) {
  try {
    if (argc != 2) moraine::fail("Usage: scripted_server SCRIPT.json");
    moraine::server::run(nlohmann::json::parse(moraine::text::read_text_file(argv[1])));
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
