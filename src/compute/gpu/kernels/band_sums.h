#pragma once

// A warp's band of weights times a block's inputs, segment by segment.

#include "compute/gpu/kernels/input_feeder.h"
#include "compute/gpu/kernels/weight_band.h"

namespace moraine::gpu {
inline namespace MORAINE_TILES {

/// What a warp that is not the first of its band has made of a round: for each eight inputs, by lane.
using SplitSums = Four[kTile / 8][kLanes];

/// For up to `kInputs` inputs.
template <int kInputs>
class BandSums {
 public:
  using Totals = Four[kInputs / 8];  ///< A lane has four items of each eight inputs.

  /// The totals are the caller's, or all of this object would lie in local memory with them.
  MORAINE_DEVICE BandSums(Totals& totals, int inputs) : totals_(totals), count_(round_up(inputs, int{kStripColumns})) {}

  MORAINE_DEVICE void clear() {
    for_each_eight(0, kIsRolled ? count_ : kInputs, [&](int index) { totals_[index] = {}; });
  }

  /// The segment has so many `groups`. `inputs` are those from `first` on, and at most `most`.
  template <class Scaled>
  MORAINE_DEVICE void add_segment(WeightSegment& weights, int groups, const StagedInput* inputs, int first = 0,
                                  int most = kInputs) {
    const int end = min(count_, first + most);
    if constexpr (Scaled::kHasFactors) {
      share_block_scale(weights);
    } else if (groups <= kHalfSegment) {  // In the loop, this branch would keep the halves from overlapping.
      return add_strips<Scaled, 1>(weights, inputs, first, end);
    }
    add_strips<Scaled, 2>(weights, inputs, first, end);
  }

  /// Passes a round's sums to the band's first warp, which calls `take` after a barrier.
  MORAINE_DEVICE void give(SplitSums& sums) {
    for_each_eight(0, count_, [&](int index) {
      sums[index][lane()] = totals_[index];
      totals_[index] = {};
    });
  }
  MORAINE_DEVICE void take(const SplitSums& sums) {
    for_each_eight(0, count_, [&](int index) {
      const Four four = sums[index][lane()];
      MORAINE_UNROLL
      for (int i = 0; i < 4; ++i) totals_[index][i] += four[i];
    });
  }

  /// Calls `use(first_input, items)` with the lane's share of each eight inputs, of at most `most` from `first` on.
  template <class Use>
  MORAINE_DEVICE void for_each_result(int first, int most, Use use) const {
    for_each_eight(first, min(count_, first + most), [&](int index) { use(8 * index, Four{totals_[index]}); });
  }

 private:
  static constexpr int kStripItems = kStripColumns / 2;
  static constexpr int kStripFours = kStripItems / 4;
  static constexpr int kHalfSegment = quant::kSegmentGroups / 2;
  /// Unrolled, many strips would overflow the instruction cache. Their totals then lie in local memory, which also
  /// leaves the registers to the products.
  static constexpr bool kIsRolled = kInputs > kTile;

  /// Visits every `kStep`-th eight of the inputs from `first` to `end`. Few inputs always begin with the first.
  template <int kStep = 1, class Visit>
  MORAINE_DEVICE static void for_each_eight(int first, int end, Visit visit) {
    if constexpr (kIsRolled) {
      MORAINE_UNROLL_BY(1)
      for (int index = first / 8; 8 * index < end; index += kStep) visit(index);
    } else {
      MORAINE_UNROLL
      for (int index = 0; index < kInputs / 8; index += kStep) {
        if (index == 0 || 8 * index < end) visit(index);
      }
    }
  }

  /// A block with factors is a whole segment, so its groups need only one register for its scale.
  MORAINE_DEVICE static void share_block_scale(WeightSegment& weights) {
    MORAINE_UNROLL
    for (int i = kLaneRows; i < quant::kSegmentGroups * kLaneRows; ++i) {
      weights[i / kLaneRows].scales[i % kLaneRows].scale = weights[0].scales[i % kLaneRows].scale;
      weights[i / kLaneRows].scales[i % kLaneRows].offset = weights[0].scales[i % kLaneRows].offset;
    }
  }

  template <class Scaled, int kHalves>
  MORAINE_DEVICE void add_strips(const WeightSegment& weights, const StagedInput* strip, int first, int end) {
    for_each_eight<kStripFours>(first, end, [&](int index) {
      Four totals[kStripFours];
      MORAINE_UNROLL
      for (int i = 0; i < kStripFours; ++i) totals[i] = totals_[index + i];
      Sums<float> segment;
      MORAINE_UNROLL
      for (int half = 0; half < kHalves; ++half) add_half<Scaled>(segment, weights, strip, half * kHalfSegment);
      MORAINE_UNROLL
      for (int item = 0; item < kStripItems; ++item) totals[item / 4][item % 4] += segment[item];
      MORAINE_UNROLL
      for (int i = 0; i < kStripFours; ++i) totals_[index + i] = totals[i];
      strip += kStripColumns;
    });
  }

  /// Adds half a segment times a strip of inputs.
  template <class Scaled>
  MORAINE_DEVICE static void add_half(Sums<float>& sums, const WeightSegment& weights, const StagedInput* strip,
                                      int first_group) {
    Tile codes[2][2];
    MORAINE_UNROLL
    for (int pair = 0; pair < 2; ++pair)
      load_strips(strip->codes + (first_group + 2 * pair) * quant::kGroupWords, sizeof(StagedInput) / 4, codes[pair]);
    Four scales[kStripItems];
    Bytes16 code_sums[kStripItems];
    MORAINE_UNROLL
    for (int item = 0; item < kStripItems; ++item) {
      const StagedInput& own = strip[Sums<float>::column(item)];
      scales[item] = pack_at<4>(own.scales + first_group);
      code_sums[item] = pack_at<4>(own.sums + first_group);
    }
    MORAINE_UNROLL
    for (int group = 0; group < kHalfSegment; ++group) {
      InputTile inputs = {codes[group / 2][group % 2]};
      MORAINE_UNROLL
      for (int item = 0; item < kStripItems; ++item) inputs.scale(item) = {scales[item][group], code_sums[item][group]};
      add_terms<Scaled, kStripItems>(sums, weights[first_group + group], inputs);
    }
  }

  Totals& totals_;
  int count_;  ///< Of inputs, in whole strips.
};

}  // namespace MORAINE_TILES
}  // namespace moraine::gpu
