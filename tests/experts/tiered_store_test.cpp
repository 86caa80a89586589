#include "experts/tiered_store.h"

#include <fstream>
#include <set>
#include <thread>

#include "base/stopwatch.h"
#include "compute/slow_link.h"
#include "experts/resident_store.h"
#include "gpu/workbench.h"
#include "support/temp_folder.h"

namespace moraine::experts {
namespace {

using namespace compute;
using quant::Type;

constexpr int kWidth = 64;
constexpr int kExperts = 12;
constexpr int kUsed = 3;
constexpr int kLongPrompt = 1030;
constexpr int kLongestPrompt = plan::kMaxSharedRows + 6;

class Tiers : public GpuTest {
 protected:
  Tiers() {
    Workbench bench(*cpu);
    const ExpertShape small(Type::Q4_0, Type::Q4_0, Type::Q5_0, kWidth, 32);
    const std::vector shapes = {small, ExpertShape(Type::F16, Type::Q8_0, Type::BF16, kWidth, 32), small};
    std::string content;
    for (const ExpertShape& shape : shapes) {
      layers.push_back({shape, kExperts, kUsed, 0, {{nullptr, content.size(), shape.bytes, shape.bytes, 0}}});
      const auto bytes = bench.random_experts(shape, kExperts);
      content.append(reinterpret_cast<const char*>(bytes.data()), shape.bytes * kExperts);
    }
    platform::write_file(folder / "experts", content);
    file = std::make_unique<platform::InputFile>(folder / "experts");
    for (Layer& layer : layers) layer.extents[0].file = file.get();
    layers[2].shape.activation = quant::Activation::limited(1);
    const std::vector<float> scales = bench.noise(kExperts + 2);
    for (int i = 0; i < kExperts; ++i) layers[2].scales.push_back({scales[i], scales[i + 1], scales[i + 2]});
    biases = bench.noise(kExperts * 32 + 1);
    layers[0].host_biases = {biases.data(), biases.data() + 1};
  }

  /// Takes steps and prompts of several sizes through every layer, and returns the residuals.
  std::vector<float> run(Store& store, const std::vector<int>& batches) {
    Workbench bench(*gpu);
    const ExpertScales* scales = bench.put(layers[2].scales);
    const HiddenBiases first_biases = {bench.put(biases), bench.put(std::vector(biases.begin() + 1, biases.end()))};
    std::vector<float> results;
    for (size_t index = 0; index < batches.size(); ++index) {
      const int rows = std::abs(batches[index]);
      const Batch batch = {nullptr, rows, batches[index] < 0};
      const Operand input = bench.random_operand(rows, kWidth);
      const Rows scores = bench.random_rows(rows, kExperts);
      const Rows residual = bench.random_rows(rows, kWidth);
      const auto program = [&] {
        for (int layer = 0; layer < std::ssize(layers); ++layer) {
          Scratch& scratch = gpu->scratch();
          const SelectedExperts selected = {scratch.take<int>(rows * kUsed), scratch.take<float>(rows * kUsed), rows,
                                            kUsed};
          const ExpertWork work = {layers[layer].shape,
                                   input,
                                   selected,
                                   scratch.rows(rows * kUsed, kWidth),
                                   layers[layer].scales.empty() ? nullptr : scales,
                                   layer == 0 ? first_biases : HiddenBiases{}};
          if (guesses != Guesses::kNone) {
            const Projection routing = {router(guesses == Guesses::kRight ? 0 : 1), {scores}};
            gpu->project(input, {&routing, 1});
          }
          gpu->route(scores, selected);
          store.request(layer, batch, work);
          gpu->mix(store.collect(layer, batch, work), residual);
        }
      };
      if (batch.is_prompt) {
        gpu->run_once(program);
      } else {
        gpu->run_step(index, program);
      }
      append(results, bench.get(residual));
    }
    return results;
  }

  /// The layers name the first of two routers, which lie in pinned RAM.
  Matrix router(int index) const {
    return {routers.get() + index * sizeof(float) * kWidth * kExperts, Type::F32, kWidth, kExperts};
  }
  void make_routers() {
    if (guesses == Guesses::kNone) return;
    const std::vector<float> weights = Workbench(*cpu).noise(2 * kWidth * kExperts);
    routers = gpu->allocate_host(sizeof(float) * weights.size());
    std::ranges::copy(weights, reinterpret_cast<float*>(routers.get()));
    for (Layer& layer : layers) layer.router = router(0);
  }

