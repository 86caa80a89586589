#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <set>

#include "compute/arena.h"
#include "compute/device_full.h"
#include "engine/cache/checkpoints.h"
#include "engine/cache/store.h"
#include "engine/client.h"
#include "placement/absent_device.h"
#include "platform/system.h"
#include "support/error_of.h"

namespace moraine::engine {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> files_in(const TempFolder& folder) { return {fs::directory_iterator(folder / "prefixes"), {}}; }

class Prefixes : public ModelTest {};

TEST_P(Prefixes, AJobHasTheSameBitsFromEveryTier) {
  const Job job = job_for(random_tokens(150, 1), 3);
  Engine engine(model(), settings());
  const uint64_t expected = plain_hash(engine, job);
  const auto expect_reuse = [&](const Client& client, int tokens) {
    const Outcome outcome = client.run(job);
    EXPECT_EQ(outcome.timings.reused_tokens, tokens);
    EXPECT_EQ(outcome.timings.prompt_tokens, 150 - tokens);
    EXPECT_EQ(outcome.logits_hash, expected);
  };

  const TempFolder folder;
  const CacheSettings on_disk = {.device_bytes = 0, .ram_bytes = 0, .folder = folder.path()};
  for (const CacheSettings& cache : {CacheSettings{}, CacheSettings{.device_bytes = 0}, on_disk}) {
    const Client client(model(), settings(), {.cache = cache});
    expect_reuse(client, 0);
    EXPECT_EQ(client->status().cache.device_bytes, cache.device_bytes ? 0 : 2 * engine.layout().total().page_bytes);
    EXPECT_LE(client->status().cache.ram_bytes, cache.ram_bytes.value_or(kUsualCacheRam));
    expect_reuse(client, 128);
  }
  expect_reuse(Client(model(), settings(), {.cache = on_disk}), 128);
}

TEST_P(Prefixes, EightJobsThatArriveTogetherReadTheirSystemPromptOnce) {
  const Client client(model(), settings());
  std::vector<Job> jobs(8);
  for (int index = 0; index < 8; ++index) {
    jobs[index] = job_for(random_tokens(130, 9) + random_tokens(index == 0 ? 150 : 20, index), 2);
  }
  const std::vector<Outcome> outcomes = client.run_together(jobs);
  for (int index = 0; index < 8; ++index) EXPECT_EQ(outcomes[index].timings.reused_tokens, index == 0 ? 0 : 128);
  Engine engine(model(), settings());
  EXPECT_EQ(outcomes[5].logits_hash, plain_hash(engine, jobs[5]));
}

INSTANTIATE_TEST_SUITE_P(, Prefixes, ModelTest::on_both_devices({"sliver", "llama"}), ModelTest::label);

/// On a recurrent stand-in.
class Agents : public testing::Test {
 protected:
  static constexpr Token kEndOfTurn = 999;

  static Settings long_context() {
    Settings settings = settings_for({});
    settings.context = 4096;
    return settings;
  }

  static Job turn(Tokens prompt, int max_tokens = 0) {
    Job job = job_for(std::move(prompt), max_tokens);
    job.is_end = [](Token token) { return token == kEndOfTurn; };
    return job;
  }

  int reused(Tokens prompt) const { return client.run(turn(std::move(prompt))).timings.reused_tokens; }

