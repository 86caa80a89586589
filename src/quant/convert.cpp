#include "quant/convert.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "quant/formats.h"
#include "quant/half.h"

namespace moraine::quant {
namespace {

using GroupValues = std::span<const float, kGroupValues>;

void decode_16_bits(const std::byte* from, std::span<float> to, float (*widen)(uint16_t)) {
  for (size_t i = 0; i < to.size(); ++i) to[i] = widen(Block<2>{from + 2 * i}.u16(0));
}

template <class Format>
void decode_blocks(const std::byte* from, std::span<float> to) {
  for (size_t index = 0; index < to.size() / kGroupValues; ++index) {
    const Group group =
        Format::unpack(from + index / Format::kBlockGroups * Format::kBlockBytes, index % Format::kBlockGroups);
    constexpr int kHalf = kGroupValues / 2;
    int8_t codes[2][kHalf];
    std::memcpy(codes, group.codes, sizeof(codes));
    for (int half = 0; half < 2; ++half) {
      const float scale = (Format::kHasTwoScales && half == 1 ? group.high_scale : group.scale) * group.factors[half];
      const float offset = group.offset * group.offset_factors[half];
      float* const values = &to[index * kGroupValues + half * kHalf];
      for (int i = 0; i < kHalf; ++i)
        values[i] = Format::kHasOffset ? scale * codes[half][i] + offset : scale * codes[half][i];
    }
  }
}

/// Moved into a half-precision number, the bits mean 2^-8 of their value.
float e4m3_to_float(uint8_t bits) {
  if ((bits & 0x7fU) == 0x7fU) return NAN;
  return 256 * half_to_float((bits & 0x80U) << 8 | (bits & 0x7fU) << 7);
}

void decode_e4m3(const std::byte* from, std::span<float> to, float scale) {
  for (size_t i = 0; i < to.size(); ++i) to[i] = scale * e4m3_to_float(static_cast<uint8_t>(from[i]));
}

/// Exponent (1 byte), 8-bit floats (32).
void decode_mxfp8(const std::byte* from, std::span<float> to) {
  for (size_t start = 0; start < to.size(); start += kGroupValues, from += 1 + kGroupValues) {
    decode_e4m3(from + 1, to.subspan(start, kGroupValues), std::ldexp(1.0F, static_cast<int>(from[0]) - 127));
  }
}

void store(uint16_t bits, std::byte* to) { std::memcpy(to, &bits, sizeof(bits)); }

void encode_16_bits(std::span<const float> from, std::byte* to, uint16_t (*narrow)(float)) {
  for (size_t i = 0; i < from.size(); ++i) store(narrow(from[i]), to + 2 * i);
}

/// The value of the largest magnitude, or a NaN.
float extreme(GroupValues values) { return *std::ranges::max_element(values, {}, magnitude_bits); }

/// Stores a block's scale and returns what turns values into codes: zero if the scale is too small or not finite.
float store_scale(float scale, std::byte* to) {
  store(float_to_half(scale), to);
  return std::isnormal(scale) ? 1 / scale : 0;
}

void encode_q8_0(GroupValues values, std::byte* to) {
  const float inverse = store_scale(std::abs(extreme(values)) / 127, to);
  for (int i = 0; i < kGroupValues; ++i) {
    to[2 + i] = static_cast<std::byte>(inverse == 0 ? 0 : std::lround(values[i] * inverse));
  }
}

/// The extreme value takes the code -8, which has no positive twin.
void encode_q4_0(GroupValues values, std::byte* to) {
  const float inverse = store_scale(extreme(values) / -8, to);
  const auto nibble = [&](int i) {
    return inverse == 0 ? 8 : std::min(15, static_cast<int>(values[i] * inverse + 8.5F));
  };
  for (int i = 0; i < kGroupValues / 2; ++i) to[2 + i] = static_cast<std::byte>(nibble(i) | nibble(i + 16) << 4);
}

template <class Format>
void encode_blocks(std::span<const float> from, std::byte* to, void (*encode_block)(GroupValues, std::byte*)) {
  for (size_t block = 0; block < from.size() / kGroupValues; ++block) {
    encode_block(from.subspan(block * kGroupValues).first<kGroupValues>(), to + block * Format::kBlockBytes);
  }
}

}  // namespace

void decode(Type type, const std::byte* from, std::span<float> to) {
  switch (type) {
    case Type::F32:
      std::copy_n(from, to.size_bytes(), std::as_writable_bytes(to).data());
      return;
    case Type::F16:
      return decode_16_bits(from, to, half_to_float);
    case Type::BF16:
      return decode_16_bits(from, to, bf16_to_float);
    case Type::F8_E4M3:
      return decode_e4m3(from, to, 1);
    case Type::MXFP8:
      return decode_mxfp8(from, to);
    default:
      return dispatch(type, [&]<class Format>(Format) { decode_blocks<Format>(from, to); });
  }
}

void encode(Type type, std::span<const float> from, std::byte* to) {
  switch (type) {
    case Type::F32:
      std::ranges::copy(std::as_bytes(from), to);
      return;
    case Type::F16:
      return encode_16_bits(from, to, float_to_half);
    case Type::BF16:
      return encode_16_bits(from, to, float_to_bf16);
    case Type::Q8_0:
      return encode_blocks<Q8_0>(from, to, encode_q8_0);
    case Type::Q4_0:
      return encode_blocks<Q4_0>(from, to, encode_q4_0);
    default:
      fail("Cannot write weights as {}. Choose F32, F16, BF16, Q8_0 or Q4_0.", info(type).name);
  }
}

}  // namespace moraine::quant
