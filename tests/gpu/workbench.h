#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <memory>
#include <optional>
#include <vector>

#include "base/units.h"
#include "compute/check/workbench.h"
#include "compute/cpu/cpu.h"
#include "compute/gpu_discovery.h"
#include "compute/wddm.h"
#include "emulator/traits.h"

namespace moraine::compute {

inline testing::AssertionResult same_floats(const std::vector<float>& found, const std::vector<float>& expected) {
  if (found.size() != expected.size() || expected.empty())
    return testing::AssertionFailure() << "the sizes differ or are 0";
  for (size_t i = 0; i < expected.size(); ++i) {
    if (same_bits<uint32_t>(found[i]) != same_bits<uint32_t>(expected[i]) || std::isnan(found[i])) {
      return testing::AssertionFailure() << "value " << i << " is " << found[i] << ", not " << expected[i]
                                         << "; relative error " << relative_error(found, expected);
    }
  }
  return testing::AssertionSuccess();
}

/// The emulator as a device with those `emulator::Traits`, which all that is opened from now on has too.
inline std::optional<FoundGpu> emulated_gpu(const std::string& traits) {
  setenv(emulator::Traits::kVariable, traits.c_str(), 1);
  for (FoundGpu found : find_gpus()) {
    if (found.info.name != "Emulated GPU") continue;
    found.info = found.backend->devices().at(found.index);
    return found;
  }
  return std::nullopt;
}

/// While it lives, GPUs that are opened follow Windows' rules.
struct ForcedWddm {
  ForcedWddm() { setenv(kForceWddm, "1GiB", 1); }
  ForcedWddm(const ForcedWddm&) = delete;
  ForcedWddm& operator=(const ForcedWddm&) = delete;
  ~ForcedWddm() { unsetenv(kForceWddm); }
};

inline std::optional<FoundGpu> real_gpu() {
  for (const FoundGpu& found : find_gpus()) {
    if (found.info.name != "Emulated GPU" && found.info.unusable.empty()) return found;
  }
  return std::nullopt;
}

/// Runs on the emulator and on a real card, and compares either with the CPU's scalar reference. `CardPortable` is the
/// card with portable kernels and, unless a test says otherwise, the synchronising handoff.
class GpuTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    open({});
    if (!gpu) GTEST_SKIP() << "There is no such GPU here.";
  }

  static bool is_card() { return GetParam().starts_with("Card"); }

  std::optional<FoundGpu> find() const {
    return is_card() ? real_gpu() : emulated_gpu(GetParam() == "Emulator" ? "" : GetParam());
  }

  GpuInfo info() const { return find().value_or(FoundGpu{}).info; }

  std::unique_ptr<Gpu> open_another(GpuOptions options, uint64_t arena_bytes = 256 * kMiB) const {
    if (GetParam() == "CardPortable") {
      options.kernels = Kernels::kPortable;
      if (options.handoff == Handoff::kAuto) options.handoff = Handoff::kSync;
    }
    const std::optional<FoundGpu> found = find();
    std::unique_ptr<Gpu> opened = found ? found->open(options) : nullptr;
    if (opened) opened->reserve(arena_bytes);
    return opened;
  }

  void open(const GpuOptions& options, uint64_t arena_bytes = 256 * kMiB) {
    gpu.reset();
    gpu = open_another(options, arena_bytes);
  }

  /// The floats that `run(workbench)` returns on the GPU and on the CPU.
  template <class Run>
  std::pair<std::vector<float>, std::vector<float>> on_both(Run run) {
    Workbench on_gpu(*gpu);
    Workbench on_cpu(*cpu);
    return {run(on_gpu), run(on_cpu)};
  }

  template <class Run>
  testing::AssertionResult has_the_cpus_bits(Run run) {
    const auto [found, expected] = on_both(run);
    return same_floats(found, expected);
  }

  template <class Run>
  double error_from_cpu(Run run) {
    const auto [found, expected] = on_both(run);
    return relative_error(found, expected);
  }

  std::unique_ptr<Cpu> cpu = open_cpu({.threads = 1, .isa = Isa::kScalar});
  std::unique_ptr<Gpu> gpu;
};

#define ON_EVERY_GPU(Suite)                                                                 \
  INSTANTIATE_TEST_SUITE_P(Gpu, Suite, testing::Values("Emulator", "Card", "CardPortable"), \
                           [](const auto& test) { return test.param; })
#define ON_EMULATED_WMMA(Suite) \
  INSTANTIATE_TEST_SUITE_P(Wmma, Suite, testing::Values("rdna3", "rdna4"), [](const auto& test) { return test.param; })
/// Pascal's shared memory, and gfx906's waves.
#define ON_EMULATED_OLD_CARDS(Suite) \
  INSTANTIATE_TEST_SUITE_P(Old, Suite, testing::Values("cramped wave64"), [](const auto&) { return "Emulator"; })

}  // namespace moraine::compute
