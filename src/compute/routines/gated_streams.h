#pragma once

// A residual of several streams that blocks read and write through gates. A row holds its streams one after another.

#include "compute/routines/team.h"
#include "compute/tensors.h"

namespace moraine::compute {

/// The RMS norm of each stream, with its own part of the weights.
struct NormaliseStreams {
  Rows streams;
  int width;  ///< Of one.
  const float* weight;
  float epsilon;
  Operand out;

  Items items() const { return {streams.count, streams.width / width, width}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int stream) const {
    const int first = stream * width;
    const float* from = streams.row(row) + first;
    const float inverse = inverse_rms_of(team, from, width, epsilon);
    team.write(out, row, first, width, [&](int i) { return from[i] * inverse * weight[first + i]; });
  }
};

/// Completes an operand with the silu of its floats.
struct Silu {
  Operand operand;

  Items items() const { return Strip::items(operand.count(), operand.width()); }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int part) const {
    const Strip strip(part, operand.width());
    const float* values = operand.values.row(row) + strip.first;
    team.write(operand, row, strip.first, strip.count, [&](int i) { return quant::silu(values[i]); });
  }
};

/// The mean over the streams of sigmoid(gate) * value.
struct BlendStreams {
  Rows streams;
  Rows gates;
  Operand out;

  Items items() const { return Strip::items(streams.count, out.width()); }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int part) const {
    const int width = out.width();
    const Strip strip(part, width);
    float* sums = out.values.row(row) + strip.first;
    team.each(strip.count, [&](int i) { sums[i] = 0; });
    for (int first = strip.first; first < streams.width; first += width) {
      const float* values = streams.row(row) + first;
      const float* gate = gates.row(row) + first;
      team.each(strip.count, [&](int i) { sums[i] = fmaf(quant::sigmoid(gate[i]), values[i], sums[i]); });
    }
    const float share = static_cast<float>(width) / static_cast<float>(streams.width);
    team.write(out, row, strip.first, strip.count, [&](int i) { return sums[i] * share; });
  }
};

/// Adds a block's result to each stream, times twice the sigmoid of the stream's strength.
struct WriteStreams {
  Rows result;
  Rows strengths;
  Rows streams;

  Items items() const { return {streams.count, strengths.width, result.width}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int stream) const {
    const float strength = 2 * quant::sigmoid(strengths.row(row)[stream]);
    const float* from = result.row(row);
    float* to = streams.row(row) + stream * result.width;
    team.each(result.width, [&](int i) { to[i] = fmaf(strength, from[i], to[i]); });
  }
};

}  // namespace moraine::compute
