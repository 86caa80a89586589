#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "compute/cpu/cpu.h"
#include "compute/gpu.h"
#include "experts/layer.h"

namespace moraine::experts {

/// Sends experts from RAM to VRAM. Windows pins at most half of RAM, and a driver copies from the rest on one thread,
/// at a fraction of PCIe's rate. So all of the CPU's threads first copy such an expert to a ring of pinned buffers.
class Uploader {
 public:
  /// The pinned memory that it takes.
  static size_t size(std::span<const Layer> layers);

  Uploader(compute::Gpu& gpu, compute::Cpu& cpu, std::span<const Layer> layers);

  /// Like `Gpu::prefetch`.
  void start(const compute::Copy& copy, bool is_pinned);
  /// A pinned copy of an expert, for a step's kernels to fetch. It lasts until the next call of either function.
  const std::byte* stage(const void* weights, size_t bytes);

 private:
  static constexpr int kBuffers = 4;

  compute::Gpu& gpu_;
  compute::Cpu& cpu_;
  size_t buffer_bytes_;
  compute::Buffer memory_;
  uint64_t started_ = 0;                   ///< The bytes of all transfers so far.
  std::array<uint64_t, kBuffers> ends_{};  ///< By buffer: `started_` after the last transfer from it.
  int latest_ = 0;
};

}  // namespace moraine::experts
