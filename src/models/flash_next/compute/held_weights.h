#pragma once

// BF16 weights that a warp keeps in registers, times a few inputs in shared memory.
//
// Tensor cores take each input as three columns of BF16, which add up to it exactly. So two inputs cost what one does.

#include "compute/gpu/vendor/overlap.h"
#include "compute/gpu/vendor/registers.h"
#include "compute/gpu/vendor/tiles.h"

namespace moraine::gpu {

/// The lanes hold their weights as NVIDIA's tiles lie.
inline constexpr bool kHoldsTiles = kStripColumns == 8;
inline constexpr int kHeldInputs = 2;

/// Four adjacent values of an input: as floats, or as their three parts and zeros.
struct StagedFour {
  Bytes16 halves[2];
};

/// Stages the values from `4 * four` on. Those that the lanes read together become adjacent.
template <bool kOnTiles>
MORAINE_DEVICE void stage_four(StagedFour* input, unsigned four, Four values) {
  StagedFour& to = input[four / 8 * 8 + four % 2 * 4 + four % 8 / 2];
  if constexpr (kOnTiles) {
    Bytes16 parts[2] = {};
    MORAINE_UNROLL
    for (int word = 0; word < 6; ++word) {
      float &first = values[word % 2 * 2], &second = values[word % 2 * 2 + 1];
      const uint32_t rounded = parts[word / 4][word % 4] = pack_bf16(first, second);
      first -= same_bits<float>(rounded << 16);
      second -= same_bits<float>(rounded & 0xffff0000U);
    }
    to = {parts[0], parts[1]};
  } else {
    to.halves[0] = same_bits<Bytes16>(values);
  }
}

/// `8 * kRows` rows of `32 * kPieces` columns. Four adjacent lanes share every eighth row.
template <int kRows, int kPieces>
class HeldWeights {
 public:
  static constexpr int kColumns = 32 * kPieces;
  using Products = Pack<float, kRows>;

  /// `row_of(row)` is where a row's columns begin. Those from `columns` on count as zeros.
  template <class RowOf>
  MORAINE_DEVICE HeldWeights(RowOf row_of, int columns) {
    MORAINE_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const Bytes16* from = read_once(reinterpret_cast<const Bytes16*>(row_of(row(i))));
      MORAINE_UNROLL
      for (int piece = 0; piece < kPieces; ++piece) {
        const int index = 4 * piece + lane() % 4;
        pieces_[i][piece] = 8 * index < columns ? from[index] : Bytes16{};
      }
    }
  }

  MORAINE_DEVICE static int row(int index) { return 8 * index + lane() / 4; }
  MORAINE_DEVICE static int input() { return lane() / 2 % kHeldInputs; }

  /// Those of the lane's rows with its `input`, if that is one of `count`. The inputs lie `stride` apart.
  template <bool kOnTiles>
  MORAINE_DEVICE Products times(const StagedFour* inputs, int stride, int count) const {
    if (kOnTiles) return on_tiles(inputs + min(lane() / 16, count - 1) * stride);
    Products own{};
    MORAINE_UNROLL_BY(1)
    for (int index = 0; index < count; ++index) {
      const Products products = by_lanes(inputs + index * stride);
      if (index == input()) own = products;
    }
    return own;
  }

 private:
  MORAINE_DEVICE Products on_tiles(const StagedFour* fours) const {
    Sums<float> sums[kRows / 2];
    MORAINE_UNROLL
    for (int i = 0; i < 2 * kPieces; ++i) {
      const int piece = i / 2, word = i % 2 * 2;
      const auto values = reinterpret_cast<const Pack<uint32_t, 2>*>(fours + 4 * i + lane() % 4)[lane() / 4 % 4];
      MORAINE_UNROLL
      for (int tile = 0; tile < kRows / 2; ++tile) {
        const Bytes16 &upper = pieces_[2 * tile][piece], &lower = pieces_[2 * tile + 1][piece];
        multiply_bf16(sums[tile], {upper[word], lower[word], upper[word + 1], lower[word + 1]},
                      {values[0], 0, values[1], 0});
      }
    }
    Products products;
    MORAINE_UNROLL
    for (int i = 0; i < kRows; ++i) products[i] = sum_lanes<2>(sums[i / 2][i % 2 * 2] + sums[i / 2][i % 2 * 2 + 1]);
    return products;
  }

  MORAINE_DEVICE Products by_lanes(const StagedFour* fours) const {
    Products sums{};
    MORAINE_UNROLL
    for (int i = 0; i < 2 * kPieces; ++i) {
      const auto values = same_bits<Four>(Bytes16{fours[4 * i + lane() % 4].halves[0]});
      MORAINE_UNROLL
      for (int k = 0; k < 2 * kRows; ++k) {
        const uint32_t pair = by_now(pieces_[k / 2][i / 2][i % 2 * 2 + k % 2]);
        sums[k / 2] = fmaf(same_bits<float>(pair << 16), values[k % 2 * 2], sums[k / 2]);
        sums[k / 2] = fmaf(same_bits<float>(pair & 0xffff0000U), values[k % 2 * 2 + 1], sums[k / 2]);
      }
      hold_back_loads();
    }
    MORAINE_UNROLL
    for (float& sum : sums.items) sum = sum_lanes<4>(sum);
    return sums;
  }

  Bytes16 pieces_[kRows][kPieces];
};

}  // namespace moraine::gpu
