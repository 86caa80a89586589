#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "bench/cells/cell.h"

namespace moraine::bench {

/// The time of one matrix product.
struct KernelTiming {
  std::string format;
  int rows = 0;  ///< Of the input.
  uint64_t weights = 0;
  uint64_t bytes = 0;
  std::vector<double> seconds{};  ///< One for each sample.
};

struct ProcessorTimings {
  std::string name;
  std::vector<KernelTiming> timings{};  ///< Each format with the same numbers of rows.
};

/// What `bench kernels` has measured.
struct KernelRecord {
  Provenance provenance;
  std::vector<ProcessorTimings> processors{};
};

std::string to_text(const KernelRecord& record);
/// Throws `Error`, naming `origin`, for anything but a record of a version that this build knows.
KernelRecord parse_kernel_record(std::string_view text, const std::string& origin);

/// A table for each processor, of the medians.
std::string to_markdown(const KernelRecord& record);

}  // namespace moraine::bench
