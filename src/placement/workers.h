#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "experts/store.h"
#include "placement/planning.h"
#include "placement/remote_stage.h"
#include "placement/usage.h"

namespace moraine::placement {

/// The other ranks' parts of a placement. In a single process there are none.
class Workers {
 public:
  /// They start to load, and do so while this rank loads its own part.
  Workers(const Settings& settings, const Planned& planned);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  /// Throws `Error` if one has failed.
  void await_loading();

  /// In the order of their layers, which precede this rank's.
  std::deque<RemoteStage>& stages() { return stages_; }
  const std::deque<RemoteStage>& stages() const { return stages_; }

  // None of these during a pass.
  experts::Survey survey() const;
  experts::Counters take_counters(uint64_t rows) const;
  Usage usage(int rank) const;
  /// Both throw `Error` with the worker's name.
  void check_gpus() const;
  void check_files() const;

 private:
  ranks::World* world_;
  std::vector<ranks::Peer*> used_;
  std::deque<RemoteStage> stages_;
};

}  // namespace moraine::placement
