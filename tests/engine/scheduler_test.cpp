#include "engine/async_scheduler.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <fstream>
#include <numeric>
#include <thread>

#include "engine/client.h"
#include "engine/pacer.h"
#include "support/error_of.h"

namespace moraine::engine {
namespace {

bool contains(const std::string& text, const char* part) { return text.find(part) != std::string::npos; }

class Batching : public ModelTest {};

TEST_P(Batching, AJobHasTheSameBitsAloneAndAmongManyOthers) {
  std::vector<Job> jobs(35);
  for (int index = 0; index < 35; ++index) jobs[index] = job_for(random_tokens(index == 20 ? 90 : 2, index), 4);
  size_t most_running = 0;
  const Client client(model(), settings(), {.chunk_seconds = 1e-9});
  for (Job& job : jobs) {
    // The first 32 decode until all of them do.
    if (&job == &jobs[20]) continue;
    job.max_tokens.reset();
    job.on_token = [&, later = 0](const SampledToken&) mutable {
      const std::vector<SlotStatus> slots = client->status().slots;
      most_running = std::max(most_running, slots.size());
      later += std::ranges::all_of(slots, [](const SlotStatus& slot) { return slot.generated > 0; }) ? 1 : 0;
      return later < 2;
    };
  }
  const std::vector<Outcome> outcomes = client.run_together(jobs);
  EXPECT_EQ(most_running, 32);

  Engine engine(model(), settings());
  for (const int index : {0, 20, 31, 34}) {
    jobs[index].max_tokens = outcomes[index].tokens.size();
    EXPECT_EQ(outcomes[index].logits_hash, plain_hash(engine, jobs[index])) << index;
  }
  const SchedulerCounters counters = client->status().counters;
  EXPECT_GT(counters.generated_tokens - jobs.size(), counters.steps);
}

TEST_P(Batching, ShortPromptsShareAChunkAndLeaveTheirCheckpoints) {
  const Client client(model(), settings());
  const std::vector jobs = {job_for(random_tokens(90, 1), 3), job_for(random_tokens(1, 2), 3),
                            job_for(random_tokens(30, 3), 3)};
  const std::vector<Outcome> outcomes = client.run_together(jobs);
  EXPECT_EQ(client->status().counters.prompt_chunks, 2);  // One is that of `run_together` itself.
  Engine engine(model(), settings());
  for (size_t index = 0; index < jobs.size(); ++index)
    EXPECT_EQ(outcomes[index].logits_hash, plain_hash(engine, jobs[index])) << index;

  const Outcome again = client.run(jobs[0]);
  EXPECT_EQ(again.timings.reused_tokens, 64);
  EXPECT_EQ(again.logits_hash, outcomes[0].logits_hash);
}

TEST_P(Batching, JobsThatOutgrowTheMemoryTakeTurnsAndKeepTheirBits) {
  Settings small = settings();
  small.context = 192;
  Engine engine(model(), small);
  // There is room for two sequences and three pages. The first two jobs each start with one page and grow to three.
  const plan::LayerSizes needs = engine.layout().total();
  const uint64_t room = 2 * needs.recurrent_bytes + 3 * needs.page_bytes + 256;
  const Client client(model(), small, {.state_bytes = room});
  const std::vector jobs = {job_for(random_tokens(58, 1), 80), job_for(random_tokens(60, 2), 80),
                            job_for(random_tokens(70, 3), 2)};
  const std::vector<Outcome> outcomes = client.run_together(jobs);
  for (size_t index = 0; index < jobs.size(); ++index) {
    EXPECT_EQ(outcomes[index].stop, Stop::kLimit) << outcomes[index].error;
    EXPECT_EQ(outcomes[index].logits_hash, plain_hash(engine, jobs[index]));
  }
  EXPECT_GT(client->status().counters.suspensions, 0);
  EXPECT_LE(client->status().cache.device_bytes, room);
}

TEST_P(Batching, ANanFailsOnlyItsJobAndStaysOutOfTheCache) {
  constexpr Token kPoisoned = 995;
  const TempFolder folder;
  std::filesystem::copy_file(model().path(), folder / "model.gguf");
  const gguf::Tensor& table = model().tensor("token_embd.weight");
  std::fstream(folder / "model.gguf").seekp(table.offset + kPoisoned * table.row_bytes())
      << std::string(table.row_bytes(), '\xff');
  const gguf::Reader file(folder / "model.gguf");
  Settings chunked = settings();
  chunked.prompt_chunk = 64;
  const Client client(file, chunked);

  Job in_prompt = job_for(random_tokens(210, 1), 2);
  in_prompt.prompt[70] = kPoisoned;
  Job in_answer = job_for({5}, 9);
  in_answer.logit_bias = {{kPoisoned, 1000}};
  const Job healthy = job_for({6}, 9);
  const std::vector<Outcome> outcomes = client.run_together({in_answer, healthy, in_prompt});
  EXPECT_TRUE(contains(outcomes[0].error, "NaN"));
  EXPECT_EQ(outcomes[1].logits_hash, client.run(healthy).logits_hash);
  EXPECT_EQ(outcomes[2].stop, Stop::kFailed);

  const Outcome again = client.run(in_prompt);
  EXPECT_TRUE(contains(again.error, "NaN"));
  EXPECT_LE(again.timings.reused_tokens, 64);
  EXPECT_EQ(client->status().counters.jobs_failed, 3);
}

TEST(Crowd, KeepsItsBitsWhileEveryTierOverflowsAndJobsAreCancelled) {
  Settings model = settings_for({});
  model.context = 256;
  model.prompt_chunk = 64;
  Engine engine(tiny_model("llama"), model);
  const uint64_t page = engine.layout().total().page_bytes;
  const TempFolder folder;
  const Client client(tiny_model("llama"), model,
                      {.slots = 5, .state_bytes = 7 * page, .cache = {page, 2 * page, folder.path(), 4 * page}});

  std::vector<Job> jobs;
  std::vector<std::future<Outcome>> started;
  for (int index = 0; index < 40; ++index) {
    const Tokens shared = random_tokens(64 * (index % 3), index % 4);
    JobId id = 0;
    jobs.push_back(job_for(shared + random_tokens(40 + index, index % 7), 25));
    started.push_back(client.start(jobs.back(), &id));
    if (index % 6 == 5) client->cancel(id - 3);
    if (index % 10 == 9) started[index - 5].wait();
  }
  for (size_t index = 0; index < jobs.size(); ++index) {
    const Outcome outcome = started[index].get();
    if (outcome.stop == Stop::kCancelled) continue;
    EXPECT_EQ(outcome.logits_hash, plain_hash(engine, jobs[index])) << outcome.error;
  }
  const SchedulerStatus status = client->status();
  EXPECT_EQ(status.counters.jobs_ended, 40);
  EXPECT_GT(status.counters.reused_tokens, 0);
  EXPECT_LE(status.cache.device_bytes, page);
  EXPECT_LE(status.cache.ram_bytes, 2 * page);
  EXPECT_LE(status.cache.disk_bytes, 4 * page);
}

INSTANTIATE_TEST_SUITE_P(, Batching, ModelTest::on_both_devices({"sliver", "llama"}), ModelTest::label);

/// On a stand-in that continues token t with t + 1, with chunks of 64.
class Scheduling : public testing::Test {
 protected:
  static Client client_with(const SchedulerSettings& settings,
                            const gguf::Reader& file = tiny_model("llama", standin::Routing::kSkewed)) {
    Settings model = settings_for({});
    model.prompt_chunk = 64;
    return {file, model, settings};
  }

