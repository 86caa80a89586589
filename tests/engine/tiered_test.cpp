// What befalls a GPU that caches experts during a long run. On whatever GPU there is, the emulator included.

#include <gmock/gmock.h>
#include <poll.h>
#include <pthread.h>

#include <csignal>
#include <thread>

#include "compute/gpu_discovery.h"
#include "emulator/traits.h"
#include "engine/cache/store.h"
#include "engine/client.h"
#include "plan/fit.h"

namespace moraine::engine {
namespace {

using namespace std::chrono_literals;

bool is_emulated() { return compute::find_gpus()[0].info.name == "Emulated GPU"; }

/// With VRAM for some of the experts.
Settings tiered_settings(const gguf::Reader& file) {
  Settings settings = settings_for({0});
  settings.context = 256;
  const models::Layout layout = models::Model::describe(file, settings.kv_type);
  const plan::Machine machine = machine_for(layout, settings);
  const plan::Range all(layout, 0, layout.layer_count());
  settings.placement.vram = {plan::least_vram(layout, machine.gpus[0], all) + all.sizes.expert_bytes / 8};
  return settings;
}

class Tiered : public testing::Test {
 protected:
  void SetUp() override {
    if (compute::find_gpus().empty()) GTEST_SKIP() << "There is no GPU module.";
    settings = tiered_settings(file);
  }

  const gguf::Reader& file = tiny_model("broad-sliver");
  Settings settings;
};

class Paused : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (compute::find_gpus().empty() || (is_emulated() && GetParam() != "broad-sliver"))
      GTEST_SKIP() << "There is no GPU, and its emulator takes minutes a model.";
  }
};

/// Steps while its thread sleeps through a spinning kernel's patience, from `delay` on.
Bits step_with_a_pause(Engine& engine, Sequence& sequence, Token token, std::chrono::duration<double> delay) {
  std::signal(SIGUSR1, [](int) { poll(nullptr, 0, 1600); });
  const std::jthread pauser([delay, stepper = pthread_self()] {
    std::this_thread::sleep_for(delay);
    pthread_kill(stepper, SIGUSR1);
  });
  return step_one_by_one(engine, sequence, {&token, 1});
}

TEST_P(Paused, AStepIsRepeatedAndASecondPauseEndsTheSpinning) {
  const gguf::Reader& file = tiny_model(GetParam());
  Settings settings = tiered_settings(file);
  const Tokens tokens = random_tokens(24, 1);
  Engine engine(file, settings);
  const compute::Gpu& gpu = *engine.placement().stages()[0].gpu();
  ASSERT_TRUE(engine.placement().stages()[0].may_time_out());
  Sequence sequence = engine.new_sequence();
  Bits bits = step_one_by_one(engine, sequence, std::span(tokens).first(1));
  const Stopwatch stepping;
  bits.push_back(step_one_by_one(engine, sequence, std::span(tokens).subspan(1, 1))[0]);
  const std::chrono::duration<double> step_time(stepping.seconds());

  while (gpu.failed_steps() < 2 && bits.size() + 1 < tokens.size()) {
    EXPECT_EQ(gpu.options().handoff, compute::Handoff::kSpin);
    // On a busy machine that step may have taken far longer than these do.
    const auto delay = step_time / (1 << bits.size() % 8);
    bits.push_back(step_with_a_pause(engine, sequence, tokens[bits.size()], delay)[0]);
  }
  EXPECT_EQ(gpu.options().handoff, compute::Handoff::kSync);
  bits.push_back(step_one_by_one(engine, sequence, std::span(tokens).subspan(bits.size(), 1))[0]);

  settings.placement.vram.clear();
  Engine resident(file, settings);
  Sequence undisturbed = resident.new_sequence();
  EXPECT_TRUE(same_bits(bits, step_one_by_one(resident, undisturbed, std::span(tokens).first(bits.size()))));
}

INSTANTIATE_TEST_SUITE_P(, Paused, testing::Values("broad-sliver", "qwen3-30b", "flash-next", "deepseek-v4.1"));

TEST_F(Tiered, TheExpertCacheRegainsItsSizeOnceALongFirstPromptHasLeft) {
  const Client client(file, settings, {.cache = {.device_bytes = 0}});
  const uint64_t at_start = client->status().expert_cache_bytes;
  Job job = job_for(random_tokens(130, 1), 2);
  job.on_token = [&, is_first = true](const SampledToken&) mutable {
    if (!std::exchange(is_first, false)) {
      EXPECT_LT(client->status().expert_cache_bytes, at_start);
    }
    return true;
  };
  EXPECT_EQ(client.run(job).stop, Stop::kLimit);
  EXPECT_EQ(client->status().expert_cache_bytes, at_start);
}

/// A job's snapshot, answer and pages go to RAM beside another job's steps.
TEST_F(Tiered, AConversationGoesOnFromWhatWasDownloadedAside) {
  const Job first = job_for(random_tokens(82, 1), 3);
  const auto second_turn = [&](const std::vector<Job>& together) {
    const Client client(file, settings, {.cache = {.device_bytes = 0}});
    const Tokens answer = client.run_together(together).back().tokens;
    const Outcome outcome = client.run(job_for(first.prompt + answer + Tokens{5}, 1));
    EXPECT_EQ(outcome.timings.reused_tokens, 84);
    return outcome.logits_hash;
  };
  EXPECT_EQ(second_turn({job_for({1}, 12), first}), second_turn({first}));
}

TEST_F(Tiered, ACachedPageMovesIntoTheGapThatOlderOnesLeave) {
  Engine engine(file, settings);
  const Sizes& page = engine.state_sizes().page;
  const compute::Arena& arena = engine.placement().stages()[0].gpu()->arena();
  const size_t at_start = arena.spare_bytes();
  cache::PrefixStore store(engine.allocator(), {.device = kGiB, .idle = page[0]}, {});
  for (uint8_t number = 1; number <= 3; ++number) {
    const ShardedBufferPtr memory = store.allocate(page);
    memory->upload(std::vector(page[0], std::byte{number}).data());
    store.put_on_device({number}, memory);
  }
  store.trim();
  EXPECT_EQ(arena.spare_bytes(), at_start - 3 * page[0]);
  EXPECT_TRUE(store.compact_one());
  EXPECT_FALSE(store.compact_one());
  EXPECT_EQ(arena.spare_bytes(), at_start - page[0]);
  EXPECT_EQ(store.get_in_ram({3}, page[0]).get()[page[0] - 1], std::byte{3});
}

TEST_F(Tiered, ALostGpuIsAFaultEvenWithoutJobs) {
  if (!is_emulated()) GTEST_SKIP() << "Only the emulator can be lost at will.";
  {
    const Client client(file, settings);
    EXPECT_FALSE(client->status().fault);
    client.between_turns([] { setenv(emulator::Traits::kVariable, "lost", 1); });
    for (const Stopwatch waited; !client->status().fault && waited.seconds() < 60;) std::this_thread::sleep_for(10ms);
    EXPECT_EQ(client->status().fault.value_or(Fault{}).kind, Fault::Kind::kGpuLost);
    EXPECT_THAT(client.run(job_for({1}, 1)).error, testing::HasSubstr("The GPU is lost."));
  }
  unsetenv(emulator::Traits::kVariable);
}

}  // namespace
}  // namespace moraine::engine
