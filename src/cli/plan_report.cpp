#include "cli/plan_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/units.h"
#include "cli/json.h"
#include "cli/table.h"
#include "ranks/peer.h"

namespace moraine::cli {
namespace {

std::string format_rate(double bytes) { return format_estimate(bytes / 1e9) + " GB/s"; }
std::string format_tops(const plan::Speed& speed) { return format_estimate(2 * speed.products / 1e12); }

std::string share_of(uint64_t bytes, const plan::StagePlan& stage) {
  return stage.expert_bytes == 0 ? "-" : fmt::format("{:.0f}%", 100.0 * bytes / stage.expert_bytes);
}

std::string describe_stages(const plan::Plan& plan) {
  std::vector<TableRow> rows = {{"Layers", "Device", "VRAM", "Experts", "in VRAM", "in RAM", "on disk", "Chunk"}};
  for (const plan::StagePlan& stage : plan.stages) {
    rows.push_back({fmt::format("{}-{}", stage.first_layer, stage.first_layer + stage.layers - 1),
                    stage.gpu ? fmt::format("GPU {}", *stage.gpu) : "CPU",
                    stage.gpu ? format_size(stage.arena_bytes) : "-", format_size(stage.expert_bytes),
                    share_of(stage.cache_bytes, stage), share_of(stage.host_cache_bytes, stage),
                    share_of(stage.disk_bytes(), stage), std::to_string(stage.chunk)});
    if (const std::optional<plan::ExpertGpuPlan>& further = stage.expert_gpu) {
      rows.push_back({"Experts", fmt::format("GPU {}", further->gpu), format_size(further->arena_bytes), "",
                      share_of(further->cache_bytes, stage)});
    }
  }
  return format_table("<<>>>>>>", rows);
}

std::string describe_forecast(const plan::Forecast& forecast) {
  std::vector<TableRow> rows = {{"Predicted", "Tokens/s"}, {"Decoding", format_estimate(forecast.decode)}};
  for (size_t index = 0; index < forecast.prompts.size(); ++index)
    rows.push_back(
        {fmt::format("Prompt of {}", plan::kForecastPrompts[index]), format_estimate(forecast.prompts[index])});
  return format_table("<>", rows);
}

OrderedJson to_json(const plan::Machine& machine) {
  OrderedJson gpus = OrderedJson::array();
  for (const plan::GpuProfile& gpu : machine.gpus) {
    OrderedJson& entry = gpus.emplace_back(OrderedJson{{"name", gpu.name}, {"integrated", gpu.is_unified}});
    if (gpu.free_bytes == 0) continue;
    entry.update({{"free_bytes", gpu.free_bytes},
                  {"bytes_per_second", gpu.speed.bytes},
                  {"products_per_second", gpu.speed.products},
                  {"link_bytes_per_second", gpu.link_rate},
                  {"operation_seconds", gpu.operation_seconds}});
  }
  return {{"ram_bytes", machine.available_ram},
          {"disk_bytes_per_second", machine.disk_rate},
          {"cpu",
           {{"name", machine.cpu.name},
            {"threads", machine.cpu.threads},
            {"bytes_per_second", machine.cpu.speed.bytes},
            {"products_per_second", machine.cpu.speed.products}}},
          {"gpus", gpus}};
}

OrderedJson to_json(const plan::ExpertGpuPlan& further) {
  return {{"gpu", further.gpu}, {"vram_bytes", further.arena_bytes}, {"expert_bytes", further.cache_bytes}};
}

OrderedJson to_json(const plan::StagePlan& stage) {
  return {{"gpu", stage.gpu ? OrderedJson(*stage.gpu) : OrderedJson()},
          {"first_layer", stage.first_layer},
          {"layers", stage.layers},
          {"chunk", stage.chunk},
          {"vram_bytes", stage.gpu ? stage.arena_bytes : 0},
          {"expert_gpu", stage.expert_gpu ? to_json(*stage.expert_gpu) : OrderedJson()},
          {"kv_bytes_in_ram", stage.far_bytes},
          {"expert_bytes",
           {{"all", stage.expert_bytes},
            {"vram", stage.cache_bytes},
            {"ram", stage.host_cache_bytes},
            {"disk", stage.disk_bytes()}}}};
}

std::string describe_process(const plan::Machine& machine, const plan::Plan& plan) {
  std::string notes = fmt::format("The context holds {} tokens. The process takes {} of RAM.\n", plan.context,
                                  format_size(plan.ram_bytes));
  if (plan.far_bytes > 0) {
    notes += fmt::format("At full length, {} of KV cache lies in RAM, which is slow. --kv q8 halves it.\n",
                         format_size(plan.far_bytes));
  }
  for (const auto& [gpu, reason] : plan.left_out) notes += fmt::format("GPU {} is left out. {}\n", gpu, reason);
  return fmt::format("{}\n{}\n{}\n", describe_machine(machine), describe_stages(plan), notes);
}

OrderedJson to_json(const plan::Share& share) {
  OrderedJson stages = OrderedJson::array();
  for (const plan::StagePlan& stage : share.plan.stages) stages.push_back(to_json(stage));
  return {{"host", share.pc.name},
          {"machine", to_json(share.pc.machine)},
          {"stages", stages},
          {"ram_bytes", share.plan.ram_bytes},
          {"left_out", stages.empty() ? OrderedJson(share.left_out) : OrderedJson()}};
}

}  // namespace

std::string describe_machine(const plan::Machine& machine) {
  const plan::CpuProfile& cpu = machine.cpu;
  std::vector<TableRow> rows = {
      {"Device", "", "Free", "Reads", "TOPS", "PCIe"},
      {"CPU", fmt::format("{}, {} threads", cpu.name, cpu.threads), format_size(machine.available_ram),
       format_rate(cpu.speed.bytes), format_tops(cpu.speed)}};
  for (size_t number = 0; number < machine.gpus.size(); ++number) {
    const plan::GpuProfile& gpu = machine.gpus[number];
    TableRow& row =
        rows.emplace_back(TableRow{fmt::format("GPU {}", number), gpu.name + (gpu.is_unified ? " (shares RAM)" : "")});
    if (gpu.free_bytes == 0 || !gpu.unusable.empty()) continue;
    row.insert(row.end(), {format_size(gpu.free_bytes), format_rate(gpu.speed.bytes), format_tops(gpu.speed),
                           format_rate(gpu.link_rate)});
  }
  rows.push_back({"Disk", "", "", format_rate(machine.disk_rate)});
  return format_table("<<>>>>", rows);
}

std::string describe_plan(const placement::Planned& planned) {
  std::string text = planned.shares.empty() ? describe_process(planned.machine, planned.plan) : "";
  for (int rank = 0; rank < std::ssize(planned.shares); ++rank) {
    const auto& [pc, plan, left_out] = planned.shares[rank];
    text += ranks::name_of(rank, pc.name);
    if (rank > 0)
      text += fmt::format(", at {} and {:.2g} ms from rank 0", format_rate(pc.network.rate), 1e3 * pc.network.latency);
    text += plan.stages.empty() ? fmt::format(", is left out. {}\n\n", left_out)
                                : "\n" + describe_process(pc.machine, plan);
  }
  return text + describe_forecast(planned.plan.forecast);
}

std::string plan_as_json(const placement::Planned& planned) {
  const auto& [machine, plan, shares] = planned;
  OrderedJson all = {{"version", 1},
                     {"machine", to_json(machine)},
                     {"stages", OrderedJson::array()},
                     {"left_out", OrderedJson::array()},
                     {"context", plan.context},
                     {"ram_bytes", plan.ram_bytes}};
  for (const plan::StagePlan& stage : plan.stages) all["stages"].push_back(to_json(stage));
  for (const auto& [gpu, reason] : plan.left_out) all["left_out"].push_back({{"gpu", gpu}, {"reason", reason}});
  for (size_t rank = 0; rank < shares.size(); ++rank) {
    OrderedJson& entry = all["ranks"].emplace_back(to_json(shares[rank]));
    const auto [rate, latency] = shares[rank].pc.network;
    if (rank > 0) entry["network"] = {{"bytes_per_second", rate}, {"latency_seconds", latency}};
  }
  OrderedJson& predicted =
      all["predicted"] = {{"turn_seconds", plan.forecast.turn_seconds}, {"decode", plan.forecast.decode}};
  for (size_t index = 0; index < plan.forecast.prompts.size(); ++index)
    predicted[fmt::format("prompt_{}", plan::kForecastPrompts[index])] = plan.forecast.prompts[index];
  return all.dump(-1, ' ', true, OrderedJson::error_handler_t::replace) + "\n";
}

}  // namespace moraine::cli
