#include "compute/cpu/attention.h"

#include <algorithm>
#include <cmath>

#include "compute/cpu/rows.h"
#include "compute/cpu/selection.h"
#include "compute/elementary.h"
#include "quant/convert.h"

namespace moraine::compute::cpu {
namespace {

/// A row's past is cut into spans on a grid of absolute positions. Each span gets its own softmax, on any thread, and
/// the spans are then merged in order.
constexpr int kSpanTokens = 4 * kPageTokens;
/// Rows that share a pass over the spans, and so the keys and values in a core's cache.
constexpr int kWaveRows = 16;

class AttentionPass {
 public:
  AttentionPass(Context& context, const Batch& batch, const Attention& attention, const AttentionInput& in)
      : context_(context),
        kernels_(context.kernels),
        row_meta_(batch.row_meta),
        attention_(attention),
        size_(attention.head_size),
        group_(attention.heads / attention.kv_heads),
        kv_type_(format_of(attention.kv_type)),
        read_type_(attention.kv_type == KvType::Q8 ? KvType::F32 : attention.kv_type),
        token_bytes_(quant::size_of(kv_type_, size_)),
        page_bytes_(attention.page_bytes()),
        in_(in),
        rotated_(context.scratch.rows(batch.count, attention.heads * size_)),
        inputs_(context.scratch.take<Input>(static_cast<size_t>(batch.count) * attention.heads)),
        buffers_(context.scratch.rows(context.pool.threads(), round_up(std::max(2 * size_, group_ * kSpanTokens), 32))),
        expanded_(
            context.scratch.rows(attention.kv_type == KvType::Q8 ? context.pool.threads() : 0, kPageTokens * size_)) {}

  /// Rotates a row's queries, and stores its keys and values.
  void prepare(int row, int thread) const {
    const float* keys = in_.keys.row(row);
    const float* values = in_.values.row(row);
    const RowMeta& meta = row_meta_[row];
    float* turns = buffers_.row(thread);
    for (int pair = 0; pair < attention_.rotary_size / 2; ++pair) {
      const float angle = static_cast<float>(meta.rope_position(meta.position, pair)) * attention_.frequencies[pair];
      turns[2 * pair] = cosine(angle);
      turns[2 * pair + 1] = sine(angle);
    }
    for (int head = 0; in_.queries.data != nullptr && head < attention_.heads; ++head) {
      float* query = rotated_.row(row) + head * size_;
      rotate(in_.query(attention_, row, head), attention_.query_norm, turns, query);
      inputs_[row * attention_.heads + head] = {query};
    }
    for (int head = 0; head < attention_.kv_heads; ++head) {
      float* key = turns + size_;
      rotate(keys + head * size_, attention_.key_norm, turns, key);
      quant::encode(kv_type_, std::span(key, size_), cached(meta, head, meta.position));
      const float* value = values + head * size_;
      if (attention_.normalises_values) {
        const float squares = kernels_.sum_squares(value, size_);
        kernels_.scale(value, 1 / std::sqrt(squares / static_cast<float>(size_) + attention_.epsilon), size_, key);
        value = key;
      }
      quant::encode(kv_type_, std::span(value, size_), cached(meta, attention_.kv_heads + head, meta.position));
    }
  }

  void attend_wave(int first, int rows, Rows out) const {
    const Scratch::Scope scope(context_.scratch);
    int spans = 0;
    for (int row = first; row < first + rows; ++row) spans = std::max(spans, spans_of(row));
    const int kv_heads = attention_.kv_heads;
    const Rows partials = context_.scratch.rows(rows * kv_heads * spans, round_up(group_ * (size_ + 2), 16));

    context_.pool.run(partials.count, [&](Task task) {
      const int row = task.index % rows;
      const int span = task.index / rows % spans;
      const int kv_head = task.index / rows / spans;
      if (span >= spans_of(first + row)) return;
      attend_span(first + row, kv_head, span, task.thread,
                  partial_at(partials.row((row * kv_heads + kv_head) * spans + span)));
    });
    context_.pool.run(rows * attention_.heads, [&](Task task) {
      const int row = first + task.index / attention_.heads;
      const int head = task.index % attention_.heads;
      float* output = out.row(row) + head * size_;
      merge(partials.slice(task.index / group_ * spans, spans_of(row)), head % group_,
            in_.sinks.data != nullptr ? in_.sinks.row(row)[head] : -INFINITY, output);
      if (const float* gate = in_.gate(attention_, row, head)) kernels_.gate(gate, size_, output);
    });
  }

 private:
  /// One span's softmax for each head of a group, not yet divided by its total.
  struct Partial {
    float* sums;
    float* largest;
    float* totals;
  };

  Partial partial_at(float* memory) const { return {memory, memory + group_ * size_, memory + group_ * (size_ + 1)}; }
  Reach reach(int row) const { return reach_of(attention_, in_.selection, row, row_meta_[row].position); }
  int spans_of(int row) const { return reach(row).last / kSpanTokens - reach(row).first / kSpanTokens + 1; }

  /// Calls `visit(done, count, position)` for runs of up to `most` of so many keys, each in one piece of memory.
  template <class Visit>
  void for_each_run(int row, int start, int tokens, int most, Visit visit) const {
    for (int done = 0; done < tokens;) {
      const int count = std::min({most, tokens - done, run_at(in_.selection, row, start + done, kPageTokens)});
      visit(done, count, in_.selection.entry(row, start + done));
      done += count;
    }
  }

