#include "compute/gpu_discovery.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "compute/build_id.h"
#include "platform/drivers.h"
#include "platform/library.h"

namespace moraine::compute {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> find_modules() {
  std::set<fs::path> modules;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(platform::program_path().parent_path(), unreadable)) {
    const fs::path& file = entry.path();
    if (file.filename().string().starts_with("moraine-") && file.extension() == platform::kLibraryExtension &&
        fs::exists(file)) {
      modules.insert(file);
    }
  }
  return modules;
}

GpuBackend& load_backend(const fs::path& module) {
  const auto entry =
      reinterpret_cast<decltype(&moraine_gpu_backend)>(platform::load_function(module, "moraine_gpu_backend"));
  GpuBackend* const backend = entry(build_id());
  if (backend == nullptr)
    fail("{} is from another build of Moraine. Build or install the program and its modules together.",
         module.string());
  return *backend;
}

std::optional<platform::GpuVendor> vendor_of(const fs::path& module) {
  if (module.stem() == "moraine-cuda" || module.stem() == "moraine-cuda12") return platform::GpuVendor::kNvidia;
  if (module.stem() == "moraine-hip") return platform::GpuVendor::kAmd;
  return std::nullopt;
}

/// One installation serves all machines. Most lack one vendor's driver, and need only one of NVIDIA's two modules.
bool is_needed(const FoundModule& module, const std::vector<FoundGpu>& gpus) {
  const std::optional<platform::GpuVendor> vendor = vendor_of(module.file);
  if (!vendor) return true;
  bool has_any = false;
  for (const FoundGpu& gpu : gpus) {
    if (vendor_of(gpu.module) != vendor) continue;
    if (!gpu.info.unusable.empty()) return true;
    has_any = true;
  }
  return !has_any && !module.kernel_driver.empty();
}

struct Found {
  std::vector<FoundModule> modules;
  std::vector<FoundGpu> gpus;
};

Found search() {
  Found found;
  for (const fs::path& file : find_modules()) {
    const std::optional<platform::GpuVendor> vendor = vendor_of(file);
    FoundModule module = {file, vendor ? platform::kernel_driver(*vendor).value_or("") : "", ""};
    try {
      GpuBackend& backend = load_backend(file);
      for (GpuInfo& info : backend.devices()) {
        if (!module.kernel_driver.empty()) info.driver += (info.driver.empty() ? "" : ", ") + module.kernel_driver;
        add_gpu(found.gpus, {info, &backend, module.devices++, file});
      }
    } catch (const Error& error) {
      module.problem = error.what();
    }
    found.modules.push_back(module);
  }
  for (const FoundModule& module : found.modules) {
    if (!module.problem.empty())
      log::write(is_needed(module, found.gpus) ? log::Level::kWarning : log::Level::kDebug, module.problem);
  }
  return found;
}

const Found& found_once() {
  static const Found found = search();
  return found;
}

}  // namespace

void add_gpu(std::vector<FoundGpu>& gpus, const FoundGpu& gpu) {
  const std::optional<platform::GpuVendor> vendor = vendor_of(gpu.module);
  const auto same = std::ranges::find_if(
      gpus, [&](const FoundGpu& one) { return vendor && vendor_of(one.module) == vendor && one.index == gpu.index; });
  if (same == gpus.end()) {
    gpus.push_back(gpu);
  } else if (!same->info.unusable.empty() && gpu.info.unusable.empty()) {
    *same = gpu;
  }
}

const std::vector<FoundModule>& find_gpu_modules() { return found_once().modules; }

const std::vector<FoundGpu>& find_gpus() { return found_once().gpus; }

}  // namespace moraine::compute
