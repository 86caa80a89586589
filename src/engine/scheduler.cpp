#include "engine/scheduler.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <string>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/stopwatch.h"
#include "compute/device_full.h"

namespace moraine::engine {
namespace {

/// Jobs wait for a grammar mask for this share of a step's time. Then the mask's job sits the step out.
constexpr double kMaskWaitShare = 0.1;
/// A lone job waits longer for its mask, since that delays only a job that arrives meanwhile.
constexpr double kLoneMaskWaitSeconds = 0.005;
/// How long `drain` sleeps while every job sits out.
constexpr std::chrono::milliseconds kDrainPause(1);

/// Does `work` for some jobs, which fail if it throws. If it only found no memory, they go on and the cause is
/// returned.
template <class Work>
std::optional<std::string> attempt(std::span<Slot* const> slots, Work work) {
  try {
    work();
  } catch (const compute::DeviceFull& full) {
    return full.what();
  } catch (...) {
    for (Slot* slot : slots) slot->fail_with(std::current_exception());
  }
  return std::nullopt;
}

std::exception_ptr error_of(const std::string& cause) { return std::make_exception_ptr(Error(cause)); }

template <class Work>
std::optional<std::string> attempt(Slot* slot, Work work) {
  return attempt(std::span(&slot, 1), work);
}

/// `first` and the short prompts that end in one chunk of up to `most` tokens with it, and so share its reading of the
/// weights. A prompt joins only if it does not keep the others waiting for much longer than they would wait anyway.
std::vector<Slot*> sharing_with(Slot* first, std::vector<Slot*> prefilling, int most) {
  constexpr int kShortTokens = 256;
  constexpr int kMostTokens = 2048;
  constexpr size_t kMostPrompts = 32;
  std::vector<Slot*> together = {first};
  int tokens = first->left_to_prefill();
  std::ranges::sort(prefilling, {}, [](const Slot* slot) { return std::pair(slot->left_to_prefill(), slot->id()); });
  for (Slot* slot : prefilling) {
    const int left = slot->left_to_prefill();
    if (left > std::max(kShortTokens, tokens) || tokens + left > std::min(most, kMostTokens)) break;
    if (slot == first || !first->can_share_chunk() || !slot->can_share_chunk()) continue;
    together.push_back(slot);
    tokens += left;
    if (together.size() == kMostPrompts) break;
  }
  return together;
}

}  // namespace

Scheduler::Scheduler(Engine& engine, const SchedulerSettings& settings, const cache::Key& root)
    : engine_(engine),
      budget_(cache::budget_for(engine, settings)),
      store_(engine.allocator(), budget_, settings.cache.folder),
      tree_(engine, store_, root, settings.cache.is_on),
      most_running_(settings.slots),
      pacer_(engine.evaluator().chunk(), settings.chunk_seconds,
             engine.has_gpu() || engine.placement().plan().disk_bytes > 0),
      grace_seconds_(settings.chunk_seconds),
      can_download_aside_(!engine.placement().fills_processors() && engine.placement().workers().stages().empty()) {}

Outcome Scheduler::run(Job job) {
  Outcome outcome;
  job.on_end = [&outcome, on_end = std::move(job.on_end)](const Outcome& ended) {
    outcome = ended;
    if (on_end) on_end(ended);
  };
  submit(std::move(job));
  drain();
  while (store_.compact_one()) continue;  // So that the next job finds the expert cache as large as it can be.
  if (outcome.failure) std::rethrow_exception(outcome.failure);
  return outcome;
}

void Scheduler::drain() {
  while (!is_idle()) {
    admit();
    const bool has_worked = take_turn();
    const Slots ended = take_ended();
    for (const auto& slot : ended) slot->report_end();
    if (!has_worked && ended.empty()) std::this_thread::sleep_for(kDrainPause);
  }
}

std::unique_ptr<Slot> Scheduler::new_slot(Job job, std::optional<HeadStart> head_start, std::function<void()> on_mask) {
  check(job, engine_.context(), engine_.layout());
  return std::make_unique<Slot>(++latest_id_, std::move(job), std::move(head_start), engine_, tree_,
                                std::move(on_mask));
}

void Scheduler::cancel(JobId job) {
  for (const auto& slot : slots_) {
    if (slot->id() == job) slot->cancel();
  }
}

void Scheduler::cancel_all() {
  for (const auto& slot : slots_) slot->cancel();
}

void Scheduler::fail_all(const std::string& cause) {
  for (const auto& slot : slots_) {
    if (!slot->has_ended() && !slot->is_cancelled()) slot->fail_with(error_of(cause));
  }
}

void Scheduler::admit() {
  for (Slot* slot : those(&Slot::is_cancelled)) {
    if (const auto cause = attempt(slot, [&] { slot->end_as_cancelled(); })) slot->fail_with(error_of(*cause));
  }
  for (Slot* slot : those(&Slot::is_waiting)) {
    const std::vector<Slot*> running = those(&Slot::is_running);
    if (std::ssize(running) >= most_running_) return;
    if (!blocked_.contains(slot->id())) {
      if (std::ranges::any_of(running, [&](Slot* leader) { return slot->waits_for(*leader); })) continue;
      if (try_start(*slot)) continue;
    }
    if (slot == slots_.front().get()) return clear_way_for(*slot);
  }
}

/// False if the job must wait for the memory of running ones.
bool Scheduler::try_start(Slot& slot) {
  const auto cause = attempt(&slot, [&] { slot.start(); });
  if (!cause) return true;
  if (!those(&Slot::is_running).empty()) {
    blocked_.insert(slot.id());
    return false;
  }
  slot.fail_with(error_of(*cause));
  return true;
}

/// Gives the oldest job the memory of those that overtook it. They first get a little time, in which short ones end.
void Scheduler::clear_way_for(Slot& slot) {
  if (std::exchange(first_in_line_, slot.id()) != slot.id()) since_first_ = {};
  if (since_first_.seconds() < grace_seconds_) return;
  while (!try_start(slot)) suspend_newest();
}

void Scheduler::suspend_newest() {
  Slot* const newest = those(&Slot::is_running).back();
  attempt(newest, [&] { newest->suspend(); });
  blocked_.insert(newest->id());
  counters_.suspensions += 1;
}

/// The cache's copies to RAM go to another thread only while they would hold up other jobs, and a processor is spare. A
/// lone job's are quicker here, where they have all cores and free the memory for experts at once.
void Scheduler::tend_downloads() {
  const size_t running = those(&Slot::is_running).size();
  store_.set_downloads_aside(can_download_aside_ && running > 1);
  running > 0 ? store_.collect_downloads() : store_.finish_downloads();
}

bool Scheduler::take_turn() {
  tend_downloads();
  const bool is_shared = those(&Slot::is_running).size() > 1;
  mask_wait_ = {is_shared ? step_seconds_ * kMaskWaitShare : kLoneMaskWaitSeconds, is_shared};
  for (Slot* slot : those(&Slot::can_sample)) attempt(slot, [&] { slot->sample_deferred(mask_wait_); });
  if (those(&Slot::is_prefilling).empty() && those(&Slot::is_decoding).empty()) return false;
  if (pacer_.is_chunk_due() || those(&Slot::is_decoding).empty()) prefill();
  decode();
  return true;
}

void Scheduler::decode() {
  const Stopwatch stopwatch;
  const std::vector<Slot*> decoding = those(&Slot::is_decoding);
  for (std::span rest(decoding); !rest.empty();) {
    const auto batch = rest.first(std::min<size_t>(rest.size(), engine_.evaluator().step_rows()));
    const auto cause = attempt(batch, [&] { decode_batch(batch, batch.size() == decoding.size()); });
    if (cause) return make_room(*cause, false);
    rest = rest.subspan(batch.size());
  }
  pacer_.note_steps(stopwatch.seconds());
}

/// The shortest prompt goes first, but the oldest is never passed over for long.
void Scheduler::prefill() {
  const std::vector<Slot*> prefilling = those(&Slot::is_prefilling);
  if (prefilling.empty()) return;
  Slot* const slot =
      pacer_.is_oldest_due() ? prefilling.front() : std::ranges::min(prefilling, {}, &Slot::left_to_prefill);
  const auto cause = attempt(slot, [&] {
    const Stopwatch stopwatch;
    const int most = pacer_.chunk(mask_wait_.is_shared);
    const std::vector<Slot*> together = sharing_with(slot, prefilling, most);
    int tokens = together.size() > 1 ? prefill_together(together) : 0;
    if (tokens == 0) tokens = slot->prefill(most, mask_wait_);
    counters_.prompt_tokens += tokens;
    counters_.prompt_seconds += stopwatch.seconds();
    if (tokens == 0) return;  // An image's time says nothing about a chunk's.
    pacer_.note_chunk(tokens, stopwatch.seconds(), slot == prefilling.front());
    prefill_speed_.note(tokens, stopwatch.seconds());
  });
  if (!cause) return;
  slot->drop_chunk();
  make_room(*cause, true);
}

/// Returns the number of their tokens, or 0 if they find no memory and must go one by one.
int Scheduler::prefill_together(std::span<Slot* const> slots) {
  int tokens = 0;
  for (const Slot* slot : slots) tokens += slot->left_to_prefill();
  const auto cause = attempt(slots, [&] {
    std::vector<PromptPart> parts;
    for (Slot* slot : slots) parts.push_back(slot->begin_shared_chunk());
    engine_.evaluator().prefill(parts);
  });
  if (cause) {
    for (Slot* slot : slots) slot->drop_chunk();
    return 0;
  }
  const auto for_each_running = [&](auto work) {
    for (Slot* slot : slots) {
      if (!slot->is_running()) continue;
      if (const auto full = attempt(slot, [&] { work(*slot); })) slot->fail_with(error_of(*full));
    }
  };
  for_each_running([&](Slot& slot) { slot.sample_chunk(mask_wait_); });
  for_each_running([](Slot& slot) { slot.end_chunk(); });
  return tokens;
}

/// Only a batch of all decoding jobs may draft. With several batches, one's drafts would keep the others waiting.
void Scheduler::decode_batch(std::span<Slot* const> batch, bool may_draft) {
  const Stopwatch stopwatch;
  std::vector<drafting::Stream> streams(batch.size());
  std::ranges::transform(batch, streams.begin(), [this](Slot* slot) { return slot->stream(mask_wait_); });
  const int tokens = engine_.verifier().round(streams, may_draft);
  for (size_t index = 0; index < batch.size(); ++index)
    attempt(batch[index], [&] { batch[index]->finish_round(streams[index]); });
  counters_.steps += 1;
  step_seconds_ = stopwatch.seconds();
  counters_.step_seconds += step_seconds_;
  decode_speed_.note(tokens, stopwatch.seconds());
}

/// Frees device memory: first idle cached pages, then by shorter prefill chunks, then by suspending the newest job. So
/// the oldest job always gets to its end.
void Scheduler::make_room(const std::string& cause, bool for_chunk) {
  if (store_.spill_idle() || (for_chunk && pacer_.shrink())) return;
  const std::vector<Slot*> running = those(&Slot::is_running);
  if (running.size() == 1) return running.back()->fail_with(error_of(cause));
  suspend_newest();
}

Scheduler::Slots Scheduler::take_ended() {
  Slots ended;
  for (auto& slot : slots_) {
    if (!slot->has_ended()) continue;
    const Outcome& outcome = slot->outcome();
    counters_.jobs_ended += 1;
    counters_.jobs_cancelled += outcome.stop == Stop::kCancelled ? 1 : 0;
    counters_.jobs_failed += outcome.stop == Stop::kFailed ? 1 : 0;
    counters_.reused_tokens += outcome.timings.reused_tokens;
    counters_.generated_tokens += outcome.tokens.size();
    ended.push_back(std::move(slot));
    blocked_.clear();
    pacer_.relax();
  }
  std::erase(slots_, nullptr);
  if (!ended.empty()) tend_downloads();
  return ended;
}

SchedulerStatus Scheduler::status() const {
  SchedulerStatus status{.cache = store_.status(),
                         .cache_tokens = cache::capacity_tokens(budget_, engine_.state_sizes()),
                         .expert_cache_bytes = engine_.placement().cache_bytes(),
                         .most_ram = budget_.most_ram,
                         .counters = counters_,
                         .prompt_speed = prefill_speed_.tokens_per_second(),
                         .decode_speed = decode_speed_.tokens_per_second()};
  status.counters.prompt_chunks = engine_.evaluator().chunks();
  for (const auto& slot : slots_) {
    if (slot->is_running()) status.slots.push_back(slot->status());
    status.counters.generated_tokens += slot->outcome().tokens.size();
  }
  return status;
}

std::vector<Slot*> Scheduler::those(bool (Slot::*holds)() const) const {
  std::vector<Slot*> chosen;
  for (const auto& slot : slots_) {
    if ((*slot.*holds)()) chosen.push_back(slot.get());
  }
  return chosen;
}

}  // namespace moraine::engine
