#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/stopwatch.h"
#include "experts/expert_gpu.h"
#include "experts/host_cache.h"
#include "experts/splitter.h"
#include "experts/store.h"
#include "plan/machine.h"
#include "plan/stage_plan.h"

namespace moraine::placement {

/// Consecutive layers on one device: the device, the layers' experts in their tiers, and the memory for their KV cache.
class Stage {
 public:
  /// `layers` are the stage's own.
  Stage(const plan::StagePlan& plan, std::vector<experts::Layer> layers, compute::Cpu& cpu,
        const compute::GpuOptions& options);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  /// Once the device has its dense weights, and so the layers their routers. `uses` has a remembered count for each
  /// expert.
  void load_experts(std::vector<experts::Layer> loaded, const plan::Machine& machine, platform::DiskQueue& disk,
                    std::span<const float> uses, const Progress& progress);

  const plan::StagePlan& plan() const { return plan_; }
  const std::vector<experts::Layer>& layers() const { return layers_; }
  compute::Device& device() const { return gpu_ ? static_cast<compute::Device&>(*gpu_) : cpu_; }
  compute::Cpu& cpu() const { return cpu_; }
  /// Null on the CPU.
  compute::Gpu* gpu() const { return gpu_.get(); }
  /// `gpu()` and the expert GPU, where there are such.
  std::vector<compute::Gpu*> gpus() const;
  experts::Store& store() const { return *store_; }
  /// Null unless some experts are in RAM.
  const experts::HostCache* host_cache() const { return host_cache_.get(); }
  /// The GPU's PCIe rate, in bytes a second.
  double link_rate(const plan::Machine& machine) const;

  /// Names all that the stage's results depend on: its layers, its device and the kernels.
  std::string assignment() const;
  /// The KV pages and other state in the device's own memory, and the KV pages in pinned RAM.
  uint64_t state_bytes() const { return state_bytes_; }
  uint64_t far_bytes() const { return far_bytes_; }
  /// The time spent in passes.
  double seconds() const { return seconds_; }
  void add_seconds(double seconds) { seconds_ += seconds; }

  /// Whether a step may throw `compute::StepTimedOut`.
  bool may_time_out() const;
  /// Call it after a step has timed out. At the second time in ten minutes, the GPU changes to `Handoff::kSync`.
  void note_time_out();

  /// Allocates a KV page or other state of a sequence, evicting cached experts if it must. If the plan has `far_bytes`,
  /// KV pages go to pinned RAM once their share of VRAM is full. Throws `compute::DeviceFull`.
  compute::Buffer allocate_state(size_t bytes, bool is_page);
  bool has_far_pages() const { return far_bytes_ > 0; }
  /// The bytes that a server's sequences may take together. On a GPU that is all the arena's spare range. On the CPU it
  /// is the RAM that no expert needs, or half of the stage's RAM if some experts are on disk anyway.
  uint64_t room_for_state() const;

 private:
  experts::Rates rates_for(const plan::Machine& machine) const;
  compute::Buffer allocate_far(size_t bytes);
  void set_state_bytes(uint64_t bytes);

  plan::StagePlan plan_;
  std::vector<experts::Layer> layers_;
  compute::Cpu& cpu_;
  std::unique_ptr<compute::Gpu> gpu_;
  std::unique_ptr<compute::Gpu> further_gpu_;
  std::unique_ptr<experts::HostCache> host_cache_;
  std::unique_ptr<experts::ExpertGpu> expert_gpu_;
  std::unique_ptr<experts::Store> store_;
  uint64_t state_bytes_ = 0;  ///< In the device's own memory.
  uint64_t far_bytes_ = 0;
  double seconds_ = 0;
  std::optional<Stopwatch> since_time_out_;
};

}  // namespace moraine::placement
