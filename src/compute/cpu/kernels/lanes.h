#pragma once

// Runs a format's description on one row of weights in each lane. A group's sums then need no step across lanes, and
// the floats are added in the order that quant/arithmetic.h asks for.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "compute/cpu/kernels/prefetcher.h"
#include "compute/cpu/kernels/simd.h"
#include "quant/formats.h"

namespace moraine::compute::cpu {

/// A 32-bit word of each row, with the operations of quant/formats/words.h.
template <class Simd>
struct LaneWord {
  using Words = typename Simd::Words;
  using Bytes = typename Simd::Bytes;
  using Floats = typename Simd::Floats;

  Words bits;

  friend LaneWord operator|(LaneWord a, LaneWord b) { return {a.bits | b.bits}; }
  friend LaneWord operator|(LaneWord a, uint32_t b) { return {a.bits | b}; }
  friend LaneWord operator&(LaneWord a, uint32_t b) { return {a.bits & b}; }
  friend LaneWord operator^(LaneWord a, uint32_t b) { return {a.bits ^ b}; }
  friend LaneWord operator+(LaneWord a, uint32_t b) { return {a.bits + b}; }
  friend LaneWord operator-(LaneWord a, uint32_t b) { return {a.bits - b}; }
  friend LaneWord operator<<(LaneWord a, uint32_t b) { return {a.bits << b}; }
  friend LaneWord operator>>(LaneWord a, uint32_t b) { return {a.bits >> b}; }
  friend LaneWord operator*(LaneWord a, uint32_t b) {
    Words factor = Words{} + b;
    asm("" : "+v"(factor));  // Hides the constant, which GCC would turn into a slower chain of shifts and additions.
    return {a.bits * factor};
  }

  friend Floats to_float(LaneWord word) { return Simd::to_floats(word.bits); }
  friend Floats as_float(LaneWord word) { return Floats(word.bits); }
  friend Floats low_half(LaneWord word) { return Simd::low_halves(word.bits); }
  friend LaneWord subtract_bytes(LaneWord word, uint8_t amount) { return {Words(Bytes(word.bits) - amount)}; }
  friend LaneWord move_bits(LaneWord word, unsigned from, uint32_t mask, unsigned to) {
    return (from > to ? word >> (from - to) : word << (to - from)) & mask << to;
  }
  /// The low 16 bits of each.
  friend LaneWord pair_of(LaneWord low, LaneWord high) { return {Simd::pair_of(low.bits, high.bits)}; }
  friend LaneWord multiply_pairs(LaneWord pairs, int16_t factor) {
    return {Words(typename Simd::Shorts(pairs.bits) * factor)};
  }

  friend void spread_pairs(LaneWord pairs, LaneWord* codes) {
    // Two rounds of zips make four bytes of each, and regroup them by lanes as this does beforehand.
    static constexpr int8_t kByLanes[16] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    const Words bytes = Simd::shuffle_bytes(pairs.bits, Simd::in_each_piece(kByLanes));
    const Words nibbles[2] = {Simd::zip_low_bytes(bytes, bytes >> 4), Simd::zip_high_bytes(bytes, bytes >> 4)};
    MORAINE_UNROLL
    for (int i = 0; i < 2; ++i) {
      const Words even = nibbles[i] & 0x03030303U, odd = nibbles[i] >> 2 & 0x03030303U;
      codes[2 * i] = subtract_bytes(LaneWord{Simd::zip_low_bytes(even, odd)}, 1);
      codes[2 * i + 1] = subtract_bytes(LaneWord{Simd::zip_high_bytes(even, odd)}, 1);
    }
  }

  template <int... kCodes>
  friend void look_up_nibbles(quant::Levels<kCodes...> /*levels*/, LaneWord nibbles, LaneWord& low, LaneWord& high) {
    // The table has the bias that the product will add, so that the compiler can cancel the two.
    constexpr int kLeast = std::min({kCodes...});
    constexpr int kBias = Simd::template Dot<std::max({kCodes...}) - kLeast>::kTakesSignedCodes ? 0 : -kLeast;
    static constexpr int8_t kTable[16] = {static_cast<int8_t>(kCodes + kBias)...};
    // The shuffle ignores a byte's high nibble, but for its top bit, which 8 codes leave clear.
    constexpr uint32_t kMask = sizeof...(kCodes) > 8 ? 0x0f0f0f0fU : ~0U;
    const auto codes_of = [](Words indices) {
      return subtract_bytes(LaneWord{Simd::shuffle_bytes(Simd::in_each_piece(kTable), indices & kMask)}, kBias);
    };
    low = codes_of(nibbles.bits);
    high = codes_of(nibbles.bits >> 4);
  }
};

/// A `quant::Block` of each row.
template <class Simd>
struct LaneBlock {
  using Word = LaneWord<Simd>;

  const Word* segment;
  unsigned start;