  static Job greedy(Tokens prompt, int max_tokens) {
    Job job = job_for(std::move(prompt), max_tokens);
    job.sampling.temperature = 0;
    return job;
  }

  Client client = client_with({});
};

TEST_F(Scheduling, StopsAtTheLimitAnEndTokenOrTheCallersWord) {
  Job job = greedy({300}, 3);
  EXPECT_EQ(client.run(job).tokens, (Tokens{301, 302, 303}));
  EXPECT_EQ(client.run(greedy({300}, 0)).tokens, Tokens{});

  job.is_end = [](Token token) { return token == 302; };
  EXPECT_EQ(client.run(job).tokens, (Tokens{301, 302}));
  job.on_token = [](const SampledToken&) { return false; };
  const Outcome stopped = client.run(job);
  EXPECT_EQ(stopped.tokens, Tokens{301});
  EXPECT_EQ(stopped.stop, Stop::kEnd);
}

TEST_F(Scheduling, LogProbabilitiesAreTheModelsOwn) {
  Job job = greedy({300}, 1);
  job.top_logprobs = 2000;
  job.logit_bias = {{301, -INFINITY}};
  SampledToken choice;
  job.on_token = [&](const SampledToken& made) {
    choice = made;
    return true;
  };
  client.run(job);
  ASSERT_EQ(choice.top.size(), 1000);
  EXPECT_EQ(choice.top[0].token, 301);
  EXPECT_EQ(choice.top[1].token, choice.token);
  EXPECT_EQ(choice.top[1].logprob, choice.logprob);
  EXPECT_TRUE(std::ranges::is_sorted(choice.top, std::greater(), &TokenLogprob::logprob));
  double total = 0;
  for (const TokenLogprob& likelihood : choice.top) total += std::exp(likelihood.logprob);
  EXPECT_NEAR(total, 1, 1e-4);

  const Token third = choice.top[2].token;
  job.top_logprobs = 3;
  client.run(job);
  ASSERT_EQ(choice.top.size(), 3);
  EXPECT_EQ(choice.top[2].token, third);
}

/// Forces its script's tokens, or none for -1, and throws when that is used up.
class Dictation : public LogitsProcessor {
 public:
  explicit Dictation(Tokens script) : script_(std::move(script)) {}

