// Drafting changes no token and no logit.

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "compute/device_full.h"
#include "engine/client.h"
#include "engine/drafting/heads.h"
#include "engine/generation.h"
#include "plan/fit.h"
#include "standin/head.h"

namespace moraine::engine::drafting {
namespace {

constexpr Sampling kGreedy{.temperature = 0};
constexpr Sampling kHot{.repeat_penalty = 1.3F, .frequency_penalty = 0.5F, .min_p = 0, .temperature = 1.5F, .seed = 3};

engine::Settings with(engine::Settings settings, Mode mode, std::optional<int> depth = {}) {
  settings.draft = {mode, {}, depth};
  return settings;
}

/// Knows the answer. Its first draft is wrong at once, the next after one token, and so on until one is all right.
class Oracle final : public Drafter {
 public:
  Oracle(Tokens text, int depth) : text_(std::move(text)), depth_(depth) {}

  Offer offer(std::span<const Token> history) const override {
    Offer offer{depth_, 0, {text_.begin() + std::ssize(history), text_.end()}};
    offer.tokens.resize(depth_ + 1);
    offer.tokens[drafts_++ % (depth_ + 1)] ^= 1;
    return offer;
  }

 private:
  Tokens text_;
  int depth_;
  mutable int drafts_ = 0;
};

Outcome decode(Engine& engine, Verifier& verifier, const Task& task) {
  Sequence sequence = engine.new_sequence();
  Generation generation(task, engine.context());
  engine.evaluator().prefill(sequence, task.prompt, {1, [&](Logits logits) { generation.sample(row_of(logits, 0)); }});
  Stream stream{&sequence, &generation};
  while (!generation.has_ended() && !stream.failure) verifier.round({&stream, 1});
  EXPECT_EQ(sequence.size() + 1, std::ssize(generation.history()));
  return generation.outcome();
}

template <class Kind, class... Arguments>
Verifier verifier_with(Engine& engine, int depth, const Arguments&... arguments) {
  std::vector<std::unique_ptr<Drafter>> drafters;
  drafters.push_back(std::make_unique<Kind>(arguments...));
  return {engine.evaluator(), engine.placement().cpu(), std::move(drafters), depth};
}

/// The tokens that an oracle takes to be wrong at each position once, and right once.
int tokens_for(int depth) { return 1 + (depth + 1) * (depth + 2) / 2; }

void expect_same_with_rejections(Engine& engine, Task task, int depth) {
  task.max_tokens = tokens_for(depth);
  const Outcome plain = decode(engine, engine.verifier(), task);
  Verifier verifier = verifier_with<Oracle>(engine, depth, task.prompt + plain.tokens, depth);
  const Outcome drafted = decode(engine, verifier, task);
  EXPECT_EQ(drafted.tokens, plain.tokens) << depth;
  EXPECT_EQ(drafted.logits_hash, plain.logits_hash) << depth;
  EXPECT_EQ(plain.timings.drafted, 0);
  EXPECT_EQ(drafted.timings.drafted, depth * (depth + 1));
  EXPECT_EQ(drafted.timings.accepted, depth * (depth + 1) / 2);
}

Task task_for(int prompt, const Sampling& sampling) {
  return {.prompt = random_tokens(prompt, 1), .sampling = sampling, .hash_logits = true};
}

using Rejections = ModelTest;

TEST_P(Rejections, AtEveryPositionChangeNothing) {
  Engine engine(model(), with(settings(), Mode::kOff));
  expect_same_with_rejections(engine, task_for(60, kGreedy), 3);
  expect_same_with_rejections(engine, task_for(60, kHot), 4);
}

INSTANTIATE_TEST_SUITE_P(Draft, Rejections,
                         ModelTest::on_both_devices({"coder-next", "flash-next", "glimmer", "deepseek-v4.1",
                                                     "glm-5.3-flash", "gpt-oss", "gemma-4", "inkling-2-mini", "qwen4"}),
                         ModelTest::label);

/// With a head beside it that is right for so large a share of the tokens, if the routing makes a chain.
class Headed {
 public:
  explicit Headed(double acceptance, standin::Routing routing = standin::Routing::kSkewed)
      : file(write_sliver(folder / "model.gguf", 4, routing)), head(standin::write_head(file.path(), acceptance)) {}

