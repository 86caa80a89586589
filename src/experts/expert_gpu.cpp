#include "experts/expert_gpu.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <iterator>
#include <numeric>
#include <utility>

#include "base/log.h"
#include "experts/cpu_queue.h"
#include "experts/mailbox.h"
#include "plan/stage_plan.h"

namespace moraine::experts {
namespace {

using compute::Copy;
using compute::ExpertJob;
using plan::kMaxExpertGpuChoices;

/// Batches have sizes that are powers of two, so that few graphs serve them all.
int padded(int choices) { return static_cast<int>(std::bit_ceil<unsigned>(choices)); }

}  // namespace

ExpertGpu::Batch::Batch(std::byte* memory, int choices, const Layer& layer) {
  compute::Scratch scratch(memory, SIZE_MAX / 2);
  const int most_jobs = ExpertJob::most_for(choices, layer.count);
  jobs = {scratch.take<ExpertJob>(most_jobs), static_cast<size_t>(most_jobs)};
  experts = scratch.take<int>(choices);
  input = scratch.operand(choices, layer.shape.width);
  outputs = scratch.rows(choices, layer.shape.width);
  bytes = scratch.peak();
}

ExpertGpu::ExpertGpu(compute::Gpu& gpu, compute::Cpu& cpu, HostCache& host_cache, const Rates& rates)
    : gpu_(gpu),
      cpu_(cpu),
      host_cache_(host_cache),
      rates_(rates),
      cache_(host_cache.layers(), prepare(), Cache::Horizon::kLongRun) {}

ExpertGpu::~ExpertGpu() {
  try {
    gpu_.await_prefetches();
    gpu_.finish();
  } catch (const std::exception& error) {
    log::debug("{}", error.what());
  }
}

template <class T>
const T* ExpertGpu::put(const T* values, size_t count) {
  if (values == nullptr || count == 0) return nullptr;
  std::byte* const memory = constants_.emplace_back(gpu_.allocate(sizeof(T) * count, compute::Lifetime::kModel)).get();
  gpu_.upload(memory, values, sizeof(T) * count);
  return reinterpret_cast<const T*>(memory);
}

/// Takes all memory but the experts'. Returns what is left for those.
size_t ExpertGpu::prepare() {
  const std::vector<Layer>& layers = host_cache_.layers();
  size_t batch_bytes = 0;
  size_t expert_bytes = 0;
  for (const Layer& layer : layers) {
    const size_t biases = static_cast<size_t>(layer.count) * layer.shape.hidden;
    extras_.push_back({put(layer.scales.data(), layer.scales.size()),
                       {put(layer.host_biases.gate, biases), put(layer.host_biases.up, biases)}});
    batch_bytes = std::max(batch_bytes, Batch(compute::Scratch::placeholder(), kMaxExpertGpuChoices, layer).bytes);
    expert_bytes = std::max(expert_bytes, layer.shape.bytes);
  }
  std::vector<int> order(kMaxExpertGpuChoices);
  std::iota(order.begin(), order.end(), 0);
  order_ = put(order.data(), order.size());
  on_host_ = gpu_.allocate_host(batch_bytes);
  on_gpu_ = gpu_.allocate(batch_bytes, compute::Lifetime::kModel);
  staging_ = gpu_.allocate_host(expert_bytes);
  for (int choices = kMaxExpertGpuChoices; choices > 0; choices /= 2) {
    for (int layer = 0; layer < std::ssize(layers); ++layer) gpu_.reserve_for_step(program_for(layer, choices));
  }
  return gpu_.arena().spare_bytes();
}

compute::Program ExpertGpu::program_for(int layer, int choices) const {
  return [this, layer, choices] {
    const Layer& own = host_cache_.layers()[layer];
    const Batch batch(on_gpu_.get(), choices, own);
    const compute::SelectedExperts selected = {batch.experts, nullptr, choices, 1};
    gpu_.apply_jobs({own.shape, batch.input, selected, batch.outputs, extras_[layer].scales, extras_[layer].biases},
                    {batch.jobs.data(), static_cast<int>(batch.jobs.size()), order_});
  };
}

bool ExpertGpu::holds(int layer, int expert) const {
  return cache_.find(layer, expert) && arriving_ != ExpertId{layer, expert};
}

void ExpertGpu::begin(int layer) {
  await_results();  // After a failure, the last layer's may never have been asked for.
  is_link_free();
  cache_.release();
  layer_ = layer;
  taken_.clear();
  choices_ = 0;
}

bool ExpertGpu::is_faster_for(const Use& use) const {
  const compute::ExpertShape& shape = host_cache_.layers()[layer_].shape;
  const double otherwise = host_cache_.cache().find(layer_, use.expert) ? rates_.ram : rates_.disk;
  return use.count * plan::choice_bytes(shape.width) * rates_.link <= static_cast<double>(shape.bytes) * otherwise;
}

std::span<const Use> ExpertGpu::take(std::vector<Use>& misses) {
  std::ranges::copy_if(misses, std::back_inserter(taken_),
                       [&](const Use& use) { return holds(layer_, use.expert) && is_faster_for(use); });
  std::ranges::sort(taken_, {}, [](const Use& use) { return std::pair(use.count, use.expert); });
  auto end = taken_.begin();
  for (; end != taken_.end() && choices_ + end->count <= kMaxExpertGpuChoices; ++end) {
    cache_.hold(layer_, end->expert);
    choices_ += end->count;
  }
  taken_.erase(end, taken_.end());
  std::erase_if(misses, [&](const Use& use) { return std::ranges::count(taken_, use.expert, &Use::expert) > 0; });
  return taken_;
}

void ExpertGpu::gather(compute::Operand input, int first_row, const int* order) {
  const Layer& layer = host_cache_.layers()[layer_];
  const Batch here(on_host_.get(), padded(choices_), layer);
  int place = 0;
  for (const Use& use : taken_) {
    for (const int choice : std::span(order + use.first, use.count)) {
      const compute::Operand to = here.input.slice(place++, 1);
      const int row = choice / layer.used - first_row;
      if (row < 0 || row >= input.count()) continue;
      for (const Copy& copy : input_copies(layer.shape, to, input.slice(row, 1)))
        std::memcpy(copy.to, copy.from, copy.bytes);
    }
  }
}

void ExpertGpu::start() {
  const Layer& layer = host_cache_.layers()[layer_];
  const int size = padded(choices_);
  const Batch here(on_host_.get(), size, layer);
  const Batch there(on_gpu_.get(), size, layer);
  std::ranges::fill(here.jobs, ExpertJob{});
  std::fill_n(here.experts, size, 0);
  auto job = here.jobs.begin();
  int row = 0;
  for (const Use& use : taken_) {
    std::byte* const weights = address(cache_.find(layer_, use.expert).value_or(0));
    for (int done = 0; done < use.count; done += ExpertJob::kMaxRows)
      *job++ = {weights, nullptr, row + done, std::min(use.count - done, ExpertJob::kMaxRows)};
    std::fill_n(here.experts + row, use.count, use.expert);
    row += use.count;
  }

  is_running_ = true;
  gpu_.start_upload(on_gpu_.get(), on_host_.get(), reinterpret_cast<std::byte*>(here.experts + size) - on_host_.get());
  for (const Copy& copy : input_copies(layer.shape, there.input, here.input.slice(0, choices_)))
    gpu_.start_upload(copy.to, copy.from, copy.bytes);
  // Unlike other passes, a step does not wait for the expert that is on its way.
  gpu_.run_step(static_cast<uint64_t>(layer_) * kMaxExpertGpuChoices + size, program_for(layer_, size));
  gpu_.start_download({here.outputs.data, there.outputs.data, sizeof(float) * choices_ * layer.shape.width});
}

void ExpertGpu::finish(compute::Rows outputs) {
  if (!is_running_) return;
  await_results();
  const Batch here(on_host_.get(), padded(choices_), host_cache_.layers()[layer_]);
  std::copy_n(here.outputs.data, here.outputs.slice(0, choices_).size(), outputs.data);
}

void ExpertGpu::await_results() {
  if (std::exchange(is_running_, false)) gpu_.finish();
}

void ExpertGpu::offer(int expert, bool is_prompt) {
  if (!is_link_free() || cache_.find(layer_, expert) || !host_cache_.is_ready(layer_, expert)) return;
  const std::optional<int> slot = cache_.coldest_slot(layer_);
  if (!slot) return;
  if (!cache_.is_empty(*slot)) {
    if (is_prompt || !may_replace(*slot, expert)) return;
    host_cache_.set_spare(cache_.occupant(*slot), false);
  }
  const size_t bytes = host_cache_.layers()[layer_].shape.bytes;
  copy_on_all_threads(cpu_, staging_.get(), host_cache_.weights(layer_, expert), bytes);
  cache_.admit(layer_, expert);
  arriving_ = {layer_, expert};
  gpu_.prefetch({address(*slot), staging_.get(), bytes});
}

/// Nothing is copied back over this link, so an expert that RAM lacks stays until RAM would give it up too.
bool ExpertGpu::may_replace(int slot, int expert) {
  constexpr double kTwiceAsHot = 1;
  return cache_.heat(layer_, expert) > cache_.heat_in(slot) + kTwiceAsHot &&
         !host_cache_.would_take_back(cache_.occupant(slot));
}

void ExpertGpu::drop(int expert) {
  if (!holds(layer_, expert)) return;
  cache_.evict(cache_.find(layer_, expert).value_or(0));
  host_cache_.set_spare({layer_, expert}, false);
}

/// It also notes the arrival of the expert that was on its way.
bool ExpertGpu::is_link_free() {
  if (!arriving_) return true;
  if (gpu_.prefetch_backlog() > 0) return false;
  host_cache_.set_spare(*arriving_, true);
  arriving_.reset();
  return true;
}

}  // namespace moraine::experts
