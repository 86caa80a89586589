#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "compute/gpu.h"

namespace moraine::compute {

struct FoundGpu {
  GpuInfo info;
  GpuBackend* backend;
  int index;  ///< Among the back end's devices.
  std::filesystem::path module;

  /// Does not check the device, as `open_checked` does. Throws `Error` if it cannot run this build's kernels.
  std::unique_ptr<Gpu> open(const GpuOptions& options) const { return backend->open(index, options); }
};

struct FoundModule {
  std::filesystem::path file;
  std::string kernel_driver;  ///< Its vendor's, if that is loaded.
  std::string problem;        ///< Why it offers no devices, if it failed.
  int devices = 0;            ///< That it sees, whichever module drives them.
};

/// Lists a card once, though two modules of its vendor see it: with the first that has code for it.
void add_gpu(std::vector<FoundGpu>& gpus, const FoundGpu& gpu);

/// Every `moraine-*.so` module beside the program.
const std::vector<FoundModule>& find_gpu_modules();

/// Their devices, in the order that `--gpus` counts them. A module that fails is left out, with a warning unless the
/// machine has no use for it.
const std::vector<FoundGpu>& find_gpus();

}  // namespace moraine::compute
