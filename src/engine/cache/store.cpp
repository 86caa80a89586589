#include "engine/cache/store.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/saturating.h"
#include "base/units.h"
#include "compute/device_full.h"

namespace moraine::engine::cache {

using compute::Buffer;

PrefixStore::PrefixStore(Allocator devices, const Budget& budget, const std::filesystem::path& folder)
    : devices_(std::move(devices)), budget_(budget) {
  if (folder.empty()) return;
  for (const Folder::File& file : disk_.emplace(folder).list()) {
    latest_ = std::max(latest_ + 1, file.used);
    on_disk_[latest_] = &(entries_[file.key] = {file.key, file.bytes, latest_});
    disk_bytes_ += Folder::kHeaderBytes + file.bytes;
  }
  while (disk_bytes_ > budget_.disk) drop_from_disk(*on_disk_.begin()->second);
}

ShardedBufferPtr PrefixStore::allocate(const Sizes& sizes) {
  const size_t bytes = sum_of(sizes);
  while (allocated_ + bytes > budget_.device) {
    if (free_device(allocated_ + bytes - budget_.device) == 0)
      fail<compute::DeviceFull>("The {} for sequences are full. Lower --ctx.", format_size(budget_.device));
  }
  ShardedBufferPtr memory;
  while (!memory) {
    try {
      memory = devices_(sizes);
    } catch (const compute::DeviceFull&) {  // The budget knows nothing of gaps and of scratch memory.
      if (free_device(bytes) == 0) throw;
    }
  }
  allocated_ += bytes;
  return {memory.get(), [this, memory, bytes](const ShardedBuffer*) { allocated_ -= bytes; }};
}

bool PrefixStore::has_room(uint64_t bytes, std::span<const Key> shared) const {
  uint64_t room = budget_.device - allocated_ + idle_bytes() + downloader_.held_bytes();
  for (const Key& key : shared) {
    const auto found = entries_.find(key);
    if (found != entries_.end() && found->second.device.use_count() > 1) room += found->second.bytes;
  }
  return bytes <= room;
}

std::vector<Key> PrefixStore::keys_with(std::span<const uint8_t> prefix) const {
  Key lowest{};
  std::ranges::copy(prefix, lowest.begin());
  std::vector<Key> keys;
  for (auto next = entries_.lower_bound(lowest);
       next != entries_.end() && std::ranges::equal(std::span(next->first).first(prefix.size()), prefix); ++next)
    keys.push_back(next->first);
  return keys;
}

void PrefixStore::put_on_device(const Key& key, ShardedBufferPtr memory) {
  Entry& entry = add(key, memory->bytes());
  entry.device = std::move(memory);
  on_device_[entry.used] = &entry;
  review(entry);
}

void PrefixStore::put_in_ram(const Key& key, const ShardedBufferPtr& memory, Source source, bool can_be_superseded) {
  RamCopy copy = download(memory, downloads_aside_ && source == Source::kFinal);
  Entry& entry = add(key, memory->bytes());
  entry.can_be_superseded = can_be_superseded;
  entry.is_superseded = false;
  keep_in_ram(entry, std::move(copy));
}

void PrefixStore::supersede(const Key& key) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return;
  found->second.is_superseded = found->second.can_be_superseded;
  review(found->second);
}

ShardedBufferPtr PrefixStore::get_on_device(const Key& key, const Sizes& sizes) {
  const size_t bytes = sum_of(sizes);
  if (const Entry* entry = find(key, bytes); entry != nullptr && entry->device) return entry->device;
  const Buffer source = get_in_ram(key, bytes);
  if (!source) return nullptr;
  ShardedBufferPtr memory = allocate(sizes);
  memory->upload(source.get());
  put_on_device(key, memory);
  return memory;
}

Buffer PrefixStore::get_in_ram(const Key& key, size_t bytes) {
  Entry* const entry = find(key, bytes);
  if (entry == nullptr) return nullptr;
  Buffer memory = fetch(*entry);
  if (!memory) drop_from_disk(*entry);
  return memory;
}

void PrefixStore::touch(const Key& key) {
  if (const auto found = entries_.find(key); found != entries_.end()) touch(found->second);
}

uint64_t PrefixStore::idle_bytes() const {
  uint64_t idle = 0;
  for (const auto& [used, entry] : on_device_) idle += entry->is_idle() ? entry->bytes : 0;
  return idle;
}

void PrefixStore::trim(uint64_t longest) {
  forget_failed_writes();
  const uint64_t idle = idle_bytes();
  if (const uint64_t limit = budget_.idle_beside(longest); idle > limit) spill(idle - limit, downloads_aside_);
  trim_ram();
}

bool PrefixStore::compact_one() {
  for (const auto& [used, entry] : on_device_) {
    if (!entry->is_idle() || !entry->device->is_stranded()) continue;
    Sizes sizes;
    for (const ShardedBuffer::Shard& shard : entry->device->shards) sizes.push_back(shard.bytes);
    const Buffer copy = fetch(*entry);
    if (!copy) return false;
    // The old memory goes first, so that the new is never lower on any stage, and there is room for it.
    Entry& moved = *entry;
    moved.device.reset();
    on_device_.erase(moved.used);
    try {
      const ShardedBufferPtr memory = allocate(sizes);
      memory->upload(copy.get());
      moved.device = memory;
      on_device_[moved.used] = &moved;
      return true;
    } catch (const Error& error) {
      log::debug("{}", error.what());
      review(moved);
      forget_if_nowhere(moved);
      return false;
    }
  }
  return false;
}

