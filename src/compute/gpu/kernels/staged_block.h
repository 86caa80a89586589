#pragma once

#include "compute/gpu/kernels/codebook.h"
#include "compute/gpu/vendor/lanes.h"
#include "quant/formats/words.h"

namespace moraine::gpu {

/// A block of weights in shared memory.
template <int kAlignment>
struct StagedBlock {
  const std::byte* words_start;  ///< Is aligned to `kAlignment` and to a word.
  unsigned skew;                 ///< The block starts at `words_start + skew + start`. A compiler should know `start`.
  unsigned start;

  template <int kCount>
  MORAINE_DEVICE quant::Words<kCount> words(unsigned offset) const {
    if constexpr (kAlignment >= 4) {
      return quant::load_words<kCount, kAlignment>(words_start + start + offset);
    } else {
      return load<kCount>(words_start, start + offset);
    }
  }
  template <int kCount>
  MORAINE_DEVICE quant::Words<kCount> plane(unsigned offset) const {
    return load<kCount>(words_start, start + offset);
  }
  MORAINE_DEVICE uint32_t u32(unsigned offset) const { return words<1>(offset).at[0]; }
  MORAINE_DEVICE uint32_t u16(unsigned offset) const { return plain().u16(offset); }
  MORAINE_DEVICE uint32_t u8(unsigned offset) const { return plain().u8(offset); }
  MORAINE_DEVICE static uint32_t look_up(const uint32_t* /*codebook*/, uint32_t index) { return codebook_entry(index); }

 protected:
  /// Fields that are whole words apart share their shift, and their address but for a constant.
  template <int kCount>
  MORAINE_DEVICE quant::Words<kCount> load(const std::byte* from, unsigned offset) const {
    const unsigned odd = kAlignment >= 4 ? 0 : skew + offset % 4;
    const auto* aligned = reinterpret_cast<const uint32_t*>(from + (odd & ~3U)) + offset / 4;
    quant::Words<kCount> words;
    MORAINE_UNROLL
    for (int i = 0; i < kCount; ++i)
      words.at[i] = kAlignment >= 4 ? aligned[i] : quant::shift_in(aligned[i], aligned[i + 1], odd);
    return words;
  }

 private:
  MORAINE_DEVICE quant::Block<kAlignment> plain() const { return {words_start + skew + start}; }
};

/// `quant::plane_bits` with one shift a word, which also undoes the skew. `offset` is not 0 if the bits move up.
template <int kCount, int kAlignment>
MORAINE_DEVICE auto plane_bits(StagedBlock<kAlignment> block, unsigned offset, unsigned from, uint32_t mask,
                               unsigned to) {
  const unsigned first_bit = 8 * (block.skew + block.start + offset) + from - to;
  const auto* aligned = reinterpret_cast<const uint32_t*>(block.words_start) + first_bit / 32;
  return [=](int i) { return quant::shift_bits_in(aligned[i], aligned[i + 1], first_bit) & mask << to; };
}

/// The same for a lane that wants only some of a group's codes. Those of a planar format start `skip` words further
/// into each half of the group, and the last `skip` words of each half mean nothing.
template <int kAlignment>
struct FragmentBlock : StagedBlock<kAlignment> {
  int skip;

  template <int kCount>
  MORAINE_DEVICE quant::Words<kCount> plane(unsigned offset) const {
    return this->template load<kCount>(this->words_start + 4 * skip, this->start + offset);
  }
};

/// `quant::field` for an index that differs between lanes.
template <int kBits, int kWords, int kAlignment>
MORAINE_DEVICE uint32_t field(FragmentBlock<kAlignment> block, unsigned offset, unsigned index) {
  return kBits == 8 ? block.u8(offset + index) : block.u16(offset + 2 * index);
}

template <int kAlignment>
MORAINE_DEVICE uint32_t bit_plane(FragmentBlock<kAlignment> block, unsigned offset) {
  return block.u32(offset) >> 4 * block.skip;
}

}  // namespace moraine::gpu
