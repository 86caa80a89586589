#pragma once

#include <cstdint>
#include <initializer_list>

#include "compute/device.h"
#include "experts/layer.h"
#include "experts/survey.h"

namespace moraine::experts {

/// How many selected experts each tier has served.
struct Counters {
  uint64_t vram = 0;
  uint64_t link = 0;  ///< Computed by the GPU after the expert crossed the link for them.
  uint64_t cpu = 0;
  uint64_t disk = 0;  ///< Computed by either, after the expert was read from the file for them.
  uint64_t link_bytes = 0;
  uint64_t disk_bytes = 0;
  uint64_t distinct = 0;          ///< Experts that were selected at least once, over all layers.
  uint64_t prefetched_bytes = 0;  ///< Those of `link_bytes` that the copy engine carried, and no kernel.
  uint64_t split = 0;             ///< Those of `link` of which the CPU computed some rows.

  Counters& operator+=(const Counters& more) {
    for (const auto field : {&Counters::vram, &Counters::link, &Counters::cpu, &Counters::disk, &Counters::link_bytes,
                             &Counters::disk_bytes, &Counters::distinct, &Counters::prefetched_bytes, &Counters::split})
      this->*field += more.*field;
    return *this;
  }
};

/// Knows where each expert lives and has it computed there. A pass's program calls `request`, then whatever else it
/// has to do in that layer, then `collect`, for one layer after another.
class Store {
 public:
  virtual ~Store() = default;

  /// `layer` is an index into the layers that the store was made with.
  virtual void request(int layer, const compute::Batch& batch, const compute::ExpertWork& work) = 0;
  /// Returns the mixture of the routed experts, for the caller to complete and pass to `Device::mix`.
  virtual compute::Mixture collect(int layer, const compute::Batch& batch, const compute::ExpertWork& work) = 0;

  /// The selected experts since the last call. A store that holds every expert in VRAM never sees the selection: it
  /// derives their number from `rows`, the rows evaluated since the last call, and leaves `distinct` at 0.
  virtual Counters take_counters(uint64_t rows) = 0;
  /// The size of its expert cache in VRAM now, filled or not.
  virtual uint64_t cache_bytes() const { return 0; }
  /// Adds this store's layers. Not during a pass.
  virtual void add_to(Survey& survey) const = 0;
};

}  // namespace moraine::experts
