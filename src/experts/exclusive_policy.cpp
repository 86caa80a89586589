#include "experts/exclusive_policy.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "plan/stage_plan.h"

namespace moraine::experts {

bool ExclusivePolicy::keep(int layer, std::span<const Use> hits, int most_swaps) {
  if (bytes_ == 0) return false;
  bool has_started = false;
  for (const Use& use : hits) {
    const std::optional<int> slot = vram_.find(layer, use.expert);
    if (!slot || vram_.is_anchored(*slot)) continue;
    if (has_room(layer, 1)) {
      anchor(*slot);
    } else if (most_swaps-- > 0) {
      const std::optional<int> cooled = find_cooled(layer);
      if (!cooled || vram_.heat_in(*cooled) >= vram_.heat_in(*slot)) continue;
      anchor(*slot);
      if (give_back(*cooled)) has_started = true;
    }
  }
  return has_started;
}

void ExclusivePolicy::resize_vram(size_t bytes) {
  std::vector<std::pair<ExpertId, int>> leaving;
  const int before = vram_.slot_count();
  for (int slot = before - 1; slot >= 0 && vram_.end(slot) > bytes; --slot) {
    if (vram_.is_anchored(slot)) leaving.emplace_back(vram_.occupant(slot), slot);
  }
  vram_.resize(bytes);
  if (bytes_ == 0 || vram_.slot_count() >= before) return;

  gpu_.finish();  // The last pass may still be reading from the host cache's slots.
  host_cache_.release();
  size_t wanted = leaving.size();
  for (int slot = vram_.slot_count(); slot-- > 0;) {
    if (vram_.is_empty(slot)) continue;
    const int layer = vram_.occupant(slot).layer;
    if (vram_.is_anchored(slot)) {
      if (!has_room(layer, 0)) give_back(slot);
    } else if (wanted > 0 && has_room(layer, 1)) {
      anchor(slot);  // That makes room in RAM for one that leaves.
      --wanted;
    }
  }
  for (const auto& [id, slot] : leaving) copy_back(id, slot);
  gpu_.drain_prefetches();
  vram_.release();
  host_cache_.release();
}

/// Whether the layer's pool may have so many more anchors.
bool ExclusivePolicy::has_room(int layer, int more) const {
  const double share = static_cast<double>(bytes_) / static_cast<double>(vram_.bytes());
  return vram_.anchored_share(layer, more) <= std::min(share, plan::kMostExclusiveShare);
}

/// Looks at a few slots, in turn. Returns the coldest anchored one, if most of those that are not anchored are hotter.
std::optional<int> ExclusivePolicy::find_cooled(int layer) {
  constexpr int kSample = 64;
  std::optional<int> coldest;
  std::vector<double> others;
  for (int looked = 0; looked < std::min(kSample, vram_.slot_count()); ++looked) {
    next_ = (next_ + 1) % vram_.slot_count();
    if (!vram_.suits(next_, layer)) continue;
    if (!vram_.is_anchored(next_)) {
      others.push_back(vram_.heat_in(next_));
    } else if (!coldest || vram_.heat_in(next_) < vram_.heat_in(*coldest)) {
      coldest = next_;
    }
  }
  if (!coldest) return std::nullopt;
  const auto hotter = std::ranges::count_if(others, [&](double heat) { return heat > vram_.heat_in(*coldest); });
  return 2 * hotter >= std::ssize(others) ? coldest : std::nullopt;
}

void ExclusivePolicy::anchor(int slot) {
  const auto [layer, expert] = vram_.occupant(slot);
  vram_.set_anchored(slot, true);
  host_cache_.drop(layer, expert);
}

/// Frees an anchored slot for newcomers. Returns whether its expert is on its way to RAM.
bool ExclusivePolicy::give_back(int slot) {
  const ExpertId id = vram_.occupant(slot);
  vram_.set_anchored(slot, false);
  vram_.hold(id.layer, id.expert);
  return copy_back(id, slot);
}

bool ExclusivePolicy::copy_back(ExpertId id, int slot) {
  std::byte* const place = host_cache_.take_back(id);
  if (place == nullptr) return false;
  gpu_.prefetch({place, gpu_.arena().spare() + vram_.offset(slot), host_cache_.layers()[id.layer].shape.bytes});
  return true;
}

}  // namespace moraine::experts
