#include "engine/profiler.h"

#include <fmt/core.h>

namespace moraine::engine {

using compute::Part;

double StepProfile::Device::limit(Part part) const {
  return static_cast<double>(parts[part].bytes) /
         (part == Part::kLink || part == Part::kDisk ? feed_rate : memory_rate);
}

Profiler::Profiler(Engine& engine) : engine_(engine) {
  for (compute::Device* device : devices()) device->set_profiling(true);
  restart();
}

void Profiler::restart() {
  for (compute::Device* device : devices()) device->take_profile();
  first_step_ = engine_.evaluator().steps();
  stopwatch_ = {};
}

StepProfile Profiler::finish() {
  StepProfile profile = {engine_.evaluator().steps() - first_step_, stopwatch_.seconds()};
  const experts::Site& site = engine_.site();
  const plan::Machine& machine = site.planned().machine;
  for (const experts::Station& station : site.stations()) {
    const std::optional<int> gpu = station.stage().gpu;
    if (!gpu) continue;
    profile.devices.push_back({fmt::format("GPU {}", *gpu), true, station.device().take_profile(),
                               machine.gpus[*gpu].speed.bytes, station.link_rate(machine)});
  }
  profile.devices.push_back({"CPU", false, site.cpu().take_profile(), machine.cpu.memory_rate, machine.disk_rate});
  for (compute::Device* device : devices()) device->set_profiling(false);
  return profile;
}

std::vector<compute::Device*> Profiler::devices() const {
  std::vector<compute::Device*> all = {&engine_.site().cpu()};
  for (const experts::Station& station : engine_.site().stations()) {
    if (station.gpu() != nullptr) all.push_back(&station.device());
  }
  return all;
}

}  // namespace moraine::engine
