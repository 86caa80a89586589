// Flash attention over an image's patches, in f16 tiles and without a mask. A block has one head of some queries of one
// window. Each warp keeps its queries and sums in registers, and all share the keys and values in shared memory.

#include <cfloat>
#include <type_traits>

#include "compute/gpu/kernels/patch_attention.h"
#include "compute/gpu/vendor/overlap.h"
#include "compute/gpu/vendor/registers.h"
#include "compute/gpu/vendor/tiles.h"

namespace moraine::gpu {
namespace {

constexpr int kThreads = 128;
/// A warp's tiles of queries. With two, it reads shared memory half as often for each product.
constexpr int kQueryTiles = kRegistersAreFew || std::is_same_v<TileVariant, PortableTiles> ? 1 : 2;
constexpr int kBlockQueries = kThreads / kLanes * kQueryTiles * kTile;
constexpr int kKeyTiles = 2;  ///< Of one step of the online softmax.
constexpr int kStepKeys = kKeyTiles * kTile;
/// Two steps of the largest heads would exceed Pascal's 48 KiB of shared memory.
template <int kSize>
constexpr int kStageKeys = (std::is_same_v<TileVariant, PortableTiles> && kSize > 80 ? 1 : 2) * kStepKeys;

template <int kSize>
struct alignas(16) StageBuffer {
  static constexpr int kStride = kSize / 2 + 4;  // The padding spreads a tile's rows over all banks.

  uint32_t words[kStageKeys<kSize>][kStride];

  /// Starts to copy the heads from row `first` on. The window's last row stands in for those beyond it.
  MORAINE_DEVICE void start(const uint16_t* heads, int first, int last) {
    constexpr int kRowPieces = kSize / 8;
    MORAINE_UNROLL
    for (int round = 0; round < kStageKeys<kSize> * kRowPieces / kThreads; ++round) {
      const int index = round * kThreads + afresh(thread());
      const int row = index / kRowPieces, piece = index % kRowPieces;
      start_copy(&words[row][4 * piece], heads + min(first + row, last) * kSize + 8 * piece);
    }
  }
};

/// One warp's share.
template <int kSize>
class Queries {
 public:
  MORAINE_DEVICE Queries(const uint16_t* heads, int first, int last) {
    MORAINE_UNROLL
    for (int n = 0; n < kQueryTiles; ++n) {
      MORAINE_UNROLL
      for (int word = 0; word < 4 * kTiles; ++word) {
        const uint16_t* row = heads + min(first + n * kTile + Tile::row(word % 4), last) * kSize;
        queries_[n][word / 4].words[word % 4] =
            reinterpret_cast<const uint32_t*>(row)[word / 4 * kTileWords + Tile::column(word % 4)];
      }
      MORAINE_UNROLL
      for (int which = 0; which < kLaneRows; ++which) largest_[n][which] = -FLT_MAX;
    }
  }

  /// Takes `kStepKeys` rows of the stages from `first` on, of which the first `count` exist.
  MORAINE_DEVICE void add(const StageBuffer<kSize>& keys, const StageBuffer<kSize>& values, int first, int count) {
    Sums<float> scores[kQueryTiles][kKeyTiles];
    MORAINE_UNROLL
    for (int i = 0; i < kTiles * kKeyTiles; ++i) {
      const int tile = i / kKeyTiles, m = i % kKeyTiles;
      const Tile some = load_right_tile(&keys.words[first + m * kTile][tile * kTileWords], keys.kStride);
      MORAINE_UNROLL
      for (int n = 0; n < kQueryTiles; ++n) multiply_halves(scores[n][m], queries_[n][tile], some);
    }
    if (count < kStepKeys) {
      MORAINE_UNROLL
      for (int i = 0; i < kQueryTiles * kKeyTiles * kItems; ++i) {
        const int m = i / kItems % kKeyTiles;
        if (m * kTile + Sums<float>::column(i % kItems) >= count)
          scores[i / kItems / kKeyTiles][m][i % kItems] = -INFINITY;
      }
    }
    MORAINE_UNROLL
    for (int n = 0; n < kQueryTiles; ++n) weigh(n, scores[n]);
    MORAINE_UNROLL
    for (int m = 0; m < kKeyTiles; ++m) {
      Tile weights[kQueryTiles];
      MORAINE_UNROLL
      for (int n = 0; n < kQueryTiles; ++n) weights[n] = to_halves(scores[n][m]);
      MORAINE_UNROLL
      for (int tile = 0; tile < kTiles; ++tile) {
        const Tile some = load_transposed(&values.words[first + m * kTile][tile * kTileWords], values.kStride);
        MORAINE_UNROLL
        for (int n = 0; n < kQueryTiles; ++n) multiply_halves(sums_[n][tile], weights[n], some);
      }
    }
  }

