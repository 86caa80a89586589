#include "experts/link.h"

#include <algorithm>
#include <thread>

namespace moraine::experts {

void Link::carry(size_t bytes) {
  if (rate_ == 0) return;
  const std::chrono::duration<double> seconds(static_cast<double>(bytes) / static_cast<double>(rate_));
  free_at_ = std::max(free_at_, Clock::now()) + std::chrono::duration_cast<Clock::duration>(seconds);
}

size_t Link::backlog() const {
  if (rate_ == 0) return 0;
  const std::chrono::duration<double> left = free_at_ - Clock::now();
  return static_cast<size_t>(std::max(left.count(), 0.0) * static_cast<double>(rate_));
}

void Link::await() const {
  if (rate_ == 0) return;
  constexpr std::chrono::microseconds kOversleep(200);
  std::this_thread::sleep_until(free_at_ - kOversleep);
  while (Clock::now() < free_at_) std::this_thread::yield();
}

}  // namespace moraine::experts
