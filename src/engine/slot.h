#pragma once

#include <algorithm>
#include <exception>
#include <optional>

#include "base/stopwatch.h"
#include "engine/cache/checkpoints.h"
#include "engine/cache/prefix_tree.h"
#include "engine/generation.h"
#include "engine/job_images.h"
#include "engine/mask_thread.h"
#include "engine/scheduler_status.h"

namespace moraine::engine {

/// How long the jobs of one turn may hold each other up for their grammar masks.
struct MaskWait {
  double seconds_left = 0;  ///< For all of them together.
  bool is_shared = false;   ///< Whether more than one job runs.
};

/// The start of a job's prompt, computed beforehand, so that a benchmark can time the rest alone. It is for a scheduler
/// whose prefix cache is off.
struct HeadStart {
  Sequence sequence;          ///< Holds less than the whole prompt.
  bool decodes_rest = false;  ///< Whether the rest goes through decode steps instead of a prefill.
};

/// One job in a scheduler, with its sequence while it runs. Whoever catches what a call throws must fail the slot,
/// unless that is `compute::DeviceFull`, after which the call can be repeated.
class Slot {
 public:
  /// Any thread may construct it. `on_mask` is called on another thread whenever the job's next mask is ready.
  Slot(JobId id, Job job, std::optional<HeadStart> head_start, Engine& engine, cache::PrefixTree& tree,
       std::function<void()> on_mask);

  JobId id() const { return id_; }
  bool has_ended() const { return generation_.has_ended(); }
  /// Whether it has been cancelled and has yet to end.
  bool is_cancelled() const { return is_cancelled_ && !has_ended(); }
  bool is_waiting() const { return !sequence_ && !has_ended(); }
  bool is_running() const { return sequence_.has_value(); }
  bool is_prefilling() const { return left_to_prefill() > 0; }
  bool is_decoding() const { return is_running() && !is_prefilling() && deferred_logits_.empty() && !is_cancelled_; }
  /// Whether sampling was deferred for a mask that is now ready. Until then the job sits out.
  bool can_sample() const { return !deferred_logits_.empty() && !is_mask_pending(); }
  /// If so, the destructor would wait for it.
  bool is_mask_pending() const { return mask_thread_ && !mask_thread_->is_ready(); }
  int left_to_prefill() const { return is_running() ? std::max(prefill_end_ - position(), 0) : 0; }
  SlotStatus status() const;
  const Outcome& outcome() const { return generation_.outcome(); }

  /// Whether `leader` is about to prefill what this waiting job would have to. It will then leave that in the tree.
  bool waits_for(Slot& leader);
  /// Takes what the tree has of the prompt, and memory for the rest.
  void start();
  /// Gives the memory back. After the next `start`, whatever was decoded and is not cached is decoded again, to the
  /// same bits.
  void suspend();

  /// Prefills a chunk of up to `most` tokens, a multiple of the page. Returns their number, which is 0 if it has
  /// encoded one of the chunk's images instead.
  int prefill(int most, MaskWait& wait);
  /// Whether the rest of its prompt can be part of a chunk with other jobs'.
  bool can_share_chunk() const;
  /// That rest. Once the caller has evaluated it, `sample_chunk` and `end_chunk` must follow, or else `drop_chunk`.
  PromptPart begin_shared_chunk();
  void sample_chunk(MaskWait& wait);
  /// Takes its checkpoints. This comes last, so that no first token waits for their downloads.
  void end_chunk();
  void drop_chunk() { chunk_ = {}; }
  /// A decoding job's part of a round, and what is left to do after it.
  drafting::Stream stream(MaskWait& wait);
  void finish_round(const drafting::Stream& stream);
  void sample_deferred(MaskWait& wait);

  /// Only notes it, so the job's own callbacks may call this. `end_as_cancelled` must follow.
  void cancel() { is_cancelled_ = true; }
  void end_as_cancelled();
  void fail_with(const std::exception_ptr& failure);
  /// Calls the job's `on_end`.
  void report_end() const;

 private:
  /// What a prefill chunk needs and leaves.
  struct Chunk {
    int first = 0;
    std::vector<Snapshot> snapshots{};
    std::vector<const float*> image_rows{};
    std::vector<float> logits{};  ///< Of its last row.
  };

  int prompt_size() const { return static_cast<int>(job_.prompt.size()); }
  int position() const { return embedded_ + (sequence_ ? sequence_->size() : 0); }
  int generated() const { return static_cast<int>(outcome().tokens.size()); }
  Sequence& sequence();
  /// Some of the job's tokens from the first on, as it has computed them or will.
  cache::Prefix prefix_of(std::span<const Token> tokens) { return {tokens, &keys_, &decoded_}; }
  cache::Prefix prompt() { return prefix_of(job_.prompt); }
  /// What it may take from the tree. Once it has answered, only the very bits that it answered from.
  cache::Prefix reusable() { return {job_.reusable(), &keys_, generated() > 0 ? &decoded_ : nullptr}; }

  void resume_from_cache();
  void cache_answer(cache::PrefixTree::Role role, cache::Source source);

  void sample(LogitRow logits, MaskWait& wait);
  bool await_mask(LogitRow logits, MaskWait& wait);
  void report_token(const SampledToken& sampled, const MaskWait& wait);
  void report_logits(int position, std::span<const float> row);
  void report_progress() const;
  void finish_sampling();
  void release();

  // In slot_prefill.cpp.
  void embed_chunk(const Embedding& embedding, int end);
  void replay(int count);
  void prefill_chunk(int end, MaskWait& wait);
  void evaluate(int end);
  PromptPart begin_chunk(int end, std::span<const int> snapshot_positions);
  void take_checkpoints();
  void note_prefill();
  void settle_after_chunk(int first);

  JobId id_;
  Job job_;
  Engine& engine_;
  cache::PrefixTree& tree_;
  std::optional<HeadStart> head_start_;  ///< Until the first start.
  int prefill_end_;                      ///< The prompt's length, unless a head start decodes the rest.
  int embedded_ = 0;  ///< The tokens of the inputs whose embeddings are done, and which the sequence has forgotten.
  JobImages images_;
  cache::PageKeys keys_;
  cache::Decoded decoded_;         ///< Of the prompt, from the first start on.
  bool continues_answer_ = false;  ///< Whether it was resumed at the end of an earlier job's answer.
  bool is_cancelled_ = false;
  int logits_reported_ = 0;  ///< The positions that `on_logits` has had. A suspended job computes some again.
  cache::Checkpoints checkpoints_;
  Generation generation_;
  std::optional<Sequence> sequence_;
  Chunk chunk_;
  Stopwatch age_;
  std::vector<float> deferred_logits_;  ///< A row that waits for its mask.
  std::function<void()> on_mask_;
  std::unique_ptr<MaskThread> mask_thread_;  ///< From the first start on, if the logits processor prepares masks.
};

}  // namespace moraine::engine
