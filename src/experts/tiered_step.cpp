// The tiered store in a step: what the GPU records for a layer, and the host's tasks beside it.

#include <algorithm>
#include <cmath>
#include <thread>
#include <utility>

#include "experts/tiered_store.h"

namespace moraine::experts {

using compute::Copy;
using compute::ExpertWork;

void TieredStore::request_step(int layer, int rows, const ExpertWork& work, std::span<const Copy> copies) {
  gpu_.send(copies);
  gpu_.on_host([this, layer, rows] { order_step(layer, rows); });
  if (!looks_ahead(host_cache_.layers(), layer)) return;
  // The GPU does this while it waits for the orders.
  const Layer& next = host_cache_.layers()[layer + 1];
  const std::span<int> guesses = mailbox_.guesses(next, rows);
  const Copy copy = {guesses.data(), guess_experts(gpu_, next, work.input).experts, guesses.size_bytes()};
  gpu_.send({&copy, 1});
}

void TieredStore::collect_step(int layer, const ExpertWork& work, const Orders& on_host, const Orders& on_gpu) {
  if (has_long_transfers(layer)) gpu_.on_host([this] { bridge_transfers(); });
  const Copy orders = {on_gpu.data, on_host.data, on_host.bytes};
  gpu_.receive({&orders, 1});
  gpu_.on_host([this, input = work.input] {
    start_expert_gpu(input);
    keep_guesses();
    if (!host_cache_.has_room_for_all()) tend_tiers();
    prefetch_beside_cpu();
    compute_on_cpu();
    finish_expert_gpu();
  });
  gpu_.apply_jobs(
      work, {on_gpu.jobs.data(), static_cast<int>(on_gpu.jobs.size()), on_gpu.order, nullptr, mailbox_.products()});
  gpu_.receive({});
  gpu_.on_host([this] { end_step_layer(); });
}

/// What is on disk goes to the CPU, which can wait for it. So does what is not pinned, since copying an expert to the
/// staging buffer takes as long as computing it. Only the busiest of those is copied, so that the cache still follows.
void TieredStore::order_step(int index, int rows) {
  guess_budget_.close();
  const auto fetched = static_cast<int>(std::ranges::count(fetched_ahead_, true));
  if (fetched > 0 && !has_long_transfers(index)) gpu_.drain_prefetches();
  assign(index, rows);
  for (const auto& [use, slot] : cached_) add_gpu_jobs(use, slot, nullptr);
  guess_budget_.note(fetched, static_cast<int>(cached_.size() - hits_.size()));
  since_orders_ = {};
  ordered_bytes_ = 0;
  cpu_time_ = 0;
  const auto leave_to_cpu = [&](const Use& use) {
    for_cpu_.add(use);
    give_to_host(use, &Counters::cpu);
    cpu_time_ += splitter_.cpu_time(use);
  };
  const size_t share = link_share(fetched > 0);
  std::ranges::for_each(std::span(for_link_).subspan(share), leave_to_cpu);
  for_link_.resize(share);
  for_cpu_.add_missing(from_disk_);
  for (const Use& use : from_disk_) give_to_host(use, &Counters::disk);
  bool may_stage = true;
  for (const Use& use : for_link_) {
    const bool can_cross = host_cache_.is_pinned(layer_, use.expert) || std::exchange(may_stage, false);
    const std::optional<int> slot = can_cross ? cache_.admit(layer_, use.expert) : std::nullopt;
    slot ? bring_across(use, *slot) : leave_to_cpu(use);
  }
  write_gpu_jobs();
}

/// How many of the misses cross the link.
size_t TieredStore::link_share(bool has_guesses) {
  if (!has_guesses || !has_long_transfers(layer_)) return splitter_.link_share(for_link_);
  constexpr double kNextGuess = 0.5;  // What the link leaves to the CPU, it can spend on the next layer.
  return for_link_.size() - splitter_.cpu_share(for_link_, queued_experts(layer_) + kNextGuess);
}

/// The GPU's own kernels fetch a small expert: asking the driver for a copy would take longer than the hits do.
void TieredStore::bring_across(const Use& use, int slot) {
  const std::byte* const weights = host_cache_.weights(layer_, use.expert);
  const bool is_pinned = host_cache_.is_pinned(layer_, use.expert);
  const size_t bytes = layer().shape.bytes;
  counters_.link += use.count;
  if (is_pinned && has_long_transfers(layer_)) {
    start_step_transfer(slot, {layer_, use.expert}, weights);
    return add_gpu_jobs(use, slot, nullptr);
  }
  add_gpu_jobs(use, slot, is_pinned ? gpu_.mapped(weights) : uploader_.stage(weights, bytes));
  ordered_bytes_ += bytes;
  counters_.link_bytes += bytes;
}

/// Runs while the GPU must still wait for this layer's CPU results. Once it has them, it may send the next guesses.
void TieredStore::keep_guesses() {
  guesses_.clear();
  if (!looks_ahead(host_cache_.layers(), layer_)) return;
  const std::span<const int> sent = mailbox_.guesses(host_cache_.layers()[layer_ + 1], rows_);
  guesses_.assign(sent.begin(), sent.end());
}

/// Gives work to what would rest while the CPU computes: the disk, and PCIe's way back.
void TieredStore::tend_tiers() {
  // A read from disk hides at least one more swap.
  is_swapping_ = exclusive_.keep(layer_, hits_, 1 + static_cast<int>(from_disk_.size()));
  if (!guesses_.empty()) read_ahead(layer_ + 1, guesses_, false);
}

/// Starts to copy the likeliest of the next layer's misses. The GPU may still be computing from this layer's slots, so
/// those must be held.
void TieredStore::prefetch_guesses(int budget) {
  if (guesses_.empty()) return;
  const int index = layer_ + 1;
  const Layer& next = host_cache_.layers()[index];
  for (const int expert : guesses_) cache_.hold(index, expert);
  fetched_ahead_.resize(next.count);

  for (int turn = 0; turn < std::ssize(guesses_) && budget > 0; ++turn) {
    const int expert = guesses_[turn % rows_ * next.used + turn / rows_];  // Every row's best comes first.
    if (cache_.find(index, expert) || !host_cache_.is_ready(index, expert) || !host_cache_.is_pinned(index, expert))
      continue;
    if (is_on_expert_gpu(index, expert)) continue;
    const std::byte* const source = host_cache_.weights(index, expert);
    const std::optional<int> slot = cache_.admit(index, expert);
    if (!slot) return;
    fetched_ahead_[expert] = true;
    start_step_transfer(*slot, {index, expert}, source);
    --budget;
  }
}

int TieredStore::allowance(double lead) const {
  if (guesses_.empty()) return 0;
  const auto bytes = static_cast<double>(host_cache_.layers()[layer_ + 1].shape.bytes);
  return guess_budget_.allowance(rows_, bytes * splitter_.rates().link, lead);
}

/// The host's thread is about to work with the CPU, so PCIe gets the guesses that fill that time, and one more.
void TieredStore::prefetch_beside_cpu() {
  if (for_cpu_.is_empty() || !host_cache_.has_room_for_all() || has_long_transfers(layer_)) return;
  const double fetches = static_cast<double>(ordered_bytes_) / static_cast<double>(layer().shape.bytes);
  prefetch_guesses(static_cast<int>(std::lround(cpu_time_ - fetches)) + 1);
}

/// Whether the kernels' fetches should have crossed by now.
bool TieredStore::have_fetches_crossed() const {
  return since_orders_.seconds() >= static_cast<double>(ordered_bytes_) * splitter_.rates().link;
}

void TieredStore::prefetch_when_free() {
  if (std::exchange(is_swapping_, false)) gpu_.drain_prefetches();
  if (guesses_.empty()) return;
  while (!have_fetches_crossed()) std::this_thread::yield();
  guess_budget_.open(rows_);
  prefetch_guesses(allowance(fetched_ahead_.empty() ? 0 : -queued_experts(layer_ + 1)));
}

/// The bookkeeping takes half as long as a small expert's transfer, so a resting link gets its guesses first.
void TieredStore::end_step_layer() {
  const bool is_link_resting = have_fetches_crossed() && !is_swapping_;
  if (is_link_resting) prefetch_when_free();
  host_cache_.note(layer_, demand_, rows_, false);
  settle(false);
  if (!is_link_resting) prefetch_when_free();
  if (expert_gpu_ != nullptr) tend_expert_gpu();
  cache_.release();
}

/// The further GPU gets the hottest of the experts that the CPU has just computed, and gives up those that have found
/// a place here.
void TieredStore::tend_expert_gpu() {
  std::optional<int> hottest;
  const auto heat = [&](int expert) { return host_cache_.cache().heat(layer_, expert); };
  for (const Use& use : demand_.uses()) {
    if (const std::optional<int> slot = cache_.find(layer_, use.expert)) {
      if (cache_.is_anchored(*slot) || host_cache_.has_room_for_all()) expert_gpu_->drop(use.expert);
    } else if (!is_on_expert_gpu(layer_, use.expert) && (!hottest || heat(use.expert) > heat(*hottest))) {
      hottest = use.expert;
    }
  }
  if (hottest) expert_gpu_->offer(*hottest, false);
}

}  // namespace moraine::experts
