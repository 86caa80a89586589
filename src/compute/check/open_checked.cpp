#include "compute/check/open_checked.h"

#include <mutex>

#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "compute/check/comparison.h"
#include "compute/check/verdicts.h"

namespace moraine::compute {
namespace {

constexpr const char* kAdvice = "Please run \"moraine doctor\" and report what it prints.";

std::string fault_of(const FoundGpu& found, Kernels kernels) {
  const std::optional<std::string> known = recall_verdict(found, kernels);
  // Nothing stands in for the portable kernels, so they get another chance at each start.
  if (known && (known->empty() || kernels == Kernels::kAuto)) return *known;
  const Stopwatch stopwatch;
  std::string fault = first_fault(compare_with_cpu(found, kernels, Depth::kQuick));
  log::debug("Checked {} with --kernels {} in {:.2f} s.", found.info.name, name_of(kernels), stopwatch.seconds());
  remember_verdict(found, kernels, fault);
  return fault;
}

Kernels right_kernels(const FoundGpu& found, Kernels wanted) {
  const bool wants_matrix = found.info.has_tensor_cores && wanted == Kernels::kAuto;
  const std::string matrix_fault = wants_matrix ? fault_of(found, Kernels::kAuto) : "";
  if (wants_matrix && matrix_fault.empty()) return Kernels::kAuto;
  const std::string fault = fault_of(found, Kernels::kPortable);
  if (!fault.empty()) fail("The kernels fail their check on {}. {} {}", found.info.name, fault, kAdvice);
  if (wants_matrix) {
    log::warning("The matrix kernels fail their check on {}, so their slower, portable fallbacks take over. {} {}",
                 found.info.name, matrix_fault, kAdvice);
  }
  return Kernels::kPortable;
}

}  // namespace

std::unique_ptr<Gpu> CheckedGpu::open(GpuOptions options) {
  if (!found_.info.unusable.empty()) throw Error(found_.info.unusable);
  if (!granted_.contains(options.kernels)) granted_.emplace(options.kernels, right_kernels(found_, options.kernels));
  options.kernels = granted_.at(options.kernels);
  if (flags_fail_ && options.handoff == Handoff::kAuto) options.handoff = Handoff::kSync;

  std::unique_ptr<Gpu> gpu = found_.open(options);
  if (options.handoff == Handoff::kAuto && gpu->options().handoff == Handoff::kSync) {
    log::warning("Flags in pinned RAM do not work on {}, so --handoff sync takes over. {}", found_.info.name, kAdvice);
    flags_fail_ = true;
  }
  return gpu;
}

std::unique_ptr<Gpu> open_checked(int number, const GpuOptions& options) {
  static std::mutex mutex;
  static std::map<int, CheckedGpu> gpus;
  const std::lock_guard lock(mutex);
  return gpus.try_emplace(number, find_gpus().at(number)).first->second.open(options);
}

}  // namespace moraine::compute
