#pragma once

#include <cmath>
#include <cstddef>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "experts/demand.h"
#include "experts/layer.h"

namespace moraine::experts {

struct ExpertId {
  int layer;
  int expert;

  bool operator==(const ExpertId&) const = default;
};

/// Decides which experts have a slot in a range of memory, which it never touches.
///
/// An expert's heat is its count of uses, fading with a half-life, and a newcomer takes the coldest slot. Layers whose
/// experts have one size share a pool of slots, so that the layers that gain most from the cache get most of it.
class Cache {
 public:
  /// In tokens. On recorded traces of two trained models, 8 does nearly as well, and 64 worse than LRU.
  static constexpr double kHalfLife = 12;

  /// How far back a cache looks.
  enum class Horizon {
    kRecent,
    /// Heat also has a small part that fades over a whole conversation, and prompts count for little. A large cache
    /// has room for more than recent use can rank, and what answers needed before a prompt they will need after it.
    kLongRun,
  };

  /// The least that gives every pool a slot. Those slots come first.
  static size_t least_bytes(std::span<const Layer> layers);

  Cache(std::span<const Layer> layers, size_t bytes, Horizon horizon = Horizon::kRecent);

  /// Gives up the slots past `bytes`, or takes them back empty. It never grows past its first size.
  void resize(size_t bytes);
  void clear();
  int slot_count() const { return active_; }
  size_t bytes() const { return active_ > 0 ? end(active_ - 1) : 0; }
  size_t offset(int slot) const { return slots_[slot].offset; }
  size_t end(int slot) const { return offset(slot) + pools_[slots_[slot].pool].slot_bytes; }

  std::optional<int> find(int layer, int expert) const;
  bool is_empty(int slot) const { return slots_[slot].expert == kNone; }
  /// Of a slot that is not empty.
  ExpertId occupant(int slot) const;
  /// If the expert is cached, returns its slot and keeps it there until `release`.
  std::optional<int> hold(int layer, int expert);
  /// Gives an expert that is not cached the coldest slot and holds it. Returns nothing if every slot is taken for now.
  std::optional<int> admit(int layer, int expert);
  void release();
  void release(int slot);
  /// How many of a layer's experts could be cached at once.
  int room_for(int layer) const { return pools_[layers_[layer].pool].active; }
  void evict(int slot);
  /// An anchored slot keeps its expert however cold that gets, unless it is evicted or the cache shrinks past it.
  void set_anchored(int slot, bool is_anchored);
  bool is_anchored(int slot) const { return slots_[slot].is_anchored; }
  void free_anchors();
  /// The share of the slots in this layer's pool that would be anchored with `more` anchors.
  double anchored_share(int layer, int more = 0) const;
  bool suits(int slot, int layer) const { return slots_[slot].pool == layers_[layer].pool; }

  /// A spare expert has a copy elsewhere. Whenever it has a slot, that counts as the coldest.
  void set_spare(ExpertId spare, bool is_spare);

  /// Counts uses of an expert now.
  void warm(int layer, int expert, double uses) { warm(id(layer, expert), uses, uses); }
  /// Counts the experts that `rows` rows selected in one layer. Time passes with the first layer.
  void note(int layer, const Demand& demand, int rows, bool is_prompt = false);
  /// log2 of a faded count, plus a term that is the same for all experts at one time.
  double heat(int layer, int expert) const { return heat(id(layer, expert)); }
  /// Below all others for an empty slot.
  double heat_in(int slot) const;
  /// The faded count.
  double uses(int layer, int expert) const { return std::exp2(heat(layer, expert) - now_); }
  /// Without the long run's part.
  double recent_uses(int layer, int expert) const { return std::exp2(experts_[id(layer, expert)].recent - now_); }
  bool was_used(int layer, int expert) const;
  /// The one that `admit` would take.
  std::optional<int> coldest_slot(int layer);
  /// The heat of what this layer's next newcomer would replace.
  double coldest(int layer);
  bool has_empty_slot(int layer);
  void pass_time(double tokens) { pass_time(tokens, tokens); }

 private:
  static constexpr int kNone = -1;

  /// Each count is kept as its log2 plus its clock. Time leaves that as it is, so only a use has to change it.
  struct Expert {
    double recent;
    double long_run;
    int layer;
    int slot = kNone;
    bool is_spare = false;
  };
  struct Slot {
    size_t offset;
    int pool;
    int expert = kNone;
    double listed_heat = 0;
    bool is_held = false;
    bool is_anchored = false;
    bool is_listed = false;
  };
  struct Pool {
    size_t slot_bytes;
    int experts = 0;
    int active = 0;
    int anchored = 0;
    /// The active slots that are not anchored. A GPU waits for `hold` and `admit`, so they search no tree: held slots
    /// stay until they are in the way, and one that is out returns with `warm` or `release`.
    std::set<std::pair<double, int>> by_heat{};
  };
  struct LayerEntry {
    int first_expert;
    int pool;
  };

  int id(int layer, int expert) const { return layers_[layer].first_expert + expert; }
  void lay_out(size_t bytes);
  double heat(int expert) const;
  void warm(int expert, double recent_uses, double long_run_uses);
  void pass_time(double recent_tokens, double long_run_tokens);
  /// Any use of a slot's expert, or change of it, ends with these two.
  void unlist(int slot);
  void list(int slot);
  void hold_slot(int slot);
  void put(int slot, int expert);

  Horizon horizon_;
  std::vector<LayerEntry> layers_;
  std::vector<Expert> experts_;
  std::vector<Pool> pools_;
  std::vector<Slot> slots_;  ///< By offset. The first `active_` are in use.
  int active_ = 0;
  std::vector<int> held_;
  // In half-lives.
  double now_ = 0;
  double long_run_now_ = 0;
};

}  // namespace moraine::experts
