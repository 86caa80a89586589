#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "compute/device.h"

namespace moraine::compute {

enum class Isa { kScalar, kAvx2, kAvxVnni, kAvx512, kAvx512Vbmi, kAmx };

/// As `--isa` takes it.
std::string_view isa_name(Isa isa);
/// Ignores letter case. Throws `UsageError` for an unknown name.
Isa parse_isa(std::string_view name);
/// What this processor runs, slowest first.
std::vector<Isa> supported_isas();

struct CpuOptions {
  int threads = 0;         ///< The caller's included. 0 takes one for each physical core that the process may use.
  std::optional<Isa> isa;  ///< Unset takes the best that the processor has.
};

class Cpu : public Device {
 public:
  virtual int threads() const = 0;
  /// Whether one more thread can work without taking time from these.
  virtual bool has_spare_processor() const = 0;
  /// Calls `task(0)` to `task(count - 1)` on the device's threads and rethrows the first exception.
  virtual void parallel_for(int count, const std::function<void(int)>& task) = 0;
  /// Within a program, calls `wait`, which a profile counts as the disk's time for so many bytes.
  virtual void await_disk(uint64_t bytes, const std::function<void()>& wait) = 0;
};

/// Throws `Error` if the processor lacks the chosen instructions.
std::unique_ptr<Cpu> open_cpu(const CpuOptions& options);

}  // namespace moraine::compute
