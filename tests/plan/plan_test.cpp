#include "plan/plan.h"

#include <gmock/gmock.h>

#include <bit>
#include <random>

#include "base/units.h"
#include "support/error_of.h"

namespace moraine::plan {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr uint64_t kGB = 1'000'000'000;
constexpr uint64_t kOverhead = 500 * kMiB;

/// At 4.5 bits a weight.
ModelSizes model_of(int layers, int experts, int used, uint64_t expert_bytes, uint64_t dense_bytes, int width) {
  const uint64_t selected = used * expert_bytes;
  const LayerSizes layer = {
      dense_bytes, 32 * kKiB, kMiB, experts * expert_bytes, selected, (dense_bytes + selected) * 16 / 9};
  return {.layers = std::vector(layers, layer),
          .head = {.dense_bytes = width * 125'000ULL},
          .width = width,
          .vocabulary = 150'000,
          .context = 262144,
          .host_bytes = width * 150'000ULL,
          .row_bytes = width * 90ULL,
          .least_cache_bytes = experts > 0 ? expert_bytes : 0,
          .exchange_bytes = 100 * kMiB};
}

ModelSizes coder() { return model_of(48, 512, 10, 1'769'472, 26'000'000, 2048); }  // 42 GiB.
ModelSizes dense_model() { return model_of(52, 0, 0, 0, 300'000'000, 6656); }

GpuProfile card(uint64_t bytes, double link, Speed speed = {640e9, 5e13}) {
  return {.free_bytes = bytes - kOverhead, .overhead_bytes = kOverhead, .speed = speed, .link_rate = link};
}

Machine large_machine() { return {.available_ram = 120 * kGiB, .gpus = {card(80 * kGiB, 42e9, {3e12, 7e13})}}; }

std::vector<int> gpus_of(const Plan& plan) {
  std::vector<int> numbers;
  numbers.reserve(plan.stages.size());
  for (const StagePlan& stage : plan.stages) numbers.push_back(stage.gpu.value_or(-1));
  return numbers;
}

uint64_t least_named_in(const std::string& refusal) {
  return std::stoull(refusal.substr(refusal.find("least ") + 6)) * kMiB;
}

TEST(Plan, AModelThatFitsStaysInVram) {
  const Plan plan = make_plan(large_machine(), coder(), {});
  ASSERT_THAT(gpus_of(plan), ElementsAre(0));
  EXPECT_EQ(plan.stages[0].mode, Mode::kResident);
  EXPECT_EQ(plan.context, coder().context);
}

TEST(Plan, ACapOnVramMakesItACache) {
  const Plan plan = make_plan(large_machine(), coder(), {.vram = {12 * kGiB}});
  ASSERT_THAT(gpus_of(plan), ElementsAre(0));
  EXPECT_EQ(plan.stages[0].mode, Mode::kTiered);
  EXPECT_FALSE(plan.stages[0].reads_disk());
  EXPECT_EQ(plan.stages[0].exclusive_bytes, 0);
  EXPECT_EQ(plan.window, kMaxPromptChunk);
  EXPECT_GT(plan.context, 200000);
}

TEST(Plan, KnowsHowMuchRamCanBePinned) {
  Machine machine = large_machine();
  const Plan unlimited = make_plan(machine, coder(), {.vram = {12 * kGiB}});
  EXPECT_GE(unlimited.stages[0].pin_limit, unlimited.stages[0].host_cache_bytes);
  machine.pinnable_ram = 8 * kGiB;
  const Plan limited = make_plan(machine, coder(), {.vram = {12 * kGiB}});
  EXPECT_EQ(limited.stages[0].pin_limit + limited.far_bytes, 8 * kGiB);
  EXPECT_EQ(limited.stages[0].host_cache_bytes, unlimited.stages[0].host_cache_bytes);
  EXPECT_LT(limited.forecast.decode, unlimited.forecast.decode);
}

/// Like Qwen3-Coder-30B, whose KV cache takes 96 KiB a token.
ModelSizes with_large_kv_cache() {
  ModelSizes model = model_of(48, 128, 8, 2'860'000, 12'000'000, 2048);
  for (LayerSizes& layer : model.layers) {
    layer.page_bytes = 128 * kKiB;
    layer.recurrent_bytes = 0;
  }
  return model;
}

TEST(Plan, TheContextSuitsAnAgentAndNeverFallsOnALargerCard) {
  for (const ModelSizes& model : {with_large_kv_cache(), coder(), dense_model()}) {
    for (const Limits& limits : {Limits{}, Limits{.gpus = {{0}}}}) {
      int before = make_plan({32 * kGiB}, model, {}).context;
      EXPECT_GE(before, kAgentContext);
      for (const int gib : {6, 8, 10, 12, 16, 17, 18, 20, 24, 28, 32, 48}) {
        const int context = make_plan({32 * kGiB, {}, {card(gib * kGiB, 25e9)}}, model, limits).context;
        EXPECT_GE(context, std::exchange(before, context)) << gib;
      }
    }
  }
}

TEST(Plan, ACardThatHoldsTheModelAndAnAgentsContextKeepsAllExperts) {
  const Plan plan = make_plan({64 * kGiB, {}, {card(32 * kGiB, 25e9)}}, with_large_kv_cache(), {});
  EXPECT_EQ(plan.stages.back().mode, Mode::kResident);
  EXPECT_EQ(plan.far_bytes, 0);
  EXPECT_GT(plan.context, 100000);
}

TEST(Plan, AServersRequestsAndPrefixCacheGoBeforeExperts) {
  const auto with = [](std::optional<Serving> serving) {
    return make_plan(large_machine(), coder(), {.vram = {12 * kGiB}, .ram = 16 * kGiB, .serving = serving});
  };
  const Plan usual = with(Serving{kGiB});
  EXPECT_EQ(usual.cache_ram, 6 * coder().total().recurrent_bytes);
  EXPECT_GT(with({}).stages[0].host_cache_bytes, usual.stages[0].host_cache_bytes + kGiB);
  const Plan large = with(Serving{kGiB, 8 * kGiB});
  EXPECT_EQ(large.cache_ram, 8 * kGiB);
  EXPECT_LT(large.stages[0].host_cache_bytes + large.spare_ram, 7 * kGiB);
  EXPECT_EQ(with(Serving{kGiB, 64 * kGiB}).stages[0].host_cache_bytes, usual.stages[0].host_cache_bytes);
}

TEST(Plan, AServersReserveGivesWayToAnEssentialContext) {
  for (const ModelSizes& model : {with_large_kv_cache(), coder()}) {
    const auto with = [&](uint64_t ram, std::optional<Serving> serving, std::optional<int> context = {}) {
      return make_plan({64 * kGiB}, model, {.ram = ram, .serving = serving}, context);
    };
    const uint64_t least = least_named_in(error_of([&] { with(kMiB, {}); }));
    for (const uint64_t ram : {least, least + 100 * kMiB, least + 400 * kMiB}) {
      const int longest = with(ram, {}, 32768).context;
      const Plan served = with(ram, Serving{48 * kMiB});
      EXPECT_EQ(served.context, with(ram, {}).context);
      EXPECT_GE(served.context, std::bit_floor<unsigned>(longest));
      EXPECT_LE(served.ram_bytes, ram);
      EXPECT_EQ(with(ram, Serving{48 * kMiB}, longest).context, longest);
    }
  }
}

TEST(Plan, VramStandsInForRamThatIsShort) {
  const Plan plan = make_plan(large_machine(), coder(), {.vram = {24 * kGiB}, .ram = 36 * kGiB});
  EXPECT_TRUE(plan.stages[0].reads_disk());
  EXPECT_GT(plan.stages[0].exclusive_bytes, 5 * kGiB);
  EXPECT_LT(plan.disk_bytes, kMiB);
}

TEST(Plan, PagesThatVramHasNoRoomForLieInRam) {
  const auto with = [](uint64_t cap) { return make_plan(large_machine(), coder(), {.vram = {cap}}, 262144); };
  EXPECT_EQ(with(12 * kGiB).far_bytes, 0);
  const Plan plan = with(6 * kGiB);
  EXPECT_EQ(plan.context, 262144);
  EXPECT_GT(plan.far_bytes, kGiB);
  EXPECT_GT(plan.stages[0].near_bytes, 3 * kGiB);
}

TEST(Plan, ARefusalNamesTheLeastVramThatRuns) {
  const auto with = [](uint64_t cap) { return make_plan(large_machine(), coder(), {.vram = {cap}}); };
  const uint64_t least = least_named_in(error_of([&] { with(kGiB); }));
  EXPECT_THAT(gpus_of(with(least)), ElementsAre(0));
  EXPECT_THAT(error_of([&] { with(least - kMiB); }), HasSubstr("--vram allows"));
}

TEST(Plan, ARefusalNamesTheLeastRamThatRuns) {
  const auto with = [](uint64_t cap) { return make_plan({64 * kGiB}, coder(), {.ram = cap}); };
  const uint64_t least = least_named_in(error_of([&] { with(kGiB); }));
  EXPECT_GT(with(least).disk_bytes, 40 * kGiB);
  EXPECT_THAT(error_of([&] { with(least - 2 * kMiB); }), HasSubstr("--ram allows"));
  EXPECT_THAT(error_of([] { make_plan({kGiB}, coder(), {}); }), HasSubstr("Close other programs"));
}

TEST(Plan, TheCpuTakesTheDenseLayersThatACardHasNoRoomFor) {
  const Machine machine = {.available_ram = 32 * kGiB, .gpus = {card(12 * kGiB, 25e9)}};
  for (const Limits& limits : {Limits{}, Limits{.gpus = {{0}}}}) {
    const Plan plan = make_plan(machine, dense_model(), limits);
    ASSERT_THAT(gpus_of(plan), ElementsAre(-1, 0));
    EXPECT_GT(plan.stages[1].layers, 25);
  }
}

TEST(Plan, NothingStreamsOverASlowLinkAndAnUnsupportedGpuIsSkipped) {
  const Machine machine = {.available_ram = 62 * kGiB,
                           .gpus = {card(32 * kGB, 50e9),
                                    card(24 * kGB, 0.5e9, {960e9, 3e13}),
                                    {.is_unified = true, .unusable = "No code."}},
                           .disk_rate = 5.3e9};
  const Plan plan = make_plan(machine, model_of(40, 384, 6, 9'700'000, 150'000'000, 5120), {});
  ASSERT_THAT(gpus_of(plan), ElementsAre(0, 1));
  EXPECT_EQ(plan.stages[0].mode, Mode::kTiered);
  EXPECT_EQ(plan.stages[1].mode, Mode::kResident);
  EXPECT_EQ(plan.stages[1].layers, 5);
  ASSERT_EQ(plan.left_out.size(), 1);
  EXPECT_EQ(plan.left_out[0].gpu, 2);
}

TEST(Plan, ACardOnASlowLinkThatCanHoldNoStageHoldsExperts) {
  ModelSizes model = model_of(40, 384, 6, 9'700'000, 150'000'000, 5120);
  for (int layer = 21; layer < model.layer_count(); ++layer) model.layers[layer].joined = true;
  Machine machine = {.available_ram = 62 * kGiB, .gpus = {card(32 * kGB, 50e9)}, .disk_rate = 5.3e9};
  const Plan alone = make_plan(machine, model, {});
  machine.gpus.push_back(card(24 * kGB, 0.5e9, {960e9, 3e13}));
  const Plan plan = make_plan(machine, model, {});
  ASSERT_THAT(gpus_of(plan), ElementsAre(0));
  EXPECT_THAT(plan.stages[0].expert_gpu, testing::Optional(testing::Field(&ExpertGpuPlan::gpu, 1)));
  EXPECT_GT(plan.stages[0].expert_gpu_bytes(), 22 * kGB);
  EXPECT_LT(plan.disk_bytes, alone.disk_bytes - 21 * kGB);
  EXPECT_GT(plan.forecast.decode, alone.forecast.decode);
  EXPECT_TRUE(plan.left_out.empty());

  EXPECT_FALSE(make_plan(machine, model, {.split = {40, 0}}).stages[0].expert_gpu);
  machine.gpus[1].link_rate = 0.01e9;
  EXPECT_EQ(make_plan(machine, model, {}).left_out.size(), 1);
}

TEST(Plan, CardsOnSlowLinksAreLeftOutIfTheOthersHoldTheModel) {
  const GpuProfile fast = card(32 * kGB, 25e9);
  const GpuProfile slow = card(32 * kGB, 0.9e9);
  const Plan plan = make_plan({.available_ram = 62 * kGiB, .gpus = {fast, slow, fast, slow}}, coder(), {});
  EXPECT_THAT(gpus_of(plan), ElementsAre(0, 2));
  ASSERT_EQ(plan.left_out.size(), 2);
  EXPECT_THAT(plan.left_out[0].reason, HasSubstr("link of 0.9 GB/s"));
}

TEST(Plan, UnifiedMemoryIsCountedOnce) {
  Machine machine = {.available_ram = 32 * kGiB, .gpus = {card(32 * kGiB, 100e9, {220e9, 1e13})}};
  machine.gpus[0].is_unified = true;
  const Plan plan = make_plan(machine, coder(), {});
  ASSERT_EQ(plan.stages.back().gpu, 0);
  EXPECT_GT(plan.ram_bytes, plan.stages.back().arena_bytes + plan.stages.back().host_cache_bytes);
  EXPECT_LE(plan.ram_bytes, 32 * kGiB);
}

TEST(Plan, ASplitIsObeyed) {
  const Plan plan = make_plan(large_machine(), coder(), {.gpus = {{0, 0}}, .split = {30, 10}});
  ASSERT_THAT(gpus_of(plan), ElementsAre(-1, 0, 0));
  EXPECT_EQ(plan.stages[1].first_layer, 8);
  EXPECT_EQ(plan.stages[2].layers, 10);
  EXPECT_LE(plan.stages[1].arena_bytes, 40 * kGiB);
}

TEST(Plan, JoinedLayersStayOnOneDevice) {
  ModelSizes model = coder();
  for (int layer = 0; layer < model.layer_count(); ++layer) model.layers[layer].joined = layer % 16 != 0;
  const Machine machine = {.available_ram = 120 * kGiB, .gpus = {card(32 * kGiB, 1e9), card(24 * kGiB, 1e9)}};
  ASSERT_NE(make_plan(machine, coder(), {}).stages.at(1).first_layer % 16, 0);
  const Plan plan = make_plan(machine, model, {});
  ASSERT_GT(plan.stages.size(), 1);
  for (const StagePlan& stage : plan.stages) EXPECT_EQ(stage.first_layer % 16, 0);

  EXPECT_EQ(make_plan(machine, model, {.split = {16, 16}}).stages.size(), 3);
  EXPECT_THAT(error_of([&] { make_plan(machine, model, {.split = {20, 28}}); }), HasSubstr("layers 16 to 31"));
}

TEST(Plan, WrongLimitsAreNamed) {
  const auto refusal = [](const Limits& limits) {
    return error_of([&] { make_plan(large_machine(), coder(), limits); });
  };
  EXPECT_THAT(refusal({.gpus = {{1}}}), HasSubstr("There is no GPU 1"));
  EXPECT_THAT(refusal({.split = {49}}), HasSubstr("the model has 48"));
  EXPECT_THAT(refusal({.gpus = {{0, 0}}, .split = {48}}), HasSubstr("for each of --gpus"));
  EXPECT_THAT(refusal({.vram = {kGiB, kGiB}}), HasSubstr("2 values for 1 GPU"));
  EXPECT_THAT(refusal({.vram = {600 * kMiB}, .split = {4}}), HasSubstr("The layers of GPU 0 need at least"));
}

class RandomPlans : public testing::Test {
 protected:
  static constexpr int kContext = 4096;

  double between(double least, double most) {
    return least * std::pow(most / least, std::uniform_real_distribution()(random_));
  }
  uint64_t bytes(double least, double most) { return static_cast<uint64_t>(between(least, most)); }
  GpuProfile any_card() {
    return card(bytes(1e9, 32e9), between(0.2e9, 60e9), {between(1e11, 2e12), between(2e12, 1e14)});
  }

  void draw() {
    const int experts = random_() % 5 == 0 ? 0 : 64;
    model = model_of(3 + random_() % 8, experts, experts / 16, bytes(1e6, 2e8), bytes(1e7, 1e9), 2048);
    machine = {bytes(14e9, 128e9), {.speed = {between(1e10, 2e11), between(1e11, 3e12)}}, {}, between(2e8, 1e10)};
    for (int count = random_() % 4; count > 0; --count) machine.gpus.push_back(any_card());
  }

  ModelSizes model;
  Machine machine;

 private:
  std::mt19937 random_{11};
};

TEST_F(RandomPlans, ExceedNoBudget) {
  for (int round = 0; round < 300; ++round) {
    draw();
    const uint64_t ram = bytes(14e9, 128e9);
    const Plan plan = make_plan(machine, model, {.ram = ram});
    uint64_t held = model.host_bytes + plan.spare_ram;
    int next = 0;
    for (const StagePlan& stage : plan.stages) {
      ASSERT_EQ(std::exchange(next, next + stage.layers), stage.first_layer);
      const LayerSizes sizes = model.sum(stage.first_layer, stage.layers);
      const uint64_t state = sizes.recurrent_bytes + (plan.context + 63) / 64 * sizes.page_bytes;
      const uint64_t working = sizes.dense_bytes + stage.chunk * model.row_bytes;
      const uint64_t experts = stage.mode == Mode::kResident ? sizes.expert_bytes : model.least_cache_bytes;
      ASSERT_LE(state + experts + (stage.gpu ? working : 0), stage.arena_bytes + stage.far_bytes) << round;
      ASSERT_GE(stage.host_cache_bytes, stage.mode == Mode::kResident ? 0 : experts) << round;
      ASSERT_LE(stage.arena_bytes, stage.gpu ? machine.gpus[*stage.gpu].free_bytes : ram) << round;
      if (const std::optional<ExpertGpuPlan>& further = stage.expert_gpu) {
        ASSERT_THAT(gpus_of(plan), testing::Not(testing::Contains(further->gpu))) << round;
        ASSERT_LE(further->arena_bytes, machine.gpus[further->gpu].free_bytes) << round;
      }
      held += stage.gpu ? stage.host_cache_bytes + stage.far_bytes : working + stage.arena_bytes;
    }
    ASSERT_EQ(next, model.layer_count());
    ASSERT_LE(std::max(held, plan.ram_bytes), std::min(ram, machine.available_ram)) << round;
  }
}

TEST_F(RandomPlans, NeverGetAShorterContextWithMoreMemoryOrAnotherGpu) {
  const auto context = [&](const Machine& on) { return make_plan(on, model, {}).context; };
  for (int round = 0; round < 200; ++round) {
    draw();
    for (LayerSizes& layer : model.layers) layer.page_bytes <<= round % 10;
    const int before = context(machine);
    Machine more = machine;
    more.available_ram += bytes(1e8, 6e10);
    ASSERT_GE(context(more), before) << round;
    more = machine;
    more.gpus.push_back(any_card());
    ASSERT_GE(context(more), before) << round;
    if (machine.gpus.empty()) continue;
    more = machine;
    more.gpus[round % more.gpus.size()].free_bytes += bytes(1e8, 3e10);
    ASSERT_GE(context(more), before) << round;
  }
}

TEST_F(RandomPlans, NeverGetSlowerWithMoreMemoryOrAnotherGpu) {
  const auto seconds = [&](const Machine& on) { return make_plan(on, model, {}, kContext).forecast.turn_seconds; };
  for (int round = 0; round < 300; ++round) {
    draw();
    const double before = seconds(machine) + 2e-6;  // The search rounds to microseconds.
    Machine more = machine;
    more.available_ram += bytes(1e8, 6e10);
    ASSERT_LE(seconds(more), before) << round;
    more = machine;
    more.gpus.insert(more.gpus.begin() + round % (more.gpus.size() + 1), any_card());
    ASSERT_LE(seconds(more), before) << round;
    if (machine.gpus.empty()) continue;
    more = machine;
    more.gpus[round % more.gpus.size()].free_bytes += bytes(1e8, 3e10);
    ASSERT_LE(seconds(more), before) << round;
  }
}

}  // namespace
}  // namespace moraine::plan