void PrefixStore::save_one() {
  save(*unsaved_.rbegin()->second);
  forget_failed_writes();
}

void PrefixStore::flush() {
  if (disk_) disk_->flush();
  forget_failed_writes();
}

/// An entry counts as on disk from the moment that its write is queued.
void PrefixStore::forget_failed_writes() {
  if (!disk_) return;
  for (const Key& key : disk_->take_failed()) {
    if (const auto found = entries_.find(key); found != entries_.end()) drop_from_disk(found->second);
  }
}

PrefixStore::Entry& PrefixStore::add(const Key& key, size_t bytes) {
  Entry* entry = find(key, bytes);
  if (entry == nullptr) entry = &(entries_[key] = {key, bytes, ++latest_});
  touch(*entry);
  return *entry;
}

PrefixStore::Entry* PrefixStore::find(const Key& key, size_t bytes) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return nullptr;
  if (found->second.bytes == bytes) return &found->second;
  drop_from_disk(found->second);  // Only a damaged file has the wrong size.
  return nullptr;
}

void PrefixStore::touch(Entry& entry) {
  latest_ = std::max(latest_ + 100, Folder::now());  // NTFS tells no closer times apart.
  const UseTime before = std::exchange(entry.used, latest_);
  for (Tier* tier : {&on_device_, &in_ram_, &dispensable_, &on_disk_}) {
    if (tier->erase(before) > 0) (*tier)[entry.used] = &entry;
  }
  unsaved_.erase(before);
  if (disk_) unsaved_[entry.used] = &entry;
}

RamCopy PrefixStore::download(const ShardedBufferPtr& memory, bool is_aside) {
  return is_aside ? downloader_.start(memory) : RamCopy{memory->download()};
}

void PrefixStore::keep_in_ram(Entry& entry, RamCopy copy) {
  if (!entry.ram.memory) ram_bytes_ += entry.bytes;
  entry.ram = std::move(copy);
  in_ram_[entry.used] = &entry;
  review(entry);
}

void PrefixStore::drop_from_ram(Entry& entry) {
  if (in_ram_.erase(entry.used) > 0) ram_bytes_ -= entry.bytes;
  entry.ram = {};
  review(entry);
}

void PrefixStore::review(Entry& entry) {
  if (dispensable_.erase(entry.used) > 0) dispensable_bytes_ -= entry.bytes;
  if (!entry.ram.memory || (!entry.device && !entry.is_superseded)) return;
  dispensable_[entry.used] = &entry;
  dispensable_bytes_ += entry.bytes;
}

/// The entry's bytes in host memory, from wherever that is quickest. Null if it cannot be had.
Buffer PrefixStore::fetch(Entry& entry) {
  try {
    if (entry.ram.arrival.valid()) entry.ram.arrival.get();
    if (entry.ram.memory) return entry.ram.memory;
    if (entry.device) return entry.device->download();
    return disk_ ? disk_->read(entry.key, entry.bytes) : nullptr;
  } catch (const Error& error) {
    log::debug("{}", error.what());
    drop_from_ram(entry);
    return nullptr;
  }
}

uint64_t PrefixStore::free_device(uint64_t bytes) {
  const uint64_t released = downloader_.release(bytes);
  return released + spill(less(bytes, released), false);
}

uint64_t PrefixStore::spill(uint64_t bytes, bool is_aside) {
  uint64_t freed = 0;
  for (auto next = on_device_.begin(); next != on_device_.end() && freed < bytes;) {
    Entry& entry = *(next++)->second;
    if (!entry.is_idle()) continue;
    try {
      if (!entry.ram.memory) keep_in_ram(entry, download(entry.device, is_aside));
    } catch (const Error& error) {
      log::debug("{}", error.what());
    }
    freed += entry.bytes;
    entry.device.reset();
    on_device_.erase(entry.used);
    review(entry);
    forget_if_nowhere(entry);
    trim_ram();
  }
  return freed;
}

void PrefixStore::trim_ram() {
  while (ram_bytes_ > budget_.ram) {
    Entry& entry = *(dispensable_bytes_ > budget_.ram / kDispensableDivisor ? dispensable_ : in_ram_).begin()->second;
    if (!entry.device) save(entry);
    drop_from_ram(entry);
    forget_if_nowhere(entry);
  }
}

void PrefixStore::save(Entry& entry) {
  unsaved_.erase(entry.used);
  if (!disk_) return;
  DiskWriter& disk = *disk_;
  if (on_disk_.contains(entry.used)) return disk.set_used(entry.key, entry.used);

  const uint64_t size = Folder::kHeaderBytes + entry.bytes;
  if (size > budget_.disk) return;
  while (disk_bytes_ + size > budget_.disk) {
    if (on_disk_.begin()->first > entry.used) return;
    drop_from_disk(*on_disk_.begin()->second);
  }
  Buffer content = fetch(entry);
  if (!content) return;
  disk.write(entry.key, std::move(content), entry.bytes, entry.used);
  on_disk_[entry.used] = &entry;
  disk_bytes_ += size;
}

void PrefixStore::drop_from_disk(Entry& entry) {
  if (disk_ && on_disk_.erase(entry.used) > 0) {
    disk_->remove(entry.key);
    disk_bytes_ -= Folder::kHeaderBytes + entry.bytes;
  }
  forget_if_nowhere(entry);
}

void PrefixStore::forget_if_nowhere(Entry& entry) {
  if (entry.device || entry.ram.memory || on_disk_.contains(entry.used)) return;
  unsaved_.erase(entry.used);
  entries_.erase(entries_.find(entry.key));
}

}  // namespace moraine::engine::cache
