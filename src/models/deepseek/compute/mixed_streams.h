#pragma once

// Hyper-connections: a residual of four streams, which each block reads as a weighted sum and then mixes anew. A row
// holds its streams one after another, and then the weights by which the next block will read them.

#include "compute/routines/ngram_gate.h"
#include "compute/routines/stream_norms.h"
#include "compute/routines/team.h"
#include "compute/tensors.h"

namespace moraine::compute {

/// What a block does to one row's streams.
struct StreamWeights {
  float next_read[kMixedStreams];
  float write[kMixedStreams];               ///< Of the block's result.
  float mix[kMixedStreams][kMixedStreams];  ///< [from][to]
};

inline constexpr int kStreamWeights = sizeof(StreamWeights) / sizeof(float);

/// Makes a block's `StreamWeights` from as many products of the normalised streams.
struct StreamWeigher {
  const float* scales = nullptr;  ///< One for each product.
  const float* biases = nullptr;
  int iterations = 0;
  float epsilon = 0;

  MORAINE_SHARED StreamWeights operator()(const float* logits) const {
    StreamWeights weights;
    MORAINE_UNROLL
    for (int i = 0; i < kMixedStreams; ++i) {
      weights.next_read[i] = quant::sigmoid(logits[i]) + epsilon;
      weights.write[i] = 2 * quant::sigmoid(logits[kMixedStreams + i]);
      softmax(logits + (2 + i) * kMixedStreams, weights.mix[i]);
    }
    // Sinkhorn's iteration, towards rows and columns that all add up to 1.
    for (int done = 0; done < iterations; ++done) {
      if (done > 0) balance([&](int line, int i) -> float& { return weights.mix[line][i]; });
      balance([&](int line, int i) -> float& { return weights.mix[i][line]; });
    }
    return weights;
  }

 private:
  MORAINE_SHARED void softmax(const float* logits, float* shares) const {
    const float largest = fmaxf(fmaxf(logits[0], logits[1]), fmaxf(logits[2], logits[3]));
    float total = 0;
    MORAINE_UNROLL
    for (int i = 0; i < kMixedStreams; ++i) total += shares[i] = quant::exp(logits[i] - largest);
    MORAINE_UNROLL
    for (int i = 0; i < kMixedStreams; ++i) shares[i] = shares[i] / total + epsilon;
  }

  template <class At>
  MORAINE_SHARED void balance(At at) const {
    MORAINE_UNROLL
    for (int line = 0; line < kMixedStreams; ++line) {
      const float inverse = 1.0F / (at(line, 0) + at(line, 1) + (at(line, 2) + at(line, 3)) + epsilon);
      MORAINE_UNROLL
      for (int i = 0; i < kMixedStreams; ++i) at(line, i) *= inverse;
    }
  }
};

/// Works out a block's own weights.
struct WeighStreams {
  Rows streams;
  int width;  ///< Of one.
  float epsilon;
  StreamWeigher weigher;
  Rows products;  ///< `kStreamWeights` for each of the slices of a row. The last slice holds no stream.
  StreamWeights* weights;
  bool reads_by_own = false;  ///< Whether `next_read` is for this very block, and so goes to the row at once.

  Items items() const { return {streams.count, 1, width}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int /*part*/) const {
    const float inverse = inverse_rms_of(team, streams.row(row), kMixedStreams * width, epsilon);
    float* logits = products.row(row);
    team.each(kStreamWeights, [&](int i) {
      float sum = 0;
      for (int first = 0; first < products.width - kStreamWeights; first += kStreamWeights) sum += logits[first + i];
      logits[i] = sum * inverse * weigher.scales[i] + weigher.biases[i];
    });
    team.sync();
    team.each(1, [&](int) { weights[row] = weigher(logits); });
    if (!reads_by_own) return;
    team.sync();
    team.each(kMixedStreams, [&](int i) { streams.row(row)[kMixedStreams * width + i] = weights[row].next_read[i]; });
  }
};

/// Mixes the streams, and adds a block's result to them.
struct MixStreams {
  Rows result;
  const StreamWeights* weights;
  Rows streams;

  Items items() const { return Strip::items(result.count, result.width); }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int part) const {
    const int width = result.width;
    const Strip strip(part, width);
    const StreamWeights own = weights[row];
    const float* added = result.row(row) + strip.first;
    float* values = streams.row(row) + strip.first;
    team.each(strip.count, [&](int i) {
      const float first = values[i], second = values[width + i];
      const float third = values[2 * width + i], fourth = values[3 * width + i];
      const float value = added[i];
      MORAINE_UNROLL
      for (int to = 0; to < kMixedStreams; ++to) {
        values[to * width + i] = own.write[to] * value + own.mix[0][to] * first + own.mix[1][to] * second +
                                 own.mix[2][to] * third + own.mix[3][to] * fourth;
      }
    });
    if (part == 0)
      team.each(kMixedStreams, [&](int i) { values[kMixedStreams * width + i] = weights[row].next_read[i]; });
  }
};

/// Writes the mean of the streams to the columns of an operand from `first` on.
struct AverageStreams {
  Rows streams;
  int width;  ///< Of one.
  Operand out;
  int first;

  Items items() const { return Strip::items(streams.count, width); }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int part) const {
    const Strip strip(part, width);
    const float* values = streams.row(row) + strip.first;
    team.write(out, row, first + strip.first, strip.count, [&](int i) {
      return (values[i] + values[width + i] + values[2 * width + i] + values[3 * width + i]) / kMixedStreams;
    });
  }
};

/// Adds a remembered value to each stream as far as the stream agrees with its key.
struct AdmitEngram {
  Batch batch;  ///< Its rows from images get nothing.
  Rows memory;  ///< A key for each stream, and then the value.
  const float* gate;
  float epsilon;
  Rows streams;

  MORAINE_SHARED int width() const { return memory.width / (kMixedStreams + 1); }

  Items items() const { return {streams.count, kMixedStreams, width()}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int stream) const {
    if (batch.is_prompt && batch.row_meta[row].is_image()) return;
    const int size = width();
    const float* key = memory.row(row) + stream * size;
    const float* value = memory.row(row) + kMixedStreams * size;
    float* query = streams.row(row) + stream * size;
    const float product = team.sum(size, [&](int i) { return query[i] * key[i] * gate[stream * size + i]; });
    const float scale = inverse_rms_of(team, key, size, epsilon) * inverse_rms_of(team, query, size, epsilon);
    const float admitted = admission(product * scale / sqrtf(static_cast<float>(size)));
    team.each(size, [&](int i) { query[i] += admitted * value[i]; });
  }
};

}  // namespace moraine::compute
