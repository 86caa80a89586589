#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "bench/cells/summary.h"
#include "bench/kernels/record.h"
#include "bench/publish/page.h"
#include "compute/tensors.h"

namespace moraine::bench {
namespace {

Table kernel_table(const ProcessorTimings& processor) {
  Table table = {{"Format"}};
  for (const KernelTiming& timing : processor.timings) {
    const auto seconds = distribution_of(timing.seconds);
    if (!seconds || seconds->median <= 0) fail("{:.40} has no time for {} rows.", timing.format, timing.rows);
    if (table.rows.empty() || table.rows.back().front() != timing.format) table.rows.push_back({timing.format});
    const auto add = [&](const std::string& heading, double amount) {
      if (table.rows.size() == 1) table.header.push_back(heading);
      table.rows.back().push_back(format_figure(amount / seconds->median / 1e9));
    };
    add(fmt::format("{} row{}, GB/s", timing.rows, timing.rows == 1 ? "" : "s"), static_cast<double>(timing.bytes));
    if (timing.rows > compute::kNarrowStepRows) add("G products/s", static_cast<double>(timing.weights) * timing.rows);
  }
  if (std::ranges::any_of(table.rows, [&](const auto& row) { return row.size() != table.header.size(); }))
    fail("The formats of {:.80} were not all timed with the same numbers of rows.", processor.name);
  return table;
}

}  // namespace

std::string to_markdown(const KernelRecord& record) {
  std::string text;
  for (const ProcessorTimings& processor : record.processors) {
    text += fmt::format("{}{}:\n\n{}", text.empty() ? "" : "\n", markdown_text(processor.name),
                        to_markdown(kernel_table(processor)));
  }
  return text;
}

}  // namespace moraine::bench
