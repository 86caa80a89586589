// Flash attention over the paged KV cache, in f16 tiles. The query heads that share a KV head are taken together: a
// slot is one such head of one row, a warp has 16 slots, and a thread block copies each block of keys to shared memory
// once for all its warps. Where at most 16 slots share their keys, each warp instead takes a quarter of the head's
// values for all of them (`kDividesHead`). Heads of 512 are always divided, since no warp has the registers for one.
// Four such warps are a team. In prefill one team would wait for the L2 cache, so two share the keys where they fit.

#include <algorithm>
#include <cfloat>

#include "compute/gpu/kernels/attention.h"
#include "compute/gpu/vendor/registers.h"
#include "compute/gpu/vendor/tiles.h"

namespace moraine::gpu {
namespace {

constexpr int kThreads = 128;  ///< Of a team.
constexpr int kWarps = kThreads / kLanes;
static_assert(kSlots == kWarps * kTile && kDividedSlots == kTile);
constexpr int kKeyTiles = kBlockKeys / kTile;
using Scores = Sums<float>[kKeyTiles];

/// Starts to copy eight values of a key or value head, from 8 * `piece` on, to shared memory as f16.
MORAINE_DEVICE void start_halves(uint32_t* to, const uint16_t* cells, int piece) { start_copy(to, cells + 8 * piece); }
MORAINE_DEVICE void start_halves(uint32_t* to, const Q8Cell* cells, int piece) {
  const Q8Cell& cell = cells[piece / 4];
  const float scale = quant::half_to_float(cell.scale);
  Bytes16 halves;
  MORAINE_UNROLL
  for (int pair = 0; pair < 4; ++pair) {
    const Pack<int8_t, 2> codes = pack_at<2>(cell.codes + piece % 4 * 8 + 2 * pair);
    halves[pair] = pack_halves(scale * static_cast<float>(codes[0]), scale * static_cast<float>(codes[1]));
  }
  pack_at<4>(to) = halves;
}

/// One block of keys and values in shared memory.
template <int kSize, int kTeams>
struct SharedKv {
  static constexpr int kStride = kSize / 2 + 4;  // The padding spreads a tile's rows over all banks.
  /// Whether there is no room for both, so that the values take the keys' place.
  static constexpr bool kTakeTurns = kSize > 256 * kTeams;
  static constexpr int kKeys = 0, kValues = kTakeTurns ? 0 : 1;

  alignas(16) uint32_t heads[kValues + 1][kBlockKeys][kStride];

  /// Each key's address in the KV cache, since a selection scatters them. Double-buffered: the next block's addresses
  /// are looked up while this one is multiplied.
  const void* sources[2][kBlockKeys];

  /// Starts to copy the heads that lie `shift` cells behind the addresses in `sources[buffer]`: 0 for the keys.
  template <class Cell>
  MORAINE_DEVICE void start(int place, int buffer, ptrdiff_t shift) {
    constexpr int kRowPieces = kSize / 8;
    constexpr int kCopiers = kTeams * kThreads;
    const int own = afresh(thread()) & (kCopiers - 1);
    MORAINE_UNROLL
    for (int round = 0; round < kBlockKeys * kRowPieces / kCopiers; ++round) {
      const int row = (round * kCopiers + own) / kRowPieces;
      const int piece = own % kRowPieces;
      start_halves(&heads[place][row][piece * 4], in_vram(static_cast<const Cell*>(sources[buffer][row])) + shift,
                   piece);
      if (round % 4 == 3) hold_back_loads();
    }
  }
};

/// A lane's share of its slots' queries. Where registers are few, part of a large head lies in shared memory.
template <int kTiles>
class Queries {
 public:
  MORAINE_DEVICE Tile& operator[](int tile) {
    if constexpr (kHeld < kTiles) {
      __shared__ Tile parked[kTiles - kHeld][kThreads];
      if (tile >= kHeld) return parked[tile - kHeld][thread()];
    }
    return held_[tile];
  }

