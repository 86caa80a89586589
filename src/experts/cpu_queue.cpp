#include "experts/cpu_queue.h"

#include <algorithm>

namespace moraine::experts {

void CpuQueue::begin(int layer) {
  layer_ = layer;
  jobs_.clear();
  missing_.clear();
  requested_ = 0;
}

void CpuQueue::add_missing(std::span<const Use> uses) {
  if (uses.empty()) return;
  missing_.assign(uses.begin(), uses.end());
  requested_ = host_cache_.request(layer_, missing_);
}

void CpuQueue::run(const compute::ExpertWork& work, const int* order, const uint16_t* host_rows,
                   const std::function<void()>& before_release) {
  for (size_t next = 0;;) {
    if (!jobs_.empty()) cpu_.apply_jobs(work, {jobs_.data(), static_cast<int>(jobs_.size()), order, host_rows});
    jobs_.clear();
    if (next == missing_.size()) return;
    if (next == requested_) {
      if (before_release) before_release();
      host_cache_.release();
      requested_ += host_cache_.request(layer_, std::span(missing_).subspan(next));
    }
    do {
      cpu_.await_disk(work.shape.bytes, [&] { add(missing_[next++]); });
    } while (next < requested_ && host_cache_.hold(layer_, missing_[next].expert));
  }
}

void copy_on_all_threads(compute::Cpu& cpu, std::byte* to, const std::byte* from, size_t bytes) {
  const int parts = cpu.threads();
  cpu.run_once([&] {
    cpu.parallel_for(parts, [&](int part) {
      const size_t first = bytes * part / parts;
      std::copy(from + first, from + bytes * (part + 1) / parts, to + first);
    });
  });
}

}  // namespace moraine::experts
