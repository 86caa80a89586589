// A slot's prefill: its prompt chunk by chunk, with the checkpoints on the way.

#include "compute/device_full.h"
#include "engine/slot.h"

namespace moraine::engine {
namespace {

using cache::Source;
using compute::kPageTokens;
using Role = cache::PrefixTree::Role;

/// In one chunk. Each snapshot takes the place of cached experts while the chunk runs.
constexpr size_t kMostSnapshots = 4;

}  // namespace

int Slot::prefill(int most, MaskWait& wait) {
  const int first = position();
  // Only a job that was suspended can have decoded tokens ahead of it.
  const auto next = decoded_.begin() + first;
  const bool replays = *next;
  const auto alike = static_cast<int>(std::find(next, decoded_.end(), !replays) - next);
  if (job_.embedding) {
    embed_chunk(*job_.embedding, first + std::min(alike, most));
  } else if (replays) {
    replay(std::min(alike, compute::kMaxRunRows));
  } else {
    prefill_chunk(first + chunk_rows(first, alike, most), wait);
  }
  const int count = position() - first;
  settle_after_chunk(first);
  return count;
}

void Slot::embed_chunk(const Embedding& embedding, int end) {
  const int first = position();
  std::vector<int> ends;
  for (const int input_end : embedding.input_ends) {
    if (input_end > first && input_end <= end) ends.push_back(input_end - first);
  }
  const auto take = [&](Logits rows) { generation_.add_embedding(row_of(rows, 0).first(embedding.dimensions)); };
  engine_.evaluator().embed(sequence(), std::span(job_.prompt).subspan(first, end - first), ends, take);
  if (!ends.empty()) embedded_ = first + ends.back();
  note_prefill();
  if (end == prompt_size()) generation_.end(Stop::kEnd);
}

/// Decodes tokens of an earlier answer again, so that they get the bits that they had.
void Slot::replay(int count) {
  const int first = position();
  const Run run = {&sequence(), std::span(job_.prompt).subspan(first, count)};
  const Logits logits = engine_.evaluator().step({&run, 1});
  if (count > 1) engine_.evaluator().commit({&count, 1});
  require_numbers(row_of(logits, count - 1));
  tree_.add_pages(sequence(), prompt().first(position()), first);
}

void Slot::prefill_chunk(int end, MaskWait& wait) {
  ImageEncoder* const encoder = engine_.image_encoder();
  if (encoder != nullptr && !images_.prepare(position(), end, *encoder, [&] { return tree_.spill_idle(); })) return;
  evaluate(end);
  sample_chunk(wait);
  take_checkpoints();
}

/// Takes snapshots at the checkpoints that the chunk passes. If they find no memory, it ends at the first instead.
void Slot::evaluate(int end) {
  const auto evaluate_up_to = [&](int last, std::span<const int> snapshot_positions) {
    const PromptPart part = begin_chunk(last, snapshot_positions);
    engine_.evaluator().prefill({&part, 1});
  };
  const std::vector<int> planned = checkpoints_.within(position(), end);
  if (planned.empty()) return evaluate_up_to(end, {});
  try {
    const size_t count = std::min(planned.size(), kMostSnapshots);
    evaluate_up_to(count < planned.size() ? planned[count] : end, std::span(planned).first(count));
  } catch (const compute::DeviceFull&) {
    evaluate_up_to(planned[0], {});
  }
}

bool Slot::can_share_chunk() const {
  return !job_.embedding && !job_.on_logits && job_.images.empty() && generated() == 0 &&
         checkpoints_.within(position(), prefill_end_).size() <= kMostSnapshots;
}

PromptPart Slot::begin_shared_chunk() {
  return begin_chunk(prefill_end_, checkpoints_.within(position(), prefill_end_));
}

PromptPart Slot::begin_chunk(int end, std::span<const int> snapshot_positions) {
  const int first = position();
  chunk_ = {.first = first, .image_rows = images_.rows(first, end)};
  for (const int length : snapshot_positions) {
    chunk_.snapshots.push_back({length, engine_.allocator()(engine_.state_sizes().recurrent)});
    chunk_.snapshots.back().state->zero();
  }
  const int wanted = job_.on_logits ? end - first : 1;
  const auto take = [this, end, next = end - wanted](Logits logits) mutable {
    for (int row = 0; row < logits.count; ++row) report_logits(next++, row_of(logits, row));
    if (next == end) chunk_.logits.assign(logits.row(logits.count - 1), logits.row(logits.count));
  };
  const std::span<const Token> prompt = job_.prompt;
  return {&sequence(),        prompt.subspan(first, end - first), {wanted, take}, chunk_.snapshots, chunk_.image_rows,
          prompt.subspan(end)};
}

/// Any NaN in the state would have reached the last row's logits, so checking them checks the chunk.
void Slot::sample_chunk(MaskWait& wait) {
  require_numbers(chunk_.logits);
  if (!is_prefilling()) images_.drop_rows();
  tree_.add_pages(sequence(), prompt().first(position()), chunk_.first);
  if (generated() > 0) return;
  note_prefill();
  if (!is_prefilling() && !is_cancelled_) sample(std::span(chunk_.logits), wait);
}

void Slot::end_chunk() {
  const int first = chunk_.first;
  take_checkpoints();
  settle_after_chunk(first);
}

void Slot::take_checkpoints() {
  const auto take = [&](int length, const ShardedBufferPtr& state, Source source) {
    if (!checkpoints_.take(length)) return;
    const Role role = checkpoints_.is_fork(length) ? Role::kFork : Role::kLatest;
    tree_.add_checkpoint(prompt().first(length), state, role, source);
  };
  const Chunk chunk = std::exchange(chunk_, {});
  for (const Snapshot& snapshot : chunk.snapshots) take(snapshot.position, snapshot.state, Source::kFinal);
  take(position(), sequence().recurrent_state(), Source::kLive);
}

void Slot::note_prefill() {
  Timings& timings = generation_.timings();
  timings.prompt_tokens = position() - timings.reused_tokens;
  timings.prompt_seconds = age_.seconds() - timings.queue_seconds;
  report_progress();
}

void Slot::settle_after_chunk(int first) {
  if (has_ended()) {
    release();
  } else if (position() / kPageTokens > first / kPageTokens) {
    tree_.touch(prompt());
  }
}

}  // namespace moraine::engine
