// The type of an exception as a value, so that it can be thrown again with another message.
#pragma once

#include <cstdint>
#include <exception>
#include <string>

#include "leangrad/core/error.hpp"

namespace leangrad::detail {

enum class ErrorKind : std::uint8_t {
  shape,
  type,
  domain,
  linalg,
  tape,
  memory,
  device,
  file,
  model,
  other
};

ErrorKind kind_of(const std::exception& error) noexcept;

/// Whether other numbers in the same tensors might have passed.
inline bool depends_on_values(const std::exception& error) noexcept {
  return kind_of(error) == ErrorKind::domain || kind_of(error) == ErrorKind::linalg;
}

/// Returns only for `other`.
void throw_as(ErrorKind kind, const std::string& message);

/// In a handler, throws `error` again with `place` before its message, if it is the library's.
[[noreturn]] void rethrow_within(const std::string& place, const Error& error);

}  // namespace leangrad::detail
