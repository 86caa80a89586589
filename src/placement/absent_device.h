#pragma once

#include "base/error.h"
#include "compute/device.h"

namespace moraine::placement {

/// Stands for another rank's device. It refuses every call that a subclass does not take over.
class AbsentDevice : public compute::Device {
 public:
  std::string name() const override { return "another rank's device"; }

  compute::Buffer allocate(size_t, compute::Lifetime) override { refuse(); }
  compute::Buffer allocate_host(size_t) override { refuse(); }
  void upload(void*, const void*, size_t) override { refuse(); }
  void download(void*, const void*, size_t) override { refuse(); }
  void zero(void*, size_t) override { refuse(); }

  void run_step(uint64_t, const compute::Program&) final { refuse(); }
  void run_once(const compute::Program&) final { refuse(); }
  compute::Scratch& scratch() final { refuse(); }
  void set_profiling(bool) final { refuse(); }
  compute::Profile take_profile() final { refuse(); }

  void normalise(compute::Rows, const float*, float, compute::Operand) final { refuse(); }
  void project(compute::Operand, std::span<const compute::Projection>) final { refuse(); }
  void project_groups(compute::Operand, const compute::Matrix&, compute::Rows) final { refuse(); }
  void feed_forward(compute::Operand, const compute::FeedForward&, compute::Target) final { refuse(); }
  void run(const compute::Routine&) final { refuse(); }
  void bring(compute::Rows, compute::Rows, const compute::RowSource&) final { refuse(); }
  void attend(const compute::Batch&, const compute::Attention&, const compute::AttentionInput&,
              compute::Operand) final {
    refuse();
  }
  void select(const compute::Batch&, const compute::Indexer&) final { refuse(); }
  void delta_net(const compute::Batch&, const compute::DeltaNet&, const compute::DeltaNetInput&,
                 compute::Operand) final {
    refuse();
  }
  void route(compute::Rows, compute::SelectedExperts) final { refuse(); }
  void apply_experts(const compute::ExpertWork&, const std::byte*, int) final { refuse(); }
  void apply_jobs(const compute::ExpertWork&, const compute::ExpertJobs&) final { refuse(); }
  void mix(const compute::Mixture&, compute::Rows) final { refuse(); }

 private:
  [[noreturn]] static void refuse() { fail("Only its own rank can use this device."); }
};

}  // namespace moraine::placement
