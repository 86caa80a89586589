#include "standin/rounding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "quant/block_scales.h"
#include "quant/convert.h"

namespace moraine::standin {
namespace {

using quant::Type;

constexpr size_t kValues = 256;
using Values = std::span<const float, kValues>;

/// Of `count` levels that lie `step` apart, the nearest. The level `zero` is 0.
unsigned level(float value, float step, float zero, int count) {
  return static_cast<unsigned>(std::clamp(value / step + (zero + 0.5F), 0.0F, static_cast<float>(count - 1)));
}

void put(std::byte& byte, unsigned bits, size_t shift) { byte |= static_cast<std::byte>(bits << shift); }

/// Eight levels are too few for one step, so each 16 values get their own.
void round_q3_k(Values values, float deviation, std::byte* to) {
  constexpr size_t kLowBits = 32, kScales = 96;
  const float unit = deviation / 28;
  quant::set_block_scales(Type::Q3_K, to, unit, 0);
  for (size_t group = 0; group < 16; ++group) {
    const float extreme = std::ranges::max(values.subspan(16 * group, 16), {}, [](float x) { return std::abs(x); });
    const unsigned scale = level(extreme / -4, unit, 32, 64);
    put(to[kScales + group % 8], scale & 15, 4 * (group / 8));
    put(to[kScales + 8 + group % 4], scale >> 4, 2 * (group / 4));
    const float step = unit * (static_cast<float>(scale) - 32);
    for (size_t i = 16 * group; i < 16 * (group + 1) && step != 0; ++i) {
      const unsigned code = level(values[i], step, 4, 8);
      put(to[kLowBits + 32 * (i / 128) + i % 32], code & 3, 2 * (i % 128 / 32));
      put(to[i % 32], code >> 2, i / 32);
    }
  }
}

template <Type kType>
void round_q4_or_q5_k(Values values, float deviation, std::byte* to) {
  constexpr bool kFine = kType == Type::Q5_K;
  constexpr size_t kScales = 4, kHighBits = 16, kLowBits = kFine ? 48 : 16;
  constexpr int kLevels = kFine ? 32 : 16;
  constexpr float kZero = (kLevels - 1) / 2.0F;
  const float step = deviation * (kFine ? 0.19F : 0.335F);
  quant::set_block_scales(kType, to, step, step * kZero);
  std::fill_n(to + kScales, 8, std::byte{1});
  std::fill_n(to + kScales + 8, 4, std::byte{0x11});
  for (size_t i = 0; i < kValues; ++i) {
    const unsigned code = level(values[i], step, kZero, kLevels);
    put(to[kLowBits + 32 * (i / 64) + i % 32], code & 15, 4 * (i / 32 % 2));
    if (kFine) put(to[kHighBits + i % 32], code >> 4, i / 32);
  }
}

void round_q6_k(Values values, float deviation, std::byte* to) {
  constexpr size_t kHighBits = 128, kScales = 192;
  const float step = deviation / 10;
  quant::set_block_scales(Type::Q6_K, to, step, 0);
  std::fill_n(to + kScales, 16, std::byte{1});
  for (size_t i = 0; i < kValues; ++i) {
    const unsigned code = level(values[i], step, 32, 64);
    const size_t half = i / 128, quarter = i % 128 / 32;
    put(to[64 * half + i % 64], code & 15, 4 * (quarter / 2));
    put(to[kHighBits + 32 * half + i % 32], code >> 4, 2 * quarter);
  }
}

/// For each whole number from -128 on, the nearest code of the IQ4 types.
std::array<uint8_t, 256> nearest_iq4_codes() {
  std::array<std::byte, 18> block{};
  quant::set_block_scales(Type::IQ4_NL, block.data(), 1, 0);
  for (unsigned code = 0; code < 16; ++code) put(block[2 + code], code, 0);
  std::array<float, 32> levels{};
  quant::decode(Type::IQ4_NL, block.data(), levels);
  std::array<uint8_t, 256> codes{};
  for (int i = 0, code = 0; i < 256; ++i) {
    if (code < 15 && static_cast<float>(2 * (i - 128)) > levels[code] + levels[code + 1]) ++code;
    codes[i] = code;
  }
  return codes;
}

void round_iq4_xs(Values values, float deviation, std::byte* to) {
  constexpr size_t kCodes = 8;
  static const std::array<uint8_t, 256> nearest = nearest_iq4_codes();
  const float step = deviation / 45;
  quant::set_block_scales(Type::IQ4_XS, to, step, 0);
  std::fill_n(to + 2, 2, std::byte{0xaa});  // Each group's scale is 33 - 32.
  std::fill_n(to + 4, 4, std::byte{0x11});
  for (size_t i = 0; i < kValues; ++i) {
    put(to[kCodes + 16 * (i / 32) + i % 16], nearest[level(values[i], step, 128, 256)], 4 * (i / 16 % 2));
  }
}

void put_iq3_s_entry(std::byte* block, size_t quartet, unsigned entry) {
  put(block[2 + quartet], entry & 255, 0);
  put(block[66 + quartet / 8], entry >> 8, quartet % 8);
}

/// For each four magnitudes of 1, 3, ... 15, at three bits each, the nearest entry of IQ3_S's codebook.
std::array<uint16_t, 4096> nearest_iq3_s_entries() {
  constexpr unsigned kEntries = 512, kQuartets = kValues / 4;
  std::array<float, 4 * kEntries> book{};
  for (unsigned first = 0; first < kEntries; first += kQuartets) {
    std::array<std::byte, 110> block{};
    quant::set_block_scales(Type::IQ3_S, block.data(), 1, 0);
    for (unsigned i = 0; i < kQuartets; ++i) put_iq3_s_entry(block.data(), i, first + i);
    quant::decode(Type::IQ3_S, block.data(), std::span(book).subspan(4 * first, kValues));
  }
  std::array<uint16_t, 4096> entries{};
  for (unsigned wanted = 0; wanted < entries.size(); ++wanted) {
    float least = INFINITY;
    for (unsigned entry = 0; entry < kEntries; ++entry) {
      float distance = 0;
      for (unsigned i = 0; i < 4; ++i) {
        const float difference = book[4 * entry + i] - static_cast<float>(2 * (wanted >> 3 * i & 7) + 1);
        distance += difference * difference;
      }
      if (distance >= least) continue;
      least = distance;
      entries[wanted] = entry;
    }
  }
  return entries;
}

void round_iq3_s(Values values, float deviation, std::byte* to) {
  constexpr size_t kSigns = 74;
  static const std::array<uint16_t, 4096> nearest = nearest_iq3_s_entries();
  const float unit = deviation / 6;
  quant::set_block_scales(Type::IQ3_S, to, unit, 0);
  for (size_t quartet = 0; quartet < kValues / 4; ++quartet) {
    unsigned wanted = 0;
    for (size_t i = 4 * quartet; i < 4 * (quartet + 1); ++i) {
      wanted |= level(std::abs(values[i]), 2 * unit, -0.5F, 8) << 3 * (i % 4);
      put(to[kSigns + i / 8], values[i] < 0 ? 1 : 0, i % 8);
    }
    put_iq3_s_entry(to, quartet, nearest[wanted]);
  }
}

}  // namespace

void round_to(Type type, std::span<const float> values, float deviation, std::byte* to) {
  const auto each_block = [&](void (*round_block)(Values, float, std::byte*)) {
    std::fill_n(to, quant::size_of(type, values.size()), std::byte{0});
    const size_t bytes = quant::info(type).block_bytes;
    for (size_t block = 0; block < values.size() / kValues; ++block) {
      round_block(values.subspan(block * kValues).first<kValues>(), deviation, to + block * bytes);
    }
  };
  switch (type) {
    case Type::Q3_K:
      return each_block(round_q3_k);
    case Type::Q4_K:
      return each_block(round_q4_or_q5_k<Type::Q4_K>);
    case Type::Q5_K:
      return each_block(round_q4_or_q5_k<Type::Q5_K>);
    case Type::Q6_K:
      return each_block(round_q6_k);
    case Type::IQ3_S:
      return each_block(round_iq3_s);
    case Type::IQ4_XS:
      return each_block(round_iq4_xs);
    default:
      return quant::encode(type, values, to);
  }
}

}  // namespace moraine::standin