  /// Reads each word only when it is used, since there are too few registers for all.
  struct Words {
    struct {
      const Word* segment;
      unsigned start;

      Word operator[](int index) const { return LaneBlock{segment + index, start}.u32(0); }
    } at;
  };

  template <int kCount>
  Words words(unsigned offset) const {
    return {{segment, start + offset}};
  }
  template <int kCount>
  Words plane(unsigned offset) const {
    return words<kCount>(offset);
  }
  Word u32(unsigned offset) const {
    const Word* from = segment + (start + offset) / 4;
    const unsigned skew = 8 * ((start + offset) % 4);
    return skew == 0 ? from[0] : from[0] >> skew | from[1] << (32 - skew);
  }
  Word u16(unsigned offset) const { return from_byte(offset) & 0xffffU; }
  Word u8(unsigned offset) const { return from_byte(offset) & 0xffU; }
  Word from_byte(unsigned offset) const { return segment[(start + offset) / 4] >> 8 * ((start + offset) % 4); }
};

/// A segment's entries of a codebook. They come fastest two words at a time, by indices that were stored a while
/// before. So the segment is read twice: for the indices, of which the compiler keeps nothing else, and with the
/// entries.
template <class Simd, class Format>
class Entries {
 public:
  using Words = typename Simd::Words;
  using Indices = Words[quant::kSegmentGroups * quant::kGroupWords];

  explicit Entries(Indices& room) : indices_(room) {}

  Words look_up(Words index) {
    const ptrdiff_t at = count_++;
    if (!has_indices_) return indices_[at] = index;
    has_second_ = !has_second_;
    if (!has_second_) return two_[1];
    Simd::template look_up_two<Format::codebook()>(indices_ + at, two_);
    return two_[0];
  }
  void end_indices() {
    asm("" : "+m"(indices_));  // Or the compiler takes single lanes out of registers.
    has_indices_ = true;
    count_ = 0;
  }

 private:
  Indices& indices_;
  Words two_[2] = {};
  ptrdiff_t count_ = 0;
  bool has_indices_ = false;
  bool has_second_ = false;
};

template <class Simd, class Format>
struct BlockWithEntries : LaneBlock<Simd> {
  Entries<Simd, Format>* entries;

  LaneWord<Simd> look_up(const uint32_t* /*codebook*/, LaneWord<Simd> index) const {
    return {entries->look_up(index.bits)};
  }
};

/// A `quant::Group` of each row.
template <class Simd>
struct LaneGroup {
  LaneWord<Simd> codes[quant::kGroupWords];
  typename Simd::Floats scale, high_scale, offset;
  LaneWord<Simd> factors[2], offset_factors[2];
};

/// Where a transposed segment starts in its first word. A codebook format's fields follow a scale of two bytes, and
/// would otherwise all straddle two words.
template <class Format>
inline constexpr unsigned kSegmentStart = Format::kHasCodebook ? Format::kBlockBytes % 4 : 0;

/// Reads a transposed segment by the format's description. An instruction set may specialise it.
template <class Simd, class Format>
struct GroupReader {
  /// Calls `visit(index, LaneGroup)` for the groups of the first so many blocks.
  template <class Visitor>
  static void read(const LaneWord<Simd>* words, int blocks, const Visitor& visit) {
    if constexpr (Format::kHasCodebook) {
      read_with_entries({words, kSegmentStart<Format>}, visit);
    } else {
      // Unrolled, so that the compiler knows which blocks straddle words and which bits a group takes.
      MORAINE_UNROLL
      for (int index = 0; index < quant::kSegmentGroups; ++index) {
        if (index / Format::kBlockGroups >= blocks) break;
        LaneGroup<Simd> group;
        const unsigned start = index / Format::kBlockGroups * Format::kBlockBytes;
        Format::read(LaneBlock<Simd>{words, start}, index % Format::kBlockGroups, group);
        visit(index, group);
      }
    }
  }

