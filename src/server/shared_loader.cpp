#include "server/shared_loader.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/printable.h"
#include "compute/gpu_discovery.h"
#include "platform/service.h"

namespace moraine::server {
namespace {

/// The most weights that a CPU serves fast enough to do without a GPU unasked: those of models for autocomplete and
/// embeddings.
constexpr uint64_t kSmallBytes = 2 * kGiB;
constexpr int kShortContext = 8192;

struct Recipe {
  std::string name;
  std::shared_ptr<const gguf::Reader> file;
  engine::Settings engine;
  engine::SchedulerSettings scheduler;
};

/// From the headers alone. Throws `Error` for a model that cannot run, before another is unloaded for it.
Residency::Needs needs_of(const Recipe& recipe) {
  const engine::Settings& settings = recipe.engine;
  const placement::Settings& limits = settings.placement;
  const engine::ModelSpec spec(*recipe.file, settings.kv_type, settings.draft, settings.mmproj);
  const plan::LayerSizes sizes = spec.layout().total();
  const plan::Plan plan =
      plan::make_plan({.available_ram = UINT64_MAX / 4}, spec.layout(),
                      {.serving = plan::Serving{0, recipe.scheduler.cache.ram_bytes}}, settings.context);
  const auto ram_with = [&](int64_t tokens) {
    const uint64_t kv_bytes = sizes.page_bytes * ceil_div(tokens, int64_t{compute::kPageTokens});
    return std::min(plan.ram_bytes + kv_bytes, limits.ram.value_or(UINT64_MAX));
  };
  const bool wants_gpu = limits.gpus ? !limits.gpus->empty() : !compute::find_gpus().empty();
  const bool names_gpu = limits.gpus.has_value() || !limits.split.empty();
  return {.least_ram = ram_with(settings.context ? plan.context : std::min(plan.context, kShortContext)),
          .ample_ram = ram_with(int64_t{2} * plan.context),
          .wants_gpu = wants_gpu,
          .may_be_small = !wants_gpu || (!names_gpu && sizes.dense_bytes + sizes.expert_bytes <= kSmallBytes)};
}

std::shared_ptr<engine::AsyncScheduler> load(Residency& residency, ModelHost& host, Recipe recipe,
                                             const Residency::Needs& needs, const Progress& progress) {
  std::shared_ptr<Residency::Claim> claim = residency.claim(host, needs, [&] { progress(0, 0); });
  placement::Settings& limits = recipe.engine.placement;
  if (!needs.stands_alone) {
    // The requests' memory is the server's, and no part of any claim.
    limits.ram = std::min(claim->ram(), limits.ram.value_or(UINT64_MAX));
    recipe.scheduler.request_ram = 0;
  }
  if (!claim->has_gpu()) {
    limits.gpus.emplace();
    limits.vram.clear();
    limits.link_rates.clear();
  }
  log::info("Loading {}.", printable(recipe.name));
  auto scheduler = engine::start_scheduler(*recipe.file, recipe.engine, recipe.scheduler, progress);
  claim->shrink(scheduler->status().most_ram);
  return {scheduler.release(), [claim, name = recipe.name](const engine::AsyncScheduler* loaded) mutable {
            delete loaded;
            platform::return_free_memory();
            log::info("Unloaded {}.", printable(name));
            claim.reset();
          }};
}

}  // namespace

ModelHost::Loader shared_loader(Residency& residency, std::string name, std::shared_ptr<const gguf::Reader> file,
                                engine::Settings engine, engine::SchedulerSettings scheduler) {
  Recipe recipe{std::move(name), std::move(file), std::move(engine), std::move(scheduler)};
  return [&residency, recipe = std::move(recipe)](ModelHost& host, const Progress& progress) {
    Residency::Needs needs = needs_of(recipe);
    try {
      return load(residency, host, recipe, needs, progress);
    } catch (const plan::ShortOfRam&) {
      needs.stands_alone = true;
    }
    return load(residency, host, recipe, needs, progress);
  };
}

}  // namespace moraine::server
