#include "csv/text.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <iconv.h>

#include "csv/error.hpp"

namespace csv {
namespace {

std::optional<std::string> to_utf8(std::string_view bytes, const char* encoding) {
  std::string text(3 * bytes.size(), '\0');  // The worst case: one byte, such as €, becomes three.
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return std::nullopt;
  char* in = const_cast<char*>(bytes.data());  // iconv only reads it.
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left > 0) return std::nullopt;
  text.resize(text.size() - out_left);
  return text;
}

std::optional<std::string> to_utf8(std::string_view bytes) {
  // Without a byte-order mark, UTF-16 shows in the zero half of its first character.
  if (bytes.starts_with("\xFF\xFE") || bytes.find('\0') == 1) return to_utf8(bytes, "UTF-16LE");
  if (bytes.starts_with("\xFE\xFF") || bytes.find('\0') == 0) return to_utf8(bytes, "UTF-16BE");
  if (auto text = to_utf8(bytes, "UTF-8")) return text;
  return to_utf8(bytes, "WINDOWS-1252");
}

bool is_binary(unsigned char c) { return c < '\t' || (c > '\r' && c < ' '); }

}  // namespace

std::string decode(std::string_view bytes) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0")) {
    throw Error("this is a workbook or an archive; save the sheet as CSV");
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  const std::optional<std::string> utf8 = to_utf8(bytes);
  if (!utf8 || std::any_of(utf8->begin(), utf8->end(), is_binary)) {
    throw Error("this is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV in UTF-8");
  }
  std::string text;
  char previous = '\0';
  for (const char c : std::string_view(*utf8).substr(utf8->starts_with("\uFEFF") ? 3 : 0)) {
    if (c != '\n' || previous != '\r') text += c == '\r' ? '\n' : c;
    previous = c;
  }
  return text;
}

std::string_view trim(std::string_view text) {
  for (std::size_t size = 0; size != text.size();) {
    size = text.size();
    for (const std::string_view space : {" ", "\t", "\n", "\u00A0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string fold(std::string_view text) {
  std::string folded(trim(text));
  for (char& c : folded) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return folded;
}

std::string quote(std::string_view text) {
  std::size_t size = std::min<std::size_t>(text.size(), 60);
  while (size < text.size() && (text[size] & 0xC0) == 0x80) ++size;  // Keep characters whole.
  return '"' + std::string(text.substr(0, size)) + (size < text.size() ? "...\"" : "\"");
}

}  // namespace csv
