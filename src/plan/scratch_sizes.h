#pragma once

#include <cstdint>
#include <map>

namespace moraine::plan {

/// The scratch memory that a model's passes take on one GPU, as that GPU's own rehearsals have found it.
struct ScratchSizes {
  uint64_t step = 0;       ///< The most that any narrow decode step or draft takes. It is held from loading on.
  uint64_t wide_step = 0;  ///< Likewise with the wide steps.
  /// By rows: the most that a prefill chunk of up to so many takes. The last entry is for `kMaxPromptChunk`.
  std::map<int, uint64_t> chunks{};
};

}  // namespace moraine::plan
