#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace moraine::experts {

/// Makes a GPU's link seem slower than it is, by holding the host back for as long as the bytes would have taken.
class Link {
 public:
  /// In bytes a second. With 0 it does nothing.
  explicit Link(uint64_t rate = 0) : rate_(rate) {}

  /// Notes a transfer that starts now, or after those before it.
  void carry(size_t bytes);
  /// The bytes that have yet to arrive.
  size_t backlog() const;
  /// Waits for all transfers.
  void await() const;

 private:
  using Clock = std::chrono::steady_clock;

  uint64_t rate_;
  Clock::time_point free_at_;
};

}  // namespace moraine::experts
