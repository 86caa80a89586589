#include "experts/site.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "base/log.h"
#include "base/units.h"

namespace moraine::experts {
namespace {

std::vector<Layer> layers_of(const plan::Stage& stage, std::span<const Layer> all) {
  std::vector<Layer> layers;
  std::ranges::copy_if(all, std::back_inserter(layers), [&](const Layer& layer) {
    return layer.block >= stage.first_layer && layer.block < stage.first_layer + stage.layers;
  });
  return layers;
}

size_t count_experts(const Station& station) {
  size_t count = 0;
  for (const Layer& layer : station.layers()) count += layer.count;
  return count;
}

/// Without a choice of what to hold, a history is of no use.
bool caches_experts(const plan::Stage& stage) { return stage.mode == plan::Mode::kTiered || stage.reads_disk(); }

}  // namespace

Site::Site(const SiteSettings& settings, const Cargo& cargo, std::optional<int> context)
    : cpu_(compute::open_cpu(settings.cpu)),
      planned_(plan_here(*cpu_, settings, cargo, context, Rigour::kForLoading)),
      history_(
          settings.keeps_history && std::ranges::any_of(plan().stages, caches_experts) ? settings.probes.folder : "",
          cargo.expert_layers),
      uses_(history_.load()),
      disk_(settings.disk) {
  for (const auto& [gpu, reason] : plan().left_out)
    log::info("Skipping GPU {}, {}. {}", gpu, planned_.machine.gpus[gpu].name, reason);
  for (const plan::Stage& stage : plan().stages)
    stations_.emplace_back(stage, layers_of(stage, cargo.expert_layers), *cpu_, settings.gpu);
}

Site::~Site() {
  auto next = uses_.begin();
  for (const Station& station : stations_) {
    if (station.shelf() != nullptr) std::ranges::copy(station.shelf()->uses(), next);
    next += static_cast<ptrdiff_t>(count_experts(station));
  }
  history_.save(uses_);
}

void Site::load_experts(const Progress& progress) {
  uint64_t total = 0;
  for (const Station& station : stations_) total += total_bytes(station.layers());
  uint64_t before = 0;
  std::span<const float> uses = uses_;
  for (Station& station : stations_) {
    station.load_experts(planned_.machine, disk_, uses, [&](uint64_t done, uint64_t /*of*/) {
      if (progress) progress(before + done, total);
    });
    before += total_bytes(station.layers());
    uses = uses.subspan(count_experts(station));
    if (progress) progress(before, total);
  }
}

Survey Site::survey() const {
  Survey survey;
  for (const Station& station : stations_) station.store().add_to(survey);
  return survey;
}

uint64_t Site::cache_bytes() const {
  uint64_t bytes = 0;
  for (const Station& station : stations_) bytes += station.store().cache_bytes();
  return bytes;
}

void Site::check_gpus() const {
  for (const Station& station : stations_) {
    if (station.gpu() == nullptr) continue;
    // A transfer, since waiting for an idle stream need not reach the card. The byte is the last of the weights.
    std::byte probe{};
    station.gpu()->download(&probe, station.gpu()->arena().spare() - 1, 1);
  }
}

bool Site::fills_processors() const {
  const auto uses_cpu = [](const plan::Stage& stage) { return stage.mode != plan::Mode::kResident; };
  return !cpu_->has_spare_processor() && std::ranges::any_of(plan().stages, uses_cpu);
}

std::string Site::summary() const {
  const std::string processor = fmt::format("{}, {} thread{}", cpu_name(), threads(), threads() == 1 ? "" : "s");
  std::string text;
  for (const Station& station : stations_) {
    const plan::Stage& stage = station.stage();
    text += stations_.size() == 1
                ? "Running on "
                : fmt::format("Layers {} to {} run on ", stage.first_layer, stage.first_layer + stage.layers - 1);
    const compute::Gpu* gpu = station.gpu();
    text += gpu != nullptr
                ? fmt::format("{} in {}", gpu->name(), format_size(stage.arena_bytes + gpu->overhead_bytes()))
                : processor;
    if (stage.mode == plan::Mode::kTiered) {
      text += fmt::format(", which caches {}% of the experts and shares the misses with {}",
                          100 * stage.cache_bytes / stage.expert_bytes, processor);
    }
    text += ". ";
  }
  if (plan().disk_bytes > 0) {
    text += fmt::format("RAM is short, so {} of experts stay on disk ({:.2g} GB/s). ", format_size(plan().disk_bytes),
                        planned_.machine.disk_rate / 1e9);
  }
  if (plan().far_bytes > 0)
    text += fmt::format("At full length, {} of keys and values lie in RAM. ", format_size(plan().far_bytes));
  return text + fmt::format("Context {} tokens, prompt chunks of {}.", plan().context, plan().window);
}

std::string Site::assignment() const {
  std::string text;
  for (const Station& station : stations_) {
    const compute::Gpu* gpu = station.gpu();
    text += fmt::format("{} {} {}\n", station.stage().layers, station.device().name(),
                        gpu != nullptr ? compute::name_of(gpu->options().kernels) : "");
  }
  return text;
}

std::string Site::gpu_name() const {
  std::vector<std::string> names;
  for (const Station& station : stations_) {
    if (station.gpu() != nullptr) names.push_back(station.gpu()->name());
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace moraine::experts
