#include "compute/gpu/device.h"

#include <algorithm>
#include <map>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/saturating.h"
#include "base/units.h"
#include "compute/gpu/branch.h"
#include "compute/gpu/multiply.h"
#include "compute/gpu/pinned.h"
#include "compute/gpu/recording.h"
#include "compute/gpu/side_stream.h"
#include "compute/gpu/spin_probe.h"
#include "compute/gpu/timeline.h"
#include "compute/gpu/transfers.h"
#include "compute/routines/routine.h"
#include "platform/drivers.h"
#include "platform/parallel.h"

namespace moraine::gpu {
namespace {

using namespace compute;

/// Gives a variable a value until the end of the scope.
template <class T>
class Temporarily {
 public:
  Temporarily(T& variable, T value) : variable_(variable), before_(std::exchange(variable, std::move(value))) {}
  Temporarily(const Temporarily&) = delete;
  Temporarily& operator=(const Temporarily&) = delete;
  ~Temporarily() { variable_ = std::move(before_); }

 private:
  T& variable_;
  T before_;
};

class GpuDevice final : public Gpu {
 public:
  GpuDevice(int index, const GpuInfo& info, const GpuOptions& options)
      : index_(index), name_(info.name), options_(options), transfers_(index) {
    runtime::check_kernels(index);
    if (!info.has_tensor_cores) options_.kernels = Kernels::kPortable;
    // The portable kernels round attention differently, and the prefix cache's keys include the device's name.
    if (info.has_tensor_cores && options.kernels == Kernels::kPortable) name_ += " (portable kernels)";
    queue_ = {runtime::create_stream(index), options_.kernels == Kernels::kAuto, runtime::pace(index)};
    branch_ = Branch(runtime::create_stream(index));
    side_stream_ = std::make_unique<SideStream>(index);
    while (copiers_.size() < kCopiers) copiers_.emplace_back(index);
    flags_ = allocate_host(sizeof(Flags));
    closed_ = runtime::allocate(index, sizeof(uint32_t));
    runtime::zero(queue_.stream, closed_.get(), sizeof(uint32_t));
    if (options.handoff == Handoff::kAuto)
      options_.handoff = can_spin(index, queue_.stream, channel()) ? Handoff::kSpin : Handoff::kSync;
    // What is in use includes other programs' memory, so it is only an upper bound.
    const runtime::Memory memory = runtime::memory(index);
    overhead_bytes_ = std::min(memory.total - memory.free, memory.context_limit);
  }

  std::string name() const override { return name_; }
  GpuOptions options() const override { return options_; }
  void stop_spinning() override {
    forget_steps();
    options_.handoff = Handoff::kSync;
  }
  uint64_t overhead_bytes() const override { return overhead_bytes_; }
  uint64_t free_bytes() const override {
    const runtime::Memory memory = runtime::memory(index_);
    if (!follows_wddm()) return memory.free;
    // Where the budget is unknown, as under WSL2, the driver's figure may count what the desktop holds as free.
    constexpr uint64_t kDesktopShare = 16;
    const uint64_t guess = less(memory.free, memory.total / kDesktopShare);
    return std::min(memory.free, platform::vram_budget_left(memory.luid).value_or(guess));
  }

  void reserve(uint64_t bytes) override {
    if (follows_wddm() && bytes > free_bytes()) {
      fail("Windows would page {} of VRAM to RAM, as only {} is free. Close other programs or lower --vram.",
           format_size(bytes), format_size(free_bytes()));
    }
    memory_ = runtime::allocate(index_, bytes + kMemoryAlignment);  // Kernels may read a little past their weights.
    arena_ = std::make_unique<Arena>(memory_.get(), bytes);
  }
  Arena& arena() override { return *arena_; }
  Buffer allocate(size_t bytes, Lifetime lifetime) override { return arena_->allocate(bytes, lifetime); }
  Buffer allocate_host(size_t bytes) override { return allocate_pinned(index_, bytes + 1); }
  Buffer pin(Buffer memory, size_t bytes) override { return gpu::pin(index_, memory, bytes); }
  const std::byte* mapped(const std::byte* pinned) const override { return gpu::mapped(index_, pinned); }

