#pragma once

// What a block that multiplies for a prompt has in shared memory: a few groups of its weights, unpacked to bytes, and
// of its inputs.

#include "compute/gpu/kernels/tile_terms.h"

namespace moraine::gpu::prompt_tiles {
inline namespace MORAINE_TILES {

using quant::kGroupWords;

inline constexpr int kThreads = 256;
inline constexpr int kOutputs = 128;
inline constexpr int kStageGroups = 4;
inline constexpr int kStageWords = kStageGroups * kGroupWords;
/// In items. It spreads a tile's rows, or a stage's groups, over all banks.
inline constexpr int kPadding = 4;
static_assert(quant::kSegmentGroups % kStageGroups == 0);

template <int kPad>
struct alignas(16) UnpackedWeights {
  uint32_t codes[kOutputs][kStageWords + kPad];
  Pack<float, 2> scales[kStageGroups][kOutputs + kPad];  ///< The offset or the second scale, and the scale.
  Pack<int8_t, 4> factors[kStageGroups][kOutputs + 2 * kPad];

  template <class Format>
  MORAINE_DEVICE void put(const quant::Group& group, int row, int slot) {
    uint32_t* to = &codes[row][slot * kGroupWords];
    pack_at<4>(to) = {group.codes[0], group.codes[1], group.codes[2], group.codes[3]};
    pack_at<4>(to + 4) = {group.codes[4], group.codes[5], group.codes[6], group.codes[7]};
    scales[slot][row] = {Format::kHasTwoScales ? group.high_scale : group.offset, group.scale};
    if constexpr (Format::kHasFactors) {
      factors[slot][row] = {static_cast<int8_t>(group.factors[0]), static_cast<int8_t>(group.factors[1]),
                            static_cast<int8_t>(group.offset_factors[0]), static_cast<int8_t>(group.offset_factors[1])};
    }
  }

  template <class Format>
  MORAINE_DEVICE WeightTile tile(int first_row, int slot) const {
    WeightTile tile = {load_tile(&codes[first_row][slot * kGroupWords], kStageWords + kPad)};
    MORAINE_UNROLL
    for (int i = 0; i < kLaneRows; ++i) {
      quant::Group& group = tile.scales[i];
      const Pack<float, 2> both = scales[slot][first_row + Tile::row(i)];
      group.scale = both[1];
      (Format::kHasTwoScales ? group.high_scale : group.offset) = both[0];
      if constexpr (Format::kHasFactors) {
        const Pack<int8_t, 4> all = factors[slot][first_row + Tile::row(i)];
        MORAINE_UNROLL
        for (int half = 0; half < 2; ++half) {
          group.factors[half] = all[half];             // NOLINT(bugprone-signed-char-misuse): these are numbers
          group.offset_factors[half] = all[2 + half];  // NOLINT(bugprone-signed-char-misuse)
        }
      }
    }
    return tile;
  }
};

template <int kInputs>
struct StageBuffer {
  UnpackedWeights<kPadding> weights;
  alignas(16) uint32_t inputs[kInputs][kStageWords + kPadding];
  alignas(16) TileScale input_scales[kStageGroups][kInputs + kPadding];

  MORAINE_DEVICE InputTile input_tile(int first_row, int slot) const {
    InputTile tile = {load_right_tile(&inputs[first_row][slot * kGroupWords], kStageWords + kPadding)};
    MORAINE_UNROLL
    for (int i = 0; i < Sums<int>::kItems; i += InputTile::kPairItems)
      tile.scales[i / InputTile::kPairItems] = pack_at<2>(&input_scales[slot][first_row + Sums<int>::column(i)]);
    return tile;
  }
};

}  // namespace MORAINE_TILES
}  // namespace moraine::gpu::prompt_tiles
