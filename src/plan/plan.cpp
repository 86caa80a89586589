#include "plan/plan.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/saturating.h"
#include "base/units.h"
#include "compute/tensors.h"
#include "plan/search.h"

namespace moraine::plan {
namespace {

using compute::kPageTokens;

/// A server's checkpoints of recurrent state, beyond the two that every plan has room for. Three more conversations
/// each get one for the system prompt and one for the latest turn.
constexpr int kServerCheckpoints = 6;
/// An explicit size for the prefix cache goes before an automatic context, down to this length.
constexpr int kLeastUsefulContext = 4096;
/// Up to this length, context gets memory before anything optional does.
constexpr int kEssentialContext = 32768;
constexpr uint64_t kUnlimited = UINT64_MAX / 2;

/// The CPU's shares of the layers to try, in turn.
std::vector<CpuShare> cpu_shares(const ModelSizes& model, const Limits& limits, bool has_gpu) {
  const int layers = model.layer_count();
  if (!limits.split.empty()) {
    const int64_t given = std::accumulate(limits.split.begin(), limits.split.end(), int64_t{0});
    if (given > layers) fail<UsageError>("--split gives out {} layers, but the model has {}.", given, layers);
    const int rest = layers - static_cast<int>(given);
    int first = rest;
    for (const int count : limits.split) check_cut(model, std::exchange(first, first + count));
    return {{rest, rest}};
  }
  if (!has_gpu || (!limits.gpus && limits.vram.empty())) return {{0, layers}};
  // A user who names a GPU or caps its memory means to use it. A layer on the CPU rounds differently, so an MoE model
  // evicts experts instead, and has the same logits under every cap at which it runs.
  if (model.total().expert_bytes > 0) return {{0, 0}};
  return {{0, 0}, {0, layers - 1}};
}

/// The arrangements that the limits allow.
struct SearchSpace {
  std::vector<Candidate> gpus;
  std::vector<CpuShare> shares;

  std::optional<Arrangement> best(Problem problem, int context) const {
    problem.context = context;
    for (const CpuShare& share : shares) {
      if (std::optional<Arrangement> arrangement = search(problem, share, gpus)) return arrangement;
    }
    return std::nullopt;
  }

  /// Tries each GPU as an expert GPU too, and notes the best one in `problem`.
  std::optional<Arrangement> fastest(Problem& problem) const {
    std::optional<Arrangement> found = best(problem, problem.context);
    for (const Candidate& gpu : gpus) {
      // Unified memory would come out of the RAM that holds experts already.
      if (!found || gpus.size() == 1 || gpu.layers || gpu.profile.is_unified) continue;
      Problem helped = problem;
      helped.expert_gpu = &gpu;
      std::optional<Arrangement> other = best(helped, problem.context);
      if (!other || !other->steps.back().stage.expert_gpu || other->seconds(helped) >= found->seconds(problem))
        continue;
      found = std::move(other);
      problem.expert_gpu = &gpu;
    }
    return found;
  }

  /// The longest context up to `most` that fits. If none does, the shortest.
  int longest_context(const Problem& problem, int most) const {
    if (best(problem, most)) return most;
    int pages = 1;
    for (int too_many = ceil_div(most, kPageTokens); pages + 1 < too_many;) {
      const int middle = std::midpoint(pages, too_many);
      (best(problem, middle * kPageTokens) ? pages : too_many) = middle;
    }
    return std::min(most, pages * kPageTokens);
  }

  /// The context when the user names none. It is 7/8 of the longest that fits, and half of it beyond `kAgentContext`,
  /// so that experts and prefill chunks keep some memory. It is never below the largest power of two that fits, up to
  /// `kEssentialContext`.
  int automatic_context(const Problem& problem) const {
    const int wanted = wanted_context(problem.model, gpus);
    const int longest = longest_context(problem, 2 * wanted);
    const auto essential = static_cast<int>(std::bit_floor<unsigned>(std::min(longest, kEssentialContext)));
    const int affordable = std::max({essential, std::min(longest - longest / 8, kAgentContext), longest / 2});
    return std::min(wanted, round_up(affordable, kPageTokens));
  }

