#pragma once

// How a drafter ties each of its drafts to the one before, without leaving the device.

#include "compute/routines/drafting.h"
#include "quant/half.h"

namespace moraine::compute {

/// Looks up a table's row for the column of the highest of some maxima.
struct LookUpBest {
  static constexpr int kFinalists = 32;

  const Maximum* maxima;
  int count;
  Maximum* finalists;  ///< Scratch.
  Matrix table;
  Operand out;  ///< One row.

  static bool can_read(quant::Type type) { return quant::is_float(type) || type == quant::Type::Q8_0; }

  Items items() const { return {1, 1, table.in}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int /*row*/, int /*part*/) const {
    const int left = count < kFinalists ? count : kFinalists;
    team.each(left, [&](int i) { finalists[i] = best_of(maxima, i, count, kFinalists); });
    team.sync();
    const size_t first = static_cast<size_t>(best_of(finalists, 0, left, 1).column) * table.in;
    team.write(out, 0, 0, table.in, [&](int i) { return table.scale * weight(first + i); });
  }

 private:
  MORAINE_SHARED static Maximum best_of(const Maximum* all, int first, int end, int step) {
    int best = first;
    for (int i = first + step; i < end; i += step) best = all[i].value > all[best].value ? i : best;
    return all[best];
  }

  MORAINE_SHARED float weight(size_t index) const {
    if (table.type == quant::Type::F32) return reinterpret_cast<const float*>(table.data)[index];
    const auto* halves = reinterpret_cast<const uint16_t*>(table.data);
    if (table.type == quant::Type::F16) return quant::half_to_float(halves[index]);
    if (table.type == quant::Type::BF16) return quant::bf16_to_float(halves[index]);
    const uint16_t* block = halves + index / quant::kGroupValues * (1 + quant::kGroupValues / 2);
    const int8_t code = reinterpret_cast<const int8_t*>(block + 1)[index % quant::kGroupValues];
    return quant::half_to_float(block[0]) * static_cast<float>(code);
  }
};

}  // namespace moraine::compute
