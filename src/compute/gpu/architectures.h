#pragma once

// What follows from an architecture's name, such as `sm_89` or `gfx1201`.

#include <algorithm>
#include <charconv>
#include <string>
#include <string_view>

#include "base/units.h"

namespace moraine::gpu {

/// 86 for NVIDIA's `sm_86` and `compute_86`, and 0 for what is not NVIDIA's.
inline int cuda_generation(std::string_view name) {
  const size_t mark = name.find('_');
  int generation = 0;
  if (mark != std::string_view::npos) std::from_chars(name.data() + mark + 1, name.data() + name.size(), generation);
  return generation;
}

/// The shared memory that a block may have on the cards of one of NVIDIA's generations.
inline size_t cuda_shared_bytes(int generation) {
  if (generation < 70) return 48 * kKiB;
  if (generation < 80) return (generation == 75 ? 64 : 96) * kKiB;
  if (generation == 80 || generation == 87) return 163 * kKiB;
  return (generation >= 90 && generation < 120 ? 227 : 99) * kKiB;
}

/// Those that vendor/tiles.h has instructions for.
inline bool has_tensor_cores(std::string_view architecture) {
  const std::string_view family = architecture.substr(0, architecture.size() - 1);
  return cuda_generation(architecture) >= 75 || family == "gfx110" || family == "gfx115" || family == "gfx120";
}

/// AMD's architectures that exist only inside a processor, whatever the runtime says of the device.
inline bool is_only_integrated(std::string_view architecture) {
  for (const std::string_view name : {"gfx902", "gfx909", "gfx90c", "gfx1033", "gfx1035", "gfx1036", "gfx1103"}) {
    if (architecture == name) return true;
  }
  return architecture.starts_with("gfx115");
}

/// NVIDIA's machine code also runs on later devices of its generation, unless its target ends in `a`. The driver
/// compiles PTX, whose target is such as `compute_90`, for any later device.
inline bool runs_on(std::string_view target, std::string_view architecture) {
  if (target.starts_with("compute_")) return cuda_generation(architecture) >= cuda_generation(target);
  if (!target.starts_with("sm_")) return target == architecture;
  if (target.ends_with('a')) return target.substr(0, target.size() - 1) == architecture;
  if (target.ends_with('f')) target.remove_suffix(1);
  const size_t minor = target.size() - 1;
  return architecture.size() == target.size() && architecture.starts_with(target.substr(0, minor)) &&
         architecture[minor] >= target[minor];
}

/// `GpuInfo::unusable` for a module that was built for `targets`, which are joined by `+`.
inline std::string lack_of_code(const std::string& architecture, std::string targets) {
  for (size_t start = 0; start < targets.size();) {
    const size_t end = std::min(targets.find('+', start), targets.size());
    if (runs_on(targets.substr(start, end - start), architecture)) return "";
    start = end + 1;
  }
  std::replace(targets.begin(), targets.end(), '+', ',');
  return "This build has no code for " + architecture + ". Build it with GPU=" + targets + "," + architecture + ".";
}

}  // namespace moraine::gpu
