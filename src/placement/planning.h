#pragma once

#include <optional>
#include <vector>

#include "models/layout.h"
#include "placement/settings.h"
#include "plan/pcs.h"

namespace moraine::placement {

struct Planned {
  plan::Machine machine;
  plan::Plan plan{};
  std::vector<plan::Share> shares{};  ///< By rank. Empty for a single process.

  /// Of this process's own stages.
  const plan::Plan& own_plan() const { return shares.empty() ? plan : shares[0].plan; }
};

enum class Rigour {
  kForLoading,  ///< Measures only what could change the plan.
  kForForecast,
};

/// Finds this machine's memories, and the scratch memory that the model takes on each GPU. It measures no rate.
probe::Prober probe_for(compute::Cpu& cpu, const Settings& settings, const models::Layout& layout,
                        std::optional<int> context);

/// Measures the rates that a plan for the model depends on.
void measure(probe::Prober& prober, const Settings& settings, const models::Layout& layout, bool times_disk);

/// Plans for several PCs.
Planned plan_over(std::vector<plan::Pc> pcs, const plan::ModelSizes& sizes, const plan::DivisionOptions& options);

/// Plans for this machine, and under mpirun for the workers', which must have opened the model. Throws `Error` if the
/// model cannot run within the limits.
Planned plan_here(const Settings& settings, const models::Layout& layout, std::optional<int> context, Rigour rigour);

}  // namespace moraine::placement
