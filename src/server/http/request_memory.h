#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace moraine::server::http {

/// Keeps the memory of all requests near a budget, by making a request wait before its body is read. Small requests may
/// overdraw it, so that large ones cannot block them. One that would take over half of it is not counted, but has to
/// wait for any other of that size.
class RequestMemory {
 public:
  /// What one request holds.
  class Share {
   public:
    explicit Share(RequestMemory& memory) : memory_(memory) {}
    Share(const Share&) = delete;
    ~Share() { settle(0); }

    /// Gives up what it has, and waits for `bytes`. Returns false if they were not to be had in time.
    bool acquire(uint64_t bytes, std::chrono::milliseconds patience);
    /// Changes to what the request turns out to hold, without waiting.
    void settle(uint64_t bytes);
    uint64_t bytes() const { return bytes_; }

   private:
    RequestMemory& memory_;
    uint64_t bytes_ = 0;
    bool is_oversize_ = false;
  };

  explicit RequestMemory(uint64_t budget) : budget_(budget) {}

 private:
  uint64_t budget_;
  std::mutex mutex_;
  std::condition_variable freed_;
  uint64_t used_ = 0;
  bool has_oversize_ = false;
};

}  // namespace moraine::server::http
