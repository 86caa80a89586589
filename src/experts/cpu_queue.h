#pragma once

#include <functional>
#include <vector>

#include "compute/cpu/cpu.h"
#include "experts/host_cache.h"

namespace moraine::experts {

/// The experts of one layer that the CPU computes: first those in RAM, then the others as the disk delivers them.
class CpuQueue {
 public:
  CpuQueue(compute::Cpu& cpu, HostCache& host_cache) : cpu_(cpu), host_cache_(host_cache) {}

  void begin(int layer);
  /// For an expert that the host cache holds ready.
  void add(const Use& use) {
    jobs_.push_back({host_cache_.weights(layer_, use.expert), nullptr, use.first, use.count});
  }
  /// Starts to read those that it does not.
  void add_missing(std::span<const Use> uses);
  bool is_empty() const { return jobs_.empty() && missing_.empty(); }

  /// Within a program of the CPU. If the host cache is too small for all at once, it calls `before_release` and then
  /// releases everything that is held there.
  void run(const compute::ExpertWork& work, const int* order, const uint16_t* host_rows = nullptr,
           const std::function<void()>& before_release = {});

 private:
  compute::Cpu& cpu_;
  HostCache& host_cache_;
  int layer_ = 0;
  std::vector<compute::ExpertJob> jobs_;
  std::vector<Use> missing_;
  size_t requested_ = 0;  ///< So many of `missing_` have a slot.
};

/// One thread alone would not reach RAM's rate.
void copy_on_all_threads(compute::Cpu& cpu, std::byte* to, const std::byte* from, size_t bytes);

}  // namespace moraine::experts
