#include "engine/slot.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "base/log.h"
#include "compute/device_full.h"

namespace moraine::engine {

Slot::Slot(JobId id, Job job, Engine& engine, cache::PrefixTree& tree, std::function<void()> wake)
    : id_(id),
      job_(std::move(job)),
      engine_(engine),
      tree_(tree),
      path_(tree.path_of(job_.prompt)),
      generation_(job_, engine.context()),
      wake_(std::move(wake)) {
  job_.prompt.shrink_to_fit();
}

SlotStatus Slot::status() const {
  return {id_, {outcome().timings.reused_tokens, prompt_size() - unread(), prompt_size()}, generated()};
}

bool Slot::waits_for(Slot& leader) {
  if (!leader.is_reading() || !job_.reuse_prefix) return false;
  const int last = cache::Checkpoints::near_end(std::min(prompt_size(), leader.prompt_size()));
  const int shared = std::min(cache::common_length(path_, leader.path_), last);
  if (shared <= leader.position() || shared <= tree_.match(path_, prompt_size() - 1).reusable) return false;
  leader.checkpoints_.plan_fork(shared);
  return true;
}

void Slot::start() {
  // Trying would empty the cache in vain.
  if (!tree_.has_room(path_, prompt_size() + generated())) fail<compute::DeviceFull>("Other requests fill the memory.");
  Sequence resumed = tree_.resume(path_, job_.reusable());
  resumed.reserve(prompt_size() + generated() - resumed.size());
  if (engine_.layout().is_recurrent()) checkpoints_ = {job_, {tree_.match(path_, prompt_size()).known, resumed.size()}};
  sequence_ = std::move(resumed);
  if (!guide_thread_ && job_.guide && job_.guide->prepares()) {
    guide_thread_ = std::make_unique<GuideThread>(*job_.guide, wake_);
    guide_thread_->start(false);
  }
  if (generated() > 0) return;
  generation_.timings() = {.reused_tokens = position(), .queue_seconds = age_.seconds()};
  report_progress();
}

void Slot::suspend() {
  if (is_reading() && checkpoints_.is_worth_leaving(position())) tree_.add_checkpoint(path_, sequence());
  release();
}

int Slot::read(int most, Company& company) {
  const int first = position();
  const int end = checkpoints_.stop_within(first, first + std::min(most, unread()));
  const std::span<float> logits = evaluate(first, end);
  tree_.add_pages(path_, sequence(), first);
  if (checkpoints_.take(end)) tree_.add_checkpoint(path_, sequence(), checkpoints_.is_fork(end));
  tree_.touch(path_);
  if (generated() > 0) return end - first;

  Timings& timings = generation_.timings();
  timings.prompt_tokens = end - timings.reused_tokens;
  timings.prompt_seconds = age_.seconds() - timings.queue_seconds;
  report_progress();
  if (!is_reading()) take(logits, company);
  if (has_ended()) release();
  return end - first;
}

drafting::Stream Slot::stream(Company& company) {
  return {&sequence(), &generation_, [this, &company](LogitRow logits) { take(logits, company); }};
}

void Slot::finish_round(const drafting::Stream& stream) {
  if (stream.failure) std::rethrow_exception(stream.failure);
  if (has_ended()) release();
}

void Slot::choose(Company& company) {
  std::vector<float> logits = std::exchange(put_off_, {});
  take(std::span(logits), company);
  if (has_ended()) release();
}

void Slot::end(Stop stop, std::string error) {
  if (stop == Stop::kCancelled) suspend();  // A client that gave up on a long prompt will send it again.
  generation_.end(stop, std::move(error));
  release();
}

void Slot::report_end() const {
  try {
    if (job_.on_end) job_.on_end(outcome());
  } catch (const std::exception& error) {
    log::warning("The end of a request could not be reported. {}", error.what());
  }
}

Sequence& Slot::sequence() {
  if (!sequence_) fail("A job that is not running has no sequence.");
  return *sequence_;
}

/// Returns the last row's logits. Any NaN in the state would have reached them, so they vouch for the chunk.
std::span<float> Slot::evaluate(int first, int end) {
  std::span<float> last;
  try {
    const Readout readout{1, [&](Logits logits) { last = row_of(logits, 0); }};
    engine_.evaluator().read(sequence(), std::span(job_.prompt).subspan(first, end - first), readout, {},
                             std::span(job_.prompt).subspan(end));
  } catch (const compute::DeviceFull& full) {
    if (position() == first) throw;
    throw Error(full.what());  // The chunk has entered the state, so it cannot be repeated.
  }
  require_finite(log_total(last));
  return last;
}

void Slot::take(LogitRow logits, Company& company) {
  if (job_.max_tokens == 0) return generation_.end(Stop::kLimit);
  if (guide_thread_) {
    const Stopwatch waiting;
    const bool is_ready = guide_thread_->await(company.patience);
    company.patience = std::max(company.patience - waiting.seconds(), 0.0);
    if (!is_ready) return put_off_.assign(logits.values.begin(), logits.values.end());
  }
  const Choice choice = generation_.choose(logits);
  if (job_.on_token && !job_.on_token(choice)) generation_.end(Stop::kEnd);
  if (guide_thread_ && !has_ended()) guide_thread_->start(company.is_crowded);
}

void Slot::report_progress() const {
  if (job_.on_prompt) job_.on_prompt(status().prompt);
}

void Slot::release() {
  if (!sequence_) return;
  sequence_.reset();
  put_off_.clear();  // They are computed again if the job goes on.
  tree_.touch(path_);
}

}  // namespace moraine::engine
