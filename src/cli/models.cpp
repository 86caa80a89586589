#include <fmt/core.h>

#include <cmath>

#include "base/units.h"
#include "cli/advice.h"
#include "cli/commands.h"
#include "cli/estimates.h"
#include "cli/json.h"
#include "cli/model_argument.h"
#include "cli/plan_report.h"
#include "cli/settings.h"
#include "cli/table.h"

namespace moraine::cli {
namespace {

struct ModelsArguments {
  hub::Options hub;
  engine::Settings settings;
  std::optional<std::filesystem::path> machine;
  bool json = false;
};

std::string format_share(double share) { return fmt::format("{:.0f}%", std::ceil(100 * share)); }

std::string cost_of(const Prospect& model) {
  std::string cost = model.is_here ? "It is here already" : "The download is " + format_size(model.download_bytes);
  if (model.table_bytes > 0)
    cost += fmt::format(", with a table of {} that stays on the disk", format_size(model.table_bytes));
  if (model.disk_share == 0) return cost + ".";
  return fmt::format("{}. {} of its experts are read from the disk while it runs.", cost,
                     format_share(model.disk_share));
}

void print_table(const plan::Machine& machine, const Advice& advice, bool is_described) {
  std::vector<TableRow> rows = {{"Model", "Size", "Download", "Runs from", "On disk", "Context", "Decode", "Prompt"}};
  for (const Prospect& one : advice.prospects) {
    TableRow& row = rows.emplace_back(TableRow{one.name, format_size(one.bytes - one.table_bytes),
                                               one.is_here ? "pulled" : format_size(one.download_bytes),
                                               one.fits ? one.runs_from : "does not fit"});
    if (one.fits) {
      row.insert(row.end(), {one.disk_share > 0 ? format_share(one.disk_share) : "", std::to_string(one.context),
                             format_estimate(one.decode), format_estimate(one.prompt)});
    }
    row.resize(rows[0].size());
  }
  fmt::print(
      "{}\n{}\nA download includes a draft head and a table of n-grams, if the model has them.\n"
      "Speeds are predictions in tokens/s, for a prompt of {} tokens.{}\n\n",
      describe_machine(machine), format_table("<>><>>>>", rows), plan::kForecastPrompts[1],
      is_described ? "" : " The disk's rate is assumed.");
  const Prospect* choice = advice.recommended();
  if (choice == nullptr) return fmt::print("{}\n", advice.reason);
  fmt::print("Recommended: {0}. {1}\n{2}\n\n  moraine serve {0}\n", choice->name, advice.reason, cost_of(*choice));
}

void print_json(const Advice& advice) {
  const Prospect* choice = advice.recommended();
  OrderedJson all = {{"version", 1},
                     {"recommended", choice != nullptr ? OrderedJson(choice->name) : OrderedJson()},
                     {"reason", advice.reason}};
  for (const Prospect& one : advice.prospects) {
    OrderedJson& model =
        all["models"].emplace_back(OrderedJson{{"name", one.name},
                                               {"repository", one.repository},
                                               {"bytes", one.bytes},
                                               {"table_bytes", one.table_bytes},
                                               {"download_bytes", one.download_bytes},
                                               {"pulled", one.is_here},
                                               {"runs_from", one.fits ? OrderedJson(one.runs_from) : OrderedJson()}});
    if (!one.fits) continue;
    model.update(
        {{"disk_share", one.disk_share}, {"context", one.context}, {"decode", one.decode}, {"prompt", one.prompt}});
  }
  fmt::print("{}\n", all.dump());
}

void show_models(const ModelsArguments& options) {
  const plan::Machine machine = machine_for_estimates(options.machine, options.settings.placement);
  const Advice advice = advise(machine, options.settings, options.hub);
  options.json ? print_json(advice) : print_table(machine, advice, options.machine.has_value());
}

}  // namespace

Command models_command() {
  Command command{"models", "List published models with what fits this PC and how fast, and recommend one",
                  "moraine models\nmoraine models --machine pc.toml --json"};
  auto& options = command.keep<ModelsArguments>();
  add_planning_options(command, options.machine, options.settings);
  command.flag("--json", options.json, "Print one JSON object");
  add_hub_options(command, options.hub);
  command.action = [&options] { show_models(options); };
  return command;
}

}  // namespace moraine::cli
