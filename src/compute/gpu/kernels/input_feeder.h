#pragma once

// How a block of multiply_quantised_tiles.cu brings its inputs to shared memory, a segment at a time.

#include "compute/gpu/kernels/task.h"
#include "compute/gpu/kernels/tile_terms.h"
#include "compute/gpu/vendor/registers.h"

namespace moraine::gpu {
inline namespace MORAINE_TILES {

/// One segment of one input, in shared memory.
struct alignas(16) StagedInput {
  uint32_t codes[quant::kSegmentGroups * quant::kGroupWords];
  float scales[quant::kSegmentGroups];
  uint32_t sums[quant::kSegmentGroups];  ///< As in `TileScale`.
  uint32_t padding[4];                   ///< It spreads a strip's inputs over all banks.
};

/// Where a staged input begins.
struct alignas(8) InputSource {
  unsigned first_group;  ///< Among all of the operand's.
  int groups;            ///< From there to the end of the row. None for an unused entry.
};

/// For up to `kInputs` at a time. Eight threads take an input, and its scales wait in their registers meanwhile. No
/// branch divides a warp, as that would cost the kernel's loops their uniform registers.
template <int kThreads, int kInputs>
class InputFeeder {
 public:
  /// It fills so many places each time.
  MORAINE_DEVICE InputFeeder(const compute::Operand& input, int count) : input_(input), count_(count) {}

  /// Starts to copy the segments that begin `first_group` groups after their `sources`.
  MORAINE_DEVICE void start(StagedInput* to, const InputSource* sources, int first_group) {
    for_each_pass([&](int pass, int staged, int own_group) {
      const InputSource source = sources[staged];
      const unsigned group = source.first_group + first_group;
      const int groups = staged < count_ ? source.groups - first_group : 0;
      start_copies<quant::kSegmentGroups, sizeof(StagedInput::codes)>(
          to[staged].codes, input_.codes + size_t{group} * quant::kGroupValues, groups * quant::kGroupValues);
      scales_[pass] = own_group < groups ? reinterpret_cast<const uint64_t*>(input_.scales)[group + own_group] : 0;
    });
  }

  /// Completes them, but for the wait for their copies and a barrier.
  template <class Scaled>
  MORAINE_DEVICE void store_scales(StagedInput* to) const {
    for_each_pass([&](int pass, int staged, int own_group) {
      const TileScale scale = TileScale::of(same_bits<quant::GroupScale>(scales_[pass]), quant::kHasHalves<Scaled>);
      if (staged >= count_) return;
      to[staged].scales[own_group] = scale.scale;
      if (Scaled::kHasOffset) to[staged].sums[own_group] = scale.sums;
    });
  }

 private:
  static constexpr int kPassInputs = kThreads / quant::kSegmentGroups;
  static constexpr int kPasses = kInputs / kPassInputs;

  template <class Visit>
  MORAINE_DEVICE void for_each_pass(Visit visit) const {
    const unsigned own = by_now<unsigned>(threadIdx.x);
    MORAINE_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      const int staged = pass * kPassInputs + own / quant::kSegmentGroups;
      if (pass > 0 && pass * kPassInputs >= count_) break;
      visit(pass, staged, own % quant::kSegmentGroups);
    }
  }

  const compute::Operand& input_;
  int count_;
  uint64_t scales_[kPasses] = {};
};

}  // namespace MORAINE_TILES
}  // namespace moraine::gpu
