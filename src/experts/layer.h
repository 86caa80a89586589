#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "compute/operations.h"
#include "platform/file.h"

namespace moraine::experts {

/// Where the file has one matrix of each of a layer's experts.
struct Extent {
  const platform::InputFile* file;
  uint64_t offset;  ///< Of the first expert's matrix, in the file.
  uint64_t stride;
  size_t bytes;
  size_t place;  ///< Its offset within an expert in memory.
};

/// One layer's routed experts.
struct Layer {
  compute::ExpertShape shape;
  int count = 0;
  int used = 0;   ///< How many experts each row selects.
  int block = 0;  ///< The layer's index among all the model's layers, with or without experts.
  std::vector<Extent> extents{};
  std::vector<compute::ExpertScales> scales{};  ///< By expert. Empty if all are 1.
  bool drafts = false;                          ///< Whether it is a draft head's, which only drafting uses.
  compute::Matrix router{};                     ///< On the layer's device, like the biases of `scoring`.
  compute::Scoring scoring{};
  compute::HiddenBiases host_biases{};
  int passes = 1;  ///< How often a row goes through the layer.

  size_t bytes() const { return shape.bytes * count; }
  /// Reads one expert into `shape.bytes` bytes of host memory. Threads may call it at once.
  void read(int expert, std::byte* to) const;
};

uint64_t total_bytes(std::span<const Layer> layers);

}  // namespace moraine::experts
