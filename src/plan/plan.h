#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "plan/machine.h"
#include "plan/model_sizes.h"
#include "plan/stage_plan.h"

namespace moraine::plan {

/// The prompts whose speed a plan predicts.
inline constexpr int kForecastPrompts[] = {64, 4096, 16384};

/// In tokens a second, at the start of a context and with warm caches.
struct Forecast {
  double decode = 0;
  std::vector<double> prompts;  ///< By `kForecastPrompts`.
  /// What the plan makes least: the seconds for a prompt of 16,384 tokens and an answer of 2,048.
  double turn_seconds = 0;
};

struct LeftOut {
  int gpu;
  std::string reason;  ///< Whole sentences.
};

struct Plan {
  std::vector<StagePlan> stages;  ///< In the order of their layers.
  int context = 0;
  int window = 0;           ///< The most prompt rows that are in the stages at once.
  uint64_t ram_bytes = 0;   ///< What the process holds once its caches of experts are full.
  uint64_t cache_ram = 0;   ///< The part of that which is set aside for a server's prefix cache.
  uint64_t spare_ram = 0;   ///< What it may take besides.
  uint64_t disk_bytes = 0;  ///< Of the experts for which neither memory has room.
  uint64_t far_bytes = 0;   ///< Of the KV pages of a full context for which VRAM has no room.
  Forecast forecast;
  std::vector<LeftOut> left_out;
};

/// The model cannot run in the RAM that it is allowed.
class ShortOfRam : public Error {
 public:
  using Error::Error;
};

/// Throws `UsageError` if `--split` cannot have a device begin with the layer `first`.
void check_cut(const ModelSizes& model, int first);

/// The system needs some of the RAM that it calls available, for its page cache and for other programs.
uint64_t usable_ram(uint64_t available);

/// The fastest way to run a model within the limits, with `context` or as much of it as fits. Without one it aims at
/// `kAgentContext` or more, and more memory never gives less. Throws `Error`, naming the least memory that would do, if
/// the model cannot run. `pcs` is as in `Problem`.
Plan make_plan(const Machine& machine, const ModelSizes& model, const Limits& limits, std::optional<int> context = {},
               int pcs = 1);

}  // namespace moraine::plan