  void upload(void* to, const void* from, size_t bytes) override {
    copy_and_wait({to, from, bytes}, from, &SideStream::upload);
  }
  void start_upload(void* to, const void* from, size_t bytes) override {
    runtime::copy(queue_.stream, to, from, bytes);
  }
  void start_download(const Copy& copy) override { runtime::copy(queue_.stream, copy.to, copy.from, copy.bytes); }
  void download(void* to, const void* from, size_t bytes) override {
    copy_and_wait({to, from, bytes}, to, &SideStream::download);
  }
  std::function<void()> download_aside(void* to, const void* from, size_t bytes) override {
    finish();
    return
        [=, this] { side_stream_->download(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes); };
  }
  void zero(void* memory, size_t bytes) override { runtime::zero(queue_.stream, memory, bytes); }
  void prefetch(const Copy& copy) override { transfers_.start(copy); }
  size_t prefetch_backlog() override { return transfers_.backlog(); }
  void await_prefetches() override {
    enter_in_prompt(Part::kLink);
    runtime::order_after(queue_.stream, transfers_.stream());
  }
  std::function<void()> bookmark() override {
    const runtime::Event event = runtime::create_event(index_);
    runtime::record(queue_.stream, event);
    return [event] {
      while (!runtime::has_passed(event)) std::this_thread::yield();
    };
  }
  bool is_idle() override { return runtime::is_idle(queue_.stream); }
  void finish() override { runtime::finish(queue_.stream); }

  size_t rehearse(PassKind kind, const Program& program) override {
    const Temporarily forking(forks_, kind == PassKind::kStep && runs_branches());
    const Temporarily rounding(queue_.rounds_inputs, rounds_inputs(kind));
    const Temporarily nowhere(queue_.stream, runtime::Stream{});
    const Temporarily stack(scratch_, Scratch::for_rehearsal());
    program();
    return scratch_.peak();
  }

  void reserve_for_step(const Program& program) override {
    const size_t bytes = rehearse(PassKind::kStep, program);
    if (bytes <= step_scratch_bytes_) return;
    forget_steps();  // All steps share one scratch stack, and their graphs hold its addresses.
    step_scratch_.reset();
    step_scratch_bytes_ = 0;
    step_scratch_ = allocate(bytes, Lifetime::kSequence);
    step_scratch_bytes_ = bytes;
  }

  void run_step(uint64_t shape, const Program& program) override {
    auto found = steps_.find(shape);
    if (found == steps_.end()) {
      Recording recording = record(program);
      found = steps_.emplace(shape, std::move(recording)).first;
    }
    try {
      found->second.replay();
    } catch (...) {
      ++failed_steps_;
      // The step's host tasks may have started transfers into memory that now changes hands.
      runtime::finish(transfers_.stream());
      throw;
    }
  }

  void run_once(const Program& program) override { run_unrecorded(PassKind::kOnce, program); }
  void run_prefill(const Program& program) override { run_unrecorded(PassKind::kPrefill, program); }

  Scratch& scratch() override { return scratch_; }
  void fork(const Program& branch) override {
    if (!forks_) return branch();
    const Temporarily aside(queue_, is_rehearsing() ? queue_ : branch_.fork(queue_));
    scratch_.keep_after(branch);
  }
  void join() override { branch_.join(queue_.stream); }
  bool is_rehearsing() const override { return !queue_.stream; }
  uint64_t failed_steps() const override { return failed_steps_; }

  void set_profiling(bool is_on) override {
    forget_steps();
    timeline_.reset();
    if (is_on) timeline_.emplace(index_, queue_);
  }
  Profile take_profile() override { return timeline_ ? timeline_->take() : Profile{}; }