  Client client{tiny_model("sliver"), long_context()};
};

TEST_F(Agents, ARevisedConversationIsReadOnlyFromTheTurnThatChanged) {
  const Tokens opening = {991, 992, 993};
  const Tokens first = random_tokens(127, 1);  // The opening of its answer crosses the grid.
  const Tokens second = first + random_tokens(100, 2);
  EXPECT_EQ(reused(first + opening), 0);
  EXPECT_EQ(reused(second + opening), 64);                          // Appended, with the opening rewritten.
  EXPECT_EQ(reused(second + random_tokens(70, 3) + opening), 192);  // Appended.
  EXPECT_EQ(reused(second + random_tokens(70, 3) + opening), 256);  // Resent.
  EXPECT_EQ(reused(second + random_tokens(70, 4) + opening), 192);  // The last turn edited.
  EXPECT_EQ(reused(first + random_tokens(30, 5) + opening), 64);    // Old reasoning dropped.
}

TEST_F(Agents, TheEndOfTheSystemPromptAndAForkGetCheckpoints) {
  const Tokens system = random_tokens(130, 1) + Tokens{kEndOfTurn};
  const Tokens shared = system + random_tokens(130, 2);
  EXPECT_EQ(reused(shared + random_tokens(150, 3)), 0);
  EXPECT_EQ(reused(shared + random_tokens(150, 4)), 128);
  EXPECT_EQ(reused(shared + random_tokens(5, 5)), 256);
}

/// On the CPU, with RAM for a tenth of the experts.
class LiveConversations : public testing::TestWithParam<std::string> {
 protected:
  static Client client_with(const CacheSettings& cache) {
    const gguf::Reader& file = tiny_model(GetParam());
    Settings settings = settings_for({});
    settings.context = 1024;
    const models::Layout layout = models::Model::describe(file, settings.kv_type);
    const plan::Limits limits = {.serving = {{.cache_ram = cache.ram_bytes}}};
    const plan::LayerSizes sizes = layout.total();
    settings.placement.ram =
        plan::make_plan({kGiB}, layout, limits, 1024).ram_bytes - sizes.expert_bytes * 9 / 10 + 16 * sizes.page_bytes;
    return {file, settings, {.cache = cache}};
  }

