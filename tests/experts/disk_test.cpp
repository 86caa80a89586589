#include <gmock/gmock.h>

#include <fstream>
#include <map>
#include <random>
#include <thread>

#include "base/stopwatch.h"
#include "experts/history.h"
#include "experts/host_cache.h"
#include "platform/memory.h"
#include "probe/notebook.h"
#include "support/error_of.h"
#include "support/temp_folder.h"

namespace moraine::experts {
namespace {

using platform::DiskMethod;
using platform::DiskQueue;
using Urgency = DiskQueue::Urgency;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr size_t kFileBytes = 3 * kMiB + 777;

std::filesystem::path write_noise(const std::filesystem::path& path) {
  std::string content(kFileBytes, 0);
  std::ranges::generate(content, std::minstd_rand(1));
  platform::write_file(path, content);
  return path;
}

class OnDisk : public testing::TestWithParam<DiskMethod> {
 protected:
  std::vector<std::byte> bytes_at(uint64_t offset, size_t count) const {
    std::vector<std::byte> bytes(count);
    file.read(offset, bytes);
    return bytes;
  }

  /// Eight experts of 1,000 bytes, each in two parts.
  std::vector<Layer> layers() const {
    Layer layer = {.count = 8, .used = 1, .extents = {{&file, 5, 600, 600, 0}, {&file, 90001, 400, 400, 600}}};
    layer.shape.bytes = 1000;
    return {layer};
  }

  /// One token's use of an expert. Returns whether it was in RAM.
  bool use(HostCache& host_cache, int expert) const {
    Demand demand;
    int order = 0;
    demand.group({&expert, 1}, 8, &order);
    std::vector uses = demand.uses();
    host_cache.begin(0, demand);
    const bool was_there = host_cache.cache().find(0, expert).has_value();
    EXPECT_EQ(host_cache.request(0, uses), 1);
    const std::byte* weights = host_cache.weights(0, expert);
    std::vector<std::byte> expected(1000);
    layers()[0].read(expert, expected.data());
    EXPECT_TRUE(std::equal(expected.begin(), expected.end(), weights));
    host_cache.note(0, demand, 1, false);
    return was_there;
  }

