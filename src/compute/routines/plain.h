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

/// Adds the RMS norm of each row to the residual.
struct AddNormalised {
  Rows in;
  const float* weight;
  float epsilon;
  Rows residual;

  Items items() const { return {in.count, 1, in.width}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int /*part*/) const {
    const float* from = in.row(row);
    float* to = residual.row(row);
    const float inverse = inverse_rms_of(team, from, in.width, epsilon);
    team.fill(to, in.width, [&](int i) { return fmaf(from[i] * inverse, weight[i], to[i]); });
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
