#include "compute/cpu/context.h"
#include "cpu/fixture.h"
#include "quant/random_weights.h"

namespace moraine::compute {
namespace {

using quant::Type;

MORAINE_ON_EACH_ISA(Products);

Floats project(Device& device, Operand in, const Matrix& weights) {
  Floats out(static_cast<size_t>(in.count()) * weights.out);
  const Projection projection{weights, {rows_of(out, weights.out)}};
  device.project(in, {&projection, 1});
  return out;
}

/// In doubles, from the activations that the product sees.
Doubles exact_product(const OwnedOperand& in, const Matrix& matrix) {
  Floats weights(static_cast<size_t>(matrix.in) * matrix.out);
  quant::decode(matrix.type, matrix.data, weights);
  Doubles out(in.values.size() / matrix.in * matrix.out);
  for (size_t i = 0; i < out.size(); ++i) {
    for (int k = 0; k < matrix.in; ++k) {
      const size_t at = i / matrix.out * matrix.in + k;
      const double value =
          is_float(matrix.type) ? in.values[at] : static_cast<double>(in.scales[at / 32].scale) * in.codes[at];
      out[i] += value * weights[i % matrix.out * matrix.in + k];
    }
  }
  return out;
}

TEST_P(Products, MatchTheReferenceAndDoublesAtAwkwardSizes) {
  for (const quant::TypeInfo& type : quant::types()) {
    for (const int in : {5, 32, 77, 96, 160, 192, 224, 256, 320, 576, 640, 768, 1061, 2085}) {
      if (in % type.block_values != 0) continue;
      for (const auto& [rows, out] : {std::pair{1, 75}, {2, 32}, {7, 17}, {13, 1}, {35, 33}}) {
        SCOPED_TRACE(testing::Message() << type.name << ": " << rows << " x " << in << " x " << out);
        const auto weights = quant::random_weights(type.type, in, out, in + rows);
        const Matrix matrix{weights.data(), type.type, in, out};
        OwnedOperand input(random_floats(rows * in, 1), in);
        const Floats actual = agreed([&](Device& device) { return project(device, input.view(), matrix); });
        EXPECT_LT(relative_error(actual, exact_product(input, matrix)), 2e-6);
      }
    }
  }
}

// Attention puts the scores of short runs of keys side by side.
TEST_P(Products, OfFloatsWriteNothingPastTheirRows) {
  constexpr int kIn = 64, kInputs = 7;
  Floats values = random_floats(kIn, 9);
  const std::vector<cpu::Input> inputs(kInputs, {values.data()});
  for (int out = 1; out < cpu::kTileRows; ++out) {
    const auto weights = quant::random_weights(Type::F16, kIn, out, out);
    Floats sums(kInputs * cpu::kTileRows, NAN);
    cpu::kernels_of(GetParam())
        .multiply({.weights = {weights.data(), Type::F16, kIn, out},
                   .row_bytes = quant::size_of(Type::F16, kIn),
                   .rows_ahead = 0,
                   .inputs = inputs.data(),
                   .count = kInputs,
                   .sums = sums.data(),
                   .sums_stride = cpu::kTileRows});
    for (int i = 0; i < std::ssize(sums); ++i) ASSERT_EQ(std::isnan(sums[i]), i % cpu::kTileRows >= out) << out;
  }
}

TEST_P(Products, SurviveTheLargestSums) {
  constexpr int kIn = 256, kOut = 256;
  for (const quant::TypeInfo& type : quant::types()) {
    if (is_float(type.type)) continue;
    SCOPED_TRACE(type.name);
    // Row r is made of the byte r, and every activation becomes 127 or -127.
    std::vector<std::byte> weights(quant::size_of(type.type, kIn * kOut));
    for (size_t i = 0; i < weights.size(); ++i) weights[i] = static_cast<std::byte>(i / (weights.size() / kOut));
    for (size_t i = 0; i < weights.size(); i += type.block_bytes)
      quant::set_block_scales(type.type, &weights[i], 0.7F, 0.3F);
    Floats signs(kIn, 1);
    signs.resize(32 * kIn, -1);
    OwnedOperand input(signs, kIn);
    for (const int rows : {1, 2, 32}) {
      agreed([&](Device& device) {
        return project(device, input.slice(0, rows), {weights.data(), type.type, kIn, kOut});
      });
    }
  }
}

TEST_P(Products, GiveARowTheSameBitsInAnyBatch) {
  constexpr int kRows = 263, kIn = 256, kOut = 37;
  OwnedOperand input(random_floats(kRows * kIn, 2), kIn);
  for (const Type type : {Type::F16, Type::Q4_0, Type::Q2_K}) {
    const auto weights = quant::random_weights(type, kIn, kOut, 3);
    const Matrix matrix{weights.data(), type, kIn, kOut};
    Floats alone;
    for (int row = 0; row < kRows; ++row)
      std::ranges::copy(project(*cpu_, input.slice(row, 1), matrix), back_inserter(alone));
    EXPECT_TRUE(have_same_bits(project(*cpu_, input.view(), matrix), alone)) << quant::info(type).name;
  }
}

TEST_P(Products, ScaleAndAddIntoEachTarget) {
  constexpr int kRows = 3, kIn = 64;
  OwnedOperand input(random_floats(kRows * kIn, 4), kIn);
  const auto first = quant::random_weights(Type::Q8_0, kIn, 45, 5);
  const auto second = quant::random_weights(Type::F32, kIn, 7, 6);
  Floats scaled(kRows * 45, 9), added(kRows * 7, 9);
  const Projection projections[] = {{{first.data(), Type::Q8_0, kIn, 45}, {rows_of(scaled, 45), 0.3F}},
                                    {{second.data(), Type::F32, kIn, 7}, {rows_of(added, 7), 0.7F, true}}};
  cpu_->project(input.view(), projections);

  Floats expected = project(*reference_, input.view(), projections[0].weights);
  for (float& value : expected) value *= 0.3F;
  EXPECT_TRUE(have_same_bits(scaled, expected));
  expected = project(*reference_, input.view(), projections[1].weights);
  for (float& value : expected) value = std::fma(0.7F, value, 9.0F);
  EXPECT_TRUE(have_same_bits(added, expected));
}

TEST_P(Products, CarryANanThroughItsRowAlone) {
  constexpr int kIn = 256, kOut = 20;
  Floats values = random_floats(2 * kIn, 7);
  values[100] = NAN;
  OwnedOperand input(values, kIn);
  for (const quant::TypeInfo& type : quant::types()) {
    const auto weights = quant::random_weights(type.type, kIn, kOut, 8);
    const Floats out = project(*cpu_, input.view(), {weights.data(), type.type, kIn, kOut});
    for (int i = 0; i < 2 * kOut; ++i) ASSERT_EQ(std::isnan(out[i]), i < kOut) << type.name;
  }
}

/// A layer of random experts with a random selection.
struct Experts {
  static constexpr int kCount = 5, kUsed = 3;

