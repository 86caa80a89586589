#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "base/progress.h"
#include "experts/history.h"
#include "models/loader.h"
#include "placement/planning.h"
#include "placement/settings.h"
#include "placement/stage.h"
#include "placement/workers.h"

namespace moraine::placement {

/// The devices that a model runs on, and its experts in their memories. Use it in this order: construct it, load the
/// dense weights into its stages' devices, call `load_experts`, and only then start sequences.
class Placement {
 public:
  /// `planned` comes from `plan_here`, or is a worker's part of what rank 0 has planned.
  Placement(const Settings& settings, const models::Layout& layout, Planned planned);
  Placement(const Placement&) = delete;
  Placement& operator=(const Placement&) = delete;
  /// Saves the experts' history.
  ~Placement();

  /// `layers` are those of the loaded model, which know where their routers lie.
  void load_experts(std::span<const experts::Layer> layers, const Progress& progress);

  const Planned& planned() const { return planned_; }
  const plan::Plan& plan() const { return planned_.plan; }
  /// This process's, in the order of their layers.
  std::deque<Stage>& stages() { return stages_; }
  const std::deque<Stage>& stages() const { return stages_; }
  Workers& workers() { return workers_; }
  const Workers& workers() const { return workers_; }
  /// Up to this process's last layer. The layers of earlier ranks have no device.
  std::vector<models::DeviceLayers> device_map() const;

  // None of these four during a pass.
  experts::Survey survey() const;
  /// `rows` have been evaluated since the last call.
  experts::Counters take_counters(uint64_t rows) const;
  Usage own_usage() const;
  /// By rank. Empty for a single process.
  std::vector<RankUsage> usage_of_ranks() const;

  /// The size of the expert caches in VRAM now.
  uint64_t cache_bytes() const;
  /// Throws `Error` if a GPU no longer works, which lasts as long as the process. Not during a pass.
  void check_gpus() const;

  /// Where everything is, in a few sentences for the user.
  std::string summary() const;
  /// Names all that the logits' bits depend on: which device runs which layers, and with which kernels.
  std::string assignment() const;
  compute::Cpu& cpu() const { return *cpu_; }
  std::string cpu_name() const { return cpu_->name(); }
  /// Of all that are in use. Empty on the CPU alone.
  std::string gpu_name() const;
  /// Whether one more busy thread would slow the model down.
  bool fills_processors() const;
  int threads() const { return cpu_->threads(); }

 private:
  std::string summary_of_workers() const;

  std::unique_ptr<compute::Cpu> cpu_;
  Planned planned_;
  experts::History history_;
  std::vector<float> uses_;  ///< Of all experts, as the history had them.
  size_t first_use_ = 0;     ///< That of this process's first expert.
  platform::DiskQueue disk_;
  std::deque<Stage> stages_;
  std::vector<uint64_t> dense_bytes_;  ///< By stage.
  Workers workers_;
};

}  // namespace moraine::placement
