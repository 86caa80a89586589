#include "placement/stage.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/units.h"
#include "compute/check/open_checked.h"
#include "compute/device_full.h"
#include "compute/slow_link.h"
#include "experts/host_store.h"
#include "experts/resident_store.h"
#include "experts/tiered_store.h"

namespace moraine::placement {
namespace {

[[noreturn]] void fail_for_ram(uint64_t bytes) {
  fail<compute::DeviceFull>("The {} of RAM for sequences are full. Raise --ram, or lower --ctx.", format_size(bytes));
}

std::unique_ptr<compute::Gpu> open_gpu(int number, const compute::GpuOptions& options, uint64_t link_limit,
                                       uint64_t arena_bytes) {
  std::unique_ptr<compute::Gpu> gpu = compute::open_checked(number, options);
  if (link_limit > 0) gpu = compute::with_slow_link(std::move(gpu), link_limit);
  gpu->reserve(arena_bytes);
  return gpu;
}

double limited(double rate, uint64_t limit) { return limit > 0 ? std::min<double>(rate, limit) : rate; }

}  // namespace

Stage::Stage(const plan::StagePlan& plan, std::vector<experts::Layer> layers, compute::Cpu& cpu,
             const compute::GpuOptions& options)
    : plan_(plan), layers_(std::move(layers)), cpu_(cpu) {
  if (!plan.gpu) return;
  compute::GpuOptions chosen = options;
  if (plan.reads_disk()) chosen.handoff = compute::Handoff::kSync;  // No kernel may spin for as long as a disk takes.
  // On one card, an expert GPU's work could be queued behind the kernel that waits for it.
  const std::optional<plan::ExpertGpuPlan>& further = plan.expert_gpu;
  if (further && further->gpu == *plan.gpu) chosen.handoff = compute::Handoff::kSync;
  gpu_ = open_gpu(*plan.gpu, chosen, plan.link_limit, plan.arena_bytes);
  if (!further) return;
  chosen.handoff = compute::Handoff::kSync;  // It never waits for the host.
  further_gpu_ = open_gpu(further->gpu, chosen, further->link_limit, further->arena_bytes);
}

std::vector<compute::Gpu*> Stage::gpus() const {
  std::vector all = {gpu_.get(), further_gpu_.get()};
  std::erase(all, nullptr);
  return all;
}

void Stage::load_experts(std::vector<experts::Layer> loaded, const plan::Machine& machine, platform::DiskQueue& disk,
                         std::span<const float> uses, const Progress& progress) {
  layers_ = std::move(loaded);
  if (plan_.mode == plan::Mode::kResident || layers_.empty()) {
    store_ = std::make_unique<experts::ResidentStore>(device(), cpu_, layers_, progress);
    return;
  }
  host_cache_ =
      std::make_unique<experts::HostCache>(layers_, plan_.host_cache_bytes, disk, gpu_.get(), plan_.pin_limit);
  host_cache_->recall(uses);
  host_cache_->fill(cpu_, progress);
  if (gpu_) {
    const experts::Rates rates = rates_for(machine);
    if (const std::optional<plan::ExpertGpuPlan>& further = plan_.expert_gpu) {
      const double from_ram = 1 / (1 / rates.link + 1 / rates.cpu);
      const experts::ExpertGpu::Rates own = {1 / limited(machine.gpus[further->gpu].link_rate, further->link_limit),
                                             from_ram, from_ram + 1 / machine.disk_rate};
      expert_gpu_ = std::make_unique<experts::ExpertGpu>(*further_gpu_, cpu_, *host_cache_, own);
    }
    const experts::TieredStore::Options options = {rates, plan_.chunk, plan_.exclusive_bytes, expert_gpu_.get()};
    store_ = std::make_unique<experts::TieredStore>(*gpu_, cpu_, *host_cache_, options);
  } else {
    store_ = std::make_unique<experts::HostStore>(cpu_, *host_cache_);
  }
}

double Stage::link_rate(const plan::Machine& machine) const {
  return limited(machine.gpus[plan_.gpu.value_or(0)].link_rate, plan_.link_limit);
}

experts::Rates Stage::rates_for(const plan::Machine& machine) const {
  const compute::ExpertShape& shape = layers_[0].shape;
  const double products_per_byte = 3.0 * shape.width * shape.hidden / static_cast<double>(shape.bytes);
  return {1 / link_rate(machine), 1 / machine.cpu.speed.bytes, products_per_byte / machine.cpu.speed.products};
}

std::string Stage::assignment() const {
  return fmt::format("{} {} {}\n", plan_.layers, device().name(),
                     gpu_ ? compute::name_of(gpu_->options().kernels) : "");
}

bool Stage::may_time_out() const {
  return plan_.mode == plan::Mode::kTiered && gpu_->options().handoff == compute::Handoff::kSpin;
}

void Stage::note_time_out() {
  constexpr double kRecurringSeconds = 600;
  const std::optional<Stopwatch> earlier = std::exchange(since_time_out_, Stopwatch());
  if (!earlier || earlier->seconds() > kRecurringSeconds)
    return log::info("The process was held up for over a second, so a step is repeated.");
  log::warning("The process was held up again, so --handoff sync takes over on {}.", gpu_->name());
  gpu_->stop_spinning();
}

compute::Buffer Stage::allocate_state(size_t bytes, bool is_page) {
  if (is_page && plan_.far_bytes > 0 && state_bytes_ + bytes > plan_.near_bytes) return allocate_far(bytes);
  if (!gpu_ && state_bytes_ + bytes + experts::Cache::least_bytes(layers_) > plan_.arena_bytes)
    fail_for_ram(plan_.arena_bytes);
  const compute::Buffer memory = device().allocate(bytes, compute::Lifetime::kSequence);
  set_state_bytes(state_bytes_ + bytes);
  return {memory.get(), [this, memory, bytes](std::byte*) { set_state_bytes(state_bytes_ - bytes); }};
}

compute::Buffer Stage::allocate_far(size_t bytes) {
  if (far_bytes_ + bytes > plan_.far_bytes) fail_for_ram(plan_.far_bytes);
  const compute::Buffer memory = gpu_->allocate_host(bytes);
  far_bytes_ += bytes;
  return {memory.get(), [this, memory, bytes](std::byte*) { far_bytes_ -= bytes; }};
}

uint64_t Stage::room_for_state() const {
  if (gpu_) return gpu_->arena().spare_bytes();
  return plan_.reads_disk() ? plan_.arena_bytes / 2 : plan_.arena_bytes - plan_.host_cache_bytes;
}

void Stage::set_state_bytes(uint64_t bytes) {
  state_bytes_ = bytes;
  if (host_cache_ && !gpu_) host_cache_->resize(plan_.arena_bytes - state_bytes_);
}

}  // namespace moraine::placement
