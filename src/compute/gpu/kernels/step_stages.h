#pragma once

// How a block of multiply_step_tiles.cu goes through its slab. It takes the rows in bands of a few tiles, and goes
// along a band in stages of a few segments. Shared memory holds a ring of stages, and the sums of the last two.
// Each kind of warp has a loop of its own. They `meet` before each stage and after the last.

#include "compute/gpu/kernels/task.h"
#include "compute/gpu/kernels/tile_terms.h"
#include "compute/gpu/vendor/row_copier.h"

namespace moraine::gpu::step_tiles {

inline constexpr int kInputs = kTile;
inline constexpr int kStageSegments = 4;
inline constexpr int kStageGroups = kStageSegments * quant::kSegmentGroups;
inline constexpr int kMostBandTiles = 5;

/// The rows of weights follow it, as they lie in VRAM.
struct alignas(16) StageBuffer {
  static constexpr int kInputStride = kStageGroups * quant::kGroupWords + 4;
  static constexpr int kPairStride = 2 * (kStageGroups + 1);

  uint32_t inputs[kInputs][kInputStride];
  TileScale input_scales[kInputs / 2][kPairStride];  ///< By pair of inputs, by group and by input.

  MORAINE_DEVICE std::byte* weights() { return reinterpret_cast<std::byte*>(this + 1); }
};

/// What a tile's warps have made of a stage: by segment, by half of a lane's items, and by lane.
using TileSums = Four[kStageSegments][2][kLanes];

/// Room for a row at any skew. An odd number of pieces spreads eight rows over all banks.
MORAINE_SHARED constexpr int row_stride(int segment_bytes) {
  return ((ceil_div(kStageSegments * segment_bytes, int{kPieceBytes}) + 1) | 1) * kPieceBytes;
}

/// One stage of a slab.
struct Cursor {
  int row = 0;    ///< The band's first.
  int index = 0;  ///< Within the band.
  int slot = 0;   ///< In the ring.
  int side = 0;   ///< Of the two places for sums.

  MORAINE_DEVICE int group() const { return index * kStageGroups; }
};

struct Arguments {
  Products products;
  int groups;  ///< Of a row.
  int band_tiles;
  int slots;
  int stage_bytes;

  MORAINE_DEVICE int inputs() const { return products.target_rows; }
  MORAINE_DEVICE int input_row(int input) const { return input * products.groups + static_cast<int>(blockIdx.z); }
  MORAINE_DEVICE Cursor after(Cursor at) const {
    const bool ends_band = at.group() + kStageGroups >= groups;
    return {ends_band ? at.row + band_tiles * kTile : at.row, ends_band ? 0 : at.index + 1,
            at.slot + 1 < slots ? at.slot + 1 : 0, at.side ^ 1};
  }
  MORAINE_DEVICE StageBuffer& stage(Cursor at) const { return *reinterpret_cast<StageBuffer*>(after_slots(at.slot)); }
  MORAINE_DEVICE TileSums& sums(Cursor at, int tile) const {
    return reinterpret_cast<TileSums*>(after_slots(slots))[at.side * band_tiles + tile];
  }

 private:
  MORAINE_DEVICE std::byte* after_slots(int count) const { return dynamic_shared<std::byte>() + count * stage_bytes; }
};

}  // namespace moraine::gpu::step_tiles
