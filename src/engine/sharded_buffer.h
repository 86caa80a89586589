#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <numeric>
#include <vector>

#include "compute/arena.h"
#include "compute/device.h"

namespace moraine::placement {
class RemoteStage;
}

namespace moraine::engine {

/// A number of bytes for each stage.
using Sizes = std::vector<size_t>;

inline size_t sum_of(const Sizes& sizes) { return std::accumulate(sizes.begin(), sizes.end(), size_t{0}); }

/// A piece of a sequence's state, such as one KV page, with each stage's part on that stage's device. On the host, the
/// parts lie one after another.
struct ShardedBuffer {
  struct Shard {
    compute::Device* device;
    compute::Buffer memory;  ///< Null if it has no bytes.
    size_t bytes;
    const compute::Arena* arena = nullptr;  ///< A GPU's.
    /// If set, copies of this part stay in that rank's RAM, and its place on the host holds only their address.
    placement::RemoteStage* holder = nullptr;
  };

  std::vector<Shard> shards;

  std::byte* on(size_t stage) const { return shards[stage].memory.get(); }
  size_t bytes() const;
  /// Whether an expert cache would grow if this were allocated anew.
  bool is_stranded() const;
  void zero() const;
  void upload(const std::byte* from) const;
  /// In new host memory.
  compute::Buffer download() const;
  /// As `compute::Device::download_aside`, for each part. None may have a `holder`.
  std::vector<std::function<void()>> download_aside(std::byte* to) const;
};

using ShardedBufferPtr = std::shared_ptr<const ShardedBuffer>;

/// Gives device memory, or throws `compute::DeviceFull`.
using Allocator = std::function<ShardedBufferPtr(const Sizes& sizes)>;

}  // namespace moraine::engine