  void restrict(std::span<float> logits) override {
    if (next_ == script_.size()) fail("The script has ended.");
    for (Token token = 0; token < std::ssize(logits); ++token) {
      if (token != script_[next_]) logits[token] = -INFINITY;
    }
  }
  void accept(Token /*token*/) override { ++next_; }

 private:
  Tokens script_;
  size_t next_ = 0;
};

TEST_F(Scheduling, ALogitsProcessorSteersAndFailsOnlyItsOwnJob) {
  std::vector jobs = {job_for({300}, 5), job_for({300}, 5), greedy({300}, 5)};
  jobs[0].sampling = {.top_p = 1, .min_p = 0, .temperature = 100};
  jobs[0].logits_processor = std::make_shared<Dictation>(Tokens{7, 999, 7});
  jobs[1].logits_processor = std::make_shared<Dictation>(Tokens{-1});
  const std::vector<Outcome> outcomes = client.run_together(jobs);
  EXPECT_EQ(outcomes[0].tokens, (Tokens{7, 999, 7}));
  EXPECT_EQ(outcomes[0].error, "The script has ended.");
  EXPECT_TRUE(contains(outcomes[1].error, "no token to choose"));
  EXPECT_EQ(outcomes[2].tokens, (Tokens{301, 302, 303, 304, 305}));
}

/// Bars every token that is a multiple of seven, once `work` has been done for it.
class Laborious : public LogitsProcessor {
 public:
  explicit Laborious(std::function<void()> work) : work_(std::move(work)) {}

  bool prepares() const override { return true; }
  void prepare() override {
    work_();
    is_prepared_ = true;
  }
  void restrict(std::span<float> logits) override {
    if (!std::exchange(is_prepared_, false)) fail("The mask was not prepared.");
    for (size_t token = 0; token < logits.size(); token += 7) logits[token] = -INFINITY;
  }
  void accept(Token /*token*/) override {}

