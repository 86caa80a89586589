#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <ctime>
#include <fstream>
#include <thread>

#include "base/error.h"
#include "compute/cpu/cpu.h"
#include "platform/topology.h"
#include "support/temp_folder.h"

namespace moraine::compute {
namespace {

using namespace std::chrono_literals;

TEST(Threads, RunEveryTaskOnceEvenWithTooFewCores) {
  for (const int threads : {1, 2, 19}) {
    const auto cpu = open_cpu({.threads = threads});
    for (int job = 0; job < 2000; ++job) {
      std::vector<int> calls(job % 50);
      cpu->parallel_for(job % 50, [&](int index) { ++calls[index]; });
      ASSERT_EQ(calls, std::vector(job % 50, 1));
    }
  }
}

TEST(Threads, SleepWhenIdleAndWakeForWork) {
  const auto cpu = open_cpu({.threads = 4});
  for (int round = 0; round < 2; ++round) {
    std::this_thread::sleep_for(100ms);
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(200ms);
    EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 100);

    // Ends only if all four threads take part.
    std::atomic<int> arrived = 0;
    cpu->parallel_for(4, [&](int) {
      for (++arrived; arrived < 4;) std::this_thread::yield();
    });
  }
}

TEST(Threads, StealFromABusyThread) {
  const auto cpu = open_cpu({.threads = 2});
  std::atomic<int> others_done = 0;
  cpu->parallel_for(8, [&](int index) {
    if (index != 0) ++others_done;
    while (index == 0 && others_done < 7) std::this_thread::yield();
  });
  EXPECT_EQ(others_done, 7);
}

TEST(Threads, PassOnAnExceptionAndStayUsable) {
  const auto cpu = open_cpu({.threads = 3});
  EXPECT_THROW(cpu->parallel_for(100,
                                 [](int index) {
                                   if (index % 7 == 6) fail("Task {} failed.", index);
                                 }),
               Error);
  std::atomic<int> calls = 0;
  cpu->parallel_for(100, [&](int) { ++calls; });
  EXPECT_EQ(calls, 100);
}

TEST(Threads, AreRefusedInAbsurdNumbers) { EXPECT_THROW(open_cpu({.threads = 1'000'000}), Error); }

TEST(Threads, KeepToTheCallersCores) {
  const std::vector<platform::Core> cores = platform::usable_cores();
  open_cpu({})->parallel_for(100, [](int) {});
  EXPECT_EQ(platform::usable_cores().size(), cores.size());
  std::thread([&] {
    platform::pin_thread(cores.back());
    EXPECT_EQ(platform::usable_cores().at(0).processors, cores.back().processors);
    EXPECT_EQ(open_cpu({})->threads(), 1);
  }).join();
}

std::optional<int> quota_with(std::initializer_list<std::pair<const char*, const char*>> files) {
  const TempFolder root;
  for (const auto& [path, text] : files) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text << '\n';
  }
  return platform::core_quota(root.path());
}

TEST(CoreQuota, IsTheTightestOfTheEnclosingGroups) {
  EXPECT_EQ(quota_with({}), std::nullopt);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "max 100000"}}), std::nullopt);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "20000 100000"}}), 1);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/a/b"},
                        {"sys/fs/cgroup/a/cpu.max", "350000 100000"},
                        {"sys/fs/cgroup/a/b/cpu.max", "800000 100000"}}),
            3);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "2:cpuset:/\n1:cpu,cpuacct:/docker/x"},
                        {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "600000"},
                        {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"}}),
            6);
}

TEST(DeviceName, IsTheModelAndTheInstructionSet) {
  EXPECT_FALSE(platform::processor_name().empty());
  EXPECT_EQ(open_cpu({.threads = 1, .isa = Isa::kScalar})->name(), platform::processor_name() + " (scalar)");
}

TEST(IsaNames, AreReadInAnyCase) {
  for (const Isa isa : {Isa::kScalar, Isa::kAvx2, Isa::kAvxVnni, Isa::kAvx512, Isa::kAvx512Vbmi, Isa::kAmx})
    EXPECT_EQ(parse_isa(isa_name(isa)), isa);
  EXPECT_EQ(parse_isa("AVX2"), Isa::kAvx2);
  EXPECT_THROW(parse_isa("neon"), UsageError);
}

}  // namespace
}  // namespace moraine::compute
