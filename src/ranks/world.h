#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>

#include "ranks/peer.h"
#include "ranks/transport.h"

namespace moraine::ranks {

/// Whether mpirun has started this process as one of several.
bool is_one_of_several();

/// The processes that mpirun has started. Rank 0 runs the command, and the others are its workers.
class World {
 public:
  /// Loads the MPI module and meets the other ranks. A process can do so only once. On rank 0 it throws `Error` if a
  /// worker runs another program than this, whose version is `build`.
  explicit World(std::string_view build);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  /// On rank 0 it tells the workers to quit.
  ~World();

  int rank() const { return transport_->rank(); }
  std::string host() const { return transport_->host(rank()); }
  /// On rank 0 the workers, from rank 1 on. On a worker, rank 0.
  std::deque<Peer>& peers() { return peers_; }
  /// Whether all ranks run one build. A worker has nothing to do otherwise.
  bool agrees() const { return agrees_; }

 private:
  std::unique_ptr<Transport> transport_;
  std::deque<Peer> peers_;
  bool agrees_ = false;
};

}  // namespace moraine::ranks
