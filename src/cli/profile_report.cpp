#include "cli/profile_report.h"

#include <fmt/core.h>

#include <array>
#include <cstdio>

#include "cli/table.h"

namespace moraine::cli {
namespace {

using compute::Part;
using engine::StepProfile;

const char* name_of(Part part, bool is_gpu) {
  static constexpr std::array<const char*, compute::kParts> kNames = {"Dense", "Attention", "Experts", "Link",
                                                                      "Disk",  "Waiting",   "Other"};
  return part == Part::kExperts && is_gpu ? "Hits" : kNames.at(static_cast<size_t>(part));
}

TableRow row_of(const StepProfile& profile, const StepProfile::Device& device, Part part) {
  const auto steps = static_cast<double>(profile.steps);
  const double seconds = device.parts[part].seconds;
  const auto bytes = static_cast<double>(device.parts[part].bytes);
  TableRow row = {device.name, name_of(part, device.is_gpu), fmt::format("{:.3f}", 1e3 * seconds / steps),
                  fmt::format("{:.0f}%", 100 * seconds / profile.seconds)};
  if (bytes == 0) return row;
  row.insert(row.end(), {fmt::format("{:.1f}", bytes / 1e6 / steps), fmt::format("{:.1f}", bytes / 1e9 / seconds),
                         fmt::format("{:.3f}", 1e3 * device.limit(part) / steps),
                         fmt::format("{:.0f}%", 100 * device.limit(part) / seconds)});
  return row;
}

}  // namespace

void print_profile(const std::string& subject, const StepProfile& profile) {
  if (profile.steps == 0) return fmt::print(stderr, "{} took no step, so there is no profile.\n", subject);
  std::vector<TableRow> rows = {{"Device", "Part", "ms", "Share", "MB", "GB/s", "Limit, ms", "Reached"}};
  for (const StepProfile::Device& device : profile.devices) {
    for (int part = 0; part < compute::kParts; ++part) {
      if (device.parts.costs[part].seconds > 0) rows.push_back(row_of(profile, device, static_cast<Part>(part)));
    }
  }
  fmt::print(stderr, "\n{}: {:.3f} ms a step while profiling, over {} step{}.\n{}", subject,
             1e3 * profile.seconds / static_cast<double>(profile.steps), profile.steps, profile.steps == 1 ? "" : "s",
             format_table("<<>>>>>>", rows));
}

}  // namespace moraine::cli
