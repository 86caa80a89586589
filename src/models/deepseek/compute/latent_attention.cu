#include "models/deepseek/compute/latent_kernels.h"

#include <algorithm>

#include "base/error.h"
#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/operand.h"

namespace moraine::gpu {
namespace {

using compute::Pair;

constexpr int kMostSplits = 32;

MORAINE_DEVICE Pair load_pair(const std::byte* latent, bool has_halves, int column) {
  if (!has_halves) return *reinterpret_cast<const Pair*>(latent + column * sizeof(float));
  const auto halves = pack_at<2>(reinterpret_cast<const uint16_t*>(latent) + column);
  return {quant::half_to_float(halves[0]), quant::half_to_float(halves[1])};
}

/// What `weigh_latents_by_tiles` does, for any size and in f32. A warp takes one KV split of one head.
MORAINE_KERNEL(kLanes, 1) weigh_by_lanes(LatentPass pass) {
  constexpr int kLanePairs = kLatentSize / 2 / kLanes;
  const compute::LatentAttention& attention = pass.attention;
  const int head = static_cast<int>(blockIdx.y);
  const int split = static_cast<int>(blockIdx.z);
  const int spans = pass.spans();
  if (split >= spans) return;
  const auto for_each_pair = [&](auto visit) {
    MORAINE_UNROLL
    for (int i = 0; i < kLanePairs; ++i) {
      const int column = 2 * (i * kLanes + lane());
      if (column < attention.size) visit(i, column);
    }
  };
  Pair query[kLanePairs] = {};
  for_each_pair([&](int i, int column) { query[i] = pass.query(head, column); });

  LatentPass::Softmax softmax = {-INFINITY, 0};
  Pair sums[kLanePairs] = {};
  for (int index = split; index < spans; index += pass.kv_splits) {
    const compute::LatentSpan span = pass.span(index);
    for (int entry = 0; entry < span.count; ++entry) {
      const std::byte* latent = attention.latent(pass.batch, pass.row(), span, entry);
      Pair values[kLanePairs] = {};
      float score = 0;
      for_each_pair([&](int i, int column) {
        values[i] = load_pair(latent, attention.has_halves(span), column);
        score = fmaf(query[i].y, values[i].y, fmaf(query[i].x, values[i].x, score));
      });
      score = sum_lanes(score);
      const float largest = fmaxf(softmax.largest, score);
      const float shrink = fast_exp(softmax.largest - largest);
      const float weight = fast_exp(score - largest);
      softmax = {largest, fmaf(softmax.total, shrink, weight)};
      for_each_pair([&](int i, int /*column*/) {
        sums[i] = {fmaf(weight, values[i].x, sums[i].x * shrink), fmaf(weight, values[i].y, sums[i].y * shrink)};
      });
    }
  }

  const size_t index = pass.split_index(head, split);
  if (lane() == 0) pass.softmaxes[index] = softmax;
  for_each_pair(
      [&](int i, int column) { pack_at<2>(pass.weighted + index * attention.size + column) = {sums[i].x, sums[i].y}; });
}

constexpr int kFinishThreads = 128;

/// Merges the KV splits and the attention sink, and undoes the RoPE that the latents carry as values. A thread takes
/// one pair of outputs.
MORAINE_KERNEL(kFinishThreads, 1) finish(LatentPass pass) {
  pdl_wait();
  const compute::LatentAttention& attention = pass.attention;
  const int size = attention.size;
  const int column = 2 * (static_cast<int>(blockIdx.y) * kFinishThreads + thread());
  Pair result = {};
  if (column < attention.rows.width()) {
    const int head = column / size;
    const int kv_splits = min(pass.kv_splits, pass.spans());
    const size_t first = pass.split_index(head, 0);
    float largest = attention.sink_of(head);
    MORAINE_UNROLL_BY(10)
    for (int split = 0; split < kv_splits; ++split) largest = fmaxf(largest, pass.softmaxes[first + split].largest);
    float total = fast_exp(attention.sink_of(head) - largest);
    MORAINE_UNROLL_BY(10)
    for (int split = 0; split < kv_splits; ++split) {
      const LatentPass::Softmax softmax = pass.softmaxes[first + split];
      const auto sums = pack_at<2>(pass.weighted + (first + split) * size + column % size);
      const float weight = fast_exp(softmax.largest - largest);
      total = fmaf(weight, softmax.total, total);
      result = {fmaf(weight, sums[0], result.x), fmaf(weight, sums[1], result.y)};
    }
    result = attention.turns.turn(pass.row(), size - column % size, {result.x / total, result.y / total}, -1);
  }
  store_operand<2>(attention.rows, pass.row(), column, {result.x, result.y});
}

void weigh(const Queue& queue, LatentPass pass) {
  const compute::LatentAttention& attention = pass.attention;
  const bool by_tiles = attention.size == kLatentSize && !attention.full_precision;
  const double row_work = 2.0 * attention.rows.width() * attention.most_spans(kSpanLatents) * kSpanLatents;
  const double allowed = work_per_launch(queue, by_tiles) * queue.pace.multiprocessors / row_work;
  const int at_once = std::max(compute::kNarrowStepRows, static_cast<int>(std::min<double>(allowed, pass.batch.count)));
  for (; pass.first_row < pass.batch.count; pass.first_row += at_once) {
    const int rows = std::min(at_once, pass.batch.count - pass.first_row);
    if (by_tiles) {
      with_tiles(queue, [&](auto tiles) { weigh_latents_by_tiles(tiles, queue, pass, rows); });
    } else {
      launch(queue, weigh_by_lanes, {{rows, attention.heads, pass.kv_splits}, kLanes}, pass);
    }
  }
}

void attend_latent(const Queue& queue, compute::Scratch& scratch, const compute::Batch& batch,
                   const compute::LatentAttention& attention) {
  if (attention.size > kLatentSize)
    fail("The GPU runs attention heads of up to {} values, not {}. Use --gpus none.", kLatentSize, attention.size);
  const int kv_splits = batch.is_prompt ? 1 : std::min(kMostSplits, attention.most_spans(kSpanLatents));
  const size_t count = static_cast<size_t>(batch.count) * attention.heads * kv_splits;
  LatentPass pass = {batch, attention, kv_splits,
                     kv_splits == 1 ? attention.rows.values.data : scratch.take<float>(count * attention.size),
                     scratch.take<LatentPass::Softmax>(count)};
  if (attention.selection.exists())
    pass.batch =
        copy_kv_to_vram(queue, scratch, batch, pass.attention.compressed.offset, attention.compressed.page_bytes());
  weigh(queue, pass);
  launch(queue, finish,
         with_pdl(queue, {{batch.count, ceil_div(attention.rows.width(), 2 * kFinishThreads)}, kFinishThreads}), pass);
}

}  // namespace
}  // namespace moraine::gpu

void moraine::compute::AttendLatent::launch(const gpu::runtime::Queue& queue, Scratch& scratch) const {
  gpu::attend_latent(queue, scratch, batch, attention);
}
