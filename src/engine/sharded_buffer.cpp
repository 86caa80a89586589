#include "engine/sharded_buffer.h"

#include <algorithm>
#include <cstring>

#include "base/units.h"
#include "placement/remote_stage.h"
#include "platform/pages.h"
#include "platform/parallel.h"

namespace moraine::engine {
namespace {

/// Has the system clear fresh pages on several threads, so that a download does not wait for each in turn.
void touch(std::byte* pages, size_t bytes) {
  constexpr size_t kLeastShare = 8 * kMiB;
  constexpr size_t kMostThreads = 6;
  constexpr size_t kPageBytes = 4 * kKiB;
  const size_t threads = std::min(bytes / kLeastShare, kMostThreads);
  if (threads < 2) return;
  platform::run_jobs(threads, [&](size_t index) {
    for (size_t at = bytes * index / threads; at < bytes * (index + 1) / threads; at += kPageBytes) pages[at] = {};
  });
}

}  // namespace

size_t ShardedBuffer::bytes() const {
  return std::accumulate(shards.begin(), shards.end(), size_t{0},
                         [](size_t sum, const Shard& shard) { return sum + shard.bytes; });
}

bool ShardedBuffer::is_stranded() const {
  return std::ranges::any_of(shards, [](const Shard& shard) {
    return shard.arena != nullptr && shard.arena->is_stranded(shard.memory.get());
  });
}

void ShardedBuffer::zero() const {
  for (const Shard& shard : shards) {
    if (shard.memory) shard.device->zero(shard.memory.get(), shard.bytes);
  }
}

void ShardedBuffer::upload(const std::byte* from) const {
  for (const Shard& shard : shards) {
    if (shard.memory && shard.holder != nullptr) {
      const std::byte* kept = nullptr;
      std::memcpy(static_cast<void*>(&kept), from, sizeof(kept));
      shard.holder->restore(shard.memory.get(), kept, shard.bytes);
    } else if (shard.memory) {
      shard.device->upload(shard.memory.get(), from, shard.bytes);
    }
    from += shard.bytes;
  }
}

compute::Buffer ShardedBuffer::download() const {
  compute::Buffer copy = platform::allocate_pages(bytes());
  std::byte* to = copy.get();
  std::vector<compute::Buffer> kept;
  for (const Shard& shard : shards) {
    if (shard.memory && shard.holder != nullptr) {
      const std::byte* const address = kept.emplace_back(shard.holder->keep(shard.memory.get(), shard.bytes)).get();
      std::memcpy(to, static_cast<const void*>(&address), sizeof(address));
    } else if (shard.memory) {
      touch(to, shard.bytes);
      shard.device->download(to, shard.memory.get(), shard.bytes);
    }
    to += shard.bytes;
  }
  return kept.empty() ? copy : compute::Buffer(copy.get(), [copy, kept](std::byte*) {});
}

std::vector<std::function<void()>> ShardedBuffer::download_aside(std::byte* to) const {
  std::vector<std::function<void()>> copies;
  for (const Shard& shard : shards) {
    if (shard.memory) copies.push_back(shard.device->download_aside(to, shard.memory.get(), shard.bytes));
    to += shard.bytes;
  }
  return copies;
}

}  // namespace moraine::engine
