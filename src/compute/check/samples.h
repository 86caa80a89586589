#pragma once

// Small runs of each operation on random data, for the start-up check and the tests. Each returns all its results, and
// is given the same data on every device.

#include <vector>

#include "compute/check/workbench.h"
#include "compute/mixers.h"

namespace moraine::compute::samples {

using Pass = void (Device::*)(const Program&);

std::vector<float> normalise(Workbench& bench, int width);
/// Adds a norm with and without taking the next one.
std::vector<float> add_normalised(Workbench& bench, int width, int rows);

/// Lengths that end inside a segment and inside a stage, where the format's blocks allow it.
std::vector<int> awkward_widths(const quant::TypeInfo& format);
/// One call with a matrix of each type, each about half as tall as the one before.
std::vector<float> project(Workbench& bench, const std::vector<quant::Type>& types, int rows, int in, int out,
                           Pass pass = &Device::run_once);

std::vector<ExpertShape> awkward_shapes();
std::vector<float> feed_forward(Workbench& bench, const ExpertShape& shape, int rows, Pass pass = &Device::run_once);
std::vector<float> route_and_apply(Workbench& bench, const ExpertShape& shape, int rows);
/// A GPU brings the expert from pinned RAM as it computes, and must leave it in its slot.
std::vector<float> fetch_expert(Workbench& bench, const ExpertShape& shape);
/// On a GPU, a third of the experts' outputs lie in pinned RAM.
std::vector<float> mix(Workbench& bench, int used);
/// Doubles some numbers. A GPU has the host do it, in the middle of a step.
std::vector<float> ask_the_host(Workbench& bench, double delay_seconds = 0);

/// The next rows of a sequence, as a prefill chunk or as a step.
struct Piece {
  int rows;
  bool is_prompt;
};
int total_rows(const std::vector<Piece>& pieces);

/// One for each attention kernel.
std::vector<Attention> attentions();
/// `start` positions of zero keys and values come first. With a `budget`, a row sees only so many blocks of 4.
/// Where values are normalised there are sinks too, and with heads of 128 biases by distance.
std::vector<float> attend(Workbench& bench, Attention attention, const std::vector<Piece>& pieces, int start = 0,
                          int budget = 0);

/// What a vision transformer's block adds to its rows, in windows of these lengths. The width must be whole groups.
std::vector<float> patch_block(Workbench& bench, quant::Type type, int heads, int head_size,
                               const std::vector<int>& windows);

struct DeltaNetCase {
  DeltaNetCase(Workbench& on, DeltaNet sizes, int rows, bool is_kda = false);

  int width() const { return net.value_heads * net.head_size; }
  std::vector<float> run(const std::vector<Piece>& pieces);
  /// The recurrent state.
  std::vector<float> stored();

  Workbench& bench;
  DeltaNet net;
  DeltaNetInput in;
  std::byte* state;
};

}  // namespace moraine::compute::samples
