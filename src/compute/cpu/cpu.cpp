#include "compute/cpu/cpu.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <new>

#include "base/error.h"
#include "base/units.h"
#include "compute/cpu/attention.h"
#include "compute/cpu/context.h"
#include "compute/cpu/delta_net.h"
#include "compute/cpu/products.h"
#include "compute/cpu/routines.h"
#include "compute/cpu/rows.h"
#include "compute/cpu/selection.h"
#include "compute/cpu/timeline.h"
#include "compute/routines/routine.h"
#include "platform/pages.h"
#include "platform/topology.h"

namespace moraine::compute {
namespace {

/// Addresses for scratch memory. Only the pages that passes touch cost anything.
struct Reservation {
  Buffer memory;
  size_t bytes = 16 * kGiB;

  Reservation() {
    while (!memory) {
      try {
        memory = platform::allocate_pages(bytes);
      } catch (const Error&) {
        if (bytes <= 16 * kMiB) throw;
        bytes /= 2;
      }
    }
  }
};

class CpuDevice final : public Cpu {
 public:
  CpuDevice(Isa isa, int threads)
      : isa_(isa),
        context_{cpu::kernels_of(isa), cpu::ThreadPool(threads), {reservation_.memory.get(), reservation_.bytes}} {}

  std::string name() const override { return fmt::format("{} ({})", platform::processor_name(), isa_name(isa_)); }
  int threads() const override { return context_.pool.threads(); }
  bool has_spare_processor() const override { return context_.pool.has_spare_processor(); }

  void parallel_for(int count, const std::function<void(int)>& task) override {
    std::atomic<bool> has_failed = false;
    std::exception_ptr failure;
    context_.pool.run(count, [&](cpu::Task next) {
      try {
        if (!has_failed) task(next.index);
      } catch (...) {
        if (!has_failed.exchange(true)) failure = std::current_exception();
      }
    });
    if (failure) std::rethrow_exception(failure);
  }

  Buffer allocate(size_t bytes, Lifetime /*lifetime*/) override {
    if (bytes >= kMiB) return platform::allocate_pages(bytes);
    static constexpr std::align_val_t kAlignment{kMemoryAlignment};
    auto* memory = static_cast<std::byte*>(operator new(bytes, kAlignment, std::nothrow));
    if (memory == nullptr) fail("Cannot allocate {} of RAM. Close other programs, or lower --ctx.", format_size(bytes));
    return {memory, [](std::byte* owned) { operator delete(owned, kAlignment); }};
  }
  Buffer allocate_host(size_t bytes) override { return platform::allocate_pages(bytes); }
  void upload(void* to, const void* from, size_t bytes) override {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  }
  void download(void* to, const void* from, size_t bytes) override { upload(to, from, bytes); }
  std::function<void()> download_aside(void* to, const void* from, size_t bytes) override {
    return [=, this] { download(to, from, bytes); };
  }
  void zero(void* memory, size_t bytes) override { std::fill_n(static_cast<std::byte*>(memory), bytes, std::byte{}); }

  void run_step(uint64_t /*shape*/, const Program& program) override { run_once(program); }
  void run_once(const Program& program) override {
    const std::scoped_lock lock(turn_);
    const Scratch::Scope scope(context_.scratch);
    program();
  }
  Scratch& scratch() override { return context_.scratch; }

  void set_profiling(bool is_on) override { timeline_.set_on(is_on); }
  Profile take_profile() override { return timeline_.take(); }
  void await_disk(uint64_t bytes, const std::function<void()>& wait) override {
    timeline_.run({Part::kDisk, bytes}, wait);
  }

  void normalise(Rows in, const float* weight, float epsilon, Operand out) override {
    timeline_.run({Part::kDense}, [&] { cpu::normalise(context_, in, weight, epsilon, out); });
  }
  void project(Operand in, std::span<const Projection> projections) override {
    timeline_.run(cost_of(projections), [&] { cpu::project(context_, in, projections); });
  }
  void project_groups(Operand in, const Matrix& weights, Rows out) override {
    timeline_.run(cost_of(weights),
                  [&] { cpu::project_groups(context_, in, in.width() / weights.in, {weights, {out}}); });
  }
  void feed_forward(Operand in, const FeedForward& weights, Target target) override {
    timeline_.run(cost_of(weights), [&] { cpu::feed_forward(context_, in, weights, target); });
  }
  void run(const Routine& routine) override {
    if (!routine.expand(*this)) timeline_.run(routine.cost(), [&] { cpu::run(context_, routine); });
  }
  void bring(Rows to, Rows /*staging*/, const RowSource& source) override {
    timeline_.run({Part::kDisk}, [&] { source(0, to); });
  }
  void attend(const Batch& batch, const Attention& attention, const AttentionInput& in, Operand out) override {
    timeline_.run(cost_of(batch, attention, in), [&] { cpu::attend(context_, batch, attention, in, out); });
  }
  void select(const Batch& batch, const Indexer& indexer) override {
    timeline_.run(cost_of(batch, indexer), [&] { cpu::select(context_, batch, indexer); });
  }
  void delta_net(const Batch& batch, const DeltaNet& net, const DeltaNetInput& in, Operand out) override {
    timeline_.run(cost_of(batch, net), [&] { cpu::delta_net(context_, batch, net, in, out); });
  }
  void route(Rows scores, SelectedExperts selected) override {
    timeline_.run({Part::kDense}, [&] { cpu::route(context_, scores, selected); });
  }
  void apply_experts(const ExpertWork& work, const std::byte* experts, int expert_count) override {
    timeline_.run(cost_of(work), [&] { cpu::apply_experts(context_, work, experts, expert_count); });
  }
  void apply_jobs(const ExpertWork& work, const ExpertJobs& jobs) override {
    timeline_.run(cost_of(work, jobs), [&] { cpu::apply_jobs(context_, work, jobs); });
  }
  void mix(const Mixture& mixture, Rows residual) override {
    timeline_.run({Part::kDense}, [&] { cpu::mix(context_, mixture, residual); });
  }

 private:
  Isa isa_;
  Reservation reservation_;
  cpu::Context context_;
  cpu::Timeline timeline_;
  std::mutex turn_;  ///< The stages of a pipeline share the CPU, one program at a time.
};

}  // namespace

std::unique_ptr<Cpu> open_cpu(const CpuOptions& options) {
  const std::vector<Isa> supported = supported_isas();
  const Isa isa = options.isa.value_or(supported.back());
  if (std::ranges::find(supported, isa) == supported.end()) {
    fail("This processor lacks {}. Leave out --isa, or choose {}.", isa_name(isa), isa_name(supported.back()));
  }
  return std::make_unique<CpuDevice>(isa, options.threads);
}

}  // namespace moraine::compute
