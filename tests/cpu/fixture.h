#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "compute/cpu/cpu.h"
#include "compute/mixers.h"

namespace moraine::compute {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;

inline Floats random_floats(size_t count, uint32_t seed, float range = 1) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> uniform(-range, range);
  Floats values(count);
  for (float& value : values) value = uniform(random);
  return values;
}

inline Rows rows_of(Floats& values, int width) {
  return {values.data(), static_cast<int>(values.size() / width), width};
}

/// An operand in vectors of exactly its size, so that AddressSanitizer sees any overrun.
struct OwnedOperand {
  int width;
  Floats values;
  std::vector<int8_t> codes;
  std::vector<quant::GroupScale> scales;

  /// Rounds as quant/arithmetic.h says, with no help from a device.
  OwnedOperand(Floats floats, int row_width) : width(row_width), values(std::move(floats)) {
    if (width % quant::kGroupValues != 0) return;
    for (size_t first = 0; first < values.size(); first += quant::kGroupValues) {
      const std::span group(&values[first], quant::kGroupValues);
      const quant::Rounding rounding(quant::magnitude_bits(std::ranges::max(group, {}, quant::magnitude_bits)));
      quant::GroupScale& scale = scales.emplace_back(quant::GroupScale{rounding.scale, {}});
      for (int i = 0; i < quant::kGroupValues; ++i) scale.sums[i / 16] += codes.emplace_back(rounding.code(group[i]));
    }
  }
  OwnedOperand(int rows, int row_width) : OwnedOperand(Floats(static_cast<size_t>(rows) * row_width), row_width) {}

  Operand slice(int first, int rows) {
    const Operand all{rows_of(values, width), codes.data(), scales.data()};
    if (codes.empty()) return {all.values.slice(first, rows)};
    return {all.values.slice(first, rows), all.codes_of(first), all.scales_of(first)};
  }
  Operand view() { return slice(0, static_cast<int>(values.size() / width)); }

  /// The floats, after checking that the codes and scales are theirs.
  const Floats& checked_values() const {
    const OwnedOperand expected(values, width);
    EXPECT_TRUE(codes == expected.codes);
    EXPECT_TRUE(std::ranges::equal(std::as_bytes(std::span(scales)), std::as_bytes(std::span(expected.scales))));
    return values;
  }
};

inline testing::AssertionResult have_same_bits(const Floats& actual, const Floats& expected) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "The sizes differ.";
  for (size_t i = 0; i < actual.size(); ++i) {
    if (same_bits<uint32_t>(actual[i]) == same_bits<uint32_t>(expected[i])) continue;
    return testing::AssertionFailure() << "Value " << i << " is " << actual[i] << ", not " << expected[i] << ".";
  }
  return testing::AssertionSuccess();
}

/// The length of the difference over the length of `expected`.
inline double relative_error(const Floats& actual, const Doubles& expected) {
  double differences = 0;
  double squares = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    differences += std::pow(actual.at(i) - expected[i], 2);
    squares += expected[i] * expected[i];
  }
  return std::sqrt(differences / squares);
}

inline double exact_sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

inline void exact_norm(std::span<double> values, const Floats& weights, double epsilon) {
  double squares = 0;
  for (const double value : values) squares += value * value;
  const double root = std::sqrt(squares / static_cast<double>(values.size()) + epsilon);
  for (size_t i = 0; i < values.size(); ++i) values[i] *= weights[i] / root;
}

/// Runs each test on each instruction set, with three threads, beside the scalar reference with one.
class CpuTest : public testing::TestWithParam<Isa> {
 protected:
  void SetUp() override {
    if (std::ranges::count(supported_isas(), GetParam()) == 0) {
      GTEST_SKIP() << "This processor lacks " << isa_name(GetParam()) << ".";
    }
    cpu_ = open_cpu({.threads = 3, .isa = GetParam()});
    reference_ = open_cpu({.threads = 1, .isa = Isa::kScalar});
  }

  /// What `compute` gives, after checking that the reference gives the same bits.
  Floats agreed(const std::function<Floats(Device&)>& compute) {
    Floats actual;
    Floats expected;
    cpu_->run_once([&] { actual = compute(*cpu_); });
    reference_->run_once([&] { expected = compute(*reference_); });
    EXPECT_TRUE(have_same_bits(actual, expected));
    return actual;
  }

  std::unique_ptr<Cpu> cpu_;
  std::unique_ptr<Cpu> reference_;
};

inline std::string label_of(const testing::TestParamInfo<Isa>& test) {
  std::string label(isa_name(test.param));
  std::erase(label, '-');
  return label;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
#define MORAINE_ON_EACH_ISA(Suite)                                                                                     \
  using Suite = CpuTest;                                                                                               \
  INSTANTIATE_TEST_SUITE_P(                                                                                            \
      Cpu, Suite, testing::Values(Isa::kScalar, Isa::kAvx2, Isa::kAvxVnni, Isa::kAvx512, Isa::kAvx512Vbmi, Isa::kAmx), \
      label_of)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace moraine::compute
