#include "csv/records.hpp"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include <csv.h>

#include "csv/error.hpp"

namespace csv {
namespace {

bool declares_delimiter(std::string_view text) {
  return text.starts_with("sep=") && text.find('\n') == 5;
}

// Quotes are ignored, so that a misplaced one cannot hide the delimiter.
std::size_t count_numbers(std::string_view text, char delimiter) {
  const char ends[] = {delimiter, '\n', '\0'};
  std::size_t count = 0;
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    end = std::min(text.find_first_of(ends, begin), text.size());
    std::string piece(text.substr(begin, end - begin));
    std::erase(piece, '"');
    count += parse_cell(piece).is_numeric();
  }
  return count;
}

// Receives libcsv's callbacks.
struct Collector {
  std::vector<Record> records;
  Record current;
  std::size_t line = 1;

  static void end_cell(void* text, std::size_t size, void* collector) {
    static_cast<Collector*>(collector)->current.cells.push_back(
        parse_cell({static_cast<const char*>(text), size}));
  }

  static void end_record(int /*terminator*/, void* collector) {
    auto& [records, current, line] = *static_cast<Collector*>(collector);
    const bool blank = std::all_of(current.cells.begin(), current.cells.end(),
                                   [](const Cell& cell) { return cell.text.empty(); });
    if (!blank) records.push_back(std::move(current));
    current = {line + 1, {}};
  }

  Error error(const std::string& cause) const {
    return {current.line, current.cells.size() + 1, "", cause};
  }
};

}  // namespace

char find_delimiter(std::string_view text) {
  if (declares_delimiter(text)) return text[4];
  const std::string_view sample = text.substr(0, 1 << 16);
  char best = ',';
  std::size_t most = 0;
  for (const char candidate : {'\t', ';', '|', ','}) {  // The comma loses ties, as in "1,5;2,5".
    if (sample.find(candidate) == sample.npos) continue;
    if (const std::size_t count = count_numbers(sample, candidate); count > most) {
      best = candidate;
      most = count;
    }
  }
  return best;
}

std::vector<Record> split_records(std::string_view text, char delimiter) {
  csv_parser parser;
  csv_init(&parser, 0);
  const std::unique_ptr<csv_parser, decltype(&csv_free)> cleanup(&parser, csv_free);
  csv_set_delim(&parser, delimiter);

  Collector collector;
  // libcsv does not count lines, so it is fed one character at a time.
  for (const char c : text.substr(declares_delimiter(text) ? 5 : 0)) {
    // A stray quote is harmless in a bare cell, but in a quoted one it can swallow whole rows.
    csv_set_opts(&parser, CSV_REPALL_NL | (parser.quoted ? CSV_STRICT : 0));
    if (csv_parse(&parser, &c, 1, Collector::end_cell, Collector::end_record, &collector) != 1) {
      throw collector.error("the quote that opens this cell does not close at its end");
    }
    collector.line += c == '\n';
  }
  csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
  if (csv_fini(&parser, Collector::end_cell, Collector::end_record, &collector) != 0) {
    throw collector.error("the quote that opens this cell is never closed");
  }
  return std::move(collector.records);
}

}  // namespace csv
