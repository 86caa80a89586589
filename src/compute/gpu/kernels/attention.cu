#include "compute/gpu/kernels/attention.h"

#include <algorithm>

#include "base/error.h"
#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/operand.h"

namespace moraine::gpu {
namespace {

using compute::Place;

constexpr int kStepStrands = 64;
constexpr int kMaxHeadSize = 512;

struct Arguments {
  AttentionPass pass;
  compute::AttentionInput in;
  compute::Operand out;
};

/// Normalises, rotates and scales one head.
MORAINE_DEVICE void place_head(const compute::Attention& attention, const float* in, const float* norm, int position,
                               float scale, float* out) {
  float inverse = 1;
  if (norm != nullptr) {
    float squares = 0;
    MORAINE_UNROLL_BY(4)
    for (int i = lane(); i < attention.head_size; i += kLanes) squares = fmaf(in[i], in[i], squares);
    inverse = 1.0F / sqrtf(sum_lanes(squares) / static_cast<float>(attention.head_size) + attention.epsilon);
  }
  const auto normalised = [&](int i) { return norm != nullptr ? in[i] * inverse * norm[i] : in[i]; };

  const int pairs = attention.rotary_size / 2;
  for (int pair = lane(); pair < pairs; pair += kLanes) {
    const int first = attention.adjacent_pairs ? 2 * pair : pair;
    const int second = attention.adjacent_pairs ? first + 1 : first + pairs;
    const float x = normalised(first);
    const float y = normalised(second);
    float sine = 0;
    float cosine = 0;
    sincosf(static_cast<float>(position) * attention.frequencies[pair], &sine, &cosine);
    out[first] = (x * cosine - y * sine) * scale;
    out[second] = (y * cosine + x * sine) * scale;
  }
  for (int i = attention.rotary_size + lane(); i < attention.head_size; i += kLanes) out[i] = normalised(i) * scale;
}

/// A warp for each row and each query head, key head and value head.
template <class Cell>
MORAINE_KERNEL(kLanes, 1)
prepare(Arguments arguments) {
  __shared__ float rotated[kMaxHeadSize];
  await_turn();
  const AttentionPass& pass = arguments.pass;
  const compute::Attention& attention = pass.attention;
  const int row = static_cast<int>(blockIdx.x);
  const int head = static_cast<int>(blockIdx.y);
  const Place place = pass.batch.places[row];
  if (head < attention.heads) {
    if (arguments.in.queries.data == nullptr) return;
    return place_head(attention, arguments.in.query(attention, row, head), attention.query_norm, place.position,
                      attention.score_scale, pass.query(row, head));
  }
  const int kv_head = (head - attention.heads) / 2;
  const int column = kv_head * attention.head_size;
  Cell* const key = pass.key<Cell>(place, kv_head, place.position);
  const bool is_key = (head - attention.heads) % 2 == 0;
  if (is_key)
    place_head(attention, arguments.in.keys.row(row) + column, attention.key_norm, place.position, 1.0F, rotated);
  __syncthreads();
  const float* from = is_key ? rotated : arguments.in.values.row(row) + column;
  for (int i = lane(); i < attention.head_size; i += kLanes) store(is_key ? key : pass.value_of(key), i, from[i]);
}

/// The plain twin of `weigh_by_tiles`, for any head size and for 32-bit keys. A warp takes one strand of one head.
template <class Cell>
MORAINE_KERNEL(kLanes, 1)
weigh_by_lanes(AttentionPass pass) {
  constexpr int kPerLane = kMaxHeadSize / kLanes;
  const int row = static_cast<int>(blockIdx.x);
  const int head = static_cast<int>(blockIdx.y);
  const int strand = static_cast<int>(blockIdx.z);
  const int size = pass.attention.head_size;
  const Place place = pass.batch.places[row];
  const compute::Reach reach = pass.reach(row);
  if (strand >= pass.strands_for(reach)) return;
  const float* query = pass.query(row, head);

  Softmax softmax = {-INFINITY, 0};
  float sums[kPerLane] = {};
  for (int first = (reach.first / kBlockKeys + strand) * kBlockKeys; first <= reach.last;
       first += pass.strands * kBlockKeys) {
    for (int index = max(first, reach.first); index <= min(first + kBlockKeys - 1, reach.last); ++index) {
      const Cell* key = pass.key<Cell>(place, head / pass.heads_per_kv(), pass.selection.entry(row, index));
      float score = 0;
      for (int i = lane(); i < size; i += kLanes) score = fmaf(query[i], load(key, i), score);
      score = sum_lanes(score);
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

  const size_t index = pass.strand_index(row, head, strand);
  if (lane() == 0) pass.softmaxes[index] = softmax;
  MORAINE_UNROLL
  for (int i = 0; i < kPerLane; ++i) {
    if (i * kLanes + lane() < size) pass.weighted[index * size + i * kLanes + lane()] = sums[i];
  }
}

constexpr int kFinishThreads = 128;

/// Joins the strands and applies the gate. A thread for each output.
MORAINE_KERNEL(kFinishThreads, 1) finish(Arguments arguments) {
  await_turn();
  const AttentionPass& pass = arguments.pass;
  const int size = pass.attention.head_size;
  const int row = static_cast<int>(blockIdx.x);
  const int column = static_cast<int>(blockIdx.y) * kFinishThreads + thread();
  float result = 0;
  if (column < arguments.out.width()) {
    const int head = column / size;
    const int strands = pass.strands_for(pass.reach(row));
    const size_t first = pass.strand_index(row, head, 0);
    float largest = -INFINITY;
    MORAINE_UNROLL_BY(8)
    for (int strand = 0; strand < strands; ++strand) largest = fmaxf(largest, pass.softmaxes[first + strand].largest);
    float total = 0;
    MORAINE_UNROLL_BY(8)
    for (int strand = 0; strand < strands; ++strand) {
      const Softmax softmax = pass.softmaxes[first + strand];
      const float weight = fast_exp(softmax.largest - largest);
      total = fmaf(weight, softmax.total, total);
      result = fmaf(weight, pass.weighted[(first + strand) * size + column % size], result);
    }
    result /= total;
    if (const float* gate = arguments.in.gate(pass.attention, row, head)) result *= quant::sigmoid(gate[column % size]);
  }
  store_operand<1>(arguments.out, row, column, {result});
}

void weigh(const Queue& queue, const AttentionPass& pass) {
  if (pass.fits_tiles()) return with_tiles(queue, [&](auto tiles) { weigh_by_tiles(tiles, queue, pass); });
  with_cell(pass.attention.kv_type, [&](auto cell) {
    launch(queue, weigh_by_lanes<decltype(cell)>, {{pass.batch.count, pass.attention.heads, pass.strands}, kLanes},
           pass);
  });
}

/// How many of a prompt's rows one launch may weigh.
int rows_per_launch(const Queue& queue, const AttentionPass& pass) {
  int keys = pass.attention.window > 0 ? pass.attention.window : pass.batch.position_limit();
  // With a selection each row has a block to itself, which takes as long as a full one.
  if (pass.is_sparse())
    keys = pass.selection.capacity * pass.selection.block_size * ceil_div(kSlots, pass.heads_per_kv());
  const double slot_work = 2.0 * pass.attention.head_size * keys;
  const auto allowed = static_cast<int64_t>(work_per_launch(queue, pass.fits_tiles()) / slot_work);
  // A multiprocessor runs two blocks at once, and less than its least share would end no sooner.
  const int64_t least = pass.fits_tiles() ? kSlots : kSlots / 4;
  const int64_t slots = std::max(least, allowed - allowed % (2 * least));
  return static_cast<int>(
      std::clamp<int64_t>(slots * queue.pace.multiprocessors / pass.attention.heads, 1, pass.batch.count));
}

}  // namespace

void attend(const Queue& queue, compute::Scratch& scratch, const compute::Batch& batch,
            const compute::Attention& attention, const compute::AttentionInput& in, compute::Operand out) {
  if (attention.head_size > kMaxHeadSize) {
    fail("The GPU runs attention heads of up to {} values, not {}. Use --gpus none.", kMaxHeadSize,
         attention.head_size);
  }
  const int strands = batch.is_prompt ? 1 : kStepStrands;
  const size_t heads = static_cast<size_t>(batch.count) * attention.heads;
  const AttentionPass pass = {batch,
                              attention,
                              in.selection,
                              strands,
                              scratch.take<float>(heads * attention.head_size),
                              scratch.take<float>(heads * strands * attention.head_size),
                              scratch.take<Softmax>(heads * strands)};
  const Arguments arguments = {pass, in, out};

  with_cell(attention.kv_type, [&](auto cell) {
    launch(queue, prepare<decltype(cell)>,
           starting_early(queue, {{batch.count, attention.heads + 2 * attention.kv_heads}, kLanes}), arguments);
  });
  if (in.queries.data == nullptr) return;
  if (batch.is_prompt && batch.count > 0) {
    AttentionPass near = pass;
    if (attention.window == 0)
      near.batch = bring_near(queue, scratch, batch, near.attention.offset, attention.page_bytes());
    const int rows = rows_per_launch(queue, near);
    for (int first = 0; first < batch.count; first += rows)
      weigh(queue, near.slice(first, std::min(rows, batch.count - first)));
  } else {
    weigh(queue, pass);
  }
  launch(queue, finish, starting_early(queue, {{batch.count, ceil_div(out.width(), kFinishThreads)}, kFinishThreads}),
         arguments);
}

}  // namespace moraine::gpu
