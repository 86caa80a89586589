#pragma once

// Routines that belong to no one kind of model.

#include "compute/routines/team.h"
#include "compute/tensors.h"

namespace moraine::compute {

/// Completes an operand of which only the floats are written.
struct Round {
  Operand operand;

  Items items() const { return Strip::items(operand.count(), operand.width()); }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int part) const {
    const Strip strip(part, operand.width());
    const float* values = operand.values.row(row) + strip.first;
    team.write(operand, row, strip.first, strip.count, [&](int i) { return values[i]; });
  }
};

/// sum = earlier + the RMS norm of `in`. With `next_weight`, `next` becomes the RMS norm of that sum.
struct AddNormalised {
  Rows in;
  const float* weight;
  float epsilon;
  Rows earlier;
  Rows sum;  ///< Lies apart from `earlier`.
  const float* next_weight = nullptr;
  float next_epsilon = 0;
  Operand next{};

  Items items() const { return {in.count, 1, in.width}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int /*part*/) const {
    const float* from = in.row(row);
    const float* base = earlier.row(row);
    float* to = sum.row(row);
    const float inverse = inverse_rms_of(team, from, in.width, epsilon);
    team.fill(to, in.width, [&](int i) { return fmaf(from[i] * inverse, weight[i], base[i]); });
    if (next_weight == nullptr) return;
    const float next_inverse = inverse_rms_of(team, to, in.width, next_epsilon);
    team.write(next, row, 0, in.width, [&](int i) { return to[i] * next_inverse * next_weight[i]; });
  }
};

/// x = limit * tanh(x / limit).
struct Cap {
  Rows rows;
  float limit;

  Items items() const { return Strip::items(rows.count, rows.width); }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int part) const {
    const Strip strip(part, rows.width);
    float* values = rows.row(row) + strip.first;
    team.each(strip.count, [&](int i) { values[i] = limit * (2 * quant::sigmoid(2 * values[i] / limit) - 1); });
  }
};

}  // namespace moraine::compute
