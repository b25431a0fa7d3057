#include "interop/npy_header.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <set>
#include <string_view>

namespace leangrad::detail {
namespace {

constexpr std::string_view signature = "\x93NUMPY";
constexpr std::size_t alignment = 64;
// No array of numbers needs more than a few hundred, but a writer may pad it.
constexpr std::uint32_t most_header_bytes = 1U << 20;

std::string read_text(InputFile& file, std::size_t count, const char* what) {
  std::string text(count, '\0');
  file.read(std::as_writable_bytes(std::span(text)), what);
  return text;
}

class Parser {
 public:
  Parser(const InputFile& file, std::string_view text) : file_(file), text_(text), rest_(text) {}

  NpyHeader dictionary() {
    NpyHeader header;
    std::set<std::string> keys;
    expect("{");
    until("}", [&] {
      const std::string key = quoted();
      expect(":");
      if (!keys.insert(key).second) file_.reject("the header has the key '", key, "' twice");
      if (key == "descr") {
        if (accept("[")) file_.reject("the elements must be numbers, got a structured dtype");
        header.descr = quoted();
      } else if (key == "fortran_order") {
        header.fortran_order = accept("True");
        if (!header.fortran_order) expect("False");
      } else if (key == "shape") {
        expect("(");
        until(")", [&] { add_size(header.shape); });
      } else {
        file_.reject("the header has an unknown key, '", key, "'");
      }
    });
    skip_space();
    if (!rest_.empty()) malformed("its end");
    if (keys.size() != 3) file_.reject("the header must have descr, fortran_order and shape");
    return header;
  }

 private:
  [[noreturn]] void malformed(std::string_view expected) const {
    file_.reject("the header is malformed: expected ", expected, " at its byte ",
                 text_.size() - rest_.size());
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed(token);
  }

  template <class Item>
  void until(std::string_view closing, Item item) {
    while (!accept(closing)) {
      item();
      if (!accept(",")) return expect(closing);
    }
  }

  std::string quoted() {
    const char* quote = accept("\"") ? "\"" : accept("'") ? "'" : nullptr;
    if (quote == nullptr) malformed("a string");
    const auto is_plain = [&](char c) { return c >= ' ' && c <= '~' && c != *quote; };
    const std::string_view longest = rest_.substr(0, 64);
    std::string text(longest.begin(), std::ranges::find_if_not(longest, is_plain));
    rest_.remove_prefix(text.size());
    if (!rest_.starts_with(quote)) malformed("the end of a string");
    rest_.remove_prefix(1);
    return text;
  }

  void add_size(Shape& shape) {
    skip_space();
    std::int64_t size = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
    if (error != std::errc() || size < 0) malformed("a size from 0 to 2^63 - 1");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2 wrote it after a long integer.
    if (shape.rank() == max_rank) file_.reject("a tensor has at most ", max_rank, " axes");
    shape.push_back(size);
  }

  const InputFile& file_;
  std::string_view text_;
  std::string_view rest_;
};

}  // namespace

NpyHeader read_npy_header(InputFile& file) {
  if (const std::string start = read_text(file, signature.size(), "the signature");
      start != signature) {
    file.reject(start.starts_with("PK") ? "it is a zip archive, such as .npz, and not a .npy file"
                                        : "it does not start as a .npy file does");
  }
  std::array<std::uint8_t, 2> version = {};
  file.read(std::as_writable_bytes(std::span(version)), "the version");
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    file.reject("the version must be 1.0, 2.0 or 3.0, got ", +version[0], ".", +version[1]);
  }
  std::array<std::uint8_t, 4> digits = {};
  file.read(std::as_writable_bytes(std::span(digits).first(version[0] == 1 ? 2 : 4)),
            "the header's length");
  std::uint32_t length = 0;
  for (std::size_t i = 0; i < digits.size(); ++i) length |= std::uint32_t{digits[i]} << (8 * i);
  if (length > most_header_bytes) {
    file.reject("the header must take at most ", most_header_bytes, " bytes, but claims ", length);
  }
  return Parser(file, read_text(file, length, "the header")).dictionary();
}

void write_npy_header(OutputFile& file, const NpyHeader& header) {
  std::string sizes;
  for (const std::int64_t size : header.shape) {
    sizes.append(sizes.empty() ? "" : ", ").append(std::to_string(size));
  }
  std::string dictionary = "{'descr': '" + header.descr + "', 'fortran_order': ";
  dictionary.append(header.fortran_order ? "True" : "False").append(", 'shape': (").append(sizes);
  dictionary.append(header.shape.rank() == 1 ? ",), }" : "), }");

  std::string text(signature);
  const std::size_t preamble = text.size() + 4;
  dictionary.append(alignment - (preamble + dictionary.size() + 1) % alignment, ' ')
      .push_back('\n');
  text.append({1, 0, static_cast<char>(dictionary.size() % 256),
               static_cast<char>(dictionary.size() / 256)});
  file.write(std::as_bytes(std::span(text.append(dictionary))));
}

}  // namespace leangrad::detail
