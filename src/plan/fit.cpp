#include "plan/fit.h"

#include <algorithm>
#include <climits>

#include "base/saturating.h"
#include "base/units.h"
#include "compute/tensors.h"
#include "plan/pass_buffers.h"

namespace moraine::plan {
namespace {

using compute::kPageTokens;
using compute::kWideStepRows;

/// On a device that has not rehearsed, the widest narrow step is taken to need the scratch memory of so many prefill
/// rows. That is far more than it has rows, because attention keeps a partial result for each KV split.
constexpr int kEstimatedStepRows = 320;
/// What a driver takes later, for kernels and graphs.
constexpr uint64_t kDriverBytes = 64 * kMiB;
/// The GPU's page tables for pinned RAM, at worst: 8 bytes for 4 KiB.
constexpr uint64_t kPinnedBytesPerTableByte = 512;
/// The program, its tokenizer and its staging buffers; for each GPU, the driver's libraries too.
constexpr uint64_t kProgramBytes = 192 * kMiB;
constexpr uint64_t kDriverRamBytes = 256 * kMiB;

uint64_t part(uint64_t whole, uint64_t share, uint64_t of) {
  return of == 0 ? 0 : static_cast<uint64_t>(static_cast<__uint128_t>(whole) * share / of);
}

uint64_t kv_bytes(const LayerSizes& sizes, int context) { return ceil_div(context, kPageTokens) * sizes.page_bytes; }

int context_in(uint64_t bytes, const LayerSizes& sizes, int most) {
  if (sizes.page_bytes == 0) return most;
  return static_cast<int>(std::min<uint64_t>(most, bytes / sizes.page_bytes * kPageTokens));
}

uint64_t step_scratch(const ModelSizes& model, const GpuProfile* gpu) {
  return gpu != nullptr && gpu->scratch ? gpu->scratch->step : kEstimatedStepRows * model.row_bytes;
}

/// What the device holds however short the sequence is, and outside prefill. A null `gpu` is the CPU.
uint64_t fixed_bytes(const ModelSizes& model, const GpuProfile* gpu, const Range& range) {
  return range.sizes.dense_bytes + range.sizes.recurrent_bytes + StepBuffers(model, range.is_last).on_device() +
         step_scratch(model, gpu);
}

/// What wide steps add to that. The CPU has no KV splits, so its estimate for scratch memory covers them.
uint64_t wide_step_bytes(const ModelSizes& model, const GpuProfile* gpu, bool has_head) {
  const uint64_t buffers =
      StepBuffers(model, has_head, kWideStepRows).on_device() - StepBuffers(model, has_head).on_device();
  if (gpu == nullptr) return buffers;
  const uint64_t narrow = step_scratch(model, gpu);
  return buffers + (gpu->scratch ? gpu->scratch->wide_step : narrow * kWideStepRows / compute::kNarrowStepRows) -
         narrow;
}

/// What the process holds on a GPU besides the arena.
uint64_t outside_bytes(const GpuProfile& gpu, const Range& range, Mode mode) {
  return gpu.overhead_bytes + kDriverBytes +
         (mode == Mode::kTiered ? range.sizes.expert_bytes / kPinnedBytesPerTableByte : 0);
}

uint64_t least_for_experts(const ModelSizes& model, const Range& range, Mode mode) {
  return mode == Mode::kResident ? range.sizes.expert_bytes
                                 : std::min(model.least_cache_bytes, range.sizes.expert_bytes);
}

void add_expert_gpu(const ModelSizes& model, const Candidate& gpu, const Range& range, Fit& fit) {
  // A choice has a row of inputs and one of results on each side, and no more scratch memory than a prefill row.
  const uint64_t batch = sizeof(float) * kMaxExpertGpuChoices * 3 * model.width;
  const uint64_t fixed = batch + kMaxExpertGpuChoices * model.row_bytes;
  const uint64_t arena =
      std::min(less(gpu.budget, outside_bytes(gpu.profile, range, Mode::kResident)), fixed + range.sizes.expert_bytes);
  if (arena < fixed + model.least_cache_bytes) return;
  fit.stage.expert_gpu = {gpu.number, gpu.link_limit, arena, arena - fixed};
  fit.ram.on_expert_gpu = arena - fixed;
  fit.ram.fixed += kDriverRamBytes + batch + model.least_cache_bytes;
}

/// Completes `fit` for a GPU. False if it has no room.
bool fit_on_gpu(const Problem& problem, const Candidate& gpu, const Range& range, Fit& fit) {
  const ModelSizes& model = problem.model;
  StagePlan& stage = fit.stage;
  const bool is_tiered = stage.mode == Mode::kTiered;
  const uint64_t outside = outside_bytes(gpu.profile, range, stage.mode);
  const uint64_t fixed = fixed_bytes(model, &gpu.profile, range);
  const uint64_t least = fixed + stage.scratch_bytes + least_for_experts(model, range, stage.mode);

  uint64_t budget = gpu.budget;
  // With unified memory, VRAM and RAM are one pool. The GPU's expert cache gets half, and the host's the other half.
  if (gpu.profile.is_unified) {
    const uint64_t pool = less(problem.ram, base_ram(problem).fixed + fit.ram.fixed);
    budget = std::min(budget, is_tiered ? pool / 2 : pool);
  }
  const uint64_t for_pages = less(budget, outside + least);
  const uint64_t table = page_table_bytes(problem.context);
  const uint64_t pages = kv_bytes(range.sizes, problem.context) + table;
  if (outside + least > budget) return false;
  if (pages > for_pages) {
    // Prefill then works on a copy of one layer's pages, with a page table and row metadata that lead to it.
    const uint64_t copy =
        ceil_div(problem.context, kPageTokens) * range.layer_page_bytes + table + row_meta_bytes(stage.chunk);
    const uint64_t near = less(for_pages, copy);
    if (near < range.sizes.page_bytes + table) return false;
    stage.near_bytes = near + range.sizes.recurrent_bytes;
    stage.far_bytes = round_up(pages - near, range.sizes.page_bytes);
    if (stage.far_bytes > problem.machine.pinnable_ram) return false;
    fit.ram.fixed += stage.far_bytes;
  }

  stage.gpu = gpu.number;
  stage.link_limit = gpu.link_limit;
  stage.arena_bytes = budget - outside;
  if (is_tiered) {
    stage.cache_bytes = std::min(stage.expert_bytes, stage.arena_bytes - fixed);
    stage.exclusive_bytes = static_cast<uint64_t>(kMostExclusiveShare * static_cast<double>(stage.cache_bytes));
    fit.ram.fixed += model.exchange_bytes;
    fit.ram.kept = stage.exclusive_bytes;
    if (problem.expert_gpu != nullptr && range.is_last) add_expert_gpu(model, *problem.expert_gpu, range, fit);
  } else {
    const uint64_t wide = least + pages + wide_step_bytes(model, &gpu.profile, range.is_last);
    const uint64_t sequences = kWideStepRows * (range.sizes.recurrent_bytes + kv_bytes(range.sizes, 1024));
    stage.arena_bytes = std::min(stage.arena_bytes, wide + sequences);
    if (stage.arena_bytes >= wide) stage.step_rows = kWideStepRows;
    stage.cache_bytes = stage.expert_bytes;
  }
  if (gpu.profile.is_unified) fit.ram.fixed += outside + stage.arena_bytes;
  return true;
}

}  // namespace

int Problem::window() const { return window_for(context); }

Range::Range(const ModelSizes& model, int first_layer, int layers)
    : first(first_layer), count(layers), is_last(first + count == model.layer_count()), sizes(model.sum(first, count)) {
  for (int layer = first; layer < first + count; ++layer)
    layer_page_bytes = std::max(layer_page_bytes, model.layers[layer].page_bytes);
}

RamUse RamUse::operator+(const RamUse& more) const {
  return {fixed + more.fixed,     state + more.state, least + more.least,
          experts + more.experts, kept + more.kept,   on_expert_gpu + more.on_expert_gpu};
}

uint64_t RamUse::for_experts(uint64_t ram) const {
  const uint64_t left = less(ram, fixed);
  if (experts <= left) return experts;
  // With experts on disk, prefill is at its slowest, so some RAM is left for a server's prefix cache. That at most
  // doubles the experts on disk.
  return std::max(least, left - std::min({left / 16, 2 * kGiB, experts - left}));
}

double RamUse::share_in_memory(uint64_t ram, uint64_t elsewhere) const {
  if (experts == 0) return 1;
  return std::min(1.0, static_cast<double>(for_experts(ram) + kept + elsewhere) / static_cast<double>(experts));
}

RamUse base_ram(const Problem& problem) {
  constexpr int kCheckpoints = 2;
  const ModelSizes& model = problem.model;
  return {.fixed =
              kProgramBytes + problem.reserved_ram + model.host_bytes + kCheckpoints * model.total().recurrent_bytes};
}

uint64_t chunk_scratch(const ModelSizes& model, const GpuProfile* gpu, int rows) {
  if (gpu == nullptr || !gpu->scratch || rows == 0) return rows * model.row_bytes;
  return gpu->scratch->chunks.lower_bound(rows)->second;
}

std::vector<Fit> fits(const Problem& problem, const Candidate* gpu, const Range& range) {
  const ModelSizes& model = problem.model;
  std::vector<Mode> modes = {gpu != nullptr ? Mode::kResident : Mode::kCpu};
  if (gpu != nullptr && range.sizes.expert_bytes > 0) modes.push_back(Mode::kTiered);
  // A long context is of no use if tiny chunks make its prefill crawl, so the shortest chunk grows with it.
  const int shortest = std::clamp(problem.context / 32 / kPageTokens * kPageTokens, kPageTokens, 512);

  std::vector<Fit> found;
  for (const Mode mode : modes) {
    for (int chunk = shortest; chunk < 2 * problem.window(); chunk *= 2) {
      Fit fit = {{.mode = mode,
                  .first_layer = range.first,
                  .layers = range.count,
                  .chunk = std::min(chunk, problem.window()),
                  .expert_bytes = range.sizes.expert_bytes}};
      fit.stage.scratch_bytes = chunk_scratch(model, gpu != nullptr ? &gpu->profile : nullptr, fit.stage.chunk);
      fit.ram.fixed = StepBuffers(model, range.is_last).on_host();
      // A prompt's rows wait in RAM between the stages.
      if (range.first > 0 && range.is_last) fit.ram.fixed += residual_bytes(model, problem.window());
      if (mode != Mode::kResident) {
        fit.ram.least = least_for_experts(model, range, mode);
        fit.ram.experts = range.sizes.expert_bytes;
      }
      if (gpu == nullptr) {
        fit.ram.fixed += fixed_bytes(model, nullptr, range) + fit.stage.scratch_bytes;
        fit.ram.state = kv_bytes(range.sizes, problem.context);
        fit.stage.step_rows = kWideStepRows;
      } else {
        fit.ram.fixed += kDriverRamBytes;
        if (!fit_on_gpu(problem, *gpu, range, fit)) break;
      }
      found.push_back(fit);
    }
  }
  return found;
}

uint64_t least_vram(const ModelSizes& model, const GpuProfile& gpu, const Range& range) {
  const auto in_mode = [&](Mode mode) {
    return outside_bytes(gpu, range, mode) + least_for_experts(model, range, mode);
  };
  return std::min(in_mode(Mode::kResident), in_mode(Mode::kTiered)) + fixed_bytes(model, &gpu, range) +
         chunk_scratch(model, &gpu, kPageTokens) + range.sizes.page_bytes + page_table_bytes(kPageTokens);
}

int wanted_context(const ModelSizes& model, std::span<const Candidate> gpus) {
  // The KV cache gets the largest of three sizes: one that is the same on every machine; half of what the dense weights
  // leave on the largest card; and all that the cards leave when they hold the whole model and a full prefill chunk.
  constexpr uint64_t kUsualBytes = 1536 * kMiB;
  // Without this limit on the second, a card that just holds all experts would have to cache them instead.
  constexpr uint64_t kMostSharedBytes = 8 * kGiB;

  const Range all(model, 0, model.layer_count());
  uint64_t largest = 0;
  uint64_t together = 0;
  for (const Candidate& gpu : gpus) {
    if (gpu.profile.is_unified) continue;
    const uint64_t arena = less(gpu.budget, outside_bytes(gpu.profile, all, Mode::kResident));
    largest = std::max(largest, arena);
    together += less(arena, chunk_scratch(model, nullptr, kMaxPromptChunk));
  }
  // The estimates of scratch memory serve here, since they do not change as a GPU is added.
  const uint64_t fixed = fixed_bytes(model, nullptr, all);
  const uint64_t bytes = std::max({kUsualBytes, std::min(less(largest, fixed) / 2, kMostSharedBytes),
                                   less(together, fixed + all.sizes.expert_bytes)});
  return std::min({std::max(context_in(bytes, all.sizes, model.context), kAgentContext), model.context, INT_MAX / 4});
}

uint64_t share_ram(const Problem& problem, const RamUse& use, std::vector<StagePlan>& stages) {
  const ModelSizes& model = problem.model;
  const uint64_t for_experts = use.for_experts(problem.ram);
  const uint64_t missing = use.experts - for_experts;
  uint64_t left = problem.ram - use.fixed;

  // The CPU, which comes first, gets what the GPUs' experts leave. They must leave it room for the context.
  const uint64_t for_cpu = stages[0].gpu ? 0 : std::min(model.least_cache_bytes, stages[0].expert_bytes);
  const uint64_t beyond_least = std::min(for_experts - use.least, problem.ram - use.floor());
  for (StagePlan& stage : stages) {
    if (stage.mode != Mode::kTiered) continue;
    const uint64_t least = std::min(model.least_cache_bytes, stage.expert_bytes);
    stage.host_cache_bytes = least + part(beyond_least, stage.expert_bytes - least, use.experts - use.least);
    stage.exclusive_bytes = std::min(stage.exclusive_bytes, part(missing, stage.exclusive_bytes, use.kept));
    left -= stage.host_cache_bytes;
  }
  if (stages[0].gpu) return left;

  StagePlan& cpu = stages[0];
  const uint64_t spare = problem.ram - use.fixed - for_experts;
  cpu.arena_bytes = std::max(left - spare / 2, use.state + for_cpu);
  cpu.host_cache_bytes = std::min(cpu.expert_bytes, cpu.arena_bytes);
  left -= cpu.arena_bytes;
  // The recurrent state and the page table come from the arena too, though `use` counts them as fixed.
  cpu.arena_bytes += model.sum(0, cpu.layers).recurrent_bytes + page_table_bytes(problem.context);
  return left;
}

uint64_t settle_step_rows(const ModelSizes& model, uint64_t spare_ram, std::vector<StagePlan>& stages) {
  constexpr uint64_t kSpareDivisor = 4;  // The prefix cache has the first claim.
  const uint64_t ram = (1 + stages.size()) * wide_step_bytes(model, nullptr, true);
  if (ram <= spare_ram / kSpareDivisor &&
      std::ranges::min(stages, {}, &StagePlan::step_rows).step_rows == kWideStepRows)
    return ram;
  for (StagePlan& stage : stages) stage.step_rows = compute::kNarrowStepRows;
  return 0;
}

void share_pinning(uint64_t pinnable, std::vector<StagePlan>& stages) {
  uint64_t wanted = 0;
  for (const StagePlan& stage : stages) {
    pinnable = less(pinnable, stage.far_bytes);
    if (stage.gpu) wanted += stage.host_cache_bytes;
  }
  if (wanted <= pinnable) return;
  for (StagePlan& stage : stages) stage.pin_limit = stage.gpu ? part(pinnable, stage.host_cache_bytes, wanted) : 0;
}

}  // namespace moraine::plan
