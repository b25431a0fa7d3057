/// @file
/// The array type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <utility>
#include <vector>

#include "leangrad/core/error.hpp"
#include "leangrad/core/handle.hpp"

namespace leangrad {

class Operand;
class Tensor;

namespace detail {

struct Access;
[[noreturn]] void throw_undefined(const char* operation);
[[noreturn]] void throw_does_not_fit(const char* operation, std::int64_t value);
void require_one_element(const char* operation, const Tensor& x);
void read_elements(const char* operation, const Tensor& x, DType dtype, void* out);

}  // namespace detail

/// An immutable, strided array of up to 16 axes.
///
/// Copying one is cheap: copies and views share its storage, which is freed with the last of them.
/// Operations are free functions that return new tensors.
/// @code
/// const lg::Tensor m = lg::tensor({{1.0, 2.0}, {3.0, 4.0}});
/// double total = lg::sum(m[1] * 2.0).item();  // 14
/// std::vector<float> elements = m.to_vector<float>();
/// @endcode
///
/// A tensor is tracked if it depends on one that a Tape watches. It then belongs to that tape's
/// thread. Any other can be shared by any number of threads.
class Tensor {
 public:
  /// An undefined tensor. As a cotangent it stands for zero. Operations throw TypeError for it, as
  /// do all members but defined() and requires_grad().
  Tensor() noexcept = default;

  /// Whether this holds an array.
  bool defined() const noexcept { return view_.get() != nullptr; }

  /// The size of each axis.
  const Shape& shape() const { return view("shape").shape; }
  /// The distance in elements between neighbours along each axis; zero where it is broadcast.
  const Strides& strides() const { return view("strides").strides; }
  /// The size of one axis. Negative axes count from the end.
  /// @throws ShapeError If there is no such axis.
  std::int64_t size(std::int64_t axis) const;
  /// The number of axes.
  int dim() const { return view("dim").shape.rank(); }
  /// The number of elements.
  std::int64_t numel() const { return view("numel").numel; }
  /// The element type.
  DType dtype() const { return view("dtype").dtype; }
  /// Where the elements live.
  Device device() const { return view("device").device; }
  /// Whether the elements lie in row-major order without gaps.
  bool is_contiguous() const { return view("is_contiguous").contiguous; }
  /// Whether a tape that is still recording tracks this tensor.
  bool requires_grad() const noexcept;

  /// The bytes that a contiguous copy would take.
  std::size_t logical_bytes() const {
    return static_cast<std::size_t>(numel()) * element_size(dtype());
  }
  /// The bytes of the whole buffer that this tensor keeps alive.
  std::size_t storage_bytes() const;

  /// Converts to another dtype. See cast().
  Tensor to(DType dtype) const;
  /// A copy on another device, or this tensor if it is there already. Its gradient is copied back.
  /// @throws DeviceError If that device is not available.
  Tensor to(Device device) const;
  /// A view of one index of the first axis, without that axis. Negative ones count from the end.
  /// @throws ShapeError If the index is out of range, or the rank is 0.
  Tensor operator[](std::int64_t index) const;
  /// A real number is not an index.
  template <std::floating_point T>
  Tensor operator[](T index) const = delete;

  /// The only element, as a plain number with no derivative. A real one that is read as an integer
  /// is rounded towards zero.
  /// @throws ShapeError Unless there is exactly one element.
  /// @throws DomainError If `T` is an integer type that cannot hold it.
  /// @throws TapeError Inside a rule, if the tensor is tracked; or in a compiled function, if it
  ///   depends on the arguments.
  template <Number T = double>
  T item() const {
    detail::require_one_element("item", *this);
    Stored<T> value{};
    detail::read_elements("item", *this, dtype_of<T>, &value);
    return narrow<T>("item", value);
  }

  /// A copy of the elements in row-major order. It converts and throws as item() does, but takes
  /// any number of elements.
  template <Number T = double>
  std::vector<T> to_vector() const try {
    std::vector<Stored<T>> values(static_cast<std::size_t>(view("to_vector").numel));
    detail::read_elements("to_vector", *this, dtype_of<T>, values.data());
    if constexpr (std::same_as<T, Stored<T>>) {
      return values;
    } else {
      std::vector<T> converted;
      converted.reserve(values.size());
      for (const auto value : values) converted.push_back(narrow<T>("to_vector", value));
      return converted;
    }
  } catch (const std::bad_alloc&) {
    detail::throw_out_of_memory("to_vector");
  }

 private:
  friend struct detail::Access;

  /// @cond
  // Only argument-dependent lookup finds these. Their own headers give their names to objects.
  friend Tensor scatter_add(const Tensor&, std::int64_t, const Tensor&, const Operand&);
  friend Tensor scatter_add(Tensor&&, std::int64_t, const Tensor&, const Operand&);
  friend Tensor index_add(const Tensor&, std::int64_t, const Tensor&, const Operand&);
  friend Tensor index_add(Tensor&&, std::int64_t, const Tensor&, const Operand&);
  friend Tensor lstsq(const Tensor&, const Tensor&);
  /// @endcond

  template <class T>
  using Stored = std::conditional_t<
      std::same_as<T, bool>, std::uint8_t,
      std::conditional_t<std::integral<T>, std::int64_t,
                         std::conditional_t<std::same_as<T, float>, float, double>>>;

  template <class T>
  static T narrow(const char* operation, Stored<T> value) {
    if constexpr (Integer<T>) {
      if (!std::in_range<T>(value)) detail::throw_does_not_fit(operation, value);
    }
    return static_cast<T>(value);
  }

  const detail::View& view(const char* operation) const {
    if (!defined()) detail::throw_undefined(operation);
    return *view_.get();
  }

  detail::Shared<detail::View> view_;
  detail::Shared<detail::TapeRef> tape_ref_;
};

/// Prints the elements, the shape, the dtype and any GPU. Long axes show only their ends.
std::ostream& operator<<(std::ostream& out, const Tensor& x);

namespace detail {

/// The library's way into a Tensor.
struct Access {
  static const View* view(const Tensor& x) noexcept { return x.view_.get(); }
  static const TapeRef* tape_ref(const Tensor& x) noexcept { return x.tape_ref_.get(); }
  static void set_tape_ref(Tensor& x, Shared<TapeRef> ref) noexcept {
    x.tape_ref_ = std::move(ref);
  }
  static Shared<View> take_view(Tensor& x) noexcept { return std::move(x.view_); }
  static Shared<TapeRef> take_tape_ref(Tensor& x) noexcept { return std::move(x.tape_ref_); }

  static Tensor make(Shared<View> view, Shared<TapeRef> ref = {}) noexcept {
    Tensor x;
    x.view_ = std::move(view);
    x.tape_ref_ = std::move(ref);
    return x;
  }
  static Tensor share(const View* view, const TapeRef* ref = nullptr) noexcept {
    return make(Shared<View>::share(view), Shared<TapeRef>::share(ref));
  }
};

/// The view of a tensor that `operation` requires to be defined.
inline const View& view_of(const char* operation, const Tensor& x) {
  if (!x.defined()) throw_undefined(operation);
  return *Access::view(x);
}

/// The same elements, on no tape.
inline Tensor untracked(const Tensor& x) noexcept { return Access::share(Access::view(x)); }

}  // namespace detail
}  // namespace leangrad
