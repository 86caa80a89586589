// In a prompt, the copy engine fetches the misses, in as many waves as the caches' sizes and the disk's pace demand.

#include "experts/tiered_store.h"

namespace moraine::experts {
namespace {

/// When a layer used this share of its experts, the next layer's are fetched from RAM before its picks are known.
constexpr double kFetchAheadShare = 0.7;

}  // namespace

void TieredStore::order_prompt(int index, int rows) {
  assign(index, rows);
  for (const Use& use : for_link_) counters_.link += use.count;
  for (const Use& use : from_disk_) counters_.disk += use.count;
  for_link_.insert(for_link_.end(), from_disk_.begin(), from_disk_.end());
  requested_ = shelf_.request(layer_, for_link_);
}

void TieredStore::stream_prompt(const compute::ExpertWork& work, const Orders& on_gpu) {
  const std::span<Use> misses = for_link_;
  size_t done = launch_wave(misses.first(requested_), work, on_gpu);
  compute_on_cpu();
  while (done < misses.size()) {
    if (done == requested_) {
      gpu_.finish();
      shelf_.release();
      requested_ += shelf_.request(layer_, misses.subspan(done));
    }
    gpu_jobs_.clear();
    cache_.release();
    const size_t launched = launch_wave(misses.subspan(done, requested_ - done), work, on_gpu);
    if (launched == 0) cache_.free_anchors();  // The cache has shrunk to nothing else.
    done += launched;
  }
  if (rows_ > plan::kMaxSharedRows && static_cast<double>(demand_.uses().size()) >= kFetchAheadShare * layer().count)
    fetch_ahead();
  settle();
}

/// Launches the jobs so far, with the first so many of `waiting`, whose number it returns. It waits for the disk only
/// if there is nothing else to do.
size_t TieredStore::launch_wave(std::span<const Use> waiting, const compute::ExpertWork& work, const Orders& on_gpu) {
  std::vector<compute::Copy> transfers;
  for (const Use& use : waiting) {
    if (!shelf_.hold(layer_, use.expert) && !gpu_jobs_.empty()) break;
    const std::byte* const source = shelf_.weights(layer_, use.expert);
    const std::optional<int> slot = cache_.admit(layer_, use.expert);
    if (!slot) break;
    add_gpu_jobs(use, *slot, nullptr);
    transfers.push_back({address(*slot), source, layer().shape.bytes});
  }
  write_gpu_jobs();
  gpu_.upload(on_gpu.data, orders_.data, orders_.bytes);  // This also waits for the last wave to leave its slots.
  for (const compute::Copy& transfer : transfers) gpu_.prefetch(transfer);
  count_crossing(transfers.size() * layer().shape.bytes);
  link_.await();
  gpu_.await_prefetches();
  gpu_.apply_jobs(work, {on_gpu.jobs.data(), static_cast<int>(gpu_jobs_.size()), on_gpu.order});
  return transfers.size();
}

/// Keeps the link busy with the next layer's experts while the GPU works on this layer's and on the next mixer.
void TieredStore::fetch_ahead() {
  const int next = layer_ + 1;
  if (next == std::ssize(shelf_.layers()) || shelf_.layers()[next].drafts) return;
  const Layer& ahead = shelf_.layers()[next];
  std::vector<int> missing;
  for (int expert = 0; expert < ahead.count; ++expert) {
    if (!cache_.hold(next, expert) && shelf_.is_ready(next, expert)) missing.push_back(expert);
  }
  fetched_ahead_.assign(ahead.count, false);
  for (const int expert : missing) {
    const std::optional<int> slot = cache_.admit(next, expert);
    if (!slot) break;
    gpu_.prefetch({address(*slot), shelf_.weights(next, expert), ahead.shape.bytes});
    fetched_ahead_[expert] = true;
    count_crossing(ahead.shape.bytes);
  }
}

}  // namespace moraine::experts
