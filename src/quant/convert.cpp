#include "quant/convert.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "quant/decode.h"

namespace moraine::quant {
namespace {

using GroupValues = std::span<const float, kGroupValues>;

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
  decode_range(type, from, 0, to.size(), to.data());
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
