#include "compute/elementary.h"
#include "cpu/fixture.h"

namespace moraine::compute {
namespace {

MORAINE_ON_EACH_ISA(RowOperations);

TEST_P(RowOperations, NormaliseAndRound) {
  for (const int width : {7, 32, 100, 576}) {
    Floats in = random_floats(5 * width, 1, 30);
    Floats weights = random_floats(width, 2);
    std::fill_n(weights.begin(), width / 10, 0.0F);
    Doubles expected(in.begin(), in.end());
    for (int row = 0; row < 5; ++row) exact_norm(std::span(expected).subspan(row * width, width), weights, 0.5);
    const Floats actual = agreed([&](Device& device) {
      OwnedOperand out(5, width);
      device.normalise(rows_of(in, width), weights.data(), 0.5F, out.view());
      return out.checked_values();
    });
    EXPECT_LT(relative_error(actual, expected), 3e-7);
  }
}

TEST_P(RowOperations, RoundingBreaksTiesToEvenAndKeepsNan) {
  Floats ones(64, 1);
  Floats weights(64);
  std::ranges::copy(Floats{127, 0.5, 1.5, 2.5, -0.5, -1.5}, weights.begin());
  weights[40] = NAN;
  OwnedOperand out(1, 64);
  cpu_->normalise(rows_of(ones, 64), weights.data(), 0, out.view());
  EXPECT_TRUE(std::ranges::equal(std::span(out.codes).first(6), std::vector{127, 0, 2, 2, 0, -2}));
  EXPECT_TRUE(std::isnan(out.scales[1].scale));
}

TEST_P(RowOperations, RouteByScoreThenByIndex) {
  Floats scores = {1, 3, -2, 3, 2, 2, /**/ 0, NAN, 5, NAN, -INFINITY, 1};
  std::vector<int> experts(6);
  Floats weights(6);
  cpu_->route(rows_of(scores, 6), {experts.data(), weights.data(), 2, 3});
  EXPECT_EQ(experts, (std::vector{1, 3, 4, /**/ 1, 3, 2}));
  const double total = 2 + std::exp(-1.0);
  EXPECT_LT(relative_error(weights, {1 / total, 1 / total, std::exp(-1.0) / total}), 3e-7);
  EXPECT_TRUE(std::isnan(weights[3]));
}

TEST_P(RowOperations, BiasesChooseExpertsButDoNotWeighThem) {
  Floats outputs = {30, 2, -3, 1};
  const Floats biases = {0, -2, 1, 0};
  std::vector<int> experts(2);
  Floats weights(2);
  const double first = std::sqrt(30.0), second = std::sqrt(std::log1p(std::exp(-3.0)));
  for (const bool normalises : {false, true}) {
    const Scoring scoring = {Scoring::Kind::kRootSoftplus, normalises, 1.5F, biases.data()};
    cpu_->route(rows_of(outputs, 4), {experts.data(), weights.data(), 1, 2, scoring});
    EXPECT_EQ(experts, (std::vector{0, 2}));
    const double scale = normalises ? 1.5 / (first + second) : 1.5;
    EXPECT_LT(relative_error(weights, {scale * first, scale * second}), 3e-7);
  }
}

TEST_P(RowOperations, RouteBySigmoidsEvenIfAllAreTiny) {
  Floats outputs = {2, 1, 0, -200, -200, -200};
  const Floats biases = {0, 0, 0.3F};
  std::vector<int> experts(4);
  Floats weights(4);
  cpu_->route(rows_of(outputs, 3),
              {experts.data(), weights.data(), 2, 2, {Scoring::Kind::kSigmoid, true, 2, biases.data()}});
  EXPECT_EQ(experts, (std::vector{0, 2, 2, 0}));
  const double best = 1 / (1 + std::exp(-2.0));
  EXPECT_LT(relative_error(weights, {2 * best / (best + 0.5), 1 / (best + 0.5), 1, 1}), 3e-7);
}

TEST_P(RowOperations, MixInTheRoutersOrder) {
  constexpr int kRows = 2, kUsed = 3, kWidth = 531;
  Floats weights = random_floats(kRows * kUsed, 3), gates = random_floats(kRows, 4);
  Floats outputs = random_floats(kRows * kUsed * kWidth, 5), host_outputs = random_floats(outputs.size(), 6);
  Floats shared = random_floats(kRows * kWidth, 7), residual = random_floats(kRows * kWidth, 8);
  const uint16_t host_rows[kRows * kUsed] = {0, 2, 0, 0, 0, 1};

  Floats expected = residual;
  for (int i = 0; i < kRows * kWidth; ++i) {
    const int row = i / kWidth;
    float sum = 0;
    for (int choice = row * kUsed; choice < (row + 1) * kUsed; ++choice) {
      const float* output =
          host_rows[choice] != 0 ? &host_outputs[(host_rows[choice] - 1) * kWidth] : &outputs[choice * kWidth];
      sum = std::fma(weights[choice], output[i % kWidth], sum);
    }
    expected[i] = std::fma(0.22F, std::fma(quant::sigmoid(gates[row]), shared[i], sum), expected[i]);
  }
  cpu_->mix({{nullptr, weights.data(), kRows, kUsed},
             rows_of(outputs, kWidth),
             rows_of(shared, kWidth),
             gates.data(),
             0.22F,
             true,
             host_rows,
             host_outputs.data()},
            rows_of(residual, kWidth));
  EXPECT_TRUE(have_same_bits(residual, expected));
}

TEST(Elementary, SineAndCosineAreTheNearestFloatsAtAnyPosition) {
  for (int step = 0; step < 299'000; ++step) {
    const auto x = static_cast<float>(1e-4 * std::pow(1.0001, step));  // Up to 2^30.
    ASSERT_EQ(sine(x), static_cast<float>(std::sin(double{x}))) << x;
    ASSERT_EQ(cosine(-x), static_cast<float>(std::cos(double{x}))) << x;
  }
}

}  // namespace
}  // namespace moraine::compute
