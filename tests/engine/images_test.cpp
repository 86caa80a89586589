// Prompts with images: their bits, the prefix cache, and what is refused. tests/python/test_vision.py checks the
// numbers.

#include <gmock/gmock.h>

#include "compute/check/workbench.h"
#include "compute/device_full.h"
#include "engine/client.h"
#include "standin/head.h"
#include "support/error_of.h"

namespace moraine::engine {
namespace {

using testing::HasSubstr;

/// A GIF of random greys. Its LZW stream clears the table so often that every code is one byte.
std::shared_ptr<const image::Image> noise_image(int width, int height, unsigned seed) {
  constexpr int kGreys = 128, kRun = 100;
  const auto bytes = [](std::initializer_list<int> values) { return std::string(values.begin(), values.end()); };
  const std::string size = bytes({width % 256, width / 256, height % 256, height / 256});
  std::string file = "GIF87a" + size + bytes({0xf6, 0, 0});
  for (int grey = 0; grey < kGreys; ++grey) file.append(3, static_cast<char>(2 * grey));
  file += bytes({',', 0, 0, 0, 0}) + size + bytes({0, 7});
  std::mt19937 random(seed);
  for (int left = width * height; left > 0; left -= kRun) {
    file += bytes({std::min(left, kRun) + 1, kGreys});
    for (int i = 0; i < std::min(left, kRun); ++i) file += static_cast<char>(random() % kGreys);
  }
  return image::Image::open(file + bytes({1, kGreys + 1, 0, ';'}));
}

struct Sighted {
  Sighted(const std::string& name, const std::filesystem::path& folder)
      : file(standin::write({.name = name, .routing = standin::Routing::kRaw, .tower = true},
                            folder / (name + ".gguf"))),
        mmproj(Mmproj::open(file, folder / ("mmproj-" + name + ".gguf"))) {}

  /// Adds an image and some text to a prompt.
  void show(Job& job, int width, int height, unsigned seed, int text = 5) const {
    job.images.push_back({noise_image(width, height, seed), static_cast<int>(job.prompt.size())});
    job.prompt = job.prompt + mmproj.tokens->expand(width, height) + Tokens(text, 300);
  }

  /// Its image lies across the end of the first page, and is wider than high.
  Job job(unsigned seed, int text = 5) const {
    Job made = job_for(Tokens(40, 400), 4);
    show(made, 290, 170, seed, text);
    return made;
  }