  TempFolder folder;
  platform::InputFile file{write_noise(folder / "weights")};
  DiskQueue queue{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(, OnDisk, testing::Values(DiskMethod::kRing, DiskMethod::kThreads, DiskMethod::kBuffered));

TEST_P(OnDisk, AnyRangeIsReadToAnyAddress) {
  const std::pair<uint64_t, size_t> ranges[] = {
      {0, 1}, {4095, 2}, {33, kFileBytes - 33}, {kFileBytes - 9, 9}, {8192, kMiB}};
  for (const auto urgency : {Urgency::kNow, Urgency::kGuess, Urgency::kWhenIdle}) {
    for (const auto& [offset, count] : ranges) {
      std::vector<std::byte> memory(count + 2);
      const platform::DiskRead read = {&queue.open(file), offset, std::span(memory).subspan(1, count)};
      queue.finish(queue.start({&read, 1}, urgency));
      EXPECT_TRUE(std::ranges::equal(read.to, bytes_at(offset, count))) << offset;
      EXPECT_EQ(memory.front() | memory.back(), std::byte{});
    }
  }
}

TEST_P(OnDisk, AGuessIsReadOnceTheUrgentReadsHaveEnded) {
  std::vector<std::byte> urgent(kFileBytes);
  std::vector<std::byte> guessed(kFileBytes);
  const platform::DiskRead reads[] = {{&queue.open(file), 0, urgent}, {&queue.open(file), 0, guessed}};
  const DiskQueue::Ticket first = queue.start({reads, 1});
  const DiskQueue::Ticket guess = queue.start({reads + 1, 1}, Urgency::kGuess);
  for (const Stopwatch waited; !queue.has_ended(guess) && waited.seconds() < 60;) std::this_thread::yield();
  EXPECT_TRUE(queue.has_ended(first));
  EXPECT_EQ(queue.withdraw(guess), 0U);
  queue.cancel(first);
  queue.cancel(guess);
  EXPECT_EQ(guessed, bytes_at(0, kFileBytes));
}

TEST_P(OnDisk, ABusyDiskDoesNotHoldUpAnother) {
  const std::filesystem::path path = "/dev/shm" / folder.path().filename();
  if (!std::ofstream(path)) GTEST_SKIP() << "There is no /dev/shm to stand for a second disk.";
  const platform::InputFile other(write_noise(path));
  DiskQueue both(GetParam());
  const bool is_apart = both.open(other).volume() != both.open(file).volume();
  std::filesystem::remove(path);
  if (!is_apart) GTEST_SKIP() << "/dev/shm has the temporary folder too.";

  std::vector<std::byte> here(1000);
  std::vector<std::byte> there(1000);
  const platform::DiskRead reads[] = {{&both.open(file), 7, here}, {&both.open(other), 9, there}};
  both.finish(both.start({reads, 1}));
  const DiskQueue::Ticket idle = both.start({reads + 1, 1}, Urgency::kWhenIdle);
  for (const Stopwatch waited; !both.has_ended(idle) && waited.seconds() < 10;) both.finish(both.start({reads, 1}));
  EXPECT_EQ(both.withdraw(idle), 0U);
  both.cancel(idle);

  std::ranges::fill(here, std::byte{});
  std::ranges::fill(there, std::byte{});
  both.finish(both.start(reads));
  EXPECT_EQ(here, bytes_at(7, 1000));
  EXPECT_EQ(there, bytes_at(9, 1000));
}

TEST_P(OnDisk, ARightGuessIsReadOnceAndAWrongOneIsDropped) {
  HostCache host_cache(layers(), 3000, queue, nullptr);
  Demand demand;
  demand.group(std::vector{4}, 8, std::vector{0}.data());
  for (int right = 0; right < 1000 && !host_cache.cache().find(0, 4); ++right) {
    host_cache.begin(0, demand);
    host_cache.read_ahead(0, std::vector{4}, false);
  }
  EXPECT_TRUE(use(host_cache, 4));
  EXPECT_EQ(host_cache.take_bytes_read(), 1000);
  host_cache.read_ahead(0, std::vector{4, 5, 6}, false);
  EXPECT_TRUE(host_cache.cache().find(0, 5));
  EXPECT_TRUE(use(host_cache, 6));
  EXPECT_FALSE(use(host_cache, 5));
  EXPECT_TRUE(use(host_cache, 4));
}

TEST(GuessRecord, TrustsTheRanksThatAreRightOftenEnoughForTheirExpertsSize) {
  Demand demand;
  demand.group(std::vector{0}, 2, std::vector{0}.data());
  GuessRecord record;
  const auto guess = [&](int rank, int tenths_right) {
    for (int turn = 0; turn < 1000; ++turn) {
      record.trusts(turn % 10 < tenths_right ? 0 : 1, rank, kMiB);
      record.judge(demand);
    }
  };
  guess(0, 10);
  guess(1, 7);
  guess(2, 3);
  EXPECT_TRUE(record.trusts(0, 0, kMiB));
  EXPECT_FALSE(record.trusts(0, 1, kMiB));
  EXPECT_TRUE(record.trusts(0, 1, 10 * kMiB));
  EXPECT_FALSE(record.trusts(0, 2, 10 * kMiB));
  guess(2, 10);
  EXPECT_TRUE(record.trusts(0, 2, kMiB));
}

TEST_P(OnDisk, TheHostCacheReadsOnlyWhatItLacks) {
  HostCache host_cache(layers(), 3000, queue, nullptr);
  int misses = 0;
  for (const int expert : {0, 1, 0, 2, 0, 3, 4, 0, 5, 1}) misses += use(host_cache, expert) ? 0 : 1;
  EXPECT_EQ(misses, 7);
  EXPECT_EQ(host_cache.take_bytes_read(), 7000);
}

TEST_P(OnDisk, TheHostCacheGivesRamBackAndTakesItAgain) {
  HostCache host_cache(layers(), 8000, queue, nullptr);
  host_cache.fill(*compute::open_cpu({.threads = 1}), {});
  EXPECT_TRUE(use(host_cache, 7));
  host_cache.resize(1500);
  for (const int expert : {7, 6, 7}) EXPECT_FALSE(use(host_cache, expert));
  host_cache.resize(8000);
  EXPECT_FALSE(use(host_cache, 6));
  EXPECT_TRUE(use(host_cache, 7));
}

TEST_P(OnDisk, ATruncatedFileFailsOneUseAndNoLaterOne) {
  HostCache host_cache(layers(), 3000, queue, nullptr);
  const std::string content = platform::read_file(file.path(), kFileBytes);
  std::filesystem::resize_file(file.path(), 90500);
  std::vector<Use> uses = {{5}, {6}};
  host_cache.request(0, uses);
  EXPECT_THAT(error_of([&] { host_cache.weights(0, 5); }), HasSubstr("weights has shrunk"));
  std::ofstream(file.path(), std::ios::binary) << content;
  EXPECT_FALSE(use(host_cache, 6));
  EXPECT_FALSE(use(host_cache, 5));
}

TEST_P(OnDisk, ANewRunStartsWithWhatTheLastOneUsedMost) {
  const History history(folder.path(), layers());
  {
    HostCache host_cache(layers(), 2000, queue, nullptr);
    for (const int expert : {6, 6, 3, 3, 1}) use(host_cache, expert);
    history.save(host_cache.uses());
  }
  HostCache host_cache(layers(), 2000, queue, nullptr);
  host_cache.recall(history.load());
  host_cache.fill(*compute::open_cpu({.threads = 1}), {});
  EXPECT_TRUE(use(host_cache, 6));
  EXPECT_TRUE(use(host_cache, 3));
  EXPECT_EQ(host_cache.take_bytes_read(), 0);

  history.save(std::vector{1.0F});
  EXPECT_EQ(history.load(), std::vector(8, 0.0F));
}

TEST(Notebook, ForgetsOnlyWhatIsDamaged) {
  const TempFolder folder;
  probe::Notebook(folder.path()).note("a\tname", {1.5e9, 2e-6});
  std::ofstream(folder / "rates-1.tsv", std::ios::app) << "zero\t0\nshort\t1\nwords\tfast\n";
  const probe::Notebook notebook(folder.path());
  EXPECT_THAT(notebook.find("a\tname", 2), testing::Optional(ElementsAre(1.5e9, 2e-6)));
  EXPECT_FALSE(notebook.find("zero", 1) || notebook.find("short", 2) || notebook.find("words", 1));
}

uint64_t ram_with(std::map<std::string, std::string> files) {
  const TempFolder root;
  files["proc/meminfo"] = "MemTotal: 99999 kB\nMemAvailable: 50000 kB\n";
  for (const auto& [name, content] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << content << '\n';
  }
  return platform::available_ram(root.path());
}

TEST(AvailableRam, IsWhatTheTightestGroupLeavesWithItsCachedFiles) {
  EXPECT_EQ(ram_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/memory.max", "max"}}), 50000 * kKiB);
  EXPECT_EQ(ram_with({{"proc/self/cgroup", "0::/a/b"},
                      {"sys/fs/cgroup/a/memory.max", "9000"},
                      {"sys/fs/cgroup/a/memory.current", "8000"},
                      {"sys/fs/cgroup/a/memory.stat", "anon 1\ninactive_file 2000\nactive_file 500"},
                      {"sys/fs/cgroup/a/b/memory.high", "7000"}}),
            3500);
  EXPECT_EQ(ram_with({{"proc/self/cgroup", "4:memory:/docker/x"},
                      {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9000"},
                      {"sys/fs/cgroup/memory/memory.usage_in_bytes", "5000"},
                      {"sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 1000"}}),
            5000);
}

}  // namespace
}  // namespace moraine::experts
