#include "engine/spread.h"

#include <algorithm>

#include "base/units.h"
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

size_t Spread::bytes() const {
  return std::accumulate(parts.begin(), parts.end(), size_t{0},
                         [](size_t sum, const Part& part) { return sum + part.bytes; });
}

bool Spread::is_stranded() const {
  return std::ranges::any_of(
      parts, [](const Part& part) { return part.arena != nullptr && part.arena->is_stranded(part.memory.get()); });
}

void Spread::zero() const {
  for (const Part& part : parts) {
    if (part.memory) part.device->zero(part.memory.get(), part.bytes);
  }
}

void Spread::upload(const std::byte* from) const {
  for (const Part& part : parts) {
    if (part.memory) part.device->upload(part.memory.get(), from, part.bytes);
    from += part.bytes;
  }
}

compute::Buffer Spread::download() const {
  compute::Buffer copy = platform::allocate_pages(bytes());
  std::byte* to = copy.get();
  touch(to, bytes());
  for (const Part& part : parts) {
    if (part.memory) part.device->download(to, part.memory.get(), part.bytes);
    to += part.bytes;
  }
  return copy;
}

}  // namespace moraine::engine
