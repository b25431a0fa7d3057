#include "csv/cell.hpp"

#include <charconv>
#include <cmath>
#include <cstddef>
#include <map>
#include <set>
#include <utility>

#include "csv/text.hpp"

namespace csv {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::size_t kNone = std::string_view::npos;

// Respells truth values, the typographic minus and the spaces that group digits.
std::string respell(std::string word) {
  static const std::map<std::string_view, std::string> kTruth = {
      {"true", "1"}, {"yes", "1"}, {"false", "0"}, {"no", "0"}};
  if (const auto truth = kTruth.find(word); truth != kTruth.end()) return truth->second;
  static constexpr std::pair<std::string_view, char> kSigns[] = {
      {"\u2212", '-'}, {"\u00A0", '\''}, {"\u202F", '\''}, {"\u2019", '\''}};
  for (const auto& [sign, ascii] : kSigns) {
    for (std::size_t at = 0; (at = word.find(sign, at)) != kNone;) {
      word.replace(at, sign.size(), 1, ascii);
    }
  }
  return word;
}

// Whether `separator` divides `digits` into thousands, as in 12,345,678.
bool is_grouped(std::string_view digits, char separator) {
  if (digits.size() < 5 || digits.size() % 4 == 0 || digits.front() == '0') return false;
  for (std::size_t i = 0; i < digits.size(); ++i) {
    const bool between_groups = (digits.size() - i) % 4 == 0;
    if (between_groups ? digits[i] != separator : kDigits.find(digits[i]) == kNone) return false;
  }
  return true;
}

}  // namespace

Cell parse_cell(std::string_view text) {
  static const std::set<std::string_view> kMissing = {"",    "na",   "n/a",  "#n/a", "<na>",
                                                      "nan", "-nan", "null", "."};
  Cell cell{std::string(trim(text))};
  std::string word = respell(fold(text));
  if (kMissing.contains(word)) return cell;
  cell.kind = Cell::Kind::kText;

  const bool negative = word.starts_with('-');
  if (negative || word.starts_with('+')) word.erase(0, 1);
  if (word.starts_with('-') || word.starts_with("nan")) return cell;  // from_chars allows these.

  // Only the last mark can be a decimal one, and only if it is the first of its kind.
  std::size_t point = word.find_last_of(".,");
  if (point != kNone && word.find(word[point]) != point) point = kNone;
  const char mark = point == kNone ? '\0' : word[point];
  const bool ambiguous = mark != '\0' && is_grouped(word, mark);
  if (point != kNone) word[point] = '.';

  std::string whole = word.substr(0, point);
  const std::string fraction = word.substr(whole.size());
  for (const char separator : {',', '.', '\''}) {
    if (is_grouped(whole, separator)) std::erase(whole, separator);
  }
  word = whole + fraction;

  double value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error == std::errc::invalid_argument || end != word.data() + word.size()) return cell;
  if (error != std::errc() || std::isinf(value)) return {cell.text, Cell::Kind::kOutOfRange};
  return {cell.text, Cell::Kind::kNumber, negative ? -value : value, mark, ambiguous};
}

}  // namespace csv
