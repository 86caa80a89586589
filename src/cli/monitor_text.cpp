#include "cli/monitor_text.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "base/error.h"
#include "base/printable.h"
#include "base/units.h"
#include "server/dialects/api_error.h"
#include "server/dialects/field.h"
#include "server/monitor.h"

namespace moraine::cli {
namespace {

using server::Field;

int64_t count(const Field& field) { return field.integer(0, std::numeric_limits<int64_t>::max()); }
double number(const Field& field) { return field.number(0, std::numeric_limits<float>::max()); }
std::string size(const Field& field) { return format_size(count(field)); }

std::string percent(double part, double whole) { return fmt::format("{:.0f}%", whole > 0 ? 100 * part / whole : 0); }

std::string heading(const Field& root) {
  std::string state = root["state"].string();
  if (const Field loading = root["loading"]) {
    state += " " + percent(number(loading["done_bytes"]), number(loading["total_bytes"]));
  }
  return printable(fmt::format("{}: {}", root["model"].string(), state)) + "\n" +
         printable(root["placement"].string()) + "\n";
}

std::string activity(const Field& root) {
  const Field totals = root["totals"];
  const Field requests = root["requests"];
  return fmt::format("Speed     {:.1f} tokens/s decode, {:.1f} prefill\n", number(root["speeds"]["decode"]),
                     number(root["speeds"]["prompt"])) +
         fmt::format("Tokens    {} generated, {} prefilled, {} from the cache\n", count(totals["generated_tokens"]),
                     count(totals["prompt_tokens"]), count(totals["cached_tokens"])) +
         fmt::format("Requests  {} running, {} queued, {} ended, {} cancelled, {} failed, {} refused\n",
                     requests["running"].items().size(), count(requests["queued"]), count(requests["ended"]),
                     count(requests["cancelled"]), count(requests["failed"]), count(requests["refused"]));
}

std::string selected(const Field& served) {
  const double all = number(served["vram"]) + number(served["link"]) + number(served["cpu"]) + number(served["disk"]);
  if (all == 0) return "";
  const auto share = [&](const char* place) { return percent(number(served[place]), all); };
  return fmt::format("Experts   {} VRAM, {} PCIe ({}), {} CPU, {} disk ({})\n", share("vram"), share("link"),
                     size(served["link_bytes"]), share("cpu"), share("disk"), size(served["disk_bytes"]));
}

std::string memory(const Field& root) {
  std::string letters;
  for (const Field& layer : root["map"]["layers"].items()) letters += layer["tiers"].string();
  constexpr std::string_view kRow = "{:<8}{:>12}{:>12}{:>12}{:>16}\n";
  const auto row = [&](const char* name, std::string_view tier) {
    const Field held = root["memory"][tier];
    return fmt::format(kRow, name, size(held["experts"]), size(held["dense"]), size(held["sequences"]),
                       std::ranges::count(letters, tier.front()));
  };
  return fmt::format(kRow, "Memory", "Experts", "Dense", "Sequences", "Expert count") + row("VRAM", "vram") +
         row("RAM", "ram") + row("Disk", "disk");
}

std::string ranks_table(const Field& list) {
  if (!list) return "";
  constexpr std::string_view kRow = "{:<20}{:>8}{:>12}{:>12}{:>12}{:>8}\n";
  std::string text = "\n" + fmt::format(kRow, "Rank", "Layers", "VRAM", "RAM", "Disk", "Time");
  for (int number_of_rank = 0; const Field& rank : list.items()) {
    const int64_t first = rank["first_layer"].integer(0, std::numeric_limits<int>::max());
    const int64_t layers = rank["layers"].integer(0, std::numeric_limits<int>::max());
    text += fmt::format(kRow, fmt::format("{} {:.17}", number_of_rank++, printable(rank["host"].string())),
                        layers > 0 ? fmt::format("{}-{}", first, first + layers - 1) : "none", size(rank["vram_bytes"]),
                        size(rank["ram_bytes"]), size(rank["disk_bytes"]), percent(number(rank["time_share"]), 1));
  }
  return text;
}

std::string requests(const Field& lists, size_t most) {
  constexpr std::string_view kRow = "{:<14}{:>10}{:>10}{:>10}{:>10}\n";
  std::vector<std::string> rows;
  const auto add = [&](const std::string& state, const Field& job, const std::string& speed) {
    rows.push_back(fmt::format(kRow, state, count(job["prompt_tokens"]), count(job["cached_tokens"]),
                               count(job["generated_tokens"]), speed));
  };
  for (const Field& job : lists["running"].items()) {
    const double done = number(job["done_tokens"]);
    const double total = number(job["prompt_tokens"]);
    add(done < total ? "prefilling " + percent(done, total) : "decoding", job, "-");
  }
  for (const Field& job : lists["recent"].items()) {
    const double seconds = number(job["decode_seconds"]);
    add(fmt::format("{:.0f} s ago", number(job["seconds_ago"])), job,
        seconds > 0 ? fmt::format("{:.1f}", (number(job["generated_tokens"]) - 1) / seconds) : "-");
  }
  std::string text = rows.empty() ? "" : "\n" + fmt::format(kRow, "Request", "Prompt", "Cached", "Answer", "Tokens/s");
  for (size_t index = 0; index < std::min(rows.size(), most); ++index) text += rows[index];
  return text;
}

}  // namespace

std::string monitor_text(std::string_view document, size_t most_requests) {
  try {
    const server::Document parsed(document);
    const Field root = parsed.root();
    if (const int64_t version = count(root["version"]); version > server::Monitor::kVersion) {
      fail("The server's figures have version {}, which needs a newer Moraine.", version);
    }
    return fmt::format("{}\n{}{}\n{}{}{}", heading(root), activity(root), selected(root["experts"]), memory(root),
                       ranks_table(root["ranks"]), requests(root["requests"], most_requests));
  } catch (const server::ApiError& error) {
    fail("The answer is not a Moraine server's. {}", error.what());
  }
}

}  // namespace moraine::cli
