#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "csv/error.hpp"

/// Reads tables of numbers as people and spreadsheets save them.
namespace csv {

/// The columns of numbers in a file. There is at least one column and one row.
struct Table {
  std::vector<std::string> names;            ///< The name of each column; no two are equal.
  std::vector<std::vector<double>> columns;  ///< Finite values, or NaN where one is missing.
  std::vector<std::size_t> lines;            ///< The line of the file on which each row starts.
  std::vector<std::string> notes;            ///< What was left out. Show these to the user.

  /// The index of the column called `name`, or else of the only one that differs from it just in
  /// case and surrounding space.
  /// @throws Error, listing the names, if there is no such column.
  std::size_t find(std::string_view name) const;
};

/// Reads a file with a header and cells separated by commas, semicolons, tabs or bars.
///
/// Titles, units, labelled totals, footnotes, an unnamed first column and columns without any
/// number are left out, each with a note. A cell such as 1,234 is read only if the rest of the file
/// shows that its mark is a decimal one.
/// @throws Error if the file cannot be read without guessing a value.
Table read(const std::filesystem::path& file);

/// Like read(), for the contents of a file. Errors begin with `source_name`.
Table parse(std::string_view bytes, std::string_view source_name);

}  // namespace csv
