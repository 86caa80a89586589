#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "compute/gpu.h"
#include "experts/host_cache.h"

namespace moraine::experts {

/// When RAM is short, makes most of the VRAM cache exclusive, so that the two tiers hold more together.
///
/// An expert that is hit in VRAM is anchored there and dropped from RAM. The other slots take the newcomers, which
/// keep their copies in RAM and so can be overwritten at once. When an anchored expert has cooled, it swaps places with
/// one of those: it is copied back over the other's copy in RAM, and the other is anchored instead.
class ExclusivePolicy {
 public:
  /// At most `bytes` of `vram` become exclusive.
  ExclusivePolicy(compute::Gpu& gpu, Cache& vram, HostCache& host_cache, size_t bytes)
      : gpu_(gpu), vram_(vram), host_cache_(host_cache), bytes_(bytes) {}

  /// Anchors as many of a layer's hits as there is room for, and swaps up to `most_swaps` more. Returns whether it has
  /// started transfers. Those must arrive before either cache releases its slots.
  bool keep(int layer, std::span<const Use> hits, int most_swaps);
  /// Resizes the VRAM cache, and copies back what only it held and can no longer keep. Not during a pass, and before
  /// the memory is used for anything else.
  void resize_vram(size_t bytes);

 private:
  bool has_room(int layer, int more) const;
  std::optional<int> find_cooled(int layer);
  void anchor(int slot);
  bool give_back(int slot);
  bool copy_back(ExpertId id, int slot);

  compute::Gpu& gpu_;
  Cache& vram_;
  HostCache& host_cache_;
  size_t bytes_;
  int next_ = 0;  ///< The slot that `find_cooled` looks at next.
};

}  // namespace moraine::experts