 private:
  std::function<void()> work_;
  bool is_prepared_ = false;
};

TEST_F(Scheduling, OthersRunAndACancellationWorksWhileAMaskIsComputed) {
  std::promise<void> may_end;
  Job stuck = greedy({300}, 5);
  stuck.logits_processor = std::make_shared<Laborious>([calls = 0, waiting = may_end.get_future().share()]() mutable {
    if (++calls == 3) waiting.wait();
  });
  JobId id = 0;
  std::future<Outcome> started = client.start(stuck, &id);
  Job other = greedy({400}, 200);
  other.logits_processor = std::make_shared<Laborious>([] {});
  EXPECT_EQ(client.run(other).tokens.size(), 200);
  client->cancel(id);
  EXPECT_EQ(started.get().tokens.size(), 2);
  may_end.set_value();
}

TEST_F(Scheduling, ASlowMaskChangesNoTokenWithOrWithoutDrafts) {
  Tokens cycle(40);
  std::iota(cycle.begin(), cycle.end(), 301);
  const auto run = [&](const char* draft, std::chrono::milliseconds work) {
    Settings model = settings_for({});
    model.draft.choose(draft);
    model.draft.depth = 3;
    Job job = greedy(cycle + Tokens{301, 302, 303}, 12);
    job.logits_processor = std::make_shared<Laborious>([work] { std::this_thread::sleep_for(work); });
    const Client drafting(tiny_model("qwen3-30b", standin::Routing::kSkewed), model);
    return drafting.run_together({job, greedy({500}, 30)})[0];
  };
  const Outcome expected = run("off", {});
  ASSERT_EQ(expected.tokens.size(), 12) << expected.error;
  EXPECT_EQ(std::ranges::count(expected.tokens, 308), 0);
  for (const char* draft : {"off", "lookup"}) {
    for (const int work : {0, 10})
      EXPECT_EQ(run(draft, std::chrono::milliseconds(work)).logits_hash, expected.logits_hash);
  }
  EXPECT_GT(run("lookup", {}).timings.accepted, 0);
}

TEST_F(Scheduling, AMaskThatCannotBeComputedFailsOnlyItsJob) {
  std::vector jobs = {greedy({300}, 5), greedy({300}, 5)};
  jobs[0].logits_processor = std::make_shared<Laborious>([] { fail("Too ambiguous."); });
  const std::vector<Outcome> outcomes = client.run_together(jobs);
  EXPECT_EQ(outcomes[0].error, "Too ambiguous.");
  EXPECT_EQ(outcomes[1].stop, Stop::kLimit);
}

/// Keeps its thread until another job's is in `restrict` too, which shows that the two are sampled side by side.
class Rendezvous : public LogitsProcessor {
 public:
  Rendezvous(std::atomic<int>& inside, std::atomic<bool>& have_met) : inside_(inside), have_met_(have_met) {}

  void restrict(std::span<float> /*logits*/) override {
    if (++inside_ > 1) have_met_ = true;
    for (const Stopwatch waited; !have_met_ && waited.seconds() < 0.05;) std::this_thread::yield();
    --inside_;
  }
  void accept(Token /*token*/) override {}

