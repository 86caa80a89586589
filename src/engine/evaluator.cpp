#include "engine/evaluator.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "compute/device_full.h"
#include "plan/pass_buffers.h"
#include "platform/pages.h"

namespace moraine::engine {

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
  for (const StageRunner* stage : stages_) step_rows_ = std::min(step_rows_, stage->plan().step_rows);
  if (stages_.size() == 1) return;
  between_memory_ = platform::allocate_pages(plan::residual_bytes(layout, chunk));
  between_ = {reinterpret_cast<float*>(between_memory_.get()), chunk, layout.row_width()};
}

void Evaluator::reserve_step_scratch(const models::Layout& layout) {
  for (Runner& runner : runners_) runner.reserve_step_scratch(layout);
}

void Evaluator::prefill(std::span<const PromptPart> parts) {
  std::vector<Window::Part> placed;
  std::vector<const float*> given;
  recent_.clear();
  for (const PromptPart& part : parts) {
    Sequence& sequence = *part.sequence;
    const auto rows = static_cast<int>(part.tokens.size());
    const auto first = static_cast<ptrdiff_t>(recent_.size());
    check(part.tokens);
    sequence.reserve(rows);
    placed.push_back({sequence, sequence.size(), rows, part.readout, part.snapshots});
    add_rows(last_tokens_of(sequence), part.tokens, recent_);
    given.resize(recent_.size());
    std::ranges::copy(part.given, given.begin() + first);
    if (&part == &parts.back()) {
      const auto upcoming = part.upcoming.first(std::min<size_t>(part.upcoming.size(), chunk_));
      check(upcoming);
      add_rows(recent_.back(), upcoming, recent_);
    }
    hide_image_tokens(sequence, std::span(recent_).subspan(first));
  }
  run_window(placed, given);
  for (const PromptPart& part : parts) part.sequence->extend(part.tokens);
}

void Evaluator::prefill(Sequence& sequence, std::span<const Token> tokens, const Readout& readout) {
  check(tokens);
  sequence.reserve(static_cast<int>(tokens.size()));
  for (int left = static_cast<int>(tokens.size()); left > 0;) {
    const int count = chunk_rows(sequence.size(), left, chunk_);
    const std::span<const Token> next = tokens.last(left).first(count);
    left -= count;
    const Readout wanted = {std::clamp(readout.rows - left, 0, count), readout.take};
    const PromptPart part = {.sequence = &sequence, .tokens = next, .readout = wanted, .upcoming = tokens.last(left)};
    prefill({&part, 1});
  }
}

void Evaluator::embed(Sequence& sequence, std::span<const Token> tokens, std::span<const int> input_ends,
                      const std::function<void(Logits)>& take) {
  check(tokens);
  recent_.clear();
  add_rows(last_tokens_of(sequence), tokens, recent_);
  std::vector<Window::Part> parts;
  int first = 0;
  const auto add_part = [&](int end, const Readout& readout) {
    parts.push_back({sequence, first == 0 ? sequence.size() : 0, end - first, readout});
  };
  for (const int end : input_ends) {
    add_part(end, {1, take});
    first = end;
  }
  if (first < std::ssize(tokens)) add_part(static_cast<int>(tokens.size()), {});
  run_window(parts);
  if (first > 0) sequence.rewind();
  sequence.extend(tokens.subspan(first));
}

/// `recent_` has the parts' rows, and then the upcoming ones.
void Evaluator::run_window(std::span<const Window::Part> parts, GivenRows given) {
  int rows = 0;
  for (const Window::Part& part : parts) rows += part.rows;
  if (rows > chunk_) fail("A prefill chunk has {} rows, but may have only {}.", rows, chunk_);
  run_pipeline(stages_, {parts, {std::span(recent_).first(rows), std::span(recent_).subspan(rows)}, between_, given});
  files_.check();
  rows_evaluated_ += rows;
  ++chunks_;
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
  const size_t most = rows > runs.size() ? compute::kNarrowStepRows : step_rows_;
  if (rows < 1 || rows > most) fail("A step has {} rows, but must have from 1 to {}.", rows, most);
  if (std::ranges::any_of(runs, [](const Run& run) { return run.tokens.size() > compute::kMaxRunRows; }))
    fail("A step has more than {} rows of one sequence.", compute::kMaxRunRows);
}

}  // namespace moraine::engine