  const TempFolder folder;
  const gguf::Reader file;
  const std::filesystem::path head;
};

Tokens chain(int first, int count) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

Outcome answer(const gguf::Reader& file, const engine::Settings& settings, const Task& task) {
  Engine engine(file, settings);
  return run_alone(engine, {task});
}

TEST(Draft, EveryDepthChangesNothing) {
  Engine engine(tiny_model("sliver"), with(settings_for({}), Mode::kOff));
  Task task = task_for(50, kHot);
  task.max_tokens = tokens_for(kMaxDepth);
  const Outcome plain = decode(engine, engine.verifier(), task);
  // The last rounds are cut short by the limit.
  for (int depth = 1; depth <= kMaxDepth; ++depth) {
    task.max_tokens = depth == kMaxDepth ? tokens_for(depth) : 12;
    Verifier verifier = verifier_with<Oracle>(engine, depth, task.prompt + plain.tokens, depth);
    const Outcome drafted = decode(engine, verifier, task);
    EXPECT_EQ(drafted.tokens, Tokens(plain.tokens.begin(), plain.tokens.begin() + *task.max_tokens)) << depth;
    EXPECT_EQ(drafted.logits_hash, decode(engine, engine.verifier(), task).logits_hash) << depth;
  }
}

TEST(Draft, AHeadIsRightAsOftenAsItWasMadeToBe) {
  const Task task{.prompt = chain(300, 5), .max_tokens = 100, .sampling = kGreedy};
  for (const double acceptance : {0.0, 0.5, 1.0}) {
    const Headed model(acceptance);
    const Outcome outcome = answer(model.file, with(settings_for({}), Mode::kAuto, 1), task);
    EXPECT_EQ(outcome.tokens, chain(305, 100));
    EXPECT_NEAR(1.0 * outcome.timings.accepted / outcome.timings.drafted, acceptance, acceptance == 0.5 ? 0.15 : 0);
  }
}

TEST(Draft, StopsWhereAPlainAnswerDoes) {
  const Headed model(1);
  engine::Settings settings = with(settings_for({}), Mode::kHead, 7);
  settings.context = 20;
  Engine engine(model.file, settings);
  Scheduler scheduler(engine, for_one_client());
  Job job{{.prompt = chain(300, 5), .sampling = kGreedy}};
  const Outcome full = scheduler.run(job);
  EXPECT_EQ(full.stop, Stop::kContextFull);
  EXPECT_EQ(full.tokens, chain(305, 16));

  // What a longer prompt reuses shows where the sequence ended.
  const auto kept = [&](int length) {
    return scheduler.run(job_for(chain(300, length) + Tokens{5}, 0)).timings.reused_tokens;
  };
  job.on_token = [](const SampledToken& sampled) { return sampled.token != 307; };
  EXPECT_EQ(scheduler.run(job).tokens, chain(305, 3));
  EXPECT_EQ(kept(9), 7);

  job.on_token = {};
  job.is_end = [](Token token) { return token == 308; };
  EXPECT_EQ(scheduler.run(job).tokens, chain(305, 4));
  EXPECT_EQ(kept(9), 8);

  int rows = 0;
  job.on_logits = [&](std::span<const float> /*row*/) { ++rows; };
  scheduler.run(job);
  EXPECT_EQ(rows, 8);
}

/// Allows only tokens that five does not divide, so some right drafts are overruled.
class NoFives final : public LogitsProcessor {
 public:
  void restrict(std::span<float> logits) override {
    for (size_t token = 0; token < logits.size(); token += 5) logits[token] = -INFINITY;
  }
  void accept(Token token) override { accepted.push_back(token); }

