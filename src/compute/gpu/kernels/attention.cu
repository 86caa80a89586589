#include "compute/gpu/kernels/attention.h"

#include <algorithm>
#include <cfloat>

#include "base/error.h"
#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/operand.h"

namespace moraine::gpu {
namespace {

using compute::RowMeta;

/// The KV splits of a decode step: many for full attention, and few for a sliding window or a selection, whose keys
/// would not keep more busy.
constexpr int kFewSplits = 64;
constexpr int kManySplits = 128;

struct Arguments {
  AttentionPass pass;
  compute::AttentionInput in;
  compute::Operand out;
};

/// What `weigh_by_tiles` does, for any head size and for an f32 KV cache. A warp takes one KV split of one head.
template <class Cell>
MORAINE_KERNEL(kLanes, 1)
weigh_by_lanes(AttentionPass pass) {
  constexpr int kPerLane = kMaxHeadSize / kLanes;
  const int row = static_cast<int>(blockIdx.x);
  const int head = static_cast<int>(blockIdx.y);
  const int split = static_cast<int>(blockIdx.z);
  const int size = pass.attention.head_size;
  const RowMeta meta = pass.batch.row_meta[row];
  const compute::Reach reach = pass.reach(row);
  if (split >= pass.splits_for(reach)) return;
  const float* query = pass.query(row, head);

  Softmax softmax = {-INFINITY, 0};
  float sums[kPerLane] = {};
  for (int first = (reach.first / kBlockKeys + split) * kBlockKeys; first <= reach.last;
       first += pass.kv_splits * kBlockKeys) {
    for (int index = max(first, reach.first); index <= min(first + kBlockKeys - 1, reach.last); ++index) {
      const Cell* key = pass.key<Cell>(meta, head / pass.heads_per_kv(), pass.selection.entry(row, index));
      float score = 0;
      for (int i = lane(); i < size; i += kLanes) score = fmaf(query[i], load(key, i), score);
      score = sum_lanes(score);
      if (reach.last - index < pass.bias_reach()) score += pass.biases_of(row, head)[reach.last - index];
      const float largest = fmaxf(softmax.largest, score);
      const float shrink = fast_exp(softmax.largest - largest);
      const float weight = fast_exp(score - largest);
      softmax = {largest, fmaf(softmax.total, shrink, weight)};
      MORAINE_UNROLL
      for (int i = 0; i < kPerLane; ++i) {
        if (i * kLanes + lane() < size)
          sums[i] = fmaf(weight, load(pass.value_of(key), i * kLanes + lane()), sums[i] * shrink);
      }
    }
  }

  const size_t index = pass.split_index(row, head, split);
  if (lane() == 0) pass.softmaxes[index] = softmax;
  MORAINE_UNROLL
  for (int i = 0; i < kPerLane; ++i) {
    if (i * kLanes + lane() < size) pass.weighted[index * size + i * kLanes + lane()] = sums[i];
  }
}

struct MaskArguments {
  compute::Selection selection;
  uint32_t* masks;
  int words;
};

constexpr int kMaskThreads = 128;

/// Turns a row's selection into `AttentionPass::masks`.
MORAINE_KERNEL(kMaskThreads, 1) make_mask(MaskArguments arguments) {
  const int row = static_cast<int>(blockIdx.x);
  uint32_t* const mask = dynamic_shared<uint32_t>();
  for (int word = thread(); word < arguments.words; word += kMaskThreads) mask[word] = 0;
  __syncthreads();
  for (int index = thread(); index < arguments.selection.count_of(row); index += kMaskThreads) {
    const int position = arguments.selection.entry(row, index);
    atomicAdd(&mask[position / kBlockKeys], 1U << position % kBlockKeys);
  }
  __syncthreads();
  for (int word = thread(); word < arguments.words; word += kMaskThreads)
    arguments.masks[row * arguments.words + word] = mask[word];
}

constexpr int kFinishThreads = 128;

/// Merges the KV splits, `kAtOnce` at a time, and applies the output gate, with a thread for each `kCount` outputs.
template <int kAtOnce, int kCount = 1>
MORAINE_KERNEL(kFinishThreads, 1)
finish(Arguments arguments) {
  using Values = Pack<float, kCount>;
  const AttentionPass& pass = arguments.pass;
  pdl_trigger();  // The output projection may load its weights meanwhile.
  const int size = pass.attention.head_size;
  const int row = static_cast<int>(blockIdx.x);
  const int column = (static_cast<int>(blockIdx.y) * kFinishThreads + thread()) * kCount;
  const bool inside = column < arguments.out.width();
  const int head = inside ? column / size : 0;
  const int own = inside ? column - head * size : 0;
  const int kv_splits = pass.splits_for(pass.reach(row));
  const Softmax* softmaxes = pass.softmaxes + pass.split_index(row, head, 0);
  const float* weighted = pass.weighted + pass.split_index(row, head, 0) * size + own;
  const float* gate = arguments.in.gate(pass.attention, row, head);
  Values gates = gate != nullptr ? pack_at<kCount>(gate + own) : Values{};
  MORAINE_UNROLL
  for (float& value : gates.items) value = gate != nullptr ? quant::sigmoid(value) : 1;
  const compute::Rows& sinks = arguments.in.sinks;
  Softmax joined = sinks.data != nullptr ? Softmax{sinks.row(row)[head], 1} : Softmax{-FLT_MAX, 0};
  pdl_wait();

  Values results{};
  MORAINE_UNROLL_BY(1)
  for (int first = 0; first < kv_splits; first += kAtOnce) {
    Softmax some[kAtOnce];
    Values sums[kAtOnce];
    float largest = joined.largest;
    MORAINE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      some[i] = first + i < kv_splits ? softmaxes[first + i] : Softmax{-INFINITY, 0};
      sums[i] = first + i < kv_splits ? pack_at<kCount>(weighted + (first + i) * size) : Values{};
      largest = fmaxf(largest, some[i].largest);
    }
    const float shrink = joined.total == 0 ? 0 : fast_exp(joined.largest - largest);
    joined = {largest, joined.total * shrink};
    MORAINE_UNROLL
    for (float& result : results.items) result *= shrink;
    MORAINE_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const float weight = fast_exp(some[i].largest - largest);
      joined.total = fmaf(weight, some[i].total, joined.total);
      MORAINE_UNROLL
      for (int k = 0; k < kCount; ++k) results[k] = fmaf(weight, sums[i][k], results[k]);
    }
  }
  MORAINE_UNROLL
  for (int k = 0; k < kCount; ++k) results[k] = inside ? results[k] / joined.total * gates[k] : 0;
  store_operand(arguments.out, row, column, results);
}

