#pragma once

#include <cstdint>
#include <string>

#include "placement/absent_device.h"
#include "plan/stage_plan.h"
#include "ranks/commands.h"
#include "ranks/peer.h"

namespace moraine::placement {

/// Rank 0's view of a worker's stage: the memory for its sequences, at addresses that are valid only on the worker.
class RemoteStage final : public AbsentDevice {
 public:
  /// `index` counts among the worker's `count` stages.
  RemoteStage(ranks::Peer& peer, const plan::StagePlan& plan, int index, int count, bool keeps_copies)
      : peer_(peer), plan_(plan), index_(index), count_(count), keeps_copies_(keeps_copies) {}

  /// Takes this stage's part of the worker's reply to `kLoad`.
  void note_loaded(ranks::Message& reply);

  ranks::Peer& peer() const { return peer_; }
  const plan::StagePlan& plan() const { return plan_; }
  /// Rows cross the network only before a worker's first stage and after its last.
  bool is_first() const { return index_ == 0; }
  bool is_last() const { return index_ + 1 == count_; }
  template <class... Values>
  ranks::Message command(ranks::Command kind, const Values&... values) const {
    return ranks::Message::of(kind, index_, values...);
  }

  // As in `Stage`.
  const std::string& assignment() const { return assignment_; }
  uint64_t room_for_state() const { return room_for_state_; }
  compute::Buffer allocate_state(size_t bytes, bool is_page);

  void upload(void* to, const void* from, size_t bytes) override;
  void download(void* to, const void* from, size_t bytes) override;
  void zero(void* memory, size_t bytes) override;

  /// Whether the prefix cache should `keep` state on the worker instead of downloading it.
  bool keeps_copies() const { return keeps_copies_; }
  /// Copies state to the worker's RAM.
  compute::Buffer keep(const std::byte* state, size_t bytes);
  void restore(std::byte* state, const std::byte* copy, size_t bytes);

 private:
  compute::Buffer own(ranks::Message reply);

  ranks::Peer& peer_;
  plan::StagePlan plan_;
  int index_;
  int count_;
  bool keeps_copies_;
  std::string assignment_;
  uint64_t room_for_state_ = 0;
};

}  // namespace moraine::placement
