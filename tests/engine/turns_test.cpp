// A conversation's next turn goes on from the decoded state, in one pass.

#include <numeric>
#include <ranges>

#include "engine/client.h"
#include "standin/head.h"

namespace moraine::engine {
namespace {

/// A turn that starts and ends off the page grid, with a checkpoint in between.
struct Conversation {
  static constexpr int kPrompt = 21;
  static constexpr int kAnswer = 5;
  static constexpr int kAdded = 59;
  /// The answer's last token was never evaluated.
  static constexpr int kComputed = kPrompt + kAnswer - 1;

  explicit Conversation(const Client& client) : first(job_for(random_tokens(kPrompt, 1), kAnswer)) {
    second = job_for(first.prompt + client.run(first).tokens + random_tokens(kAdded, 2), 1);
    second.top_logprobs = 1000;
  }

  /// The second job's hash without a scheduler and without a cache.
  uint64_t plain_hash(Engine& engine) const {
    Sequence sequence = engine.new_sequence();
    plain_run(engine, sequence, first);
    return plain_run(engine, sequence, second).logits_hash;
  }

  Job first;
  Job second;
};

/// Runs a job, and notes the log-probabilities of its first choice by token.
Outcome run_scored(const Client& client, Job job, std::map<Token, float>& logprobs) {
  job.on_token = [&](const SampledToken& choice) {
    for (const TokenLogprob& one : choice.top) logprobs.try_emplace(one.token, one.logprob);
    return true;
  };
  return client.run(std::move(job));
}

uint64_t chunks_of(const Client& client) { return client->status().counters.prompt_chunks; }

class Turns : public ModelTest {};

TEST_P(Turns, ComputeOnlyWhatIsNewInOnePassAndAgreeWithAColdRun) {
  const TempFolder folder;
  const gguf::Reader file(
      standin::write({.name = std::get<0>(GetParam()), .routing = standin::Routing::kRaw, .type = quant::Type::F32},
                     folder / "a.gguf"));
  Settings exact = settings();
  exact.kv_type = compute::KvType::F32;
  exact.prompt_chunk = 64;
  const Client client(file, exact);
  Conversation conversation(client);

  std::map<Token, float> continued, cold;
  const Outcome outcome = run_scored(client, conversation.second, continued);
  EXPECT_EQ(outcome.timings.reused_tokens, Conversation::kComputed) << outcome.error;
  EXPECT_EQ(outcome.timings.prompt_tokens, Conversation::kAdded + 1);
  EXPECT_EQ(chunks_of(client), 2);

  conversation.second.reuse_prefix = false;
  EXPECT_EQ(run_scored(client, conversation.second, cold).timings.reused_tokens, 0);
  ASSERT_EQ(cold.size(), 1000);
  const Token likeliest = std::ranges::max_element(cold, {}, [](const auto& one) { return one.second; })->first;
  ASSERT_TRUE(continued.contains(likeliest));
  for (const auto& [token, logprob] : continued) {
    if (!cold.contains(token)) continue;
    ASSERT_NEAR(logprob, cold[token], 1e-3) << token;
  }
}

TEST_P(Turns, HaveTheBitsOfASequenceThatWasNeverCached) {
  const Client client(model(), settings());
  Conversation conversation(client);
  Engine engine(model(), settings());
  const uint64_t expected = conversation.plain_hash(engine);
  EXPECT_EQ(client.run(conversation.second).logits_hash, expected);

  const Outcome resent = client.run(conversation.second);
  EXPECT_EQ(resent.timings.reused_tokens, 64);
  EXPECT_EQ(resent.logits_hash, expected);

  conversation.second.reuse_prefix = false;
  EXPECT_EQ(client.run(conversation.second).logits_hash, plain_hash(engine, conversation.second));
}

INSTANTIATE_TEST_SUITE_P(, Turns, ModelTest::on_both_devices(distinct_models()), ModelTest::label);

class Snapshots : public ModelTest {};

TEST_P(Snapshots, HoldTheStateOfTheModelAndItsDraftHead) {
  const TempFolder folder;
  const gguf::Reader file(
      standin::write({.name = std::get<0>(GetParam()), .routing = standin::Routing::kRaw}, folder / "a.gguf"));
  const bool has_head = std::get<0>(GetParam()) != "inkling-2-mini";
  if (has_head) standin::write_head(file.path(), 0.5);
  Settings headed = settings();
  if (has_head) headed.draft.mode = drafting::Mode::kHead;
  Engine engine(file, headed);
  Evaluator& evaluator = engine.evaluator();
  const Tokens tokens = random_tokens(200, 1);
  const auto go_on = [&](Sequence& sequence) {
    Bits bits = read_all(engine, sequence, random_tokens(2, 2));
    if (!has_head) return bits;
    const Tokens block(engine.layout().draft_block, 5);
    evaluator.draft(std::vector<engine::Run>{{&sequence, block}}, 0);
    append(bits, evaluator.logits(static_cast<int>(block.size()) - 1, 1));
    return bits;
  };

  std::vector<Snapshot> snapshots;
  for (const int position : {64, 128})
    snapshots.push_back({position, engine.allocator()(engine.state_sizes().recurrent)});
  for (const Snapshot& snapshot : snapshots) snapshot.state->zero();
  Sequence whole = engine.new_sequence();
  // Another sequence comes first in the chunk, and must leave no trace.
  Sequence companion = engine.new_sequence();
  const Tokens other = random_tokens(9, 3);
  evaluator.prefill(std::vector<PromptPart>{{&companion, other}, {&whole, tokens, {}, snapshots}});
  EXPECT_EQ(evaluator.chunks(), 1);

  std::vector<ShardedBufferPtr> pages;
  for (const Snapshot& snapshot : snapshots) {
    const std::span<const Token> before = std::span(tokens).first(snapshot.position);
    pages.push_back(whole.page(static_cast<int>(pages.size())));
    Sequence resumed = engine.new_sequence();
    resumed.resume(before, pages, nullptr, snapshot.state->download().get());
    Sequence cut = engine.new_sequence();
    evaluator.prefill(cut, before);
    EXPECT_TRUE(same_bits(go_on(resumed), go_on(cut))) << snapshot.position;
  }
  Sequence plain = engine.new_sequence();
  evaluator.prefill(plain, tokens);
  EXPECT_TRUE(same_bits(go_on(whole), go_on(plain)));
}

INSTANTIATE_TEST_SUITE_P(, Snapshots,
                         ModelTest::on_both_devices({"qwen3.6", "flash-next", "glimmer", "deepseek-v4.1",
                                                     "glm-5.3-flash", "inkling-2-mini"}),
                         ModelTest::label);

TEST(TurnsOnGpu, GoOnInEveryStage) {
  if (compute::find_gpus().empty()) GTEST_SKIP() << "There is no GPU module.";
  Settings split = settings_for({0});
  split.context = 192;
  split.placement.split = {2};
  const Client client(tiny_model("sliver"), split);
  const Conversation conversation(client);
  const Outcome continued = client.run(conversation.second);
  const Outcome resent = client.run(conversation.second);
  EXPECT_EQ(continued.timings.reused_tokens, Conversation::kComputed) << continued.error;
  EXPECT_EQ(resent.timings.reused_tokens, 64);
  EXPECT_EQ(chunks_of(client), 3);
  Engine engine(tiny_model("sliver"), split);
  EXPECT_EQ(continued.logits_hash, conversation.plain_hash(engine));
  EXPECT_EQ(resent.logits_hash, continued.logits_hash);
}

TEST(Snapshot, ThatFindsNoMemoryEndsItsChunkInstead) {
  constexpr int kContext = 4096;
  const gguf::Reader& file = tiny_model("sliver");
  const models::Layout layout = models::Model::describe(file, compute::KvType::F16);
  const auto is_too_little = [&](uint64_t ram) {
    try {
      return plan::make_plan({kGiB}, layout, {.ram = ram, .serving = plan::Serving{}}, kContext).context < kContext;
    } catch (const Error&) {
      return true;
    }
  };
  Settings tight = settings_for({});
  tight.context = kContext;
  tight.placement.ram = *std::ranges::partition_point(std::views::iota(uint64_t{0}, kGiB), is_too_little);
  const Client client(file, tight);
  const Job job = job_for(random_tokens(kContext - 6, 1), 1);
  const uint64_t expected = client.run(job).logits_hash;
  EXPECT_EQ(chunks_of(client), kContext / 128 + 1);
  const Outcome resent = client.run(job);
  EXPECT_EQ(resent.timings.reused_tokens, kContext - 64) << resent.error;
  EXPECT_EQ(resent.logits_hash, expected);
}

/// On a recurrent model and on one that is not.
class Answers : public testing::TestWithParam<std::string> {
 protected:
  static Client client_with(const SchedulerSettings& scheduler = {}, const Settings& model = settings_for({})) {
    return {tiny_model(GetParam()), model, scheduler};
  }
  static bool is_recurrent() { return GetParam() == "sliver"; }
  static int reused(const Client& client, Tokens prompt) {
    return client.run(job_for(std::move(prompt), 0)).timings.reused_tokens;
  }