 private:
  static constexpr int kHeld = kRegistersAreFew && kTiles > 8 ? 6 : kTiles;
  Tile held_[kHeld];
};

/// One of the slots in which a lane has a share.
struct Slot {
  bool exists;
  int row;
  int head;
  int last;         ///< The last key that the slot may attend to.
  Softmax softmax;  ///< `total` is this lane's share.
};

/// One step of a slot's online softmax: masks its scores, exponentiates them in place, and returns the factor that
/// rescales its earlier sums.
MORAINE_DEVICE float weigh(Scores& scores, int first_key, unsigned window, uint32_t mask, int which, Slot& slot) {
  const auto for_each_score = [&](auto visit) {
    MORAINE_UNROLL
    for (int tile = 0; tile < kKeyTiles; ++tile) {
      MORAINE_UNROLL
      for (int i = 0; i < Sums<float>::kItems; ++i) {
        if (Sums<float>::row_slot(i) == which)
          visit(scores[tile][i], first_key + tile * kTile + Sums<float>::column(i));
      }
    }
  };
  float largest = slot.softmax.largest;
  for_each_score([&](float& score, int key) {
    if (static_cast<unsigned>(slot.last - key) >= window || (mask >> (key - first_key) & 1) == 0) score = -INFINITY;
    largest = fmaxf(largest, score);
  });
  largest = max_over_row(largest);
  const float shrink = fast_exp(slot.softmax.largest - largest);
  slot.softmax = {largest, slot.softmax.total * shrink};
  for_each_score([&](float& score, int /*key*/) {
    score = fast_exp(score - largest);
    slot.softmax.total += score;
  });
  return shrink;
}

MORAINE_DEVICE void begin_with_biases(const AttentionPass& pass, const Slot (&slots)[kLaneRows], int first_key,
                                      Scores& scores) {
  const unsigned reach = pass.bias_reach();
  MORAINE_UNROLL
  for (int tile = 0; tile < kKeyTiles; ++tile) {
    MORAINE_UNROLL
    for (int i = 0; i < Sums<float>::kItems; ++i) {
      const Slot& slot = slots[Sums<float>::row_slot(i)];
      const unsigned distance = slot.last - (first_key + tile * kTile + Sums<float>::column(i));
      if (distance < reach) scores[tile][i] = pass.biases_of(slot.row, slot.head)[distance];
    }
  }
}

/// Adds queries times keys to `scores`, over `kTiles` tiles of the head's values from tile `first` on.
template <int kStride, int kTiles>
MORAINE_DEVICE void score(const uint32_t (&heads)[kBlockKeys][kStride], int first, Queries<kTiles>& queries,
                          Scores& scores) {
  const auto* const staged = heads + afresh(0);
  MORAINE_UNROLL
  for (int tile = 0; tile < kTiles; ++tile) {
    MORAINE_UNROLL
    for (int keys = 0; keys < kKeyTiles; ++keys) {
      multiply_halves(scores[keys], queries[tile],
                      load_right_tile(&staged[keys * kTile][(first + tile) * kTileWords], kStride));
    }
  }
}

/// With `kDividesHead`, each warp's partial scores, which all warps of its team add up in the same order. A lane holds
/// the same scores in every warp.
struct ScoreParts {
  static constexpr int kFours = kKeyTiles * Sums<float>::kItems / 4;
  Four fours[kWarps][kFours][kLanes];

  template <int kTeams>
  MORAINE_DEVICE static ScoreParts& of(int team) {
    __shared__ ScoreParts parts[kTeams];
    return parts[team];
  }

  MORAINE_DEVICE void put(int member, const Scores& part) {
    MORAINE_UNROLL
    for (int i = 0; i < kFours; ++i) {
      const float* items = part[i / 2].items + i % 2 * 4;
      fours[member][i][lane()] = {items[0], items[1], items[2], items[3]};
    }
  }

