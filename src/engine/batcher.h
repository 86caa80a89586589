#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/pacer.h"
#include "engine/slot.h"
#include "engine/speedometer.h"

namespace moraine::engine {

/// Decides, turn by turn, which jobs start, whose prompt is read and who gives way. It knows no threads.
class Batcher {
 public:
  using Slots = std::vector<std::unique_ptr<Slot>>;

  Batcher(Engine& engine, cache::Store& store, const SchedulerSettings& settings);

  void add(std::unique_ptr<Slot> slot) { slots_.push_back(std::move(slot)); }
  void cancel(JobId job);
  void cancel_all();
  bool is_idle() const { return slots_.empty(); }

  /// Starts waiting jobs, oldest first, while there are slots and memory.
  void admit();
  /// Reads at most one chunk, and gives every decoding job a round.
  void take_turn();
  Slots take_ended();
  /// Brings the count of picks up to date. That visits every expert, so it is not done for each step.
  void count_picks() { counters_.picks += engine_.evaluator().take_counters(); }
  /// It knows nothing of the queue's length and refusals.
  SchedulerStatus status() const;

 private:
  std::vector<Slot*> those(bool (Slot::*holds)() const) const;
  void read();
  void step(std::span<Slot* const> batch, bool is_all);
  void make_room(const std::string& cause, bool for_chunk);

  Engine& engine_;
  cache::Store& store_;
  int most_running_;
  Pacer pacer_;
  Slots slots_;           ///< In the order of their arrival.
  bool is_full_ = false;  ///< Then no job starts until one has ended.
  SchedulerCounters counters_;
  Speedometer prompt_speed_;
  Speedometer decode_speed_;
};

}  // namespace moraine::engine
