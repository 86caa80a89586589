#include "compute/gpu/pinned.h"

#include <iterator>
#include <map>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "compute/gpu/vendor/runtime.h"

namespace moraine::gpu {
namespace {

using compute::Buffer;

class PinnedRanges {
 public:
  /// Shares the range that holds all of `bytes` from `start`, or else adds `make()` as one.
  template <class Make>
  Buffer share(int device, std::byte* start, size_t bytes, Make make) {
    const std::lock_guard changing(changing_);
    Range* range = find(start, bytes);
    const Buffer pinned = range != nullptr ? range->pinned : make();
    const std::byte* const address = runtime::mapped(device, pinned.get());

    const std::lock_guard reading(reading_);
    if (range == nullptr) range = &ranges_.emplace(pinned.get(), Range{pinned, bytes}).first->second;
    range->addresses[device] = address;
    ++range->users;
    return {start != nullptr ? start : pinned.get(), [this, range](std::byte*) { release(*range); }};
  }

  const std::byte* mapped(int device, const std::byte* byte) {
    const std::lock_guard reading(reading_);
    const Range* range = find(byte, 1);
    if (range == nullptr || !range->addresses.contains(device)) fail("The GPU cannot read RAM that it has not pinned.");
    return range->addresses.at(device) + (byte - range->pinned.get());
  }

  bool holds(const std::byte* byte) {
    const std::lock_guard reading(reading_);
    return find(byte, 1) != nullptr;
  }

 private:
  struct Range {
    Buffer pinned;
    size_t bytes;
    int users = 0;
    std::map<int, const std::byte*> addresses{};  ///< Of its start, by device.
  };

  Range* find(const std::byte* start, size_t bytes) {
    const auto after = ranges_.upper_bound(start);
    if (after == ranges_.begin()) return nullptr;
    Range& range = std::prev(after)->second;
    return start + bytes <= range.pinned.get() + range.bytes ? &range : nullptr;
  }

  void release(Range& range) {
    const std::lock_guard changing(changing_);
    if (--range.users > 0) return;
    const Buffer unpinned_last = range.pinned;
    const std::lock_guard reading(reading_);
    ranges_.erase(unpinned_last.get());
  }

  // Two locks avoid a deadlock: pinning and unpinning may wait for a kernel, which may wait for a host task, which may
  // call `mapped`. The first lock serialises pinning and unpinning. The second guards only the table, and is never held
  // during a call of the driver. The first is recursive because freeing a buffer may free another that was pinned here.
  std::recursive_mutex changing_;
  std::mutex reading_;
  std::map<const std::byte*, Range> ranges_;
};

/// Never destroyed, since a device may be closed while the program exits.
PinnedRanges& ranges() {
  static auto* const instance = new PinnedRanges;
  return *instance;
}

}  // namespace

Buffer allocate_pinned(int device, size_t bytes) {
  return ranges().share(device, nullptr, bytes, [&] { return runtime::allocate_host(device, bytes); });
}

Buffer pin(int device, const Buffer& memory, size_t bytes) {
  const Buffer shared =
      ranges().share(device, memory.get(), bytes, [&] { return runtime::pin(device, memory, bytes); });
  // The caller's buffer may own more than the pages, such as another vendor's pin of them.
  return {std::make_shared<std::pair<Buffer, Buffer>>(memory, shared), memory.get()};
}

bool is_pinned(const void* memory) { return ranges().holds(static_cast<const std::byte*>(memory)); }

const std::byte* mapped(int device, const std::byte* pinned) { return ranges().mapped(device, pinned); }

}  // namespace moraine::gpu
