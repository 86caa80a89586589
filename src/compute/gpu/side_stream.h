#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "base/units.h"
#include "compute/gpu/pinned.h"
#include "compute/gpu/vendor/runtime.h"

namespace moraine::gpu {

/// A stream for copies beside the main one. They go through pinned memory, since a driver that copies to or from
/// pageable memory does so on one thread, and may hold up other threads' launches meanwhile.
class SideStream {
 public:
  explicit SideStream(int device)
      : stream_(runtime::create_stream(device)), staging_(allocate_pinned(device, kStagingBytes)) {}

  void upload(std::byte* to, const std::byte* from, size_t bytes) const {
    for (size_t done = 0; done < bytes; done += kStagingBytes) {
      const size_t piece = std::min(kStagingBytes, bytes - done);
      std::memcpy(staging_.get(), from + done, piece);
      runtime::copy(stream_, to + done, staging_.get(), piece);
      runtime::finish(stream_);
    }
  }

  void download(std::byte* to, const std::byte* from, size_t bytes) const {
    for (size_t done = 0; done < bytes; done += kStagingBytes) {
      const size_t piece = std::min(kStagingBytes, bytes - done);
      runtime::copy(stream_, staging_.get(), from + done, piece);
      runtime::finish(stream_);
      std::memcpy(to + done, staging_.get(), piece);
    }
  }

 private:
  /// Small, so that a step's own copy to the host never waits long behind a piece.
  static constexpr size_t kStagingBytes = 512 * kKiB;

  runtime::Stream stream_;
  compute::Buffer staging_;
};

}  // namespace moraine::gpu
