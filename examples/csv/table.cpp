#include "csv/table.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <set>
#include <system_error>

#include "csv/layout.hpp"
#include "csv/records.hpp"
#include "csv/text.hpp"

namespace csv {
namespace {

// The mark on which all the unambiguous numbers agree, if there is one.
char find_decimal_mark(const std::vector<Record>& rows, char delimiter) {
  std::set<char> marks;
  for (const Record& row : rows) {
    for (const Cell& cell : row.cells) {
      if (cell.decimal_mark != '\0' && !cell.ambiguous) marks.insert(cell.decimal_mark);
    }
  }
  if (marks.empty() && delimiter == ',') return '.';
  return marks.size() == 1 ? *marks.begin() : '\0';
}

// Why a cell cannot stand in a column of numbers; empty if it can.
std::string_view fault(const Cell& cell, char decimal_mark) {
  if (cell.kind == Cell::Kind::kText) return "is not a number; write NA if the value is missing";
  if (cell.kind == Cell::Kind::kOutOfRange) return "is infinite or beyond the range of a double";
  if (cell.ambiguous && cell.decimal_mark != decimal_mark) {
    return "is ambiguous; remove the mark if it separates thousands, or else append a 0";
  }
  return {};
}

// pandas and readr make up these names when they read an unnamed column and write it again.
bool is_unnamed(std::string_view name) {
  return name.empty() || name.starts_with("Unnamed: 0") || name == "...1";
}

Table to_table(const Layout& layout, char decimal_mark) {
  const auto& [header, rows, notes] = layout;
  Table table{{}, {}, {}, notes};
  for (const Record& row : rows) table.lines.push_back(row.line);

  for (std::size_t j = 0; j < header.cells.size(); ++j) {
    const std::string& name = header.cells[j].text;
    const std::string column = "column " + std::to_string(j + 1);
    const bool has_numbers = std::any_of(
        rows.begin(), rows.end(), [j](const Record& row) { return row.cells[j].is_numeric(); });
    if (!has_numbers) {
      table.notes.push_back("left out " + column + (name.empty() ? "" : " (" + name + ")") +
                            ", which has no numbers: it starts with " +
                            quote(rows[0].cells[j].text));
      continue;
    }
    if (is_unnamed(name) && table.names.empty()) {
      table.notes.push_back("left out the unnamed " + column + ", taken to be row numbers");
      continue;
    }
    if (name.empty()) throw Error(header.line, j + 1, name, "the column has numbers but no name");
    if (std::find(table.names.begin(), table.names.end(), name) != table.names.end()) {
      throw Error(header.line, j + 1, name, "an earlier column has the same name");
    }

    table.names.push_back(name);
    std::vector<double>& values = table.columns.emplace_back();
    for (const Record& row : rows) {
      const Cell& cell = row.cells[j];
      if (const std::string_view cause = fault(cell, decimal_mark); !cause.empty()) {
        throw Error(row.line, j + 1, name, quote(cell.text) + ' ' + std::string(cause));
      }
      values.push_back(cell.value);
    }
  }
  if (table.names.empty()) throw Error(header.line, "no named column has numbers");
  return table;
}

}  // namespace

std::size_t Table::find(std::string_view name) const {
  std::vector<std::size_t> similar;
  std::string list;
  for (std::size_t j = 0; j < names.size(); ++j) {
    if (names[j] == name) return j;
    if (fold(names[j]) == fold(name)) similar.push_back(j);
    list += (j == 0 ? "" : ", ") + quote(names[j]);
  }
  if (similar.size() == 1) return similar[0];
  throw Error((similar.empty() ? "no column matches " : "several columns match ") + quote(name) +
              "; the columns of numbers are " + list);
}

Table read(const std::filesystem::path& file) {
  const auto close = [](std::FILE* stream) { std::fclose(stream); };
  const std::unique_ptr<std::FILE, decltype(close)> stream(std::fopen(file.c_str(), "rb"), close);
  std::string bytes;
  for (int c = 0; stream && (c = std::getc(stream.get())) != EOF;) bytes += static_cast<char>(c);
  if (!stream || std::ferror(stream.get())) {
    const std::string cause = std::generic_category().message(errno);
    throw Error(file.string() + ": " + cause);
  }
  return parse(bytes, file.string());
}

Table parse(std::string_view bytes, std::string_view source_name) try {
  const std::string text = decode(bytes);
  const char delimiter = find_delimiter(text);
  const Layout layout = find_layout(split_records(text, delimiter));
  return to_table(layout, find_decimal_mark(layout.rows, delimiter));
} catch (const Error& error) {
  throw Error(std::string(source_name) + ": " + error.what());
}

}  // namespace csv
