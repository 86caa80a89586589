#pragma once

// The input and the output of a draft head.

#include "compute/routines/ring_buffer.h"
#include "compute/routines/team.h"

namespace moraine::compute {

/// An MTP head's input. For each row and each residual stream, `out` gets the normalised embedding and then that stream
/// of the previous position's hidden state. The state is normalised over all its streams together.
struct PairWithPast {
  Batch batch;
  Rows embeddings;
  Rows fresh;  ///< The batch's own states.
  RingBuffer states;
  const float* embedding_norm;
  const float* state_norm;
  float epsilon;
  Operand out;

  MORAINE_SHARED int streams() const { return states.width / embeddings.width; }
  Items items() const { return {embeddings.count, streams(), out.width()}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int stream) const {
    const int width = embeddings.width;
    const float* embedding = embeddings.row(row);
    const float* state = states.recall(batch, fresh, row, 1);
    const float of_embedding = inverse_rms_of(team, embedding, width, epsilon);
    const float of_state = state != nullptr ? inverse_rms_of(team, state, states.width, epsilon) : 0;
    team.write(out, row * streams() + stream, 0, 2 * width, [&](int i) {
      if (i < width) return embedding[i] * of_embedding * embedding_norm[i];
      const int column = stream * width + i - width;
      return state != nullptr ? state[column] * of_state * state_norm[column] : 0.0F;
    });
  }
};

/// Copies rows into the columns of an operand from `first` on.
struct Tap {
  Rows rows;
  Operand out;
  int first;

  Items items() const { return Strip::items(rows.count, rows.width); }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int part) const {
    const Strip strip(part, rows.width);
    const float* values = rows.row(row) + strip.first;
    team.write(out, row, first + strip.first, strip.count, [&](int i) { return values[i]; });
  }
};

struct Maximum {
  float value;
  int column;  ///< Always within the row, even for NaN.
};

/// The first stage of an argmax: maximum i is the highest of the columns i, i + count, i + 2 * count and so on.
struct FindMaxima {
  Rows rows;
  int count;  ///< For each row, and no more than its width.
  Maximum* maxima;

  Items items() const { return Strip::items(rows.count, count); }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int part) const {
    const Strip strip(part, count);
    const float* values = rows.row(row);
    team.each(strip.count, [&](int i) {
      Maximum maximum{values[strip.first + i], strip.first + i};
      for (int column = maximum.column + count; column < rows.width; column += count) {
        if (values[column] > maximum.value) maximum = {values[column], column};
      }
      maxima[row * count + strip.first + i] = maximum;
    });
  }
};

}  // namespace moraine::compute