  static int reused(const Client& client, Tokens prompt) {
    return client.run(job_for(std::move(prompt), 1)).timings.reused_tokens;
  }
};

TEST_P(LiveConversations, ALongOneOutlastsShortRequestsWhileExpertsAreOnDisk) {
  const Client client = client_with({});
  EXPECT_GE(client->status().cache_tokens, 1024);
  const Tokens first = random_tokens(600, 1);
  EXPECT_EQ(reused(client, first), 0);
  for (int seed = 2; seed < 4; ++seed) reused(client, random_tokens(90, seed));
  EXPECT_EQ(reused(client, first + random_tokens(40, 4)), 576);
  EXPECT_GT(client->status().counters.selected.disk, 0);
}

TEST_P(LiveConversations, AnExplicitSizeGoesBeforeExpertsAndIsNotExceeded) {
  const plan::LayerSizes sizes = models::Model::describe(tiny_model(GetParam()), compute::KvType::F16).total();
  const uint64_t bytes = 3 * (2 * sizes.page_bytes + sizes.recurrent_bytes);
  const Client client = client_with({.ram_bytes = bytes});
  for (const int expected : {0, 128}) {
    for (int seed = 0; seed < 3; ++seed) EXPECT_EQ(reused(client, random_tokens(150, seed)), expected);
  }
  reused(client, random_tokens(150, 3));
  const SchedulerStatus status = client->status();
  EXPECT_LE(status.cache.ram_bytes + status.cache.device_bytes, bytes);
  EXPECT_GT(status.counters.selected.disk, 0);
}

INSTANTIATE_TEST_SUITE_P(, LiveConversations, testing::Values("broad-sliver", "qwen3-30b"),
                         [](const auto& test) { return test.index == 0 ? "Recurrent" : "Attention"; });

TEST_F(Agents, ABusyConversationsOldCheckpointsDoNotPushOutAnothers) {
  const uint64_t checkpoint = models::Model::describe(tiny_model("sliver"), {}).total().recurrent_bytes;
  client = {tiny_model("sliver"), long_context(), {.cache = {.device_bytes = kGiB, .ram_bytes = 4 * checkpoint}}};
  const Tokens resting = random_tokens(100, 1);
  reused(resting);
  Tokens busy;
  for (int seed = 2; seed < 10; ++seed) reused(busy = busy + random_tokens(90, seed));
  EXPECT_EQ(reused(resting), 64);
  EXPECT_EQ(reused(busy), 704);
}

TEST_F(Agents, AnswersThatNeverComeBackDoNotPushOutAnothersCheckpoint) {
  const uint64_t checkpoint = models::Model::describe(tiny_model("sliver"), {}).total().recurrent_bytes;
  client = {tiny_model("sliver"), long_context(), {.cache = {.device_bytes = kGiB, .ram_bytes = 8 * checkpoint}}};
  const Tokens resting = random_tokens(100, 1);
  reused(resting);
  Tokens busy;
  for (int seed = 2; seed < 12; ++seed) client.run(turn(busy = busy + random_tokens(90, seed), 3));
  EXPECT_EQ(reused(resting), 64);
  EXPECT_EQ(reused(busy), 832);
}

TEST_F(Agents, RoomForOneCheckpointGoesToThePrompts) {
  const uint64_t checkpoint = models::Model::describe(tiny_model("sliver"), {}).total().recurrent_bytes;
  client = {tiny_model("sliver"), long_context(), {.cache = {.device_bytes = kGiB, .ram_bytes = checkpoint}}};
  const Tokens prompt = random_tokens(100, 1);
  EXPECT_EQ(reused(prompt + client.run(turn(prompt, 5)).tokens), 64);
  EXPECT_LE(client->status().cache.ram_bytes, checkpoint);
}

TEST_F(Agents, AJobWithoutAnAnswerLeavesItsPromptInTheCache) {
  Job job = job_for(random_tokens(100, 1), 0);
  job.on_token = [](const SampledToken&) -> bool { fail("No token was asked for."); };
  const Outcome outcome = client.run(job);
  EXPECT_EQ(outcome.stop, Stop::kLimit) << outcome.error;
  EXPECT_EQ(outcome.timings.prompt_tokens, 100);
  EXPECT_EQ(reused(job.prompt), 64);
}

TEST(Checkpoints, ALongPromptGetsAFewOnTheWayWithoutFurtherChunks) {
  const auto taken_in = [](int length, int chunk) {
    cache::Checkpoints checkpoints(job_for(Tokens(length), 0), {});
    std::vector<int> taken;
    for (int position = 0; position < length;) {
      const int end = std::min(position + chunk, length);
      for (const int place : checkpoints.within(std::exchange(position, end), end) + std::vector{end}) {
        if (checkpoints.take(place)) taken.push_back(place);
      }
    }
    return taken;
  };
  EXPECT_EQ(taken_in(5000, 512), (std::vector{2048, 4096, 4928}));
  EXPECT_EQ(taken_in(20000, 16384), (std::vector{16384, 19968}));
  EXPECT_EQ(taken_in(200000, 512).size(), 8);
}

int longest_common_prefix(const Tokens& prompt, const std::vector<Tokens>& earlier) {
  ptrdiff_t longest = 0;
  for (const Tokens& other : earlier) {
    longest = std::max(longest, std::ranges::mismatch(prompt, other).in1 - prompt.begin());
  }
  return static_cast<int>(std::min(longest, std::ssize(prompt) - 1));
}

// What could be reused is the longest prefix shared with any earlier prompt and its answer, to the token.
TEST_F(Agents, EightInterleavedConversationsOfTwentyTurnsReuseNearlyAll) {
  std::vector<Tokens> histories(8, random_tokens(1100, 1) + Tokens{kEndOfTurn});
  std::vector<Tokens> transcripts;
  double reused = 0;
  double of_transcripts = 0;
  unsigned seed = 1;
  for (int round = 0; round < 20; ++round) {
    std::vector<Job> jobs;
    for (Tokens& history : histories) {
      ++seed;
      if (seed % 11 == 0 && round > 0) history.resize(history.size() - 20);  // The last turn is edited.
      history = history + random_tokens(20 + static_cast<int>(seed % 41), seed);
      jobs.push_back(turn(history, 8));
    }
    const std::vector<Outcome> outcomes = client.run_together(jobs);
    for (size_t index = 0; index < jobs.size(); ++index) {
      Tokens& history = histories[index];
      reused += outcomes[index].timings.reused_tokens;
      of_transcripts += longest_common_prefix(history, transcripts);
      history = transcripts.emplace_back(history + outcomes[index].tokens);
    }
  }
  std::cout << "Reused " << reused << " tokens: " << 100 * reused / of_transcripts
            << "% of those shared with a prompt and its answer.\n";
  EXPECT_GE(reused, 0.98 * of_transcripts);
}

class Disk : public testing::Test {
 protected:
  Outcome run_once(const gguf::Reader& file = tiny_model("sliver")) const {
    return Client(file, settings, {.cache = {.folder = folder.path()}}).run(job_for(random_tokens(85, 1), 1));
  }

