#include "experts/station.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/units.h"
#include "compute/check/open_checked.h"
#include "compute/device_full.h"
#include "experts/host_store.h"
#include "experts/resident_store.h"
#include "experts/tiered_store.h"

namespace moraine::experts {
namespace {

[[noreturn]] void fail_for_ram(uint64_t bytes) {
  fail<compute::DeviceFull>("The {} of RAM for sequences are full. Raise --ram, or lower --ctx.", format_size(bytes));
}

}  // namespace

Station::Station(const plan::Stage& stage, std::vector<Layer> layers, compute::Cpu& cpu,
                 const compute::GpuOptions& options)
    : stage_(stage), layers_(std::move(layers)), cpu_(cpu), link_(stage.link_limit) {
  if (!stage.gpu) return;
  compute::GpuOptions chosen = options;
  if (stage.reads_disk()) chosen.handoff = compute::Handoff::kSync;  // No kernel may spin for as long as a disk takes.
  gpu_ = compute::open_checked(*stage.gpu, chosen);
  gpu_->reserve(stage.arena_bytes);
}

void Station::load_experts(const plan::Machine& machine, platform::DiskQueue& disk, std::span<const float> uses,
                           const Progress& progress) {
  if (stage_.mode == plan::Mode::kResident || layers_.empty()) {
    store_ = std::make_unique<ResidentStore>(device(), cpu_, layers_, progress);
    return;
  }
  shelf_ = std::make_unique<Shelf>(layers_, stage_.shelf_bytes, disk, gpu_.get());
  shelf_->recall(uses);
  shelf_->fill(cpu_, progress);
  if (gpu_) {
    const TieredStore::Options options = {rates_for(machine), stage_.chunk, stage_.kept_bytes};
    store_ = std::make_unique<TieredStore>(*gpu_, cpu_, *shelf_, link_, options);
  } else {
    store_ = std::make_unique<HostStore>(cpu_, *shelf_);
  }
}

double Station::link_rate(const plan::Machine& machine) const {
  const double rate = machine.gpus[stage_.gpu.value_or(0)].link_rate;
  return stage_.link_limit > 0 ? std::min<double>(rate, stage_.link_limit) : rate;
}

Rates Station::rates_for(const plan::Machine& machine) const {
  const compute::ExpertShape& shape = layers_[0].shape;
  const double products_per_byte = 3.0 * shape.width * shape.hidden / static_cast<double>(shape.bytes);
  return {1 / link_rate(machine), 1 / machine.cpu.speed.bytes, products_per_byte / machine.cpu.speed.products};
}

void Station::cross_link(size_t bytes) {
  link_.carry(bytes);
  link_.await();
}

bool Station::may_time_out() const {
  return stage_.mode == plan::Mode::kTiered && gpu_->options().handoff == compute::Handoff::kSpin;
}

void Station::note_time_out() {
  constexpr double kRecurringSeconds = 600;
  const std::optional<Stopwatch> earlier = std::exchange(since_time_out_, Stopwatch());
  if (!earlier || earlier->seconds() > kRecurringSeconds)
    return log::info("The process was held up for over a second, so a step is repeated.");
  log::warning("The process was held up again, so --handoff sync takes over on {}.", gpu_->name());
  gpu_->stop_spinning();
}

compute::Buffer Station::allocate_state(size_t bytes, bool is_page) {
  if (is_page && stage_.far_bytes > 0 && state_bytes_ + bytes > stage_.near_bytes) return allocate_far(bytes);
  if (!gpu_ && state_bytes_ + bytes + Cache::least_bytes(layers_) > stage_.arena_bytes)
    fail_for_ram(stage_.arena_bytes);
  const compute::Buffer memory = device().allocate(bytes, compute::Lifetime::kSequence);
  set_state_bytes(state_bytes_ + bytes);
  return {memory.get(), [this, memory, bytes](std::byte*) { set_state_bytes(state_bytes_ - bytes); }};
}

compute::Buffer Station::allocate_far(size_t bytes) {
  if (far_bytes_ + bytes > stage_.far_bytes) fail_for_ram(stage_.far_bytes);
  const compute::Buffer memory = gpu_->allocate_host(bytes);
  far_bytes_ += bytes;
  return {memory.get(), [this, memory, bytes](std::byte*) { far_bytes_ -= bytes; }};
}

uint64_t Station::room_for_state() const {
  if (gpu_) return gpu_->arena().spare_bytes();
  return stage_.reads_disk() ? stage_.arena_bytes / 2 : stage_.arena_bytes - stage_.shelf_bytes;
}

void Station::set_state_bytes(uint64_t bytes) {
  state_bytes_ = bytes;
  if (shelf_ && !gpu_) shelf_->resize(stage_.arena_bytes - state_bytes_);
}

}  // namespace moraine::experts
