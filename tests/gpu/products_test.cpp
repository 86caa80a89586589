#include "compute/check/samples.h"
#include "gpu/workbench.h"

namespace moraine::compute {
namespace {

using namespace samples;
using quant::Type;
using Products = GpuTest;
ON_EVERY_GPU(Products);
ON_EMULATED_OLD_CARDS(Products);
ON_EMULATED_WMMA(Products);

TEST_P(Products, EveryFormatHasTheReferenceBits) {
  for (const quant::TypeInfo& format : quant::types()) {
    for (const int width : awkward_widths(format)) {
      for (const int rows : {1, 3, 67}) {
        EXPECT_TRUE(has_the_cpus_bits([&](Workbench& bench) {
          return project(bench, {format.type}, rows, width, 139);
        })) << format.name
            << ", " << rows << " rows of " << width;
      }
    }
  }
}

using StepTiles = GpuTest;
ON_EVERY_GPU(StepTiles);
INSTANTIATE_TEST_SUITE_P(Ring, StepTiles, testing::Values("roomy"), [](const auto& test) { return test.param; });

TEST_P(StepTiles, EveryFormatHasTheReferenceBitsOverSeveralStages) {
  // A card takes them only for a matrix with enough blocks.
  const int outputs = is_card() ? 1001 : 37;
  for (const quant::TypeInfo& format : quant::types()) {
    const int width = 2048 + awkward_widths(format).back();
    EXPECT_TRUE(has_the_cpus_bits([&](Workbench& bench) { return project(bench, {format.type}, 13, width, outputs); }))
        << format.name;
  }
}

TEST_P(StepTiles, SeveralBandsOfMixedFormatsHaveTheReferenceBits) {
  for (const int outputs : {is_card() ? 6656 : 56, is_card() ? 9990 : 70, is_card() ? 20001 : 150}) {
    for (const std::vector<Type>& types : {std::vector{Type::Q4_K}, {Type::Q4_0, Type::Q6_K}}) {
      EXPECT_TRUE(has_the_cpus_bits([&](Workbench& bench) { return project(bench, types, 16, 1280, outputs); }))
          << outputs << " of " << types.size();
    }
  }
}

/// A card takes panels only for sizes that would keep the scalar reference busy for minutes.
class Panels : public GpuTest {
 protected:
  Panels() { cpu = open_cpu({}); }
};
INSTANTIATE_TEST_SUITE_P(Roomy, Panels, testing::Values("roomy"), [](const auto& test) { return test.param; });
ON_EVERY_GPU(Panels);

TEST_P(Panels, EveryFormatHasTheReferenceBits) {
  for (const quant::TypeInfo& format : quant::types()) {
    if (quant::is_float(format.type)) continue;
    const int width = round_up(1152, format.block_values);
    EXPECT_TRUE(has_the_cpus_bits([&](Workbench& bench) {
      return project(bench, {format.type}, is_card() ? 1001 : 385, width, is_card() ? 2001 : 17);
    })) << format.name;
  }
}

TEST_P(Panels, MayBeginInOneMatrixAndEndInAnother) {
  EXPECT_TRUE(has_the_cpus_bits([&](Workbench& bench) {
    return project(bench, {Type::Q4_K, Type::Q6_K}, is_card() ? 1024 : 400, 1024, is_card() ? 2700 : 132);
  }));
}

TEST_P(Panels, FeedForwardHasTheReferenceBits) {
  const ExpertShape shape(Type::Q4_K, Type::Q6_K, Type::Q4_0, is_card() ? 2048 : 1024, is_card() ? 4064 : 160);
  EXPECT_TRUE(has_the_cpus_bits([&](Workbench& bench) { return feed_forward(bench, shape, is_card() ? 1001 : 385); }));
}

TEST_P(Products, AShortPromptInStepsHasTheReferenceBits) {
  for (const int rows : {17, 50}) {
    EXPECT_TRUE(has_the_cpus_bits([&](Workbench& bench) {
      return project(bench, {Type::Q4_K, Type::Q6_K}, rows, 512, 45);
    })) << rows;
  }
}

TEST_P(Products, OneInputGoesDownManyShortRowsWithTheReferenceBits) {
  const auto expect_bits = [&](Type type, int width, int odd_rows) {
    const int outputs = (is_card() ? 20'000'000 : 200'000) / width / 4 * 4 + odd_rows;
    EXPECT_TRUE(has_the_cpus_bits([&](Workbench& bench) { return project(bench, {type}, 1, width, outputs); }))
        << quant::info(type).name << ", " << outputs << " rows of " << width;
  };
  for (const int width : {64, 640, 2560}) expect_bits(Type::Q2_0, width, width == 64 ? 1 : 0);
  expect_bits(Type::IQ4_NL, 608, 0);
  for (const Type type :
       {Type::IQ1_S, Type::IQ1_M, Type::IQ2_XXS, Type::IQ2_XS, Type::IQ2_S, Type::IQ3_XXS, Type::IQ3_S})
    expect_bits(type, 2304, 0);
}

TEST_P(Products, LongRowsHaveTheReferenceBits) {
  for (const int rows : {1, 2, 17}) {
    EXPECT_TRUE(
        has_the_cpus_bits([&](Workbench& bench) { return project(bench, {Type::Q4_0, Type::F16}, rows, 8992, 21); }));
  }
}

// Q8_0 and F32 take the most shared memory, and the widest published row has 20,480 values.
TEST_P(Products, TheWidestRowsFitSharedMemory) {
  for (const int rows : {1, 3, 16}) {
    for (const Type type : {Type::Q8_0, Type::Q6_K, Type::F32}) {
      EXPECT_TRUE(has_the_cpus_bits([&](Workbench& bench) { return project(bench, {type}, rows, 20480, 5); }));
    }
  }
  const ExpertShape wide(Type::Q8_0, Type::MXFP4, Type::MXFP4, 20480, 32);
  EXPECT_TRUE(has_the_cpus_bits([&](Workbench& bench) { return fetch_expert(bench, wide); }));
}

TEST_P(Products, TallMatricesHaveTheReferenceBits) {
  for (const int rows : {1, 2, 5, 11}) {
    EXPECT_TRUE(
        has_the_cpus_bits([&](Workbench& bench) { return project(bench, {Type::BF16, Type::Q8_0}, rows, 32, 3300); }));
  }
}

/// There are so many short rows that each block takes several slabs of them, and the last block only a part.
TEST_P(Products, ABlockGoesDownATallMatrixWithTheReferenceBits) {
  const int out = 32 * 128 * info().multiprocessors + 145;
  for (const int width : {96, 288}) {
    EXPECT_TRUE(has_the_cpus_bits([&](Workbench& bench) { return project(bench, {Type::Q5_0}, 17, width, out); }));
  }
}

TEST_P(Products, OneRowIsAlsoCopiedToTheHost) {
  const int outputs = is_card() ? 150001 : 1001;
  Workbench bench(*gpu);
  const Operand in = bench.random_operand(1, 256);
  const Buffer memory = gpu->allocate_host(sizeof(float) * outputs);
  auto* const copy = reinterpret_cast<float*>(memory.get());
  const Projection head = {bench.random_matrix(Type::Q6_K, 256, outputs),
                           {.rows = bench.blank_rows(1, outputs), .scale = 0.5F, .copy = copy}};
  gpu->run_once([&] { gpu->project(in, {&head, 1}); });
  gpu->finish();
  const std::vector<float> copied(copy, copy + outputs);
  EXPECT_TRUE(same_floats(copied, bench.get(head.target.rows)));
}

TEST_P(Products, OneCallTakesManyMatricesOfMixedTypes) {
  const std::vector types = {Type::Q4_K, Type::Q8_0, Type::F32, Type::IQ3_S, Type::Q6_K, Type::BF16};
  for (const int rows : {1, 16, 17}) {
    EXPECT_TRUE(has_the_cpus_bits([&](Workbench& bench) { return project(bench, types, rows, 256, 300); })) << rows;
  }
}

TEST_P(Products, FeedForwardHasTheReferenceBits) {
  for (const ExpertShape& shape : awkward_shapes()) {
    for (const int rows : {1, 5, 70}) {
      EXPECT_TRUE(has_the_cpus_bits([&](Workbench& bench) { return feed_forward(bench, shape, rows); }))
          << shape.width << " by " << shape.hidden << ", " << rows << " rows";
    }
  }
}

TEST_P(Products, RoutedExpertsHaveTheReferenceBits) {
  for (const ExpertShape& shape : awkward_shapes()) {
    for (const int rows : {1, 4, 230}) {
      EXPECT_TRUE(has_the_cpus_bits([&](Workbench& bench) { return route_and_apply(bench, shape, rows); }))
          << shape.width << " by " << shape.hidden << ", " << rows << " rows";
    }
  }
}

TEST_P(Products, AShortPromptsSmallAndLargeJobsHaveTheReferenceBits) {
  constexpr int kRows = 20, kExperts = 6;
  std::vector<int> choices;  // The experts get 20, 1, 4, 5, 10 and no rows.
  for (int row = 0; row < kRows; ++row)
    choices.insert(choices.end(), {0, row < 1 ? 1 : row < 5 ? 2 : row < 10 ? 3 : 4});
  for (const ExpertShape& shape : awkward_shapes()) {
    EXPECT_TRUE(has_the_cpus_bits([&](Workbench& bench) {
      const ExpertWork work = {shape,
                               bench.random_operand(kRows, shape.width),
                               {bench.put(choices), nullptr, kRows, 2},
                               bench.blank_rows(2 * kRows, shape.width)};
      const std::byte* experts = bench.put(bench.random_experts(shape, kExperts));
      bench.device.run_once([&] { bench.device.apply_experts(work, experts, kExperts); });
      return bench.get(work.outputs);
    })) << shape.width
        << " by " << shape.hidden;
  }
}

TEST_P(Products, AJobFetchesItsExpertFromTheHost) {
  for (const ExpertShape& shape : awkward_shapes()) {
    EXPECT_TRUE(has_the_cpus_bits([&](Workbench& bench) { return fetch_expert(bench, shape); }));
  }
}

}  // namespace
}  // namespace moraine::compute
