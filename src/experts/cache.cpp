#include "experts/cache.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace moraine::experts {
namespace {

constexpr double kNeverUsed = std::numeric_limits<double>::lowest();
constexpr double kEmpty = -std::numeric_limits<double>::infinity();

}  // namespace

size_t Cache::least_bytes(std::span<const Layer> layers) {
  std::set<size_t> sizes;
  size_t bytes = 0;
  for (const Layer& layer : layers) {
    if (sizes.insert(layer.shape.bytes).second) bytes += layer.shape.bytes;
  }
  return bytes;
}

Cache::Cache(std::span<const Layer> layers, size_t bytes) {
  for (const Layer& layer : layers) {
    auto pool = std::ranges::find(pools_, layer.shape.bytes, &Pool::slot_bytes);
    if (pool == pools_.end()) pool = pools_.insert(pool, {layer.shape.bytes});
    pool->experts += layer.count;
    layers_.push_back({static_cast<int>(experts_.size()), static_cast<int>(pool - pools_.begin())});
    experts_.resize(experts_.size() + layer.count, {kNeverUsed});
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
  }
  while (active_ < std::ssize(slots_) && end(active_) <= bytes) list(active_++);
}

void Cache::clear() {
  release();
  for (int slot = 0; slot < active_; ++slot) evict(slot);
}

std::optional<int> Cache::find(int layer, int expert) const {
  const int slot = experts_[id(layer, expert)].slot;
  return slot == kNone ? std::nullopt : std::optional(slot);
}

std::optional<int> Cache::hold(int layer, int expert) {
  const std::optional<int> slot = find(layer, expert);
  if (slot) hold_slot(*slot);
  return slot;
}

std::optional<int> Cache::admit(int layer, int expert) {
  for (auto& by_heat = pools_[layers_[layer].pool].by_heat; !by_heat.empty();) {
    const int slot = by_heat.extract(by_heat.begin()).value().second;
    slots_[slot].is_listed = false;
    if (slots_[slot].is_held) continue;
    hold_slot(slot);
    put(slot, id(layer, expert));
    return slot;
  }
  return std::nullopt;
}

void Cache::release() {
  for (const int slot : held_) {
    slots_[slot].is_held = false;
    list(slot);
  }
  held_.clear();
}

void Cache::evict(int slot) {
  unlist(slot);
  put(slot, kNone);
  slots_[slot].is_anchored = false;
  list(slot);
}

void Cache::set_anchored(int slot, bool is_anchored) {
  unlist(slot);
  slots_[slot].is_anchored = is_anchored;
  list(slot);
}

void Cache::free_anchors() {
  for (int slot = 0; slot < active_; ++slot) {
    if (is_anchored(slot)) set_anchored(slot, false);
  }
}

void Cache::warm(int layer, int expert, double uses) {
  auto& [heat, slot] = experts_[id(layer, expert)];
  if (slot != kNone) unlist(slot);
  heat = now_ + std::log2(uses + std::exp2(heat - now_));
  if (slot != kNone) list(slot);
}

void Cache::note(int layer, const Demand& demand, int rows) {
  // A prompt counts for no more than a half-life, or its first layers would seem to outweigh all that is known of the
  // later ones, and push out what those are about to use.
  const double tokens = std::min<double>(rows, kHalfLife);
  if (layer == 0) pass_time(tokens);
  for (const Use& use : demand.uses()) warm(layer, use.expert, use.count * tokens / rows);
}

bool Cache::was_used(int layer, int expert) const { return heat(layer, expert) > kNeverUsed; }

double Cache::coldest(int layer) const {
  for (const auto& [heat, slot] : pools_[layers_[layer].pool].by_heat) {
    if (!slots_[slot].is_held) return heat;
  }
  return kNeverUsed;
}

std::pair<double, int> Cache::key(int slot) const {
  const int expert = slots_[slot].expert;
  return {expert == kNone ? kEmpty : experts_[expert].heat, slot};
}

void Cache::unlist(int slot) {
  if (std::exchange(slots_[slot].is_listed, false)) pools_[slots_[slot].pool].by_heat.erase(key(slot));
}

void Cache::list(int slot) {
  if (!slots_[slot].is_anchored && !std::exchange(slots_[slot].is_listed, true))
    pools_[slots_[slot].pool].by_heat.insert(key(slot));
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