  void send(std::span<const Copy> copies) override {
    enter({Part::kWaiting});
    if (recording_ != nullptr) recording_->send(copies);
  }
  void on_host(std::function<void()> task) override {
    if (recording_ != nullptr) recording_->on_host(std::move(task));
  }
  void receive(std::span<const Copy> copies) override {
    enter({Part::kWaiting});
    if (recording_ == nullptr) return;
    if (options_.handoff != Handoff::kSpin) join();  // The graph is cut here.
    recording_->receive(copies);
  }

  void normalise(Rows in, const float* weight, float epsilon, Operand out) override {
    enter({Part::kDense});
    gpu::normalise(queue_, in, weight, epsilon, out);
  }
  void project(Operand in, std::span<const Projection> projections) override {
    enter(cost_of(projections));
    gpu::project(queue_, scratch_, in, projections);
  }
  void project_groups(Operand in, const Matrix& weights, Rows out) override {
    enter(cost_of(weights));
    gpu::project_groups(queue_, scratch_, in, in.width() / weights.in, {weights, {out}});
  }
  void feed_forward(Operand in, const FeedForward& weights, Target target) override {
    const Scratch::Scope scope(scratch_);
    enter(cost_of(weights));
    gpu::feed_forward(queue_, scratch_, in, weights, target);
  }
  void run(const Routine& routine) override {
    if (!is_fused(queue_, routine) && routine.expand(*this)) return;
    const Scratch::Scope scope(scratch_);
    enter(routine.cost());
    gpu::run(queue_, scratch_, routine);
  }
  void bring(Rows to, Rows staging, const RowSource& source) override {
    if (is_rehearsing()) return;
    if (recording_ != nullptr) {
      enter({Part::kWaiting});
      const Copy copies[] = {{to.data, staging.data, sizeof(float) * to.size()}};
      recording_->on_host([source, rows = staging.slice(0, to.count)] { source(0, rows); });
      join();
      return recording_->receive_after_cut(copies);
    }
    for (int first = 0; first < to.count; first += staging.count) {
      const Rows rows = staging.slice(0, std::min(staging.count, to.count - first));
      source(first, rows);
      upload(to.row(first), rows.data, sizeof(float) * rows.size());
    }
  }
  void attend(const Batch& batch, const Attention& attention, const AttentionInput& in, Operand out) override {
    const Scratch::Scope scope(scratch_);
    enter(cost_of(batch, attention, in));
    gpu::attend(queue_, scratch_, batch, attention, in, out);
  }
  void select(const Batch& batch, const Indexer& indexer) override {
    const Scratch::Scope scope(scratch_);
    enter(cost_of(batch, indexer));
    gpu::select(queue_, scratch_, batch, indexer);
  }
  void delta_net(const Batch& batch, const DeltaNet& net, const DeltaNetInput& in, Operand out) override {
    const Scratch::Scope scope(scratch_);
    enter(cost_of(batch, net));
    gpu::delta_net(queue_, scratch_, batch, net, in, out);
  }
  void route(Rows scores, SelectedExperts selected) override {
    enter({Part::kDense});
    gpu::route(queue_, scores, selected);
  }
  void apply_experts(const ExpertWork& work, const std::byte* experts, int expert_count) override {
    const Scratch::Scope scope(scratch_);
    enter(cost_of(work));
    gpu::apply_experts(queue_, scratch_, work, experts, expert_count);
  }
  void apply_jobs(const ExpertWork& work, const ExpertJobs& jobs) override {
    const Scratch::Scope scope(scratch_);
    enter(cost_of(work, jobs));
    gpu::apply_jobs(queue_, scratch_, work, jobs);
    enter_in_prompt(Part::kWaiting);
    if (runs_once_ && !is_rehearsing()) submit_(queue_.stream);  // The CPU now computes its share.
  }
  void find_block_maxima(Rows rows, Rows maxima) override {
    enter({Part::kDense});
    gpu::find_block_maxima(queue_, rows, maxima);
  }
  void mix(const Mixture& mixture, Rows residual) override {
    enter({Part::kDense});
    gpu::mix(queue_, mixture, residual);
  }

 private:
  static constexpr size_t kCopiers = 6;