  gguf::Reader file;
  Mmproj mmproj;
};

const Sighted& sighted_model(const std::string& name) {
  static const TempFolder folder;
  static std::map<std::string, Sighted> models;
  return models.try_emplace(name, name, folder.path()).first->second;
}

class Images : public ModelTest {
 protected:
  static const Sighted& sighted() { return sighted_model(std::get<0>(GetParam())); }
  static Settings with_tower() {
    Settings own = settings();
    own.mmproj = sighted().mmproj;
    own.draft.mode = drafting::Mode::kOff;
    return own;
  }
  static Outcome alone(const Job& job, const Settings& own = with_tower()) {
    Engine engine(sighted().file, own);
    const Outcome outcome = run_alone(engine, job);
    EXPECT_EQ(outcome.error, "");
    return outcome;
  }
};

TEST_P(Images, ChunksThreadsAndDraftsChangeNoBit) {
  Job job = sighted().job(1);
  sighted().show(job, 130, 250, 2, 20);
  job.max_tokens = 8;
  const Outcome expected = alone(job);

  Settings other = with_tower();
  other.prompt_chunk = 64;
  other.placement.cpu.threads = 2;
  other.draft = {.mode = drafting::Mode::kHead, .file = standin::write_head(sighted().file.path(), 0.5), .depth = 3};
  const Outcome drafted = alone(job, other);
  EXPECT_GT(drafted.timings.drafted, 0);
  EXPECT_EQ(drafted.logits_hash, expected.logits_hash);
}

TEST_P(Images, TwoPicturesBehindTheSameTokensShareNothingFromThereOn) {
  Engine engine(sighted().file, with_tower());
  Scheduler scheduler(engine, for_one_client());
  const Outcome first = scheduler.run(sighted().job(1, 80));
  const Outcome second = scheduler.run(sighted().job(2, 80));
  EXPECT_EQ(second.timings.reused_tokens, 0);
  EXPECT_NE(second.logits_hash, first.logits_hash);
  EXPECT_EQ(second.logits_hash, alone(sighted().job(2, 80)).logits_hash);

  const Outcome again = scheduler.run(sighted().job(1, 80));
  EXPECT_GE(again.timings.reused_tokens, 128);
  EXPECT_EQ(again.logits_hash, first.logits_hash);
  EXPECT_EQ(engine.image_encoder()->encoded(), 2);
}

TEST_P(Images, APromptThatResumesWithinAnImageDoesNotEncodeItAgain) {
  Engine engine(sighted().file, with_tower());
  Scheduler scheduler(engine, for_one_client());
  Job job = sighted().job(1, 8);
  scheduler.run(job);
  sighted().show(job, 130, 250, 2);
  const Outcome next = scheduler.run(job);
  EXPECT_EQ(next.timings.reused_tokens, 64);
  EXPECT_EQ(next.logits_hash, alone(job).logits_hash);
  EXPECT_EQ(engine.image_encoder()->encoded(), 2);
}

TEST_P(Images, JobsThatRunTogetherOrAreSuspendedKeepTheirBits) {
  std::vector<Job> jobs = {sighted().job(1), sighted().job(2), job_for(Tokens(70, 400), 0)};
  for (Job& job : jobs) job.max_tokens = 80;
  Settings small = with_tower();
  small.context = 256;
  // There is room for the first two jobs to start, but not for both to end.
  const plan::LayerSizes needs = ModelSpec(sighted().file, small.kv_type, small.draft).layout().total();
  const Client client(sighted().file, small, {.state_bytes = 2 * needs.recurrent_bytes + 5 * needs.page_bytes + 256});
  const std::vector<Outcome> outcomes = client.run_together(jobs);
  for (size_t i = 0; i < jobs.size(); ++i) EXPECT_EQ(outcomes[i].logits_hash, alone(jobs[i], small).logits_hash) << i;
  EXPECT_GT(client->status().counters.suspensions, 0);
}

TEST_P(Images, ATowerChangesNoBitOfText) {
  Settings blind = with_tower();
  blind.mmproj = {};
  const Job job = job_for(Tokens(30, 400) + sighted().mmproj.tokens->expand(60, 60), 4);
  EXPECT_EQ(alone(job).logits_hash, alone(job, blind).logits_hash);
}

INSTANTIATE_TEST_SUITE_P(, Images, ModelTest::on_both_devices({"flash-next", "glimmer", "deepseek-v4.1"}),
                         ModelTest::label);

/// On whatever GPU there is, the emulator included.
class ImagesOnGpu : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (compute::find_gpus().empty()) GTEST_SKIP() << "There is no GPU module.";
  }
};

TEST_P(ImagesOnGpu, ATowerYieldsTheRowsOfTheCpuAndGivesItsMemoryBack) {
  const Sighted& model = sighted_model(GetParam());
  const std::unique_ptr<compute::Gpu> gpu = compute::find_gpus()[0].open({});
  gpu->reserve(64 * kMiB);
  const auto tower = models::Tower::load(model.file, *model.mmproj.file, gpu.get());
  const image::Picture picture = noise_image(490, 50, 1)->decode();  // Two windows for Glimmer.
  const size_t spare = gpu->arena().spare_bytes();
  const std::vector<float> rows = tower->encode({*gpu, gpu.get()}, picture);
  EXPECT_EQ(gpu->arena().spare_bytes(), spare);
  EXPECT_LT(compute::relative_error(rows, tower->encode({*compute::open_cpu({.threads = 1})}, picture)), 2e-3);
}

