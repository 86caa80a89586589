#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "compute/tensors.h"

namespace moraine::plan {

/// The least context with which a coding agent works: its own instructions and tools take some 20,000 tokens, and it
/// keeps room for an answer.
inline constexpr int kAgentContext = 65536;
/// In prefill every expert crosses PCIe once a chunk, so a GPU takes chunks this long if it has room.
inline constexpr int kMaxPromptChunk = 16384;
/// The CPU helps a GPU with batches up to this size. Larger ones leave it few experts that it could finish in time.
inline constexpr int kMaxSharedRows = 4096;
/// The most (row, expert) pairs of one layer that the CPU computes for a GPU.
inline constexpr int kMaxHostSelected = 8192;
/// The same for an expert GPU.
inline constexpr int kMaxExpertGpuChoices = 1024;
/// The share of a VRAM cache that may hold experts that RAM does not. The rest takes the newcomers.
inline constexpr double kMostExclusiveShare = 7.0 / 8;

enum class Mode {
  kCpu,       ///< The CPU runs the layers.
  kResident,  ///< A GPU runs them, and has all their experts.
  kTiered,    ///< A GPU runs them, and caches some of their experts.
};

/// What one such pair sends over an expert GPU's link: 1.25 bytes for each rounded input, and 4 for each result.
constexpr double choice_bytes(int width) { return 5.25 * width; }

/// A further GPU that runs no layer, and holds and computes some of a tiered stage's experts.
struct ExpertGpuPlan {
  int gpu = 0;
  uint64_t link_limit = 0;
  uint64_t arena_bytes = 0;
  uint64_t cache_bytes = 0;
};

/// Consecutive layers on one device.
struct StagePlan {
  Mode mode = Mode::kCpu;
  std::optional<int> gpu{};  ///< Its number.
  uint64_t link_limit = 0;   ///< If not 0, the PCIe rate to emulate, in bytes a second.
  int first_layer = 0;
  int layers = 0;
  int chunk = 0;                             ///< The most prompt rows that it takes at once.
  int step_rows = compute::kNarrowStepRows;  ///< The batch limit.

  /// A GPU's one allocation. On the CPU, the RAM that sequences and experts share.
  uint64_t arena_bytes = 0;
  uint64_t scratch_bytes = 0;       ///< What a full prefill chunk takes while it runs.
  uint64_t expert_bytes = 0;        ///< Of all its experts.
  uint64_t cache_bytes = 0;         ///< The VRAM for experts, while sequences are short.
  uint64_t exclusive_bytes = 0;     ///< The part of that VRAM for experts that are not in RAM too.
  uint64_t host_cache_bytes = 0;    ///< The RAM for experts.
  uint64_t pin_limit = UINT64_MAX;  ///< How much of that may be pinned.

  /// If VRAM has no room for the whole context, sequences get `near_bytes` of it, and further pages lie in RAM.
  uint64_t near_bytes = 0;
  uint64_t far_bytes = 0;

  std::optional<ExpertGpuPlan> expert_gpu{};

  uint64_t expert_gpu_bytes() const { return expert_gpu ? expert_gpu->cache_bytes : 0; }
  bool reads_disk() const { return mode != Mode::kResident && host_cache_bytes < expert_bytes; }
  /// Of the experts for which no memory has room.
  uint64_t disk_bytes() const {
    return reads_disk() ? expert_bytes - std::min(expert_bytes, host_cache_bytes + exclusive_bytes + expert_gpu_bytes())
                        : 0;
  }
};

}  // namespace moraine::plan
