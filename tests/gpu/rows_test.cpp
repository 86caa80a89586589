#include <cstring>
#include <set>

#include "compute/check/samples.h"
#include "compute/routines/routine.h"
#include "gpu/workbench.h"
#include "models/flash_next/check.h"

namespace moraine::compute {
namespace {

std::vector<std::byte> random_row(quant::Type type, int width, uint32_t seed) {
  if (!quant::is_table_only(type)) return quant::random_weights(type, width, 1, seed);
  std::vector<std::byte> bytes(quant::size_of(type, width));
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>((seed + 37 * i) % 127);  // No NaN.
  return bytes;
}

using RowOperations = GpuTest;
ON_EVERY_GPU(RowOperations);

TEST_P(RowOperations, NormaliseMatchesTheCpu) {
  for (const int width : {36, 96, 576, 2560}) {
    EXPECT_LT(error_from_cpu([&](Workbench& bench) { return samples::normalise(bench, width); }), 1e-6);
  }
}

TEST_P(RowOperations, AddedNormsMatchTheCpu) {
  for (const int width : {36, 2560, 6656, 8224}) {
    for (const int rows : {1, is_card() ? 300 : 2}) {
      EXPECT_LT(error_from_cpu([&](Workbench& bench) { return samples::add_normalised(bench, width, rows); }), 1e-6)
          << rows << " rows of " << width;
    }
  }
}

TEST_P(RowOperations, StoredRowsOfEveryTypeAreDecodedAsOnTheHost) {
  constexpr int kRows = 3, kWidth = 512;
  std::vector types = {quant::info(quant::Type::F8_E4M3), quant::info(quant::Type::MXFP8)};
  types.insert(types.end(), quant::types().begin(), quant::types().end());
  for (const quant::TypeInfo& type : types) {
    const size_t row_bytes = quant::size_of(type.type, kWidth);
    const auto stride = static_cast<int>(round_up<size_t>(row_bytes, 16) / sizeof(float));
    std::vector<float> stored(kRows * stride), expected(kRows * kWidth);
    for (int row = 0; row < kRows; ++row) {
      const std::vector<std::byte> bytes = random_row(type.type, kWidth, row);
      std::memcpy(&stored[row * stride], bytes.data(), row_bytes);
      quant::decode(type.type, bytes.data(), std::span(expected).subspan(row * kWidth, kWidth));
    }
    for (float& value : expected) value *= 3;

    Workbench bench(*gpu);
    const Rows on_gpu = {bench.put(stored), kRows, stride};
    const Operand out = bench.blank_operand(kRows, kWidth);
    gpu->run_once([&] { gpu->run(DecodeRows{type.type, on_gpu, 3, out}); });
    EXPECT_EQ(bench.values_of(out), expected) << type.name;
  }
}

TEST_P(RowOperations, StreamGatesMatchTheCpu) {
  const int widest = is_card() ? 2560 : 288;
  for (const auto& [width, rank, rows] :
       {std::tuple{32, 8, 19}, {widest, 320, 1}, {widest, 40, 3}, {64, 328, 2}, {64, 36, 2}}) {
    EXPECT_LT(error_from_cpu([&](Workbench& bench) { return samples::read_streams(bench, width, rank, rows, rows); }),
              1e-6)
        << width << " by " << rank;
  }
}

TEST_P(RowOperations, AStreamGatesRowsDoNotDependOnOneAnother) {
  const auto run = [&](int at_once) {
    Workbench bench(*gpu);
    return samples::read_streams(bench, 96, 32, 6, at_once);
  };
  EXPECT_TRUE(same_floats(run(1), run(6)));
}

TEST_P(RowOperations, MaximaAreTheLargestOfEachBlockOrNan) {
  constexpr int kBlock = Gpu::kMaximaColumns;
  constexpr int kWidth = 33 * kBlock + 5;
  Workbench bench(*gpu);
  std::vector<float> values = bench.noise(2 * kWidth, -3);
  std::fill_n(&values[kBlock], kBlock, -INFINITY);
  values[kWidth + 7] = -NAN;
  const Rows rows = {bench.put(values), 2, kWidth};
  const Rows maxima = bench.blank_rows(2, 34);
  gpu->run_once([&] { gpu->find_block_maxima(rows, maxima); });
  const std::vector<float> found = bench.get(maxima);
  EXPECT_TRUE(std::isnan(found[34]));
  for (int i = 0; i < 68; ++i) {
    const auto rest = std::span(values).subspan(i / 34 * kWidth, kWidth).subspan(i % 34 * kBlock);
    if (i == 34) continue;
    EXPECT_EQ(found[i], std::ranges::max(rest.first(std::min<size_t>(rest.size(), kBlock)))) << i;
  }
}

TEST_P(RowOperations, ANanIsNotRoundedAway) {
  Workbench bench(*gpu);
  std::vector<float> weights = bench.noise(64);
  weights[40] = NAN;
  const Rows in = bench.random_rows(1, 64);
  const float* weight = bench.put(weights);
  const Operand normalised = bench.blank_operand(1, 64);
  const Projection projection = {bench.random_matrix(quant::Type::Q4_0, 64, 1), {bench.random_rows(1, 1)}};
  gpu->run_once([&] {
    gpu->normalise(in, weight, 1e-6F, normalised);
    gpu->project(normalised, {&projection, 1});
  });
  EXPECT_TRUE(std::isnan(bench.get(projection.target.rows)[0]));
}

SelectedExperts route(Workbench& bench, const std::vector<float>& scores, int experts, int used,
                      const Scoring& scoring = {}) {
  const int rows = static_cast<int>(scores.size()) / experts;
  const Rows on_device = {bench.put(scores), rows, experts};
  const SelectedExperts selected = {bench.put(std::vector<int>(rows * used, -1)), bench.blank_rows(rows, used).data,
                                    rows, used, scoring};
  bench.device.run_once([&] { bench.device.route(on_device, selected); });
  return selected;
}

TEST_P(RowOperations, RoutingMatchesTheCpuWithAndWithoutTies) {
  for (const auto& sizes : {std::pair{1, 1}, {5, 5}, {22, 3}, {33, 32}, {512, 10}}) {
    for (const bool ties : {false, true}) {
      std::vector<std::vector<int>> chosen;
      EXPECT_LT(error_from_cpu([&](Workbench& bench) {
                  std::vector<float> scores = bench.noise(9 * sizes.first);
                  for (float& score : scores) score = ties ? std::round(score) : score;
                  const SelectedExperts selected = route(bench, scores, sizes.first, sizes.second);
                  chosen.push_back(bench.get(selected.experts, selected.count()));
                  return bench.get(selected.weights, selected.count());
                }),
                1e-6);
      EXPECT_EQ(chosen[0], chosen[1]) << sizes.second << " of " << sizes.first;
    }
  }
}

TEST_P(RowOperations, RoutingByBiasedScoresMatchesTheCpu) {
  for (const auto kind : {Scoring::Kind::kRootSoftplus, Scoring::Kind::kSigmoid}) {
    std::vector<std::vector<int>> chosen;
    EXPECT_LT(error_from_cpu([&](Workbench& bench) {
                const Scoring scoring = {kind, true, 1.5F, bench.put(bench.noise(384))};
                const SelectedExperts selected = route(bench, bench.noise(5 * 384, 0, 9), 384, 6, scoring);
                chosen.push_back(bench.get(selected.experts, selected.count()));
                return bench.get(selected.weights, selected.count());
              }),
              1e-6);
    EXPECT_EQ(chosen[0], chosen[1]);
  }
}

TEST_P(RowOperations, RoutingNansStillPicksDistinctExperts) {
  Workbench bench(*gpu);
  const std::vector<int> chosen = bench.get(route(bench, std::vector<float>(70, -NAN), 70, 4).experts, 4);
  EXPECT_EQ(std::set(chosen.begin(), chosen.end()), (std::set{0, 1, 2, 3}));
}

TEST_P(RowOperations, MixingHasTheReferenceBitsWhereverTheRowsAre) {
  for (const int used : {2, 13}) {
    EXPECT_TRUE(has_the_cpus_bits([&](Workbench& bench) { return samples::mix(bench, used); }));
  }
}

}  // namespace
}  // namespace moraine::compute
