#pragma once

#include "plan/fit.h"

/// How long things take.
namespace moraine::plan {

/// The tokens of the answer in `Worker::turn`.
inline constexpr int kTurnAnswer = 2048;

/// The time that stages spend on some work.
struct Effort {
  double serial = 0;      ///< Seconds in which no other stage works.
  double overlapped = 0;  ///< Seconds that a pipeline hides behind its slowest stage.
  /// The bytes of experts outside VRAM that decoding selects and that prompt chunks touch. The disk serves a share.
  double selected = 0;
  double touched = 0;

  /// With a further stage, or further work.
  Effort operator+(const Effort& more) const;
  /// `in_memory` is the share of the experts that need no disk.
  double seconds(double in_memory, double disk_rate) const;
};

/// A stage with all that decides its speed.
struct Worker {
  const Problem& problem;
  const Candidate* gpu;  ///< Null for the CPU.
  const Range& range;
  const StagePlan& stage;

  Effort decode(int tokens) const;
  Effort read(int rows) const;
  /// What plans are compared by: a coding agent's long prompt, and its answer.
  Effort turn() const;
};

}  // namespace moraine::plan
