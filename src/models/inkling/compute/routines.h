#pragma once

#include "compute/elementary.h"
#include "compute/routines/ring_buffer.h"
#include "compute/routines/routine_list.h"

namespace moraine::compute::inkling {

/// Of the states' norms in attention over depth, and of the clips. Files have no key for it.
inline constexpr float kEpsilon = 1e-6F;

/// The factor that holds the L2 norm of some values to a limit.
template <class Team, class Value>
MORAINE_ROUTINE float clip_factor(Team& team, int count, float limit, Value value) {
  return fminf(1, limit / (sqrtf(team.sum(count, [&](int i) { return value(i) * value(i); })) + kEpsilon));
}

/// Where the RMS norm of a result goes.
struct NormalisedOutput {
  const float* weight;  ///< Null for none.
  float epsilon;
  Operand out;
  int first = 0;

  template <class Team>
  MORAINE_ROUTINE void write(Team& team, int row, const float* values, int count) const {
    const float inverse = inverse_rms_of(team, values, count, epsilon);
    if (weight == nullptr) return team.write(out, row, first, count, [&](int i) { return values[i] * inverse; });
    team.write(out, row, first, count, [&](int i) { return values[i] * inverse * weight[i]; });
  }
};

/// Attention over depth: a learned query weighs the normalised states with which a row begins.
struct AttendDepth {
  Rows states;
  int count;
  const float* query;  ///< If null, the result is the first state as it is.
  Rows mixed;
  NormalisedOutput normalised;

  Items items() const { return {mixed.count, 1, mixed.width}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int /*part*/) const {
    const int width = mixed.width;
    float* sums = mixed.row(row);
    float largest = 0, total = 0;
    for (int index = 0; query != nullptr && index < count; ++index) {
      const float* state = states.row(row) + index * width;
      const float inverse = inverse_rms_of(team, state, width, kEpsilon);
      const float product = team.sum(width, [&](int i) { return state[i] * query[i]; });
      const float score = product * inverse / sqrtf(static_cast<float>(width));
      const float top = index == 0 ? score : fmaxf(largest, score);
      const float earlier = total * quant::exp(largest - top), own = quant::exp(score - top);
      largest = top;
      total = earlier + own;
      const float kept = earlier / total, added = own / total * inverse;
      if (index == 0) team.fill(sums, width, [&](int i) { return added * state[i]; });
      if (index > 0) team.fill(sums, width, [&](int i) { return fmaf(added, state[i], kept * sums[i]); });
    }
    if (query == nullptr) team.fill(sums, width, [&](int i) { return states.row(row)[i]; });
    normalised.write(team, row, sums, width);
  }
};

/// values = (1 - tanh(forget)) * values + tanh(gain) * message.
struct AdmitMessage {
  Rows values, message, gain, forget;
  NormalisedOutput normalised;

  Items items() const { return {values.count, 1, values.width}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int /*part*/) const {
    float* own = values.row(row);
    const float *news = message.row(row), *gains = gain.row(row), *forgets = forget.row(row);
    team.fill(own, values.width,
              [&](int i) { return (1 - quant::tanh(forgets[i])) * own[i] + quant::tanh(gains[i]) * news[i]; });
    normalised.write(team, row, own, values.width);
  }
};

/// Copies the first `columns` of each row.
struct CopyColumns {
  Rows from, to;
  int columns;

  Items items() const { return Strip::items(from.count, columns); }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int part) const {
    const Strip strip(part, columns);
    team.fill(to.row(row) + strip.first, strip.count, [&](int i) { return from.row(row)[strip.first + i]; });
  }
};

/// A short causal convolution with a residual: (x + its convolution) / sqrt(1 + the number of taps). A step's rows also
/// go on the ring buffer.
struct Convolve {
  static constexpr int kTaps = 4;

  Batch batch;
  Rows fresh;
  RingBuffer ring;
  const float* taps;  ///< [channels][kTaps]; the last tap meets the current row.
  int head_size;
  Rows out;
  bool adds = false;      ///< Whether the result is added to what `out` holds.
  Rows dynamic_taps{};    ///< If it has data, further taps for each row and head, the current row's first.
  int clipped_heads = 0;  ///< So many leading heads are held to an L2 norm of `clip`. Not with `adds`.
  float clip = 0;