 private:
  /// Unrolled, this is thousands of instructions. They overflow a core's micro-op cache, which can halve the speed.
  template <class Visitor>
  static void read_with_entries(LaneBlock<Simd> words, const Visitor& visit) {
    typename Entries<Simd, Format>::Indices room;
    Entries<Simd, Format> entries(room);
    const BlockWithEntries<Simd, Format> block = {words, &entries};
    MORAINE_UNROLL_BY(1)
    for (unsigned index = 0; index < Format::kBlockGroups; ++index) {
      LaneGroup<Simd> unused;
      Format::read(block, index, unused);
    }
    entries.end_indices();
    MORAINE_UNROLL_BY(1)
    for (unsigned index = 0; index < Format::kBlockGroups; ++index) {
      LaneGroup<Simd> group;
      Format::read(block, index, group);
      visit(index, group);
    }
  }
};

/// Turns `kPieces` times 16 bytes of each row into words.
template <class Simd, int kPieces>
void transpose_pieces(const std::byte* from, size_t stride, LaneWord<Simd>* to) {
  typename Simd::Words rows[4][kPieces];
  MORAINE_UNROLL
  for (int i = 0; i < 4; ++i) Simd::load_pieces(from + i * stride, 4 * stride, rows[i]);
  MORAINE_UNROLL
  for (int i = 0; i < kPieces; ++i, to += 4) {
    const auto even_low = Simd::zip_low(rows[0][i], rows[2][i]), odd_low = Simd::zip_low(rows[1][i], rows[3][i]);
    const auto even_high = Simd::zip_high(rows[0][i], rows[2][i]), odd_high = Simd::zip_high(rows[1][i], rows[3][i]);
    to[0] = {Simd::zip_low(even_low, odd_low)};
    to[1] = {Simd::zip_high(even_low, odd_low)};
    to[2] = {Simd::zip_low(even_high, odd_high)};
    to[3] = {Simd::zip_high(even_high, odd_high)};
  }
}

/// Turns at least 16 bytes of each row into words. It reads nothing past them, and advances `ahead` by `kPieceLines`
/// for each 16.
template <class Simd, int kPieceLines>
void transpose(const std::byte* from, size_t stride, int bytes, LaneWord<Simd>* to, Prefetcher& ahead) {
  int done = 0;
  for (; done + 16 * Simd::kMostPieces <= bytes; done += 16 * Simd::kMostPieces) {
    ahead.advance<Simd::kMostPieces * kPieceLines>();
    transpose_pieces<Simd, Simd::kMostPieces>(from + done, stride, to + done / 4);
  }
  for (; done + 16 <= bytes; done += 16) {
    ahead.advance<kPieceLines>();
    transpose_pieces<Simd, 1>(from + done, stride, to + done / 4);
  }
  if (bytes % 16 == 0) return;
  LaneWord<Simd> last[5] = {};
  transpose_pieces<Simd, 1>(from + bytes - 16, stride, last);
  to += (bytes - 13) / 4;
  MORAINE_UNROLL
  for (int i = 0; i < 4; ++i) to[i] = LaneBlock<Simd>{last, -bytes & 3U}.u32(4 * i);
}

/// As `transpose`, for bytes that start in the middle of `to[0]` and end with a word.
template <class Simd, int kPieceLines, int kBytes>
void transpose_from_middle(const std::byte* from, size_t stride, LaneWord<Simd>* to, Prefetcher& ahead) {
  constexpr int kFirstBytes = kBytes % 16, kFirstWords = (2 + kFirstBytes) / 4;
  LaneWord<Simd> first[5] = {};
  transpose_pieces<Simd, 1>(from, stride, first + 1);
  MORAINE_UNROLL
  for (int i = 0; i < kFirstWords; ++i) to[i] = LaneBlock<Simd>{first, 2}.u32(4 * i);
  transpose<Simd, kPieceLines>(from + kFirstBytes, stride, kBytes - kFirstBytes, to + kFirstWords, ahead);
}

/// One segment of `Simd::kLanes` rows.
struct Segment {
  static constexpr int kMaxBytes = quant::kSegmentGroups * quant::Q8_0::kBlockBytes;

  const std::byte* data;
  size_t stride;
  int groups;
  Prefetcher ahead;  ///< Is advanced once for each cache line that the segment would fill.
};

/// Calls `visit(index, LaneGroup)` for each group of a segment.
template <class Simd, class Format, class Visitor>
void for_each_group(const Segment& segment, const Visitor& visit) {
  constexpr int kBlocks = quant::kSegmentGroups / Format::kBlockGroups;
  constexpr int kLines = ceil_div(Simd::kLanes * quant::kSegmentBytes<Format>, kLineBytes);
  constexpr int kPieceLines = Simd::kLanes * 16 / kLineBytes / 2;  // Half are left to the groups.
  constexpr int kGroupLines = ceil_div(kLines - quant::kSegmentBytes<Format> / 16 * kPieceLines, quant::kSegmentGroups);
  static_assert(kBlocks * Format::kBlockBytes <= Segment::kMaxBytes);
  const int blocks = kBlocks == 1 ? 1 : segment.groups / Format::kBlockGroups;
  LaneWord<Simd> words[Segment::kMaxBytes / 4];
  Prefetcher ahead = segment.ahead;
  if constexpr (kSegmentStart<Format> == 0) {
    transpose<Simd, kPieceLines>(segment.data, segment.stride, blocks * Format::kBlockBytes, words, ahead);
  } else {
    transpose_from_middle<Simd, kPieceLines, Format::kBlockBytes>(segment.data, segment.stride, words, ahead);
  }
  GroupReader<Simd, Format>::read(words, blocks, [&](int index, const LaneGroup<Simd>& group) {
    ahead.advance<kGroupLines>();
    visit(index, group);
  });
}

}  // namespace moraine::compute::cpu
