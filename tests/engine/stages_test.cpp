// A model in several stages, and with its experts on disk.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>

#include "compute/gpu_discovery.h"
#include "engine/client.h"
#include "gguf/table_file.h"
#include "platform/system.h"
#include "support/error_of.h"

namespace moraine::engine {
namespace {

using testing::HasSubstr;

/// On whatever GPU there is, the emulator included.
class Stages : public testing::Test {
 protected:
  void SetUp() override {
    if (compute::find_gpus().empty()) GTEST_SKIP() << "There is no GPU module.";
  }

  static Settings split(std::vector<int> layers) {
    Settings settings = settings_for(std::vector(layers.size(), 0));
    settings.context = 192;
    settings.placement.split = std::move(layers);
    return settings;
  }

  /// A prompt over two pages, single steps, a step that is committed in part, and a chunk of two sequences.
  static Bits everything(const Settings& settings) {
    Engine engine(tiny_model("sliver"), settings);
    Sequence sequence = engine.new_sequence();
    Bits bits;
    engine.evaluator().prefill(sequence, random_tokens(66, 1), {3, [&](Logits logits) { append(bits, logits); }});
    const compute::Buffer checkpoint = sequence.recurrent_state()->download();
    const Tokens next = random_tokens(3, 2);
    append(bits, engine.evaluator().step(std::vector<engine::Run>{{&sequence, next}}));
    engine.evaluator().commit(std::vector{2});
    bits.push_back(step_one_by_one(engine, sequence, std::span(next).last(1))[0]);
    rewind(sequence, 66, checkpoint);
    bits.push_back(step_one_by_one(engine, sequence, std::span(next).first(1))[0]);
    Sequence other = engine.new_sequence();
    const Readout last = {1, [&](Logits logits) { append(bits, logits); }};
    engine.evaluator().prefill(std::vector<PromptPart>{{&other, next, last}, {&sequence, next, last}});
    return bits;
  }
};

TEST_F(Stages, TwoLogicalDevicesGiveTheBitsOfOne) {
  Settings two = split({3, 1});
  two.placement.link_rates = {0, 50'000'000};
  const Bits bits = everything(two);
  EXPECT_TRUE(same_bits(bits, everything(split({4}))));
  EXPECT_EQ(bits[6], bits[5]);
  EXPECT_EQ(bits[7], bits[3]);
}

TEST_F(Stages, PagesInRamChangeNoBit) {
  Settings settings = settings_for({0});
  settings.context = 4096;
  settings.kv_type = compute::KvType::Q8;
  const TempFolder folder;
  const gguf::Reader file(write_sliver(folder / "deep.gguf", 8));
  const auto read = [&](const Settings& with, bool is_far) {
    Engine engine(file, with);
    Sequence sequence = engine.new_sequence();
    Bits bits;
    engine.evaluator().prefill(sequence, random_tokens(70, 1), {1, [&](Logits logits) { append(bits, logits); }});
    bits.push_back(step_one_by_one(engine, sequence, random_tokens(1, 2))[0]);
    EXPECT_EQ(engine.placement().stages()[0].has_far_pages(), is_far);
    return bits;
  };
  const models::Layout layout = models::Model::describe(file, settings.kv_type);
  const Bits expected = read(settings, false);

  const plan::Machine machine = machine_for(layout, settings);
  // The least VRAM for this context holds one page.
  settings.placement.vram = {machine.gpus[0].overhead_bytes + 256 * kMiB};
  for (uint64_t step = 128 * kMiB; step >= kKiB; step /= 2) {
    settings.placement.vram[0] -= step;
    try {
      if (plan::make_plan(machine, layout, settings.placement, 4096).context == 4096) continue;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("--vram allows"));
    }
    settings.placement.vram[0] += step;
  }
  settings.placement.vram[0] += 4 * kKiB;
  EXPECT_TRUE(same_bits(read(settings, true), expected));
}

TEST_F(Stages, ACachedPrefixIsSharedByTheCpuAndAGpu) {
  const Client client(tiny_model("sliver"), split({1}), {.cache = {.device_bytes = 0}});
  const Job job = job_for(random_tokens(84, 1), 2);
  const Outcome first = client.run_together({job})[0];
  const Outcome second = client.run_together({job})[0];
  EXPECT_EQ(first.stop, Stop::kLimit) << first.error;
  EXPECT_EQ(second.timings.reused_tokens, 64);
  EXPECT_EQ(second.logits_hash, first.logits_hash);
}

/// On the CPU, with RAM for a tenth of the experts.
class ShortOfRam : public testing::Test {
 protected:
  ShortOfRam() {
    const models::Layout layout = models::Model::describe(file, settings.kv_type);
    const uint64_t experts = layout.total().expert_bytes;
    settings.context = 64;
    settings.placement.ram = plan::make_plan({kGiB}, layout, {}, 64).ram_bytes - experts * 9 / 10;
    request.prompt = random_tokens(20, 1);
    request.max_tokens = 6;
    request.sampling.temperature = 0;
  }

