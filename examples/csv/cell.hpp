#pragma once

#include <limits>
#include <string>
#include <string_view>

namespace csv {

/// One cell, and as much of its meaning as can be told without looking at the others.
struct Cell {
  /// What a cell can hold.
  enum class Kind { kMissing, kText, kNumber, kOutOfRange };

  std::string text;                                         ///< As written, but trimmed.
  Kind kind = Kind::kMissing;                               ///< What it holds.
  double value = std::numeric_limits<double>::quiet_NaN();  ///< NaN unless it is a number.
  char decimal_mark = '\0';  ///< The '.' or ',' that `value` takes for one, if any.
  bool ambiguous = false;    ///< Whether that mark could instead separate thousands, as in 1,234.

  /// Whether it is written as a number, even one that a double cannot hold.
  bool is_numeric() const { return kind == Kind::kNumber || kind == Kind::kOutOfRange; }
};

/// Classifies `text`, whatever the locale. TRUE and yes count as 1, FALSE and no as 0.
Cell parse_cell(std::string_view text);

}  // namespace csv