  TempFolder folder;
  Settings settings = settings_for({});
};

TEST_F(Disk, ServesOnlyTheSameModelAndTypeOfKv) {
  // A fine-tune, with the same size and date.
  const gguf::Reader& model = tiny_model("sliver");
  const gguf::Tensor& head = model.tensor("output.weight");
  fs::copy_file(model.path(), folder / "other.gguf");
  std::fstream(folder / "other.gguf").seekp(head.offset) << std::string(head.bytes(), '\0');
  fs::last_write_time(folder / "other.gguf", fs::last_write_time(model.path()));
  const gguf::Reader other(folder / "other.gguf");

  run_once();
  EXPECT_EQ(run_once(other).timings.reused_tokens, 0);
  EXPECT_EQ(run_once().timings.reused_tokens, 64);
  settings.kv_type = compute::KvType::F32;
  EXPECT_EQ(run_once().timings.reused_tokens, 0);
}

TEST_F(Disk, IsNotFilledFromAFileThatHasChangedSinceItWasOpened) {
  const fs::path path = folder / "model.gguf";
  fs::copy_file(tiny_model("sliver").path(), path);
  const gguf::Reader before(path);
  run_once(before);

  // One value of a norm, with the old size and date.
  const auto date = fs::last_write_time(path);
  std::fstream(path).seekp(before.tensors().back().offset) << "1";
  fs::last_write_time(path, date);
  EXPECT_THROW(run_once(before), platform::FileChanged);
  EXPECT_EQ(run_once(gguf::Reader(path)).timings.reused_tokens, 0);
}

TEST_F(Disk, ADamagedFileIsReadAgainAndReplaced) {
  const uint64_t expected = run_once().logits_hash;
  const std::vector<fs::path> files = files_in(folder);
  ASSERT_EQ(files.size(), 2);
  const std::function<void(const fs::path&)> damages[] = {
      [](const fs::path& file) { std::fstream(file).seekp(500) << "damage"; },
      [](const fs::path& file) { fs::resize_file(file, 100); },
      [](const fs::path& file) { fs::rename(file, fs::path(file).replace_extension(".partial")); },
  };
  for (const fs::path& file : files) {
    for (const auto& damage : damages) {
      damage(file);
      const Outcome outcome = run_once();
      EXPECT_EQ(outcome.timings.reused_tokens, 0);
      EXPECT_EQ(outcome.logits_hash, expected);
      EXPECT_EQ(files_in(folder).size(), 2);
    }
  }
  EXPECT_EQ(run_once().timings.reused_tokens, 64);
}

TEST_F(Disk, IsPrivateAndLeavesOtherFilesAlone) {
  fs::create_directory(folder / "prefixes");
  std::ofstream(folder / "prefixes/notes.partial") << "mine";
  run_once();
  EXPECT_TRUE(fs::remove(folder / "prefixes/notes.partial"));
  if (platform::kIsWindows) return;  // It has access lists instead.
  EXPECT_EQ(fs::status(folder / "prefixes").permissions(), fs::perms::owner_all);
  for (const fs::path& file : files_in(folder)) {
    EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  }
}

TEST_F(Disk, AFolderThatCannotBeMadeIsNamed) {
  std::ofstream(folder / "prefixes") << "a file";
  EXPECT_NE(error_of([&] { run_once(); }).find("Cannot keep the prefix cache in"), std::string::npos);
}

/// With entries of 1,000 bytes, each filled with its number.
class Tiers : public testing::Test {
 protected:
  static constexpr uint64_t kBytes = 1000;
  static constexpr uint64_t kFileBytes = kBytes + cache::Folder::kHeaderBytes;

