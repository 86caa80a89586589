#include "engine/drafting/verifier.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/stopwatch.h"
#include "compute/cpu/cpu.h"
#include "compute/device_full.h"
#include "engine/drafting/policy.h"
#include "engine/evaluator.h"
#include "engine/generation.h"

namespace moraine::engine::drafting {
namespace {

/// So many rounds go without drafts after those found no memory.
constexpr int kRestingRounds = 256;

/// After a suspension, a sequence must decode its answer so far again before anything new is sampled.
bool lags(const Stream& stream) { return stream.sequence->size() + 1 < std::ssize(stream.generation->history()); }

Offer offer_for(const Stream& stream, const Drafter& drafter) {
  if (lags(stream)) return {};
  Offer offer = drafter.offer(stream.generation->history());
  offer.length = std::min(offer.length, stream.generation->tokens_left() - 1);
  return offer;
}

/// One stream's way along its rows of a step.
struct Cursor {
  Stream* stream;
  std::span<const Token> draft;
  int first_row;    ///< In the step.
  bool is_open;     ///< Whether its next row is wanted.
  int reached = 0;  ///< The rows that it has looked at, which are those that its sequence keeps.
  LogitRow logits{std::span<float>()};
  SampledToken sampled{};

  /// Does `work` if the cursor is open. What that throws closes it, and fails its stream alone.
  template <class Work>
  void attempt(Work work) {
    try {
      if (is_open) work();
    } catch (...) {
      stream->failure = std::current_exception();
      is_open = false;
    }
  }
};

/// Samples the row of each open cursor. Rows that must be scanned whole, for a grammar mask or log-probabilities, take
/// long enough to be shared among the CPU's threads. Waking those would cost more than the others take, or a lone one.
void sample(std::span<Cursor> cursors, compute::Cpu& cpu) {
  const auto sample_one = [&](int index) {
    Cursor& cursor = cursors[index];
    cursor.attempt([&] { cursor.sampled = cursor.stream->generation->sample(cursor.logits); });
  };
  const auto is_slow = [](const Cursor& cursor) {
    return cursor.is_open && cursor.stream->generation->scans_whole(cursor.logits);
  };
  const auto count = static_cast<int>(cursors.size());
  if (std::ranges::count_if(cursors, is_slow) > 1) return cpu.run_once([&] { cpu.parallel_for(count, sample_one); });
  for (int index = 0; index < count; ++index) sample_one(index);
}

/// Hands the sampled token to its stream. Returns whether the draft was right and the next row is wanted.
bool accept(const Cursor& cursor) {
  Generation& generation = *cursor.stream->generation;
  if (cursor.stream->on_token) cursor.stream->on_token(cursor.sampled);
  if (cursor.reached > std::ssize(cursor.draft) || cursor.sampled.token != cursor.draft[cursor.reached - 1])
    return false;
  generation.timings().accepted += 1;
  // The state before a tool call is cached, and must not depend on how far a draft went.
  return !generation.has_ended() && !generation.opens_first_call();
}

}  // namespace

struct Verifier::Verdict {
  int tokens = 0;
  double seconds = 0;  ///< Of the model alone. Sampling a token takes as long with a draft as without.
};

Verifier::Verifier(Evaluator& evaluator, compute::Cpu& cpu, std::vector<std::unique_ptr<Drafter>> drafters,
                   std::optional<int> depth)
    : evaluator_(evaluator), cpu_(cpu), drafters_(std::move(drafters)) {
  restart(depth);
}

Verifier::~Verifier() = default;

void Verifier::restart(std::optional<int> depth) {
  std::vector<const Drafter*> all(drafters_.size());
  std::ranges::transform(drafters_, all.begin(), &std::unique_ptr<Drafter>::get);
  policy_ = std::make_unique<Policy>(all, depth);
}

int Verifier::round(std::span<Stream> streams, bool may_draft) {
  if (resting_rounds_ > 0) {
    resting_rounds_ -= 1;
  } else if (may_draft && !drafters_.empty() && streams.size() < compute::kNarrowStepRows) {
    try {
      return draft_and_verify(streams);
    } catch (const compute::DeviceFull&) {
      resting_rounds_ = kRestingRounds;
    }
  }
  return verify(streams, Drafts(streams.size())).tokens;
}

int Verifier::draft_and_verify(std::span<Stream> streams) {
  Offers offers(drafters_.size());
  for (size_t drafter = 0; drafter < drafters_.size(); ++drafter) {
    for (const Stream& stream : streams) offers[drafter].push_back(offer_for(stream, *drafters_[drafter]));
  }
  const Decision decision = policy_->decide(offers);

  std::vector<Offer>& taken = offers[decision.drafter];
  std::vector<Order> orders;
  std::vector<size_t> known;
  for (size_t index = 0; index < streams.size(); ++index) {
    const std::span<const Token> history = streams[index].generation->history();
    const int depth = decision.depths[index];
    if (depth > 0) orders.push_back({streams[index].sequence, history.back(), depth, &taken[index].tokens});
    known.push_back(history.size());
  }
  const Stopwatch drafting;
  if (!orders.empty()) drafters_[decision.drafter]->write(orders);
  const double drafting_seconds = drafting.seconds();

  Drafts drafts(streams.size());
  for (size_t index = 0; index < streams.size(); ++index)
    drafts[index] = std::span(taken[index].tokens).first(decision.depths[index]);
  const Verdict verdict = verify(streams, drafts);

  for (size_t drafter = 0; drafter < drafters_.size(); ++drafter) {
    for (size_t index = 0; index < streams.size(); ++index)
      policy_->note_tokens(drafter, offers[drafter][index], streams[index].generation->history().subspan(known[index]));
  }
  policy_->note_times(decision, drafting_seconds, verdict.seconds);
  return verdict.tokens;
}

Verifier::Verdict Verifier::verify(std::span<Stream> streams, const Drafts& drafts) {
  std::array<Token, compute::kWideStepRows> tokens;
  std::vector<Run> runs;
  std::vector<Cursor> cursors;
  auto next = tokens.begin();
  for (size_t index = 0; index < streams.size(); ++index) {
    Sequence* const sequence = streams[index].sequence;
    runs.push_back({sequence, {next, 1 + drafts[index].size()}});
    cursors.push_back({&streams[index], drafts[index], static_cast<int>(next - tokens.begin()), !lags(streams[index])});
    *next = streams[index].generation->history()[sequence->size()];
    next = std::ranges::copy(drafts[index], next + 1).out;
  }

  const Stopwatch stepping;
  // A row of logits is a megabyte. The last draft's rows cross PCIe only once they are reached.
  const Logits logits = evaluator_.step(runs, static_cast<int>(next - tokens.begin() - std::ssize(drafts.back())));
  Verdict verdict{.seconds = stepping.seconds()};

  const auto logits_at = [&](int row) {
    return LogitRow(row < logits.count ? row_of(logits, row) : row_of(evaluator_.logits(row, 1), 0),
                    evaluator_.block_maxima(row));
  };
  for (const Cursor& cursor : cursors)
    cursor.stream->generation->timings().drafted += static_cast<int>(cursor.draft.size());
  while (std::ranges::any_of(cursors, &Cursor::is_open)) {
    for (Cursor& cursor : cursors) {
      cursor.attempt([&] {
        cursor.logits = logits_at(cursor.first_row + cursor.reached++);
        cursor.is_open = !cursor.stream->before_sampling || cursor.stream->before_sampling(cursor.logits);
      });
    }
    sample(cursors, cpu_);
    for (Cursor& cursor : cursors) cursor.attempt([&] { cursor.is_open = accept(cursor); });
  }

  std::vector<int> kept;
  for (const Cursor& cursor : cursors) {
    if (!cursor.draft.empty()) kept.push_back(cursor.reached);
    verdict.tokens += cursor.reached;
  }
  const Stopwatch committing;
  if (!kept.empty()) evaluator_.commit(kept);
  verdict.seconds += committing.seconds();
  return verdict;
}

}  // namespace moraine::engine::drafting
