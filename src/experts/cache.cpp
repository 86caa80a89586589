#include "experts/cache.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace moraine::experts {
namespace {

constexpr double kNeverUsed = std::numeric_limits<double>::lowest();
constexpr double kEmpty = -std::numeric_limits<double>::infinity();

// These were chosen by replaying recorded routing: see the `DiskPolicy` tests.
constexpr double kLongHalfLife = 1024;
constexpr double kLongRunWeight = 1.0 / 64;
/// With `Horizon::kLongRun`, a prompt's row counts for this share of a token, up to so many tokens in each count.
constexpr double kPromptRowShare = 0.5;
constexpr double kMostRecentPromptTokens = 6;
constexpr double kMostLongRunPromptTokens = 64;

/// log2(2^a + 2^b).
double add_logs(double a, double b) { return std::max(a, b) + std::log2(1 + std::exp2(-std::abs(a - b))); }

}  // namespace

size_t Cache::least_bytes(std::span<const Layer> layers) {
  std::set<size_t> sizes;
  size_t bytes = 0;
  for (const Layer& layer : layers) {
    if (sizes.insert(layer.shape.bytes).second) bytes += layer.shape.bytes;
  }
  return bytes;
}

Cache::Cache(std::span<const Layer> layers, size_t bytes, Horizon horizon) : horizon_(horizon) {
  for (const Layer& layer : layers) {
    auto pool = std::ranges::find(pools_, layer.shape.bytes, &Pool::slot_bytes);
    if (pool == pools_.end()) pool = pools_.insert(pool, {layer.shape.bytes});
    pool->experts += layer.count;
    layers_.push_back({static_cast<int>(experts_.size()), static_cast<int>(pool - pools_.begin())});
    experts_.resize(experts_.size() + layer.count, {kNeverUsed, kNeverUsed, static_cast<int>(layers_.size()) - 1});
  }
  lay_out(bytes);
  resize(bytes);
}

/// Deals slots to the pools in turn, so that at any size each has the same share of its experts.
void Cache::lay_out(size_t bytes) {
  std::vector<int> dealt(pools_.size());
  const auto share = [&](const Pool& pool) { return static_cast<double>(dealt[&pool - pools_.data()]) / pool.experts; };
  for (size_t offset = 0; slots_.size() < experts_.size();) {
    const auto poorest = std::ranges::min_element(pools_, {}, share);
    if (offset + poorest->slot_bytes > bytes) break;
    slots_.push_back({offset, static_cast<int>(poorest - pools_.begin())});
    ++dealt[slots_.back().pool];
    offset += poorest->slot_bytes;
  }
}

void Cache::resize(size_t bytes) {
  release();
  while (active_ > 0 && end(active_ - 1) > bytes) {
    evict(active_ - 1);
    unlist(--active_);
    --pools_[slots_[active_].pool].active;
  }
  while (active_ < std::ssize(slots_) && end(active_) <= bytes) {
    ++pools_[slots_[active_].pool].active;
    list(active_++);
  }
}

void Cache::clear() {
  release();
  for (int slot = 0; slot < active_; ++slot) evict(slot);
}

std::optional<int> Cache::find(int layer, int expert) const {
  const int slot = experts_[id(layer, expert)].slot;
  return slot == kNone ? std::nullopt : std::optional(slot);
}

ExpertId Cache::occupant(int slot) const {
  const int layer = experts_[slots_[slot].expert].layer;
  return {layer, slots_[slot].expert - layers_[layer].first_expert};
}

std::optional<int> Cache::hold(int layer, int expert) {
  const std::optional<int> slot = find(layer, expert);
  if (slot) hold_slot(*slot);
  return slot;
}

std::optional<int> Cache::admit(int layer, int expert) {
  const std::optional<int> slot = coldest_slot(layer);
  if (!slot) return std::nullopt;
  unlist(*slot);
  hold_slot(*slot);
  put(*slot, id(layer, expert));
  return slot;
}

void Cache::release() {
  for (const int slot : held_) release(slot);
  held_.clear();
}

void Cache::release(int slot) {
  slots_[slot].is_held = false;
  list(slot);
}

void Cache::evict(int slot) {
  put(slot, kNone);
  set_anchored(slot, false);
}

void Cache::set_anchored(int slot, bool is_anchored) {
  unlist(slot);
  if (std::exchange(slots_[slot].is_anchored, is_anchored) != is_anchored)
    pools_[slots_[slot].pool].anchored += is_anchored ? 1 : -1;
  list(slot);
}

