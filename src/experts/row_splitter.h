#pragma once

#include <array>
#include <cstddef>

#include "compute/cpu/cpu.h"
#include "compute/gpu.h"
#include "experts/splitter.h"

namespace moraine::experts {

/// Divides one large miss between PCIe and the CPU by rows. Its down matrix crosses first, and then its gate and up
/// matrices by halves. The CPU multiplies those halves from the last one backwards until it meets PCIe, and the GPU
/// goes on with those products. The transfer still runs to its end, so the expert is cached whole.
class RowSplitter {
 public:
  static constexpr int kHalves = 4;

  /// What the CPU has done.
  struct Share {
    int rows = 0;      ///< As `ExpertJob::cpu_rows`.
    size_t bytes = 0;  ///< The last so many of the expert's transfers are not needed.
  };

  RowSplitter(compute::Gpu& gpu, compute::Cpu& cpu, const Splitter& splitter)
      : gpu_(gpu), cpu_(cpu), splitter_(splitter) {}

  static bool suits(const compute::ExpertShape& shape) { return shape.hidden % 8 == 0; }
  /// The transfers that make up one of a whole expert, in their order.
  static std::array<compute::Copy, 1 + kHalves> pieces(const compute::ExpertShape& shape, const compute::Copy& whole);

  /// For an expert whose pieces were the last to be started, but for `later_bytes`. `work` is the host's, and
  /// `products` are `ExpertJobs::cpu_products`.
  Share compute(const compute::ExpertWork& work, const Use& use, const int* order, const std::byte* weights,
                size_t later_bytes, float* products);

 private:
  compute::Gpu& gpu_;
  compute::Cpu& cpu_;
  const Splitter& splitter_;
};

}  // namespace moraine::experts