void launch_finish(const Queue& queue, const Arguments& arguments) {
  const AttentionPass& pass = arguments.pass;
  const auto run = [&](auto kernel, int count) {
    const int blocks = ceil_div(arguments.out.width(), kFinishThreads * count);
    launch(queue, kernel, with_pdl(queue, {{pass.batch.count, blocks}, kFinishThreads}), arguments);
  };
  if (pass.kv_splits == 1 && pass.attention.head_size % 4 == 0) return run(finish<1, 4>, 4);
  run(pass.kv_splits == kManySplits ? finish<32> : finish<16>, 1);
}

void weigh(const Queue& queue, const AttentionPass& pass) {
  if (pass.fits_tiles()) return with_tiles(queue, [&](auto tiles) { weigh_by_tiles(tiles, queue, pass); });
  with_cell(pass.attention.kv_type, [&](auto cell) {
    launch(queue, weigh_by_lanes<decltype(cell)>, {{pass.batch.count, pass.attention.heads, pass.kv_splits}, kLanes},
           pass);
  });
}

/// How many rows of a prefill chunk one launch may weigh without risking the driver's watchdog.
int rows_per_launch(const Queue& queue, const AttentionPass& pass) {
  int keys = pass.attention.window > 0 ? pass.attention.window : pass.batch.position_limit();
  // With a selection each row has a block to itself, which takes as long as a full one.
  if (pass.is_sparse())
    keys = pass.selection.capacity * pass.selection.block_size * ceil_div(kSlots, pass.heads_per_kv());
  const double slot_work = 2.0 * pass.attention.head_size * keys;
  const auto allowed = static_cast<int64_t>(work_per_launch(queue, pass.fits_tiles()) / slot_work);
  // A multiprocessor runs two blocks at once, so its share is rounded down to pairs of blocks. A share under one
  // block would end no sooner.
  const int64_t least = pass.fits_tiles() ? kSlots : kSlots / 4;
  const int64_t slots = std::max(least, allowed - allowed % (2 * least));
  return static_cast<int>(
      std::clamp<int64_t>(slots * queue.pace.multiprocessors / pass.attention.heads, 1, pass.batch.count));
}

