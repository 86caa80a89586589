#pragma once

// How the eight lanes of an octet unpack one segment of a few rows, a group each.

#include "compute/gpu/kernels/group_terms.h"
#include "compute/gpu/kernels/staged_block.h"
#include "compute/gpu/kernels/task.h"
#include "compute/gpu/vendor/wide_block.h"

namespace moraine::gpu {

inline constexpr int kOctet = quant::kSegmentGroups;

/// Shared memory for a warp's lanes to pass things on.
struct alignas(16) WarpTable {
  static constexpr int kOctetPieces = 17;  ///< One more than is needed, which spreads the octets over the banks.
  Bytes16 pieces[kLanes / kOctet][kOctetPieces];
};

template <int kWarps>
MORAINE_DEVICE WarpTable& warp_table() {
  __shared__ WarpTable tables[kWarps];
  return tables[warp()];
}

/// In these formats every lane needs much of the block, whose fields are not aligned. So the octet loads it once, and
/// passes it on through shared memory. It loads whole lines, for which the arena has room.
template <class Format>
inline constexpr bool kIsPassedOn =
    kLoadsCostByLine && ((Format::kIsPlanar && Format::kHasFactors) || std::is_same_v<Format, quant::IQ3_XXS> ||
                         std::is_same_v<Format, quant::IQ3_S>);

/// A block of octets in VRAM. Each octet asks for its group's words, and compilers merge only loads that have no
/// condition. So the word after an aligned field is read too, for which the arena has room.
template <int kAlignment>
struct OctetBlock : quant::Block<kAlignment> {
  template <int kCount>
  MORAINE_DEVICE quant::Words<kCount> words(unsigned offset) const {
    const auto address = reinterpret_cast<uintptr_t>(this->data + offset);
    const uintptr_t first = kAlignment >= 4 ? address : address & ~uintptr_t{3};
    const auto* aligned = in_vram(reinterpret_cast<const uint32_t*>(first));  // NOLINT(performance-no-int-to-ptr)
    quant::Words<kCount> words;
    MORAINE_UNROLL
    for (int i = 0; i < kCount; ++i)
      words.at[i] = kAlignment >= 4 ? aligned[i] : quant::shift_in(aligned[i], aligned[i + 1], address);
    return words;
  }
  MORAINE_DEVICE uint32_t u32(unsigned offset) const { return words<1>(offset).at[0]; }
  MORAINE_DEVICE static uint32_t look_up(const uint32_t* /*codebook*/, uint32_t index) { return codebook_entry(index); }
};

template <class Format, bool kIsOnce>
using BlockInVram = std::conditional_t<Format::kHasCodebook || kIsTransposed<Format>, OctetBlock<Format::kAlignment>,
                                       WideBlock<Format::kAlignment, kIsOnce>>;

/// `block_of(i)` is the block with the lane's group in row i.
template <class Format, bool kIsOnce, int kRows, class BlockOf>
MORAINE_DEVICE void unpack_rows(BlockOf block_of, unsigned group, WarpTable& table, quant::Group (&weights)[kRows]) {
  if constexpr (kIsPassedOn<Format>) {
    constexpr int kRounds = ceil_div(Format::kBlockBytes + kPieceBytes - Format::kAlignment, kOctet * kPieceBytes);
    const int own = lane() % kOctet;
    Bytes16 pieces[kRows][kRounds];
    unsigned skews[kRows];
    MORAINE_UNROLL
    for (int i = 0; i < kRows; ++i) {
      skews[i] = skew_of(block_of(i));
      const auto* first = read_once<kIsOnce>(reinterpret_cast<const Bytes16*>(block_of(i) - skews[i])) + own;
      MORAINE_UNROLL
      for (int round = 0; round < kRounds; ++round) pieces[i][round] = first[round * kOctet];
    }
    Bytes16* staged = table.pieces[lane() / kOctet];
    MORAINE_UNROLL
    for (int i = 0; i < kRows; ++i) {
      sync_warp();
      MORAINE_UNROLL
      for (int round = 0; round < kRounds; ++round) staged[round * kOctet + own] = pieces[i][round];
      sync_warp();
      const unsigned odd = Format::kAlignment >= 4 ? 0 : skews[i] % 4;
      const StagedBlock<Format::kAlignment> block = {reinterpret_cast<const std::byte*>(staged) + (skews[i] - odd),
                                                     odd};
      weights[i] = unpack_raised<Format>(block, own);
    }
  } else {
    MORAINE_UNROLL
    for (int i = 0; i < kRows; ++i)
      weights[i] = unpack_raised<Format>(BlockInVram<Format, kIsOnce>{read_once<kIsOnce>(block_of(i))},
                                         group % Format::kBlockGroups);
  }
}

}  // namespace moraine::gpu
