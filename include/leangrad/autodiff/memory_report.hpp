/// @file
/// Every byte that a tape holds.
#pragma once

#include <cstddef>
#include <iosfwd>
#include <string>
#include <vector>

namespace leangrad {

/// The bytes that some tape entries hold.
struct MemoryUse {
  /// The pullback closures, with the metadata that they point to.
  std::size_t closure_bytes = 0;
  /// Distinct storage. A buffer that several entries hold is counted for the oldest.
  std::size_t saved_bytes = 0;
  /// The part of `saved_bytes` that nothing but this tape holds.
  std::size_t exclusive_bytes = 0;
  /// What contiguous copies of the saved tensors would take.
  std::size_t logical_bytes = 0;
  /// The tape's own records: links, edges, and the shape and dtype of each output.
  std::size_t record_bytes = 0;

  /// Adds each figure.
  MemoryUse& operator+=(const MemoryUse& other);
};

/// One tape entry.
struct MemoryRow : MemoryUse {
  std::string name;  ///< The operation.
};

/// A tape's totals, and its entries.
struct MemoryReport : MemoryUse {
  std::vector<MemoryRow> rows;  ///< One for each operation on the tape, largest first.
};

/// Prints a table with one row for each entry, then the totals.
std::ostream& operator<<(std::ostream& out, const MemoryReport& report);

}  // namespace leangrad
