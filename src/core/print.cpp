#include <algorithm>
#include <ostream>
#include <sstream>
#include <string>

#include "core/elements.hpp"
#include "core/memory/copies.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad {
namespace {

constexpr std::int64_t most_shown_whole = 1000;
constexpr std::int64_t shown_at_each_end = 3;
constexpr std::string_view opening = "tensor(";

// Lays the elements out in nested brackets, right-aligned to the widest.
class Printer {
 public:
  Printer(const detail::View& view, const std::ostream& style) : view_(view) {
    number_.imbue(std::locale::classic());
    number_.precision(style.precision());
    number_.setf(style.flags() & std::ios::floatfield);
    number_ << std::boolalpha;
    write(0, 0);  // The first pass finds the width.
    text_.clear();
    write(0, 0);
  }

  const std::string& text() const { return text_; }

 private:
  void write(int axis, std::int64_t offset) {
    if (axis == view_.shape.rank()) return write_element(offset);
    const std::int64_t size = view_.shape[axis];
    const bool elide = view_.numel > most_shown_whole && size > 2 * shown_at_each_end;
    text_ += '[';
    for (std::int64_t i = 0; i < size; ++i) {
      if (i > 0) text_ += separator(axis);
      if (elide && i == shown_at_each_end) {
        text_ += "..." + separator(axis);
        i = size - shown_at_each_end;
      }
      write(axis + 1, offset + i * view_.strides[axis]);
    }
    text_ += ']';
  }

  void write_element(std::int64_t offset) {
    number_.str("");
    detail::with_element_type(view_.dtype, [&]<class T>(T) {
      number_ << reinterpret_cast<const T*>(view_.data)[offset];
    });
    const std::string digits = number_.str();
    if (view_.shape.rank() > 1) width_ = std::max(width_, digits.size());
    text_.append(width_ - std::min(width_, digits.size()), ' ').append(digits);
  }

  std::string separator(int axis) const {
    const int inner_axes = view_.shape.rank() - axis - 1;
    if (inner_axes == 0) return ", ";
    return (inner_axes == 1 ? ",\n" : ",\n\n") + std::string(opening.size() + axis + 1, ' ');
  }

  const detail::View& view_;
  std::ostringstream number_;
  std::string text_;
  std::size_t width_ = 0;
};

}  // namespace

std::ostream& operator<<(std::ostream& out, DType dtype) {
  switch (dtype) {
    case DType::boolean:
      return out << "boolean";
    case DType::i64:
      return out << "i64";
    case DType::f32:
      return out << "f32";
    case DType::f64:
      return out << "f64";
  }
  return out << "bits";
}

std::string detail::name_of(Device device) {
  return device == cpu() ? "cpu" : std::string("cuda:").append(std::to_string(device.index));
}

std::ostream& operator<<(std::ostream& out, Device device) {
  return out << detail::name_of(device);
}

std::ostream& operator<<(std::ostream& out, const Tensor& x) {
  if (!x.defined()) return out << opening << "undefined)";
  const Tensor readable = detail::on_host("print", *detail::Access::view(x));
  out << opening << (x.numel() == 0 ? "[]" : Printer(*detail::Access::view(readable), out).text());
  out << ", shape=" << x.shape() << ", dtype=" << x.dtype();
  if (x.device() != cpu()) out << ", device=" << x.device();
  return out << ')';
}

}  // namespace leangrad