  const Job first = job_for(random_tokens(100, 1), 40);
  const Tokens added = random_tokens(100, 2);
};

TEST_P(Answers, GiveTheSameBitsFromEveryTierAndWithEveryChunkSize) {
  const Client usual = client_with();
  const Job second = job_for(first.prompt + usual.run(first).tokens + added, 2);
  const uint64_t expected = usual.run(second).logits_hash;
  const auto expect_same = [&](const Client& client) {
    const Outcome outcome = client.run(second);
    EXPECT_EQ(outcome.timings.reused_tokens, 139);
    EXPECT_EQ(outcome.logits_hash, expected);
  };

  Settings other = settings_for({});
  other.prompt_chunk = 64;
  other.placement.cpu.threads = 3;
  const Client in_ram = client_with({.cache = {.device_bytes = 0}}, other);
  in_ram.run(first);
  expect_same(in_ram);

  const TempFolder folder;
  const SchedulerSettings on_disk = {.cache = {.device_bytes = 0, .ram_bytes = 0, .folder = folder.path()}};
  client_with(on_disk).run(first);
  expect_same(client_with(on_disk));
}

TEST_P(Answers, AreKeptWhenAStopStringOrTheClientEndsThem) {
  for (const bool cancels : {false, true}) {
    const Client client = client_with();
    JobId id = 0;
    Job job = first;
    job.on_token = [&, count = 0](const SampledToken&) mutable {
      if (++count == 29 && cancels) client->cancel(id);
      return count < 29 || cancels;
    };
    std::future<Outcome> started;
    client.between_turns([&] { started = client.start(job, &id); });
    const Outcome outcome = started.get();
    EXPECT_EQ(outcome.stop, cancels ? Stop::kCancelled : Stop::kEnd);
    EXPECT_EQ(reused(client, first.prompt + outcome.tokens + added), 128);  // It ends with its page.
    EXPECT_EQ(reused(client, first.prompt), 64);
  }
}

TEST_P(Answers, ThatComeBackChangedAreReusedUpToAPageOrTheirFirstCall) {
  Job job = first;
  job.sampling.presence_penalty = 100;  // So that no token comes twice.
  const Tokens answer = client_with().run(job).tokens;
  Tokens changed = answer;
  changed[36] ^= 1;
  const auto opener = answer.begin() + 33;
  ASSERT_EQ(std::ranges::find(answer, *opener), opener);
  for (const bool calls : {false, true}) {
    const Client client = client_with();
    if (calls) job.call_opener = *opener;
    client.run(job);
    EXPECT_EQ(reused(client, first.prompt + changed + added), !is_recurrent() ? 128 : calls ? 133 : 64);
  }
}

TEST_P(Answers, AreSteppedThroughAgainForASuspendedJobWhoseCacheIsGone) {
  Settings model = settings_for({});
  model.context = 320;
  const Client roomy = client_with({}, model);
  const Job second = job_for(first.prompt + roomy.run(first).tokens + random_tokens(30, 2), 40);
  const uint64_t expected = roomy.run(second).logits_hash;

  // The older job grows to all five pages, and no tier below has room for the newer one's.
  const plan::LayerSizes sizes = models::Model::describe(tiny_model(GetParam()), model.kv_type).total();
  const Client tight =
      client_with({.state_bytes = 5 * sizes.page_bytes + 2 * sizes.recurrent_bytes + kKiB,
                   .cache = {.device_bytes = kGiB, .ram_bytes = sizes.page_bytes + 2 * sizes.recurrent_bytes}},
                  model);
  tight.run(first);
  const std::vector<Outcome> outcomes = tight.run_together({job_for(random_tokens(60, 3), 260), second});
  EXPECT_EQ(outcomes[1].timings.reused_tokens, 139);
  EXPECT_EQ(outcomes[1].logits_hash, expected) << outcomes[1].error;
  EXPECT_GT(tight->status().counters.suspensions, 0);
  const int first_reading = 100 + 60 + 31;
  EXPECT_GT(tight->status().counters.prompt_tokens, first_reading + 31);  // It went back into the first answer.
}

INSTANTIATE_TEST_SUITE_P(, Answers, testing::Values("sliver", "llama"),
                         [](const auto& test) { return test.index == 0 ? "Recurrent" : "Attention"; });

TEST(DraftedTurns, GoOnFromTheLastKeptRowAndFromBeforeACall) {
  const TempFolder folder;
  const gguf::Reader file(write_sliver(folder / "model.gguf", 4, standin::Routing::kSkewed));
  standin::write_head(file.path(), 1);
  const auto chain = [](int first, int count) {
    Tokens tokens(count);
    std::iota(tokens.begin(), tokens.end(), first);
    return tokens;
  };
  const auto hashes = [&](drafting::Mode mode, std::optional<int> depth) {
    Settings settings = settings_for({});
    settings.draft = {mode, {}, depth};
    const Client client(file, settings);
    Job job = job_for(chain(100, 20), 40);
    job.sampling.temperature = 0;
    job.call_opener = 123;
    job.is_end = [](Token token) { return token == 134; };  // In the middle of a draft.
    client.run(job);
    std::vector<uint64_t> found;
    for (const auto& [sent, computed] : {std::pair(35, 34), std::pair(26, 23)}) {
      job.prompt = chain(100, sent) + chain(300, 5);
      const Outcome outcome = client.run(job);
      EXPECT_EQ(outcome.timings.reused_tokens, computed);
      EXPECT_EQ(outcome.timings.accepted, outcome.timings.drafted);
      EXPECT_EQ(outcome.timings.drafted > 0, depth.has_value());
      found.push_back(outcome.logits_hash);
    }
    return found;
  };
  EXPECT_EQ(hashes(drafting::Mode::kHead, 7), hashes(drafting::Mode::kOff, {}));
}

}  // namespace
}  // namespace moraine::engine