  ExpertShape shape;
  std::vector<std::byte> weights;
  OwnedOperand input;
  std::vector<int> selected;
  std::vector<ExpertScales> scales;

  Experts(const ExpertShape& expert_shape, int rows)
      : shape(expert_shape),
        weights(kCount * shape.bytes),
        input(random_floats(rows * shape.width, 9), shape.width),
        selected(rows * kUsed) {
    std::mt19937 random(10);  // NOLINT(bugprone-random-generator-seed): tests must repeat.
    for (int expert = 0; expert < kCount; ++expert) {
      const FeedForward parts = at(expert);
      for (const Matrix& part : {parts.gate, parts.up, parts.down}) {
        std::ranges::copy(quant::random_weights(part.type, part.in, part.out, random()),
                          &weights[part.data - weights.data()]);
      }
    }
    for (size_t choice = 0; choice < selected.size(); ++choice)
      selected[choice] = choice % kUsed == 0 ? 2 : random() % kCount;
  }

  FeedForward at(int expert) const {
    FeedForward parts = shape.at(&weights[expert * shape.bytes]);
    if (scales.empty()) return parts;
    parts.gate.scale = scales[expert].gate;
    parts.up.scale = scales[expert].up;
    parts.down.scale = scales[expert].down;
    return parts;
  }
  int selected_count() const { return static_cast<int>(selected.size()); }
  ExpertWork work(Floats& outputs) {
    return {shape,
            input.view(),
            {selected.data(), nullptr, selected_count() / kUsed, kUsed},
            rows_of(outputs, shape.width),
            scales.empty() ? nullptr : scales.data()};
  }

