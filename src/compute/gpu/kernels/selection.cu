// The indexer of sparse attention: `score` scores the keys, and `choose` takes each row's top k by radix selection.

#include <algorithm>

#include "base/error.h"
#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/vendor/overlap.h"
#include "compute/selection.h"

namespace moraine::gpu {
namespace {

using compute::Indexer;

constexpr int kScoreThreads = 128;
/// A slot is one query head of one row. A thread multiplies its key with `kManySlots` at once, or with `kFewSlots` if
/// its block has no more.
constexpr int kManySlots = 32;
constexpr int kFewSlots = 4;
constexpr int kMaxKeySize = 256;
constexpr int kPiece = 8;

struct Search {
  compute::Batch batch;
  Indexer indexer;
  compute::Rows scores;
  int rows_per_block;

  MORAINE_DEVICE int choices(int row) const { return indexer.choices(row, batch.row_meta[row].position); }
};

MORAINE_DEVICE void load_piece(const std::byte* key, bool is_half, int first, float (&values)[kPiece]) {
  if (is_half) {
    const auto halves = pack_at<kPiece>(reinterpret_cast<const uint16_t*>(key) + first);
    MORAINE_UNROLL
    for (int i = 0; i < kPiece; ++i) values[i] = quant::half_to_float(halves[i]);
  } else {
    MORAINE_UNROLL
    for (int i = 0; i < kPiece; ++i) values[i] = reinterpret_cast<const float*>(key)[first + i];
  }
}

template <int kSlots>
MORAINE_DEVICE void multiply_key(const compute::PagedRows& keys, const std::byte* key, const float* queries,
                                 float (&products)[kSlots]) {
  for (int first = 0; first < keys.width; first += kPiece) {
    float values[kPiece];
    load_piece(key, keys.is_half, first, values);
    MORAINE_UNROLL
    for (int slot = 0; slot < kSlots; ++slot) {
      MORAINE_UNROLL
      for (int half = 0; half < kPiece; half += 4) {
        const auto query = pack_at<4>(queries + first * kSlots + slot * kPiece + half);
        MORAINE_UNROLL
        for (int i = 0; i < 4; ++i) products[slot] = fmaf(query[i], values[half + i], products[slot]);
      }
    }
  }
}

/// A key's score is the weighted sum over the heads of relu(query . key). A thread takes one key, for all the rows of
/// its block, which must be of one sequence.
template <int kSlots>
MORAINE_KERNEL(kScoreThreads, 2)
score(Search search) {
  pdl_wait();
  const Indexer& indexer = search.indexer;
  const int heads = indexer.heads;
  const int size = indexer.keys.width;
  const int first_row = static_cast<int>(blockIdx.x) * search.rows_per_block;
  const int last_row = min(first_row + search.rows_per_block, search.batch.count) - 1;
  const int choices = search.choices(last_row);
  const int first_choice = static_cast<int>(blockIdx.y) * kScoreThreads;
  if (first_choice >= choices || !indexer.needs_scores(choices)) return;

  auto* queries = dynamic_shared<float>();  // [pieces][kSlots][kPiece]
  const int end_slot = (last_row + 1) * heads;
  for (int first_slot = first_row * heads; first_slot < end_slot; first_slot += kSlots) {
    __syncthreads();
    for (int i = thread(); i < kSlots * size; i += kScoreThreads) {
      const int slot = min(first_slot + i / kPiece % kSlots, end_slot - 1);
      queries[i] = indexer.queries.data[static_cast<size_t>(slot) * size + i / (kPiece * kSlots) * kPiece + i % kPiece];
    }
    __syncthreads();

    for (int choice = first_choice + thread(); choice < choices;
         choice += static_cast<int>(gridDim.y) * kScoreThreads) {
      const int index = indexer.among.entry(last_row, choice);
      float products[kSlots] = {};
      multiply_key(indexer.keys, in_vram(indexer.keys.row(search.batch.row_meta[last_row], index)), queries, products);

      int row = first_slot / heads;
      int head = first_slot % heads;
      float sum = head > 0 ? search.scores.row(row)[choice] : 0;
      MORAINE_UNROLL
      for (int slot = 0; slot < kSlots; ++slot) {
        if (row > last_row) continue;
        const float weight = indexer.head_weights != nullptr ? indexer.head_weights[first_slot + slot] : 1;
        sum = fmaf(weight, fmaxf(0.0F, products[slot]), sum);
        if (++head == heads || slot == kSlots - 1) search.scores.row(row)[choice] = sum;
        if (head < heads) continue;
        ++row;
        head = 0;
        sum = 0;
      }
    }
  }
}

constexpr int kMostChoosers = 512;
constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;

MORAINE_DEVICE int choosers() { return static_cast<int>(blockDim.x); }

/// An exclusive prefix sum over the warp.
MORAINE_DEVICE int sum_of_earlier_lanes(int value, int& total) {
  int earlier = 0;
  MORAINE_UNROLL
  for (int stride = 1; stride < kLanes; stride *= 2) {
    const int other = shuffle_xor(value, stride);
    if ((lane() & stride) != 0) earlier += other;
    value += other;
  }
  total = value;
  return earlier;
}

MORAINE_DEVICE int sum_of_earlier_threads(int value) {
  __shared__ int warp_totals[kMostChoosers / kLanes];
  int total = 0;
  const int earlier = sum_of_earlier_lanes(value, total);
  __syncthreads();
  if (lane() == 0) warp_totals[warp()] = total;
  __syncthreads();
  return earlier + sum_lanes(lane() < warp() ? warp_totals[lane()] : 0);
}

/// The lowest rank that is kept, and how many of the items with exactly that rank are kept.
struct Threshold {
  uint32_t rank;
  int ties;
};

/// Finds the threshold of the `most` highest ranks, eight bits at a time from the top, by a histogram of the items
/// that agree with it so far.
template <class RankOf>
MORAINE_DEVICE Threshold find_threshold(int count, int most, RankOf rank_of) {
  constexpr int kLaneDigits = kDigits / kLanes;
  __shared__ int histogram[kDigits];
  __shared__ Threshold found;
  Threshold threshold = {0, most};
  for (int shift = 32 - kDigitBits; shift >= 0; shift -= kDigitBits) {
    for (int digit = thread(); digit < kDigits; digit += choosers()) histogram[digit] = 0;
    __syncthreads();
    MORAINE_UNROLL_BY(4)
    for (int i = thread(); i < count; i += choosers()) {
      const uint32_t digit = (rank_of(i) ^ threshold.rank) >> shift;
      if (digit < kDigits) atomicAdd(&histogram[digit], 1);
    }
    __syncthreads();
    if (warp() == 0) {
      const int top = kDigits - 1 - lane() * kLaneDigits;
      int own = 0;
      for (int digit = top; digit > top - kLaneDigits; --digit) own += histogram[digit];
      int above = sum_of_earlier_lanes(own, own);
      for (int digit = top; digit > top - kLaneDigits; above += histogram[digit--]) {
        if (above < threshold.ties && above + histogram[digit] >= threshold.ties)
          found = {threshold.rank | static_cast<uint32_t>(digit) << shift, threshold.ties - above};
      }
    }
    __syncthreads();
    threshold = found;
  }
  return threshold;
}

/// Calls `keep(place, item)` for the `most` items of highest rank, and returns their number. Places count from 0 in the
/// items' own order, and ties go to the earlier item.
template <class RankOf, class Keep>
MORAINE_DEVICE int keep_best(int count, int most, RankOf rank_of, Keep keep) {
  if (count <= most) {
    for (int i = thread(); i < count; i += choosers()) keep(i, i);
    return count;
  }
  const Threshold threshold = find_threshold(count, most, rank_of);
  const int share = ceil_div(count, choosers());
  const int first = thread() * share;
  const int end = min(first + share, count);
  int above = 0;
  int ties = 0;
  for (int i = first; i < end; ++i) {
    const uint32_t rank = rank_of(i);
    above += rank > threshold.rank ? 1 : 0;
    ties += rank == threshold.rank ? 1 : 0;
  }
  ties = sum_of_earlier_threads(ties);
  int place = sum_of_earlier_threads(above) + min(ties, threshold.ties);
  for (int i = first; i < end; ++i) {
    const uint32_t rank = rank_of(i);
    if (rank > threshold.rank || (rank == threshold.rank && ties++ < threshold.ties)) keep(place++, i);
  }
  return most;
}

/// One thread block selects a row's keys. If the indexer keeps candidate blocks, a second one selects those.
MORAINE_KERNEL(kMostChoosers, 1) choose(Search search) {
  pdl_wait();
  const Indexer& indexer = search.indexer;
  const int row = static_cast<int>(blockIdx.x);
  const int choices = search.choices(row);
  const float* scores = search.scores.row(row);
  if (blockIdx.y == 0) {
    const int count = keep_best(
        choices, indexer.budget, [&](int key) { return Indexer::rank_of(scores[key]); },
        [&](int place, int key) { indexer.chosen.blocks_of(row)[place] = indexer.among.entry(row, key); });
    if (thread() == 0) indexer.close_chosen(row, search.batch.row_meta[row].position, count);
  } else {
    const int count = keep_best(
        ceil_div(choices, indexer.candidates.block_size), indexer.candidates.capacity,
        [&](int block) { return indexer.rank_of_block(scores, choices, block); },
        [&](int place, int block) { indexer.candidates.blocks_of(row)[place] = block; });
    if (thread() == 0) indexer.close_candidates(row, choices, count);
  }
}

void search_rows(const Queue& queue, const compute::Batch& batch, const Indexer& indexer, compute::Rows scores) {
  const bool shares_keys = batch.is_prompt && !indexer.among.exists();
  const Search search = {batch, indexer, scores, shares_keys ? std::max(1, kManySlots / indexer.heads) : 1};
  const int slots = search.rows_per_block * indexer.heads > kFewSlots ? kManySlots : kFewSlots;
  const int blocks = ceil_div(batch.count, search.rows_per_block);
  const int enough = ceil_div(8 * queue.pace.multiprocessors, blocks);
  const runtime::Grid grid = {blocks, std::min(enough, ceil_div(scores.width, kScoreThreads))};
  launch(queue, slots == kManySlots ? score<kManySlots> : score<kFewSlots>,
         with_pdl(queue, {grid, kScoreThreads, sizeof(float) * slots * indexer.keys.width}), search);
  const int threads = std::min(kMostChoosers, round_up(std::max(indexer.budget, 2 * kLanes), kLanes));
  launch(queue, choose, with_pdl(queue, {{batch.count, indexer.candidates.exists() ? 2 : 1}, threads}), search);
}

}  // namespace

void select(const Queue& queue, compute::Scratch& scratch, const compute::Batch& batch, const Indexer& indexer) {
  constexpr int kMostScores = 8 << 20;
  if (indexer.keys.width > kMaxKeySize) {
    fail("The GPU runs indexer heads of up to {} values, not {}. Use --gpus none.", kMaxKeySize, indexer.keys.width);
  }
  Indexer staged = indexer;
  const compute::Batch rows = copy_kv_to_vram(queue, scratch, batch, staged.keys.offset, staged.keys.page_bytes());
  const int choices = std::max(1, indexer.most_choices(batch));
  const double row_work = static_cast<double>(choices) * indexer.heads * indexer.keys.width;
  const double allowed = work_per_launch(queue, false) * queue.pace.multiprocessors / row_work;
  const auto most = static_cast<int>(std::min<double>(allowed, ceil_div(kMostScores, choices)));
  const int at_once = std::min(batch.count, std::max(most, compute::kWideStepRows));
  const compute::Rows scores = scratch.rows(at_once, choices);
  for (int first = 0; first < batch.count; first += at_once)
    search_rows(queue, rows.slice(first, std::min(at_once, batch.count - first)), staged.from_row(first), scores);
}

}  // namespace moraine::gpu
