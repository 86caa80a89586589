#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/candidates.h"
#include "plan/model_sizes.h"
#include "plan/stage_plan.h"

/// What fits in which memory.
namespace moraine::plan {

/// The inputs that all stages of a plan share.
struct Problem {
  const Machine& machine;
  const ModelSizes& model;
  uint64_t ram;               ///< For all that the process holds.
  uint64_t reserved_ram = 0;  ///< The part of that for a server's requests and prefix cache.
  int context = 0;            ///< What every stage must have room for.
  int pcs = 1;                ///< That a prompt's chunks pass through as a pipeline, this one included.
  /// If not null, this GPU gets no layers. It serves the last stage, if that is tiered.
  const Candidate* expert_gpu = nullptr;

  int window() const;
};

/// Some consecutive layers.
struct Range {
  Range(const ModelSizes& model, int first_layer, int layers);

  int first;
  int count;
  bool is_last;
  LayerSizes sizes;
  uint64_t layer_page_bytes = 0;  ///< The largest part of a page that one of them has.
};

/// What stages ask of RAM.
struct RamUse {
  uint64_t fixed = 0;
  uint64_t state = 0;    ///< The KV cache at full context. It displaces cached experts as it grows.
  uint64_t least = 0;    ///< The least for experts.
  uint64_t experts = 0;  ///< What would be needed to hold them all.
  uint64_t kept = 0;     ///< The part of `experts` that VRAM can hold exclusively.
  uint64_t on_expert_gpu = 0;

  RamUse operator+(const RamUse& more) const;
  uint64_t floor() const { return fixed + state + least; }
  /// What experts get of `ram`.
  uint64_t for_experts(uint64_t ram) const;
  /// The share of the experts that are in either memory, or in so many bytes `elsewhere`.
  double share_in_memory(uint64_t ram, uint64_t elsewhere = 0) const;
};

/// What the process holds in RAM wherever the layers are.
RamUse base_ram(const Problem& problem);

/// The scratch memory of a prefill chunk. A null `gpu` is the CPU.
uint64_t chunk_scratch(const ModelSizes& model, const GpuProfile* gpu, int rows);

/// One way to run a range. The stage lacks only its share of RAM.
struct Fit {
  StagePlan stage;
  RamUse ram;
};

/// Every way that fits the device's own memory. A null `gpu` is the CPU.
std::vector<Fit> fits(const Problem& problem, const Candidate* gpu, const Range& range);

/// The least VRAM in which a GPU runs a range, with one page and the shortest chunk.
uint64_t least_vram(const ModelSizes& model, const GpuProfile& gpu, const Range& range);

/// The context that is worth planning for if the user names none. It never falls as a GPU grows or is added.
int wanted_context(const ModelSizes& model, std::span<const Candidate> gpus);

/// Gives each stage its share of RAM. Returns what is left for other uses.
uint64_t share_ram(const Problem& problem, const RamUse& use, std::vector<StagePlan>& stages);

/// Leaves the stages their wide steps only if all have room for them, and `spare_ram` has too. Returns the RAM that
/// they take. A tiered stage never has room, since a lone stream would pay for it with cached experts.
uint64_t settle_step_rows(const ModelSizes& model, uint64_t spare_ram, std::vector<StagePlan>& stages);

/// Sets each stage's `pin_limit`, after `share_ram`. KV pages come first, since they cannot do without pinning.
void share_pinning(uint64_t pinnable, std::vector<StagePlan>& stages);

}  // namespace moraine::plan
