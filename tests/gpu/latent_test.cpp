#include "compute/routines/routine.h"
#include "gpu/workbench.h"
#include "models/deepseek/check.h"
#include "quant/convert.h"

namespace moraine::compute {
namespace {

using namespace samples;
using Latents = GpuTest;
ON_EVERY_GPU(Latents);
ON_EMULATED_WMMA(Latents);

TEST_P(Latents, TilesMatchTheCpu) {
  // From the sequence's start; with a second, incomplete tile of heads; with several incomplete spans of either kind.
  for (const auto& [sizes, start] :
       {std::pair{LatentSizes{2, 512, 3, 2}, 0}, {{17, 512, 5, 0}, 40}, {{3, 512, 35, 37}, 126}}) {
    const auto run = [&](Workbench& bench) { return attend_latent(bench, sizes, {{3, true}, {2, false}}, start); };
    EXPECT_LT(error_from_cpu(run), 1e-3) << sizes.heads << " heads";
  }
}

TEST_P(Latents, ABlockWhoseRowsSeeEachOtherMatchesTheCpu) {
  const LatentSizes sizes = {.heads = 2, .size = 512, .window = 7, .budget = 0, .is_block = true};
  EXPECT_LT(error_from_cpu([&](Workbench& bench) { return attend_latent(bench, sizes, {{3, false}}, 20); }), 1e-3);
}

TEST_P(Latents, TheRowOfTheHighestLogitIsLookedUp) {
  constexpr int kVocabulary = 700, kRank = 160, kMaxima = 100, kBest = 571;
  for (const quant::Type type : {quant::Type::Q8_0, quant::Type::BF16, quant::Type::F16, quant::Type::F32}) {
    Workbench bench(*gpu);
    std::vector<float> logits = bench.noise(kVocabulary);
    logits[kBest] = 9;
    const std::vector<std::byte> table = quant::random_weights(type, kRank, kVocabulary, 1);
    const FindMaxima search = {{bench.put(logits), 1, kVocabulary}, kMaxima, bench.put(std::vector<Maximum>(kMaxima))};
    const LookUpBest look_up = {search.maxima,
                                kMaxima,
                                bench.put(std::vector<Maximum>(LookUpBest::kFinalists)),
                                {bench.put(table), type, kRank, kVocabulary},
                                bench.blank_operand(1, kRank)};
    gpu->run_once([&] {
      gpu->run(search);
      gpu->run(look_up);
    });
    std::vector<float> expected(kRank);
    quant::decode(type, table.data() + kBest * quant::size_of(type, kRank), expected);
    EXPECT_EQ(bench.values_of(look_up.out), expected) << quant::info(type).name;
  }
}

TEST_P(Latents, PlainArithmeticMatchesTheCpu) {
  // The last has more spans than a step has KV splits.
  for (const LatentSizes& sizes : {LatentSizes{2, 512, 35, 37, true}, {3, 72, 4, 5}, {1, 32, 70, 1100, true}}) {
    const auto run = [&](Workbench& bench) {
      return attend_latent(bench, sizes, {{2, true}, {2, false}}, 2 * sizes.budget);
    };
    EXPECT_LT(error_from_cpu(run), 1e-5) << sizes.size;
  }
}

TEST_P(Latents, ARowDoesNotDependOnItsBatchOrOnWherePagesLie) {
  LatentSizes sizes = {2, 512, 3, 4};
  Workbench whole(*gpu);
  const std::vector<float> expected = attend_latent(whole, sizes, {{4, true}, {2, false}}, 62);
  sizes.has_far_pages = true;
  Workbench cut(*gpu);
  EXPECT_TRUE(same_floats(attend_latent(cut, sizes, {{1, true}, {3, true}, {1, false}, {1, false}}, 62), expected));
}

TEST_P(Latents, ThePublishedSizesMatchTheCpu) {
  if (!is_card()) GTEST_SKIP() << "The emulator would take minutes.";
  const auto run = [](Workbench& bench) {
    return attend_latent(bench, {64, 512, 128, 512}, {{20, true}, {16, false}}, 3000);
  };
  EXPECT_LT(error_from_cpu(run), 1e-3);
}

TEST_P(Latents, HyperConnectionsMatchTheCpu) {
  for (const auto& [rows, width] : {std::pair{1, 576}, {17, 64}}) {
    const auto run = [&](Workbench& bench) { return mix_streams(bench, rows, width); };
    EXPECT_LT(error_from_cpu(run), 1e-5) << rows << " rows";
  }
}

}  // namespace
}  // namespace moraine::compute
