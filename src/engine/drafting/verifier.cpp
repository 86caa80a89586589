#include "engine/drafting/verifier.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/stopwatch.h"
#include "compute/device_full.h"
#include "engine/drafting/policy.h"
#include "engine/evaluator.h"
#include "engine/generation.h"

namespace moraine::engine::drafting {
namespace {

/// So many rounds go without drafts after those found no memory.
constexpr int kRestingRounds = 256;

bool lags(const Stream& stream) { return stream.sequence->size() + 1 < std::ssize(stream.generation->history()); }

Offer offer_for(const Stream& stream, const Drafter& drafter) {
  if (lags(stream)) return {};
  Offer offer = drafter.offer(stream.generation->history());
  offer.length = std::min(offer.length, stream.generation->tokens_left() - 1);
  return offer;
}

/// Returns the number of rows that chose a token, which are those that the sequence keeps.
template <class RowAt>
int choose_along(Stream& stream, RowAt logits_at, std::span<const Token> draft) {
  Generation& generation = *stream.generation;
  generation.timings().drafted += static_cast<int>(draft.size());
  int row = 0;
  try {
    for (;; ++row) {
      const size_t known = generation.history().size();
      stream.take(logits_at(row));
      if (generation.history().size() == known) break;  // The choice is put off.
      if (row == std::ssize(draft) || generation.history().back() != draft[row]) break;
      generation.timings().accepted += 1;
      // The state before a call is cached, and must not depend on how far a draft went.
      if (generation.has_ended() || generation.opens_first_call()) break;
    }
  } catch (...) {
    stream.failure = std::current_exception();
  }
  return row + 1;
}

}  // namespace

struct Verifier::Verdict {
  int tokens = 0;
  double seconds = 0;  ///< The model's. Choosing a token takes as long with a draft as without.
};

Verifier::Verifier(Evaluator& evaluator, std::vector<std::unique_ptr<Drafter>> drafters, std::optional<int> depth)
    : evaluator_(evaluator), drafters_(std::move(drafters)) {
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
  } else if (may_draft && !drafters_.empty() && streams.size() < compute::kMaxStepRows) {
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
  std::array<Token, compute::kMaxStepRows> tokens;
  std::vector<Run> runs;
  auto next = tokens.begin();
  for (size_t index = 0; index < streams.size(); ++index) {
    Sequence* const sequence = streams[index].sequence;
    runs.push_back({sequence, {next, 1 + drafts[index].size()}});
    *next = streams[index].generation->history()[sequence->size()];
    next = std::ranges::copy(drafts[index], next + 1).out;
  }
  std::vector<bool> is_lagging(streams.size());
  std::transform(streams.begin(), streams.end(), is_lagging.begin(), lags);

  const Stopwatch stepping;
  // A row of logits is a megabyte. The last draft's rows cross the link only once they are reached.
  const Logits logits = evaluator_.step(runs, static_cast<int>(next - tokens.begin() - std::ssize(drafts.back())));
  Verdict verdict{.seconds = stepping.seconds()};

  std::vector<int> kept;
  int first = 0;
  for (size_t index = 0; index < streams.size(); ++index) {
    const int rows = static_cast<int>(runs[index].tokens.size());
    const auto logits_at = [&](int row) {
      const int at = first + row;
      return LogitRow(at < logits.count ? row_of(logits, at) : row_of(evaluator_.logits(at, 1), 0),
                      evaluator_.peaks(at));
    };
    const int chosen = is_lagging[index] ? 0 : choose_along(streams[index], logits_at, drafts[index]);
    if (rows > 1) kept.push_back(chosen);
    verdict.tokens += chosen;
    first += rows;
  }
  const Stopwatch committing;
  if (!kept.empty()) evaluator_.commit(kept);
  verdict.seconds += committing.seconds();
  return verdict;
}

}  // namespace moraine::engine::drafting