  static ShardedBufferPtr put(cache::PrefixStore& store, uint8_t number) {
    ShardedBufferPtr memory = store.allocate({kBytes});
    std::fill_n(memory->on(0), kBytes, std::byte{number});
    store.put_on_device({number}, memory);
    return memory;
  }

  static std::string held_by(cache::PrefixStore& store) {
    std::string held;
    for (uint8_t number = 0; number < 10; ++number) {
      const compute::Buffer memory = store.get_in_ram({number}, kBytes);
      if (memory) held += std::to_string(std::to_integer<int>(memory.get()[kBytes - 1]));
    }
    return held;
  }

  std::unique_ptr<compute::Cpu> cpu = compute::open_cpu({.threads = 1});
  Allocator on_cpu = [this](const Sizes& sizes) {
    return std::make_shared<ShardedBuffer>(ShardedBuffer{{{cpu.get(), cpu->allocate_host(sizes[0]), sizes[0]}}});
  };
  TempFolder folder;
};

TEST_F(Tiers, TheLeastRecentlyUsedMovesDownAndOut) {
  cache::PrefixStore store(on_cpu, {3 * kBytes, kBytes, 2 * kBytes, 2 * kFileBytes}, folder.path());
  for (uint8_t number = 1; number <= 8; ++number) {
    put(store, number);
    store.touch({1});
    store.trim();
  }
  EXPECT_EQ(held_by(store), "15678");
  EXPECT_EQ(store.status().device_bytes, kBytes);
  EXPECT_EQ(store.status().ram_bytes, 2 * kBytes);
  store.flush();
  EXPECT_EQ(files_in(folder).size(), 2);
}

TEST_F(Tiers, WhatIsInUseStaysOnTheDevice) {
  cache::PrefixStore store(on_cpu, {2 * kBytes, 2 * kBytes, 0, 0}, {});
  const ShardedBufferPtr used = put(store, 1);
  put(store, 2);
  const ShardedBufferPtr also_used = put(store, 3);
  EXPECT_EQ(held_by(store), "13");
  EXPECT_THROW(store.allocate({kBytes}), compute::DeviceFull);
}

TEST_F(Tiers, TheOrderOfUseSurvivesARestart) {
  {
    cache::PrefixStore store(on_cpu, {9 * kBytes, 9 * kBytes, 0, 3 * kFileBytes}, folder.path());
    for (uint8_t number = 1; number <= 4; ++number) put(store, number);
    while (store.has_unsaved()) store.save_one();
    store.touch({2});
    store.save_one();
  }
  cache::PrefixStore smaller(on_cpu, {0, 0, 0, 2 * kFileBytes}, folder.path());
  EXPECT_EQ(held_by(smaller), "24");
}

/// Its copies wait for a gate, and fail if that is broken.
class GatedDevice final : public placement::AbsentDevice {
 public:
  std::function<void()> download_aside(void* to, const void* from, size_t bytes) override {
    return [=, is_open = is_open_] {
      is_open.get();
      std::memcpy(to, from, bytes);
    };
  }

