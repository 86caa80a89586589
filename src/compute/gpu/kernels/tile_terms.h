#pragma once

// One group of quant/arithmetic.h for 16 rows of weights and 16 inputs at once.

#include "compute/gpu/vendor/tiles.h"
#include "quant/formats.h"

namespace moraine::gpu {
inline namespace MORAINE_TILES {

/// A `quant::GroupScale` as the kernels keep it in shared memory.
struct alignas(8) TileScale {
  float scale;
  uint32_t sums;  ///< Of both halves together as a float, unless the format has halves.

  MORAINE_DEVICE static TileScale of(const quant::GroupScale& input, bool has_halves) {
    const auto halves = static_cast<uint32_t>(same_bits<uint64_t>(input) >> 32);
    const auto sum = static_cast<float>(static_cast<int>(halves * 0x10001U) >> 16);
    return {input.scale, has_halves ? halves : same_bits<uint32_t>(sum)};
  }
};

/// One group of 16 inputs.
struct InputTile {
  static constexpr int kPairItems = 2 * kLaneRows;  ///< So many of a lane's items are in the same two columns.

  Tile codes;
  Pack<TileScale, 2> scales[Sums<int>::kItems / kPairItems];

  MORAINE_DEVICE TileScale& scale(int item) { return scales[item / kPairItems][item % 2]; }
  MORAINE_DEVICE const TileScale& scale(int item) const { return scales[item / kPairItems][item % 2]; }
};

/// One group of 16 rows of weights.
struct WeightTile {
  Tile codes;
  quant::Group scales[kLaneRows];  ///< All of this lane's rows but their codes.
};

/// All that `add_terms` needs to know of a format.
class Scaling {
 public:
  MORAINE_DEVICE static Scaling of(quant::Type type) {
    Scaling scaling;
    quant::dispatch(type, [&]<class Format>(Format) { scaling.traits_ = kTraits<Format>; });
    return scaling;
  }

  /// Calls `use` with one of the formats that are scaled this way.
  template <class Use>
  MORAINE_DEVICE void dispatch(Use use) const {
    using namespace quant;
    among<Q4_0, Q4_K, Q6_K, Q2_K, NVFP4, MXFP4>(use);
  }

  template <class Format, class Other>
  MORAINE_SHARED static constexpr bool are_alike() {
    return kTraits<Format> == kTraits<Other>;
  }

 private:
  static constexpr int kFactors = 1, kTwoScales = 2, kOffset = 4, kMxfp4 = 8;

  template <class Format>
  static constexpr int kTraits =
      (Format::kHasFactors ? kFactors : 0) | (Format::kHasTwoScales ? kTwoScales : 0) |
      (Format::kHasOffset ? kOffset : 0) | (Format::kType == quant::Type::MXFP4 ? kMxfp4 : 0);

  template <class Format, class... Others, class Use>
  MORAINE_DEVICE void among(Use use) const {
    if constexpr (sizeof...(Others) > 0) {
      if (traits_ != kTraits<Format>) return among<Others...>(use);
    }
    use(Format{});
  }

  int traits_ = 0;
};

// Clang would call a long lambda for AMD's GPUs, and keep all that it captures in memory.
#if defined(__HIP__)
#define MORAINE_INLINE_LAMBDA __attribute__((always_inline))
#else
#define MORAINE_INLINE_LAMBDA
#endif

/// `quant::dispatch` for a type that is known to be scaled like `Scaled`.
template <class Scaled, class Use>
MORAINE_DEVICE void dispatch_scaled_like(quant::Type type, Use use) {
  quant::dispatch(type, [&]<class Format>(Format) MORAINE_INLINE_LAMBDA {
    if constexpr (Scaling::are_alike<Format, Scaled>()) use(Format{});
  });
}

/// Adds to a lane's first `kItems` items.
template <class Format, int kItems = Sums<float>::kItems>
MORAINE_DEVICE void add_terms(Sums<float>& sums, const WeightTile& weights, const InputTile& inputs) {
  Sums<int> low;
  if constexpr (quant::kHasHalves<Format>) {
    Sums<int> high;
    multiply_half_of_bytes<0>(low, weights.codes, inputs.codes);
    multiply_half_of_bytes<1>(high, weights.codes, inputs.codes);
    MORAINE_UNROLL
    for (int i = 0; i < kItems; ++i) {
      const auto input = same_bits<quant::GroupScale>(inputs.scale(i));
      const float term = quant::term<Format>(weights.scales[Sums<int>::row_slot(i)], low[i], high[i], input);
      sums[i] = fmaf(term, input.scale, sums[i]);
    }
  } else {
    // A product that is added to the bits of 3 * 2^22 is a float already, and the fma that scales it takes that number
    // out again. This is exact because a scale has two bits to spare, but MXFP4's largest would overflow.
    constexpr float kBase = 0x3p22F;
    MORAINE_UNROLL
    for (int i = 0; i < kItems; ++i) low[i] = same_bits<int>(float{kBase});
    multiply_bytes(low, weights.codes, inputs.codes);
    MORAINE_UNROLL
    for (int i = 0; i < kItems; ++i) {
      const quant::Group& group = weights.scales[Sums<int>::row_slot(i)];
      const auto based = same_bits<float>(low[i]);
      float term = Format::kType == quant::Type::MXFP4 ? group.scale * (based - kBase)
                                                       : fmaf(group.scale, based, group.scale * -kBase);
      if constexpr (Format::kHasOffset) term = fmaf(group.offset, same_bits<float>(inputs.scale(i).sums), term);
      sums[i] = fmaf(term, inputs.scale(i).scale, sums[i]);
    }
  }
}

}  // namespace MORAINE_TILES
}  // namespace moraine::gpu