void weigh_in_launches(const Queue& queue, const AttentionPass& pass) {
  if (pass.batch.count == 0) return;
  const int rows = rows_per_launch(queue, pass);
  for (int first = 0; first < pass.batch.count; first += rows)
    weigh(queue, pass.slice(first, std::min(rows, pass.batch.count - first)));
}

/// While a selection keeps at least half of a row's past, adjacent rows are better off sharing all its keys under masks
/// than each gathering its own. That goes by position alone, so no result depends on the chunk size.
void weigh_prompt(const Queue& queue, compute::Scratch& scratch, const AttentionPass& pass) {
  const int end = pass.is_sparse() && pass.fits_tiles() ? 2 * pass.selection.most_entries() : 0;
  const int early_rows = std::clamp(end - pass.batch.first_position, 0, pass.batch.count);
  const int words = ceil_div(end, kBlockKeys);
  // The scratch memory that was planned for must do at any position.
  uint32_t* const masks = scratch.take<uint32_t>(static_cast<size_t>(std::min(end, pass.batch.count)) * words);
  launch(queue, make_mask, {{early_rows}, kMaskThreads, sizeof(uint32_t) * words},
         MaskArguments{pass.selection, masks, words});
  AttentionPass early = pass.slice(0, early_rows);
  early.selection = {};
  early.masks = masks;
  early.mask_words = words;
  weigh_in_launches(queue, early);
  weigh_in_launches(queue, pass.slice(early_rows, pass.batch.count - early_rows));
}

}  // namespace

void attend(const Queue& queue, compute::Scratch& scratch, const compute::Batch& batch,
            const compute::Attention& attention, const compute::AttentionInput& in, compute::Operand out) {
  if (attention.head_size > kMaxHeadSize) {
    fail("The GPU runs attention heads of up to {} values, not {}. Use --gpus none.", kMaxHeadSize,
         attention.head_size);
  }
  const bool sees_all = attention.window == 0 && !in.selection.exists();
  const int kv_splits = batch.is_prompt ? 1 : sees_all ? kManySplits : kFewSplits;
  const size_t heads = static_cast<size_t>(batch.count) * attention.heads;
  const AttentionPass pass = {batch,
                              attention,
                              in.selection,
                              kv_splits,
                              scratch.take<float>(heads * attention.head_size),
                              scratch.take<float>(heads * kv_splits * attention.head_size),
                              scratch.take<Softmax>(heads * kv_splits),
                              nullptr,
                              0,
                              in.distance_biases};
  prepare_heads(queue, pass, in);
  if (in.queries.data == nullptr) return;
  if (batch.is_prompt && batch.count > 0) {
    AttentionPass staged = pass;
    if (attention.window == 0)
      staged.batch = copy_kv_to_vram(queue, scratch, batch, staged.attention.offset, attention.page_bytes());
    weigh_prompt(queue, scratch, staged);
  } else {
    weigh(queue, pass);
  }
  launch_finish(queue, {pass, in, out});
}

}  // namespace moraine::gpu
