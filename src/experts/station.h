#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/stopwatch.h"
#include "experts/link.h"
#include "experts/planning.h"
#include "experts/shelf.h"
#include "experts/splitter.h"
#include "experts/store.h"

namespace moraine::experts {

/// A stage of the plan made real: a device, and the experts of its layers in their memories.
class Station {
 public:
  /// `layers` are the stage's own.
  Station(const plan::Stage& stage, std::vector<Layer> layers, compute::Cpu& cpu, const compute::GpuOptions& options);
  Station(const Station&) = delete;
  Station& operator=(const Station&) = delete;

  /// Once the device has its dense weights. `uses` has a remembered count for each expert.
  void load_experts(const plan::Machine& machine, platform::DiskQueue& disk, std::span<const float> uses,
                    const Progress& progress);

  const plan::Stage& stage() const { return stage_; }
  const std::vector<Layer>& layers() const { return layers_; }
  compute::Device& device() const { return gpu_ ? static_cast<compute::Device&>(*gpu_) : cpu_; }
  compute::Cpu& cpu() const { return cpu_; }
  /// Null on the CPU.
  compute::Gpu* gpu() const { return gpu_.get(); }
  Store& store() const { return *store_; }
  /// Null unless some experts are in RAM.
  const Shelf* shelf() const { return shelf_.get(); }
  /// In bytes a second.
  double link_rate(const plan::Machine& machine) const;
  /// Waits as long as so many bytes take on a link that is slowed.
  void cross_link(size_t bytes);

  /// Whether a step may throw `compute::StepTimedOut`.
  bool may_time_out() const;
  /// After a step has thrown that. If it recurs, the GPU stops spinning.
  void note_time_out();

  /// Memory for a sequence, for which cached experts make way. If the plan says so, a GPU's page lies in RAM once its
  /// VRAM is full. Throws `compute::DeviceFull`.
  compute::Buffer allocate_state(size_t bytes, bool is_page);
  bool has_far_pages() const { return far_bytes_ > 0; }
  /// What a server's sequences may take together. In RAM, that is what no expert needs, or half if experts are on
  /// disk in any case.
  uint64_t room_for_state() const;

 private:
  Rates rates_for(const plan::Machine& machine) const;
  compute::Buffer allocate_far(size_t bytes);
  void set_state_bytes(uint64_t bytes);

  plan::Stage stage_;
  std::vector<Layer> layers_;
  compute::Cpu& cpu_;
  std::unique_ptr<compute::Gpu> gpu_;
  Link link_;
  std::unique_ptr<Shelf> shelf_;
  std::unique_ptr<Store> store_;
  uint64_t state_bytes_ = 0;  ///< In the device's own memory.
  uint64_t far_bytes_ = 0;
  std::optional<Stopwatch> since_time_out_;
};

}  // namespace moraine::experts