void Cache::free_anchors() {
  for (int slot = 0; slot < active_; ++slot) {
    if (is_anchored(slot)) set_anchored(slot, false);
  }
}

double Cache::anchored_share(int layer, int more) const {
  const Pool& pool = pools_[layers_[layer].pool];
  return static_cast<double>(pool.anchored + more) / pool.active;
}

void Cache::set_spare(ExpertId spare, bool is_spare) {
  Expert& known = experts_[id(spare.layer, spare.expert)];
  known.is_spare = is_spare;
  if (known.slot == kNone) return;
  unlist(known.slot);
  list(known.slot);
}

void Cache::note(int layer, const Demand& demand, int rows, bool is_prompt) {
  // A batch counts for no more than a half-life, or its first layers would seem to outweigh all that is known of the
  // later ones, and push out what those are about to use.
  double recent = std::min<double>(rows, kHalfLife);
  double long_run = recent;
  if (is_prompt && horizon_ == Horizon::kLongRun) {
    recent = std::min(kPromptRowShare * rows, kMostRecentPromptTokens);
    long_run = std::min(kPromptRowShare * rows, kMostLongRunPromptTokens);
  }
  if (layer == 0) pass_time(recent, long_run);
  for (const Use& use : demand.uses())
    warm(id(layer, use.expert), use.count * recent / rows, use.count * long_run / rows);
}

bool Cache::was_used(int layer, int expert) const { return experts_[id(layer, expert)].recent > kNeverUsed; }

double Cache::coldest(int layer) {
  const std::optional<int> slot = coldest_slot(layer);
  return slot ? heat_in(*slot) : kNeverUsed;
}

bool Cache::has_empty_slot(int layer) { return coldest(layer) == kEmpty; }

double Cache::heat(int expert) const {
  const Expert& known = experts_[expert];
  return horizon_ == Horizon::kRecent ? known.recent : add_logs(known.recent, known.long_run - long_run_now_ + now_);
}

void Cache::warm(int expert, double recent_uses, double long_run_uses) {
  Expert& known = experts_[expert];
  if (known.slot != kNone) unlist(known.slot);
  known.recent = now_ + std::log2(recent_uses + std::exp2(known.recent - now_));
  if (horizon_ == Horizon::kLongRun) {
    known.long_run =
        long_run_now_ + std::log2(kLongRunWeight * long_run_uses + std::exp2(known.long_run - long_run_now_));
  }
  if (known.slot != kNone) list(known.slot);
}

void Cache::pass_time(double recent_tokens, double long_run_tokens) {
  now_ += recent_tokens / kHalfLife;
  long_run_now_ += long_run_tokens / kLongHalfLife;
}

double Cache::heat_in(int slot) const {
  if (is_empty(slot)) return kEmpty;
  return experts_[slots_[slot].expert].is_spare ? kNeverUsed : heat(slots_[slot].expert);
}

/// Of those that are neither held nor anchored. The long run's part fades more slowly than `now_` allows for, so a heat
/// may have risen since it was listed. It never falls, so the first slot is the coldest once it is up to date.
std::optional<int> Cache::coldest_slot(int layer) {
  for (const auto& by_heat = pools_[layers_[layer].pool].by_heat; !by_heat.empty();) {
    const auto [listed_heat, slot] = *by_heat.begin();
    if (!slots_[slot].is_held && heat_in(slot) <= listed_heat) return slot;
    unlist(slot);
    if (!slots_[slot].is_held) list(slot);
  }
  return std::nullopt;
}

void Cache::unlist(int slot) {
  Slot& own = slots_[slot];
  if (std::exchange(own.is_listed, false)) pools_[own.pool].by_heat.erase({own.listed_heat, slot});
}

void Cache::list(int slot) {
  Slot& own = slots_[slot];
  if (own.is_anchored || std::exchange(own.is_listed, true)) return;
  own.listed_heat = heat_in(slot);
  pools_[own.pool].by_heat.emplace(own.listed_heat, slot);
}

void Cache::hold_slot(int slot) {
  if (!std::exchange(slots_[slot].is_held, true)) held_.push_back(slot);
}

void Cache::put(int slot, int expert) {
  const int earlier = std::exchange(slots_[slot].expert, expert);
  if (earlier != kNone) experts_[earlier].slot = kNone;
  if (expert != kNone) experts_[expert].slot = slot;
}

}  // namespace moraine::experts
