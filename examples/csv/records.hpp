#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "csv/cell.hpp"

namespace csv {

/// One row of the file: a title, the header, data or a footnote.
struct Record {
  std::size_t line = 1;     ///< Where it starts; a quoted cell can span lines.
  std::vector<Cell> cells;  ///< At least one of them has text.
};

/// The delimiter that Excel's "sep=" line declares, or else the one that sets most numbers apart.
char find_delimiter(std::string_view text);

/// Splits decoded text, leaving out blank rows and the "sep=" line.
/// @throws Error if a quoted cell is not closed properly.
std::vector<Record> split_records(std::string_view text, char delimiter);

}  // namespace csv
