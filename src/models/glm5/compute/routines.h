#pragma once

#include "compute/elementary.h"
#include "compute/routines/ring_buffer.h"
#include "compute/routines/routine_list.h"
#include "compute/selection.h"

namespace moraine::compute::glm5 {

/// Turns a projection into `DeltaNetInput::decays`, in place. With x the value plus its bias, the decay's logarithm is
/// lower_bound * sigmoid(-rate * x), or without a bound rate * softplus(x).
struct MakeDecays {
  Rows rows;
  const float* biases;
  const float* rates;  ///< One for each head, below 0.
  int head_size;
  float lower_bound;  ///< 0 for none.

  Items items() const { return {rows.count, rows.width / head_size, head_size}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int head) const {
    constexpr float kNegligible = -45;  // A smaller factor would fill the state with subnormal numbers.
    float* values = rows.row(row) + head * head_size;
    const float* bias = biases + head * head_size;
    const float rate = rates[head];
    if (lower_bound != 0) {
      return team.each(head_size, [&](int i) {
        values[i] = quant::exp(lower_bound * quant::sigmoid(-rate * (values[i] + bias[i])));
      });
    }
    team.each(head_size, [&](int i) {
      const float x = values[i] + bias[i];
      const float logarithm = rate * (x > 20 ? x : log_one_plus(quant::exp(x)));
      values[i] = logarithm < kNegligible ? 0 : quant::exp(logarithm);
    });
  }
};

/// Stores the RMS norm of each row in the sequence's pages.
struct StoreLatents {
  Batch batch;
  Rows raw;
  const float* norm;
  float epsilon;
  PagedRows pages;

  Items items() const { return {raw.count, 1, raw.width}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int /*part*/) const {
    const float* from = raw.row(row);
    const float inverse = inverse_rms_of(team, from, raw.width, epsilon);
    std::byte* to = pages.row(batch.row_meta[row], batch.row_meta[row].position);
    team.each(raw.width, [&](int i) { pages.store(to, i, from[i] * inverse * norm[i]); });
  }
};

/// A row that completes a pool of positions stores the pool's key. Each of its values is that of the positions' keys,
/// weighted by the softmax of their gates. A step's rows also go on the ring buffer.
struct PoolByGates {
  Batch batch;
  Rows raw;             ///< A key, and then a gate for each of its values.
  const float* places;  ///< [pool][key]: what each place in a pool adds to the gates.
  RingBuffer ring;
  PagedRows keys;

  Items items() const { return {raw.count, 1, raw.width}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int /*part*/) const {
    const RowMeta& meta = batch.row_meta[row];
    if (!batch.is_prompt) team.each(raw.width, [&](int i) { ring.at(meta, meta.position)[i] = raw.row(row)[i]; });
    if ((meta.position + 1) % keys.ratio != 0) return;
    std::byte* to = keys.row(meta, meta.position / keys.ratio);
    team.each(keys.width, [&](int i) {
      const auto member = [&](int place) { return ring.recall(batch, raw, row, keys.ratio - 1 - place); };
      const auto gate = [&](int place) { return member(place)[keys.width + i] + places[place * keys.width + i]; };
      float largest = gate(0), sum = 0, total = 0;
      for (int place = 1; place < keys.ratio; ++place) largest = fmaxf(largest, gate(place));
      for (int place = 0; place < keys.ratio; ++place) {
        const float weight = quant::exp(gate(place) - largest);
        sum = fmaf(weight, member(place)[i], sum);
        total += weight;
      }
      keys.store(to, i, sum / total);
    });
  }
};

using Routines = RoutineList<MakeDecays, StoreLatents, PoolByGates>;

}  // namespace moraine::compute::glm5
