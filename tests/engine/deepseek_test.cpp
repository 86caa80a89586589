// What DeepSeek's layers share, and what its prompts leave out, must not show in the logits.

#include "compute/check/workbench.h"
#include "engine/fixture.h"

namespace moraine::engine {
namespace {

constexpr int kLayers = 6;
constexpr int kWindow = 4;
constexpr int kUsedExperts = 2;

/// Small enough for the emulator. Layers 1 and 3 compress, and layer 5 selects among the candidates of layer 3.
const gguf::Reader& sliver() {
  static const TempFolder folder;
  static const gguf::Reader file(standin::write({.architecture = "deepseek41",
                                                 .context = 4096,
                                                 .rope_base = 1e4,
                                                 .vocabulary = 1000,
                                                 .layers = kLayers,
                                                 .width = 32,
                                                 .feed_forward = 0,
                                                 .attention = {2, 1, 32},
                                                 .experts = {3, kUsedExperts, 32},
                                                 .window = kWindow,
                                                 .indexer = {12, 8, 3, 2, 4},
                                                 .table = {1, 32, 100},
                                                 .latent = {32, 8, 2, 32},
                                                 .clamp = 1.5},
                                                {.routing = standin::Routing::kRaw, .type = quant::Type::F32},
                                                folder / "a.gguf"));
  return file;
}

/// The logits of a prompt's last rows, and of the steps after it until they have left its window.
Bits answer(const Settings& chosen, int length, int wanted, int kept) {
  Engine engine(sliver(), chosen);
  Sequence sequence = engine.new_sequence();
  Bits bits;
  engine.evaluator().prefill(sequence, random_tokens(length, 1),
                             {wanted, [&](Logits logits) { append(bits, logits); }});
  bits.erase(bits.begin(), bits.end() - kept);
  const Tokens next = random_tokens(kWindow, 2);
  append(bits, engine.evaluator().step(std::vector<engine::Run>{{&sequence, next}}));
  return bits;
}

/// On the CPU, or on whatever GPU there is, the emulator included.
class DeepSeek : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (GetParam() && compute::find_gpus().empty()) GTEST_SKIP() << "There is no GPU module.";
  }

  static Settings settings() { return settings_for(GetParam() ? std::vector{0} : std::vector<int>{}); }
};

TEST_P(DeepSeek, TheShortcutChangesNoBit) {
  EXPECT_TRUE(same_bits(answer(settings(), 13, 2, 2), answer(settings(), 13, 13, 2)));
}

TEST_P(DeepSeek, RejectedRowsLeaveNoTrace) {
  Engine engine(sliver(), settings());
  const Tokens prompt = random_tokens(5, 1);
  const Tokens truth = random_tokens(6, 2);
  Sequence sequence = engine.new_sequence();
  engine.evaluator().prefill(sequence, prompt);
  const compute::Buffer checkpoint = sequence.recurrent_state()->download();
  const Bits expected = step_one_by_one(engine, sequence, truth);

  rewind(sequence, 5, checkpoint);  // Into an open pair.
  Bits bits;
  for (const int kept : {0, 1, 3, 2}) {
    Tokens draft = random_tokens(kept == 0 ? compute::kNarrowStepRows : kept + 1, 100 + kept);
    std::copy_n(truth.begin() + std::ssize(bits), kept, draft.begin());
    append(bits, engine.evaluator().step(std::vector<engine::Run>{{&sequence, draft}}).slice(0, kept));
    engine.evaluator().commit({&kept, 1});
  }
  EXPECT_TRUE(same_bits(bits, expected));
}

TEST_P(DeepSeek, CutsAgreeWithTheWholePromptOnTheCpu) {
  const Tokens tokens = random_tokens(22, 1);
  const auto logits_of = [&](Settings chosen, const std::vector<int>& pieces) {
    chosen.kv_type = compute::KvType::F32;
    Engine engine(sliver(), chosen);
    Sequence sequence = engine.new_sequence();
    std::vector<float> all;
    const auto take = [&](Logits logits) { all.insert(all.end(), logits.data, logits.data + logits.size()); };
    for (const int count : pieces) {
      const auto piece = std::span(tokens).subspan(sequence.size(), count);
      if (count > 1) engine.evaluator().prefill(sequence, piece, {count, take});
      if (count == 1) take(engine.evaluator().step(std::vector<engine::Run>{{&sequence, piece}}));
    }
    return all;
  };
  EXPECT_LT(compute::relative_error(logits_of(settings(), {1, 2, 15, 1, 3}), logits_of(settings_for({}), {22})), 1e-5);
}

INSTANTIATE_TEST_SUITE_P(, DeepSeek, testing::Bool(), [](const auto& test) { return test.param ? "gpu" : "cpu"; });

TEST(DeepSeekStages, GiveTheBitsOfOneDevice) {
  if (compute::find_gpus().empty()) GTEST_SKIP() << "There is no GPU module.";
  Settings three = settings_for({0, 0, 0});
  three.placement.split = {1, 2, 3};
  EXPECT_TRUE(same_bits(answer(three, 7, 1, 1), answer(settings_for({0}), 7, 1, 1)));
}

TEST(DeepSeekPrompt, HasTheSameBitsInChunksThatAreEachCutShort) {
  Settings chosen = settings_for({});
  const Bits expected = answer(chosen, 130, 130, 1);
  chosen.prompt_chunk = 64;  // Nothing is wanted of two chunks, and the third is shorter than a window.
  EXPECT_TRUE(same_bits(answer(chosen, 130, 1, 1), expected));
}

TEST(DeepSeekPrompt, TakesOnlyItsLastRowsThroughTheUpperLayers) {
  Engine engine(sliver(), settings_for({}));
  Sequence sequence = engine.new_sequence();
  engine.evaluator().prefill(sequence, random_tokens(100, 1));
  const int rows = 3 * 100 + (1 + 2 * (kWindow - 1)) + (1 + (kWindow - 1)) + 1;
  EXPECT_EQ(engine.evaluator().take_counters().cpu, kUsedExperts * rows);
}

}  // namespace
}  // namespace moraine::engine
