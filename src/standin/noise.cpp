#include "standin/noise.h"

#include <cmath>
#include <cstring>

#include "quant/block_scales.h"
#include "quant/convert.h"

namespace moraine::standin {
namespace {

void fill_bytes(std::span<std::byte> to, Random& random) {
  size_t done = 0;
  for (; done + sizeof(uint64_t) <= to.size(); done += sizeof(uint64_t)) {
    const uint64_t bits = random.bits();
    std::memcpy(&to[done], &bits, sizeof bits);
  }
  for (; done < to.size(); ++done) to[done] = static_cast<std::byte>(random.bits());
}

struct Moments {
  double mean = 0;
  double square = 0;
};

constexpr size_t kSampleValues = 1 << 14;

Moments moments_of(quant::Type type, std::span<const std::byte> blocks) {
  std::vector<float> values(kSampleValues);
  quant::decode(type, blocks.data(), values);
  Moments moments;
  const auto count = static_cast<double>(values.size());
  for (const double value : values) {
    moments.mean += value / count;
    moments.square += value * value / count;
  }
  return moments;
}

/// Of random blocks with the given scales.
Moments measure(quant::Type type, float scale, float offset) {
  std::vector<std::byte> blocks(quant::size_of(type, kSampleValues));
  Random random(0);
  fill_bytes(blocks, random);
  const size_t block_bytes = quant::info(type).block_bytes;
  for (size_t start = 0; start < blocks.size(); start += block_bytes) {
    quant::set_block_scales(type, &blocks[start], scale, offset);
  }
  return moments_of(type, blocks);
}

/// The offset that centres a block of scale 1 on zero, if the type has one.
float centring_offset(quant::Type type) {
  const double shift = measure(type, 0, 1).mean;
  return shift == 0 ? 0 : static_cast<float>(-measure(type, 1, 0).mean / shift);
}

}  // namespace

Noise::Noise(quant::Type type, float mean, float deviation) : type_(type), mean_(mean), deviation_(deviation) {
  if (quant::is_float(type)) return;
  std::vector<std::byte> block(quant::info(type).block_bytes, std::byte{0xff});
  quant::set_block_scales(type, block.data(), 0, 0);
  for (size_t position = 0; position < block.size(); ++position) {
    if (block[position] != std::byte{0xff}) scale_bytes_.push_back({position, block[position], {}});
  }

  const float offset = centring_offset(type);
  auto typical = static_cast<float>(deviation / std::sqrt(measure(type, 1, offset).square));
  choose_scales(typical, offset);
  if (type != quant::Type::MXFP4 && type != quant::Type::MXFP8 && type != quant::Type::NVFP4) return;

  // Scales of eight bits round so coarsely that the spread has to be corrected.
  std::vector<std::byte> sample(quant::size_of(type, kSampleValues));
  for (int round = 0; round < 2; ++round) {
    fill(sample, Random(0));
    typical *= static_cast<float>(deviation / std::sqrt(moments_of(type, sample).square));
    choose_scales(typical, offset);
  }
}

void Noise::choose_scales(float typical, float offset) {
  std::vector<std::byte> block(quant::info(type_).block_bytes);
  for (size_t i = 0; i < kScales; ++i) {
    const float scale = (i % 2 == 0 ? typical : -typical) * (0.7F + 0.6F * static_cast<float>(i) / kScales);
    quant::set_block_scales(type_, block.data(), scale, scale * offset);
    for (ScaleByte& byte : scale_bytes_) byte.choices[i] = block[byte.position] & ~byte.other_bits;
  }
}

void Noise::fill(std::span<std::byte> blocks, Random random) const {
  if (quant::is_float(type_)) return fill_floats(blocks, random);
  fill_bytes(blocks, random);
  const size_t block_bytes = quant::info(type_).block_bytes;
  for (size_t start = 0; start < blocks.size(); start += block_bytes) {
    const size_t choice = random.bits() % kScales;
    for (const ScaleByte& scale : scale_bytes_) {
      std::byte& byte = blocks[start + scale.position];
      byte = (byte & scale.other_bits) | scale.choices[choice];
    }
  }
}

void Noise::fill_floats(std::span<std::byte> to, Random& random) const {
  std::vector<float> values(to.size() / quant::size_of(type_, 1));
  for (float& value : values) value = mean_ + deviation_ * random.normal();
  quant::encode(type_, values, to.data());
}

}  // namespace moraine::standin
