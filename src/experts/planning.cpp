#include "experts/planning.h"

#include <algorithm>

#include "experts/cache.h"
#include "experts/mailbox.h"

namespace moraine::experts {

void Cargo::size_caches() {
  least_cache_bytes = Cache::least_bytes(expert_layers);
  exchange_bytes = Mailbox::size(expert_layers, plan::kMaxPromptChunk) + least_cache_bytes;  // And the staging buffer.
}

Planned plan_here(compute::Cpu& cpu, const SiteSettings& settings, const Cargo& cargo, std::optional<int> context,
                  Rigour rigour) {
  probe::Prober prober(cpu, settings, settings.gpu, settings.probes);
  const auto make_plan = [&] { return plan::make_plan(prober.machine(), cargo, settings, context); };
  // Whether a model fits depends on no rate, so a refusal comes at once.
  const plan::Plan draft = make_plan();
  const bool is_thorough = rigour == Rigour::kForForecast;
  const bool needs_disk = std::ranges::any_of(draft.stages, &plan::Stage::reads_disk);
  if (!is_thorough && !settings.is_profiled && !needs_disk && !prober.has_gpu()) return {prober.machine(), draft};

  const plan::LayerSizes total = cargo.total();
  probe::Subject subject = {.bytes = total.dense_bytes + total.expert_bytes};
  if (!cargo.expert_layers.empty()) {
    const Layer& typical = cargo.expert_layers[cargo.expert_layers.size() / 2];
    subject.gate_and_up = typical.shape.gate;
    subject.down = typical.shape.down;
    if (needs_disk || is_thorough) prober.time_disk(*typical.extents[0].file, settings.disk);
  }
  prober.time_processors(subject);
  if (settings.is_profiled) prober.time_memory(subject);
  return {prober.machine(), make_plan()};
}

}  // namespace moraine::experts