  Items items() const { return {fresh.count, fresh.width / head_size, head_size}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int head) const {
    const int first = head * head_size;
    const bool is_dynamic = dynamic_taps.data != nullptr;
    const float* current = fresh.row(row) + first;
    const float* inputs[kTaps];
    float extra[kTaps], exists[kTaps];
    MORAINE_UNROLL
    for (int back = 0; back < kTaps; ++back) {
      const float* input = ring.recall(batch, fresh, row, back);
      inputs[back] = input != nullptr ? input + first : current;
      exists[back] = input != nullptr ? 1 : 0;
      extra[back] = is_dynamic ? dynamic_taps.row(row)[head * kTaps + back] : 0;
    }
    const float scale = 1 / sqrtf(static_cast<float>(1 + (is_dynamic ? 2 : 1) * kTaps));
    const auto convolved = [&](int i) {
      float sum = current[i];
      MORAINE_UNROLL
      for (int back = 0; back < kTaps; ++back)
        sum = fmaf(exists[back] * (taps[(first + i + 1) * kTaps - 1 - back] + extra[back]), inputs[back][i], sum);
      return scale * sum;
    };
    float* to = out.row(row) + first;
    if (adds) team.fill(to, head_size, [&](int i) { return to[i] + convolved(i); });
    if (!adds) team.fill(to, head_size, convolved);
    if (head < clipped_heads) {
      const float factor = clip_factor(team, head_size, clip, [&](int i) { return to[i]; });
      team.fill(to, head_size, [&](int i) { return factor * to[i]; });
    }
    const RowMeta& meta = batch.row_meta[row];
    if (!batch.is_prompt) team.fill(ring.at(meta, meta.position) + first, head_size, [&](int i) { return current[i]; });
  }
};

/// Clips each query in place, and makes its `AttentionInput::distance_biases` from its relative query. Both grow with
/// the logarithm of a position beyond `floor`.
struct PrepareQueries {
  static constexpr int kRelativeSize = 16;

  struct Clip {
    const float* weights;  ///< For all heads' values.
    float limit;
  };

  Batch batch{};
  Rows queries{}, relative{}, biases{};
  int heads;
  Clip query_clip, relative_clip;
  const float* bias_table;  ///< [kRelativeSize][distances]
  float growth, floor;

  Items items() const { return {queries.count, heads, queries.width / heads}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int head) const {
    const float beyond = static_cast<float>(batch.row_meta[row].position + 1) / floor - 1;
    const float gain = 1 + growth * log_one_plus(fmaxf(0, beyond));
    const int size = queries.width / heads, distances = biases.width / heads;
    float* query = queries.row(row) + head * size;
    const auto weighted = [&](int i) { return query[i] * query_clip.weights[head * size + i]; };
    const float factor = gain * clip_factor(team, size, query_clip.limit, weighted);
    team.fill(query, size, [&](int i) { return factor * weighted(i); });

    float shares[kRelativeSize], squares = 0;
    MORAINE_UNROLL
    for (int i = 0; i < kRelativeSize; ++i) {
      shares[i] = relative.row(row)[head * kRelativeSize + i] * relative_clip.weights[head * kRelativeSize + i];
      squares = fmaf(shares[i], shares[i], squares);
    }
    const float bias_factor = gain * fminf(1, relative_clip.limit / (sqrtf(squares) + kEpsilon));
    float* to = biases.row(row) + head * distances;
    team.each(distances, [&](int distance) {
      float sum = 0;
      MORAINE_UNROLL
      for (int i = 0; i < kRelativeSize; ++i) sum = fmaf(shares[i], bias_table[i * distances + distance], sum);
      to[distance] = bias_factor * sum;
    });
  }
};

using Routines = RoutineList<AttendDepth, AdmitMessage, CopyColumns, Convolve, PrepareQueries>;

}  // namespace moraine::compute::inkling