  int context_for(const Problem& problem, std::optional<int> asked) const {
    return asked ? longest_context(problem, *asked) : automatic_context(problem);
  }
};

/// Whether the prefix cache has an explicit size that can be had.
bool grants_cache_ram(Problem problem, const Serving& serving, const SearchSpace& space, std::optional<int> context) {
  if (!serving.cache_ram || *serving.cache_ram >= problem.ram) return false;
  problem.reserved_ram = serving.request_ram + *serving.cache_ram;
  return space.best(problem, context.value_or(std::min(kLeastUsefulContext, problem.model.context))).has_value();
}

/// Sets the context and a server's reserve of RAM, and returns the prefix cache's part of that. Two parts give way to a
/// context that is essential or was asked for: first the checkpoints of further conversations, then as much of the
/// requests' share as the program's own allowance has room for.
uint64_t plan_for_serving(Problem& problem, const Serving& serving, const SearchSpace& space,
                          std::optional<int> context) {
  const bool is_granted = grants_cache_ram(problem, serving, space, context);
  const uint64_t granted = is_granted ? serving.cache_ram.value_or(0) : 0;
  const uint64_t checkpoints =
      std::min(kServerCheckpoints * problem.model.total().recurrent_bytes, serving.cache_ram.value_or(kUnlimited));
  const uint64_t absorbed = std::min(serving.request_ram, kLeastRequestRam);
  const uint64_t fixed = granted + serving.request_ram - absorbed;
  uint64_t yielding = absorbed + (is_granted ? 0 : checkpoints);

  problem.reserved_ram = fixed;
  const int least_context = std::min(space.context_for(problem, context), context.value_or(kEssentialContext));
  problem.reserved_ram = fixed + yielding;
  problem.context = std::max(space.context_for(problem, context), least_context);
  while (yielding > 0 && !space.best(problem, problem.context)) {
    yielding = less(yielding, std::max(yielding / 4, kMiB));
    problem.reserved_ram = fixed + yielding;
  }
  return granted + less(yielding, absorbed);
}

[[noreturn]] void fail_for_vram(const ModelSizes& model, CpuShare cpu, std::span<const Candidate> gpus) {
  const auto fail_if_short = [&](const Candidate& gpu, const Range& range, const std::string& subject) {
    const uint64_t least = least_vram(model, gpu.profile, range);
    if (least <= gpu.budget) return;
    fail("{} at least {} MiB of VRAM, and {} {} MiB. {}, give the GPU fewer layers with --split, or use --gpus none.",
         subject, ceil_div(least, kMiB), gpu.is_capped ? "--vram allows" : "the GPU has free", gpu.budget / kMiB,
         gpu.is_capped ? "Raise it" : "Close other programs");
  };
  int first = cpu.least;
  for (const Candidate& gpu : gpus) {
    const int layers = gpu.layers.value_or(0);
    if (layers > 0) fail_if_short(gpu, {model, first, layers}, fmt::format("The layers of GPU {} need", gpu.number));
    first += layers;
  }
  fail_if_short(*std::ranges::max_element(gpus, {}, &Candidate::budget), {model, 0, model.layer_count()},
                "This model needs");
  fail("This model does not fit the memory of these GPUs. Use --gpus none.");
}

/// Names the memory that is short, for a problem that has the shortest context already.
[[noreturn]] void fail_for_memory(Problem problem, const Limits& limits, CpuShare cpu,
                                  std::span<const Candidate> gpus) {
  const bool is_capped = limits.ram && *limits.ram == problem.ram;
  const uint64_t allowed = std::exchange(problem.ram, kUnlimited);
  std::optional<Arrangement> arrangement = search(problem, cpu, gpus);
  if (!arrangement) fail_for_vram(problem.model, cpu, gpus);
  uint64_t least = 0;
  for (; arrangement; arrangement = search(problem, cpu, gpus)) {
    least = arrangement->ram.floor();
    problem.ram = least - kMiB;
  }
  fail<ShortOfRam>("This model needs at least {} MiB of RAM, and {} {} MiB. {}, or choose a smaller quantisation.",
                   ceil_div(least, kMiB), is_capped ? "--ram allows" : "the system can spare", allowed / kMiB,
                   is_capped ? "Raise it" : "Close other programs");
}

Forecast forecast(const Problem& problem, const Arrangement& arrangement) {
  const auto seconds = [&](const auto& work) {
    Effort effort;
    for (const auto& [gpu, stage] : arrangement.steps) {
      const Range range(problem.model, stage.first_layer, stage.layers);
      effort = effort + work(Worker{problem, gpu, range, stage});
    }
    return arrangement.seconds(problem, effort);
  };
  Forecast result = {.decode = 1 / seconds([](const Worker& worker) { return worker.decode(1); }),
                     .turn_seconds = arrangement.seconds(problem)};
  for (const int rows : kForecastPrompts)
    result.prompts.push_back(rows / seconds([rows](const Worker& worker) { return worker.read(rows); }));
  return result;
}

std::string why_unused(const Problem& problem, const Candidate& gpu, const Arrangement& arrangement) {
  if (gpu.layers) return "--split gives it no layer.";
  if (fits(problem, &gpu, {problem.model, 0, 1}).empty())
    return fmt::format("Its {} of memory do not hold a layer.", format_size(gpu.budget));
  constexpr double kMuchFaster = 4;
  const bool has_slow_link = std::ranges::any_of(arrangement.steps, [&](const Arrangement::Step& step) {
    return step.gpu != nullptr && step.gpu->profile.link_rate > kMuchFaster * gpu.profile.link_rate;
  });
  return has_slow_link
             ? fmt::format("Over its link of {:.2g} GB/s, it would slow the model down.", gpu.profile.link_rate / 1e9)
             : "The model is faster without it.";
}

std::vector<LeftOut> left_out(const Problem& problem, const Limits& limits, std::span<const Candidate> gpus,
                              const Arrangement& arrangement) {
  std::vector<LeftOut> unused;
  const std::vector<GpuProfile>& all = problem.machine.gpus;
  for (const int number : allowed_gpus(limits, static_cast<int>(all.size()))) {
    if (!all[number].unusable.empty()) unused.push_back({number, all[number].unusable});
  }
  for (const Candidate& gpu : gpus) {
    if (&gpu != problem.expert_gpu && std::ranges::count(arrangement.steps, &gpu, &Arrangement::Step::gpu) == 0)
      unused.push_back({gpu.number, why_unused(problem, gpu, arrangement)});
  }
  return unused;
}

}  // namespace

void check_cut(const ModelSizes& model, int first) {
  const auto is_joined = [&](int layer) { return layer < model.layer_count() && model.layers[layer].joined; };
  if (!is_joined(first)) return;
  int start = first;
  int end = first;
  while (is_joined(start)) --start;
  while (is_joined(end)) ++end;
  fail<UsageError>(
      "--split cuts the model before layer {}, but layers {} to {} share their cache and must stay together.", first,
      start, end - 1);
}

uint64_t usable_ram(uint64_t available) { return available - std::min(available / 16, 4 * kGiB); }

Plan make_plan(const Machine& machine, const ModelSizes& model, const Limits& limits, std::optional<int> context,
               int pcs) {
  if (context == 0) context = model.context;  // As in llama.cpp.
  SearchSpace space = {find_candidates(machine, limits)};
  space.shares = cpu_shares(model, limits, !space.gpus.empty());
  Problem problem = {machine, model, std::min(usable_ram(machine.available_ram), limits.ram.value_or(kUnlimited))};
  problem.pcs = pcs;
  uint64_t cache_ram = 0;
  if (limits.serving) {
    cache_ram = plan_for_serving(problem, *limits.serving, space, context);
  } else {
    problem.context = space.context_for(problem, context);
  }
  const std::optional<Arrangement> arrangement = space.fastest(problem);
  if (!arrangement) fail_for_memory(problem, limits, space.shares.back(), space.gpus);

  Plan plan = {.context = problem.context,
               .ram_bytes = arrangement->ram.fixed,
               .cache_ram = cache_ram,
               .forecast = forecast(problem, *arrangement),
               .left_out = left_out(problem, limits, space.gpus, *arrangement)};
  for (const Arrangement::Step& step : arrangement->steps) plan.stages.push_back(step.stage);
  plan.spare_ram = share_ram(problem, arrangement->ram, plan.stages);
  const uint64_t for_wide_steps = settle_step_rows(model, plan.spare_ram, plan.stages);
  plan.spare_ram -= for_wide_steps;
  plan.ram_bytes += for_wide_steps;
  share_pinning(problem.machine.pinnable_ram, plan.stages);
  plan.window = plan.stages.size() == 1 ? plan.stages[0].chunk : problem.window();
  for (const StagePlan& stage : plan.stages) {
    plan.ram_bytes += stage.host_cache_bytes;
    plan.far_bytes += stage.far_bytes;
    plan.disk_bytes += stage.disk_bytes();
  }
  return plan;
}

}  // namespace moraine::plan
