#include "experts/splitter.h"

#include <algorithm>

namespace moraine::experts {

size_t Splitter::cpu_share(std::span<const Use> misses, double queued) const {
  // The CPU takes misses from the end for as long as that makes the layer finish sooner.
  size_t left = misses.size();
  for (double time = 0; left > 0; --left) {
    time += cpu_time(misses[left - 1]);
    if (time >= queued + static_cast<double>(left)) break;
  }
  return misses.size() - left;
}

int Splitter::link_share(std::span<const Use> misses) {
  const auto count = static_cast<int>(misses.size());
  int share = count - static_cast<int>(cpu_share(misses, 0));
  // Only the link refreshes the cache, and a slow one would never win one or two misses. So it gets at least its share
  // by rate, with the remainder carried to the next layer.
  owed_ += count * rates_.cpu / (rates_.cpu + rates_.link);
  share = std::clamp(static_cast<int>(owed_), share, count);
  owed_ = std::max(0.0, owed_ - share);
  return share;
}

}  // namespace moraine::experts
