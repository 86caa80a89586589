#pragma once

// The inner loops of the operations. Every instruction set has them all, and all give the same bits.

#include <cstddef>
#include <cstdint>

#include "compute/mixers.h"

namespace moraine::compute::cpu {

/// The rows of weights in one call of `multiply`. As many as a group, so that an expert's hidden values can be rounded
/// by the task that makes them.
inline constexpr int kTileRows = quant::kGroupValues;

/// One row of an operand.
struct Input {
  const float* values;
  const int8_t* codes;
  const quant::GroupScale* scales;
};

/// A tile of weights times some rows.
struct Product {
  Matrix weights;  ///< At most `kTileRows` rows, at any alignment.
  size_t row_bytes;
  int rows_ahead;  ///< How many rows after the tile are worth prefetching.
  const Input* inputs;
  int count;
  float* sums;  ///< Quantised weights need room for `kTileRows` results of each input, even if they have fewer rows.
  int sums_stride;
  const std::byte* next_matrix = nullptr;  ///< Is worth prefetching after those rows.
};

/// Adds one page's values, weighted, to the sums of several heads, token by token.
struct ValueSum {
  const std::byte* values;
  KvType type;
  int tokens;
  int head_size;
  int heads;
  const float* weights;
  int weights_stride;
  float* sums;  ///< [heads][head_size]
};

/// One value head of a delta net over the rows of a run.
struct Recurrence {
  static constexpr int kBufferColumns = 64;

  int size;
  int rows;
  int kept;                              ///< `state` becomes what it is after this many rows.
  float* state;                          ///< [key][value]
  float* buffer;                         ///< [size][kBufferColumns]
  const float *queries, *keys, *values;  ///< [rows][size]
  const float *decays, *strengths;
  const float* channel_decays;  ///< May be null. For each row a factor on each of the state's rows.
  float* outputs;               ///< May be null.
  size_t output_stride;         ///< Of these two.
};

struct Kernels {
  void (*multiply)(const Product& product);
  void (*round)(const float* values, int groups, int8_t* codes, quant::GroupScale* scales);
  /// `to` may be `gate` or `up`.
  void (*activate)(quant::Activation activation, const float* gate, const float* up, int count, float* to);
  /// to = factor * from
  void (*scale)(const float* from, float factor, int count, float* to);
  /// to = fma(factor, from, to)
  void (*add_scaled)(const float* from, float factor, int count, float* to);
  float (*sum_squares)(const float* values, int count);
  /// to = weights * (factor * from)
  void (*weigh)(const float* from, float factor, const float* weights, int count, float* to);
  /// values *= sigmoid(gates)
  void (*gate)(const float* gates, int count, float* values);
  /// Turns scores into exp(scale * score - largest), given room up to a multiple of 32. Returns their sum.
  float (*exponentiate)(float* scores, int count, float scale, float& largest);
  void (*add_values)(const ValueSum& sum);
  /// to = silu(the convolution of `DeltaNet::kTaps` rows, oldest first)
  void (*convolve)(const float* const* rows, const float* taps, int count, float* to);
  void (*recur)(const Recurrence& recurrence);
};

extern const Kernels kScalarKernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kAvxVnniKernels;
extern const Kernels kAvx512Kernels;
extern const Kernels kAvx512VbmiKernels;
extern const Kernels kAmxKernels;

}  // namespace moraine::compute::cpu
