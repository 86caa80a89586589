#include "standin/standin.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "base/units.h"
#include "gguf/reader.h"
#include "quant/convert.h"
#include "standin/noise.h"
#include "standin/rounding.h"
#include "support/temp_folder.h"

namespace moraine::standin {
namespace {

class Rows {
 public:
  Rows(const gguf::Reader& model, std::string_view name) : width_(model.tensor(name).dim(0)) {
    const gguf::Tensor& tensor = model.tensor(name);
    values_.resize(tensor.values());
    quant::decode(tensor.type, model.read(tensor).data(), values_);
  }

  std::span<const float> operator[](size_t row) const { return std::span(values_).subspan(row * width_, width_); }

 private:
  size_t width_;
  std::vector<float> values_;
};

/// The mean product of their values.
double overlap(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0) / static_cast<double>(a.size());
}

TEST(Noise, HasTheWantedSpreadInEveryType) {
  constexpr float kDeviation = 0.1F / 22.6F;  // The weakest matrices: their scales are subnormal in some types.
  std::vector formats(quant::types().begin(), quant::types().end());
  formats.push_back(quant::info(quant::Type::MXFP8));
  for (const quant::TypeInfo& format : formats) {
    std::vector<float> values(1 << 16);
    std::vector<std::byte> blocks(quant::size_of(format.type, values.size()));
    Noise(format.type, 0, kDeviation).fill(blocks, Random(1));
    quant::decode(format.type, blocks.data(), values);
    EXPECT_NEAR(std::sqrt(overlap(values, values)) / kDeviation, 1, 0.1) << format.name;
    EXPECT_NEAR(overlap(values, std::vector<float>(values.size(), 1)) / kDeviation, 0, 0.1) << format.name;
  }
}

TEST(Rounding, KeepsTheValues) {
  using enum quant::Type;
  constexpr float kDeviation = 0.04F;
  std::vector<float> values(1 << 14), back(values.size());
  Random random(1);
  for (float& value : values) value = kDeviation * random.normal();
  for (const auto& [type, most_noise] :
       {std::pair{Q3_K, 0.03}, {IQ3_S, 0.04}, {Q4_K, 0.012}, {IQ4_XS, 0.012}, {Q5_K, 0.004}, {Q6_K, 0.001}}) {
    std::vector<std::byte> blocks(quant::size_of(type, values.size()), std::byte{0xff});
    round_to(type, values, kDeviation, blocks.data());
    quant::decode(type, blocks.data(), back);
    for (size_t i = 0; i < back.size(); ++i) back[i] = (back[i] - values[i]) / kDeviation;
    EXPECT_LT(overlap(back, back), most_noise) << quant::info(type).name;
  }
}

TEST(Standin, BytesFollowFromTheRecipe) {
  const TempFolder folder;
  const auto bytes = [&](uint64_t seed) {
    return platform::read_file(write({.name = "llama", .seed = seed}, folder / "m.gguf"), kGiB);
  };
  const std::string first = bytes(1);
  EXPECT_TRUE(first == bytes(1));
  EXPECT_FALSE(first == bytes(2));
}

TEST(Standin, NeighbouringEmbeddingsAreAlikeOnlyIfSkewed) {
  const TempFolder folder;
  for (const Routing routing : {Routing::kSkewed, Routing::kUniform}) {
    const Rows rows(gguf::Reader(write({.name = "llama", .routing = routing}, folder / "m.gguf")), "token_embd.weight");
    const auto likeness = [&](int distance) {
      double sum = 0;
      for (int token = 0; token + distance < 1000; ++token) sum += overlap(rows[token], rows[token + distance]);
      return sum / (1000 - distance);
    };
    // Of a variance of 5.56, 1 is shared by all, 1 by a topic, and 2.56 drifts and keeps 82% a token.
    const bool skewed = routing == Routing::kSkewed;
    EXPECT_NEAR(likeness(0), 1, 0.04);
    EXPECT_NEAR(likeness(1), skewed ? (2 + 2.56 * 0.82) / 5.56 : 0, 0.04);
    EXPECT_NEAR(likeness(300), skewed ? 1 / 5.56 : 0, 0.04);
  }
}

}  // namespace
}  // namespace moraine::standin
