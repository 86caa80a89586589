// The speed of a GPU's matrix products, on weights that no cache holds. Each line of standard input is one case, which
// is timed for every number of rows at its end:
//
//     project TYPE IN OUT ROWS...
//     network TYPE WIDTH HIDDEN ROWS...             a feed-forward network
//     experts TYPE WIDTH HIDDEN COUNT USED ROWS...  a whole expert block, with a shared expert of the same shape

#include <fmt/core.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <numeric>
#include <sstream>

#include "base/stopwatch.h"
#include "base/units.h"
#include "compute/check/workbench.h"
#include "compute/gpu_discovery.h"

namespace moraine::compute {
namespace {

using quant::Type;

class Benchmark {
 public:
  explicit Benchmark(Gpu& gpu) : gpu_(gpu) {}

  void run(const std::string& line) {
    std::istringstream words(line);
    std::string kind, name;
    int in = 0, out = 0, count = 0, used = 0;
    words >> kind >> name >> in >> out;
    if (kind == "experts") words >> count >> used;
    const std::optional<Type> type = quant::type_from_name(name);
    if (!words || !type) fail("Cannot understand \"{}\".", line);

    fmt::print("{} {} {} x {}", kind, name, in, out);
    const ExpertShape shape(*type, *type, *type, in, out);
    const size_t bytes = kind == "project" ? quant::size_of(*type, size_t{1} * in * out) : shape.bytes;
    stock(*type, bytes * (count + 1));
    if (count > 0) stock(Type::F32, sizeof(float) * in * count);
    for (int rows = 0; words >> rows;) {
      Workbench bench(gpu_);
      const Operand input = bench.random_operand(rows, in);
      const Rows target = bench.random_rows(rows, kind == "project" ? out : in);
      const float* ones = bench.put(std::vector<float>(in, 1));
      const double seconds = time(rows, [&] {
        if (kind == "project") {
          const Projection projection = {{take(*type, bytes), *type, in, out}, {target}};
          gpu_.project(input, {&projection, 1});
        } else if (kind == "network") {
          gpu_.feed_forward(input, shape.at(take(*type, bytes)), {target});
        } else {
          gpu_.normalise(target, ones, 1e-6F, input);
          expert_block(shape, count, used, input, target);
        }
      });
      fmt::print(" | {}: {:.1f} us", rows, 1e6 * seconds);
      if (kind != "experts" && rows <= kNarrowStepRows)
        fmt::print(" {:.0f} GB/s", static_cast<double>(bytes) / seconds / 1e9);
    }
    fmt::print("\n");
    std::fflush(stdout);
  }

 private:
  struct Pool {
    Buffer memory;
    size_t bytes = 0;
    size_t taken = 0;
  };

  /// Makes sure of random weights that are far larger than the cache, and than `bytes`.
  void stock(Type type, size_t bytes) {
    Pool& pool = pools_[type];
    if (pool.bytes >= bytes) return;
    const std::vector<std::byte> piece = quant::random_weights(type, 2048, 2048, 1);
    pool.bytes = round_up(std::max<size_t>(400 * kMiB, bytes), piece.size());
    pool.memory = gpu_.allocate(pool.bytes, Lifetime::kSequence);
    for (size_t at = 0; at < pool.bytes; at += piece.size())
      gpu_.upload(pool.memory.get() + at, piece.data(), piece.size());
  }

  const std::byte* take(Type type, size_t bytes) {
    Pool& pool = pools_[type];
    if (pool.taken + bytes > pool.bytes) pool.taken = 0;
    const size_t step = std::lcm<size_t>(16, quant::info(type).block_bytes);
    return pool.memory.get() + std::exchange(pool.taken, round_up(pool.taken + bytes, step));
  }

  void expert_block(const ExpertShape& shape, int count, int used, Operand input, Rows residual) {
    Scratch& scratch = gpu_.scratch();
    const Scratch::Scope scope(scratch);
    const int rows = input.count();
    const SelectedExperts selected = {scratch.take<int>(rows * used), scratch.take<float>(rows * used), rows, used};
    const ExpertWork work = {shape, input, selected, scratch.rows(selected.count(), shape.width)};
    const Rows shared = scratch.rows(rows, shape.width);
    const Projection router = {{take(Type::F32, sizeof(float) * shape.width * count), Type::F32, shape.width, count},
                               {scratch.rows(rows, count)}};
    const std::byte* experts = take(shape.gate, shape.bytes * (count + 1));
    gpu_.project(input, {&router, 1});
    gpu_.route(router.target.rows, selected);
    gpu_.apply_experts(work, experts, count);
    gpu_.feed_forward(input, shape.at(experts + shape.bytes * count), {shared});
    gpu_.mix({.selected = selected, .outputs = work.outputs, .shared = shared, .scale = 1e-3F}, residual);
  }

  /// The median time of one call, when many follow one another in a step or a prompt.
  double time(int rows, const Program& call) {
    const int calls = rows <= kNarrowStepRows ? 64 : 4;
    const Program program = [&] {
      for (int i = 0; i < calls; ++i) call();
    };
    ++shape_;
    std::vector<double> seconds(7);
    for (double& sample : seconds) {
      gpu_.finish();
      const Stopwatch watch;
      rows <= kNarrowStepRows ? gpu_.run_step(shape_, program) : gpu_.run_prefill(program);
      gpu_.finish();
      sample = watch.seconds() / calls;
    }
    std::ranges::sort(seconds);
    return seconds[seconds.size() / 2];
  }

  Gpu& gpu_;
  std::map<Type, Pool> pools_;
  uint64_t shape_ = 0;
};

}  // namespace
}  // namespace moraine::compute

int main() try {
  using namespace moraine;
  const std::vector<compute::FoundGpu>& gpus = compute::find_gpus();
  if (gpus.empty()) fail("There is no GPU here.");
  const std::unique_ptr<compute::Gpu> gpu = gpus[0].open({});
  fmt::print("{}\n", gpu->name());
  gpu->reserve(std::min(gpu->free_bytes() / 2, 8 * kGiB));
  compute::Benchmark benchmark(*gpu);
  for (std::string line; std::getline(std::cin, line);) benchmark.run(line);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