  Outcome answer_of(Engine& engine) const { return run_alone(engine, request); }

  TempFolder folder;
  gguf::Reader file{standin::write({.name = "coder-next", .routing = standin::Routing::kRaw}, folder / "tiny.gguf")};
  Settings settings = settings_for({});
  Job request{{.hash_logits = true}};
};

TEST_F(ShortOfRam, ChangesNoBitAndNamesATruncatedFile) {
  const gguf::Reader same(file.path());
  Engine roomy(same, settings_for({}));
  const Outcome expected = answer_of(roomy);
  EXPECT_EQ(roomy.evaluator().take_counters().disk, 0);

  Engine engine(file, settings);
  const Outcome answer = answer_of(engine);
  EXPECT_EQ(answer.logits_hash, expected.logits_hash);
  const experts::Counters selected = engine.evaluator().take_counters();
  EXPECT_GT(selected.disk, selected.cpu);
  EXPECT_GT(engine.placement().survey().disk_bytes, 5 * engine.placement().survey().ram_bytes);

  const std::string content = platform::read_file(file.path(), kGiB);
  std::filesystem::resize_file(file.path(), content.size() / 2);
  EXPECT_THAT(error_of([&] { answer_of(engine); }), HasSubstr("tiny.gguf has shrunk"));
  std::ofstream(file.path(), std::ios::binary) << content;
  EXPECT_THROW(answer_of(engine), platform::FileChanged);
  EXPECT_EQ(answer_of(roomy).logits_hash, expected.logits_hash);  // It needs the file no more.
}

TEST_F(ShortOfRam, NoticesAFileThatIsMovedOverButNotOneThatIsDeleted) {
  if (platform::kIsWindows) GTEST_SKIP() << "Windows refuses to move a file over one that is open.";
  Engine engine(file, settings);
  const uint64_t expected = answer_of(engine).logits_hash;
  std::filesystem::copy_file(file.path(), folder / "next.gguf");
  std::filesystem::remove(file.path());
  EXPECT_EQ(answer_of(engine).logits_hash, expected);
  std::filesystem::rename(folder / "next.gguf", file.path());
  EXPECT_THAT(error_of([&] { answer_of(engine); }), HasSubstr("tiny.gguf has changed"));
}

TEST(Table, ThatIsOverwrittenFailsEveryJobFromThenOn) {
  const TempFolder folder;
  const gguf::Reader file(standin::write({.name = "flash-next", .shards = 2}, folder / "tiny.gguf"));
  const Client client(file, settings_for({}));
  EXPECT_EQ(client.run(job_for({1, 2}, 2)).stop, Stop::kLimit);
  const gguf::Tensor& table = file.tensor(gguf::kTableTensor);
  std::fstream(file.shards()[table.shard].path()).seekp(table.offset) << "other rows";
  for (int job = 0; job < 2; ++job) {
    const Outcome outcome = client.run(job_for({1, 2}, 2));
    EXPECT_THAT(outcome.error, HasSubstr("has changed"));
    EXPECT_EQ(outcome.tokens, Tokens{});
  }
  EXPECT_EQ(client->status().fault.value_or(Fault{Fault::Kind::kGpuLost}).kind, Fault::Kind::kFileChanged);
}

#if !defined(_WIN32)  // It swaps file descriptors.
TEST_F(ShortOfRam, AReadErrorFailsTheRequestWithItsCause) {
  Engine engine(file, settings);
  answer_of(engine);
  // Every descriptor of the file now stands for a folder, which cannot be read.
  const int unreadable = open(file.path().parent_path().c_str(), O_RDONLY);
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code ignored;
    if (std::filesystem::equivalent(entry, file.path(), ignored)) dup2(unreadable, std::stoi(entry.path().filename()));
  }
  close(unreadable);
  EXPECT_THAT(error_of([&] { answer_of(engine); }), testing::AllOf(HasSubstr("tiny.gguf"), HasSubstr("directory")));
}
#endif

}  // namespace
}  // namespace moraine::engine