  /// The values' heads are numbered after the keys'.
  std::byte* cached(const RowMeta& meta, int head, int position) const {
    const int index = head * kPageTokens + position % kPageTokens;
    return attention_.page_of(meta, position, page_bytes_) + index * token_bytes_;
  }

  /// So many tokens of one page as `read_type_`.
  const std::byte* read(const RowMeta& meta, int head, int position, int tokens, int thread) const {
    if (attention_.kv_type == read_type_) return cached(meta, head, position);
    quant::decode(kv_type_, cached(meta, head, position), std::span(expanded_.row(thread), tokens * size_));
    return reinterpret_cast<const std::byte*>(expanded_.row(thread));
  }

  void rotate(const float* from, const float* norm, const float* turns, float* to) const {
    if (norm != nullptr) {
      normalise_values(kernels_, from, norm, attention_.epsilon, size_, to);
    } else {
      std::copy_n(from, size_, to);
    }
    const int pairs = attention_.rotary_size / 2;
    for (int pair = 0; pair < pairs; ++pair) {
      float& x = to[attention_.adjacent_pairs ? 2 * pair : pair];
      float& y = to[attention_.adjacent_pairs ? 2 * pair + 1 : pair + pairs];
      const float turned_x = x * turns[2 * pair] - y * turns[2 * pair + 1];
      y = y * turns[2 * pair] + x * turns[2 * pair + 1];
      x = turned_x;
    }
  }

  void attend_span(int row, int kv_head, int span, int thread, Partial partial) const {
    float* const scores = buffers_.row(thread);
    const RowMeta& meta = row_meta_[row];
    const auto [first, last] = reach(row);
    const int edge = (first / kSpanTokens + span) * kSpanTokens;
    const int start = std::max(edge, first);
    const int tokens = std::min(edge + kSpanTokens, last + 1) - start;
    for_each_run(row, start, tokens, kTileRows, [&](int done, int count, int position) {
      kernels_.multiply({.weights = {read(meta, kv_head, position, count, thread), format_of(read_type_), size_, count},
                         .row_bytes = quant::size_of(format_of(read_type_), size_),
                         .rows_ahead = run_at(in_.selection, row, start + done, kPageTokens) - count,
                         .inputs = inputs_ + row * attention_.heads + kv_head * group_,
                         .count = group_,
                         .sums = scores + done,
                         .sums_stride = kSpanTokens});
    });
    for (int head = 0; head < group_; ++head) {
      add_distance_biases(row, kv_head * group_ + head, last - start, std::span(scores + head * kSpanTokens, tokens));
      partial.totals[head] =
          kernels_.exponentiate(scores + head * kSpanTokens, tokens, attention_.score_scale, partial.largest[head]);
    }
    std::fill_n(partial.sums, group_ * size_, 0.0F);
    for_each_run(row, start, tokens, kPageTokens, [&](int done, int count, int position) {
      kernels_.add_values({.values = read(meta, attention_.kv_heads + kv_head, position, count, thread),
                           .type = read_type_,
                           .tokens = count,
                           .head_size = size_,
                           .heads = group_,
                           .weights = scores + done,
                           .weights_stride = kSpanTokens,
                           .sums = partial.sums});
    });
  }

  /// The first of the `scores`, which are not yet scaled, is that of the key so far back.
  void add_distance_biases(int row, int head, int furthest, std::span<float> scores) const {
    const int reach = in_.distance_biases.width / attention_.heads;
    if (reach == 0) return;
    const float* biases = in_.distance_biases.row(row) + head * reach;
    const float unscale = 1 / attention_.score_scale;
    for (int i = std::max(0, furthest + 1 - reach); i < std::ssize(scores); ++i)
      scores[i] += unscale * biases[furthest - i];
  }

  void merge(Rows spans, int head, float sink, float* output) const {
    float largest = sink;
    for (int span = 0; span < spans.count; ++span)
      largest = std::max(largest, partial_at(spans.row(span)).largest[head]);
    std::fill_n(output, size_, 0.0F);
    float total = sink == -INFINITY ? 0 : quant::exp(sink - largest);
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
  const RowMeta* row_meta_;
  const Attention& attention_;
  int size_;
  int group_;  ///< The heads that share a KV head.
  quant::Type kv_type_;
  KvType read_type_;  ///< The kernels take floats and halves.
  size_t token_bytes_;
  size_t page_bytes_;
  const AttentionInput& in_;
  Rows rotated_;
  Input* inputs_;  ///< Each head of `rotated_`.
  Rows buffers_;   ///< One for each thread.
  Rows expanded_;  ///< Likewise, for quantised tokens.
};

}  // namespace

void attend(Context& context, const Batch& batch, const Attention& attention, const AttentionInput& in, Operand out) {
  const Scratch::Scope scope(context.scratch);
  const AttentionPass pass(context, batch, attention, in);
  context.pool.run(batch.count, [&](Task task) { pass.prepare(task.index, task.thread); });
  if (in.queries.data == nullptr) return;
  for (int first = 0; first < batch.count; first += kWaveRows) {
    pass.attend_wave(first, std::min(kWaveRows, batch.count - first), out.values);
  }
  round_rows(context, out);
}

}  // namespace moraine::compute::cpu
