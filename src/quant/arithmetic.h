#pragma once

// The one definition of a matrix product and of an expert. Every kernel, on every processor, gives exactly these bits,
// which is why the logits do not depend on where an expert ran. `Device::run_prefill` has the one exception.
//
// A row of quantised weights times a row of activations:
//   1. Both are cut into groups of 32 values. A group of activations is rounded to 8 bits with one scale.
//   2. A group's `term` comes from exact integer sums.
//   3. A segment is 8 groups, or what is left at the end of the row. From zero and in order:
//      segment = fma(term, the activations' scale, segment).
//   4. From zero and in order: total += segment.
//
// A row of F32, F16 or BF16 weights keeps float activations:
//   1. There are 32 partial sums. From zero and in order: sum[k % 32] = fma(weight[k], activation[k], sum[k % 32]).
//   2. For step = 16, 8, 4, 2, 1 and i < step: sum[i] += sum[i + step]. The result is sum[0].
//
// Either result is then multiplied by the matrix's scale, which is 1 unless the file gives one.
//
// An expert is down(activation(gate(x), up(x))), where the hidden row is rounded like any other row of activations. Any
// biases are added to the scaled products, before the activation.

#include <cmath>
#include <cstdint>

#include "base/portable.h"

namespace moraine::quant {

inline constexpr int kGroupValues = 32;
inline constexpr int kGroupWords = kGroupValues / 4;
inline constexpr int kSegmentGroups = 8;
inline constexpr int kFloatSums = 32;

/// 32 weights, unpacked. With h = i / 16, weight i is
///   scale * factors[h] * code[i] + offset * offset_factors[h].
/// Only formats with `kHasFactors` have factors other than 1, and only those with `kHasOffset` an offset. Those with
/// `kHasTwoScales` have neither, and use `high_scale` where h is 1.
struct Group {
  uint32_t codes[kGroupWords];  ///< Signed bytes, in order.
  float scale;                  ///< Has at most 22 significant bits.
  float high_scale = 0;
  float offset = 0;
  int factors[2] = {1, 1};
  int offset_factors[2] = {1, 1};
};

/// What goes with 32 activations that were rounded to signed bytes.
struct alignas(8) GroupScale {
  float scale;
  int16_t sums[2];  ///< Of each half's codes.
};

/// A group's share of a product before the activations' scale, from the integer products of its two halves.
template <class Format>
MORAINE_SHARED float term(const Group& weights, int low, int high, const GroupScale& input) {
  if constexpr (Format::kHasTwoScales)
    return fmaf(weights.scale, static_cast<float>(low), weights.high_scale * static_cast<float>(high));
  const int product = Format::kHasFactors ? weights.factors[0] * low + weights.factors[1] * high : low + high;
  const float scaled = weights.scale * static_cast<float>(product);
  if constexpr (Format::kHasOffset) {
    const int sum = weights.offset_factors[0] * input.sums[0] + weights.offset_factors[1] * input.sums[1];
    return fmaf(weights.offset, static_cast<float>(sum), scaled);
  } else {
    return scaled;
  }
}

/// Orders magnitudes as integers. A NaN is then the largest, reaches the group's scale and is never rounded away.
MORAINE_SHARED uint32_t magnitude_bits(float value) { return same_bits<uint32_t>(value) & 0x7fffffffU; }

/// Orders values as integers, with -0 below 0 and a NaN at the end that its sign names.
MORAINE_SHARED uint32_t ordered_bits(float value) {
  const auto bits = same_bits<uint32_t>(value);
  return bits >> 31 != 0 ? ~bits : bits | 1U << 31;
}

/// Rounds a group of activations, given the largest `magnitude_bits` among them.
struct Rounding {
  float scale;
  float inverse;  ///< Zero when the group is all but zero, or not finite.

  MORAINE_SHARED explicit Rounding(uint32_t largest_bits) {
    const auto largest = same_bits<float>(largest_bits);
    scale = largest / 127.0F;
    inverse = largest >= 1e-30F ? 127.0F / largest : 0.0F;
  }

  MORAINE_SHARED int code(float value) const { return inverse == 0 ? 0 : static_cast<int>(rintf(value * inverse)); }
};

/// The constants of `exp`, for its vector forms.
struct Exp {
  static constexpr float kLimit = 87.0F;
  static constexpr float kLog2E = 1.44269504F;
  static constexpr float kLn2High = 0.693359375F;
  static constexpr float kLn2Low = -2.12194440e-4F;
  static constexpr float kRound = 12582912.0F;  ///< Adding it leaves the nearest integer in the low bits.
  static constexpr float kTaylor6 = 1.0F / 720, kTaylor5 = 1.0F / 120, kTaylor4 = 1.0F / 24, kTaylor3 = 1.0F / 6;
};

/// e^x within 3e-7, with x held to [-87, 87]. The libraries' versions differ between processors.
MORAINE_SHARED float exp(float x) {
  x = x < -Exp::kLimit ? -Exp::kLimit : x;
  x = x > Exp::kLimit ? Exp::kLimit : x;
  const float shifted = fmaf(x, Exp::kLog2E, Exp::kRound);
  const float power = shifted - Exp::kRound;
  const float rest = fmaf(power, -Exp::kLn2Low, fmaf(power, -Exp::kLn2High, x));
  float series = fmaf(Exp::kTaylor6, rest, Exp::kTaylor5);
  series = fmaf(series, rest, Exp::kTaylor4);
  series = fmaf(series, rest, Exp::kTaylor3);
  series = fmaf(series, rest, 0.5F);
  series = fmaf(series, rest, 1.0F);
  series = fmaf(series, rest, 1.0F);
  return series * same_bits<float>((same_bits<uint32_t>(shifted) + 127U) << 23);
}

MORAINE_SHARED float sigmoid(float x) { return 1.0F / (1.0F + exp(-x)); }
MORAINE_SHARED float silu(float x) { return x / (1.0F + exp(-x)); }
MORAINE_SHARED float tanh(float x) { return 2 * sigmoid(2 * x) - 1; }
MORAINE_SHARED float soft_cap(float x, float limit) { return limit * tanh(x / limit); }

/// What a gated feed-forward network makes of its gate's and its up matrix's products:
///   gate * sigmoid(gate * (slope + cubic * gate^2)) * (up + shift).
/// The defaults give SwiGLU. A NaN stays one.
struct Activation {
  float slope = 1;
  float cubic = 0;
  float shift = -0.0F;          ///< Adding it changes nothing, not even the sign of a zero.
  float gate_limit = INFINITY;  ///< From above.
  float up_limit = INFINITY;    ///< From both sides.
  bool is_soft = false;         ///< The limits are soft caps, and the sigmoid takes the gate as it was.

  /// With GELU in its tanh form.
  static constexpr Activation geglu() { return {.slope = 1.59576912F, .cubic = 1.59576912F * 0.044715F}; }
  static constexpr Activation limited(float limit) { return {.gate_limit = limit, .up_limit = limit}; }

  MORAINE_SHARED float hard(float gate, float up) const {
    gate = gate > gate_limit ? gate_limit : gate;
    up = up < -up_limit ? -up_limit : up;
    up = up > up_limit ? up_limit : up;
    return gate / (1.0F + exp(-gate * fmaf(cubic * gate, gate, slope))) * (up + shift);
  }
  MORAINE_SHARED float soft(float gate, float up) const {
    return soft_cap(gate, gate_limit) * sigmoid(gate) * soft_cap(up, up_limit);
  }
  MORAINE_SHARED float operator()(float gate, float up) const { return is_soft ? soft(gate, up) : hard(gate, up); }
};

}  // namespace moraine::quant