  Tokens accepted;
};

TEST(Draft, JobsThatShareRoundsAndPrefixesGetWhatTheyWouldAloneWithoutDrafts) {
  const Headed model(0.8);
  const auto run = [&](Mode mode, std::optional<int> depth) {
    std::vector<Job> jobs(4);
    for (int index = 0; index < 4; ++index) jobs[index] = job_for(chain(100, 90) + chain(300 + 50 * index, 2), 14);
    jobs[0].sampling = kHot;
    const auto guide = std::make_shared<NoFives>();
    jobs[1].logits_processor = guide;
    std::vector<float> logprobs;
    jobs[2].top_logprobs = 1;
    jobs[2].on_token = [&](const SampledToken& choice) {
      logprobs.push_back(choice.logprob);
      return logprobs.size() < 6;  // As a stop string does.
    };
    jobs[3].on_token = [count = 0](const SampledToken&) mutable {
      if (++count == 3) fail("The client broke.");
      return true;
    };
    const std::vector<Outcome> outcomes = Client(model.file, with(settings_for({}), mode, depth)).run_together(jobs);
    EXPECT_EQ(guide->accepted, outcomes[1].tokens);
    EXPECT_EQ(outcomes[1].timings.reused_tokens, 64);
    EXPECT_EQ(outcomes[3].error, "The client broke.");
    return std::pair(outcomes, logprobs);
  };
  const auto [plain, plain_logprobs] = run(Mode::kOff, {});
  for (const std::optional<int> depth : {std::optional(5), std::optional<int>()}) {
    const auto [drafted, logprobs] = run(Mode::kAuto, depth);
    EXPECT_EQ(logprobs, plain_logprobs);
    for (size_t job = 0; job < plain.size(); ++job) {
      EXPECT_EQ(drafted[job].tokens, plain[job].tokens) << job;
      EXPECT_EQ(drafted[job].logits_hash, plain[job].logits_hash) << job;
      EXPECT_EQ(drafted[job].stop, plain[job].stop) << job;
    }
    EXPECT_TRUE(!depth || (drafted[1].timings.accepted > 0 && drafted[2].timings.accepted > 0));
  }
}

TEST(Draft, GoesWithoutDraftsWhenTheyFindNoMemory) {
  Engine engine(tiny_model("sliver"), with(settings_for({}), Mode::kOff));
  int pages_left = 1;
  Sequence sequence = engine.new_sequence([&](const Sizes& sizes) {
    if (sizes == engine.state_sizes().page && pages_left-- <= 0) throw compute::DeviceFull("No room.");
    return engine.allocator()(sizes);
  });
  const Task task = task_for(62, kGreedy);
  engine.evaluator().prefill(sequence, std::span(task.prompt).first(61));
  Generation generation(task, engine.context());
  Stream stream{&sequence, &generation};
  Verifier verifier = verifier_with<Oracle>(engine, 5, random_tokens(80, 2), 5);
  for (int round = 0; round < 3; ++round) EXPECT_EQ(verifier.round({&stream, 1}), 1);
  EXPECT_THROW(verifier.round({&stream, 1}), compute::DeviceFull);
  EXPECT_EQ(sequence.size(), 64);
}

TEST(Draft, AHeadsGuessesDoNotDependOnHowItsCacheWasFilled) {
  const Headed model(1, standin::Routing::kRaw);
  const Tokens text = random_tokens(76, 1);
  const auto guesses = [&](int chunk, bool has_rejections) {
    engine::Settings settings = with(settings_for({}), Mode::kHead);
    settings.prompt_chunk = chunk;
    Engine engine(model.file, settings);
    Evaluator& evaluator = engine.evaluator();
    Sequence sequence = engine.new_sequence();
    evaluator.prefill(sequence, std::span(text).first(70));
    Bits bits;
    const auto guess = [&](Token token, int depth) {
      for (int ahead = 0; ahead < depth; ++ahead) {
        token = evaluator.draft(std::vector<engine::Run>{{&sequence, {&token, 1}}}, ahead)[0];
        append(bits, evaluator.logits(0, 1));
      }
    };
    if (has_rejections) {
      guess(text[70], kMaxDepth);
      const Tokens draft = Tokens(text.begin() + 70, text.begin() + 75) + random_tokens(11, 2);
      evaluator.step(std::vector<engine::Run>{{&sequence, draft}});
      evaluator.commit(std::vector{5});
      bits.clear();
    } else {
      step_one_by_one(engine, sequence, std::span(text).subspan(70, 5));
    }
    guess(text[75], 2);
    return bits;
  };
  EXPECT_TRUE(same_bits(guesses(64, true), guesses(128, false)));
}

void expect_best_of_first_tokens(const std::vector<int>& gpus) {
  const Headed model(1, standin::Routing::kRaw);
  Engine engine(model.file, with(settings_for(gpus), Mode::kHead));
  Evaluator& evaluator = engine.evaluator();
  Sequence sequence = engine.new_sequence();
  const Tokens text = random_tokens(4, 1);
  evaluator.prefill(sequence, std::span(text).first(3));
  const std::vector<engine::Run> runs = {{&sequence, std::span(text).last(1)}};
  const Token best = evaluator.draft(runs, 0)[0];
  const Logits all = evaluator.logits(0, 1);
  const std::vector<float> logits(all.data, all.data + all.width);
  for (const int vocabulary : {best, best + 1, 37, kCommonTokens}) {
    const std::span allowed = std::span(logits).first(std::min(vocabulary, all.width));
    EXPECT_EQ(evaluator.draft(runs, 0, vocabulary)[0], std::ranges::max_element(allowed) - allowed.begin());
  }
}

TEST(Draft, AHeadCanBeHeldToTheFirstTokens) { expect_best_of_first_tokens({}); }

/// On whatever GPU there is, the emulator included.
class DraftOnGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (compute::find_gpus().empty()) GTEST_SKIP() << "There is no GPU module.";
  }
};

