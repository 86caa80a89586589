#include "compute/check/samples.h"
#include "gpu/workbench.h"

namespace moraine::compute {
namespace {

using namespace samples;
using Mixers = GpuTest;
ON_EVERY_GPU(Mixers);
ON_EMULATED_OLD_CARDS(Mixers);
ON_EMULATED_WMMA(Mixers);

TEST_P(Mixers, AttentionMatchesTheCpu) {
  for (Attention attention : attentions()) {
    for (const KvType type : {KvType::F16, KvType::F32}) {
      attention.kv_type = type;
      const auto run = [&](Workbench& bench) {
        return attend(bench, attention, {{37, true}, {1, false}, {33, true}, {3, false}});
      };
      EXPECT_LT(error_from_cpu(run), type == KvType::F16 ? 1e-3 : 1e-5) << attention.head_size;
    }
  }
}

TEST_P(Mixers, AttentionMatchesTheCpuOnQuantisedPages) {
  for (Attention attention : attentions()) {
    attention.kv_type = KvType::Q8;
    attention.head_size = round_up(attention.head_size, 32);
    // A code may round the other way, which is 1/127 of its block's largest value.
    EXPECT_LT(error_from_cpu([&](Workbench& bench) { return attend(bench, attention, {{67, true}, {2, false}}); }),
              3e-3)
        << attention.head_size;
  }
}

TEST_P(Mixers, AttentionMatchesTheCpuWhereKvSplitsTakeSeveralBlocks) {
  EXPECT_LT(
      error_from_cpu([](Workbench& bench) { return attend(bench, attentions()[0], {{2, false}, {1, false}}, 4300); }),
      1e-3);
}

TEST_P(Mixers, AttentionDoesNotDependOnHowRowsAreBatched) {
  for (const Attention& attention : attentions()) {
    Workbench whole(*gpu);
    Workbench cut(*gpu);
    EXPECT_TRUE(same_floats(attend(whole, attention, {{70, true}, {2, false}}),
                            attend(cut, attention, {{64, true}, {5, true}, {1, true}, {1, false}, {1, false}})));
  }
}

TEST_P(Mixers, AttentionHasTheSameBitsWhereBlocksTakeSeveralKvSplits) {
  Workbench together(*gpu);
  Workbench apart(*gpu);
  EXPECT_TRUE(same_floats(attend(together, attentions()[0], {{9, false}}, 1100),
                          attend(apart, attentions()[0], std::vector<Piece>(3, {3, false}), 1100)));
}

using LargeHeads = GpuTest;
ON_EVERY_GPU(LargeHeads);
INSTANTIATE_TEST_SUITE_P(TwoTeams, LargeHeads, testing::Values("roomy"), [](const auto& test) { return test.param; });

TEST_P(LargeHeads, PrefillMatchesTheCpuWhicheverRowsShareABlock) {
  for (const KvType type : {KvType::F16, KvType::Q8}) {
    const Attention attention = {.heads = 16, .kv_heads = 2, .head_size = 512, .rotary_size = 128, .kv_type = type};
    const auto [found, expected] = on_both([&](Workbench& bench) { return attend(bench, attention, {{41, true}}); });
    EXPECT_LT(relative_error(found, expected), type == KvType::F16 ? 1e-3 : 3e-3);
    Workbench cut(*gpu);
    EXPECT_TRUE(same_floats(found, attend(cut, attention, {{1, true}, {34, true}, {6, true}})));
  }
}

TEST_P(Mixers, DeltaNetMatchesTheCpuInBothForms) {
  const std::vector<Piece> pieces = {{2, true}, {1, false}, {131, true}, {5, false}, {1, true}};
  for (const int size : {32, 64, 128}) {
    for (const bool full_precision : {true, false}) {
      const DeltaNet sizes = {
          .key_heads = 2, .value_heads = size == 128 ? 2 : 6, .head_size = size, .full_precision = full_precision};
      const double error =
          error_from_cpu([&](Workbench& bench) { return DeltaNetCase(bench, sizes, total_rows(pieces)).run(pieces); });
      EXPECT_LT(error, full_precision ? 1e-5 : 2e-3) << size;
    }
  }
}

TEST_P(Mixers, DeltaNetMatchesTheCpuWithTiledHeads) {
  const std::vector<Piece> pieces = {{66, true}, {2, false}};
  const DeltaNet sizes = {.key_heads = 2, .value_heads = 4, .head_size = 128, .tiled_heads = true};
  EXPECT_LT(error_from_cpu([&](Workbench& bench) { return DeltaNetCase(bench, sizes, 68).run(pieces); }), 2e-3);
}

TEST_P(Mixers, DeltaNetDoesNotDependOnChunksThatEndOnTheGrid) {
  const DeltaNet sizes = {.key_heads = 1, .value_heads = 2, .head_size = 128};
  Workbench whole(*gpu);
  Workbench cut(*gpu);
  EXPECT_TRUE(
      same_floats(DeltaNetCase(whole, sizes, 134).run({{3, false}, {129, true}, {2, false}}),
                  DeltaNetCase(cut, sizes, 134)
                      .run({{1, false}, {2, false}, {61, true}, {64, true}, {4, true}, {1, false}, {1, false}})));
}

TEST_P(Mixers, ADeferredCommitEqualsSingleSteps) {
  constexpr int kRows = 5;
  const DeltaNet sizes = {.key_heads = 1, .value_heads = 2, .head_size = 32};
  for (int turn = 0; turn < 2 * (kRows + 1); ++turn) {
    const int kept = turn / 2;
    const bool has_notes = turn % 2 == 1;
    Workbench first(*gpu);
    DeltaNetCase single(first, sizes, kRows);
    single.run(std::vector<Piece>(kept, {1, false}));

    Workbench second(*gpu);
    DeltaNetCase deferred(second, sizes, kRows);
    if (has_notes)
      deferred.in.notes = second.put(std::vector<float>(deferred.in.mixed.size() + deferred.in.rates.size()));
    for (const bool committing : {false, true}) {
      std::vector<RowMeta> row_meta(kRows, {nullptr, deferred.state});
      row_meta[0] = {nullptr, deferred.state, 0, kRows, committing ? kept : 0};
      const Batch batch = {second.put(row_meta), kRows};
      const Operand out = committing ? Operand{} : second.blank_operand(kRows, deferred.width());
      gpu->run_once([&] { gpu->delta_net(batch, deferred.net, deferred.in, out); });
    }
    EXPECT_TRUE(same_floats(deferred.stored(), single.stored())) << kept << " " << has_notes;
  }
}

}  // namespace
}  // namespace moraine::compute