TEST_P(ImagesOnGpu, AFullGpuIsAskedForRoomAndThenLeavesTheImageToTheCpu) {
  const Sighted& model = sighted_model(GetParam());
  Settings settings = settings_for({0});
  settings.placement.split = {models::Model::describe(model.file, settings.kv_type).layer_count()};
  settings.draft.mode = drafting::Mode::kOff;
  settings.mmproj = model.mmproj;
  Engine engine(model.file, settings);
  compute::Gpu& gpu = *engine.placement().stages().front().gpu();
  std::vector<compute::Buffer> others;
  for (size_t bytes = gpu.arena().spare_bytes(); bytes >= kKiB; bytes /= 2) {
    try {
      others.push_back(gpu.allocate(bytes, compute::Lifetime::kSequence));
    } catch (const compute::DeviceFull&) {
      continue;
    }
  }
  const auto image = noise_image(60, 40, 1);
  const auto tower = models::Tower::load(model.file, *model.mmproj.file, nullptr);
  const std::vector<float> on_cpu = tower->encode({*compute::open_cpu({.threads = 1})}, image->decode());
  EXPECT_EQ(*engine.image_encoder()->encode(*image, [] { return false; }), on_cpu);

  const ImageRows on_gpu = engine.image_encoder()->encode(*image, [&] { return !std::exchange(others, {}).empty(); });
  EXPECT_TRUE(others.empty());
  EXPECT_NE(*on_gpu, on_cpu);
}

INSTANTIATE_TEST_SUITE_P(, ImagesOnGpu, testing::Values("flash-next", "glimmer", "deepseek-v4.1"));

TEST(ImagesInStages, TwoLogicalDevicesGiveTheBitsOfOne) {
  if (compute::find_gpus().empty()) GTEST_SKIP() << "There is no GPU module.";
  if (compute::find_gpus()[0].info.name == "Emulated GPU" && std::getenv("EMULATE_MODELS") == nullptr)
    GTEST_SKIP() << "There is no GPU. EMULATE_MODELS=1 uses its emulator.";
  const Sighted& model = sighted_model("flash-next");
  const int layers = models::Model::describe(model.file, compute::KvType::F16).layer_count();
  const auto hash_with = [&](std::vector<int> split) {
    Settings settings = settings_for(std::vector(split.size(), 0));
    settings.placement.split = std::move(split);
    settings.mmproj = model.mmproj;
    Engine engine(model.file, settings);
    const Outcome outcome = run_alone(engine, model.job(1));
    EXPECT_EQ(outcome.error, "");
    return outcome.logits_hash;
  };
  EXPECT_EQ(hash_with({2, layers - 2}), hash_with({layers}));
}

TEST(ImageRefusals, NameTheCause) {
  const Sighted& model = sighted_model("flash-next");
  const auto with = [&](const gguf::Reader& file, const gguf::Reader& mmproj) {
    return error_of([&] { Mmproj::open(file, mmproj.path()); });
  };
  EXPECT_THAT(with(model.file, *sighted_model("glimmer").mmproj.file), HasSubstr("needs \"qwen3vl_merger\""));
  EXPECT_THAT(with(model.file, model.file), HasSubstr("has no vision tower"));
  EXPECT_THAT(with(tiny_model("sliver"), *model.mmproj.file), HasSubstr("qwen3next takes no images"));
  EXPECT_THAT(with(tiny_model("flash-next"), *model.mmproj.file), HasSubstr("lacks the token <|image_pad|>"));
  EXPECT_THAT(error_of([&] { model.mmproj.tokens->expand(2010, 10); }), HasSubstr("over 200 times as long"));

  Settings settings = settings_for({});
  Engine blind(model.file, settings);
  EXPECT_THAT(error_of([&] { run_alone(blind, model.job(1)); }), HasSubstr("takes no images"));
  settings.mmproj = model.mmproj;
  Engine engine(model.file, settings);
  Job misplaced = model.job(1);
  --misplaced.images[0].first;
  EXPECT_THAT(error_of([&] { run_alone(engine, misplaced); }),
              HasSubstr("lacks the tokens of an image at position 39"));
}

}  // namespace
}  // namespace moraine::engine
