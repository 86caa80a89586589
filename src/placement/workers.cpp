#include "placement/workers.h"

#include "placement/wire.h"
#include "ranks/world.h"

namespace moraine::placement {

using ranks::Command;
using ranks::Message;

Workers::Workers(const Settings& settings, const Planned& planned) : world_(settings.world) {
  for (size_t rank = 1; rank < planned.shares.size(); ++rank) {
    const std::vector<plan::StagePlan>& stages = planned.shares[rank].plan.stages;
    ranks::Peer& peer = world_->peers()[rank - 1];
    if (stages.empty()) {
      peer.call(Message::of(Command::kUnload));
      continue;
    }
    used_.push_back(&peer);
    peer.start_call(Message::of(Command::kLoad, stages, planned.plan.context, planned.plan.window));
    const int count = static_cast<int>(stages.size());
    for (int index = 0; index < count; ++index)
      stages_.emplace_back(peer, stages[index], index, count, !settings.saves_state);
  }
}

Workers::~Workers() {
  for (ranks::Peer* peer : used_) peer->call(Message::of(Command::kUnload));
}

void Workers::await_loading() {
  Message reply;
  for (RemoteStage& stage : stages_) {
    if (stage.is_first()) reply = stage.peer().finish_call();
    stage.note_loaded(reply);
  }
}

experts::Survey Workers::survey() const {
  experts::Survey all;
  for (ranks::Peer* peer : used_) {
    const auto part = peer->call(Message::of(Command::kSurvey)).take<experts::Survey>();
    all.layers.insert(all.layers.end(), part.layers.begin(), part.layers.end());
    all.vram_bytes += part.vram_bytes;
    all.ram_bytes += part.ram_bytes;
    all.disk_bytes += part.disk_bytes;
  }
  return all;
}

experts::Counters Workers::take_counters(uint64_t rows) const {
  experts::Counters all;
  for (ranks::Peer* peer : used_) all += peer->call(Message::of(Command::kCounters, rows)).take<experts::Counters>();
  return all;
}

Usage Workers::usage(int rank) const {
  return world_->peers()[rank - 1].call(Message::of(Command::kUsage)).take<Usage>();
}

void Workers::check_gpus() const {
  for (ranks::Peer* peer : used_) peer->call(Message::of(Command::kCheckGpus));
}

void Workers::check_files() const {
  for (ranks::Peer* peer : used_) peer->call(Message::of(Command::kCheckFiles));
}

}  // namespace moraine::placement
