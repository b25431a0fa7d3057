#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>

namespace csv {

/// Why a file cannot be read: "FILE: line L, column C (name): cause", as far as each is known.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;

  /// A fault in a whole line. Lines and columns count from 1.
  Error(std::size_t line, const std::string& cause)
      : Error("line " + std::to_string(line) + ": " + cause) {}

  /// A fault in one cell. `name` is that of the column, or empty.
  Error(std::size_t line, std::size_t column, const std::string& name, const std::string& cause)
      : Error("line " + std::to_string(line) + ", column " + std::to_string(column) +
              (name.empty() ? "" : " (" + name + ")") + ": " + cause) {}
};

}  // namespace csv
