#include "compute/slow_link.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

namespace moraine::compute {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

void wait_until(Clock::time_point time) {
  constexpr std::chrono::microseconds kOversleep(200);
  std::this_thread::sleep_until(time - kOversleep);
  while (Clock::now() < time) std::this_thread::yield();
}

/// The timetable of the emulated link.
class Link {
 public:
  explicit Link(uint64_t rate) : rate_(static_cast<double>(rate)) {}

  /// Notes a transfer that starts after those before it.
  void enqueue(size_t bytes) { free_at_ = std::max(free_at_, Clock::now()) + time_for(bytes); }

  /// Waits for a transfer that began at `start`, and has half of the link for as long as others are queued.
  void carry(size_t bytes, Clock::time_point start = Clock::now()) {
    const Clock::duration alone = time_for(bytes);
    const Clock::duration queued = std::max(free_at_, start) - start;
    free_at_ = start + queued + alone;
    wait_until(start + alone + std::min(alone, queued));
  }

  Clock::time_point free_at() const { return free_at_; }
  size_t backlog() const {
    return static_cast<size_t>(std::max(Seconds(free_at_ - Clock::now()).count(), 0.0) * rate_);
  }
  Clock::duration time_for(size_t bytes) const {
    return std::chrono::duration_cast<Clock::duration>(Seconds(static_cast<double>(bytes) / rate_));
  }

 private:
  double rate_;
  Clock::time_point free_at_;
};

/// The values in host memory that `copy` takes to `on_gpu`. Empty if it does not write there.
template <class T>
std::span<const T> source_of(const T* on_gpu, size_t count, const Copy& copy) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(on_gpu) - reinterpret_cast<uintptr_t>(copy.to);
  if (offset >= copy.bytes) return {};
  return {reinterpret_cast<const T*>(static_cast<const std::byte*>(copy.from) + offset), count};
}

/// What a step's kernels read from the host for one layer: the experts that they fetch, and the CPU's result for each
/// choice that is in none of their jobs.
size_t bytes_from_host(const ExpertWork& work, std::span<const ExpertJob> jobs) {
  size_t fetched = 0;
  size_t on_cpu = work.selected.count();
  for (const ExpertJob& job : jobs) {
    if (job.source != nullptr) ++fetched;
    on_cpu -= job.count;
  }
  return fetched * work.shape.bytes + on_cpu * sizeof(float) * work.shape.width;
}

class SlowLinkGpu final : public Gpu {
 public:
  SlowLinkGpu(std::unique_ptr<Gpu> gpu, uint64_t rate) : gpu_(std::move(gpu)), link_(rate) {}

  void upload(void* to, const void* from, size_t bytes) override {
    gpu_->upload(to, from, bytes);
    link_.carry(bytes);
  }
  void start_upload(void* to, const void* from, size_t bytes) override {
    gpu_->start_upload(to, from, bytes);
    link_.carry(bytes);
  }
  void download(void* to, const void* from, size_t bytes) override {
    gpu_->download(to, from, bytes);
    catch_up();
    link_.carry(bytes);
  }
  /// PCIe is full duplex, so this takes nothing from the transfers to the GPU.
  std::function<void()> download_aside(void* to, const void* from, size_t bytes) override {
    return [copy = gpu_->download_aside(to, from, bytes), time = link_.time_for(bytes)] {
      const Clock::time_point start = Clock::now();
      copy();
      std::this_thread::sleep_until(start + time);
    };
  }
  void start_download(const Copy& copy) override {
    gpu_->start_download(copy);
    copied_bytes_ += copy.bytes;
  }

  void prefetch(const Copy& copy) override {
    gpu_->prefetch(copy);
    link_.enqueue(copy.bytes);
    prefetched_ = copy;
  }
  size_t prefetch_backlog() override { return std::max(gpu_->prefetch_backlog(), link_.backlog()); }
  void await_prefetches() override {
    gpu_->await_prefetches();
    stalled_until_ = link_.free_at();
  }
  std::function<void()> bookmark() override {
    return [await = gpu_->bookmark(), until = stalled_until_] {
      await();
      wait_until(until);
    };
  }
  bool is_idle() override { return Clock::now() >= stalled_until_ && gpu_->is_idle(); }
  void finish() override {
    gpu_->finish();
    catch_up();
  }

  void receive(std::span<const Copy> copies) override {
    if (!copies.empty()) {
      gpu_->on_host([this] { received_at_ = Clock::now(); });
      received_ = copies.front();
    }
    gpu_->receive(copies);
  }
  /// A step's jobs have come by `receive`. Its next `receive` waits for the host task that is added here.
  void apply_jobs(const ExpertWork& work, const ExpertJobs& jobs) override {
    if (const auto on_host = source_of(jobs.jobs, jobs.count, std::exchange(received_, {})); !on_host.empty())
      gpu_->on_host([this, work, on_host] { link_.carry(bytes_from_host(work, on_host), received_at_); });
    gpu_->apply_jobs(work, jobs);
  }
  /// In prefill, `host_rows` are the last of a layer's prefetches. A step has paid for the CPU's results already.
  void mix(const Mixture& mixture, Rows residual) override {
    const auto host_rows = source_of(mixture.host_rows, mixture.selected.count(), std::exchange(prefetched_, {}));
    if (!host_rows.empty() && !is_rehearsing()) {
      wait_until(stalled_until_);
      link_.carry(sizeof(float) * residual.width * std::ranges::max(host_rows));
    }
    gpu_->mix(mixture, residual);
  }
  void project(Operand in, std::span<const Projection> projections) override {
    for (const Projection& each : projections) {
      if (each.target.copy != nullptr)
        gpu_->on_host([this, bytes = sizeof(float) * each.target.rows.size()] { copied_bytes_ += bytes; });
    }
    gpu_->project(in, projections);
  }

