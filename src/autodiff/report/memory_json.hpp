#pragma once

#include <string>

namespace leangrad::detail {

/// `text` with U+FFFD in place of any bytes that are not UTF-8.
std::string valid_utf8(const std::string& text);

}  // namespace leangrad::detail
