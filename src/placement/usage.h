#pragma once

#include <cstdint>
#include <string>

namespace moraine::placement {

/// What a rank's stages hold, and how long they have worked.
struct Usage {
  int first_layer = 0;
  int layers = 0;
  // Weights and sequences.
  uint64_t vram_bytes = 0;
  uint64_t ram_bytes = 0;
  uint64_t disk_bytes = 0;  ///< Of the experts that neither memory holds.
  double seconds = 0;       ///< In passes, since loading.
};

struct RankUsage {
  std::string host;
  Usage usage;  ///< Without layers if the rank is left out.
};

}  // namespace moraine::placement
