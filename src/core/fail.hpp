// Builds and throws the library's exceptions.
#pragma once

#include <cstdint>
#include <locale>
#include <sstream>
#include <string_view>

#include "leangrad/core/error.hpp"

namespace leangrad::detail {

/// Counts the errors raised and the tensors read: all that C++ code can learn about values.
inline constinit thread_local std::uint64_t this_thread_findings = 0;

/// Throws `Exception` with the message "operation: parts...".
template <class Exception, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view operation,
                                                 const Parts&... parts) try {
  ++this_thread_findings;
  std::ostringstream message;
  message.imbue(std::locale::classic());
  message.precision(15);
  message << operation << ": ";
  (message << ... << parts);
  throw Exception(message.str());
} catch (const std::bad_alloc&) {
  throw_out_of_memory(operation);
}

}  // namespace leangrad::detail
