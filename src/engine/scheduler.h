#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/pacer.h"
#include "engine/scheduler_settings.h"
#include "engine/slot.h"
#include "engine/speedometer.h"

namespace moraine::engine {

/// The one generation loop: continuous batching over a prefix cache. Turn by turn it decides which jobs start, whose
/// prompt is prefilled, which jobs decode and which give up their memory.
///
/// It works on the thread that calls it, and so do its jobs' callbacks, so a lone client pays for no hand-off between
/// threads. `AsyncScheduler` gives it a thread of its own, for the server's many clients.
class Scheduler {
 public:
  using Slots = std::vector<std::unique_ptr<Slot>>;

  /// `engine` must outlive it. A cache on disk needs a `root` that identifies the model: see `cache::root_key`.
  Scheduler(Engine& engine, const SchedulerSettings& settings, const cache::Key& root = {});

  /// Runs a job to its end, beside any that were submitted before. Throws whatever failed it.
  Outcome run(Job job);
  /// Throws `Error` for a job that cannot run, as `check` does.
  void submit(Job job, std::optional<HeadStart> head_start = {}) {
    add(new_slot(std::move(job), std::move(head_start)));
  }
  /// Takes turns until every job has ended and its `on_end` has been called.
  void drain();
  /// A job's callbacks may call these two. The job ends at the next `admit`.
  void cancel(JobId job);
  void cancel_all();

  /// It leaves out what only an `AsyncScheduler` knows: the queue, refusals, faults and the selected experts.
  SchedulerStatus status() const;

  // The parts of `submit` and `drain`, for a caller that has a loop of its own.

  /// Any thread may call this one. `on_mask` is called, on another thread, whenever the job's next mask is ready.
  std::unique_ptr<Slot> new_slot(Job job, std::optional<HeadStart> head_start = {}, std::function<void()> on_mask = {});
  void add(std::unique_ptr<Slot> slot) { slots_.push_back(std::move(slot)); }
  void fail_all(const std::string& cause);
  /// Ends the cancelled jobs, and starts waiting ones, oldest first, while there are slots. A job that finds no memory
  /// is overtaken for as long as older jobs run, and then gets the memory of the newer ones.
  void admit();
  /// Prefills at most one chunk, and gives every decoding job a round. False if all jobs were waiting.
  bool take_turn();
  /// The caller must call `report_end` on each.
  Slots take_ended();
  bool is_idle() const { return slots_.empty(); }
  cache::PrefixStore& cache() { return store_; }

 private:
  std::vector<Slot*> those(bool (Slot::*holds)() const) const;
  bool try_start(Slot& slot);
  void clear_way_for(Slot& slot);
  void suspend_newest();
  void tend_downloads();
  void prefill();
  int prefill_together(std::span<Slot* const> slots);
  void decode();
  void decode_batch(std::span<Slot* const> batch, bool may_draft);
  void make_room(const std::string& cause, bool for_chunk);

  Engine& engine_;
  cache::Budget budget_;
  cache::PrefixStore store_;
  cache::PrefixTree tree_;
  int most_running_;
  Pacer pacer_;
  double grace_seconds_;
  bool can_download_aside_;
  std::atomic<JobId> latest_id_ = 0;
  Slots slots_;              ///< In the order of their arrival.
  std::set<JobId> blocked_;  ///< Jobs that found no memory. They try again once another has ended.
  JobId first_in_line_ = 0;  ///< The latest job that was blocked with no older one before it.
  Stopwatch since_first_;
  MaskWait mask_wait_;
  double step_seconds_ = 0;  ///< Of the latest round.
  SchedulerCounters counters_;
  Speedometer prefill_speed_;
  Speedometer decode_speed_;
};

}  // namespace moraine::engine
