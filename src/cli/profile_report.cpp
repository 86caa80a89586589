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

/// A row for each part that took time, with its mean over so many passes.
std::vector<TableRow> rows_of(const StepProfile& profile, double passes) {
  std::vector<TableRow> rows = {{"Device", "Part", "ms", "Share", "MB", "GB/s", "Limit, ms", "Reached"}};
  for (const StepProfile::Device& device : profile.devices) {
    for (int index = 0; index < compute::kParts; ++index) {
      const auto part = static_cast<Part>(index);
      const double seconds = device.parts[part].seconds;
      const auto bytes = static_cast<double>(device.parts[part].bytes);
      if (seconds <= 0) continue;
      TableRow& row = rows.emplace_back(TableRow{device.name, name_of(part, device.is_gpu),
                                                 fmt::format("{:.3f}", 1e3 * seconds / passes),
                                                 fmt::format("{:.0f}%", 100 * seconds / profile.seconds)});
      if (bytes == 0) continue;
      row.insert(row.end(), {fmt::format("{:.1f}", bytes / 1e6 / passes), fmt::format("{:.1f}", bytes / 1e9 / seconds),
                             fmt::format("{:.3f}", 1e3 * device.limit(part) / passes),
                             fmt::format("{:.0f}%", 100 * device.limit(part) / seconds)});
    }
  }
  return rows;
}

}  // namespace

void print_profile(const std::string& subject, const StepProfile& profile) {
  if (profile.steps == 0) return fmt::print(stderr, "{} took no step, so there is no profile.\n", subject);
  const auto steps = static_cast<double>(profile.steps);
  fmt::print(stderr, "\n{}: {:.3f} ms a step while profiling, over {} step{}.\n{}", subject,
             1e3 * profile.seconds / steps, profile.steps, profile.steps == 1 ? "" : "s",
             format_table("<<>>>>>>", rows_of(profile, steps)));
}

void print_prefill_profile(const std::string& subject, const StepProfile& profile) {
  constexpr size_t kTimeColumns = 4;
  std::vector<TableRow> rows = rows_of(profile, 1);
  for (TableRow& row : rows) row.resize(kTimeColumns);
  fmt::print(stderr, "\n{}: {:.3f} ms while profiling.\n{}", subject, 1e3 * profile.seconds,
             format_table("<<>>", rows));
}

}  // namespace moraine::cli
