#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "plan/scratch_sizes.h"

namespace moraine::plan {

/// How fast a processor multiplies quantised weights.
struct Speed {
  double bytes = 0;     ///< A second, with one row, when its memory is the limit.
  double products = 0;  ///< A second, with many rows.
};

// The defaults are those of a modest PC. They stand for what was neither measured nor described.

struct CpuProfile {
  std::string name = "CPU";
  int threads = 8;
  Speed speed = {40e9, 4e11};
  double memory_rate = 40e9;  ///< In bytes a second, for a format that is cheap to unpack. No plan depends on it.
};

struct GpuProfile {
  std::string name = "GPU";
  uint64_t free_bytes = 0;
  uint64_t overhead_bytes = 0;  ///< What the process holds there already.
  bool is_unified = false;      ///< Whether its memory is a part of RAM.
  std::string unusable{};       ///< If not empty, why it cannot run.
  Speed speed = {400e9, 2e13};
  double link_rate = 12e9;          ///< In bytes a second.
  double operation_seconds = 4e-6;  ///< What the smallest operation adds to a step.
  /// For the model that is being planned. Unset, as on a described machine, leaves it to `ModelSizes::row_bytes`.
  std::optional<ScratchSizes> scratch{};
};

struct Machine {
  uint64_t available_ram = 0;
  CpuProfile cpu{};
  std::vector<GpuProfile> gpus{};      ///< By number.
  double disk_rate = 2e9;              ///< In bytes a second.
  uint64_t pinnable_ram = UINT64_MAX;  ///< For experts and KV pages. Windows limits it.
};

inline constexpr uint64_t kLeastRequestRam = uint64_t{48} << 20;

/// What a server keeps for the requests in flight, of the RAM that it may have.
constexpr uint64_t request_ram_of(uint64_t ram) { return std::clamp(ram / 16, kLeastRequestRam, uint64_t{512} << 20); }

/// What a server holds in RAM besides the model.
struct Serving {
  uint64_t request_ram = 0;
  /// For the prefix cache, before any expert. Unset is enough for the checkpoints of a few conversations.
  std::optional<uint64_t> cache_ram{};
};

/// What the user has decided. A list for the GPUs has one value for all of them, or one for each.
struct Limits {
  std::optional<std::vector<int>> gpus{};  ///< Those that may be used. Unset allows all, and empty none.
  std::vector<uint64_t> vram{};            ///< Caps all that the process holds on a GPU.
  std::vector<uint64_t> link_rates{};      ///< Slows a GPU's link to so many bytes a second. 0 leaves it as it is.
  std::vector<int> split{};                ///< Each GPU's number of layers. The CPU takes the rest.
  std::optional<uint64_t> ram{};
  std::optional<Serving> serving{};
};

}  // namespace moraine::plan
