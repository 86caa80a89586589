#include "quant/formats.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "quant/random_weights.h"

namespace moraine::quant {
namespace {

TEST(Formats, EveryQuantisedTypeHasADescriptionOfItsSize) {
  for (const TypeInfo& type : types()) {
    bool is_described = false;
    dispatch(type.type, [&]<class Format>(Format) {
      is_described = Format::kType == type.type && Format::kBlockValues == type.block_values &&
                     Format::kBlockBytes == type.block_bytes;
    });
    EXPECT_EQ(is_described, !is_float(type.type)) << type.name;
  }
}

// The AVX2 kernels rely on the range to keep 16-bit sums from overflowing.
TEST(Formats, CodesSpanExactlyTheStatedRange) {
  constexpr int kBlocks = 200;
  for (const TypeInfo& type : types()) {
    if (is_float(type.type)) continue;
    const auto weights = random_weights(type.type, type.block_values, kBlocks, 1);
    std::pair<int, int> stated;
    Group (*unpack)(const std::byte*, int) = nullptr;
    dispatch(type.type, [&]<class Format>(Format) {
      stated = {Format::kLeastCode, Format::kMostCode};
      unpack = Format::unpack;
    });
    std::pair<int, int> found{127, -128};
    for (int block = 0; block < kBlocks; ++block) {
      const Group group = unpack(&weights[block * type.block_bytes], block % (type.block_values / kGroupValues));
      for (const int8_t code : same_bits<std::array<int8_t, kGroupValues>>(group.codes)) {
        found = {std::min<int>(found.first, code), std::max<int>(found.second, code)};
      }
    }
    EXPECT_EQ(found, stated) << type.name;
  }
}

TEST(Formats, RandomWeightsAreFiniteAndWellScaled) {
  constexpr int kIn = 512, kOut = 32;
  for (const TypeInfo& type : types()) {
    std::vector<float> values(kIn * kOut);
    decode(type.type, random_weights(type.type, kIn, kOut, 2).data(), values);
    double squares = 0;
    for (const float value : values) squares += value * value;
    EXPECT_NEAR(std::sqrt(squares / kOut), 1.2, 0.8) << type.name;
  }
}

TEST(Formats, RandomTableRowsAreFiniteAndWellScaled) {
  std::vector<float> values(4096);
  decode(Type::MXFP8, random_weights(Type::MXFP8, 256, 16, 2).data(), values);
  double squares = 0;
  for (const float value : values) squares += value * value;
  EXPECT_NEAR(std::sqrt(squares / 16), 1.2, 0.8);
}

TEST(Encode, KeepsABrokenValueVisible) {
  for (const Type type : {Type::F16, Type::BF16, Type::Q8_0, Type::Q4_0}) {
    std::vector<float> values(kGroupValues, 1);
    values[5] = std::numeric_limits<float>::quiet_NaN();
    std::vector<std::byte> bytes(size_of(type, values.size()));
    encode(type, values, bytes.data());
    decode(type, bytes.data(), values);
    EXPECT_TRUE(std::isnan(values[5])) << info(type).name;
  }
}

TEST(Encode, RefusesATypeThatItCannotWrite) { EXPECT_THROW(encode(Type::Q4_K, {}, nullptr), Error); }

}  // namespace
}  // namespace moraine::quant