  // The rest only pass the call on.

  std::string name() const override { return gpu_->name(); }
  GpuOptions options() const override { return gpu_->options(); }
  void stop_spinning() override { gpu_->stop_spinning(); }
  uint64_t overhead_bytes() const override { return gpu_->overhead_bytes(); }
  uint64_t free_bytes() const override { return gpu_->free_bytes(); }
  void reserve(uint64_t bytes) override { gpu_->reserve(bytes); }
  Arena& arena() override { return gpu_->arena(); }
  Buffer allocate(size_t bytes, Lifetime lifetime) override { return gpu_->allocate(bytes, lifetime); }
  Buffer allocate_host(size_t bytes) override { return gpu_->allocate_host(bytes); }
  Buffer pin(Buffer memory, size_t bytes) override { return gpu_->pin(std::move(memory), bytes); }
  const std::byte* mapped(const std::byte* pinned) const override { return gpu_->mapped(pinned); }
  void zero(void* memory, size_t bytes) override { gpu_->zero(memory, bytes); }

  size_t rehearse(PassKind kind, const Program& program) override { return gpu_->rehearse(kind, program); }
  bool is_rehearsing() const override { return gpu_->is_rehearsing(); }
  void reserve_for_step(const Program& program) override { gpu_->reserve_for_step(program); }
  void run_step(uint64_t shape, const Program& program) override { gpu_->run_step(shape, program); }
  void run_once(const Program& program) override { gpu_->run_once(program); }
  void run_prefill(const Program& program) override { gpu_->run_prefill(program); }
  Scratch& scratch() override { return gpu_->scratch(); }
  void fork(const Program& branch) override { gpu_->fork(branch); }
  void join() override { gpu_->join(); }
  void send(std::span<const Copy> copies) override { gpu_->send(copies); }
  void on_host(std::function<void()> task) override { gpu_->on_host(std::move(task)); }
  uint64_t failed_steps() const override { return gpu_->failed_steps(); }
  void set_profiling(bool is_on) override { gpu_->set_profiling(is_on); }
  Profile take_profile() override { return gpu_->take_profile(); }

  void normalise(Rows in, const float* weight, float epsilon, Operand out) override {
    gpu_->normalise(in, weight, epsilon, out);
  }
  void project_groups(Operand in, const Matrix& weights, Rows out) override { gpu_->project_groups(in, weights, out); }
  void feed_forward(Operand in, const FeedForward& weights, Target target) override {
    gpu_->feed_forward(in, weights, target);
  }
  void run(const Routine& routine) override { gpu_->run(routine); }
  void bring(Rows to, Rows staging, const RowSource& source) override { gpu_->bring(to, staging, source); }
  void attend(const Batch& batch, const Attention& attention, const AttentionInput& in, Operand out) override {
    gpu_->attend(batch, attention, in, out);
  }
  void select(const Batch& batch, const Indexer& indexer) override { gpu_->select(batch, indexer); }
  void delta_net(const Batch& batch, const DeltaNet& net, const DeltaNetInput& in, Operand out) override {
    gpu_->delta_net(batch, net, in, out);
  }
  void route(Rows scores, SelectedExperts selected) override { gpu_->route(scores, selected); }
  void apply_experts(const ExpertWork& work, const std::byte* experts, int expert_count) override {
    gpu_->apply_experts(work, experts, expert_count);
  }
  void find_block_maxima(Rows rows, Rows maxima) override { gpu_->find_block_maxima(rows, maxima); }

 private:
  /// Once the real GPU has finished, waits until the emulated one would have.
  void catch_up() {
    wait_until(stalled_until_);
    link_.carry(std::exchange(copied_bytes_, 0));
  }

  std::unique_ptr<Gpu> gpu_;
  Link link_;
  Clock::time_point stalled_until_;  ///< When the prefetches arrive that operations wait for.
  Copy prefetched_{};                ///< The latest since the last `mix`.
  Copy received_{};                  ///< The latest of the step that is being recorded.
  Clock::time_point received_at_;    ///< When the running step last got copies from the host.
  size_t copied_bytes_ = 0;          ///< On their way to the host, and not yet waited for.
};

}  // namespace

std::unique_ptr<Gpu> with_slow_link(std::unique_ptr<Gpu> gpu, uint64_t rate) {
  return std::make_unique<SlowLinkGpu>(std::move(gpu), rate);
}

}  // namespace moraine::compute