TEST_F(DraftOnGpu, RejectionsAtEveryPositionChangeNothing) {
  Engine engine(tiny_model("sliver"), with(settings_for({0}), Mode::kOff));
  expect_same_with_rejections(engine, task_for(2, kHot), 2);
}

TEST_F(DraftOnGpu, AHeadCanBeHeldToTheFirstTokens) { expect_best_of_first_tokens({0}); }

TEST_F(DraftOnGpu, AHeadWorksOnTheLastOfTwoDevices) {
  const Headed model(0.6);
  const Task task{.prompt = chain(300, 3), .max_tokens = 7, .sampling = kGreedy, .hash_logits = true};
  engine::Settings two = settings_for({0, 0});
  two.placement.split = {2, 2};
  const Outcome drafted = answer(model.file, with(two, Mode::kHead, 2), task);
  EXPECT_EQ(drafted.logits_hash, answer(model.file, with(two, Mode::kOff), task).logits_hash);
  const Outcome on_cpu = answer(model.file, with(settings_for({}), Mode::kHead, 2), task);
  EXPECT_GT(drafted.timings.accepted, 0);
  EXPECT_EQ(drafted.timings.accepted, on_cpu.timings.accepted);
}

TEST_F(DraftOnGpu, AHeadsExpertsShareTheCache) {
  const Headed model(0.6);
  engine::Settings settings = with(settings_for({0}), Mode::kHead, 2);
  settings.context = 64;
  settings.placement.split = {4};
  const models::Layout layout = ModelSpec(model.file, settings.kv_type, settings.draft).layout();
  const plan::Machine machine = machine_for(layout, settings);
  const uint64_t least = plan::least_vram(layout, machine.gpus[0], {layout, 0, 4});
  settings.placement.vram = {least + layout.total().expert_bytes / 4};

  const Task task{.prompt = chain(300, 3), .max_tokens = 7, .sampling = kGreedy, .hash_logits = true};
  Engine engine(model.file, settings);
  ASSERT_EQ(engine.placement().plan().stages[0].mode, plan::Mode::kTiered);
  const Outcome drafted = run_alone(engine, {task});
  EXPECT_GT(drafted.timings.accepted, 0);
  EXPECT_EQ(drafted.logits_hash, answer(model.file, with(settings_for({0}), Mode::kOff), task).logits_hash);
}

}  // namespace
}  // namespace moraine::engine::drafting
