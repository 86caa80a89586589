#pragma once

// The integer products of 16 inputs with a vector of rows, on Intel's matrix units (AMX). A ready group's codes already
// lie as those want them. Every group's products must come back to be scaled, which costs more than making them.

#include <cstdint>
#include <cstring>

#include "compute/cpu/kernels/segments.h"

namespace moraine::compute::cpu {

inline constexpr int kTileInputs = 16;

/// Holds the thread's tile registers. A pair each takes products, inputs and weights, so two groups can be under way.
template <class Simd>
class Tiles {
 public:
  using Products = typename Simd::Words[kTileInputs];

  Tiles() {
    struct alignas(64) Shapes {
      uint8_t palette = 1;
      uint8_t reserved[15] = {};
      uint16_t row_bytes[16] = {kVectorBytes,        kVectorBytes, quant::kGroupValues,
                                quant::kGroupValues, kVectorBytes, kVectorBytes};
      uint8_t rows[16] = {kTileInputs, kTileInputs, kTileInputs, kTileInputs, quant::kGroupWords, quant::kGroupWords};
    };
    static constexpr Shapes kShapes;
    asm volatile("ldtilecfg %0" ::"m"(kShapes));
  }
  Tiles(const Tiles&) = delete;
  Tiles& operator=(const Tiles&) = delete;
  ~Tiles() { asm volatile("tilerelease"); }

  /// Starts on signed inputs, `stride` bytes apart, times unsigned weights.
  template <int kPair>
  static void multiply(const int8_t* inputs, size_t stride, const ReadyGroup<Simd>& weights) {
    asm volatile(
        "tilezero %%tmm%c0\n"
        "tileloadd (%3,%4), %%tmm%c1\n"
        "tileloadd (%5,%6), %%tmm%c2\n"
        "tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kPair),
        "i"(2 + kPair), "i"(4 + kPair), "r"(inputs), "r"(stride), "r"(weights.codes), "r"(size_t{kVectorBytes})
        : "memory");
  }

  template <int kPair>
  static void store(Products& to) {
    asm volatile("tilestored %%tmm%c1, (%2,%3)" : "=m"(to) : "i"(kPair), "r"(to), "r"(size_t{kVectorBytes}));
  }

 private:
  static constexpr int kVectorBytes = sizeof(typename Simd::Words);
};

/// One whole segment of 16 inputs.
struct alignas(64) InputSegments {
  int8_t codes[kTileInputs][quant::kSegmentGroups * quant::kGroupValues];
  quant::GroupScale scales[kTileInputs][quant::kSegmentGroups];
};

/// Adds a whole segment of one vector of rows, whose groups are every second of `weights`.
template <class Simd, class Sums>
void add_by_tiles(const ReadyGroup<Simd>* weights, int bias, const InputSegments& inputs,
                  typename Simd::Floats (&sums)[kTileInputs], Prefetcher& ahead) {
  typename Tiles<Simd>::Products products[quant::kSegmentGroups];
  const auto start = [&]<int kPair>(int group) {
    Tiles<Simd>::template multiply<kPair>(inputs.codes[0] + group * quant::kGroupValues, sizeof(inputs.codes[0]),
                                          weights[2 * group]);
  };
  for (int group = 0; group < quant::kSegmentGroups; group += 2) {
    start.template operator()<0>(group);
    start.template operator()<1>(group + 1);
    Tiles<Simd>::template store<0>(products[group]);
    Tiles<Simd>::template store<1>(products[group + 1]);
  }
  for (int group = 0; group < quant::kSegmentGroups; ++group) {
    ahead.advance<kTileInputs / 2>();  // The other vector of rows takes as many steps.
    MORAINE_UNROLL
    for (int i = 0; i < kTileInputs; ++i)
      sums[i] = Sums::add_product(weights[2 * group], bias, products[group][i], inputs.scales[i][group], sums[i]);
  }
}

/// As `add_segment`, which takes the inputs that fill no tile, and a row's last segment if it is short.
template <class Simd, class Sums>
[[gnu::flatten]] void add_segment_by_tiles(const ReadyGroup<Simd>* weights, int bias, int first_group, int groups,
                                           const Product& product, int first_row, Prefetcher ahead) {
  Product rest = product;
  for (; groups == quant::kSegmentGroups && rest.count >= kTileInputs; rest.count -= kTileInputs) {
    InputSegments inputs;
    for (int i = 0; i < kTileInputs; ++i) {
      std::memcpy(inputs.codes[i], rest.inputs[i].codes + ptrdiff_t{first_group} * quant::kGroupValues,
                  sizeof(inputs.codes[i]));
      std::memcpy(inputs.scales[i], rest.inputs[i].scales + first_group, sizeof(inputs.scales[i]));
    }
    for (int vector = 0; vector < 2; ++vector) {
      typename Simd::Floats sums[kTileInputs] = {};
      add_by_tiles<Simd, Sums>(weights + vector, bias, inputs, sums, ahead);
      MORAINE_UNROLL
      for (int i = 0; i < kTileInputs; ++i)
        add_to_total<Simd>(rest.sums + i * rest.sums_stride + first_row + vector * Simd::kLanes, first_group, sums[i]);
    }
    rest.inputs += kTileInputs;
    rest.sums += kTileInputs * rest.sums_stride;
  }
  add_segment<Simd, Sums>(weights, bias, first_group, groups, rest, first_row, ahead);
}

}  // namespace moraine::compute::cpu
