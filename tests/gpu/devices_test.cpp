#include <fstream>
#include <future>
#include <map>
#include <numeric>
#include <set>

#include "compute/build_id.h"
#include "compute/check/samples.h"
#include "compute/gpu/architectures.h"
#include "compute/gpu/vendor/tile_layouts.h"
#include "compute/gpu_visibility.h"
#include "gpu/workbench.h"
#include "platform/drivers.h"
#include "platform/library.h"
#include "platform/pages.h"
#include "platform/process.h"
#include "support/error_of.h"
#include "support/temp_folder.h"

namespace moraine::compute {
namespace {

using namespace samples;

TEST(GpuModule, ServesOnlyTheBuildThatItIsFrom) {
  if (find_gpus().empty()) GTEST_SKIP() << "There is no GPU module.";
  const auto entry = reinterpret_cast<decltype(&moraine_gpu_backend)>(
      platform::load_function(find_gpus()[0].module, "moraine_gpu_backend"));
  EXPECT_EQ(entry(build_id()), find_gpus()[0].backend);
  EXPECT_EQ(entry("0.1.0"), nullptr);
  std::string other = build_id();
  other.back() ^= 1;
  EXPECT_EQ(entry(other.c_str()), nullptr);
}

using SeveralGpus = GpuTest;
ON_EVERY_GPU(SeveralGpus);

std::vector<float> work(Device& device, Gpu* gpu) {
  Workbench bench(device);
  bench.gpu = gpu;
  std::vector<float> results;
  for (int round = 0; round < 3; ++round) {
    append(results, ask_the_host(bench));
    append(results, fetch_expert(bench, awkward_shapes()[0]));
    append(results, route_and_apply(bench, awkward_shapes()[3], 20));
  }
  return results;
}

TEST_P(SeveralGpus, WorkAtOnceAndPassFromThreadToThread) {
  const std::vector<float> expected = work(*cpu, nullptr);
  // A spinning kernel would hold up the other's pinning and its first launches, which in turn may hold up the driver.
  open({Handoff::kSync});
  std::unique_ptr<Gpu> other = std::async(std::launch::async, [&] { return open_another({Handoff::kSync}); }).get();
  for (int turn = 0; turn < 2; ++turn) {
    auto first = std::async(std::launch::async, [&] { return work(*gpu, gpu.get()); });
    auto second = std::async(std::launch::async, [&] { return work(*other, other.get()); });
    EXPECT_TRUE(same_floats(first.get(), expected));
    EXPECT_TRUE(same_floats(second.get(), expected));
  }
  std::async(std::launch::async, [&] { other.reset(); }).get();
}

TEST_P(SeveralGpus, LaunchOneKernelAtOnceWithDifferentSharedMemory) {
  const auto multiply = [](Device& device, quant::Type type, int times) {
    Workbench bench(device);
    const Operand input = bench.random_operand(70, 256);
    const Projection product = {bench.random_matrix(type, 256, 32), {bench.blank_rows(70, 32)}};
    device.run_once([&] {
      for (int time = 0; time < times; ++time) device.project(input, {&product, 1});
    });
    return bench.get(product.target.rows);
  };
  const int times = is_card() ? 20'000 : 2;
  const std::unique_ptr<Gpu> other = open_another({});
  auto first = std::async(std::launch::async, [&] { return multiply(*other, quant::Type::Q8_0, times); });
  EXPECT_TRUE(same_floats(multiply(*gpu, quant::Type::Q6_K, times), multiply(*cpu, quant::Type::Q6_K, 1)));
  EXPECT_TRUE(same_floats(first.get(), multiply(*cpu, quant::Type::Q8_0, 1)));
}

using LargeCopies = GpuTest;
ON_EVERY_GPU(LargeCopies);

TEST_P(LargeCopies, OfPageableMemoryArriveWholeAndAfterEarlierWork) {
  std::vector<uint32_t> sent(4 * kMiB + 1001);
  std::iota(sent.begin(), sent.end(), 1);
  const size_t bytes = sizeof(uint32_t) * sent.size();
  const Buffer memory = gpu->allocate(bytes, Lifetime::kSequence);
  gpu->zero(memory.get(), bytes);
  gpu->upload(memory.get(), sent.data(), bytes);
  gpu->zero(memory.get() + bytes - sizeof(uint32_t), sizeof(uint32_t));
  std::vector<uint32_t> received(sent.size(), 7);
  gpu->download(received.data(), memory.get(), bytes);
  sent.back() = 0;
  EXPECT_TRUE(received == sent);
}

TEST_P(SeveralGpus, SharePinnedMemoryUntilTheLastLetsGo) {
  const std::unique_ptr<Gpu> other = open_another({});
  const Buffer memory = platform::allocate_pages(kMiB);
  std::byte* const middle = memory.get() + kMiB / 2;
  *middle = std::byte{7};
  Buffer whole = gpu->pin(memory, kMiB);
  Buffer part = other->pin({memory, middle}, 64);
  whole.reset();

  Workbench bench(*other);
  std::byte* const copy = bench.put(std::vector<std::byte>(64));
  other->prefetch({copy, middle, 64});
  other->await_prefetches();
  EXPECT_EQ(bench.get(copy, 1)[0], std::byte{7});
  EXPECT_EQ(other->mapped(middle + 5), other->mapped(middle) + 5);
  part.reset();
  EXPECT_EQ(error_of([&] { other->mapped(middle); }), "The GPU cannot read RAM that it has not pinned.");
}

TEST(SlowGpu, GetsAPromptInLaunchesThatItsWatchdogAllowsAndGivesTheSameBits) {
  const auto run = [](const char* traits) {
    const std::optional<FoundGpu> found = emulated_gpu(traits);
    std::vector<float> results;
    if (!found) return results;
    const std::unique_ptr<Gpu> gpu = found->open({Handoff::kSync});
    gpu->reserve(64 * kMiB);
    Workbench bench(*gpu);
    // In one launch, each of the first four would take more than `Traits::kWatchdog`.
    append(results, project(bench, {quant::Type::Q4_0}, 200, 256, 100));
    append(results, feed_forward(bench, awkward_shapes()[0], 200));
    append(results, route_and_apply(bench, awkward_shapes()[0], 110));
    append(results, attend(bench, attentions()[0], {{9, true}, {200, true}}));
    append(results, attend(bench, attentions()[3], {{40, true}}));
    append(results, feed_forward(bench, awkward_shapes()[4], 200));
    return results;
  };
  const std::vector<float> expected = run("rdna4");
  if (expected.empty()) GTEST_SKIP() << "The emulator needs AVX2.";
  EXPECT_TRUE(same_floats(run("rdna4 slow"), expected));
}

TEST(Architectures, AModuleRunsOnItsTargetsAndOnLaterNvidiaCardsOfTheirGeneration) {
  for (const char* device : {"sm_86", "sm_89", "sm_90", "sm_121", "gfx906", "gfx1201"})
    EXPECT_EQ(gpu::lack_of_code(device, "sm_86+sm_90a+sm_120f+gfx906+gfx1201"), "") << device;
  for (const char* device : {"sm_80", "sm_75", "sm_103", "sm_12", "gfx90", "gfx1200", ""})
    EXPECT_NE(gpu::lack_of_code(device, "sm_86+sm_100a+sm_120+gfx906+gfx1201"), "") << device;
  EXPECT_EQ(gpu::lack_of_code("gfx1036", "gfx906+gfx1100"),
            "This build has no code for gfx1036. Build it with GPU=gfx906,gfx1100,gfx1036.");
}

TEST(Architectures, PtxRunsOnAnyLaterNvidiaCard) {
  for (const char* device : {"sm_90", "sm_103", "sm_130"}) EXPECT_TRUE(gpu::runs_on("compute_90", device)) << device;
  for (const char* device : {"sm_89", "gfx1201", ""}) EXPECT_FALSE(gpu::runs_on("compute_90", device)) << device;
}

TEST(Discovery, GivesEachNvidiaCardToTheModuleWithItsCode) {
  std::vector<FoundGpu> gpus;
  for (const auto& [module, targets] : {std::pair("cuda", "sm_86"), {"cuda12", "sm_61"}, {"hip", "sm_86"}}) {
    int index = 0;
    for (const char* card : {"sm_61", "sm_86", "sm_52"})
      add_gpu(gpus,
              {{.unusable = gpu::lack_of_code(card, targets)}, nullptr, index++, fmt::format("moraine-{}.so", module)});
  }
  ASSERT_EQ(gpus.size(), 6);
  EXPECT_EQ(gpus[0].module, "moraine-cuda12.so");
  EXPECT_EQ(gpus[0].info.unusable, "");
  EXPECT_EQ(gpus[1].module, "moraine-cuda.so");
  EXPECT_EQ(gpus[2].module, "moraine-cuda.so");
  EXPECT_EQ(gpus[3].module, "moraine-hip.so");
}

TEST(Architectures, TellTensorCoresAndUnifiedMemory) {
  for (const char* name : {"sm_75", "gfx1100", "gfx1151", "gfx1201"}) EXPECT_TRUE(gpu::has_tensor_cores(name)) << name;
  for (const char* name : {"sm_61", "sm_70", "gfx906", "gfx1030", "gfx1250", ""})
    EXPECT_FALSE(gpu::has_tensor_cores(name)) << name;
  EXPECT_TRUE(gpu::is_only_integrated("gfx1151"));
  EXPECT_FALSE(gpu::is_only_integrated("gfx1100"));
}

/// The files of AMD's driver on a PC with a CPU, the GPU inside it, and three cards, of which the second is not ours.
class AmdDriver : public testing::Test {
 protected:
  void SetUp() override {
    for (const char* name : kGpuVariables) {
      if (const char* value = std::getenv(name)) variables_[name] = value;
      unsetenv(name);
    }
    int node = 0;
    for (const int version : {0, 90012, 120001, 110000, 90006}) {
      write(fmt::format("sys/class/kfd/kfd/topology/nodes/{}/properties", node),
            fmt::format("hive_id 18446744073709551615\ngfx_target_version {}\ndrm_render_minor {}\n", version,
                        127 + node));
      if (version != 110000) write(fmt::format("dev/dri/renderD{}", 127 + node), "");
      ++node;
    }
  }

