#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "base/stopwatch.h"
#include "engine/cache/checkpoints.h"
#include "engine/cache/prefix_tree.h"
#include "engine/generation.h"
#include "engine/scheduler.h"

namespace moraine::engine {

/// One job in a scheduler, with its sequence while it runs. Whoever catches what a call throws must end the slot,
/// unless that is `compute::DeviceFull`, after which the call can be repeated.
class Slot {
 public:
  /// Any thread may construct it.
  Slot(JobId id, Job job, Engine& engine, cache::PrefixTree& tree);

  JobId id() const { return id_; }
  bool has_ended() const { return generation_.has_ended(); }
  bool is_waiting() const { return !sequence_ && !has_ended(); }
  bool is_running() const { return sequence_.has_value(); }
  bool is_reading() const { return unread() > 0; }
  bool is_decoding() const { return is_running() && unread() == 0; }
  /// The tokens of the prompt that a running job has yet to read.
  int unread() const { return is_running() ? std::max(prompt_size() - position(), 0) : 0; }
  SlotStatus status() const;
  const Outcome& outcome() const { return generation_.outcome(); }

  /// Whether `leader` is about to read what this waiting job would have to. It will then leave that in the tree.
  bool waits_for(Slot& leader);
  /// Takes what the tree has of the prompt, and memory for the rest.
  void start();
  /// Gives the memory back. After the next `start` the answer so far is stepped through again, to the same bits.
  void suspend();

  /// Reads a chunk of up to `most` tokens, a multiple of the page. Returns their number.
  int read(int most);
  /// A decoding job's part of a round, and what is left to do after it.
  drafting::Stream stream();
  void finish_round(const drafting::Stream& stream);

  void end(Stop stop, std::string error = {});
  /// Calls the job's `on_end`.
  void report_end() const;

 private:
  int prompt_size() const { return static_cast<int>(job_.prompt.size()); }
  int position() const { return sequence_ ? sequence_->size() : 0; }
  int generated() const { return static_cast<int>(outcome().tokens.size()); }
  Sequence& sequence();
  std::span<float> evaluate(int first, int end);
  void take(LogitRow logits);
  void report_progress() const;
  void release();

  JobId id_;
  Job job_;
  Engine& engine_;
  cache::PrefixTree& tree_;
  cache::Path path_;
  cache::Checkpoints checkpoints_;
  Generation generation_;
  std::optional<Sequence> sequence_;
  Stopwatch age_;
};

}  // namespace moraine::engine
