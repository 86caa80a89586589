#include "probe/timings.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>
#include <vector>

#include "base/stopwatch.h"
#include "platform/pages.h"

namespace moraine::probe {
namespace {

using compute::Buffer;
using compute::Lifetime;
using compute::Operand;
using compute::Rows;
using quant::Type;

constexpr int kWidth = 2048;
/// After so long, a measurement is good enough.
constexpr double kLongSeconds = 0.02;

/// The median of several runs. Other programs slow some down, and a large cache speeds others up.
template <class Run>
double usual_seconds(Run run) {
  constexpr size_t kMostRuns = 25;
  std::vector<double> times;
  const Stopwatch all;
  while (times.size() < kMostRuns && (times.size() < 2 || all.seconds() < 4 * kLongSeconds)) {
    const Stopwatch one;
    run();
    times.push_back(one.seconds());
  }
  std::ranges::sort(times);
  return times[(times.size() - 1) / 2];
}

/// The amount that `run(amount)` does in a second. The amount grows to `most`, unless the device is too slow for that.
template <class Run>
double rate_of(int least, int most, Run run) {
  for (int amount = std::min(least, most);; amount = std::min(4 * amount, most)) {
    const Stopwatch stopwatch;
    run(amount);
    const bool is_long = stopwatch.seconds() > kLongSeconds && amount > least;  // The first run also warms up.
    if (amount == most || is_long) return amount / usual_seconds([&] { run(amount); });
  }
}

}  // namespace

plan::Speed time_cpu(compute::Cpu& cpu, Type gate_and_up, Type down, uint64_t bytes) {
  constexpr int kHidden = 512;
  constexpr int kJobs = 4;
  constexpr int kRows = compute::kNarrowStepRows;
  const compute::ExpertShape shape(gate_and_up, gate_and_up, down, kWidth, kHidden);
  const auto experts = static_cast<int>(std::max<uint64_t>(kJobs, bytes / shape.bytes));
  const Buffer weights = platform::allocate_pages(experts * shape.bytes);
  // In every format, these bytes are ordinary small numbers.
  cpu.parallel_for(experts, [&](int expert) { std::memset(weights.get() + expert * shape.bytes, 0x31, shape.bytes); });

  const Buffer zeros = platform::allocate_pages(kMiB);
  compute::Scratch memory(zeros.get(), kMiB);
  const compute::ExpertWork work = {
      shape, memory.operand(kRows, kWidth), {.rows = kRows, .used = kJobs}, memory.rows(kRows * kJobs, kWidth)};
  std::array<int, kRows * kJobs> order{};
  std::iota(order.begin(), order.end(), 0);
  int next = 0;
  const auto seconds_with = [&](int selected) {
    return usual_seconds([&] {
      std::array<compute::ExpertJob, kJobs> jobs{};
      for (int job = 0; job < kJobs; ++job)
        jobs[job] = {weights.get() + next++ % experts * shape.bytes, nullptr, job * selected, selected};
      cpu.run_once([&] { cpu.apply_jobs(work, {jobs.data(), kJobs, order.data()}); });
    });
  };
  return {kJobs * static_cast<double>(shape.bytes) / seconds_with(1),
          3.0 * kWidth * kHidden * kRows * kJobs / seconds_with(kRows)};
}

void time_gpu(compute::Gpu& gpu, uint64_t bytes, plan::GpuProfile& profile) {
  gpu.reserve(bytes);
  const auto zeroed = [&](size_t size) {
    Buffer buffer = gpu.allocate(size, Lifetime::kModel);
    gpu.zero(buffer.get(), size);
    return buffer;
  };
  const size_t row_bytes = quant::size_of(Type::Q4_0, kWidth);
  const auto weight_rows = static_cast<int>(bytes / 2 / row_bytes / 64 * 64);
  const auto most_rows = static_cast<int>(std::min<uint64_t>(4096, bytes / 4 / (10 * kWidth)));
  const Buffer weights = zeroed(weight_rows * row_bytes);
  const Buffer rest = zeroed(bytes / 4);
  compute::Scratch memory(rest.get(), bytes / 4);
  const Operand in = memory.operand(most_rows, kWidth);
  const Rows out = memory.rows(most_rows, kWidth);

  constexpr int kRepeats = 4;  // So that the wait at the end hardly counts.
  const auto multiply = [&](int rows, int outputs) {
    const compute::Projection product = {{weights.get(), Type::Q4_0, kWidth, outputs}, {{out.data, rows, outputs}}};
    gpu.run_once([&] {
      for (int done = 0; done < kRepeats; ++done)
        gpu.project({in.values.slice(0, rows), in.codes, in.scales}, {&product, 1});
    });
    gpu.finish();
  };
  profile.speed.bytes = kRepeats * row_bytes * rate_of(4, weight_rows, [&](int outputs) { multiply(1, outputs); });
  profile.speed.products = kRepeats * kWidth * rate_of(32 * 64, most_rows * kWidth, [&](int results) {
                             const int outputs = std::clamp(results / most_rows / 64 * 64, 64, kWidth);
                             multiply(results / outputs, outputs);
                           });

  const auto piece = static_cast<int>(std::min<uint64_t>(2 * kMiB, bytes / 4));
  // Not the same piece again and again, which caches on the way would serve faster than they do experts.
  const size_t source_pieces = bytes / 4 / piece;
  const Buffer source = gpu.allocate_host(source_pieces * piece);
  size_t next = 0;
  profile.link_rate =
      piece * rate_of(1, 16, [&](int pieces) {
        for (int done = 0; done < pieces; ++done)
          gpu.prefetch({weights.get(), source.get() + next++ % source_pieces * piece, static_cast<size_t>(piece)});
        gpu.await_prefetches();
        gpu.finish();
      });

  const Operand first = {in.values.slice(0, 1), in.codes, in.scales};
  profile.operation_seconds = 1 / rate_of(4, 256, [&](int operations) {
                                gpu.run_step(operations, [&] {
                                  for (int done = 0; done < operations; ++done)
                                    gpu.normalise(out.slice(0, 1), out.data, 1, first);
                                });
                                gpu.finish();
                              });
}

double time_disk(const platform::InputFile& file, platform::DiskMethod method) {
  constexpr size_t kUnderWay = 8;
  constexpr double kSeconds = 0.5;
  const size_t piece = std::min<uint64_t>(2 * kMiB, file.size());
  const Buffer memory = platform::allocate_pages(kUnderWay * piece);
  platform::DiskQueue queue(method);  // It ends before the memory that it writes.
  const platform::DirectFile& direct = queue.open(file);

  std::vector<uint64_t> pieces(file.size() / piece);
  std::iota(pieces.begin(), pieces.end(), 0);
  std::shuffle(pieces.begin(), pieces.end(), std::mt19937(std::random_device()()));
  std::deque<platform::DiskQueue::Ticket> tickets;
  size_t started = 0;
  const Stopwatch stopwatch;
  for (; started < pieces.size() && stopwatch.seconds() < kSeconds; ++started) {
    if (tickets.size() == kUnderWay) {
      queue.finish(tickets.front());
      tickets.pop_front();
    }
    const platform::DiskRead read = {
        &direct, pieces[started] * piece, {memory.get() + started % kUnderWay * piece, piece}};
    tickets.push_back(queue.start({&read, 1}));
  }
  for (const platform::DiskQueue::Ticket& ticket : tickets) queue.finish(ticket);
  return static_cast<double>(started * piece) / stopwatch.seconds();
}

}  // namespace moraine::probe
