// Builds and throws the library's exceptions.
#pragma once

#include <locale>
#include <sstream>
#include <string_view>

#include "leangrad/core/error.hpp"

namespace leangrad::detail {

/// Throws `Exception` with the message "operation: parts...".
template <class Exception, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view operation,
                                                 const Parts&... parts) try {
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
