// Prefill with experts outside VRAM. PCIe sets its pace, so PCIe never rests: while the GPU runs a layer's mixer it
// carries the experts that the layer is likely to select, and then those that it did select, the busiest first. The GPU
// computes them in waves as they arrive, and the CPU works its way up from the least used.

#include <algorithm>
#include <cmath>
#include <thread>

#include "base/saturating.h"
#include "experts/tiered_store.h"

namespace moraine::experts {
namespace {

// These count experts, or the time that so many take on PCIe.

/// The guesses that are queued at once. A wrong one holds up what was selected.
constexpr double kQueuedGuesses = 3;
constexpr size_t kWaveExperts = 32;
/// The host's thread works with the CPU for so long, and then tends to PCIe again.
constexpr double kCpuTurn = 20;
/// Enough to outlast a turn that takes twice as long as expected.
constexpr double kQueuedExperts = 2.5 * kCpuTurn;

/// In rows. What earlier prompts selected fades so quickly.
constexpr double kPromptHalfLife = 4096;

}  // namespace

/// Keeps the disk busy during the layer's mixer.
void TieredStore::read_ahead_for_prompt(int index, int rows) {
  if (host_cache_.has_room_for_all()) return;
  const std::vector<int> guesses = host_cache_.guess_for_prompt(index, rows);
  if (guesses.empty()) return;
  gpu_.drain_prefetches();
  host_cache_.release();
  read_ahead(index, guesses, true);
}

/// Returns once the GPU has done all that was launched, and so has sent the layer's selection.
void TieredStore::fetch_guesses(int index) {
  const Layer& next = host_cache_.layers()[index];
  std::vector<std::pair<double, int>> guesses;
  for (int expert = 0; expert < next.count; ++expert) {
    if (cache_.hold(index, expert) || !host_cache_.is_ready(index, expert)) continue;
    guesses.emplace_back(prompt_uses_[index][expert] + cache_.uses(index, expert), expert);
  }
  std::ranges::sort(guesses);
  fetched_ahead_.assign(next.count, false);
  while (!guesses.empty() && !gpu_.is_idle()) {
    if (queued_experts(index) >= kQueuedGuesses) {
      std::this_thread::yield();
      continue;
    }
    const int expert = guesses.back().second;
    const std::byte* const source = host_cache_.weights(index, expert);
    const std::optional<int> slot = cache_.admit(index, expert);
    if (!slot) break;
    start_transfer(*slot, {index, expert}, source);
    fetched_ahead_[expert] = true;
    guesses.pop_back();
  }
  gpu_.finish();
}

void TieredStore::order_prompt(int index, int rows) {
  assign(index, rows);
  // Noted first, so that of the experts that stream through RAM the busiest stay.
  host_cache_.note(layer_, demand_, rows, true);
  exclusive_.keep(layer_, hits_, 0);
  requested_ = host_cache_.request(layer_, from_disk_);
  const auto kept = static_cast<float>(std::exp2(-rows / kPromptHalfLife));
  for (float& uses : prompt_uses_[index]) uses *= kept;
  for (const Use& use : demand_.uses()) prompt_uses_[index][use.expert] += static_cast<float>(use.count);
}

void TieredStore::stream_prompt(const compute::ExpertWork& work, const Orders& on_gpu) {
  const PromptLayer target{work, on_gpu};
  launched_jobs_ = 0;
  waves_.clear();
  gpu_.prefetch({on_gpu.order, orders_.order, sizeof(int) * work.selected.count()});
  start_expert_gpu(work.input);  // First, or its downloads would wait for the hits.
  launch_cached(target);
  share_misses(target);
  stream_from_disk(target);
  finish_expert_gpu();
  gpu_.prefetch({on_gpu.host_rows, orders_.host_rows, sizeof(*orders_.host_rows) * work.selected.count()});
  gpu_.await_prefetches();
  settle(true);  // The slots stay held, since the GPU has yet to compute from them.
}

/// If the misses need their slots, the least used go first. Those are soon done, and PCIe refills their slots while the
/// GPU computes the busiest.
void TieredStore::launch_cached(const PromptLayer& target) {
  const size_t lacking = less(cached_.size() + for_link_.size() + from_disk_.size(), cache_.room_for(layer_));
  const size_t early = std::min(lacking, cached_.size() * 3 / 4);
  std::ranges::sort(cached_, std::greater(), [](const auto& cached) { return cached.first.count; });
  for (const auto part : {std::span(cached_).last(early), std::span(cached_).first(cached_.size() - early)}) {
    std::vector<int> slots;
    for (const auto& [use, slot] : part) add_gpu_jobs(use, slots.emplace_back(slot), nullptr);
    launch_jobs(target, std::move(slots));
  }
}

/// The shares are decided turn by turn, so that PCIe and the CPU finish together whatever their real speeds are.
void TieredStore::share_misses(const PromptLayer& target) {
  for (std::span<const Use> misses = for_link_; !misses.empty();) {
    const double queued = queued_experts(layer_);
    const size_t cpu_share = rows_ <= plan::kMaxSharedRows ? splitter_.cpu_share(misses, queued) : 0;
    const size_t wanted = cpu_share == 0 ? kWaveExperts : static_cast<size_t>(std::max(kQueuedExperts - queued, 0.0));
    const std::span<const Use> wave = misses.first(std::min(wanted, misses.size() - cpu_share));
    misses = misses.subspan(launch_wave(wave, target, &Counters::link));

    for_cpu_.begin(layer_);
    double turn = 0;
    for (size_t taken = 0; taken < cpu_share && turn < kCpuTurn; ++taken) {
      const Use& use = misses.back();
      if (host_selected_ + use.count > mailbox_.most_host_selected()) break;
      turn += splitter_.cpu_time(use);
      for_cpu_.add(use);
      give_to_host(use, &Counters::cpu);
      misses = misses.first(misses.size() - 1);
    }
    if (cpu_share > 0 && for_cpu_.is_empty()) return launch_all(misses, target, &Counters::link);
    compute_on_cpu();
  }
}

void TieredStore::stream_from_disk(const PromptLayer& target) {
  for (std::span<Use> rest = from_disk_; !rest.empty(); requested_ = host_cache_.request(layer_, rest)) {
    launch_all(rest.first(requested_), target, &Counters::disk);
    rest = rest.subspan(requested_);
    if (rest.empty()) return;
    gpu_.await_prefetches();
    gpu_.finish();
    host_cache_.release();
  }
}

void TieredStore::launch_all(std::span<const Use> uses, const PromptLayer& target, uint64_t Counters::* tier) {
  while (!uses.empty()) uses = uses.subspan(launch_wave(uses.first(std::min(uses.size(), kWaveExperts)), target, tier));
}

/// Sends the first so many of `uses` to VRAM and launches their jobs. Returns their number. It waits for the disk, or
/// for a slot in VRAM, only for the first.
size_t TieredStore::launch_wave(std::span<const Use> uses, const PromptLayer& target, uint64_t Counters::* tier) {
  std::vector<int> slots;
  for (const Use& use : uses) {
    if (!host_cache_.hold(layer_, use.expert) && !slots.empty()) break;
    const std::byte* const source = host_cache_.weights(layer_, use.expert);
    const std::optional<int> slot = slots.empty() ? await_slot(use.expert) : cache_.admit(layer_, use.expert);
    if (!slot) break;
    start_transfer(*slot, {layer_, use.expert}, source);
    add_gpu_jobs(use, *slot, nullptr);
    counters_.*tier += use.count;
    slots.push_back(*slot);
  }
  const size_t count = slots.size();
  launch_jobs(target, std::move(slots));
  if (expert_gpu_ != nullptr && count > 0) expert_gpu_->offer(uses[0].expert, true);
  return count;
}

std::optional<int> TieredStore::await_slot(int expert) {
  std::optional<int> slot = cache_.admit(layer_, expert);
  for (; !slot && !waves_.empty(); waves_.pop_front()) {
    waves_.front().await();
    for (const int done : waves_.front().slots) cache_.release(done);
    slot = cache_.admit(layer_, expert);
  }
  return slot;
}

/// The jobs follow their experts over PCIe.
void TieredStore::launch_jobs(const PromptLayer& target, std::vector<int> slots) {
  const std::span<const compute::ExpertJob> jobs = std::span(gpu_jobs_).subspan(launched_jobs_);
  if (jobs.empty()) return;
  compute::ExpertJob* const on_gpu = &target.on_gpu.jobs[launched_jobs_];
  std::ranges::copy(jobs, &orders_.jobs[launched_jobs_]);
  gpu_.prefetch({on_gpu, &orders_.jobs[launched_jobs_], jobs.size_bytes()});
  gpu_.await_prefetches();
  gpu_.apply_jobs(target.work, {on_gpu, static_cast<int>(jobs.size()), target.on_gpu.order});
  launched_jobs_ = gpu_jobs_.size();
  waves_.push_back({gpu_.bookmark(), std::move(slots)});
}

}  // namespace moraine::experts
