#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "experts/layer.h"

namespace moraine::experts {

/// The choices of one expert: `order[first]` to `order[first + count - 1]`.
struct Use {
  int expert;
  int first;
  int count;
};

/// A layer's selected experts, grouped by expert. It is reused, so that a step allocates nothing.
class Demand {
 public:
  /// Writes the choices' indices to `order`, each expert's together.
  void group(std::span<const int> selected, int expert_count, int* order);
  const std::vector<Use>& uses() const { return uses_; }
  bool has(int expert) const { return std::ranges::find(uses_, expert, &Use::expert) != uses_.end(); }

 private:
  std::vector<Use> uses_;
  std::vector<int> counters_;  ///< By expert. All zero between calls.
};

/// Counts the experts that were selected at least once.
class Variety {
 public:
  explicit Variety(std::span<const Layer> layers);

  void note(int layer, const Demand& demand);
  /// Since the last call.
  uint64_t take_count();

 private:
  std::vector<std::vector<bool>> selected_;
  uint64_t count_ = 0;
};

}  // namespace moraine::experts
