#pragma once

// The routines of a vision transformer. Its rows are the patches of one image, in any order.

#include <cstdint>

#include "compute/operation_cost.h"
#include "compute/routines/routine_list.h"
#include "compute/routines/team.h"
#include "compute/scratch.h"

namespace moraine::compute {

/// Where a patch lies in its image, counted in patches.
struct PatchCell {
  int row;
  int column;
};

/// Makes each row of a patch's pixels, ordered by channel, row and column. Zeros fill the rest of the row.
struct CutPatches {
  static constexpr int kChannels = 3;
  static constexpr int kLevels = 256;

  const uint8_t* rgb;
  int picture_width;
  int size;             ///< Of a patch's side.
  const float* levels;  ///< [kChannels][kLevels]: what each byte becomes.
  const PatchCell* cells;
  Operand out;

  Items items() const { return {out.count(), 1, out.width()}; }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int /*part*/) const {
    const PatchCell cell = cells[row];
    const uint8_t* corner = rgb + (static_cast<size_t>(cell.row) * picture_width + cell.column) * size * kChannels;
    team.write(out, row, 0, out.width(), [&](int i) {
      const int channel = i / (size * size);
      if (channel >= kChannels) return 0.0F;
      return levels[channel * kLevels + corner[(i / size % size * picture_width + i % size) * kChannels + channel]];
    });
  }
};

/// A bilinear sample of a table's rows.
struct TableSample {
  static constexpr int kTaps = 4;

  int rows[kTaps];
  float weights[kTaps];
};

/// Adds to each row its sample of a table of learned positions.
struct AddPositions {
  Rows rows;
  const float* table;
  const TableSample* samples;

  Items items() const { return Strip::items(rows.count, rows.width); }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int part) const {
    const Strip strip(part, rows.width);
    float* values = rows.row(row) + strip.first;
    for (int tap = 0; tap < TableSample::kTaps; ++tap) {
      const float* from = table + static_cast<size_t>(samples[row].rows[tap]) * rows.width + strip.first;
      const float weight = samples[row].weights[tap];
      team.each(strip.count, [&](int i) { values[i] = fmaf(weight, from[i], values[i]); });
    }
  }
};

/// The arithmetic that is the same on every processor.
struct ExactMath {
  MORAINE_SHARED static float exp(float x) { return quant::exp(x); }
  MORAINE_SHARED static float inverse(float x) { return 1 / x; }
};

/// GELU within 3e-7, by formula 7.1.26 of Abramowitz and Stegun for the error function.
template <class Math = ExactMath>
MORAINE_ROUTINE float gelu(float x) {
  const float t = Math::inverse(fmaf(0.231641888F, fabsf(x), 1));
  float series = fmaf(1.061405429F, t, -1.453152027F);
  series = fmaf(series, t, 1.421413741F);
  series = fmaf(series, t, -0.284496736F);
  series = fmaf(series, t, 0.254829592F);
  const float tail = 0.5F * series * t * Math::exp(-0.5F * x * x);
  return x * (x < 0 ? tail : 1 - tail);
}

template <class Math = ExactMath>
MORAINE_ROUTINE float gelu_by_tanh(float x) {
  return x * Math::inverse(1 + Math::exp(-1.59576912F * x * fmaf(0.044715F * x, x, 1)));
}

/// x = GELU(x + bias).
struct Gelu {
  Operand operand;
  const float* bias;
  bool by_tanh;  ///< Whether it has the tanh form.

  Items items() const { return Strip::items(operand.count(), operand.width()); }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int part) const {
    const Strip strip(part, operand.width());
    const float* values = operand.values.row(row) + strip.first;
    const float* biases = bias + strip.first;
    if (!by_tanh)
      return team.write(operand, row, strip.first, strip.count, [&](int i) { return gelu(values[i] + biases[i]); });
    team.write(operand, row, strip.first, strip.count, [&](int i) { return gelu_by_tanh(values[i] + biases[i]); });
  }
};

struct Turn {
  float cosine;
  float sine;
};

/// RoPE along two axes: the first half of a head's pairs turns with a patch's row, and the second with its column.
struct AxialRope {
  const Turn* turns = nullptr;  ///< [row or column][a quarter of the head size]. Null turns nothing.
  bool columns_first = false;
  bool adjacent_pairs = false;  ///< As in `Attention`.
};

/// Rows of queries, keys and values, side by side, as their projections leave them.
struct PatchHeads {
  Rows qkv;
  int heads;
  int size;
  const float* bias;
  AxialRope rope;
  const PatchCell* cells;

  /// Values `pair` and its partner, with their biases and turned. `head` counts on through the keys and the values.
  struct Pair {
    int first, second;  ///< Their places in the head.
    float x, y;
  };
  MORAINE_SHARED Pair pair_of(int row, int head, int pair) const {
    const int first = rope.adjacent_pairs ? 2 * pair : pair;
    const int second = first + (rope.adjacent_pairs ? 1 : size / 2);
    const float* values = qkv.row(row) + head * size;
    const float x = values[first] + bias[head * size + first];
    const float y = values[second] + bias[head * size + second];
    if (rope.turns == nullptr || head >= 2 * heads) return {first, second, x, y};
    const int quarter = size / 4;
    const bool is_early = pair < quarter;
    const int position = is_early == rope.columns_first ? cells[row].column : cells[row].row;
    const Turn turn = rope.turns[position * quarter + (is_early ? pair : pair - quarter)];
    return {first, second, x * turn.cosine - y * turn.sine, y * turn.cosine + x * turn.sine};
  }
};

/// Runs of consecutive rows.
struct PatchWindows {
  const int* bounds;  ///< Where each starts, and then where the last ends.
  int count;
  int longest;
};

/// Softmax attention without a causal mask, within each window. A GPU rounds the heads to 16 bits.
struct AttendPatches {
  static constexpr int kMaxHeadSize = 96;

  PatchHeads in;
  PatchWindows windows;
  Rows out;

  OperationCost cost() const { return {Part::kAttention}; }
  void run(cpu::Context& context) const;
  void launch(const gpu::runtime::Queue& queue, Scratch& scratch) const;
};

/// Joins `places` rows into one.
struct MergePatches {
  Rows in;
  const int* sources;  ///< [merged row][place]: a row of `in`, or -1 for zeros.
  int places;
  bool channels_outermost;  ///< Otherwise the rows lie one after another.
  Operand out;

  Items items() const { return Strip::items(out.count(), out.width()); }
  template <class Team>
  MORAINE_ROUTINE void operator()(Team& team, int row, int part) const {
    const Strip strip(part, out.width());
    team.write(out, row, strip.first, strip.count, [&](int i) {
      const int column = strip.first + i;
      const int source = sources[row * places + (channels_outermost ? column % places : column / in.width)];
      return source < 0 ? 0.0F : in.row(source)[channels_outermost ? column / places : column % in.width];
    });
  }
};

}  // namespace moraine::compute
