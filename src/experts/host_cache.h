#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "base/progress.h"
#include "compute/cpu/cpu.h"
#include "compute/gpu.h"
#include "experts/cache.h"
#include "experts/lookahead.h"
#include "experts/survey.h"
#include "platform/disk_queue.h"

namespace moraine::experts {

/// The experts in RAM: all of them if there is room, or else a cache of the file. The memory is anonymous, which the
/// CPU reads at twice the rate of a mapped file, and is taken piece by piece as it fills.
class HostCache {
 public:
  /// `bytes` is at least `Cache::least_bytes`. With `gpu`, as much of the memory is pinned as its driver and
  /// `pin_limit` allow.
  HostCache(std::vector<Layer> layers, size_t bytes, platform::DiskQueue& disk, compute::Gpu* gpu,
            uint64_t pin_limit = UINT64_MAX);
  HostCache(const HostCache&) = delete;
  HostCache& operator=(const HostCache&) = delete;
  ~HostCache();

  const std::vector<Layer>& layers() const { return layers_; }
  const Cache& cache() const { return cache_; }
  bool has_room_for_all() const { return cache_.bytes() == total_bytes(layers_); }

  /// Takes over the use counts of an earlier run, one for each expert of each layer.
  void recall(std::span<const float> uses);
  std::vector<float> uses() const;
  /// The experts that have been used, the hottest first.
  std::vector<ExpertId> hottest() const;
  /// Reads every expert if there is room for all. Otherwise it queues the hottest, to be read while the disk is idle.
  void fill(compute::Cpu& cpu, const Progress& progress);
  /// Pins what `fill` has read, if that was everything. Other pieces are pinned as they are first used.
  void pin_filled();
  /// Gives RAM back, or takes it again. Not during a pass.
  void resize(size_t bytes);

  /// Starts to read those of `guesses` that no memory holds, while the disk would idle. The next `begin` judges them.
  /// A step's come row by row, and only the ranks that are mostly right are read.
  void read_ahead(int layer, std::span<const int> guesses, bool is_prompt,
                  const std::function<bool(int expert)>& is_in_vram = {});
  /// The experts that a prompt is likely to select, the hottest first: all of the layer's if it is long, or else none.
  std::vector<int> guess_for_prompt(int layer, int rows) const;
  /// Takes a layer in hand. It releases what was held, and drops the wrong guesses.
  void begin(int layer, const Demand& demand);

  /// Whether the expert is known to be in RAM.
  bool is_ready(int layer, int expert) const;
  /// Whether `weights` would not have to wait. If the expert has a slot, it is held there until `release`.
  bool hold(int layer, int expert);
  /// Like `hold`, but false for an expert that has only just been read on a guess.
  bool hold_hit(int layer, int expert);
  /// Holds those of `uses` that have a slot, and starts to read as many of the others as it has slots for. It moves
  /// both kinds to the front of `uses`, and returns their number. Until the next `release`, reads displace only a small
  /// share of the cache, so a prompt's experts stream through those slots and leave the others alone.
  size_t request(int layer, std::span<Use> uses);
  /// The weights of an expert that is held, once they have been read. Throws `Error` if it cannot be read. It may pin
  /// memory, so no kernel may be spinning unless the host cache has room for all.
  std::byte* weights(int layer, int expert);
  /// Whether kernels can read what `weights` has returned.
  bool is_pinned(int layer, int expert) const;
  void release();
  /// Frees the slot of an expert that VRAM keeps.
  void drop(int layer, int expert);
  /// Whether it lacks the expert, and has a colder one to give up for it.
  bool would_take_back(ExpertId id);
  /// If so, holds a slot for an expert that VRAM gives up, and returns the memory that the caller must fill before
  /// `release`. Otherwise null.
  std::byte* take_back(ExpertId id);
  void set_spare(ExpertId id, bool is_spare) { cache_.set_spare(id, is_spare); }

  void note(int layer, const Demand& demand, int rows, bool is_prompt) { cache_.note(layer, demand, rows, is_prompt); }
  /// What `request` and `read_ahead` have read since the last call.
  uint64_t take_bytes_read() { return std::exchange(bytes_read_, 0); }
  /// Adds every layer, with the experts that the caches of GPUs have too.
  void add_to(Survey& survey, std::span<const Cache* const> vram = {}) const;

 private:
  /// Consecutive slots in one allocation.
  struct Piece {
    size_t offset;
    size_t bytes = 0;
    compute::Buffer memory{};
    compute::Buffer pin{};  ///< Null unless it is pinned.
  };
  struct Slot {
    int piece;
    platform::DiskQueue::Ticket reading{};
  };

  std::byte* address(int slot);
  void pin(Piece& piece);
  bool read_for_pass(int layer, int expert, platform::DiskQueue::Urgency urgency);
  bool start_reading(int layer, int expert, platform::DiskQueue::Urgency urgency);
  void finish_reading(int slot);
  void cancel_reading(int slot);

  std::vector<Layer> layers_;
  platform::DiskQueue& disk_;
  compute::Gpu* gpu_;  ///< Null if no more is to be pinned.
  uint64_t pin_limit_;
  Cache cache_;
  std::vector<Piece> pieces_;
  std::vector<Slot> slots_;
  std::vector<ExpertId> guesses_;  ///< That `read_ahead` has started. `begin` leaves the right ones.
  GuessRecord record_;
  int displaced_ = 0;  ///< By reads since the last `release`.
  uint64_t bytes_read_ = 0;
};

}  // namespace moraine::experts
