// A large dense matrix of a planar format times the few rows of a step, which then cost little more than one. Producer
// warps keep a ring of stages in shared memory filled, so no warp that multiplies ever waits for VRAM. Where the ring
// does not fit, multiply_quantised_tiles.cu does the work.

#include <algorithm>

#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/step_helpers.h"
#include "compute/gpu/kernels/weight_band.h"

namespace moraine::gpu {
namespace {

using namespace step_tiles;
using quant::kGroupWords;
using quant::kSegmentGroups;

/// Blocks take their rows by half tiles, so that fewer multiprocessors are left idle.
constexpr int kHalfTile = kTile / 2;

template <class Format>
using Blocks = FragmentBlock<Format::kAlignment>[kLaneRows];

/// Unrolled, a large block's groups share their loads and know their shifts.
template <class Format>
constexpr bool kUnrolls = Format::kBlockGroups == kSegmentGroups;

/// Of the lane's first `kRows` rows.
template <class Format, int kRows>
MORAINE_DEVICE WeightTile unpack_tile(const Blocks<Format>& blocks, unsigned group) {
  WeightTile tile{};
  MORAINE_UNROLL
  for (int slot = 0; slot < kRows; ++slot) {
    auto block = blocks[slot];
    block.start = block_offset<Format>(group);
    unpack_share<Format>(block, group % Format::kBlockGroups, slot, tile);
  }
  return tile;
}

template <class Format, int kRows>
MORAINE_DEVICE Sums<float> sum_segment(const StageBuffer& stage, const Blocks<Format>& blocks, int segment,
                                       int groups) {
  Sums<float> sums;
  MORAINE_UNROLL_BY(kUnrolls<Format> ? kSegmentGroups : !kRegistersAreFew ? 4 : 1)
  for (int group = 0; group < (kUnrolls<Format> ? kSegmentGroups : groups); ++group) {
    hold_back_loads();
    const int place = segment * kSegmentGroups + group;
    InputTile inputs = {load_right_tile(&stage.inputs[0][place * kGroupWords], StageBuffer::kInputStride)};
    MORAINE_UNROLL
    for (int i = 0; i < Sums<int>::kItems; i += InputTile::kPairItems)
      inputs.scales[i / InputTile::kPairItems] = pack_at<2>(&stage.input_scales[Tile::column(i / 2)][2 * place]);
    add_terms<Format>(sums, unpack_tile<Format, kRows>(blocks, group), inputs);
  }
  MORAINE_UNROLL
  for (int i = 0; i < Sums<float>::kItems; ++i) sums[i] = Sums<float>::row_slot(i) < kRows ? sums[i] : 0;
  return sums;
}

/// A warp takes the same segment of the same tile in every stage.
template <class Format, int kRows>
MORAINE_DEVICE void multiply_segments(const Arguments& arguments, const Slab& slab, int tile, int segment) {
  constexpr int kBytes = quant::kSegmentBytes<Format>;
  unsigned starts[kLaneRows];
  unsigned skews[kLaneRows];
  MORAINE_UNROLL
  for (int slot = 0; slot < kLaneRows; ++slot) {
    starts[slot] = by_now(min(tile * kTile + Tile::row(slot), slab.rows - 1) * row_stride(kBytes) + segment * kBytes);
    skews[slot] = Format::kAlignment == kPieceBytes ? 0 : skew_of(slab.data + Tile::row(slot) * slab.row_bytes);
  }

  // A `Cursor` would cost a tenth of the instructions here.
  const int ring_bytes = arguments.slots * arguments.stage_bytes;
  // A ring always has several slots. Without this condition nvcc 13 uses no uniform registers, which costs a tenth.
  const int other_side = arguments.slots == 1 ? 0 : arguments.band_tiles * sizeof(TileSums);
  const int own_sums = by_now(static_cast<int>(
      reinterpret_cast<std::byte*>(&arguments.sums({}, tile)[segment][0][lane()]) - dynamic_shared<std::byte>()));
  int stage_offset = 0;
  int side = 0;
  MORAINE_UNROLL_BY(1)
  for (int row = 0; row < slab.rows; row += arguments.band_tiles * kTile) {
    const int own_groups = row + tile * kTile < slab.rows ? arguments.groups - segment * kSegmentGroups : 0;
    MORAINE_UNROLL_BY(1)
    for (int group = 0, shift = 0; group < arguments.groups;
         group += kStageGroups, shift += kStageSegments * kBytes % kPieceBytes) {
      StageBuffer& stage = *reinterpret_cast<StageBuffer*>(dynamic_shared<std::byte>() + stage_offset);
      Blocks<Format> blocks;
      MORAINE_UNROLL
      for (int slot = 0; slot < kLaneRows; ++slot) {
        const unsigned start = starts[slot] + (skews[slot] + shift) % kPieceBytes;
        const unsigned odd = Format::kAlignment >= 4 ? 0 : start % 4;
        blocks[slot] = {{stage.weights() + (start - odd), odd, 0}, Tile::column(0)};
      }
      meet();
      Sums<float> sums;
      if (group < own_groups)
        sums = sum_segment<Format, kRows>(stage, blocks, segment, min(own_groups - group, int{kSegmentGroups}));
      auto* to = reinterpret_cast<Four*>(dynamic_shared<std::byte>() + own_sums + side);
      MORAINE_UNROLL
      for (int i = 0; i < 2; ++i) to[i * kLanes] = {sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]};
      side ^= other_side;
      stage_offset = stage_offset + arguments.stage_bytes < ring_bytes ? stage_offset + arguments.stage_bytes : 0;
    }
  }
  meet();
}

constexpr int threads_for(int band_tiles) {
  return (ProducerWarp::kCount + EpilogueWarp::kCount + band_tiles * kStageSegments) * kLanes;
}

MORAINE_KERNEL(threads_for(kMostBandTiles), 1) multiply(Arguments arguments) {
  if (!has_tiles()) return;
  const Slab slab = find_slab(find_part(arguments.products), {arguments.products.weights});
  RowCopier copier(ProducerWarp::kCount);
  // What follows from a shuffled number is computed once for the warp, in registers of its own.
  const unsigned own = uniform(shuffle(warp(), 0));
  const unsigned tile = own / kStageSegments;
  if (const int helper = own - arguments.band_tiles * kStageSegments; helper >= 0) {
    if (helper < ProducerWarp::kCount) return ProducerWarp(arguments, slab, copier, helper).run();
    return EpilogueWarp(arguments, slab, static_cast<unsigned>(helper - ProducerWarp::kCount) % EpilogueWarp::kCount)
        .run();
  }
  // Each of a multiprocessor's four schedulers gets all segments, as a band's last stage may lack some.
  const int segment = (own + tile) % kStageSegments;
  quant::dispatch(slab.type, [&]<class Format>(Format) {
    if constexpr (Format::kIsPlanar) {
      if constexpr (kUnrolls<Format> && kLaneRows == 2) {
        if (slab.rows <= static_cast<int>(tile) * kTile + kHalfTile)
          return multiply_segments<Format, 1>(arguments, slab, tile, segment);
      }
      multiply_segments<Format, kLaneRows>(arguments, slab, tile, segment);
    }
  });
}

/// Cuts the matrices into at most so many blocks, with about equal bytes. Returns their number.
int cut_evenly(Products& products, int most_blocks) {
  const Products::Part tallest = std::ranges::max(products.all_parts(), {}, &Products::Part::out);
  for (int64_t halves = 2;; ++halves) {
    const int blocks = products.cut_into_tiles([&](const Products::Part& part) {
      // The few blocks of another format lose time in fetching its code.
      const int handicap = part.type != tallest.type && part.out < tallest.out / 8 ? 2 : 1;
      return kHalfTile * std::max(2, static_cast<int>(halves * tallest.row_bytes / part.row_bytes / handicap));
    });
    if (blocks * products.groups <= most_blocks || blocks == products.part_count) return blocks;
  }
}

/// The shared memory that a launch may choose from, once its matrices are cut.
struct Room {
  static constexpr size_t kStaticBytes = 64;

