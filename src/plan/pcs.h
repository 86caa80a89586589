#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/plan.h"

/// Plans for several PCs, one for each rank. Rows go through rank 1, rank 2 and so on, and through rank 0 last, so the
/// logits and the draft head are where tokens are sampled.
namespace moraine::plan {

/// Between a PC and rank 0. The defaults are those of Gigabit Ethernet.
struct Network {
  double rate = 117e6;    ///< In bytes a second.
  double latency = 3e-4;  ///< In seconds, one way.
};

struct Pc {
  std::string name;  ///< Ranks with the same name share one PC's memories and processors.
  Machine machine;
  Limits limits{};  ///< Without `split`.
  Network network{};
};

/// What one rank runs.
struct Share {
  Pc pc;
  Plan plan{};             ///< Without stages if the rank is left out.
  std::string left_out{};  ///< Why, in whole sentences.
};

struct Division {
  /// All ranks' stages. Its RAM is rank 0's, but for the prefix cache's, which each rank has for its own layers.
  Plan plan;
  std::vector<Share> shares;  ///< By rank.
};

struct DivisionOptions {
  std::vector<int> split{};  ///< Each rank's number of layers. Empty leaves it to the planner.
  std::optional<int> context{};
  std::optional<int> last_cut{};  ///< Rank 0 must have the layers from this one on.
};

/// The fastest division of a model's layers. Throws `Error` if it cannot run, and `UsageError` for a wrong split.
Division divide(std::vector<Pc> pcs, const ModelSizes& model, const DivisionOptions& options);

}  // namespace moraine::plan
