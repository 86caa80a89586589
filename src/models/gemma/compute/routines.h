#pragma once

#include "compute/routines/routine_list.h"
#include "compute/routines/team.h"
#include "compute/tensors.h"

namespace moraine::compute::gemma {

/// out = GELU(gates) * the columns of `values` from `first` on.
struct GateColumns {
  static constexpr bool kPrecedesProducts = true;

  Rows gates;
  Rows values;
  int first;
  Operand out;

  Items items() const { return {gates.count, 1, gates.width}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int /*part*/) const {
    team.write(out, row, 0, gates.width,
               [&](int i) { return activation.hard(gates.row(row)[i], values.row(row)[first + i]); });
  }

  quant::Activation activation = quant::Activation::geglu();
};

using Routines = RoutineList<GateColumns>;

}  // namespace moraine::compute::gemma
