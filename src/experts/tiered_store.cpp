#include "experts/tiered_store.h"

#include <algorithm>
#include <utility>

namespace moraine::experts {

using compute::Copy;
using compute::ExpertJob;
using compute::ExpertWork;

TieredStore::TieredStore(compute::Gpu& gpu, compute::Cpu& cpu, HostCache& host_cache, const Options& options)
    : gpu_(gpu),
      cpu_(cpu),
      host_cache_(host_cache),
      expert_gpu_(options.expert_gpu),
      mailbox_(gpu, host_cache.layers(), options.max_rows),
      uploader_(gpu, cpu, host_cache.layers()),
      splitter_(options.rates),
      row_splitter_(gpu, cpu, splitter_),
      cache_(host_cache.layers(), gpu.arena().spare_bytes()),
      exclusive_(gpu, cache_, host_cache, options.exclusive_bytes),
      variety_(host_cache.layers()),
      for_cpu_(cpu, host_cache) {
  host_cache.pin_filled();  // After the buffers above, which cannot do without.
  for (const Layer& each : host_cache.layers()) prompt_uses_.emplace_back(each.count);
  if (host_cache.has_room_for_all()) preload();
  const auto resize = [this](size_t bytes) {
    forget_after_failure();
    exclusive_.resize_vram(bytes);
  };
  gpu_.arena().lend(resize, Cache::least_bytes(host_cache.layers()));
}

TieredStore::~TieredStore() { gpu_.arena().lend({}, 0); }

/// Fills the cache with what earlier runs used most. It counts for little, so that this run's experts replace it.
void TieredStore::preload() {
  constexpr double kWeight = 1.0 / 64;
  for (const auto& [index, expert] : host_cache_.hottest()) {
    const std::optional<int> slot = cache_.admit(index, expert);
    if (!slot) continue;
    gpu_.prefetch({address(*slot), host_cache_.weights(index, expert), host_cache_.layers()[index].shape.bytes});
    cache_.warm(index, expert, kWeight * host_cache_.cache().uses(index, expert));
  }
  gpu_.await_prefetches();
  gpu_.finish();
  cache_.release();
}

void TieredStore::request(int layer, const compute::Batch& batch, const ExpertWork& work) {
  const int rows = batch.count;
  const std::vector<Copy> copies =
      copies_to_host(work, mailbox_.work(host_cache_.layers()[layer], rows), rows <= plan::kMaxSharedRows);
  if (!batch.is_prompt) {
    request_step(layer, rows, work, copies);
  } else if (!gpu_.is_rehearsing()) {
    for (const Copy& copy : copies) gpu_.start_download(copy);
    read_ahead_for_prompt(layer, rows);
    fetch_guesses(layer);
    order_prompt(layer, rows);
  }
}

compute::Mixture TieredStore::collect(int layer, const compute::Batch& batch, const ExpertWork& work) {
  const Layer& experts = host_cache_.layers()[layer];
  const Orders on_host = mailbox_.orders(experts, batch.count);
  const Orders on_gpu(gpu_.scratch().take<std::byte>(on_host.bytes), work.selected.count(), experts.count);
  if (batch.is_prompt && !gpu_.is_rehearsing()) {
    stream_prompt(work, on_gpu);
  } else {
    collect_step(layer, work, on_host, on_gpu);
  }
  return {.selected = work.selected,
          .outputs = work.outputs,
          .host_rows = on_gpu.host_rows,
          .host_outputs = mailbox_.work(experts, batch.count).outputs.data};
}

Counters TieredStore::take_counters(uint64_t /*rows*/) {
  counters_.disk_bytes = host_cache_.take_bytes_read();
  counters_.distinct = variety_.take_count();
  return std::exchange(counters_, {});
}

uint64_t TieredStore::cache_bytes() const {
  return cache_.bytes() + (expert_gpu_ != nullptr ? expert_gpu_->cache().bytes() : 0);
}

void TieredStore::add_to(Survey& survey) const {
  std::vector caches = {&cache_};
  if (expert_gpu_ != nullptr) caches.push_back(&expert_gpu_->cache());
  host_cache_.add_to(survey, caches);
}

/// After a failure, a slot may lack the expert that it was given to.
void TieredStore::forget_after_failure() {
  if (is_settled_ && failed_steps_ == gpu_.failed_steps()) return;
  cache_.clear();
  last_in_pieces_.reset();
  fetched_ahead_.clear();
  is_settled_ = true;
  failed_steps_ = gpu_.failed_steps();
}

/// Takes a layer in hand: holds its `cached_` experts, lets a further GPU take what it will, and leaves the other
/// misses in `for_link_`, the busiest first, and in `from_disk_`.
void TieredStore::assign(int index, int rows) {
  forget_after_failure();
  is_settled_ = false;
  layer_ = index;
  rows_ = rows;
  orders_ = mailbox_.orders(layer(), rows);
  const compute::SelectedExperts selected = mailbox_.work(layer(), rows).selected;
  demand_.group({selected.experts, static_cast<size_t>(selected.count())}, layer().count, orders_.order);
  std::fill_n(orders_.host_rows, selected.count(), 0);
  host_selected_ = 0;

  // Only now that the GPU has sent this layer's selected experts is it done with the last layer's experts.
  cache_.release();
  host_cache_.begin(layer_, demand_);
  for (int expert = 0; expert < std::ssize(fetched_ahead_); ++expert) {
    if (fetched_ahead_[expert]) host_cache_.hold(layer_, expert);
  }
  gpu_jobs_.clear();
  cached_.clear();
  for_cpu_.begin(layer_);
  if (expert_gpu_ != nullptr) expert_gpu_->begin(layer_);
  for (std::vector<Use>* uses : {&hits_, &misses_, &for_link_, &from_disk_}) uses->clear();
  for (const Use& use : demand_.uses()) {
    if (const std::optional<int> slot = cache_.hold(layer_, use.expert)) {
      cached_.emplace_back(use, *slot);
      const bool crossed = use.expert < std::ssize(fetched_ahead_) && fetched_ahead_[use.expert];
      (crossed ? counters_.link : counters_.vram) += use.count;
      if (!crossed) hits_.push_back(use);
    } else {
      misses_.push_back(use);
    }
  }
  // A longer prompt's inputs must be fetched for it, which pays only if that spares the disk.
  if (expert_gpu_ != nullptr && (rows <= plan::kMaxSharedRows || !host_cache_.has_room_for_all())) {
    for (const Use& use : expert_gpu_->take(misses_)) give_to_host(use, &Counters::vram);
  }
  for (const Use& use : misses_) (host_cache_.hold_hit(layer_, use.expert) ? for_link_ : from_disk_).push_back(use);
  fetched_ahead_.clear();

  std::ranges::sort(for_link_, std::greater(),
                    [&](const Use& use) { return std::pair(use.count, cache_.heat(layer_, use.expert)); });
}

void TieredStore::add_gpu_jobs(const Use& use, int slot, const std::byte* source) {
  for (int done = 0; done < use.count; done += ExpertJob::kMaxRows)
    gpu_jobs_.push_back({address(slot), source, use.first + done, std::min(use.count - done, ExpertJob::kMaxRows)});
}

void TieredStore::give_to_host(const Use& use, uint64_t Counters::* tier) {
  for (int i = 0; i < use.count; ++i) orders_.host_rows[orders_.order[use.first + i]] = ++host_selected_;
  counters_.*tier += use.count;
}

/// Last first, so that the GPU starts on the experts that it has to fetch.
void TieredStore::write_gpu_jobs() {
  const auto end = std::ranges::reverse_copy(gpu_jobs_, orders_.jobs.begin()).out;
  std::fill(end, orders_.jobs.end(), ExpertJob{});
}

void TieredStore::start_transfer(int slot, ExpertId id, const std::byte* source) {
  start_piece({address(slot), source, host_cache_.layers()[id.layer].shape.bytes},
              host_cache_.is_pinned(id.layer, id.expert));
}

void TieredStore::start_piece(const Copy& copy, bool is_pinned) {
  uploader_.start(copy, is_pinned);
  last_in_pieces_.reset();
  counters_.link_bytes += copy.bytes;
  counters_.prefetched_bytes += copy.bytes;
}

double TieredStore::queued_experts(int index) {
  return static_cast<double>(gpu_.prefetch_backlog()) / static_cast<double>(host_cache_.layers()[index].shape.bytes);
}

void TieredStore::read_ahead(int index, std::span<const int> guesses, bool is_prompt) {
  host_cache_.read_ahead(index, guesses, is_prompt,
                         [&](int expert) { return cache_.find(index, expert) || is_on_expert_gpu(index, expert); });
}

void TieredStore::compute_on_cpu() {
  if (for_cpu_.is_empty()) return;
  cpu_.run_once([this] {
    for_cpu_.run(mailbox_.work(layer(), rows_), orders_.order, orders_.host_rows, [this] {
      gpu_.finish();
      gpu_.drain_prefetches();
    });
  });
}

/// `input` is in VRAM. Unless the mailbox has had room for it, it passes through there part by part.
void TieredStore::start_expert_gpu(compute::Operand input) {
  if (expert_gpu_ == nullptr || !expert_gpu_->has_taken()) return;
  for (int first = 0; first < rows_; first += plan::kMaxSharedRows) {
    const compute::Operand part = mailbox_.work(layer(), std::min(rows_ - first, plan::kMaxSharedRows)).input;
    if (rows_ > plan::kMaxSharedRows) {
      for (const Copy& copy : input_copies(layer().shape, part, input.slice(first, part.count())))
        gpu_.download(copy.to, copy.from, copy.bytes);
    }
    expert_gpu_->gather(part, first, orders_.order);
  }
  expert_gpu_->start();
}

/// Its choices were the first to be given to the host.
void TieredStore::finish_expert_gpu() {
  if (expert_gpu_ != nullptr) expert_gpu_->finish(mailbox_.work(layer(), rows_).outputs);
}

bool TieredStore::is_on_expert_gpu(int index, int expert) const {
  return expert_gpu_ != nullptr && expert_gpu_->holds(index, expert);
}

/// The bookkeeping that nothing waits for.
void TieredStore::settle(bool is_prompt) {
  if (expert_gpu_ != nullptr) expert_gpu_->note(demand_, rows_, is_prompt);
  cache_.note(layer_, demand_, rows_);
  variety_.note(layer_, demand_);
  is_settled_ = true;
}

}  // namespace moraine::experts
