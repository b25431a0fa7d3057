#pragma once

#include <string>
#include <vector>

#include "csv/records.hpp"

namespace csv {

/// The table proper, without what people write around it.
struct Layout {
  Record header;                   ///< Ends at the last column that has a name.
  std::vector<Record> rows;        ///< At least one, and none shorter than the header.
  std::vector<std::string> notes;  ///< The titles, units, totals and footnotes that were skipped.
};

/// Tells the header and the data from titles, units, totals and footnotes.
/// @throws Error if there is no header or no data, or if a row does not fit the header.
Layout find_layout(std::vector<Record> records);

}  // namespace csv
