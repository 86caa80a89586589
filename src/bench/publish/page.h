#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "bench/cells/cell.h"

/// Results as plain text in tables, which Markdown and HTML then escape in their own ways.
namespace moraine::bench {

struct Table {
  std::vector<std::string> header;
  std::vector<std::vector<std::string>> rows{};
  size_t text_columns = 1;  ///< The first so many are aligned left, and the others right.
};

struct Section {
  std::string title;
  std::string note;
  Table table;
};

using Page = std::vector<Section>;

/// One figure of a cell, as tables show it and as markers ask for it.
struct Field {
  std::string_view key;
  std::string_view heading;  ///< Empty if the usual tables leave it out.
  std::string text;          ///< Empty if it was not measured.
};

std::vector<Field> fields_of(const Cell& cell);
/// Those of the `conversation`, or of the wait for the first token in `turn_N` or in all `later_turns`.
std::optional<double> seconds_of(const Cell& cell, std::string_view key);

/// Three significant digits, or all before the point: `0.0421`, `13.4`, `2,420`.
std::string format_figure(double value);
/// `+12.0%` for a ratio of 1.12.
std::string format_change(double ratio);

/// A row a cell, without the columns that would be empty.
Table speed_table(const std::vector<Cell>& cells);
/// The comparisons, if there are any, the speeds, and the causes of all that went wrong.
Page results_page(const std::vector<Cell>& cells);
/// The same, with the memory used and the provenance.
Page full_page(const std::vector<Cell>& cells);

std::string html_text(std::string_view text);
std::string markdown_text(std::string_view text);
std::string to_markdown(const Table& table);
std::string to_markdown(const Page& page);

/// The full page with plots, in one file that loads and runs nothing.
std::string to_html(const std::string& title, const std::vector<Cell>& cells);

}  // namespace moraine::bench
