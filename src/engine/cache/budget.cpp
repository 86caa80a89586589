#include "engine/cache/budget.h"

#include <algorithm>

#include "base/log.h"
#include "base/saturating.h"

namespace moraine::engine::cache {
namespace {

/// Jobs leave a prefill chunk the scratch memory for at least this part of its full size.
constexpr int kChunkDivisor = 4;
/// RAM is kept for so many checkpoints before any is counted on for KV pages.
constexpr int kLiveCheckpoints = 4;

/// The bytes for sequences on all stages together, of which the fullest sets the limit.
uint64_t room_for_state(const Engine& engine) {
  const Sizes most = engine.state_sizes().most();
  auto next = most.begin();
  double sequences = 1e6;
  const auto limit_by = [&](const auto& stage) {
    const uint64_t chunk = stage.plan().gpu ? stage.plan().scratch_bytes : 0;
    const uint64_t room = less(stage.room_for_state(), chunk / kChunkDivisor);
    sequences = std::min(sequences, static_cast<double>(room) / static_cast<double>(*next++));
  };
  std::ranges::for_each(engine.placement().workers().stages(), limit_by);
  std::ranges::for_each(engine.placement().stages(), limit_by);
  return static_cast<uint64_t>(sequences * static_cast<double>(sum_of(most)));
}

/// The cache's share of the RAM that the plan has no use for. A plan that gives the CPU layers has already set half
/// aside for their sequences.
uint64_t share_of_spare_ram(const Engine& engine) {
  const plan::Plan& plan = engine.placement().plan();
  const bool is_plentiful = std::ranges::none_of(plan.stages, &plan::StagePlan::reads_disk);
  return engine.has_gpu() && is_plentiful ? plan.spare_ram / 2 : plan.spare_ram;
}

}  // namespace

uint64_t Budget::idle_beside(uint64_t longest) const {
  // A quarter more, for the short requests that an agent sends between two turns.
  return idle + (keeps_longest ? less(longest + longest / 4, ram_for_pages) : 0);
}

Budget budget_for(const Engine& engine, const SchedulerSettings& settings) {
  const CacheSettings& cache = settings.cache;
  const plan::Plan& plan = engine.placement().plan();
  const uint64_t checkpoint = sum_of(engine.state_sizes().recurrent);
  const uint64_t room = room_for_state(engine);

  Budget budget{.disk = cache.disk_bytes};
  budget.device = std::max(sum_of(engine.state_sizes().most()), std::min(room, settings.state_bytes.value_or(room)));
  // Every plan has room for two checkpoints besides, of which one is for the copy that is being taken.
  const uint64_t reserved = plan.cache_ram + checkpoint;
  const uint64_t spare = share_of_spare_ram(engine);
  budget.ram = std::min(reserved + spare, cache.ram_bytes.value_or(std::max(kUsualCacheRam, reserved)));
  if (cache.ram_bytes && budget.ram < *cache.ram_bytes) {
    log::warning("Only {} of RAM can be had for cached prompts, not {}. Raise --ram, or lower --ctx.",
                 format_size(budget.ram), format_size(*cache.ram_bytes));
  }

  // A CPU's memory is RAM, so there an explicit size for that covers both tiers.
  const bool is_automatic = !cache.device_bytes && (engine.has_gpu() || !cache.ram_bytes);
  budget.keeps_longest = is_automatic;
  // An idle page should not take the place in VRAM of one that is in use.
  budget.idle = cache.device_bytes.value_or(is_automatic && plan.far_bytes == 0 ? budget.device / 4 : 0);
  if (is_automatic && !engine.has_gpu()) {
    budget.idle = std::min(budget.idle, kUsualCacheRam / 2);
    budget.ram = std::min(budget.ram, std::max(kUsualCacheRam - budget.idle, reserved));
  }
  budget.ram_for_pages = less(budget.ram - budget.ram / kDispensableDivisor, kLiveCheckpoints * checkpoint);
  budget.most_ram = plan.ram_bytes + std::min(plan.spare_ram, budget.ram);
  const plan::StagePlan& first = engine.placement().stages().front().plan();
  if (!first.gpu) budget.most_ram += first.arena_bytes - first.host_cache_bytes;
  return budget;
}

int64_t capacity_tokens(const Budget& budget, const StateSizes& sizes) {
  const uint64_t page = sum_of(sizes.page);
  if (page == 0 || budget.ram < sum_of(sizes.recurrent)) return 0;
  const auto pages = static_cast<int64_t>((std::min(budget.idle, budget.device) + budget.ram_for_pages) / page);
  return std::max<int64_t>(pages * compute::kPageTokens, budget.keeps_longest ? sizes.context : 0);
}

}  // namespace moraine::engine::cache