  const Products& products;
  size_t shared_bytes;

  int stage_bytes(int band) const {
    int weights = 0;
    for (const Products::Part& part : products.all_parts()) {
      const int stride = row_stride(part.row_bytes * kSegmentGroups / products.input.groups());
      weights = std::max(weights, std::min(band * kTile, part.tile_rows) * stride);
    }
    return static_cast<int>(sizeof(StageBuffer)) + weights;
  }
  size_t bytes(int band, int slots) const {
    return static_cast<size_t>(slots) * stage_bytes(band) + sizeof(TileSums) * 2 * band;
  }
  bool fits(int band, int slots) const { return bytes(band, slots) + kStaticBytes <= shared_bytes; }
};

}  // namespace

bool fits_step_tiles(const Queue& queue, Products products) {
  const auto is_planar = [](const Products::Part& part) {
    bool is_so = false;
    quant::dispatch(part.type, [&]<class Format>(Format) { is_so = Format::kIsPlanar; });
    return is_so;
  };
  if (!queue.matrix_tiles || products.is_routed() || products.target_rows > kInputs ||
      !std::ranges::all_of(products.all_parts(), is_planar))
    return false;
  cut_evenly(products, queue.pace.multiprocessors);
  return Room{products, queue.pace.shared_bytes}.fits(2, 2);
}

void multiply_step_tiles(const Queue& queue, Products products) {
  const int blocks = cut_evenly(products, queue.pace.multiprocessors);
  const Room room = {products, queue.pace.shared_bytes};
  const int tiles = ceil_div(std::ranges::max(products.all_parts(), {}, &Products::Part::tile_rows).tile_rows, kTile);

  // The widest band seldom leaves room for a third slot, and pays only where it spares a second band.
  int widest = tiles == kMostBandTiles ? tiles : kMostBandTiles - 1;
  while (!room.fits(widest, 2)) --widest;
  const int band = ceil_div(tiles, ceil_div(tiles, widest));
  int slots = RowCopier::kMostSlots;
  while (!room.fits(band, slots)) --slots;
  launch(queue, multiply, with_pdl(queue, {products.grid(blocks, kInputs), threads_for(band), room.bytes(band, slots)}),
         Arguments{products, products.input.groups(), band, slots, room.stage_bytes(band)});
}

}  // namespace moraine::gpu