  std::vector<float> run_resident(const std::vector<int>& batches) {
    expert_gpu.reset();
    host_cache.reset();
    open({});  // The old device would replay the steps of an earlier store.
    make_routers();
    ResidentStore store(*gpu, *cpu, layers, {});
    return run(store, batches);
  }

  /// A store whose cache never has more than `cache_bytes`, however much of the arena is free.
  std::unique_ptr<TieredStore> tiered_store(Handoff handoff, size_t cache_bytes, size_t host_cache_bytes,
                                            size_t kept = 0) {
    expert_gpu.reset();
    host_cache.reset();
    open({handoff});
    if (link_rate > 0) gpu = with_slow_link(std::move(gpu), link_rate);
    make_routers();
    const Buffer filler = gpu->allocate(gpu->arena().spare_bytes() - cache_bytes, Lifetime::kSequence);
    if (!can_pin && !is_card()) emulated_gpu("unpinnable");
    // A card cannot be made to refuse, so it is not asked.
    host_cache = std::make_unique<HostCache>(layers, host_cache_bytes, disk,
                                             can_pin || !is_card() ? gpu.get() : nullptr, pin_limit);
    host_cache->fill(*cpu, {});
    if (expert_gpu_bytes > 0) open_expert_gpu();
    const TieredStore::Options options = {rates, kLongestPrompt, kept, expert_gpu.get()};
    return std::make_unique<TieredStore>(*gpu, *cpu, *host_cache, options);
  }

  /// The first attempt only shows how much of the arena is not for experts.
  void open_expert_gpu() {
    size_t arena_bytes = 16 * kMiB;
    for (int attempt = 0; attempt < 2; ++attempt) {
      expert_gpu.reset();
      further_gpu = open_another({Handoff::kSync}, round_up<size_t>(arena_bytes, 256));
      if (further_link_rate > 0) further_gpu = with_slow_link(std::move(further_gpu), further_link_rate);
      expert_gpu = std::make_unique<ExpertGpu>(*further_gpu, *cpu, *host_cache, expert_gpu_rates);
      arena_bytes = arena_bytes - further_gpu->arena().spare_bytes() + expert_gpu_bytes;
    }
  }

  /// What a step makes of the next layer's experts.
  enum class Guesses { kNone, kRight, kWrong };

