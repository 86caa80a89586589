#include "engine/slot.h"

#include <algorithm>
#include <cmath>
#include <exception>
#include <utility>

#include "base/log.h"

namespace moraine::engine {
namespace {

using cache::Source;
using compute::kPageTokens;
using Role = cache::PrefixTree::Role;

}  // namespace

Slot::Slot(JobId id, Job job, std::optional<HeadStart> head_start, Engine& engine, cache::PrefixTree& tree,
           std::function<void()> on_mask)
    : id_(id),
      job_(std::move(job)),
      engine_(engine),
      tree_(tree),
      head_start_(std::move(head_start)),
      prefill_end_(head_start_ && head_start_->decodes_rest ? head_start_->sequence.size() : prompt_size()),
      images_(job_, engine.spec().image_tokens().get()),
      keys_(job_.images),
      generation_(job_, engine.context()),
      on_mask_(std::move(on_mask)) {
  job_.prompt.shrink_to_fit();
  if (job_.on_logits || job_.embedding || !tree.is_on()) job_.reuse_prefix = false;
}

SlotStatus Slot::status() const {
  return {id_, {outcome().timings.reused_tokens, prompt_size() - left_to_prefill(), prompt_size()}, generated()};
}

bool Slot::waits_for(Slot& leader) {
  if (!leader.is_prefilling() || !job_.reuse_prefix) return false;
  const int last = cache::Checkpoints::near_end(std::min(prompt_size(), leader.prompt_size()));
  const int common = common_prefix(job_, leader.job_);
  const int shared = std::min(common - common % kPageTokens, last);
  if (shared <= leader.position() || shared <= tree_.match(reusable()).reusable) return false;
  leader.checkpoints_.plan_fork(shared);
  return true;
}

void Slot::start() {
  if (head_start_) {
    sequence_ = std::move(head_start_->sequence);
    head_start_.reset();
  } else {
    resume_from_cache();
  }
  decoded_.resize(prompt_size());
  if (!mask_thread_ && job_.logits_processor && job_.logits_processor->prepares()) {
    mask_thread_ =
        std::make_unique<MaskThread>(*job_.logits_processor, on_mask_, engine_.placement().fills_processors());
    mask_thread_->start(false);
  }
  if (generated() > 0 || embedded_ > 0) return;
  generation_.timings() = {.reused_tokens = position(), .queue_seconds = age_.seconds()};
  report_progress();
}

void Slot::resume_from_cache() {
  const int length = job_.embedding ? job_.embedding->longest_input() : prompt_size() + generated();
  auto [resumed, decoded, match] = tree_.resume(reusable(), length);
  resumed.place_images(images_.spans());
  if (tree_.needs_checkpoints()) checkpoints_ = {job_, match};
  sequence_ = std::move(resumed);
  if (generated() > 0) return;
  continues_answer_ = !decoded.empty() && decoded.back() && job_.prompt[position()] != job_.call_opener;
  decoded_ = std::move(decoded);
}

void Slot::suspend() {
  if (is_prefilling() && checkpoints_.is_worth_leaving(position()))
    tree_.add_checkpoint(prompt().first(position()), sequence().recurrent_state(), Role::kLatest, Source::kFinal);
  release();
}

/// A token has been sampled from each decoded row, so its logits were finite, and so is the state.
void Slot::cache_answer(Role role, Source source) {
  if (position() <= prompt_size()) return;
  try {
    tree_.add_answer(sequence(), prefix_of(sequence().tokens()), prompt_size(), role, source);
  } catch (const Error& error) {
    log::debug("An answer could not be cached. {}", error.what());
  }
}

drafting::Stream Slot::stream(MaskWait& wait) {
  const auto before_sampling = [this, &wait](LogitRow logits) {
    report_logits(prompt_size() + generated() - 1, logits.values);
    return await_mask(logits, wait);
  };
  return {&sequence(), &generation_, before_sampling,
          [this, &wait](const SampledToken& sampled) { report_token(sampled, wait); }};
}

void Slot::finish_round(const drafting::Stream& stream) {
  if (stream.failure) std::rethrow_exception(stream.failure);
  finish_sampling();
}

void Slot::sample_deferred(MaskWait& wait) {
  std::vector<float> logits = std::exchange(deferred_logits_, {});
  sample(std::span(logits), wait);
  finish_sampling();
}

/// For a row outside a round: a prompt's last, or one that was deferred. It is sampled on this thread, since the job
/// needs the token to join the step that follows at once. On another it would miss that step, or be waited for.
void Slot::sample(LogitRow logits, MaskWait& wait) {
  if (job_.max_tokens == 0) return generation_.end(Stop::kLimit);
  if (await_mask(logits, wait)) report_token(generation_.sample(logits), wait);
}

/// False if the job's mask is late. The logits are then kept for `sample_deferred`.
bool Slot::await_mask(LogitRow logits, MaskWait& wait) {
  if (!mask_thread_) return true;
  const Stopwatch waiting;
  const bool is_ready = mask_thread_->await(wait.seconds_left);
  wait.seconds_left = std::max(wait.seconds_left - waiting.seconds(), 0.0);
  if (!is_ready) deferred_logits_.assign(logits.values.begin(), logits.values.end());
  return is_ready;
}

void Slot::report_token(const SampledToken& sampled, const MaskWait& wait) {
  if (job_.on_token && !job_.on_token(sampled)) generation_.end(Stop::kEnd);
  if (mask_thread_ && !has_ended()) mask_thread_->start(wait.is_shared);
}

void Slot::report_logits(int position, std::span<const float> row) {
  if (!job_.on_logits || position < logits_reported_) return;
  logits_reported_ = position + 1;
  job_.on_logits(row);
}

void Slot::report_progress() const {
  if (job_.on_prefill) job_.on_prefill(status().prompt);
}

void Slot::finish_sampling() {
  if (has_ended()) {
    // A client that has sent one answer back as it was decoded will do so again. Others need the prompt's checkpoint.
    cache_answer(continues_answer_ ? Role::kLatest : Role::kSpare, Source::kFinal);
    return release();
  }
  const bool is_at_latest_token = position() == prompt_size() + generated() - 1;
  if (tree_.needs_checkpoints() && is_at_latest_token && generation_.opens_first_call())
    cache_answer(Role::kSpare, Source::kLive);
}

/// The client will send the prompt again, with the answer so far or without, so both stay in the cache.
void Slot::end_as_cancelled() {
  if (std::ranges::all_of(deferred_logits_, [](float logit) { return std::isfinite(logit); }))
    cache_answer(Role::kSpare, Source::kFinal);
  suspend();
  generation_.end(Stop::kCancelled);
}

void Slot::fail_with(const std::exception_ptr& failure) {
  generation_.fail_with(failure);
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

void Slot::release() {
  if (!sequence_) return;
  sequence_.reset();
  drop_chunk();
  images_.drop_rows();
  deferred_logits_.clear();  // They are computed again if the job goes on.
  tree_.touch(prefix_of(generation_.history()));
}

}  // namespace moraine::engine