  void TearDown() override {
    for (const char* name : kGpuVariables) unsetenv(name);
    for (const auto& [name, value] : variables_) setenv(name.c_str(), value.c_str(), 1);
  }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }

  static std::string visible() { return platform::environment_variable("HIP_VISIBLE_DEVICES"); }

  TempFolder root;

 private:
  std::map<std::string, std::string> variables_;
};

TEST_F(AmdDriver, HidesAGpuWithoutCodeFromHipAndSaysWhy) {
  const std::vector<GpuInfo> hidden = hide_amd_gpus_without_code("gfx906+gfx1201", root.path());
  EXPECT_EQ(visible(), "1,2");
  ASSERT_EQ(hidden.size(), 1U);
  EXPECT_TRUE(hidden[0].integrated);
  EXPECT_EQ(hidden[0].unusable, "This build has no code for gfx90c. Build it with GPU=gfx906,gfx1201,gfx90c.");
}

TEST_F(AmdDriver, HidesNothingIfAllOrNoneHaveCode) {
  for (const char* targets : {"gfx90c+gfx906+gfx1201", "gfx1100"})
    EXPECT_TRUE(hide_amd_gpus_without_code(targets, root.path()).empty()) << targets;
  EXPECT_TRUE(hide_amd_gpus_without_code("gfx906", root / "nowhere").empty());
  EXPECT_EQ(visible(), "");
}

TEST_F(AmdDriver, LeavesTheUsersChoiceAlone) {
  for (const std::string name : kGpuVariables) {
    setenv(name.c_str(), "0", 1);
    EXPECT_TRUE(hide_amd_gpus_without_code("gfx1201", root.path()).empty()) << name;
    EXPECT_EQ(visible(), name == "HIP_VISIBLE_DEVICES" ? "0" : "");
    unsetenv(name.c_str());
  }
}

TEST_F(AmdDriver, HasItsOwnVersionOrTheKernels) {
  using platform::GpuVendor;
  write("proc/sys/kernel/osrelease", "6.8.0\n");
  write("sys/module/amdgpu/refcnt", "1\n");
  EXPECT_EQ(platform::kernel_driver(GpuVendor::kAmd, root.path()), "amdgpu 6.8.0");
  write("sys/module/amdgpu/version", "6.12.12\n");
  EXPECT_EQ(platform::kernel_driver(GpuVendor::kAmd, root.path()), "amdgpu 6.12.12");
  EXPECT_EQ(platform::kernel_driver(GpuVendor::kNvidia, root.path()), std::nullopt);
}

/// Where AMD puts D[i][j]. See emulator/wmma.h for the sources.
struct Register {
  int lane;
  int index;
};
Register documented_result(int rdna, int i, int j) {
  return rdna == 3 ? Register{16 * i % 32 + j, 16 * i / 32} : Register{16 * (i / 8) + j, i % 8};
}

TEST(WmmaLayout, FindsEachProductWhereAmdPutsIt) {
  using gpu::WmmaLayout;
  for (const int rdna : {3, 4}) {
    for (int i = 0; i < 16; ++i) {
      for (int j = 0; j < 16; ++j) {
        // A's row i comes from lane i and is a row of our right operand; B's column j, from lane j, of our left one.
        const auto [lane, item] = documented_result(rdna, i, j);
        EXPECT_EQ(WmmaLayout::row(rdna, lane), WmmaLayout::row(rdna, j));
        EXPECT_EQ(2 * WmmaLayout::column(lane, item / 2) + item % 2, WmmaLayout::row(rdna, i));
      }
    }
  }
}

TEST(WmmaLayout, HoldsEachWordOnceAndGivesAnInstructionHalfOfARowsBytes) {
  using gpu::WmmaLayout;
  for (const int rdna : {3, 4}) {
    std::set<int> words;
    for (int lane = 0; lane < 32; ++lane) {
      EXPECT_EQ(WmmaLayout::row(rdna, lane), WmmaLayout::row(rdna, lane % 16));
      for (int word = 0; word < 4; ++word) {
        words.insert(8 * WmmaLayout::row(rdna, lane) + WmmaLayout::column(lane, word));
        EXPECT_EQ(WmmaLayout::column(lane, word) / 4, word / 2);
      }
    }
    EXPECT_EQ(words.size(), 128U);
    EXPECT_EQ(*words.rbegin(), 127);
  }
}

}  // namespace
}  // namespace moraine::compute
