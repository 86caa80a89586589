#pragma once

// Expert prefetch for decode. PCIe would rest while the GPU runs a layer's mixer. A layer changes the residual only a
// little, so the next layer's router, applied to this layer's input, names most of the experts that it will select, and
// those that are not in VRAM can cross meanwhile. A guess changes only where an expert lies, never which is computed.

#include <array>
#include <span>
#include <vector>

#include "base/stopwatch.h"
#include "compute/device.h"
#include "experts/demand.h"
#include "experts/layer.h"

namespace moraine::experts {

/// Whether a step guesses the experts of the layer after `layer`.
bool looks_ahead(std::span<const Layer> layers, int layer);

/// Operations that route the input of the layer before `next` as `next` would. The result lies in scratch memory.
compute::SelectedExperts guess_experts(compute::Device& device, const Layer& next, compute::Operand input);

/// Decides how many guessed experts may cross PCIe, from how long it has rested and how often the guesses were right.
class GuessBudget {
 public:
  /// How many experts may cross if each takes `seconds`, and PCIe is free so many experts' time before the layer ends.
  /// `lead` is negative if it is busy for longer.
  int allowance(int rows, double seconds, double lead) const;
  /// The layer has ended for the host.
  void open(int rows);
  /// The next layer's selection has come.
  void close();
  /// Of the experts that crossed, so many were selected.
  void note(int fetched, int selected);

 private:
  std::array<double, compute::kNarrowStepRows + 1> rests_{};  ///< In seconds, by the rows of the step.
  double accuracy_ = 0.5;
  int rows_ = 0;  ///< 0 unless it is open.
  Stopwatch since_opening_;
};

/// Decides which guessed experts are worth a read from disk, from how often guesses of their rank were right. A row's
/// best guess has rank 0.
class GuessRecord {
 public:
  /// Notes a guess at an expert of so many bytes that no memory holds, and returns whether to read it.
  bool trusts(int expert, int rank, size_t bytes);
  /// Judges the guesses since the last call.
  void judge(const Demand& demand);

 private:
  struct Guess {
    int expert;
    int rank;
  };

  std::vector<Guess> open_;
  std::vector<double> accuracy_;  ///< By rank.
};

}  // namespace moraine::experts
