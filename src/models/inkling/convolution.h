#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "compute/routines/routine.h"
#include "models/pass.h"

namespace moraine::models::inkling {

/// A layer's short convolution, with a history for each time that a row goes through the layer.
class Convolution {
 public:
  using Work = compute::inkling::Convolve;

  /// The channels are those of the named tensors, `width` each, one after another.
  Convolution(Loader& loader, int layer, std::initializer_list<std::string_view> names, int width, int passes) {
    std::vector<float> taps;
    for (const std::string_view name : names)
      std::ranges::copy(loader.host_floats(in_layer(layer, name), {Work::kTaps, width}), std::back_inserter(taps));
    taps_ = loader.upload(taps);
    rings_.assign(passes, {0, static_cast<int>(names.size()) * width, Work::kTaps - 1});
    for (compute::RingBuffer& ring : rings_) ring.offset = loader.add_to_recurrent_state(ring.bytes());
  }

  /// `work` has the input, the output and any options.
  void run(const Pass& pass, int round, Work work) const {
    work.batch = pass.batch;
    work.ring = rings_[round];
    work.taps = taps_;
    if (work.head_size == 0) work.head_size = std::gcd(work.fresh.width, compute::Strip::kColumns);
    pass.device.run(work);
    if (pass.batch.is_prompt) pass.remember(work.fresh, work.ring);
  }

 private:
  const float* taps_;
  std::vector<compute::RingBuffer> rings_;
};

}  // namespace moraine::models::inkling
