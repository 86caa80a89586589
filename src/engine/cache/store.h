#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "engine/cache/budget.h"
#include "engine/cache/disk_writer.h"
#include "engine/cache/downloader.h"
#include "engine/scheduler_status.h"
#include "engine/sharded_buffer.h"

namespace moraine::engine::cache {

/// What becomes of a sequence's memory after the cache has been asked to copy it.
enum class Source {
  kFinal,  ///< Nothing writes to it again, so the copy can be made on another thread.
  /// The next pass writes to it, so it is copied at once. A second copy in VRAM would push out as many bytes of cached
  /// experts, which would cross PCIe instead.
  kLive,
};

/// The prefix cache's KV pages and checkpoints, which never change, by key: on the device, in RAM and on disk. What was
/// used least recently moves down a tier when a budget is exceeded, and is forgotten below the last. In RAM, superseded
/// checkpoints and copies of what the device has too are dispensable, and mostly go first.
class PrefixStore {
 public:
  /// An empty `folder` keeps nothing on disk.
  PrefixStore(Allocator devices, const Budget& budget, const std::filesystem::path& folder);
  PrefixStore(const PrefixStore&) = delete;
  PrefixStore& operator=(const PrefixStore&) = delete;

  /// Device memory within the budget, for which idle entries make way. It must not outlive the store. Throws
  /// `compute::DeviceFull`.
  ShardedBufferPtr allocate(const Sizes& sizes);
  /// Whether `allocate` could give so many bytes, less those of the `shared` entries that someone holds already.
  bool has_room(uint64_t bytes, std::span<const Key> shared) const;

  bool has(const Key& key) const { return entries_.contains(key); }
  /// The keys of the entries that begin with these bytes.
  std::vector<Key> keys_with(std::span<const uint8_t> prefix) const;
  /// `memory` comes from `allocate`. The entry stays on the device while anyone else holds it.
  void put_on_device(const Key& key, ShardedBufferPtr memory);
  void put_in_ram(const Key& key, const ShardedBufferPtr& memory, Source source, bool can_be_superseded = false);
  /// Makes the entry dispensable, if there is one and it can be superseded.
  void supersede(const Key& key);
  /// These two give null for what is unknown or turns out to be damaged.
  ShardedBufferPtr get_on_device(const Key& key, const Sizes& sizes);
  compute::Buffer get_in_ram(const Key& key, size_t bytes);
  /// Makes the entry, if there is one, the most recently used.
  void touch(const Key& key);

  /// Restores the budgets, which putting and releasing may exceed. `longest` is for `Budget::idle_beside`.
  void trim(uint64_t longest = 0);
  /// Moves all that nobody holds off the device. False if there was nothing.
  bool spill_idle() { return free_device(UINT64_MAX) > 0; }
  /// Moves one idle entry that keeps an expert cache from growing into a gap. False if there was none.
  bool compact_one();

  /// Whether copies to RAM that nothing waits for are left to a `Downloader`. At first they are not.
  void set_downloads_aside(bool is_on) { downloads_aside_ = is_on; }
  /// Frees the device memory that those have finished with.
  void collect_downloads() { downloader_.release(0); }
  void finish_downloads() { downloader_.release(UINT64_MAX); }

  bool has_unsaved() const { return !unsaved_.empty(); }
  /// Has the disk brought up to date with one entry, the most recently used first.
  void save_one();
  /// Waits for the disk, which is written on another thread. The destructor does so too.
  void flush();

  CacheStatus status() const { return {allocated_, ram_bytes_, disk_bytes_}; }

 private:
  struct Entry {
    Key key{};
    size_t bytes = 0;
    UseTime used = 0;
    ShardedBufferPtr device;
    RamCopy ram;
    bool can_be_superseded = false;
    bool is_superseded = false;

    bool is_idle() const { return device.use_count() == 1; }
  };
  /// The least recently used first.
  using Tier = std::map<UseTime, Entry*>;

  Entry& add(const Key& key, size_t bytes);
  Entry* find(const Key& key, size_t bytes);
  void touch(Entry& entry);
  RamCopy download(const ShardedBufferPtr& memory, bool is_aside);
  void keep_in_ram(Entry& entry, RamCopy copy);
  void drop_from_ram(Entry& entry);
  /// Decides anew whether the entry is dispensable. Call it after any change to where it is or whether it is
  /// superseded.
  void review(Entry& entry);
  compute::Buffer fetch(Entry& entry);
  uint64_t idle_bytes() const;

  /// Frees at least `bytes` of the device if so much is idle or being downloaded. Returns how much it freed.
  uint64_t free_device(uint64_t bytes);
  /// Likewise for idle entries alone. If their copies are made aside, the memory comes free only later.
  uint64_t spill(uint64_t bytes, bool is_aside);
  void trim_ram();
  void forget_failed_writes();
  void save(Entry& entry);
  /// Forgets the entry if that was its last copy.
  void drop_from_disk(Entry& entry);
  void forget_if_nowhere(Entry& entry);

  Allocator devices_;
  Budget budget_;
  std::optional<DiskWriter> disk_;
  uint64_t allocated_ = 0;
  uint64_t ram_bytes_ = 0;
  uint64_t dispensable_bytes_ = 0;
  uint64_t disk_bytes_ = 0;
  UseTime latest_ = INT64_MIN;
  std::map<Key, Entry> entries_;
  Tier on_device_;
  Tier in_ram_;
  Tier dispensable_;  ///< A part of `in_ram_`.
  Tier on_disk_;
  Tier unsaved_;  ///< Entries that the disk lacks, or whose latest use it lacks.
  bool downloads_aside_ = false;
  Downloader downloader_;
};

}  // namespace moraine::engine::cache
