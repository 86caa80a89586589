#include "engine/evaluator.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "compute/device_full.h"
#include "engine/pipeline.h"
#include "plan/pass_buffers.h"
#include "platform/pages.h"

namespace moraine::engine {

using compute::kMaxStepRows;

namespace {

models::Recent last_tokens_of(const Sequence& sequence) {
  models::Recent last{};
  for (int back = 0; back < std::ssize(last); ++back)
    last[back] = back < sequence.size() ? sequence.tokens()[sequence.size() - 1 - back] : -1;
  return last;
}

/// Adds a row for each token, the first of which follows those of `last`.
void add_rows(models::Recent last, std::span<const Token> tokens, std::vector<models::Recent>& rows) {
  for (const Token token : tokens) {
    std::shift_right(last.begin(), last.end(), 1);
    last[0] = token;
    rows.push_back(last);
  }
}

}  // namespace

Evaluator::Evaluator(const models::Model& model, const models::Layout& layout, placement::Placement& placement,
                     FileWatch& files, int chunk)
    : placement_(placement),
      model_(model),
      files_(files),
      vocabulary_(layout.vocabulary),
      is_recurrent_(layout.is_recurrent()),
      chunk_(chunk) {
  for (placement::Stage& stage : placement.stages())
    runners_.emplace_back(model, layout, stage, placement.plan().context);
  for (placement::RemoteStage& stage : placement.workers().stages()) remote_runners_.emplace_back(stage, layout);
  for (RemoteRunner& runner : remote_runners_) stages_.push_back(&runner);
  for (Runner& runner : runners_) stages_.push_back(&runner);
  if (stages_.size() == 1) return;
  between_memory_ = platform::allocate_pages(plan::residual_bytes(layout, chunk));
  between_ = {reinterpret_cast<float*>(between_memory_.get()), chunk, layout.row_width()};
}

void Evaluator::reserve_step_scratch(const models::Layout& layout) {
  for (Runner& runner : runners_) runner.reserve_step_scratch(layout);
}

void Evaluator::prefill(Sequence& sequence, std::span<const Token> tokens, const Readout& readout,
                        const Progress& progress, std::span<const Token> upcoming, std::span<const Snapshot> snapshots,
                        GivenRows given) {
  check(tokens);
  upcoming = upcoming.first(std::min<size_t>(upcoming.size(), chunk_));
  check(upcoming);
  const int total = static_cast<int>(tokens.size());
  sequence.reserve(total);
  for (int done = 0; done < total;) {
    const int count = chunk_rows(sequence.size(), total - done, chunk_);
    const int later = total - done - count;
    const std::span<const Token> window = tokens.subspan(done, count);
    recent_.clear();
    add_rows(last_tokens_of(sequence), window, recent_);
    add_rows(recent_.back(), later > 0 ? tokens.subspan(done + count, std::min(later, chunk_)) : upcoming, recent_);
    hide_image_tokens(sequence, recent_);
    const models::Announcement announced = {std::span(recent_).first(count), std::span(recent_).subspan(count)};
    run_pipeline(stages_, {sequence,
                           announced,
                           {std::clamp(readout.rows - later, 0, count), readout.take},
                           between_,
                           snapshots,
                           some_of(given, done, count)});
    files_.check();
    sequence.extend(window);
    rows_evaluated_ += count;
    ++chunks_;
    done += count;
    if (progress) progress(done, total);
  }
}

void Evaluator::embed(Sequence& sequence, std::span<const Token> tokens, const Readout& readout) {
  check(tokens);
  recent_.clear();
  add_rows(last_tokens_of(sequence), tokens, recent_);
  run_pipeline(stages_, {sequence, {recent_}, readout, between_});
  files_.check();
  rows_evaluated_ += tokens.size();
  ++chunks_;
  if (!readout.input_ends.empty()) {
    sequence.rewind();
    tokens = tokens.subspan(readout.input_ends.back());
  }
  sequence.extend(tokens);
}

Logits Evaluator::step(std::span<const Run> runs, int first_rows) {
  check(runs);
  recent_.clear();
  for (const Run& run : runs) {
    add_rows(last_tokens_of(*run.sequence), run.tokens, recent_);
    hide_image_tokens(*run.sequence, std::span(recent_).last(run.tokens.size()));
    run.sequence->reserve(static_cast<int>(run.tokens.size()));
  }
  const int rows = static_cast<int>(recent_.size());
  const Logits logits = step_stages(runs, std::min(rows, first_rows));
  files_.check();
  rows_evaluated_ += rows;
  ++steps_;

  for (const Run& run : runs) {
    if (run.tokens.size() == 1) run.sequence->extend(run.tokens);
    if (rows > std::ssize(runs)) uncommitted_.push_back({run.sequence, {run.tokens.begin(), run.tokens.end()}});
  }
  return logits;
}

Logits Evaluator::step_stages(std::span<const Run> runs, int wanted_rows) {
  for (size_t stage = 0; stage < stages_.size(); ++stage) {
    row_meta_.clear();
    for (const Run& run : runs) {
      const int count = static_cast<int>(run.tokens.size());
      run.sequence->describe_run(stage, 0, count, count == 1 ? 1 : 0, row_meta_);
    }
    try {
      const int rows = static_cast<int>(row_meta_.size());
      stages_[stage]->step(row_meta_, recent_,
                           stage + 1 < stages_.size() ? stages_[stage + 1]->step_input(rows) : compute::Rows{});
    } catch (const compute::DeviceFull& full) {
      if (stage == 0) throw;
      throw Error(full.what());  // The step has entered the state, so it cannot be repeated.
    }
  }
  return runners_.back().await_logits(static_cast<int>(row_meta_.size()), wanted_rows);
}

void Evaluator::commit(std::span<const int> kept) {
  const auto is_deferred = [](const PastRun& run) { return run.tokens.size() > 1; };
  const auto deferred = std::ranges::count_if(uncommitted_, is_deferred);
  if (std::ssize(kept) != deferred) fail("A commit names {} runs, but {} are waiting.", kept.size(), deferred);

  std::vector<int> counts;
  auto next = kept.begin();
  for (const PastRun& run : uncommitted_) {
    const int rows = static_cast<int>(run.tokens.size());
    const int count = counts.emplace_back(is_deferred(run) ? *next++ : 0);
    if (count < 0 || count > rows) fail("A commit keeps {} rows of a run of {}.", count, rows);
  }
  // Whatever fails from here on spoils only these sequences.
  const std::vector<PastRun> runs = std::exchange(uncommitted_, {});
  for (size_t stage = 0; is_recurrent_ && deferred > 0 && stage < stages_.size(); ++stage) {
    row_meta_.clear();
    for (size_t run = 0; run < counts.size(); ++run) {
      const auto& [sequence, tokens] = runs[run];
      sequence->describe_run(stage, 0, static_cast<int>(tokens.size()), counts[run], row_meta_);
    }
    stages_[stage]->commit(row_meta_);
  }
  for (size_t run = 0; run < counts.size(); ++run)
    runs[run].sequence->extend(std::span(runs[run].tokens).first(counts[run]));
}

std::vector<Token> Evaluator::draft(std::span<const Run> runs, int ahead, int vocabulary) {
  check(runs);
  row_meta_.clear();
  recent_.clear();
  for (const Run& run : runs) {
    run.sequence->reserve(ahead + 1);  // A block's further rows need no pages.
    run.sequence->describe_run(stages_.size() - 1, ahead, static_cast<int>(run.tokens.size()), 0, row_meta_);
    add_rows({}, run.tokens, recent_);
  }
  return runners_.back().draft(row_meta_, recent_, vocabulary);
}

/// `rows` follow the sequence's end.
void Evaluator::hide_image_tokens(const Sequence& sequence, std::span<models::Recent> rows) const {
  if (!model_.hides_image_tokens()) return;
  for (int position = sequence.size(); models::Recent & row : rows) {
    for (int back = 0; back < std::ssize(row); ++back) {
      if (sequence.is_image(position - back)) row[back] = -1;
    }
    ++position;
  }
}

experts::Counters Evaluator::take_counters() { return placement_.take_counters(std::exchange(rows_evaluated_, 0)); }

void Evaluator::check(std::span<const Token> tokens) const {
  if (!uncommitted_.empty()) fail("The last step has not been committed.");
  for (const Token token : tokens) {
    if (token < 0 || token >= vocabulary_) fail("Token {} is outside the vocabulary, 0 to {}.", token, vocabulary_ - 1);
  }
}

void Evaluator::check(std::span<const Run> runs) const {
  size_t rows = 0;
  for (const Run& run : runs) {
    check(run.tokens);
    if (run.tokens.empty()) fail("A step has a run without tokens.");
    if (std::ranges::count(runs, run.sequence, &Run::sequence) > 1) fail("A step has two runs of one sequence.");
    rows += run.tokens.size();
  }
  if (rows < 1 || rows > kMaxStepRows) fail("A step has {} rows, but must have from 1 to {}.", rows, kMaxStepRows);
  if (std::ranges::any_of(runs, [](const Run& run) { return run.tokens.size() > compute::kMaxRunRows; }))
    fail("A step has more than {} rows of one sequence.", compute::kMaxRunRows);
}

}  // namespace moraine::engine
