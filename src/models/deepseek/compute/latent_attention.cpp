#include "models/deepseek/compute/latent_attention.h"

#include <algorithm>
#include <cstring>

#include "compute/cpu/context.h"
#include "compute/cpu/rows.h"

namespace moraine::compute::cpu {
namespace {

/// Each span of a row's latents gets its own softmax, on any thread, and the spans are then merged in order.
constexpr int kSpanLatents = 2 * kTileRows;
constexpr int kWaveRows = 8;

class LatentPass {
 public:
  LatentPass(Context& context, const Batch& batch, const LatentAttention& attention)
      : context_(context),
        kernels_(context.kernels),
        batch_(batch),
        attention_(attention),
        heads_(attention.heads),
        size_(attention.size),
        most_spans_(attention.most_spans(kSpanLatents)),
        queries_(context.scratch.take<Input>(kWaveRows * heads_)),
        partials_(context.scratch.rows(kWaveRows * most_spans_, round_up(heads_ * (size_ + 2), 16))),
        gathered_(context.scratch.rows(context.pool.threads(), kSpanLatents * size_)),
        scores_(context.scratch.rows(context.pool.threads(), heads_ * kSpanLatents)) {}

  void attend_wave(int first, int rows) const {
    context_.pool.run(rows * heads_, [&](Task task) {
      queries_[task.index] = {turn(first + task.index / heads_, task.index % heads_, 1)};
    });
    context_.pool.run(rows * most_spans_, [&](Task task) {
      const int row = task.index % rows;
      const int span = task.index / rows;
      if (span >= spans_of(first + row)) return;
      attend_span(first + row, span, queries_ + row * heads_, task.thread,
                  partial_at(partials_.row(row * most_spans_ + span)));
    });
    context_.pool.run(rows * heads_, [&](Task task) {
      const int row = task.index / heads_;
      const int head = task.index % heads_;
      merge(partials_.slice(row * most_spans_, spans_of(first + row)), head, attention_.head_of(first + row, head));
      turn(first + row, head, -1);
    });
  }

 private:
  /// One span's softmax for each head, not yet divided by its total.
  struct Partial {
    float* sums;
    float* largest;
    float* totals;
  };

  Partial partial_at(float* memory) const { return {memory, memory + heads_ * size_, memory + heads_ * (size_ + 1)}; }
  int spans_of(int row) const { return attention_.spans(batch_, row, kSpanLatents); }

  const float* turn(int row, int head, float direction) const {
    float* values = attention_.head_of(row, head);
    for (int i = size_ - 2 * attention_.turns.pairs; i < size_; i += 2) {
      const Pair turned = attention_.turns.turn(row, size_ - i, {values[i], values[i + 1]}, direction);
      values[i] = turned.x;
      values[i + 1] = turned.y;
    }
    return values;
  }

  void attend_span(int row, int index, const Input* queries, int thread, Partial partial) const {
    const LatentSpan span = attention_.span(batch_, row, kSpanLatents, index);
    const KvType type = attention_.has_halves(span) ? KvType::F16 : KvType::F32;
    const size_t bytes = quant::size_of(format_of(type), size_);
    auto* const latents = reinterpret_cast<std::byte*>(gathered_.row(thread));
    for (int i = 0; i < span.count; ++i)
      std::memcpy(latents + i * bytes, attention_.latent(batch_, row, span, i), bytes);

    float* const scores = scores_.row(thread);
    for (int done = 0; done < span.count; done += kTileRows) {
      kernels_.multiply(
          {.weights = {latents + done * bytes, format_of(type), size_, std::min(kTileRows, span.count - done)},
           .row_bytes = bytes,
           .rows_ahead = 0,
           .inputs = queries,
           .count = heads_,
           .sums = scores + done,
           .sums_stride = kSpanLatents});
    }
    for (int head = 0; head < heads_; ++head) {
      partial.totals[head] = kernels_.exponentiate(scores + head * kSpanLatents, span.count, attention_.score_scale,
                                                   partial.largest[head]);
    }
    std::fill_n(partial.sums, heads_ * size_, 0.0F);
    kernels_.add_values({.values = latents,
                         .type = type,
                         .tokens = span.count,
                         .head_size = size_,
                         .heads = heads_,
                         .weights = scores,
                         .weights_stride = kSpanLatents,
                         .sums = partial.sums});
  }

  void merge(Rows spans, int head, float* output) const {
    float largest = attention_.sink_of(head);
    for (int span = 0; span < spans.count; ++span)
      largest = std::max(largest, partial_at(spans.row(span)).largest[head]);
    std::fill_n(output, size_, 0.0F);
    float total = quant::exp(attention_.sink_of(head) - largest);
    for (int span = 0; span < spans.count; ++span) {
      const Partial partial = partial_at(spans.row(span));
      const float weight = quant::exp(partial.largest[head] - largest);
      total += weight * partial.totals[head];
      kernels_.add_scaled(partial.sums + head * size_, weight, size_, output);
    }
    kernels_.scale(output, 1 / total, size_, output);
  }

  Context& context_;
  const Kernels& kernels_;
  const Batch& batch_;
  const LatentAttention& attention_;
  int heads_;
  int size_;
  int most_spans_;
  Input* queries_;  ///< Each head of a wave's rows.
  Rows partials_;   ///< Each span of a wave's rows.
  Rows gathered_;   ///< One for each thread.
  Rows scores_;     ///< Likewise.
};

}  // namespace
}  // namespace moraine::compute::cpu

void moraine::compute::AttendLatent::run(cpu::Context& context) const {
  const Scratch::Scope scope(context.scratch);
  const cpu::LatentPass pass(context, batch, attention);
  for (int first = 0; first < batch.count; first += cpu::kWaveRows)
    pass.attend_wave(first, std::min(cpu::kWaveRows, batch.count - first));
  cpu::round_rows(context, attention.rows);
}
