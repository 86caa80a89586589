#pragma once

#include <vector>

#include "experts/cpu_queue.h"
#include "experts/store.h"

namespace moraine::experts {

/// The experts of layers that the CPU runs, in RAM or on disk.
class HostStore final : public Store {
 public:
  HostStore(compute::Cpu& cpu, HostCache& host_cache)
      : cpu_(cpu), host_cache_(host_cache), queue_(cpu, host_cache), variety_(host_cache.layers()) {}

  void request(int layer, const compute::Batch& batch, const compute::ExpertWork& work) override;
  compute::Mixture collect(int layer, const compute::Batch& batch, const compute::ExpertWork& work) override;
  Counters take_counters(uint64_t rows) override;
  void add_to(Survey& survey) const override { host_cache_.add_to(survey); }

 private:
  bool reads_ahead(int layer) const;

  compute::Cpu& cpu_;
  HostCache& host_cache_;
  CpuQueue queue_;
  Variety variety_;
  Counters counters_;
  Demand demand_;
  std::vector<int> order_;
  std::vector<Use> missing_;
};

}  // namespace moraine::experts