  Guesses guesses = Guesses::kNone;
  Buffer routers;
  bool can_pin = true;
  uint64_t pin_limit = UINT64_MAX;
  uint64_t link_rate = 0;
  Rates rates{.link = 1e-9, .cpu = 1e-9, .cpu_per_row = 1e-10};
  TempFolder folder;
  std::unique_ptr<platform::InputFile> file;
  std::vector<Layer> layers;
  platform::DiskQueue disk;
  std::unique_ptr<HostCache> host_cache;
  std::vector<float> biases;
  size_t expert_gpu_bytes = 0;
  uint64_t further_link_rate = 0;
  ExpertGpu::Rates expert_gpu_rates = {.link = 1e-12, .ram = 1e-9, .disk = 1e-8};
  std::unique_ptr<Gpu> further_gpu;
  std::unique_ptr<ExpertGpu> expert_gpu;
};
ON_EVERY_GPU(Tiers);

TEST_P(Tiers, GiveTheBitsOfResidentExpertsWithAnyCache) {
  const std::vector batches = {1, 1, -5, 4, -40, 1, -kLongPrompt, 16, 1};  // Prompts are negative.
  const std::vector<float> expected = run_resident(batches);
  uint64_t selected = 0;
  for (const int rows : batches) selected += std::abs(rows) * kUsed * layers.size();

  for (const Handoff handoff : {Handoff::kSpin, Handoff::kSync}) {
    for (const size_t cache_bytes : {Cache::least_bytes(layers), total_bytes(layers) * 3 / 4}) {
      const auto store = tiered_store(handoff, cache_bytes, total_bytes(layers));
      EXPECT_TRUE(same_floats(run(*store, batches), expected));
      const Counters counters = store->take_counters(0);
      EXPECT_EQ(counters.vram + counters.link + counters.cpu, selected);
      EXPECT_GT(counters.link, 0U);
      EXPECT_GT(cache_bytes == Cache::least_bytes(layers) ? counters.cpu : counters.vram, 0U);
      EXPECT_EQ(counters.distinct, kExperts * layers.size());
    }
  }
}

TEST_P(Tiers, AStepPrefetchesTheNextLayersExpertsAndAWrongGuessChangesNoBit) {
  const std::vector batches = {1, 1, 1, 1, 3, 3, -40, 1, 1, 1, 3, 1, 1, 1};
  rates = {.link = 1e-12, .cpu = 1e-15};  // The CPU takes every miss, so only guesses cross in a step.
  for (const Guesses kind : {Guesses::kRight, Guesses::kWrong}) {
    guesses = kind;
    const std::vector<float> expected = run_resident(batches);
    for (const Handoff handoff : {Handoff::kSpin, Handoff::kSync}) {
      const auto store = tiered_store(handoff, total_bytes(layers) / 2, total_bytes(layers));
      EXPECT_TRUE(same_floats(run(*store, batches), expected));
      const Counters counters = store->take_counters(0);
      EXPECT_GT(counters.link, 0U);
      EXPECT_GE(counters.link_bytes, 10 * layers[0].shape.bytes);
    }
  }
}

TEST_P(Tiers, LongTransfersOverlapWithTheCpuAndChangeNoBit) {
  const std::vector batches = {1, 1, 1, 1, 3, 3, -40, 1, 1, 1, 16, 1, 1, 1};
  const size_t all = total_bytes(layers);
  rates = {.link = 1e-7, .cpu = 1e-7};
  for (const Guesses kind : {Guesses::kNone, Guesses::kRight, Guesses::kWrong}) {
    guesses = kind;
    link_rate = 0;
    const std::vector<float> expected = run_resident(batches);
    for (const auto& [handoff, cache_bytes, pinned, rate] : {std::tuple{Handoff::kSpin, all / 2, all, 10'000'000},
                                                             {Handoff::kSpin, all / 2, all / 3, 0},
                                                             {Handoff::kSync, all / 2, all, 0},
                                                             {Handoff::kSpin, Cache::least_bytes(layers), all, 0}}) {
      pin_limit = pinned == all ? UINT64_MAX : pinned;
      link_rate = rate;
      const auto store = tiered_store(handoff, cache_bytes, all);
      EXPECT_TRUE(same_floats(run(*store, batches), expected));
      const Counters counters = store->take_counters(0);
      EXPECT_GT(counters.cpu, 0U);
      EXPECT_EQ(counters.prefetched_bytes == counters.link_bytes, pinned == all);  // No kernel has fetched.
    }
  }
}

TEST_P(Tiers, TheCpuTakesRowsOfAMissThatIsStillCrossingAndChangesNoBit) {
  const std::vector batches = {1, 1, 1, 1, 3, 3, 1, 1, 1, 16, 1, 1, -5, 1};
  const size_t all = total_bytes(layers);
  rates = {.link = 1e-7, .cpu = 0.9e-7};
  layers[1].scales = layers[2].scales;
  uint64_t split = 0;  // On a slow GPU, right guesses arrive before they are needed.
  for (const Guesses kind : {Guesses::kRight, Guesses::kWrong}) {
    guesses = kind;
    link_rate = 0;
    const std::vector<float> expected = run_resident(batches);
    link_rate = 1'000'000;
    for (const Handoff handoff : {Handoff::kSpin, Handoff::kSync}) {
      const auto store = tiered_store(handoff, all / 2, all);
      EXPECT_TRUE(same_floats(run(*store, batches), expected));
      split += store->take_counters(0).split;
    }
  }
  EXPECT_GT(split, 0U);
}

TEST(GuessBudget, FillsTheTimeThatPcieRests) {
  constexpr std::chrono::milliseconds kRest(2);
  GuessBudget budget;
  EXPECT_EQ(budget.allowance(1, 1e-3, 0), 0);
  double longest = 0;
  for (int step = 0; step < 60; ++step) {
    const Stopwatch stopwatch;
    budget.open(1);
    std::this_thread::sleep_for(kRest);
    budget.close();
    longest = std::max(longest, stopwatch.seconds());
  }
  const int experts = budget.allowance(1, 1e-4, 0);
  EXPECT_GE(experts, 19);
  EXPECT_LE(experts, longest / 1e-4 + 1);
  EXPECT_EQ(budget.allowance(2, 1e-4, 0), 0);  // A step of two rows has its own rests.
  EXPECT_EQ(budget.allowance(1, 10 * longest, 0), 0);
  EXPECT_EQ(budget.allowance(1, 1e-4, 3), experts + 3);
  EXPECT_EQ(budget.allowance(1, 1e-4, -experts - 2), 0);
}

TEST_P(Tiers, ASlowLinkTakesItsTimeAndChangesNoBit) {
  link_rate = 200'000;
  for (const Handoff handoff : {Handoff::kSpin, Handoff::kSync}) {
    for (const int rows : {4, -4}) {
      const std::vector<float> expected = run_resident({rows});
      const auto store = tiered_store(handoff, Cache::least_bytes(layers), total_bytes(layers));
      const Stopwatch watch;
      EXPECT_TRUE(same_floats(run(*store, {rows}), expected));
      const Counters counters = store->take_counters(0);
      EXPECT_GT(counters.link_bytes, 0U);
      EXPECT_GE(watch.seconds() * link_rate, counters.link_bytes + counters.cpu * sizeof(float) * kWidth);
    }
  }
}

TEST_P(Tiers, ALongPromptMovesEachExpertOnceAndLeavesTheCacheWarm) {
  const auto store = tiered_store(Handoff::kSpin, total_bytes(layers), total_bytes(layers));
  run(*store, {-kLongPrompt});
  EXPECT_EQ(store->take_counters(0).link_bytes, total_bytes(layers));
  run(*store, {4});
  EXPECT_EQ(store->take_counters(0).vram, 4 * kUsed * layers.size());
}

TEST_P(Tiers, AFastCpuTakesAsMuchOfALongPromptAsItMay) {
  rates = {.link = 1, .cpu = 1e-3, .cpu_per_row = 1e-9};
  for (const int rows : {plan::kMaxSharedRows, kLongestPrompt}) {
    const std::vector<float> expected = run_resident({-rows});
    const auto store = tiered_store(Handoff::kSpin, Cache::least_bytes(layers), total_bytes(layers));
    EXPECT_TRUE(same_floats(run(*store, {-rows}), expected));
    const uint64_t by_cpu = store->take_counters(0).cpu;
    EXPECT_LE(by_cpu, plan::kMaxHostSelected * layers.size());
    EXPECT_EQ(by_cpu > plan::kMaxHostSelected * (layers.size() - 1), rows == plan::kMaxSharedRows);
  }
}

TEST_P(Tiers, GiveTheSameBitsWithExpertsOnDisk) {
  const std::vector batches = {1, 1, -5, 4, -40, 1, 1, 1, -kLongPrompt, 16, 1};
  const std::vector<float> expected = run_resident(batches);
  const size_t least = Cache::least_bytes(layers);
  const size_t half = total_bytes(layers) / 2;
  for (const auto& [cache_bytes, host_cache_bytes] :
       {std::pair{least, least}, {half, least}, {least, half}, {half, half}}) {
    const auto store = tiered_store(Handoff::kSync, cache_bytes, host_cache_bytes, cache_bytes);
    EXPECT_TRUE(same_floats(run(*store, batches), expected)) << cache_bytes << " and " << host_cache_bytes;
    EXPECT_GT(store->take_counters(0).disk, 0U);
  }
}

TEST_P(Tiers, GiveTheSameBitsFromRamThatCannotBePinned) {
  const std::vector batches = {1, 1, -40, 4, 16, 1};
  const std::vector<float> expected = run_resident(batches);
  const size_t all = total_bytes(layers);
  can_pin = false;
  for (const auto& [handoff, host_cache_bytes] : {std::pair{Handoff::kSpin, all}, {Handoff::kSync, all / 2}}) {
    EXPECT_TRUE(same_floats(run(*tiered_store(handoff, all / 2, host_cache_bytes), batches), expected));
  }
  // Steps alone fill the cache, with an expert a layer.
  const auto store = tiered_store(Handoff::kSpin, all, all);
  run(*store, {16});
  EXPECT_FALSE(host_cache->is_pinned(0, 0));
  EXPECT_EQ(store->take_counters(0).link_bytes, all / kExperts);
  run(*store, {16});
  EXPECT_GT(store->take_counters(0).vram, 0U);
}

TEST_P(Tiers, GiveTheSameBitsUnderWindowsRules) {
  const std::vector batches = {1, 1, -40, 4, 16, 1};
  const std::vector<float> expected = run_resident(batches);
  const size_t all = total_bytes(layers);
  const ForcedWddm forced;
  pin_limit = all / 3;
  for (const Handoff handoff : {Handoff::kSpin, Handoff::kSync}) {
    EXPECT_TRUE(same_floats(run(*tiered_store(handoff, all / 2, all), batches), expected));
    EXPECT_TRUE(host_cache->is_pinned(0, 0));
    EXPECT_FALSE(host_cache->is_pinned(static_cast<int>(layers.size()) - 1, 0));
  }
}

TEST_P(Tiers, APromptReadsEachExpertOnce) {
  const auto store = tiered_store(Handoff::kSync, Cache::least_bytes(layers), total_bytes(layers) / 5);
  run(*store, {-200});
  EXPECT_EQ(store->take_counters(0).disk_bytes, total_bytes(layers));
}

TEST_P(Tiers, RamDoesNotRepeatWhatVramKeeps) {
  const size_t all = total_bytes(layers);
  const auto in_memory = [&](size_t kept) {
    const auto store = tiered_store(Handoff::kSync, all / 2, all / 2, kept);
    run(*store, std::vector(30, 1));
    Survey survey;
    store->add_to(survey);
    return all - survey.disk_bytes;
  };
  EXPECT_GT(in_memory(all / 3), in_memory(0) + all / 8);
}

TEST_P(Tiers, VramAndRamSwapExpertsAndReadNoneAgain) {
  const size_t all = total_bytes(layers);
  const std::vector batches(60, 1);
  const std::vector<float> expected = run_resident(batches);
  rates = {.link = 1e-9, .cpu = 1e-6};  // Every miss crosses PCIe.
  const auto store = tiered_store(Handoff::kSync, all / 2, all * 3 / 4, all / 2);
  EXPECT_TRUE(same_floats(run(*store, batches), expected));
  const auto only_in_vram = [&] {
    Survey survey;
    store->add_to(survey);
    std::set<std::pair<int, int>> found;
    for (int layer = 0; layer < std::ssize(layers); ++layer) {
      for (int expert = 0; expert < kExperts; ++expert) {
        if (!host_cache->cache().find(layer, expert)) found.emplace(layer, expert);
      }
    }
    EXPECT_EQ(survey.disk_bytes, 0U);
    return found;
  };
  const auto before = only_in_vram();
  store->take_counters(0);
  EXPECT_TRUE(same_floats(run(*store, batches), expected));
  EXPECT_NE(only_in_vram(), before);
  EXPECT_EQ(store->take_counters(0).disk_bytes, 0U);
}

TEST_P(Tiers, ExpertsThatVramHasToGiveUpReturnToRam) {
  const size_t all = total_bytes(layers);
  const std::vector batches(30, 1);
  const std::vector<float> expected = run_resident(batches);
  rates = {.link = 1e-9, .cpu = 1e-6};
  const auto store = tiered_store(Handoff::kSync, all / 2, all * 3 / 4, all / 2);
  run(*store, batches);
  const size_t before = host_cache->cache().bytes();
  {
    const Buffer scratch = gpu->allocate(gpu->arena().spare_bytes() - Cache::least_bytes(layers), Lifetime::kSequence);
    gpu->zero(scratch.get(), all / 2);
    Survey survey;
    store->add_to(survey);
    EXPECT_EQ(survey.ram_bytes, before);
  }
  EXPECT_TRUE(same_floats(run(*store, batches), expected));
}

TEST_P(Tiers, ReadsOnAGuessChangeNoBit) {
  std::vector batches(12, 16);  // These earn right guesses the trust that small experts need.
  batches.insert(batches.end(), {1, 1, 1, 1, 3, -40, 1, 1, 1, 16, 1, 1, 1});
  const size_t third = total_bytes(layers) / 3;
  for (const Guesses kind : {Guesses::kRight, Guesses::kWrong}) {
    guesses = kind;
    const std::vector<float> expected = run_resident(batches);
    for (const size_t host_cache_bytes : {Cache::least_bytes(layers), third})
      EXPECT_TRUE(same_floats(run(*tiered_store(Handoff::kSync, third, host_cache_bytes, third), batches), expected));
  }
}

TEST_P(Tiers, AnExpertGpuChangesNoBit) {
  // In the longest prompt it has more choices than it has room for.
  const std::vector batches = {1, 1, -40, 1, 4, 1, 16, -5, 1, 1, -kLongPrompt, 16, 1};
  const size_t all = total_bytes(layers);
  guesses = Guesses::kRight;
  const std::vector<float> expected = run_resident(batches);
  expert_gpu_bytes = all / 2;
  // On one card, its work could be queued behind a spinning kernel.
  for (const auto& [handoff, host_cache_bytes] : {std::pair{is_card() ? Handoff::kSync : Handoff::kSpin, all},
                                                  {Handoff::kSync, all / 3},
                                                  {Handoff::kSync, Cache::least_bytes(layers)}}) {
    const auto store = tiered_store(handoff, all / 6, host_cache_bytes, host_cache_bytes < all ? all : 0);
    EXPECT_TRUE(same_floats(run(*store, batches), expected)) << host_cache_bytes;
    EXPECT_GT(store->take_counters(0).vram, kLongPrompt / 2);
  }
}

TEST_P(Tiers, AnExpertGpuWorksInAPromptThatTheMailboxCannotHoldAndChangesNoBit) {
  std::vector batches(20, 1);
  batches.push_back(-kLongestPrompt);
  const std::vector<float> expected = run_resident(batches);
  expert_gpu_bytes = total_bytes(layers);
  const auto store = tiered_store(Handoff::kSync, Cache::least_bytes(layers), Cache::least_bytes(layers));
  EXPECT_TRUE(same_floats(run(*store, batches), expected));
  EXPECT_TRUE(expert_gpu->has_taken());
}

TEST_P(Tiers, AnExpertGpuTakesItsLeastUsedExpertsFirst) {
  const size_t all = total_bytes(layers);
  expert_gpu_bytes = all;
  const auto store = tiered_store(Handoff::kSync, Cache::least_bytes(layers), all);
  for (int expert = 0; expert <= 3; ++expert) {
    further_gpu->drain_prefetches();
    expert_gpu->begin(0);
    if (expert < 3) expert_gpu->offer(expert, false);
  }
  constexpr int kHalf = plan::kMaxExpertGpuChoices / 2;
  std::vector<Use> misses = {{0, 0, kHalf + 1}, {1, 0, kHalf}, {5, 0, 1}, {2, 0, 1}};
  EXPECT_EQ(expert_gpu->take(misses).size(), 2U);
  ASSERT_EQ(misses.size(), 2U);
  EXPECT_EQ(misses[0].expert, 0);
  EXPECT_EQ(misses[1].expert, 5);
}

TEST_P(Tiers, AnExpertGpuHoldsWhatRamLacksUnlessItsLinkIsSlowerThanTheDisk) {
  const size_t all = total_bytes(layers);
  const std::vector batches(40, 1);
  const std::vector<float> expected = run_resident(batches);
  const auto disk_bytes = [&] {
    const auto store = tiered_store(Handoff::kSync, Cache::least_bytes(layers), all / 2);
    run(*store, batches);
    store->take_counters(0);
    EXPECT_TRUE(same_floats(run(*store, batches), expected));
    return store->take_counters(0).disk_bytes;
  };
  const uint64_t alone = disk_bytes();
  expert_gpu_bytes = all / 2;
  EXPECT_LT(disk_bytes(), alone / 4);
  expert_gpu_rates.link = 1;
  EXPECT_GT(disk_bytes(), alone / 2);
}

TEST_P(Tiers, AnExpertGpuFillsNoFasterThanItsLinkAllows) {
  const std::vector batches(20, 1);
  const std::vector<float> expected = run_resident(batches);
  expert_gpu_bytes = total_bytes(layers);
  further_link_rate = 50'000;
  const auto store = tiered_store(Handoff::kSync, Cache::least_bytes(layers), total_bytes(layers));
  const Stopwatch watch;
  EXPECT_TRUE(same_floats(run(*store, batches), expected));
  size_t held = 0;
  for (int layer = 0; layer < std::ssize(layers); ++layer) {
    for (int expert = 0; expert < kExperts; ++expert)
      held += expert_gpu->holds(layer, expert) ? layers[layer].shape.bytes : 0;
  }
  EXPECT_LE(held, watch.seconds() * further_link_rate);
  EXPECT_GT(held + further_gpu->prefetch_backlog(), 0U);
}

TEST_P(Tiers, AFailedReadLeavesNoWrongExpertBehind) {
  const std::vector batches = {-40, 1, 4};
  const std::vector<float> expected = run_resident(batches);
  const std::string content = platform::read_file(file->path(), kGiB);
  for (const auto& [failing, further_bytes] : {std::pair{-40, 0}, {16, 0}, {-40, 50'000}, {16, 50'000}}) {
    expert_gpu_bytes = further_bytes;
    const auto store = tiered_store(Handoff::kSync, total_bytes(layers), total_bytes(layers) / 2);
    std::filesystem::resize_file(file->path(), layers[0].bytes() + layers[1].bytes() / 2);
    EXPECT_THROW(run(*store, {failing}), Error);
    std::ofstream(file->path(), std::ios::binary) << content;
    EXPECT_TRUE(same_floats(run(*store, batches), expected));
  }
}

}  // namespace
}  // namespace moraine::experts
