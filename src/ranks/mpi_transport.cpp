// The only file that calls MPI.
#include <mpi.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <vector>

#include "ranks/transport.h"

namespace moraine::ranks {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kDataTag = 0;
constexpr int kHeartbeatTag = 1;
/// Long transfers go in pieces, so that polling stays frequent and heartbeats get through.
constexpr size_t kPieceBytes = size_t{4} << 20;
constexpr auto kHeartbeat = 500ms;
/// Silence is counted in this rank's own heartbeats, so that a run can be suspended as a whole.
constexpr int kMostSilentBeats = 16;

/// Unless told otherwise, mpirun binds each rank to one core or socket. A rank needs all that its launcher may use.
void undo_default_binding() {
  for (const char* policy : {"OMPI_MCA_hwloc_base_binding_policy", "PRTE_MCA_hwloc_default_binding_policy"}) {
    if (std::getenv(policy) != nullptr) return;
  }
  cpu_set_t launchers;
  if (std::getenv("OMPI_MCA_orte_bound_at_launch") == nullptr && std::getenv("PRTE_LAUNCHED") == nullptr) return;
  if (sched_getaffinity(getppid(), sizeof(launchers), &launchers) == 0)
    sched_setaffinity(0, sizeof(launchers), &launchers);
}

class MpiTransport final : public Transport {
 public:
  MpiTransport() {
    std::signal(SIGPIPE, SIG_IGN);  // Or a write to a rank that has died would end this one, and take the blame.
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    undo_default_binding();
    int size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    Host own{};
    gethostname(own.data(), own.size() - 1);
    hosts_.resize(size);
    MPI_Allgather(own.data(), sizeof(Host), MPI_CHAR, hosts_.data(), sizeof(Host), MPI_CHAR, MPI_COMM_WORLD);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    watcher_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
  }

  ~MpiTransport() override {
    watcher_ = {};
    MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(hosts_.size()); }
  std::string host(int rank) const override { return hosts_[rank].data(); }

  void send(int rank, std::span<const std::byte> bytes) override { transfer(MPI_Isend, rank, bytes); }
  void receive(int rank, std::span<std::byte> bytes) override { transfer(MPI_Irecv, rank, bytes); }

 private:
  using Host = std::array<char, 256>;

  [[noreturn]] void lose(int rank) const {
    std::fprintf(stderr, "error: Rank %d (%s) has stopped answering. Check that PC and the network, and start again.\n",
                 rank, hosts_[rank].data());
    std::_Exit(1);
  }

  /// Makes an MPI call that concerns `rank`.
  template <class Function, class... Args>
  void call(int rank, Function function, Args... args) {
    const std::scoped_lock lock(mutex_);
    if (function(args...) != MPI_SUCCESS) lose(rank);
  }

  template <class Start, class Byte>
  void transfer(Start start, int rank, std::span<Byte> bytes) {
    for (size_t done = 0; done < bytes.size(); done += kPieceBytes) {
      MPI_Request request = MPI_REQUEST_NULL;
      call(rank, start, bytes.data() + done, static_cast<int>(std::min(kPieceBytes, bytes.size() - done)), MPI_BYTE,
           rank, kDataTag, MPI_COMM_WORLD, &request);
      await(rank, request);
    }
  }

  /// MPI_Wait would spin. Sleeping for a hundredth of the time waited so far costs a step at most that share.
  /// Yielding instead would lose a whole time slice on a busy core.
  void await(int rank, MPI_Request& request) {
    const Clock::time_point start = Clock::now();
    for (int is_done = 0;;) {
      call(rank, MPI_Test, &request, &is_done, MPI_STATUS_IGNORE);
      if (is_done != 0) return;
      std::this_thread::sleep_for(std::clamp<Clock::duration>((Clock::now() - start) / 100, 1us, 10ms));
    }
  }

  /// mpirun notices a process that dies, but not a PC that hangs or loses its cable.
  void watch(const std::stop_token& stop) {
    std::vector<int> silent_beats(rank_ == 0 ? size() : 1);
    std::mutex sleep_mutex;
    std::condition_variable_any sleep;
    std::unique_lock lock(sleep_mutex);
    while (!stop.stop_requested()) {
      for (int rank = 0; rank < std::ssize(silent_beats); ++rank) {
        if (rank == rank_) continue;
        silent_beats[rank] = exchange_heartbeats(rank) ? 0 : silent_beats[rank] + 1;
        if (silent_beats[rank] > kMostSilentBeats) lose(rank);
      }
      sleep.wait_for(lock, stop, kHeartbeat, [] { return false; });
    }
  }

  /// Whether any has arrived.
  bool exchange_heartbeats(int rank) {
    MPI_Request request = MPI_REQUEST_NULL;
    call(rank, MPI_Isend, nullptr, 0, MPI_BYTE, rank, kHeartbeatTag, MPI_COMM_WORLD, &request);
    call(rank, MPI_Request_free, &request);
    for (bool has_heard = false;; has_heard = true) {
      int is_waiting = 0;
      call(rank, MPI_Iprobe, rank, kHeartbeatTag, MPI_COMM_WORLD, &is_waiting, MPI_STATUS_IGNORE);
      if (is_waiting == 0) return has_heard;
      call(rank, MPI_Recv, nullptr, 0, MPI_BYTE, rank, kHeartbeatTag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }

  int rank_ = 0;
  std::vector<Host> hosts_;
  std::mutex mutex_;
  std::jthread watcher_;
};

}  // namespace
}  // namespace moraine::ranks

extern "C" __attribute__((visibility("default"))) moraine::ranks::Transport* moraine_open_transport_1() {
  return new moraine::ranks::MpiTransport;
}