  /// By the definition of an expert.
  Floats output_of(Device& device, int choice) {
    const FeedForward parts = at(selected[choice]);
    const Operand row = input.slice(choice / kUsed, 1);
    const auto scaled_product = [&](Operand in, Matrix matrix) {
      const float scale = std::exchange(matrix.scale, 1.0F);
      Floats products = project(device, in, matrix);
      for (float& product : products) product *= scale;
      return products;
    };
    Floats hidden = scaled_product(row, parts.gate);
    std::ranges::transform(hidden, scaled_product(row, parts.up), hidden.begin(), [&](float gate, float up) {
      const float limit = shape.activation.gate_limit;
      return quant::silu(std::min(gate, limit)) * std::clamp(up, -limit, limit);
    });
    return scaled_product(OwnedOperand(hidden, shape.hidden).view(), parts.down);
  }
};

TEST_P(Products, ExpertsFollowTheirDefinition) {
  const std::pair<ExpertShape, int> cases[] = {{{Type::Q4_0, Type::Q4_0, Type::Q8_0, 64, 32}, 140},
                                               {{Type::IQ2_XS, Type::Q4_K, Type::IQ4_NL, 256, 320}, 1},
                                               {{Type::NVFP4, Type::Q2_0, Type::MXFP4, 320, 96}, 3},
                                               {{Type::F32, Type::BF16, Type::F16, 40, 50}, 4},
                                               {{Type::F16, Type::F16, Type::Q5_1, 40, 96}, 2}};
  for (const auto& [shape, rows] : cases) {
    Experts experts(shape, rows);
    if (shape.gate == Type::NVFP4) {
      experts.shape.activation = quant::Activation::limited(0.8F);
      for (const float scale : {0.3F, 0.7F, 1.1F, 1.9F, 2.3F}) experts.scales.push_back({scale, 1 / scale, 3 + scale});
    }
    Floats expected;
    for (int choice = 0; choice < experts.selected_count(); ++choice) {
      std::ranges::copy(experts.output_of(*reference_, choice), back_inserter(expected));
    }
    Floats outputs(expected.size());
    cpu_->apply_experts(experts.work(outputs), experts.weights.data(), Experts::kCount);
    EXPECT_TRUE(have_same_bits(outputs, expected));

    // Every row's first choice is the same expert.
    Floats dense(rows * shape.width);
    cpu_->feed_forward(experts.input.view(), experts.at(2), {rows_of(dense, shape.width)});
    EXPECT_TRUE(std::equal(dense.end() - shape.width, dense.end(), expected.end() - Experts::kUsed * shape.width));
  }
}

TEST_P(Products, JobsComputeTheirPicksAndNoOthers) {
  Experts experts({Type::Q4_0, Type::Q4_0, Type::Q4_0, 96, 64}, 4);
  experts.selected[7] = 4;
  const int order[] = {7, 9, 0, 3};
  const ExpertJob jobs[] = {{&experts.weights[2 * experts.shape.bytes], nullptr, 1, 3},
                            {nullptr, nullptr, 0, 0},
                            {&experts.weights[4 * experts.shape.bytes], nullptr, 0, 1}};
  Floats outputs(experts.selected_count() * 96, 5);
  Floats expected = outputs;
  for (const int choice : order) std::ranges::copy(experts.output_of(*reference_, choice), &expected[choice * 96]);

  ExpertWork work = experts.work(outputs);
  work.input.values.data = nullptr;
  work.selected.experts = nullptr;
  cpu_->apply_jobs(work, {jobs, 3, order});
  EXPECT_TRUE(have_same_bits(outputs, expected));
}

}  // namespace
}  // namespace moraine::compute
