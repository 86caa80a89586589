#include "compute/check/samples.h"
#include "gpu/workbench.h"
#include "models/flash_next/check.h"

namespace moraine::compute {
namespace {

using quant::Type;
using HalfProducts = GpuTest;
ON_EVERY_GPU(HalfProducts);
ON_EMULATED_WMMA(HalfProducts);

/// Rounding to nearest leaves each input within this share of itself, and the errors of a sum do not add up.
double rounding_of(Type type) { return type == Type::F16 ? 0x1p-11 : 0x1p-8; }

TEST_P(HalfProducts, AreOffOnlyByTheInputsRounding) {
  for (const Type type : {Type::F16, Type::BF16}) {
    for (const int rows : {1, 40, 131}) {
      const double error = error_from_cpu([&](Workbench& bench) {
        return samples::project(bench, {type, type, Type::Q4_0}, rows, 160, 138, &Device::run_prefill);
      });
      EXPECT_LT(error, rounding_of(type)) << rows;
      const bool lacks_format = type == Type::BF16 && info().architecture == "sm_75";
      EXPECT_EQ(error > 0, gpu->options().kernels == Kernels::kAuto && !lacks_format) << rows;
    }
  }
}

TEST_P(HalfProducts, ServeAFeedForwardNetworkOfMixedFormats) {
  for (const ExpertShape& shape : {ExpertShape(Type::F16, Type::F16, Type::F16, 96, 160),
                                   {Type::F16, Type::Q8_0, Type::F16, 96, 160},
                                   {Type::Q8_0, Type::F16, Type::F16, 96, 160}}) {
    for (const int rows : {3, 70}) {
      const auto run = [&](Workbench& bench) {
        return samples::feed_forward(bench, shape, rows, &Device::run_prefill);
      };
      EXPECT_LT(error_from_cpu(run), 2 * rounding_of(Type::F16)) << rows;
    }
  }
}

TEST_P(HalfProducts, GateAPromptsStreamsWithinTheInputsRounding) {
  const int widest = is_card() ? 2560 : 128;
  for (const auto& [width, rank, rows] : {std::tuple{64, 32, 131}, {widest, is_card() ? 320 : 160, 5}}) {
    const auto run = [&](Workbench& bench) { return samples::read_streams(bench, width, rank, rows, rows, true); };
    EXPECT_LT(error_from_cpu(run), rounding_of(Type::BF16)) << width << " by " << rank;
  }
}

TEST_P(HalfProducts, GateAPromptsStreamsWithTheSameBitsForAnyChunkSize) {
  const auto run = [&](int chunk) {
    Workbench bench(*gpu);
    return samples::read_streams(bench, 64, 32, 150, chunk, true);
  };
  EXPECT_TRUE(same_floats(run(50), run(150)));
}

std::vector<float> in_chunks(Workbench& bench, const Matrix& weights, const Operand& input, int chunk) {
  const Rows out = bench.blank_rows(input.count(), weights.out);
  for (int first = 0; first < input.count(); first += chunk) {
    const int rows = std::min(chunk, input.count() - first);
    const Projection projection = {weights, {out.slice(first, rows)}};
    bench.device.run_prefill([&] { bench.device.project(input.slice(first, rows), {&projection, 1}); });
  }
  return bench.get(out);
}

TEST_P(HalfProducts, HaveTheSameBitsForAnyChunkSize) {
  Workbench bench(*gpu);
  const Operand input = bench.random_operand(is_card() ? 2000 : 140, 288);
  for (const Type type : {Type::F16, Type::BF16}) {
    const Matrix weights = bench.random_matrix(type, input.width(), is_card() ? 3000 : 20);
    const std::vector<float> whole = in_chunks(bench, weights, input, input.count());
    for (const int chunk : {16, 64, 320})
      EXPECT_TRUE(same_floats(in_chunks(bench, weights, input, chunk), whole)) << chunk;
  }
}

TEST_P(HalfProducts, TakeInputsBeyondTheRangeOfF16) {
  for (const float size : {1e-12F, 1e9F}) {
    const auto run = [&](Workbench& bench) {
      const Operand input = bench.random_operand(20, 64);
      const float* gains = bench.put(std::vector(64, size));
      const Rows rows = bench.random_rows(20, 64);
      bench.device.run_once([&] { bench.device.normalise(rows, gains, 1e-6F, input); });
      return in_chunks(bench, bench.random_matrix(Type::F16, 64, 20), input, 20);
    };
    EXPECT_LT(error_from_cpu(run), rounding_of(Type::F16)) << size;
  }
}

}  // namespace
}  // namespace moraine::compute
