#pragma once

// A band is 16 rows of a quantised matrix. Its warp copies a segment of them to shared memory as it lies in
// VRAM, and each lane then unpacks just the codes that it hands to the tensor cores.

#include "compute/gpu/kernels/staged_block.h"
#include "compute/gpu/kernels/task.h"
#include "compute/gpu/kernels/tile_terms.h"
#include "compute/gpu/vendor/registers.h"

namespace moraine::gpu {
inline namespace MORAINE_TILES {

/// One segment of a band, in registers.
using WeightSegment = WeightTile[quant::kSegmentGroups];

/// The shared memory for a segment of one row. It starts as far into its first piece as it does in VRAM, and an odd
/// number of pieces spreads a tile's rows over the banks.
template <class Format>
inline constexpr int kStagedRowBytes =
    (ceil_div(quant::kSegmentBytes<Format> + kPieceBytes - Format::kAlignment, kPieceBytes) | 1) * kPieceBytes;

/// The words `word` and `word + 4` of a group's codes, if the format is made of octets. Each lane unpacks one octet,
/// which is two adjacent words, so neighbours exchange half of their nibbles.
template <class Format, class Block>
MORAINE_DEVICE quant::Words<2> trade_octets(const Block& block, unsigned group, unsigned word) {
  const bool is_odd = word % 2 == 1;
  const uint32_t own = Format::octet(block, group, word % 2 * 2 + word / 2);
  const uint32_t other = shuffle_xor(own, 1);
  const uint32_t kept = is_odd ? 0xf0f0f0f0U : 0x0f0f0f0fU;
  quant::Words<2> codes;
  quant::look_up_nibbles(typename Format::Levels{}, (own & kept) | (rotate_right(other, is_odd ? 4 : 28) & ~kept),
                         codes.at[0], codes.at[1]);
  return codes;
}

/// Fills in the lane's share of one of its rows: the tile's words from `slot` on, `kLaneRows` apart.
template <class Format>
MORAINE_DEVICE void unpack_share(const FragmentBlock<Format::kAlignment>& block, unsigned group, int slot,
                                 WeightTile& tile) {
  uint32_t* words = tile.codes.words;
  Format::read(block, group, tile.scales[slot]);  // The compiler drops the codes that are not used below.
  MORAINE_UNROLL
  for (int i = slot; i < 2; i += kLaneRows) {
    const unsigned word = block.skip + Layout::column(0, i);
    quant::Words<2> codes;
    if constexpr (Format::kIsPlanar) {
      const uint32_t* all = tile.scales[slot].codes + Layout::column(0, i);
      codes = {all[0], all[4]};
    } else if constexpr (requires { Format::word_of_each_half(block, group, word); }) {
      codes = Format::word_of_each_half(block, group, word);
    } else if constexpr (kLaneRows == 2) {
      codes = trade_octets<Format>(block, group, word);
    } else {  // This lane has whole octets: one of each half.
      quant::look_up_nibbles(typename Format::Levels{}, Format::octet(block, group, word / 2 + 2 * i), words[2 * i],
                             words[2 * i + 1]);
      continue;
    }
    words[i] = codes.at[0];
    words[i + 2] = codes.at[1];
  }
}

/// Whether a group's scale takes so long to compute that the four lanes of a row should divide the work.
template <class Format>
inline constexpr bool kSharesScales =
    kLaneRows == 2 && Format::kBlockGroups == quant::kSegmentGroups && !Format::kHasFactors && !Format::kHasOffset;

template <class Format>
MORAINE_DEVICE void share_scales(const FragmentBlock<Format::kAlignment>& block, int slot, WeightSegment& tiles) {
  MORAINE_UNROLL
  for (int first = 0; first < quant::kSegmentGroups; first += 4) {
    quant::Group own;
    Format::read(block, first + block.skip, own);
    MORAINE_UNROLL
    for (int i = 0; i < 4; ++i) tiles[first + i].scales[slot].scale = shuffle_in_quad(own.scale, i);
  }
}

/// One segment of a band that has moved down by `row` rows.
struct BandCursor {
  int row;
  int segment;
};

class Band {
 public:
  /// The rows of `slab` from `first_row` on. The warp has 16 times `kStagedRowBytes` of shared memory at `staged`.
  MORAINE_DEVICE Band(const Slab& slab, int first_row, std::byte* staged)
      : skew_(skew_of(slab.data + first_row * slab.row_bytes)),
        origin_(slab.data + first_row * slab.row_bytes - skew_),
        row_bytes_(slab.row_bytes),
        rows_(slab.rows - first_row),
        staged_(staged) {}

  /// From there to the slab's end.
  MORAINE_DEVICE int rows_at(BandCursor at) const { return rows_ - at.row; }

  /// Starts to copy a segment, if the rows have it. Eight lanes take a line of one row.
  template <class Format>
  MORAINE_DEVICE void start(BandCursor at) const {
    constexpr int kSpan = kLineBytes / kPieceBytes;
    const int own_row = by_now(lane()) / kSpan;
    const int bytes = bytes_at<Format>(at);
    const int rows = bytes > 0 ? rows_at(at) - own_row : 0;
    const unsigned first = offset_of<Format>(at, own_row);
    MORAINE_UNROLL
    for (int row = 0; row < kTile; row += kLanes / kSpan) {
      const unsigned offset = first + row * row_bytes_, skew = skew_at<Format>(offset);
      start_copies<kSpan, kStagedRowBytes<Format>>(staged_ + (own_row + row) * kStagedRowBytes<Format>,
                                                   origin_ + (offset - skew), row < rows ? skew + bytes : 0);
    }
  }

  /// Brings a segment to the second-level cache, which stands in for a ring of buffers.
  template <class Format>
  MORAINE_DEVICE void prefetch_segment(BandCursor at) const {
    const int own = by_now(lane());
    const int byte = own / kTile * kLineBytes;
    if (own % kTile < rows_at(at) && byte < bytes_at<Format>(at))
      prefetch(origin_ + (offset_of<Format>(at, own % kTile) + byte));
  }

  /// Unpacks the segment that has arrived: its first half, and the second unless it has only `groups` <= 4.
  template <class Format>
  MORAINE_DEVICE void unpack(BandCursor at, int groups, WeightSegment& tiles) const {
    // Otherwise what each format derives from these two is kept in registers from round to round.
    const int first_row = by_now(Tile::row(0)), first_word = by_now(Tile::column(0));
    FragmentBlock<Format::kAlignment> blocks[kLaneRows];
    MORAINE_UNROLL
    for (int slot = 0; slot < kLaneRows; ++slot) {
      // Rows that are eight apart have the same skew, unless they have an odd number of bytes.
      const int row = first_row + slot * kTile / 2;
      const unsigned skew = skew_at<Format>(offset_of<Format>(at, Format::kAlignment > 1 ? first_row : row));
      const unsigned odd = Format::kAlignment >= 4 ? 0 : skew % 4;
      blocks[slot] = {{staged_ + row * kStagedRowBytes<Format> + (skew - odd), odd, 0}, first_word};
    }
    MORAINE_UNROLL
    for (int group = 0; group < quant::kSegmentGroups; ++group) {
      if (Format::kBlockGroups < quant::kSegmentGroups && group == quant::kSegmentGroups / 2 && groups <= group) break;
      hold_back_loads();
      MORAINE_UNROLL
      for (int slot = 0; slot < kLaneRows; ++slot) {
        blocks[slot].start = block_offset<Format>(group);
        unpack_share<Format>(blocks[slot], group % Format::kBlockGroups, slot, tiles[group]);
      }
    }
    if (Format::kBlockGroups < quant::kSegmentGroups / 2 && groups % (quant::kSegmentGroups / 2) != 0) {
      const float zero = by_now(0.0F);  // What follows a row's end may read as a NaN.
      MORAINE_UNROLL
      for (int i = kLaneRows; i < quant::kSegmentGroups * kLaneRows; ++i) {
        quant::Group& own = tiles[i / kLaneRows].scales[i % kLaneRows];
        if (i / kLaneRows >= groups) own.scale = own.high_scale = own.offset = zero;
      }
    }
    if constexpr (kSharesScales<Format>) {
      MORAINE_UNROLL
      for (int slot = 0; slot < kLaneRows; ++slot) share_scales<Format>(blocks[slot], slot, tiles);
    }
  }

 private:
  template <class Format>
  MORAINE_DEVICE int bytes_at(BandCursor at) const {
    return min(row_bytes_ - at.segment * quant::kSegmentBytes<Format>, int{quant::kSegmentBytes<Format>});
  }
  template <class Format>
  MORAINE_DEVICE unsigned offset_of(BandCursor at, int row) const {
    return skew_ + (at.row + row) * row_bytes_ + at.segment * quant::kSegmentBytes<Format>;
  }
  template <class Format>
  MORAINE_DEVICE static unsigned skew_at(unsigned offset) {
    return offset & (kPieceBytes - Format::kAlignment);
  }

  unsigned skew_;
  const std::byte* origin_;  ///< The start of the piece with the band's first byte.
  int row_bytes_;
  int rows_;
  std::byte* staged_;
};

}  // namespace MORAINE_TILES
}  // namespace moraine::gpu
