#include "csv/text.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <unicode/ucsdet.h>
#include <unicode/unistr.h>

#include "csv/error.hpp"

namespace csv {
namespace {

// ICU finds UTF-8 and UTF-16. It also ranks code pages by how often letters occur, which
// says nothing about a table of numbers, so those matches are passed over.
const char* encoding_of(const char* bytes, std::int32_t size) {
  constexpr int merely_possible = 10;
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), bytes, size, &status);
  std::int32_t count = 0;
  const UCharsetMatch** matches = ucsdet_detectAll(detector.getAlias(), &count, &status);
  for (const UCharsetMatch* match : std::span(matches, count)) {
    const std::string_view name = ucsdet_getName(match, &status);
    const bool is_supported = name == "UTF-8" || name.starts_with("UTF-16");
    if (is_supported && ucsdet_getConfidence(match, &status) > merely_possible) return name.data();
  }
  return "windows-1252";
}

bool is_binary(unsigned char c) { return c < '\t' || (c > '\r' && c < ' '); }

}  // namespace

std::string decode(std::string_view bytes) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0")) {
    throw Error("this is a workbook or an archive; save the sheet as CSV");
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  if (!std::in_range<std::int32_t>(bytes.size())) throw Error("the file is larger than 2 GB");
  const auto size = static_cast<std::int32_t>(bytes.size());
  std::string utf8;
  icu::UnicodeString(bytes.data(), size, encoding_of(bytes.data(), size)).toUTF8String(utf8);
  if (std::any_of(utf8.begin(), utf8.end(), is_binary)) {
    throw Error("this is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV in UTF-8");
  }
  std::string text;
  char previous = '\0';
  for (const char c : std::string_view(utf8).substr(utf8.starts_with("\uFEFF") ? 3 : 0)) {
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