  MORAINE_DEVICE void add_up(Scores& whole) const {
    MORAINE_UNROLL
    for (int i = 0; i < kWarps * kFours; ++i) {
      const Four four = fours[i / kFours][i % kFours][lane()];
      float* items = whole[i % kFours / 2].items + i % 2 * 4;
      MORAINE_UNROLL
      for (int item = 0; item < 4; ++item) items[item] = i < kFours ? four[item] : items[item] + four[item];
    }
  }
};

template <int kStride, int kTiles>
MORAINE_DEVICE void add_values(const uint32_t (&heads)[kBlockKeys][kStride], int first, const Scores& weights,
                               Sums<float> (&sums)[kTiles]) {
  const auto* const staged = heads + afresh(0);
  MORAINE_UNROLL
  for (int keys = 0; keys < kKeyTiles; ++keys) {
    const Tile halves = to_halves(weights[keys]);
    MORAINE_UNROLL
    for (int tile = 0; tile < kTiles; ++tile)
      multiply_halves(sums[tile], halves, load_transposed(&staged[keys * kTile][(first + tile) * kTileWords], kStride));
  }
}

/// Weighs one KV split for the block's slots. If the split has no keys, returns false without a `pdl_wait`.
template <int kSize, class Cell, bool kDividesHead, bool kHasBiases, int kTeams>
MORAINE_DEVICE bool weigh_split(const AttentionPass& pass, SharedKv<kSize, kTeams>& shared, int split) {
  constexpr bool kTakeTurns = SharedKv<kSize, kTeams>::kTakeTurns;
  constexpr int kTiles = kSize / kTile / (kDividesHead ? kWarps : 1);
  const int team = kTeams == 1 ? 0 : warp() / kWarps;
  const int member = warp() - team * kWarps;
  const int first_tile = kDividesHead ? member * kTiles : 0;
  const int own_slots = (kDividesHead ? team : member) * kTile;
  const int kv_head = static_cast<int>(blockIdx.y);
  const int group = pass.heads_per_kv();
  // Late rows have the most keys, so they start first. Rows that share no keys have a block each.
  const int span = !pass.shares_keys() ? group : kDividesHead ? kTeams * kDividedSlots : kSlots;
  const int first_slot = static_cast<int>(gridDim.x - 1 - blockIdx.x) * span;
  const int end_slot = min(first_slot + span, pass.batch.count * group);
  const int last_row = (end_slot - 1) / group;
  const compute::Reach reach = {pass.reach(first_slot / group).first, pass.reach(last_row).last};
  if (split >= pass.splits_for(reach)) return false;
  const unsigned window = pass.attention.window > 0 ? pass.attention.window : 1U << 30;

  Slot slots[kLaneRows];
  const float* query_rows[kLaneRows];
  MORAINE_UNROLL
  for (int which = 0; which < kLaneRows; ++which) {
    const int wanted = first_slot + own_slots + Tile::row(which);
    const int slot = min(wanted, end_slot - 1);
    const int row = slot / group;
    // The maximum starts finite: a window may mask the whole first block, and exp(-inf - -inf) would be NaN.
    slots[which] = {wanted == slot, row, kv_head * group + slot % group, pass.reach(row).last, {-FLT_MAX, 0}};
    query_rows[which] = pass.query(row, slots[which].head);
  }
  const auto key_at = [&](int index) {
    const int position = pass.selection.entry(last_row, max(reach.first, min(index, reach.last)));
    return pass.key<Cell>(pass.batch.row_meta[last_row], kv_head, position);
  };
  // Decode has too few thread blocks to hide the latency of VRAM, so warps 2 and 3 prefetch the next keys and values.
  const auto prefetch_kv = [&](int first) {
    if (pass.batch.is_prompt || first > reach.last || warp() < 2) return;
    const Cell* key = key_at(first + lane());
    const auto* bytes = reinterpret_cast<const std::byte*>(warp() == 2 ? key : pass.value_of(key));
    MORAINE_UNROLL
    for (unsigned byte = 0; byte < sizeof(Cell) * kSize / kCellValues<Cell>; byte += kLineBytes) prefetch(bytes + byte);
  };
  const int start = (reach.first / kBlockKeys + split) * kBlockKeys;
  prefetch_kv(start);
  if (thread() < kBlockKeys) shared.sources[0][thread()] = key_at(start + thread());
  __syncthreads();
  pdl_wait();
  shared.template start<Cell>(shared.kKeys, 0, 0);
  Queries<kTiles> queries;
  MORAINE_UNROLL
  for (int tile = 0; tile < kTiles; ++tile) queries[tile] = gather_halves(query_rows, (first_tile + tile) * kTile);

  Sums<float> sums[kTiles];
  const bool is_idle = !kDividesHead && first_slot + own_slots >= end_slot;
  for (int first = start, buffer = 0; first <= reach.last; first += pass.kv_splits * kBlockKeys, buffer ^= 1) {
    const int next = first + pass.kv_splits * kBlockKeys;
    const auto start_values = [&] { shared.template start<Cell>(shared.kValues, buffer, pass.cells_to_value<Cell>()); };
    const auto start_next_keys = [&] {
      if (next <= reach.last) shared.template start<Cell>(shared.kKeys, buffer ^ 1, 0);
    };
    // The values arrive while the keys are multiplied, and the next keys while the values are. Where they take turns,
    // the multiprocessor's other blocks fill the waits.
    await_copies();
    __syncthreads();
    if (!kTakeTurns) start_values();
    if (warp() == 1 && next <= reach.last) shared.sources[buffer ^ 1][lane()] = key_at(next + lane());
    prefetch_kv(next);

    // A branch between the two products would make RDNA spill the sums, so the masks are read before them.
    uint32_t masks[kLaneRows];
    MORAINE_UNROLL
    for (int which = 0; which < kLaneRows; ++which)
      masks[which] = kDividesHead ? ~0U : pass.mask_of(afresh(slots[which].row), first);

    Scores scores;
    if constexpr (kHasBiases) begin_with_biases(pass, slots, first, scores);
    const auto turn_into_weights = [&] {
      float shrink[kLaneRows];
      MORAINE_UNROLL
      for (int which = 0; which < kLaneRows; ++which)
        shrink[which] = weigh(scores, first, window, masks[which], which, slots[which]);
      MORAINE_UNROLL
      for (int tile = 0; tile < kTiles; ++tile) {
        MORAINE_UNROLL
        for (int i = 0; i < Sums<float>::kItems; ++i) sums[tile][i] *= shrink[Sums<float>::row_slot(i)];
      }
    };
    if (!is_idle) {
      score(shared.heads[shared.kKeys], first_tile, queries, scores);
      if constexpr (kDividesHead) {
        ScoreParts::of<kTeams>(team).put(member, scores);
      } else {
        turn_into_weights();
      }
    }

    await_copies();
    __syncthreads();
    kTakeTurns ? start_values() : start_next_keys();
    if constexpr (kDividesHead) {
      ScoreParts::of<kTeams>(team).add_up(scores);
      turn_into_weights();
    }
    if constexpr (kTakeTurns) {
      await_copies();
      __syncthreads();
    }
    if (!is_idle) add_values(shared.heads[shared.kValues], first_tile, scores, sums);
    if constexpr (kTakeTurns) {
      __syncthreads();
      start_next_keys();
    }
  }

  MORAINE_UNROLL
  for (int which = 0; which < kLaneRows; ++which) {
    const Slot& slot = slots[which];
    const float total = sum_over_row(slot.softmax.total);
    if (!slot.exists) continue;
    const size_t index = pass.split_index(slot.row, slot.head, split);
    if (first_tile == 0 && Tile::column(0) == 0) pass.softmaxes[index] = {slot.softmax.largest, total};
    MORAINE_UNROLL
    for (int tile = 0; tile < kTiles; ++tile) {
      MORAINE_UNROLL
      for (int i = 2 * which; i < Sums<float>::kItems; i += 2 * kLaneRows) {
        pack_at<2>(pass.weighted + index * kSize + (first_tile + tile) * kTile + Sums<float>::column(i)) = {
            sums[tile][i], sums[tile][i + 1]};
      }
    }
  }
  return true;
}

/// Whether a block can take one KV split after another without spilling registers.
MORAINE_SHARED constexpr bool takes_several_splits(int size) { return !kRegistersAreFew || size < 256; }

/// A block whose split has no keys returns at once and frees its multiprocessor. Split 0 always has keys, so some block
/// always calls `pdl_wait`: this kernel cannot end, nor the next one start, before `prepare` has ended.
template <int kSize, class Cell, bool kDividesHead, bool kHasBiases = false>
MORAINE_KERNEL(kThreads, kDividesHead&& kSize <= 256 ? 3 : 2)
weigh_blocks(AttentionPass pass) {
  __shared__ SharedKv<kSize, 1> shared;
  if (!has_tiles()) return;
  // In prefill the kernel ahead may be that of `copy_kv_to_vram`, which writes the page table that this one reads.
  if (pass.batch.is_prompt) pdl_wait();
  MORAINE_UNROLL_BY(1)
  for (int split = static_cast<int>(blockIdx.z);
       weigh_split<kSize, Cell, kDividesHead, kHasBiases>(pass, shared, split) && takes_several_splits(kSize);)
    split += static_cast<int>(gridDim.z);
}

using KvOfTwoTeams = SharedKv<512, 2>;

/// `weigh_blocks` for prefill with heads of 512, where shared memory has room for both keys and values.
template <class Cell>
MORAINE_KERNEL(2 * kThreads, 1)
weigh_in_two_teams(AttentionPass pass) {
  if constexpr (kHasRoomyCards) {
    if (!has_tiles()) return;
    pdl_wait();
    weigh_split<512, Cell, true, false>(pass, *dynamic_shared<KvOfTwoTeams>(), 0);
  }
}

/// Only the largest heads keep one warp so busy that dividing them pays.
template <class Cell>
auto kernel_for(const AttentionPass& pass) {
  const int size = pass.attention.head_size;
  if (pass.has_biases()) return weigh_blocks<128, Cell, false, true>;
  if (size == 512) return weigh_blocks<512, Cell, true>;
  if (size == 256 && !pass.shares_keys() && pass.heads_per_kv() <= kDividedSlots) return weigh_blocks<256, Cell, true>;
  return size == 64    ? weigh_blocks<64, Cell, false>
         : size == 128 ? weigh_blocks<128, Cell, false>
                       : weigh_blocks<256, Cell, false>;
}

}  // namespace

void weigh_by_tiles(TileVariant, const runtime::Queue& queue, const AttentionPass& pass) {
  const int size = pass.attention.head_size;
  const bool is_q8 = pass.attention.kv_type == compute::KvType::Q8;
  const int slots = size == 512 ? kDividedSlots : kSlots;
  const int blocks = pass.shares_keys() ? ceil_div(pass.batch.count * pass.heads_per_kv(), slots) : pass.batch.count;
  const bool has_room = kHasRoomyCards && sizeof(KvOfTwoTeams) + 2 * sizeof(ScoreParts) <= queue.pace.shared_bytes;
  if (size == 512 && pass.shares_keys() && has_room) {
    launch(queue, is_q8 ? weigh_in_two_teams<Q8Cell> : weigh_in_two_teams<uint16_t>,
           with_pdl(queue, {{ceil_div(blocks, 2), pass.attention.kv_heads}, 2 * kThreads, sizeof(KvOfTwoTeams)}), pass);
    return;
  }
  const auto kernel = is_q8 ? kernel_for<Q8Cell>(pass) : kernel_for<uint16_t>(pass);
  // Even a block without keys takes a microsecond, so with many rows each takes several KV splits.
  const int most_blocks = std::max(4 * queue.pace.multiprocessors, 256);
  int kv_splits = pass.kv_splits;
  while (takes_several_splits(size) && kv_splits % 2 == 0 && blocks * pass.attention.kv_heads * kv_splits > most_blocks)
    kv_splits /= 2;
  launch(queue, kernel, with_pdl(queue, {{blocks, pass.attention.kv_heads, kv_splits}, kThreads}), pass);
}

}  // namespace moraine::gpu
