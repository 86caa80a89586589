#include <fmt/core.h>

#include "base/log.h"
#include "base/printable.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/model_argument.h"
#include "cli/table.h"
#include "hub/local_models.h"

namespace moraine::cli {
namespace {

using LocalModels = std::vector<hub::LocalModel>;

void list_as_table(const LocalModels& whole, const LocalModels& cut) {
  if (whole.empty() && cut.empty()) return log::info("There are no models here yet. \"moraine models\" suggests one.");
  std::vector<TableRow> rows = {{"Model", "Size", "From"}};
  for (const hub::LocalModel& model : whole)
    rows.push_back({printable(model.name), format_size(model.bytes), std::string(hub::source_name(model.source))});
  for (const hub::LocalModel& model : cut)
    rows.push_back({printable(model.name), format_size(model.bytes), "an unfinished download, which pull resumes"});
  fmt::print("{}", format_table("<><", rows));
}

void list_as_json(const LocalModels& whole, const LocalModels& cut) {
  const auto to_json = [](const LocalModels& models) {
    OrderedJson list = OrderedJson::array();
    for (const hub::LocalModel& model : models) {
      list.push_back({{"name", model.name},
                      {"path", model.path.string()},
                      {"bytes", model.bytes},
                      {"source", hub::source_name(model.source)}});
    }
    return list;
  };
  const OrderedJson all = {{"version", 1}, {"models", to_json(whole)}, {"unfinished", to_json(cut)}};
  fmt::print("{}\n", all.dump(-1, ' ', true, OrderedJson::error_handler_t::replace));
}

}  // namespace

Command list_command() {
  Command command{"list", "List the models on this PC, with those of Hugging Face, LM Studio, llama.cpp and Ollama",
                  "moraine list\nmoraine list --json"};
  auto& as_json = command.keep<bool>();
  auto& options = command.keep<hub::Options>();
  command.flag("--json", as_json, "Print one JSON object, with the paths");
  add_folder_options(command, options);
  command.action = [&as_json, &options] {
    (as_json ? list_as_json : list_as_table)(hub::local_models(options), hub::cut_downloads(options));
  };
  return command;
}

}  // namespace moraine::cli
