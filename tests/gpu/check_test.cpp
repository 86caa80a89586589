#include "compute/check/comparison.h"
#include "compute/check/open_checked.h"
#include "compute/check/samples.h"
#include "compute/check/verdicts.h"
#include "gpu/workbench.h"
#include "platform/file.h"
#include "support/temp_folder.h"

namespace moraine::compute {
namespace {

namespace fs = std::filesystem;

testing::AssertionResult says(const std::string& text, const std::string& words) {
  if (text.find(words) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << text << "\" lacks \"" << words << '"';
}

using RightKernels = GpuTest;
ON_EVERY_GPU(RightKernels);
ON_EMULATED_OLD_CARDS(RightKernels);

TEST_P(RightKernels, PassTheCheck) {
  const std::optional<FoundGpu> found = find();
  EXPECT_EQ(found ? first_fault(compare_with_cpu(*found, gpu->options().kernels, Depth::kQuick)) : "No GPU.", "");
}

TEST(FullCheck, FitsPascalsSharedMemory) {
  const std::optional<FoundGpu> found = emulated_gpu("cramped");
  if (!found) GTEST_SKIP() << "The emulator needs AVX2.";
  EXPECT_EQ(first_fault(compare_with_cpu(*found, Kernels::kPortable, Depth::kFull)), "");
}

class StartUpCheck : public testing::Test {
 protected:
  void SetUp() override {
    if (!emulated_gpu("")) GTEST_SKIP() << "The emulator needs AVX2.";
    setenv("XDG_CACHE_HOME", cache.path().c_str(), 1);
  }
  void TearDown() override { unsetenv("XDG_CACHE_HOME"); }

  static FoundGpu device(const char* traits) { return emulated_gpu(traits).value_or(FoundGpu{}); }

  std::unique_ptr<Gpu> open(const FoundGpu& found, GpuOptions options = {Handoff::kSync}) {
    testing::internal::CaptureStderr();
    std::unique_ptr<Gpu> gpu;
    try {
      gpu = CheckedGpu(found).open(options);
    } catch (const Error& error) {
      refusal = error.what();
    }
    warnings = testing::internal::GetCapturedStderr();
    return gpu;
  }

  fs::path only_verdict() const { return fs::directory_iterator(cache / "moraine/gpu-checks")->path(); }

  TempFolder cache;
  std::string warnings;
  std::string refusal;
};

TEST_F(StartUpCheck, KeepsRightMatrixKernelsAndNoMemory) {
  const FoundGpu found = device("rdna3");
  const uint64_t free_before = found.open({Handoff::kSync})->free_bytes();
  const std::unique_ptr<Gpu> gpu = open(found);
  EXPECT_EQ(gpu->options().kernels, Kernels::kAuto);
  EXPECT_EQ(gpu->free_bytes(), free_before);
  EXPECT_EQ(warnings, "");
  EXPECT_EQ(recall_verdict(found, Kernels::kAuto), "");
}

TEST_F(StartUpCheck, CatchesAPlantedMatrixKernelAndFallsBackToThePortableOne) {
  const FoundGpu found = device("rdna4 wrong-matrix");
  for (int start = 0; start < 2; ++start) {
    const std::unique_ptr<Gpu> gpu = open(found);
    EXPECT_TRUE(says(warnings, "portable fallbacks take over. Products in a prompt, Q4_0: It differs from the CPU"));
    EXPECT_EQ(gpu->options().kernels, Kernels::kPortable);
    EXPECT_EQ(gpu->name(), "Emulated GPU (portable kernels)");
  }
}

TEST_F(StartUpCheck, SeesAWrongInstructionInEachKernelThatUsesIt) {
  std::string failed;
  for (const Finding& finding : compare_with_cpu(device("rdna3 wrong-matrix"), Kernels::kAuto, Depth::kQuick)) {
    if (!finding.fault.empty()) failed += finding.subject + ";";
  }
  EXPECT_EQ(failed, "Products in a prompt;Large products;Experts;Attention;Delta net;Vision towers;");
}

TEST_F(StartUpCheck, RefusesADeviceWhoseFallbacksAreWrongToo) {
  EXPECT_EQ(open(device("rdna4 wrong-exp")), nullptr);
  EXPECT_TRUE(says(refusal, "The kernels fail their check on Emulated GPU. Norms, Gates of 64"));
}

TEST_F(StartUpCheck, RefusesADeviceWithoutCode) {
  EXPECT_EQ(open(device("foreign")), nullptr);
  EXPECT_TRUE(says(refusal, "no code for foreign"));
}

TEST_F(StartUpCheck, SynchronisesWhereFlagsDoNotWork) {
  const std::unique_ptr<Gpu> gpu = open(device("deaf"), {});
  EXPECT_TRUE(says(warnings, "--handoff sync takes over"));
  EXPECT_EQ(gpu->options().handoff, Handoff::kSync);

  gpu->reserve(kMiB);
  const std::unique_ptr<Cpu> cpu = open_cpu({.threads = 1});
  Workbench on_gpu(*gpu);
  Workbench on_cpu(*cpu);
  EXPECT_TRUE(same_floats(samples::ask_the_host(on_gpu), samples::ask_the_host(on_cpu)));
}

TEST_F(StartUpCheck, WarnsOnceHoweverOftenADeviceIsOpened) {
  const FoundGpu found = device("rdna4 deaf");
  remember_verdict(found, Kernels::kAuto, "A fault.");
  remember_verdict(found, Kernels::kPortable, "");
  CheckedGpu checked(found);
  for (const bool is_first : {true, false}) {
    testing::internal::CaptureStderr();
    const GpuOptions options = checked.open({})->options();
    EXPECT_EQ(std::ranges::count(testing::internal::GetCapturedStderr(), '\n'), is_first ? 2 : 0);
    EXPECT_EQ(options.kernels, Kernels::kPortable);
    EXPECT_EQ(options.handoff, Handoff::kSync);
  }
}

TEST_F(StartUpCheck, SpinsWhereFlagsWork) { EXPECT_EQ(device("").open({})->options().handoff, Handoff::kSpin); }

TEST_F(StartUpCheck, IsNotRepeatedForOneBuildDriverAndDevice) {
  const FoundGpu found = device("rdna4 wrong-matrix");
  remember_verdict(found, Kernels::kAuto, "");
  EXPECT_EQ(open(found)->options().kernels, Kernels::kAuto);

  std::vector<FoundGpu> others(3, found);
  others[0].info.driver += " 2";
  others[1].info.pci_address = "0000:04:00.0";
  others[2].module = cache / found.module.filename();
  platform::write_file(others[2].module, "another build");
  for (const FoundGpu& other : others) EXPECT_EQ(recall_verdict(other, Kernels::kAuto), std::nullopt);
  EXPECT_EQ(recall_verdict(found, Kernels::kPortable), std::nullopt);
}

TEST_F(StartUpCheck, TakesADamagedVerdictForNone) {
  const FoundGpu found = device("");
  remember_verdict(found, Kernels::kAuto, "A fault.");
  EXPECT_EQ(recall_verdict(found, Kernels::kAuto), "A fault.");
  for (uintmax_t size = fs::file_size(only_verdict()); size-- > 0;) {
    fs::resize_file(only_verdict(), size);
    EXPECT_EQ(recall_verdict(found, Kernels::kAuto), std::nullopt) << size;
  }
}

TEST_F(StartUpCheck, NamesANewerVerdictAndLeavesIt) {
  const FoundGpu found = device("");
  remember_verdict(found, Kernels::kPortable, "");
  platform::write_file(only_verdict(), "moraine gpu check 2\n");
  EXPECT_NE(open(found), nullptr);
  EXPECT_TRUE(says(warnings, only_verdict().string() + ": it has version 2"));
  EXPECT_EQ(platform::read_file(only_verdict(), kKiB), "moraine gpu check 2\n");
}

TEST_F(StartUpCheck, NeedsNoCacheFolder) {
  platform::write_file(cache / "moraine", "not a folder");
  EXPECT_NE(open(device("")), nullptr);
  EXPECT_EQ(warnings, "");
}

}  // namespace
}  // namespace moraine::compute
