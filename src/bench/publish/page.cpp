#include "bench/publish/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/printable.h"
#include "base/units.h"
#include "bench/cells/summary.h"
#include "bench/publish/comparison.h"

namespace moraine::bench {
namespace {

using Row = std::vector<std::string>;

/// Empty for what was not measured.
template <class T, class Show>
std::string shown(const std::optional<T>& value, Show show) {
  return value ? show(*value) : "";
}

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string describe(const ModelIdentity& model) {
  return fmt::format("{} ({}, {}, {}{}), fingerprint {:.12}", model.file, model.architecture, model.type,
                     format_size(model.bytes), model.is_stand_in ? ", a stand-in with random weights" : "",
                     model.fingerprint);
}

std::string describe(const std::vector<GpuIdentity>& gpus) {
  Row cards;
  for (const GpuIdentity& gpu : gpus) {
    Row parts = {gpu.name, format_size(gpu.bytes), gpu.link, gpu.driver};
    std::erase(parts, "");
    cards.push_back(fmt::format("{}", fmt::join(parts, ", ")));
  }
  return fmt::format("{}", fmt::join(cards, "; "));
}

std::string describe(const Labels& programs) {
  Row parts;
  for (const auto& [name, hash] : programs) parts.push_back(fmt::format("{} {:.12}", name, hash));
  return fmt::format("{}", fmt::join(parts, ", "));
}

Table table_of(const std::vector<Cell>& cells, const Row& keys) {
  const bool is_spoilt = std::ranges::any_of(cells, [](const Cell& cell) { return cell.status != Status::kOk; });
  Table table{.header = {"Workload", "Setup", "Status"}, .text_columns = is_spoilt ? 3U : 2U};
  for (const Cell& cell : cells) {
    Row& row = table.rows.emplace_back(
        Row{cell.workload.name, cell.setup(), std::string(is_spoilt ? name_of(cell.status) : "")});
    for (const Field& field : fields_of(cell)) {
      if (std::ranges::count(keys, field.key) == 0) continue;
      row.push_back(field.text);
      if (table.header.size() < row.size()) table.header.emplace_back(field.heading);
    }
  }
  for (auto column = std::ssize(table.header) - 1; column >= 2; --column) {
    if (std::ranges::any_of(table.rows, [&](const Row& row) { return !row[column].empty(); })) continue;
    table.header.erase(table.header.begin() + column);
    for (Row& row : table.rows) row.erase(row.begin() + column);
  }
  return table;
}

Section comparison_section(const std::vector<Comparison>& comparisons) {
  Section section{
      "Comparison",
      "Runs were interleaved in pairs. All intervals hold together with 95% confidence. \"Could detect\" is "
      "the gain that so many pairs, with this noise, would find four times in five.",
      {{"Workload", "Setup", "Against", "Speed", "Verdict", "Outputs", "Tokens/s", "Pairs", "Ratio", "Interval",
        "Could detect"},
       {},
       6}};
  for (const Comparison& comparison : comparisons) {
    const std::optional<Ratio>& ratio = comparison.ratio;
    section.table.rows.push_back(
        {comparison.candidate->workload.name, comparison.candidate->setup(), comparison.baseline->arm,
         comparison.phase == Phase::kPrompt ? "prompt" : "decode", comparison.verdict(), comparison.outputs,
         shown(ratio, [](const Ratio& it) { return format_figure(it.candidate) + " : " + format_figure(it.baseline); }),
         std::to_string(comparison.pairs),
         shown(ratio, [](const Ratio& it) { return fmt::format("{:.3f}", it.estimate); }),
         shown(ratio, [](const Ratio& it) { return fmt::format("{:.3f} to {:.3f}", it.low, it.high); }),
         shown(ratio, [](const Ratio& it) { return format_change(it.detectable); })});
  }
  return section;
}

/// Each distinct value once, with the setups that have it unless all do.
Table provenance_table(const std::vector<Cell>& cells) {
  Table table{.header = {"What", "Of", "Value"}, .text_columns = 3};
  std::vector<std::vector<Field>> all(cells.size());
  std::ranges::transform(cells, all.begin(), fields_of);
  for (const char* key : {"command", "url", "build", "programs", "model", "gpu", "cpu", "kernel", "client", "date"}) {
    std::map<std::string, Row> setups;
    for (size_t index = 0; index < cells.size(); ++index) {
      Row& owners = setups[std::ranges::find(all[index], key, &Field::key)->text];
      if (std::ranges::count(owners, cells[index].setup()) == 0) owners.push_back(cells[index].setup());
    }
    for (const auto& [value, owners] : setups) {
      if (value.empty()) continue;
      table.rows.push_back({std::string(std::ranges::find(all.front(), key, &Field::key)->heading),
                            setups.size() == 1 ? "all" : fmt::format("{}", fmt::join(owners, "; ")), value});
    }
  }
  return table;
}

}  // namespace

std::string format_figure(double value) {
  const int decimals = value > 0 ? std::clamp(2 - static_cast<int>(std::floor(std::log10(value))), 0, 4) : 0;
  std::string text = fmt::format("{:.{}f}", value, decimals);
  for (auto at = std::ssize(text) - 3; decimals == 0 && at > 0; at -= 3) text.insert(at, 1, ',');
  return text;
}

std::string format_change(double ratio) { return fmt::format("{:+.1f}%", 100 * (ratio - 1)); }

std::optional<double> seconds_of(const Cell& cell, std::string_view key) {
  const std::optional<ConversationTimes> times = conversation_times(cell);
  if (!times) return std::nullopt;
  if (key == "conversation") return times->whole;
  if (key == "later_turns") return times->later_turns();
  for (size_t turn = 0; turn < times->first_tokens.size(); ++turn) {
    if (key == fmt::format("turn_{}", turn + 1)) return times->first_tokens[turn];
  }
  return std::nullopt;
}

std::vector<Field> fields_of(const Cell& cell) {
  using Values = const Distribution&;
  const Summary summary(cell);
  const Provenance& made = cell.provenance;
  const auto mean = [](Values it) { return format_figure(it.mean); };
  const auto spread = [&](Values it) {
    return cell.repetitions.size() < 2 ? mean(it) : mean(it) + " ± " + format_figure(it.deviation);
  };
  const auto median = [](Values it) { return format_figure(it.median); };
  const auto quantiles = [&](Values it) { return median(it) + " / " + format_figure(it.p90); };
  const auto shares = [](const std::array<double, 4>& it) {
    return fmt::format("{:.0f} / {:.0f} / {:.0f} / {:.0f}", 100 * it[0], 100 * it[1], 100 * it[2], 100 * it[3]);
  };
  const auto size = [](double bytes) { return format_size(std::llround(bytes)); };
  const Labels& settings = cell.provenance.settings;
  const auto warm_after = settings.find("warm_after");
  const auto seconds = [&](std::string_view key) { return shown(seconds_of(cell, key), format_figure); };
  return {
      {"runs", "Runs", std::to_string(cell.repetitions.size())},
      {"prompt", "", shown(summary.prompt, mean)},
      {"prompt_spread", "Prompt, tokens/s", shown(summary.prompt, spread)},
      {"decode", "", shown(summary.decode, mean)},
      {"decode_spread", "Decode, tokens/s", shown(summary.decode, spread)},
      {"first_token", "", shown(summary.first_token_ms, median)},
      {"first_token_spread", "First token, ms", shown(summary.first_token_ms, quantiles)},
      {"between_tokens", "", shown(summary.between_tokens_ms, median)},
      {"between_tokens_spread", "Between tokens, ms", shown(summary.between_tokens_ms, quantiles)},
      {"conversation", "Conversation, s", seconds("conversation")},
      {"later_turns", "Waits of later turns, s", seconds("later_turns")},
      {"acceptance", "Drafts accepted", shown(summary.acceptance, percent)},
      {"vram_hits", "", shown(summary.hits, [](const auto& it) { return percent(it[0]); })},
      {"hits", "% VRAM / link / CPU / disk", shown(summary.hits, shares)},
      {"distinct", "Distinct experts", shown(summary.distinct_experts, format_figure)},
      {"disk_per_token", "Disk a token", shown(summary.disk_bytes_per_token, size)},
      {"peak_ram", "Peak RAM", shown(cell.usage.peak_ram_bytes, size)},
      {"peak_vram", "Peak VRAM", shown(cell.usage.peak_vram_bytes, size)},
      {"swap_out", "Swapped out", shown(cell.usage.swap_out_bytes, size)},
      {"warm_after", "Warm after, s", warm_after == settings.end() ? "" : warm_after->second},
      {"output_hash", "Output hash", summary.output_hash},
      {"command", "Command", made.command},
      {"url", "URL", made.url},
      {"build", "Build", made.build},
      {"programs", "SHA-256", describe(made.programs)},
      {"model", "Model", made.model ? describe(*made.model) : ""},
      {"gpu", "GPU", describe(made.machine.gpus)},
      {"cpu", "CPU", fmt::format("{}, {} of RAM", made.machine.cpu, format_size(made.machine.ram_bytes))},
      {"kernel", "Kernel", made.machine.kernel},
      {"client", "Measured by", made.client},
      {"date", "Date", made.date.substr(0, made.date.find('T'))},
  };
}

Table speed_table(const std::vector<Cell>& cells) {
  return table_of(cells, {"runs", "prompt_spread", "decode_spread", "first_token_spread", "between_tokens_spread",
                          "conversation", "later_turns", "acceptance", "hits"});
}

Page results_page(const std::vector<Cell>& cells) {
  Page page;
  if (const auto comparisons = compare_cells(cells); !comparisons.empty())
    page.push_back(comparison_section(comparisons));
  std::string note =
      "Speeds are the mean ± the standard deviation, in all streams together. Times are the median / p90.";
  const auto is_stand_in = [](const Cell& cell) { return cell.provenance.model && cell.provenance.model->is_stand_in; };
  if (std::ranges::any_of(cells, is_stand_in)) note += " A stand-in with random weights was measured.";
  page.push_back({"Speed", note, speed_table(cells)});

  Table problems{.header = {"Cell", "Status", "Cause"}, .text_columns = 3};
  for (const Cell& cell : cells) {
    if (cell.status == Status::kOk) continue;
    problems.rows.push_back(
        {cell.name, std::string(name_of(cell.status)), fmt::format("{}", fmt::join(cell.causes, " "))});
  }
  if (!problems.rows.empty()) page.push_back({"Problems", "", problems});
  return page;
}

Page full_page(const std::vector<Cell>& cells) {
  Page page = results_page(cells);
  page.push_back({"Memory and output", "",
                  table_of(cells, {"distinct", "disk_per_token", "peak_ram", "peak_vram", "swap_out", "output_hash"})});
  page.push_back({"Provenance", "", provenance_table(cells)});
  return page;
}

std::string html_text(std::string_view text) {
  std::string result;
  for (const char letter : printable(text)) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    result += is_markup ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return result;
}

std::string markdown_text(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    if (std::string_view("\\|<[`*&~").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

std::string to_markdown(const Table& table) {
  const auto line = [](Row row) {
    std::ranges::transform(row, row.begin(), markdown_text);
    return fmt::format("| {} |\n", fmt::join(row, " | "));
  };
  std::string text = line(table.header) + '|';
  for (size_t column = 0; column < table.header.size(); ++column)
    text += column < table.text_columns ? "---|" : "---:|";
  text += '\n';
  for (const Row& row : table.rows) text += line(row);
  return text;
}

std::string to_markdown(const Page& page) {
  Row sections;
  for (const auto& [title, note, table] : page) {
    sections.push_back(fmt::format("### {}\n\n{}{}", title, note.empty() ? "" : note + "\n\n", to_markdown(table)));
  }
  return fmt::format("{}", fmt::join(sections, "\n"));
}

}  // namespace moraine::bench
