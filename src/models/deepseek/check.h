#pragma once

// Samples of MLA and of hyper-connections. See compute/check/samples.h.

#include <vector>

#include "compute/check/samples.h"

namespace moraine::compute::samples {

struct LatentSizes {
  int heads;
  int size;
  int window;
  int budget;  ///< Of compressed latents, one for every two positions. With 0 there are none.
  bool full_precision = false;
  bool has_far_pages = false;
  bool is_block = false;
};

/// `start` positions of random latents come first.
std::vector<float> attend_latent(Workbench& bench, const LatentSizes& sizes, const std::vector<Piece>& pieces,
                                 int start);

/// Reads hyper-connected streams for a block, and mixes them with its result.
std::vector<float> mix_streams(Workbench& bench, int rows, int width);

}  // namespace moraine::compute::samples
