#pragma once

#include <string>
#include <string_view>

namespace csv {

/// Decodes UTF-8, UTF-16 or Windows-1252 to UTF-8 with "\n" line ends and no byte-order mark.
/// @throws Error if the bytes are not text, or are more than 2 GB.
std::string decode(std::string_view bytes);

/// `text` without the space around it, no-break spaces included.
std::string_view trim(std::string_view text);

/// `text` trimmed and with its ASCII letters in lower case, whatever the locale.
std::string fold(std::string_view text);

/// `text` in double quotes for a message, cut short if it is long.
std::string quote(std::string_view text);

}  // namespace csv
