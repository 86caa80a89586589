#pragma once

// Routines that belong to no one kind of model.

#include "compute/operations.h"
#include "compute/routines/team.h"
#include "quant/decode.h"

namespace moraine::compute {

/// Copies a range of a prompt's recurrent state to the same offset in `to`. Both numbers are multiples of 4.
struct CopyState {
  Batch batch;
  size_t offset;
  size_t bytes;
  std::byte* to;

  MORAINE_SHARED int words() const { return static_cast<int>(bytes / sizeof(uint32_t)); }

  Items items() const { return {ceil_div(words(), Strip::kColumns), 1, Strip::kColumns}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int index, int /*part*/) const {
    const Strip strip(index, words());
    const uint32_t* from =
        reinterpret_cast<const uint32_t*>(as_global(batch.row_meta[0].recurrent) + offset) + strip.first;
    uint32_t* copy = reinterpret_cast<uint32_t*>(to + offset) + strip.first;
    team.each(strip.count, [&](int i) { copy[i] = from[i]; });
  }
};

/// Quantises an operand's floats to its 8-bit codes and scales.
struct Round {
  static constexpr bool kPrecedesProducts = true;

  Operand operand;

  Items items() const { return Strip::items(operand.count(), operand.width()); }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int part) const {
    const Strip strip(part, operand.width());
    const float* values = operand.values.row(row) + strip.first;
    team.write(operand, row, strip.first, strip.count, [&](int i) { return values[i]; });
  }
};

/// Makes an operand of rows as a file stores them, times `scale`.
struct DecodeRows {
  static constexpr bool kPrecedesProducts = true;

  quant::Type type;
  Rows stored;  ///< Each begins with a row's bytes.
  float scale;
  Operand out;

  Items items() const { return {out.count(), 1, out.width()}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int /*part*/) const {
    const auto* bytes = reinterpret_cast<const std::byte*>(stored.row(row));
    float* values = out.values.row(row);
    team.each(ceil_div(out.width(), quant::kGroupValues), [&](int group) {
      const int first = group * quant::kGroupValues, end = first + quant::kGroupValues;
      quant::decode_range(type, bytes, first, end < out.width() ? end : out.width(), values);
    });
    team.sync();
    team.write(out, row, 0, out.width(), [&](int i) { return values[i] * scale; });
  }
};

/// sum = scale * (earlier + the RMS norm of `in`). With `next_weight`, `next` becomes the RMS norm of that sum.
/// Each device adds that part itself, with the bits of its `Device::normalise`, so a stage may begin between the two.
struct AddNormalised {
  Rows in;
  const float* weight;
  float epsilon;
  Rows earlier;
  Rows sum;  ///< Must not overlap `earlier`.
  const float* next_weight = nullptr;
  float next_epsilon = 0;
  Operand next{};
  float scale = 1;

  Items items() const { return {in.count, 1, in.width}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int /*part*/) const {
    const float* from = in.row(row);
    const float* base = earlier.row(row);
    float* to = sum.row(row);
    const float inverse = inverse_rms_of(team, from, in.width, epsilon);
    team.fill(to, in.width, [&](int i) { return scale * fmaf(from[i] * inverse, weight[i], base[i]); });
  }
};

/// Adds the same vector to every row.
struct AddBias {
  Rows rows;
  const float* bias;

  Items items() const { return Strip::items(rows.count, rows.width); }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int part) const {
    const Strip strip(part, rows.width);
    float* values = rows.row(row) + strip.first;
    team.each(strip.count, [&](int i) { values[i] += bias[strip.first + i]; });
  }
};

/// Adds to each row its experts' biases, [experts][width], weighted as their outputs are.
struct AddExpertBiases {
  Rows rows;
  SelectedExperts selected;
  const float* biases;

  Items items() const { return Strip::items(rows.count, rows.width); }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int part) const {
    const Strip strip(part, rows.width);
    float* values = rows.row(row) + strip.first;
    for (int choice = row * selected.used; choice < (row + 1) * selected.used; ++choice) {
      const float* bias = biases + selected.experts[choice] * rows.width + strip.first;
      const float weight = selected.weights[choice];
      team.each(strip.count, [&](int i) { values[i] = fmaf(weight, bias[i], values[i]); });
    }
  }
};

/// LayerNorm of the first values of each row.
struct NormaliseLayer {
  Rows in;
  const float* weight;
  const float* bias;
  float epsilon;
  Operand out;  ///< May be `in`.
  int size = in.width;

  Items items() const { return {in.count, 1, size}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int /*part*/) const {
    const float* from = in.row(row);
    const float mean = team.sum(size, [&](int i) { return from[i]; }) / static_cast<float>(size);
    const float inverse = inverse_rms(team, size, epsilon, [&](int i) { return from[i] - mean; });
    team.write(out, row, 0, size, [&](int i) { return fmaf((from[i] - mean) * inverse, weight[i], bias[i]); });
  }
};

/// Gives some columns of each row a logit so low that their tokens are never sampled.
struct Ban {
  Rows logits;
  const int* tokens;
  int count;

  Items items() const { return {logits.count, 1, count}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int /*part*/) const {
    team.each(count, [&](int i) { logits.row(row)[tokens[i]] = -1e4F; });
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
    team.each(strip.count, [&](int i) { values[i] = quant::soft_cap(values[i], limit); });
  }
};

}  // namespace moraine::compute
