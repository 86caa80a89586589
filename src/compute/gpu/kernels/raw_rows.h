#pragma once

// Some groups of each of a slab's rows in shared memory, as they lie in VRAM. Copying them takes no registers, and far
// fewer requests to the cache than reading each group's fields there.

#include <algorithm>

#include "compute/gpu/kernels/task.h"
#include "quant/formats.h"

namespace moraine::gpu {

/// Cuts rows into stretches.
struct RawRows {
  static constexpr int kMostBytes = 2 * kLineBytes;  ///< Of a stretch, with its skew.

  int groups = 0;
  int bytes = 0;
  int stride = 0;
  int skew_mask = 0;  ///< A copy starts as far into its first piece as the row does in VRAM.

  /// For stretches of `least_groups`, or of a block if that is longer.
  template <class Format>
  MORAINE_SHARED static constexpr RawRows of(int least_groups) {
    const int groups = Format::kBlockGroups > least_groups ? Format::kBlockGroups : least_groups;
    const int bytes = groups / Format::kBlockGroups * Format::kBlockBytes;
    const int most_skew = kPieceBytes - Format::kAlignment;
    const int pieces = ceil_div(bytes + most_skew, int{kPieceBytes});
    // Rows that are a multiple of four pieces apart would crowd into few banks.
    return {groups, bytes, (pieces % 4 == 0 ? pieces + 1 : pieces) * kPieceBytes, most_skew};
  }
  MORAINE_SHARED static RawRows of(quant::Type type, int least_groups) {
    RawRows raw;
    quant::dispatch(type, [&]<class Format>(Format) { raw = of<Format>(least_groups); });
    return raw;
  }

  /// What is copied for a row: whole pieces from `from` on that cover `bytes`.
  struct Source {
    const std::byte* from;
    int bytes;
  };
  MORAINE_DEVICE Source source(const Slab& slab, int row, int stretch) const {
    const std::byte* from = slab.row(row, stretch * bytes);
    return {from - skew_of(from), skew_of(from) + min(slab.row_bytes - stretch * bytes, bytes)};
  }

  /// Where the stretch then begins in shared memory.
  MORAINE_DEVICE int offset(const Slab& slab, int row, int stretch) const {
    // The skew needs only an address's low bits, which spares the products the arithmetic of 64.
    return row * stride +
           ((skew_of(slab.data) + min(row, slab.rows - 1) * slab.row_bytes + stretch * bytes) & skew_mask);
  }

  MORAINE_DEVICE int skew_of(const std::byte* row) const {
    return static_cast<int>(reinterpret_cast<uintptr_t>(row)) & skew_mask;
  }
};

/// The largest of a launch's matrices.
inline int widest_raw_stride(const Products& products, int least_groups) {
  int widest = 0;
  for (int i = 0; i < products.part_count; ++i)
    widest = std::max(widest, RawRows::of(products.parts[i].type, least_groups).stride);
  return widest;
}

}  // namespace moraine::gpu
