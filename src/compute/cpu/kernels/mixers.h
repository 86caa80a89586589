#pragma once

// The inner loops of attention and of the delta net. Lanes are columns, which never meet, so the width of a vector
// does not change a result.

#include "compute/cpu/kernels/kernels.h"
#include "compute/cpu/kernels/simd.h"

namespace moraine::compute::cpu {

template <class Simd, quant::Type kType, int kVectors, int kHeads>
void add_value_strip(const ValueSum& work, int first_head, int first_column) {
  const auto sum_at = [&](int head, int vector) {
    return work.sums + (first_head + head) * work.head_size + first_column + vector * Simd::kLanes;
  };
  typename Simd::Floats sums[kHeads][kVectors];
  MORAINE_UNROLL
  for (int i = 0; i < kHeads * kVectors; ++i)
    sums[i / kVectors][i % kVectors] = Simd::load(sum_at(i / kVectors, i % kVectors));
  for (int token = 0; token < work.tokens; ++token) {
    const std::byte* row = work.values + (token * work.head_size + first_column) * kFloatBytes<kType>;
    MORAINE_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      const auto values = Simd::template load<kType>(row + vector * Simd::kLanes * kFloatBytes<kType>);
      MORAINE_UNROLL
      for (int head = 0; head < kHeads; ++head) {
        const float weight = work.weights[(first_head + head) * work.weights_stride + token];
        sums[head][vector] = Simd::fma(Simd::splat(weight), values, sums[head][vector]);
      }
    }
  }
  MORAINE_UNROLL
  for (int i = 0; i < kHeads * kVectors; ++i)
    Simd::store(sum_at(i / kVectors, i % kVectors), sums[i / kVectors][i % kVectors]);
}

template <class Simd>
void add_values(const ValueSum& work) {
  constexpr int kHeadsAtOnce = 4;
  for_each_strip<Simd, Simd::kAccumulators / kHeadsAtOnce>(work.head_size, [&]<class Lanes, int kVectors>(int column) {
    for_each_batch<kHeadsAtOnce>(0, work.heads, [&]<int kHeads>(int head) {
      if (work.type == KvType::F16) {
        add_value_strip<Lanes, quant::Type::F16, kVectors, kHeads>(work, head, column);
      } else {
        add_value_strip<Lanes, quant::Type::F32, kVectors, kHeads>(work, head, column);
      }
    });
  });
}

/// One row's step on a strip of the state's columns, which lies packed in the buffer:
///   change = strength * (value - decay * state' key),  state = decay * state + key change',  output = state' query.
template <class Simd, int kVectors>
void step_strip(const Recurrence& work, int row, int first_column) {
  using Floats = typename Simd::Floats;
  const int size = work.size;
  const float* key = work.keys + row * size;
  const float* query = work.queries + row * size;
  const auto state = [buffer = work.buffer](int i, int vector) {
    return buffer + (i * kVectors + vector) * Simd::kLanes;
  };

  for (int i = 0; work.channel_decays != nullptr && i < size; ++i) {
    const float factor = work.channel_decays[row * work.output_stride + i];
    MORAINE_UNROLL
    for (int v = 0; v < kVectors; ++v) Simd::store(state(i, v), factor * Simd::load(state(i, v)));
  }

  Floats change[kVectors] = {};
  for (int i = 0; i < size; ++i) {
    MORAINE_UNROLL
    for (int v = 0; v < kVectors; ++v) change[v] = Simd::fma(Simd::splat(key[i]), Simd::load(state(i, v)), change[v]);
  }
  const Floats decay = Simd::splat(work.decays[row]);
  MORAINE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Floats value = Simd::load(work.values + row * size + first_column + v * Simd::kLanes);
    change[v] = work.strengths[row] * (value - decay * change[v]);
  }

  Floats output[kVectors] = {};
  for (int i = 0; i < size; ++i) {
    const Floats key_value = Simd::splat(key[i]);
    const Floats query_value = Simd::splat(query[i]);
    MORAINE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Floats updated = Simd::fma(key_value, change[v], decay * Simd::load(state(i, v)));
      Simd::store(state(i, v), updated);
      output[v] = Simd::fma(query_value, updated, output[v]);
    }
  }
  if (work.outputs == nullptr) return;
  MORAINE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    Simd::store(work.outputs + row * work.output_stride + first_column + v * Simd::kLanes, output[v]);
  }
}

/// A strip goes through all the rows while it is in the first-level cache.
template <class Simd>
void recur(const Recurrence& work) {
  for_each_strip<Simd, 4>(work.size, [&]<class Lanes, int kVectors>(int column) {
    constexpr int kColumns = kVectors * Lanes::kLanes;
    static_assert(kColumns <= Recurrence::kBufferColumns);
    const auto copy_strip = [size = work.size](float* to, int to_stride, const float* from, int from_stride) {
      for (int i = 0; i < size; ++i) {
        MORAINE_UNROLL
        for (int at = 0; at < kColumns; at += Lanes::kLanes) {
          Lanes::store(to + i * to_stride + at, Lanes::load(from + i * from_stride + at));
        }
      }
    };
    copy_strip(work.buffer, kColumns, work.state + column, work.size);
    for (int row = 0; row < work.rows; ++row) {
      step_strip<Lanes, kVectors>(work, row, column);
      if (row + 1 == work.kept) copy_strip(work.state + column, work.size, work.buffer, kColumns);
    }
  });
}

}  // namespace moraine::compute::cpu
