#include "placement/placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/log.h"
#include "base/units.h"

namespace moraine::placement {
namespace {

std::vector<experts::Layer> layers_of(const plan::StagePlan& stage, std::span<const experts::Layer> all) {
  std::vector<experts::Layer> layers;
  std::ranges::copy_if(all, std::back_inserter(layers), [&](const experts::Layer& layer) {
    return layer.block >= stage.first_layer && layer.block < stage.first_layer + stage.layers;
  });
  return layers;
}

size_t count_experts(const Stage& stage) {
  size_t count = 0;
  for (const experts::Layer& layer : stage.layers()) count += layer.count;
  return count;
}

/// Whether the stage must choose which experts to hold. Only then is their history of use.
bool caches_experts(const plan::StagePlan& stage) { return stage.mode == plan::Mode::kTiered || stage.reads_disk(); }

experts::History history_for(const Settings& settings, const models::Layout& layout, const Planned& planned) {
  const bool is_kept = settings.keeps_history && std::ranges::any_of(planned.own_plan().stages, caches_experts);
  return {is_kept ? settings.probes.folder : "", layout.expert_layers};
}

}  // namespace

Placement::Placement(const Settings& settings, const models::Layout& layout, Planned planned)
    : cpu_(compute::open_cpu(settings.cpu)),
      planned_(std::move(planned)),
      history_(history_for(settings, layout, planned_)),
      disk_(settings.disk),
      workers_(settings, planned_) {
  for (const auto& [gpu, reason] : plan().left_out)
    log::info("Skipping GPU {}, {}. {}", gpu, planned_.machine.gpus[gpu].name, reason);
  const std::vector<plan::StagePlan>& own = planned_.own_plan().stages;
  uses_ = history_.load();
  for (const experts::Layer& layer : layout.expert_layers)
    first_use_ += layer.block < own[0].first_layer ? layer.count : 0;
  for (const plan::StagePlan& stage : own) {
    stages_.emplace_back(stage, layers_of(stage, layout.expert_layers), *cpu_, settings.gpu);
    dense_bytes_.push_back(layout.sum(stage.first_layer, stage.layers).dense_bytes);
  }
}

Placement::~Placement() {
  auto next = uses_.begin() + static_cast<ptrdiff_t>(first_use_);
  for (const Stage& stage : stages_) {
    if (stage.host_cache() != nullptr) std::ranges::copy(stage.host_cache()->uses(), next);
    next += static_cast<ptrdiff_t>(count_experts(stage));
  }
  history_.save(uses_);
}

void Placement::load_experts(std::span<const experts::Layer> layers, const Progress& progress) {
  uint64_t total = 0;
  for (const Stage& stage : stages_) total += total_bytes(stage.layers());
  uint64_t before = 0;
  std::span<const float> uses = std::span(uses_).subspan(first_use_);
  for (Stage& stage : stages_) {
    stage.load_experts(layers_of(stage.plan(), layers), planned_.machine, disk_, uses,
                       [&](uint64_t done, uint64_t /*of*/) {
                         if (progress) progress(before + done, total);
                       });
    before += total_bytes(stage.layers());
    uses = uses.subspan(count_experts(stage));
    if (progress) progress(before, total);
  }
  workers_.await_loading();
}

std::vector<models::DeviceLayers> Placement::device_map() const {
  std::vector<models::DeviceLayers> map;
  if (const int earlier = stages_[0].plan().first_layer; earlier > 0) map.push_back({nullptr, earlier});
  for (const Stage& stage : stages_) map.push_back({&stage.device(), stage.plan().layers});
  return map;
}

experts::Survey Placement::survey() const {
  experts::Survey survey = workers_.survey();
  for (const Stage& stage : stages_) stage.store().add_to(survey);
  return survey;
}

experts::Counters Placement::take_counters(uint64_t rows) const {
  experts::Counters counters = workers_.take_counters(rows);
  for (const Stage& stage : stages_) counters += stage.store().take_counters(rows);
  return counters;
}

Usage Placement::own_usage() const {
  Usage usage = {stages_[0].plan().first_layer};
  auto dense = dense_bytes_.begin();
  for (const Stage& stage : stages_) {
    experts::Survey held;
    stage.store().add_to(held);
    usage.layers += stage.plan().layers;
    usage.vram_bytes += held.vram_bytes;
    usage.ram_bytes += held.ram_bytes + stage.far_bytes();
    (stage.gpu() != nullptr ? usage.vram_bytes : usage.ram_bytes) += *dense++ + stage.state_bytes();
    usage.disk_bytes += held.disk_bytes;
    usage.seconds += stage.seconds();
  }
  return usage;
}

std::vector<RankUsage> Placement::usage_of_ranks() const {
  std::vector<RankUsage> all;
  for (int rank = 0; const plan::Share& share : planned_.shares) {
    all.push_back({share.pc.name, rank == 0                   ? own_usage()
                                  : share.plan.stages.empty() ? Usage{}
                                                              : workers_.usage(rank)});
    ++rank;
  }
  return all;
}

uint64_t Placement::cache_bytes() const {
  uint64_t bytes = 0;
  for (const Stage& stage : stages_) bytes += stage.store().cache_bytes();
  return bytes;
}

void Placement::check_gpus() const {
  workers_.check_gpus();
  for (const Stage& stage : stages_) {
    for (compute::Gpu* gpu : stage.gpus()) {
      // Waiting for an idle stream need not reach the card, so this downloads a byte: the last below the experts.
      std::byte probe{};
      gpu->download(&probe, gpu->arena().spare() - 1, 1);
    }
  }
}

bool Placement::fills_processors() const {
  const auto uses_cpu = [](const plan::StagePlan& stage) { return stage.mode != plan::Mode::kResident; };
  return !cpu_->has_spare_processor() && std::ranges::any_of(planned_.own_plan().stages, uses_cpu);
}

std::string Placement::summary_of_workers() const {
  std::string text;
  for (int rank = 1; rank < std::ssize(planned_.shares); ++rank) {
    const auto& [pc, part, left_out] = planned_.shares[rank];
    text += ranks::name_of(rank, pc.name);
    text += part.stages.empty() ? fmt::format(" is left out. {} ", left_out)
                                : fmt::format(" runs layers {} to {}. ", part.stages[0].first_layer,
                                              part.stages.back().first_layer + part.stages.back().layers - 1);
  }
  return text;
}

std::string Placement::summary() const {
  const std::string processor = fmt::format("{}, {} thread{}", cpu_name(), threads(), threads() == 1 ? "" : "s");
  std::string text = summary_of_workers();
  for (const Stage& stage : stages_) {
    const plan::StagePlan& share = stage.plan();
    text += plan().stages.size() == 1
                ? "Running on "
                : fmt::format("Layers {} to {} run on ", share.first_layer, share.first_layer + share.layers - 1);
    const compute::Gpu* gpu = stage.gpu();
    text += gpu != nullptr
                ? fmt::format("{} in {}", gpu->name(), format_size(share.arena_bytes + gpu->overhead_bytes()))
                : processor;
    if (share.mode == plan::Mode::kTiered) {
      text += fmt::format(", which caches {}% of the experts and shares the misses with {}",
                          100 * share.cache_bytes / share.expert_bytes, processor);
    }
    text += ". ";
    if (share.expert_gpu) {
      text += fmt::format("{} holds and computes {}% of the experts. ", stage.gpus().back()->name(),
                          100 * share.expert_gpu_bytes() / share.expert_bytes);
    }
  }
  if (plan().disk_bytes > 0) {
    text += fmt::format("RAM is short, so {} of experts stay on disk ({:.2g} GB/s). ", format_size(plan().disk_bytes),
                        planned_.machine.disk_rate / 1e9);
  }
  if (plan().far_bytes > 0)
    text += fmt::format("At full length, {} of KV cache lie in RAM. ", format_size(plan().far_bytes));
  return text + fmt::format("Context {} tokens, prefill chunks of {}.", plan().context, plan().window);
}

std::string Placement::assignment() const {
  std::string text;
  for (const RemoteStage& stage : workers_.stages()) text += stage.assignment();
  for (const Stage& stage : stages_) text += stage.assignment();
  return text;
}

std::string Placement::gpu_name() const {
  std::vector<std::string> names;
  for (const Stage& stage : stages_) {
    for (const compute::Gpu* gpu : stage.gpus()) names.push_back(gpu->name());
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace moraine::placement