  MORAINE_DEVICE void store(const compute::AttendPatches& work, int head, int first, int last) const {
    MORAINE_UNROLL
    for (int slot = 0; slot < kQueryTiles * kLaneRows; ++slot) {
      const int n = slot / kLaneRows, which = slot % kLaneRows;
      const float inverse = 1 / sum_over_row(totals_[n][which]);
      const int row = first + n * kTile + Tile::row(which);
      MORAINE_UNROLL
      for (int tile = 0; tile < kTiles; ++tile) {
        MORAINE_UNROLL
        for (int i = 2 * which; i < kItems; i += 2 * kLaneRows) {
          const int column = tile * kTile + Sums<float>::column(i);
          if (row > last || column >= work.in.size) continue;
          pack_at<2>(work.out.row(row) + head * work.in.size + column) = {inverse * sums_[n][tile][i],
                                                                          inverse * sums_[n][tile][i + 1]};
        }
      }
    }
  }

 private:
  static constexpr int kTiles = kSize / kTile;
  static constexpr int kItems = Sums<float>::kItems;

  /// One step of the online softmax: turns a tile of queries' scores into weights, and rescales its earlier sums.
  MORAINE_DEVICE void weigh(int n, Sums<float> (&scores)[kKeyTiles]) {
    float largest[kLaneRows];
    MORAINE_UNROLL
    for (int which = 0; which < kLaneRows; ++which) largest[which] = largest_[n][which];
    MORAINE_UNROLL
    for (int i = 0; i < kKeyTiles * kItems; ++i) {
      float& own = largest[Sums<float>::row_slot(i % kItems)];
      own = fmaxf(own, scores[i / kItems][i % kItems]);
    }
    float shrink[kLaneRows];
    MORAINE_UNROLL
    for (int which = 0; which < kLaneRows; ++which) {
      largest[which] = max_over_row(largest[which]);
      shrink[which] = fast_exp(largest_[n][which] - largest[which]);
      largest_[n][which] = largest[which];
      totals_[n][which] *= shrink[which];
    }
    MORAINE_UNROLL
    for (int i = 0; i < kKeyTiles * kItems; ++i) {
      const int which = Sums<float>::row_slot(i % kItems);
      float& score = scores[i / kItems][i % kItems];
      score = fast_exp(score - largest[which]);
      totals_[n][which] += score;
    }
    MORAINE_UNROLL
    for (int i = 0; i < kTiles * kItems; ++i)
      sums_[n][i / kItems][i % kItems] *= shrink[Sums<float>::row_slot(i % kItems)];
  }

  Tile queries_[kQueryTiles][kTiles];
  Sums<float> sums_[kQueryTiles][kTiles];
  float largest_[kQueryTiles][kLaneRows];
  float totals_[kQueryTiles][kLaneRows] = {};  ///< This lane's share.
};

/// Two stages of keys and values: one arrives while the other is multiplied.
template <int kSize>
struct Stages {
  StageBuffer<kSize> keys[2], values[2];
};

template <int kSize>
MORAINE_KERNEL(kThreads, 2)
attend_window(PatchPass pass) {
  if (!has_tiles()) return;
  auto& stages = *dynamic_shared<Stages<kSize>>();
  const int head = pass.first_head + static_cast<int>(blockIdx.z);
  const int begin = pass.work.windows.bounds[blockIdx.y];
  const int last = pass.work.windows.bounds[blockIdx.y + 1] - 1;
  const int block_first = begin + static_cast<int>(blockIdx.x) * kBlockQueries;
  if (block_first > last) return;
  const uint16_t* keys = in_vram(pass.head_of(pass.work.in.heads + head, 0));
  const uint16_t* values = in_vram(pass.head_of(2 * pass.work.in.heads + head, 0));
  const auto start = [&](int turn, int key) {
    stages.keys[turn].start(keys, key, last);
    stages.values[turn].start(values, key, last);
  };
  start(0, begin);
  const int first = block_first + warp() * kQueryTiles * kTile;
  Queries<kSize> queries(pass.head_of(head, 0), first, last);

  MORAINE_UNROLL_BY(1)
  for (int key = begin, turn = 0; key <= last; key += kStageKeys<kSize>, turn ^= 1) {
    await_copies();
    __syncthreads();
    if (key + kStageKeys<kSize> <= last) start(turn ^ 1, key + kStageKeys<kSize>);
    MORAINE_UNROLL_BY(1)
    for (int step = 0; step < kStageKeys<kSize> && key + step <= last; step += kStepKeys)
      queries.add(stages.keys[turn], stages.values[turn], step, last + 1 - key - step);
  }
  queries.store(pass.work, head, first, last);
}

template <int kSize>
void launch_for(const runtime::Queue& queue, const PatchPass& pass, int heads) {
  const compute::PatchWindows& windows = pass.work.windows;
  const runtime::Grid grid = {ceil_div(windows.longest, kBlockQueries), windows.count, heads};
  launch(queue, attend_window<kSize>, {grid, kThreads, sizeof(Stages<kSize>)}, pass);
}

}  // namespace

void attend_patches(TileVariant, const runtime::Queue& queue, const PatchPass& pass, int heads) {
  static_assert(compute::AttendPatches::kMaxHeadSize == 96);
  const int size = pass.padded_size;
  (size == 64 ? launch_for<64> : size == 80 ? launch_for<80> : launch_for<96>)(queue, pass, heads);
}

}  // namespace moraine::gpu
