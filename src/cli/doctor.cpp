#include <fmt/core.h>

#include <cstdio>
#include <string>

#include "base/build.h"
#include "base/error.h"
#include "base/printable.h"
#include "base/stopwatch.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/doctor_trial.h"
#include "compute/check/comparison.h"
#include "compute/check/verdicts.h"
#include "compute/cpu/cpu.h"
#include "compute/gpu_visibility.h"
#include "compute/wddm.h"
#include "platform/library.h"
#include "platform/memory.h"
#include "platform/process.h"
#include "platform/topology.h"
#include "platform/usage.h"

namespace moraine::cli {
namespace {

using compute::Depth;
using compute::FoundGpu;
using compute::Kernels;

/// Leaves only the last name of each path, since a folder's may be the user's.
std::string without_folders(std::string text) {
  // These two may hold spaces, at which any other path is taken to end.
  if (platform::kIsWindows) std::ranges::replace(text, '\\', '/');
  for (const auto& path : {platform::program_path().parent_path(), platform::home_folder().value_or("")}) {
    const std::string folder = path.generic_string();
    if (folder.size() < 2) continue;
    while (text.find(folder + "/") != std::string::npos) text.erase(text.find(folder + "/"), folder.size());
  }
  for (size_t start = text.find('/'); start != std::string::npos; start = text.find('/', start)) {
    const size_t last = text.rfind('/', text.find(' ', start));
    text.erase(start, last + 1 - start);
  }
  return text;
}

void print_line(std::string_view label, std::string_view value) {
  fmt::print("  {:<24}{}\n", label, printable(value));
  std::fflush(stdout);  // A wrong kernel may end the process.
}

void describe_machine() {
  fmt::print("{}\n", this_build().summary);
  print_line("Built for GPUs", this_build().gpus);
  print_line("System", platform::kernel_name());
  print_line("CPU", fmt::format("{}, {} cores, {}", platform::processor_name(), platform::usable_cores().size(),
                                compute::isa_name(compute::supported_isas().back())));
  print_line("RAM", format_size(platform::installed_ram()));
  if (compute::follows_wddm())
    print_line("GPU driver model", "WDDM, with up to " + format_size(compute::pinnable_ram()) + " pinned");
  for (const char* name : compute::kGpuVariables) {
    const std::string value = platform::environment_variable(name);
    if (!value.empty()) print_line("Environment", fmt::format("{}={}", name, without_folders(value)));
  }
}

std::string state_of(const compute::FoundModule& module) {
  if (!module.problem.empty()) return without_folders(module.problem);
  int devices = 0;
  for (const FoundGpu& gpu : compute::find_gpus()) devices += gpu.module == module.file ? 1 : 0;
  if (devices > 0) return fmt::format("{} device{}", devices, devices == 1 ? "" : "s");
  if (module.devices > 0) return "not needed, as another module has its devices";
  if (module.kernel_driver.empty()) return "no device";
  return fmt::format("no device, though {} is loaded. Is it hidden by a variable, or closed to this user?",
                     module.kernel_driver);
}

/// Runs the start-up check, for its time, and the full one. The next start goes by what they find.
bool check_kernels(const FoundGpu& gpu, Kernels kernels) {
  const Stopwatch stopwatch;
  const std::string quick_fault = compute::first_fault(compute::compare_with_cpu(gpu, kernels, Depth::kQuick));
  print_line(
      kernels == Kernels::kAuto ? "Matrix kernels" : "Portable kernels",
      fmt::format("start-up check {} in {:.2f} s", quick_fault.empty() ? "passed" : "FAILED", stopwatch.seconds()));
  const std::vector<compute::Finding> findings = compute::compare_with_cpu(gpu, kernels, Depth::kFull);
  for (const auto& [subject, fault] : findings)
    print_line("  " + subject, fault.empty() ? "passed" : "FAILED. " + fault);
  const std::string fault = quick_fault.empty() ? compute::first_fault(findings) : quick_fault;
  compute::remember_verdict(gpu, kernels, fault);
  return fault.empty();
}

bool check_handoff(const FoundGpu& gpu) {
  const bool spins = gpu.open({})->options().handoff == compute::Handoff::kSpin;
  print_line("Handoff", spins ? "spin" : "sync, as flags in pinned RAM do not work");
  if (!spins) return true;
  const bool gives_up = compute::spin_gives_up(gpu);
  print_line("  Time-out", gives_up ? "passed" : "FAILED. A kernel waits too long for the CPU. Use --handoff sync.");
  return gives_up;
}

bool examine(const FoundGpu& gpu, int number) {
  const compute::GpuInfo& info = gpu.info;
  fmt::print("GPU {}: {}\n", number, printable(info.name));
  print_line("Architecture", info.architecture);
  if (info.memory_bytes > 0)
    print_line("Memory", format_size(info.memory_bytes) + (info.integrated ? ", unified with RAM" : ""));
  if (!info.pci_address.empty()) print_line("PCI address", info.pci_address);
  print_line("Driver", info.driver);
  if (!info.unusable.empty()) {
    print_line("Skipped", info.unusable);
    return true;
  }
  try {
    // The most cautious settings are checked first, since a kernel that crashes takes the device with it.
    const bool portable = check_kernels(gpu, Kernels::kPortable);
    const bool handoff = check_handoff(gpu);
    const bool matrix = !info.has_tensor_cores || check_kernels(gpu, Kernels::kAuto);
    return portable && handoff && matrix;
  } catch (const Error& error) {
    print_line("FAILED", error.what());
    return false;
  }
}

void doctor(bool times_a_model) {
  fmt::print("```text\n");
  describe_machine();
  for (const compute::FoundModule& module : compute::find_gpu_modules())
    print_line(module.file.filename().string(), state_of(module));
  int number = 0;
  int failures = 0;
  for (const FoundGpu& gpu : compute::find_gpus()) failures += examine(gpu, number++) ? 0 : 1;
  if (number == 0) fmt::print("No GPU was found. Models run on the CPU.\n");
  if (times_a_model && failures == 0) {
    fmt::print("Four layers of Qwen3.6-35B-A3B, with random weights\n");
    failures = try_stand_in([](std::string_view label, std::string_view value) {
      print_line(label, value.starts_with("FAILED") ? without_folders(std::string(value)) : value);
    });
  }
  fmt::print("```\n");
  if (failures > 0) fail("{} of {} GPUs failed a check. Please paste this report into an issue.", failures, number);
}

}  // namespace

Command doctor_command() {
  Command command{"doctor", "Check each GPU's kernels against the CPU, and print a report to paste into an issue",
                  "moraine doctor\nmoraine doctor --report"};
  bool& times_a_model = command.keep<bool>();
  command.flag("--report", times_a_model, "Also time a small stand-in, which takes 3 GB of disk for a minute");
  command.action = [&times_a_model] { doctor(times_a_model); };
  return command;
}

}  // namespace moraine::cli
