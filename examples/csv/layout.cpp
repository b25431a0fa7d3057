#include "csv/layout.hpp"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <set>
#include <utility>

#include "csv/error.hpp"
#include "csv/text.hpp"

namespace csv {
namespace {

bool is_filled(const Cell& cell) { return !cell.text.empty(); }
bool is_text(const Cell& cell) { return cell.kind == Cell::Kind::kText; }
bool is_unit(const Cell& cell) {
  return cell.text == "-" || cell.text.starts_with('(') || cell.text.starts_with('[');
}
bool is_numeric(const Cell& cell) { return cell.is_numeric(); }

std::size_t count(const Record& record, bool (*predicate)(const Cell&)) {
  return std::count_if(record.cells.begin(), record.cells.end(), predicate);
}

bool has_number(const Record& record) { return count(record, is_numeric) > 0; }

const Cell& first(const Record& record, bool (*predicate)(const Cell&)) {
  return *std::find_if(record.cells.begin(), record.cells.end(), predicate);
}

// The number of cells, not counting those that trailing delimiters add.
std::size_t extent(const Record& record) {
  return record.cells.rend() - std::find_if(record.cells.rbegin(), record.cells.rend(), is_filled);
}

std::size_t median_filled(const std::vector<Record>& records) {
  std::vector<std::size_t> counts;
  counts.reserve(records.size());
  for (const Record& record : records) counts.push_back(count(record, is_filled));
  std::sort(counts.begin(), counts.end());
  return counts[counts.size() / 2];
}

// The header is the row with the most words and no number above the first full row of data.
std::size_t find_header(const std::vector<Record>& records) {
  const std::size_t full = median_filled(records);
  std::optional<std::size_t> header;
  std::size_t most = 0;
  for (std::size_t i = 0; i < records.size(); ++i) {
    const Record& record = records[i];
    if (has_number(record)) {
      if (count(record, is_filled) >= full) break;
      continue;
    }
    // Of two equal rows the second may hold units, so it wins only if the first looks like a title.
    const std::size_t words = count(record, is_text);
    const bool after_title = header && (full == 1 || record.line > records[i - 1].line + 1);
    if (words > most || (words == most && after_title)) {
      header = i;
      most = words;
    }
  }
  if (header) return *header;
  throw Error(records[0].line, "expected a header; give each column a name that is not a number");
}

bool is_summary(const Record& record, bool in_footer) {
  static const std::set<std::string_view> kSummaries = {"total",    "totals", "grand total",
                                                        "subtotal", "sum",    "mean"};
  std::string label = fold(first(record, is_filled).text);
  if (label.ends_with(':')) label.pop_back();
  return kSummaries.contains(label) || (in_footer && label == "average");  // Elsewhere, a rating.
}

bool is_footnote(const Record& record) { return extent(record) == 1 && is_text(record.cells[0]); }

}  // namespace

Layout find_layout(std::vector<Record> records) {
  if (records.empty()) throw Error("the file is empty");
  if (records.size() > 1 && std::none_of(records.begin(), records.end(), has_number)) {
    throw Error("found no numbers; separate cells by commas, semicolons or tabs");
  }
  const std::size_t header = find_header(records);
  const std::size_t width = extent(records[header]);
  std::size_t footer = records.size();
  while (footer > header + 1 && (is_summary(records[footer - 1], /*in_footer=*/true) ||
                                 (width > 1 && is_footnote(records[footer - 1])))) {
    --footer;
  }

  Layout layout;
  const auto skip = [&](const std::string& what, const Record& record) {
    layout.notes.push_back("skipped the " + what + " on line " + std::to_string(record.line) +
                           ": " + quote(first(record, is_filled).text));
  };
  for (std::size_t i = 0; i < records.size(); ++i) {
    Record& record = records[i];
    if (i < header) {
      skip("title", record);
    } else if (i == header) {
      layout.header = std::move(record);
      layout.header.cells.resize(width);
    } else if (i == header + 1 && count(record, is_unit) == count(record, is_filled)) {
      skip("units", record);
    } else if (is_summary(record, i >= footer)) {
      skip("summary row", record);
    } else if (i >= footer) {
      skip("footnote", record);
    } else if (record.cells.size() < width || extent(record) > width) {
      throw Error(record.line, "the row has " + std::to_string(record.cells.size()) +
                                   " cell(s), but the header on line " +
                                   std::to_string(layout.header.line) + " has " +
                                   std::to_string(width));
    } else {
      layout.rows.push_back(std::move(record));
    }
  }
  if (layout.rows.empty()) throw Error(layout.header.line, "there is no data below the header");
  return layout;
}

}  // namespace csv
