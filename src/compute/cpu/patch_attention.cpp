// Flash attention over an image's patches. A task has one head of a tile of queries, which are the columns of all its
// matrices. So both products suit `Kernels::add_values` whatever the head size, and the softmax needs no sum of lanes.

#include <algorithm>
#include <cmath>

#include "compute/cpu/context.h"
#include "compute/routines/patches.h"

namespace moraine::compute {
namespace {

/// A multiple of the strips that `add_values` takes on every instruction set.
constexpr int kQueries = 96;
constexpr int kKeys = 64;

struct alignas(64) QueryTile {
  float queries[AttendPatches::kMaxHeadSize][kQueries];
  float sums[AttendPatches::kMaxHeadSize][kQueries];
  float scores[kKeys][kQueries];
  float largest[kQueries];
  float totals[kQueries];
};

/// One step of the online softmax: turns the scores into weights, and rescales what has been summed so far.
inline void weigh(QueryTile& tile, int keys, int size) {
  float largest[kQueries];
  float shrink[kQueries];
  const auto each_query = [](auto visit) {
#pragma omp simd
    for (int query = 0; query < kQueries; ++query) visit(query);
  };
  std::copy_n(tile.largest, kQueries, largest);
  for (int key = 0; key < keys; ++key)
    each_query([&](int i) { largest[i] = tile.scores[key][i] > largest[i] ? tile.scores[key][i] : largest[i]; });
  each_query([&](int i) {
    shrink[i] = quant::exp(tile.largest[i] - largest[i]);
    tile.largest[i] = largest[i];
    tile.totals[i] *= shrink[i];
  });
  for (int key = 0; key < keys; ++key) {
    each_query([&](int i) {
      // Smaller weights count for nothing, and their products would be subnormal, which is slow.
      constexpr float kLeast = -40;
      const float below = tile.scores[key][i] - largest[i];
      tile.scores[key][i] = quant::exp(below < kLeast ? kLeast : below);
      tile.totals[i] += tile.scores[key][i];
    });
  }
  for (int value = 0; value < size; ++value) each_query([&](int i) { tile.sums[value][i] *= shrink[i]; });
}

[[gnu::target("avx2,fma"), gnu::flatten]] void weigh_with_vectors(QueryTile& tile, int keys, int size) {
  weigh(tile, keys, size);
}

class PatchAttention {
 public:
  PatchAttention(cpu::Context& context, const AttendPatches& work)
      : kernels_(context.kernels),
        work_(work),
        size_(work.in.size),
        keys_(context.scratch.rows(work.in.heads * work.out.count, size_)),
        values_(context.scratch.rows(work.in.heads * size_, work.out.count)),
        tiles_(context.scratch.take<QueryTile>(context.pool.threads())) {}

  /// Stores one head's keys and values for `kKeys` rows.
  void prepare(int head, int first_row) const {
    const PatchHeads& in = work_.in;
    for (int row = first_row; row < std::min(first_row + kKeys, work_.out.count); ++row) {
      float* key = key_of(head, row);
      for (int pair = 0; pair < size_ / 2; ++pair) {
        const PatchHeads::Pair of_key = in.pair_of(row, in.heads + head, pair);
        key[of_key.first] = of_key.x;
        key[of_key.second] = of_key.y;
        const PatchHeads::Pair of_value = in.pair_of(row, 2 * in.heads + head, pair);
        values_.row(head * size_ + of_value.first)[row] = of_value.x;
        values_.row(head * size_ + of_value.second)[row] = of_value.y;
      }
    }
  }

  void attend(int head, int window, int index, int thread) const {
    const int begin = work_.windows.bounds[window];
    const int end = work_.windows.bounds[window + 1];
    const int first = begin + index * kQueries;
    if (first >= end) return;
    QueryTile& tile = tiles_[thread];
    start(tile, head, first, end);
    for (int key = begin; key < end; key += kKeys) {
      const int keys = std::min(kKeys, end - key);
      for (float* scores : std::span(tile.scores, keys)) std::fill_n(scores, kQueries, 0.0F);
      add_product(key_of(head, key), size_, keys, size_, tile.queries[0], tile.scores[0]);
      (&kernels_ == &cpu::kScalarKernels ? weigh : weigh_with_vectors)(tile, keys, size_);
      add_product(values_.row(head * size_) + key, values_.width, size_, keys, tile.scores[0], tile.sums[0]);
    }
    for (int query = 0; query < std::min(kQueries, end - first); ++query) {
      float* out = work_.out.row(first + query) + head * size_;
      for (int value = 0; value < size_; ++value) out[value] = tile.sums[value][query] / tile.totals[query];
    }
  }

 private:
  float* key_of(int head, int row) const { return keys_.row(head * work_.out.count + row); }

  /// The window's last query stands in for those beyond it.
  void start(QueryTile& tile, int head, int first, int end) const {
    const float scale = 1 / std::sqrt(static_cast<float>(size_));
    for (int query = 0; query < kQueries; ++query) {
      for (int index = 0; index < size_ / 2; ++index) {
        const PatchHeads::Pair pair = work_.in.pair_of(std::min(first + query, end - 1), head, index);
        tile.queries[pair.first][query] = scale * pair.x;
        tile.queries[pair.second][query] = scale * pair.y;
      }
    }
    for (float* sums : tile.sums) std::fill_n(sums, kQueries, 0.0F);
    std::fill_n(tile.largest, kQueries, -INFINITY);
    std::fill_n(tile.totals, kQueries, 0.0F);
  }

  /// sums[rows][kQueries] += left[rows][depth] right[depth][kQueries]
  void add_product(const float* left, int stride, int rows, int depth, const float* right, float* sums) const {
    kernels_.add_values(
        {reinterpret_cast<const std::byte*>(right), KvType::F32, depth, kQueries, rows, left, stride, sums});
  }

  const cpu::Kernels& kernels_;
  const AttendPatches& work_;
  int size_;
  Rows keys_;    ///< [head][row][value]
  Rows values_;  ///< [head][value][row]
  QueryTile* tiles_;
};

}  // namespace

void AttendPatches::run(cpu::Context& context) const {
  const Scratch::Scope scope(context.scratch);
  const PatchAttention attention(context, *this);
  context.pool.run(ceil_div(out.count, kKeys) * in.heads,
                   [&](cpu::Task task) { attention.prepare(task.index % in.heads, task.index / in.heads * kKeys); });
  const int tiles = ceil_div(windows.longest, kQueries);
  context.pool.run(in.heads * windows.count * tiles, [&](cpu::Task task) {
    attention.attend(task.index / tiles / windows.count, task.index / tiles % windows.count, task.index % tiles,
                     task.thread);
  });
}

}  // namespace moraine::compute