  std::promise<void> gate;

 private:
  std::shared_future<void> is_open_ = gate.get_future();
};

class DownloadsAside : public Tiers {
 protected:
  DownloadsAside() {
    store.set_downloads_aside(true);
    for (uint8_t number = 1; number <= 3; ++number) put(store, number);
    store.trim();
  }

  GatedDevice device;
  cache::PrefixStore store{
      [this](const Sizes& sizes) {
        return std::make_shared<ShardedBuffer>(ShardedBuffer{{{&device, cpu->allocate_host(sizes[0]), sizes[0]}}});
      },
      {3 * kBytes, 0, 3 * kBytes, 0},
      {}};
};

TEST_F(DownloadsAside, HoldUpOnlyWhoeverNeedsTheirBytesOrTheirMemory) {
  store.collect_downloads();
  EXPECT_EQ(store.status().device_bytes, 3 * kBytes);
  EXPECT_TRUE(store.has_room(3 * kBytes, {}));
  const std::jthread opener([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    device.gate.set_value();
  });
  const ShardedBufferPtr needed = store.allocate({kBytes});
  EXPECT_EQ(held_by(store), "123");
  store.collect_downloads();
  EXPECT_EQ(store.status().device_bytes, kBytes);
}

TEST_F(DownloadsAside, ThatFailAreForgotten) {
  device.gate.set_exception(std::make_exception_ptr(Error("The GPU is lost.")));
  EXPECT_EQ(held_by(store), "");
  EXPECT_FALSE(store.has({3}));
  EXPECT_EQ(store.status().ram_bytes, 0);
}

#if !defined(_WIN32)  // It needs a pipe in a folder.
TEST_F(Tiers, AFileIsServedWhileItWaitsForTheDiskAndForgottenIfItsWriteFails) {
  cache::PrefixStore store(on_cpu, {kBytes, 0, 0, 9 * kFileBytes}, folder.path());
  // The writer stalls when it opens a named pipe, until that has a reader.
  const fs::path pipe = folder / "prefixes" / ("01" + std::string(62, '0') + ".partial");
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  for (uint8_t number = 1; number <= 3; ++number) {
    put(store, number);
    store.trim();
  }
  EXPECT_EQ(held_by(store), "123");
  EXPECT_EQ(files_in(folder).size(), 1);

  // A folder in a file's place makes the write fail.
  for (const char* number : {"01", "02"})
    fs::create_directory(folder / "prefixes" / (number + std::string(62, '0') + ".state"));
  const std::ifstream reader(pipe);
  store.flush();
  EXPECT_EQ(store.status().disk_bytes, kFileBytes);
  EXPECT_EQ(held_by(store), "3");
}
#endif

TEST(PageKeys, NameTheParentTheTokensAndWhichWereDecoded) {
  const Tokens text = random_tokens(64, 1);
  const auto fresh = [&](const cache::Key& parent, size_t length, cache::DecodedMask decoded) {
    return cache::PageKeys().of(parent, 0, std::span(text).first(length), decoded);
  };
  cache::PageKeys keys;
  std::set<cache::Key> distinct;
  for (const cache::Key& parent : {cache::Key{}, cache::Key{1}}) {
    for (const size_t length : {5, 64}) {
      for (const cache::DecodedMask decoded : {0, 16}) {
        EXPECT_EQ(keys.of(parent, 0, std::span(text).first(length), decoded), fresh(parent, length, decoded));
        distinct.insert(fresh(parent, length, decoded));
      }
    }
  }
  EXPECT_EQ(distinct.size(), 8);
}

TEST(Arena, SaysThatItIsFull) {
  std::vector<std::byte> memory(1024);
  compute::Arena arena(memory.data(), memory.size());
  EXPECT_THROW(arena.allocate(2048, compute::Lifetime::kSequence), compute::DeviceFull);
}

}  // namespace
}  // namespace moraine::engine