 private:
  std::atomic<int>& inside_;
  std::atomic<bool>& have_met_;
};

TEST_F(Scheduling, ABatchsMaskedRowsAreSampledSideBySideToTheSameTokens) {
  Settings model = settings_for({});
  model.placement.cpu.threads = 2;
  const Client threaded(tiny_model("llama"), model);
  std::atomic<int> inside = 0;
  std::atomic<bool> have_met = false;
  std::vector jobs = {job_for({300}, 100), job_for({400}, 100)};
  const std::vector<Outcome> alone = {threaded.run(jobs[0]), threaded.run(jobs[1])};
  for (Job& job : jobs) job.logits_processor = std::make_shared<Rendezvous>(inside, have_met);
  const std::vector<Outcome> together = threaded.run_together(jobs);
  EXPECT_TRUE(have_met);
  for (size_t index = 0; index < jobs.size(); ++index) EXPECT_EQ(together[index].tokens, alone[index].tokens);
}

TEST_F(Scheduling, SmallJobsOvertakeOneThatWaitsForMemoryButDoNotStarveIt) {
  // There is room for eight pages. The first job holds three or more, and the large one needs all.
  client = client_with({.chunk_seconds = 1e-9, .state_bytes = 0});
  std::string events;
  std::vector<std::future<Outcome>> later;
  const auto noting = [&](Job job, char name) {
    job.on_token = [&events, name](const SampledToken&) {
      if (events.find(name) == std::string::npos) events += name;
      return true;
    };
    return job;
  };
  const Job lasting = greedy({600}, 200);
  Job first = greedy(random_tokens(130, 1), 100);
  first.on_token = [&, count = 0](const SampledToken&) mutable {
    if (++count == 2) {
      later.push_back(client.start(noting(greedy(random_tokens(500, 2), 2), 'L')));
      later.push_back(client.start(noting(greedy(random_tokens(10, 3), 2), 's')));
      later.push_back(client.start(lasting));
    }
    if (count == 100) events += 'e';
    return true;
  };
  client.run(first);
  ASSERT_EQ(later.size(), 3);
  EXPECT_EQ(later[0].get().stop, Stop::kLimit);
  const Outcome overtaker = later[2].get();
  EXPECT_EQ(events, "seL");
  EXPECT_EQ(client->status().counters.suspensions, 1);
  EXPECT_EQ(overtaker.logits_hash, client.run(lasting).logits_hash);
}

TEST_F(Scheduling, AShortJobOvertakesALongPromptAndKeepsMoving) {
  std::string events;
  std::future<Outcome> overtaker;
  Job brief = greedy({300}, 4);
  brief.on_token = [&](const SampledToken&) {
    events += 't';
    return true;
  };
  client = client_with({.chunk_seconds = 1000});
  Job lengthy = greedy(random_tokens(400, 1), 0);
  lengthy.on_prefill = [&](const PrefillProgress& progress) {
    if (progress.done > 0) events += 'c';
    if (progress.done == 64) overtaker = client.start(brief);
  };
  client.run(lengthy);
  overtaker.get();
  EXPECT_TRUE(events.starts_with("ctt")) << events;
  EXPECT_TRUE(events.ends_with("cccc")) << events;
}

TEST_F(Scheduling, ACancelledPromptStopsWithinAChunkAndGoesOnWhenResent) {
  client = client_with({}, tiny_model("sliver"));
  JobId id = 0;
  Job job = greedy(random_tokens(300, 1), 1);
  Job abandoned = job;
  abandoned.on_prefill = [&](const PrefillProgress& progress) {
    if (progress.done == 128) client->cancel(id);
  };
  std::future<Outcome> started;
  client.between_turns([&] { started = client.start(abandoned, &id); });
  const Outcome outcome = started.get();
  EXPECT_EQ(outcome.stop, Stop::kCancelled);
  EXPECT_EQ(outcome.timings.prompt_tokens, 128);
  EXPECT_EQ(client.run(job).timings.reused_tokens, 128);
}

TEST_F(Scheduling, AFullQueueRefusesAndCancellingFreesIt) {
  client = client_with({.slots = 1, .queue = 1});
  JobId running = 0;
  JobId queued = 0;
  std::future<Outcome> first;
  std::future<Outcome> second;
  Job job = greedy({300}, 100);
  job.on_token = [&](const SampledToken& choice) {
    if (choice.token == 302) {
      EXPECT_EQ(client->status().queued, 1);
      client->cancel(queued);
    }
    if (choice.token == 304) client->cancel(running);
    return true;
  };
  client.between_turns([&] {
    first = client.start(job, &running);
    second = client.start(job, &queued);
    EXPECT_FALSE(client->submit(job));
  });
  EXPECT_EQ(second.get().tokens, Tokens{});
  EXPECT_EQ(first.get().tokens, (Tokens{301, 302, 303, 304}));
  EXPECT_EQ(client.run(greedy({300}, 1)).stop, Stop::kLimit);
  EXPECT_EQ(client->status().counters.jobs_cancelled, 2);
  EXPECT_EQ(client->status().counters.jobs_refused, 1);
}

#if !defined(_WIN32)  // It asks glibc's allocator.
TEST_F(Scheduling, AWaitingJobHoldsLittleMoreThanItsPrompt) {
  constexpr int kJobs = 64;
  constexpr int kTokens = 20000;
  const auto allocated = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  if (allocated() == 0) GTEST_SKIP() << "A sanitizer has replaced the allocator.";
  Settings model = settings_for({});
  model.context = 2 * kTokens;
  client = {tiny_model("sliver"), model};
  client.between_turns([&] {
    const size_t before = allocated();
    for (int job = 0; job < kJobs; ++job) client->cancel(client->submit(greedy(Tokens(kTokens, job), 1)).value_or(0));
    EXPECT_LT(allocated() - before, 5 * kJobs * kTokens);
  });
}
#endif

TEST_F(Scheduling, ShuttingDownEndsEveryJob) {
  std::vector<std::future<Outcome>> jobs(4);
  Job slow = greedy({300}, 500);
  slow.on_token = [](const SampledToken&) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return true;
  };
  {
    const Client brief = client_with({.slots = 2});
    for (auto& job : jobs) job = brief.start(slow);
  }
  for (auto& job : jobs) EXPECT_EQ(job.get().stop, Stop::kCancelled);
}

TEST_F(Scheduling, RefusesJobsThatCannotRun) {
  EXPECT_THROW(client->submit(greedy({}, 1)), UsageError);
  EXPECT_THROW(client->submit(greedy({1000}, 1)), UsageError);
  EXPECT_THROW(client->submit(greedy({1}, -1)), UsageError);
  EXPECT_TRUE(contains(error_of([&] { client->submit(greedy(Tokens(513, 1), 1)); }), "513 tokens"));
  for (const Bias bias : {Bias{-1, 0}, Bias{1, NAN}, Bias{1, INFINITY}}) {
    Job job = greedy({1}, 1);
    job.logit_bias = {bias};
    EXPECT_THROW(client->submit(job), UsageError);
  }
}

TEST(Pacer, BoundsAChunkByTimeOnlyWhereThatIsCheap) {
  Pacer gpu(16384, 1.5, true);
  gpu.note_chunk(16384, 6, true);
  EXPECT_EQ(gpu.chunk(false), 16384);
  EXPECT_EQ(gpu.chunk(true), 4096);
  gpu.note_chunk(30, 0.2, true);
  EXPECT_EQ(gpu.chunk(true), 4096);
  for (int turn = 0; turn < 20; ++turn) gpu.note_chunk(gpu.chunk(true), 2, true);  // The link alone takes too long.
  EXPECT_EQ(gpu.chunk(true), 2048);

  Pacer cpu(512, 1.5, false);
  cpu.note_chunk(128, 0.1, true);
  EXPECT_EQ(cpu.chunk(true), 512);
  cpu.note_chunk(512, 20, true);
  EXPECT_EQ(cpu.chunk(false), 128);
  EXPECT_EQ(cpu.chunk(true), 64);
}

TEST(Pacer, GivesStepsAndTheOldestPromptTheirShare) {
  Pacer pacer(512, 1.5, false);
  pacer.note_chunk(64, 0.9, false);
  pacer.note_steps(0.2);
  EXPECT_FALSE(pacer.is_chunk_due() || pacer.is_oldest_due());
  pacer.note_steps(0.2);
  EXPECT_TRUE(pacer.is_chunk_due());
  pacer.note_chunk(64, 0.9, false);
  EXPECT_TRUE(pacer.is_oldest_due());
}

}  // namespace
}  // namespace moraine::engine