  Channel channel() const {
    return {reinterpret_cast<Flags*>(flags_.get()), reinterpret_cast<uint32_t*>(closed_.get())};
  }

  void enter(const OperationCost& cost) {
    if (timeline_ && recording_ != nullptr) timeline_->enter(cost);
    enter_in_prompt(cost.part);
  }

  /// Prefill is compute-bound, so its profile counts no bytes.
  void enter_in_prompt(Part part) {
    if (timeline_ && runs_once_) timeline_->enter({part});
  }

  /// Much pageable memory, such as a checkpoint of recurrent state, is shared among several threads.
  void copy_and_wait(const Copy& copy, const void* on_host, decltype(&SideStream::upload) copy_part) {
    constexpr size_t kLeastShared = 16 * kMiB;
    if (copy.bytes < kLeastShared || is_pinned(on_host)) {
      runtime::copy(queue_.stream, copy.to, copy.from, copy.bytes);
      return finish();
    }
    finish();
    platform::run_jobs(kCopiers, [&](size_t part) {
      const size_t first = copy.bytes * part / kCopiers;
      (copiers_[part].*copy_part)(static_cast<std::byte*>(copy.to) + first,
                                  static_cast<const std::byte*>(copy.from) + first,
                                  copy.bytes * (part + 1) / kCopiers - first);
    });
  }

  bool rounds_inputs(PassKind kind) const { return kind == PassKind::kPrefill && queue_.matrix_tiles; }

  void run_unrecorded(PassKind kind, const Program& program) {
    const size_t bytes = rehearse(kind, program);
    const Buffer memory = allocate(bytes, Lifetime::kSequence);
    const Temporarily stack(scratch_, Scratch(memory.get(), bytes));
    const Temporarily rounding(queue_.rounds_inputs, rounds_inputs(kind));
    const Temporarily running(runs_once_, true);
    // Once this returns, the scratch memory may be reused by later work on the main stream. So that stream first waits
    // for the transfers that may still be writing to it, also if the program throws.
    try {
      program();
    } catch (...) {
      await_prefetches();
      throw;
    }
    await_prefetches();
    enter_in_prompt(Part::kOther);
    submit_(queue_.stream);
  }

  /// Whether a step's branches run side by side. A profile needs one thing after another.
  bool runs_branches() const { return queue_.pace.runs_branches && !timeline_; }

  void forget_steps() {
    finish();
    steps_.clear();
  }

  Recording record(const Program& program) {
    reserve_for_step(program);
    const Temporarily forking(forks_, runs_branches());
    Recording recording(queue_, channel(), options_.handoff);
    const Temporarily target(recording_, &recording);
    const Temporarily stack(scratch_, Scratch(step_scratch_.get(), step_scratch_bytes_));
    recording.record([&] {
      try {
        program();
      } catch (...) {
        branch_.abandon(queue_.stream);  // A graph capture cannot end while a branch is open.
        throw;
      }
      join();
      enter({Part::kOther});
    });
    return recording;
  }

  int index_;
  std::string name_;
  GpuOptions options_;
  Transfers transfers_;
  Submitter submit_;
  uint64_t overhead_bytes_ = 0;
  Buffer memory_;
  std::unique_ptr<Arena> arena_;
  Buffer flags_;
  Buffer closed_;
  Scratch scratch_;
  Buffer step_scratch_;
  size_t step_scratch_bytes_ = 0;
  Queue queue_;
  Branch branch_;
  std::unique_ptr<SideStream> side_stream_;  ///< For `download_aside`.
  std::vector<SideStream> copiers_;
  bool forks_ = false;
  bool runs_once_ = false;
  std::optional<Timeline> timeline_;
  std::map<uint64_t, Recording> steps_;
  Recording* recording_ = nullptr;
  uint64_t failed_steps_ = 0;
};

}  // namespace

std::unique_ptr<Gpu> open_device(int index, const GpuInfo& info, const GpuOptions& options) {
  return std::make_unique<GpuDevice>(index, info, options);
}

}  // namespace moraine::gpu
