#include <fmt/core.h>

#include "base/log.h"
#include "chat/mmproj.h"
#include "cli/commands.h"
#include "cli/estimates.h"
#include "cli/machine_file.h"
#include "cli/model_argument.h"
#include "cli/mpirun.h"
#include "cli/plan_report.h"
#include "cli/settings.h"
#include "engine/rank_worker.h"
#include "hub/reference.h"
#include "platform/memory.h"

namespace moraine::cli {
namespace {

struct PlanArguments {
  ModelArgument model;
  engine::Settings settings;
  std::optional<std::filesystem::path> machine;
  bool json = false;
};

/// Of a short name that has yet to be pulled.
const hub::CatalogueEntry* find_unpulled(const ModelArgument& model) {
  const std::optional<hub::Reference> reference = hub::parse_reference(model.name);
  if (!reference || hub::locate(model.name, model.hub)) return nullptr;
  return hub::find_in_catalogue(reference->repository(), reference->quant);
}

/// For the PCs that `--machine` describes, or for this one without measuring its disk.
placement::Planned estimate(const plan::ModelSizes& sizes, const PlanArguments& options,
                            std::optional<int> last_cut = {}) {
  const engine::Settings& settings = options.settings;
  if (settings.placement.world != nullptr)
    fail<UsageError>("Under mpirun, plan measures the PCs, so it needs the model pulled on each and no --machine.");
  std::vector<plan::Pc> pcs = options.machine
                                  ? read_machine_file(*options.machine)
                                  : std::vector<plan::Pc>{{"", machine_for_estimates({}, settings.placement)}};
  if (pcs.size() == 1)
    return {pcs[0].machine, plan::make_plan(pcs[0].machine, sizes, settings.placement, settings.context)};
  for (plan::Pc& pc : pcs) {
    pc.limits = static_cast<const plan::Limits&>(settings.placement);
    pc.limits.split.clear();
  }
  return placement::plan_over(pcs, sizes, {settings.placement.split, settings.context, last_cut});
}

/// Without its weights a file cannot serve to measure the disk.
placement::Planned plan_file(const gguf::Reader& file, bool has_weights, const PlanArguments& options) {
  const engine::Settings& settings = options.settings;
  engine::ModelSpec spec(file, settings.kv_type, settings.draft, chat::find_mmproj(file, options.model.mmproj));
  if (settings.placement.world != nullptr && has_weights)
    engine::open_on_workers(*settings.placement.world, file, settings.kv_type);
  return spec.fit([&](const models::Layout& layout) {
    placement::Planned planned =
        options.machine || !has_weights
            ? estimate(layout, options, layout.first_tap)
            : placement::plan_here(settings.placement, layout, settings.context, placement::Rigour::kForForecast);
    spec.approve(planned, settings.placement, settings.context);
    return planned;
  });
}

placement::Planned plan_for(const PlanArguments& options) {
  const engine::Settings& settings = options.settings;
  if (const hub::CatalogueEntry* entry = find_unpulled(options.model)) {
    log::info("{} has not been pulled, so its sizes are estimates{}.", entry->name(),
              options.machine ? "" : " and the disk's rate is assumed");
    return estimate(estimate_sizes(*entry, settings.kv_type), options);
  }
  placement::Planned planned;
  hub::preview(options.model.name, options.model.hub, [&](const std::filesystem::path& path, bool has_weights) {
    if (!has_weights && !options.machine) log::info("The disk's rate is assumed.");
    planned = plan_file(gguf::Reader(path), has_weights, options);
  });
  return planned;
}

/// Other commands have somewhat more RAM for the model, so none falls short of what is shown.
void plan_as_server(PlanArguments& options) {
  placement::Settings& settings = options.settings.placement;
  const uint64_t ram =
      options.machine ? read_machine_file(*options.machine)[0].machine.available_ram : platform::available_ram();
  settings.serving = {plan::request_ram_of(std::min(ram, settings.ram.value_or(ram)))};
}

void show_plan(const PlanArguments& options) {
  const placement::Planned planned = plan_for(options);
  fmt::print("{}", options.json ? plan_as_json(planned) : describe_plan(planned));
}

}  // namespace

Command plan_command() {
  Command command{"plan", "Show where a model would go and how fast it would run, without loading it",
                  "moraine plan model.gguf\nmoraine plan model.gguf --machine pc.toml --json"};
  auto& options = command.keep<PlanArguments>();
  add_planning_options(command, options.machine, options.settings);
  command.flag("--json", options.json, "Print one JSON object");
  options.model.add_mmproj_option(command);
  options.model.add_to(command);
  command.action = [&options] {
    plan_as_server(options);
    run_on_ranks(options.model.name, options.model.hub, options.settings.placement, [&] { show_plan(options); });
  };
  return command;
}

}  // namespace moraine::cli
