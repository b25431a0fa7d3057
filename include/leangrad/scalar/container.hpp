/// @file
/// What the scalar transforms need of vectors and matrices. Nothing here is public.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <type_traits>
#include <vector>

#include "leangrad/scalar/real.hpp"

namespace leangrad::detail {

/// The size of a matrix. A vector is one column.
struct MatrixSize {
  std::size_t rows, columns;
  std::size_t size() const { return rows * columns; }
};

[[noreturn]] void throw_wrong_size(const char* operation, const char* what, MatrixSize wanted,
                                   MatrixSize given);

/// A specialisation gives, for a container `x`:
/// - `rank`, `extent(x)`, and `fixed_size`, which is 0 unless the type sets the size;
/// - `for_each`, `for_each_mutable` and `for_each_pair`, which go in row-major order;
/// - `resize(x, extent)`, which says whether it could, and then `at(x, extent, i, j)`;
/// - `like<T>(x)`, a new container of its shape;
/// - `Table<T>`, the type of a Jacobian for it.
template <class X>
struct Adapter;

template <class X>
using AdapterOf = Adapter<std::remove_cvref_t<X>>;

template <class X>
concept Container = requires {
  AdapterOf<X>::rank;
};

struct ListAdapter {
  static constexpr int rank = 1;
  static constexpr std::size_t fixed_size = 0;
  template <class T>
  using Table = std::vector<std::vector<T>>;

  static MatrixSize extent(const auto& x) { return {x.size(), 1}; }
  static void for_each(auto& x, auto visit) {
    for (auto& element : x) visit(element);
  }
  static void for_each_mutable(auto& x, auto visit) { for_each(x, visit); }
  static void for_each_pair(const auto& x, auto& y, auto visit) {
    for (std::size_t i = 0; i < x.size(); ++i) visit(x[i], y[i]);
  }
  static bool resize(auto& x, MatrixSize extent) {
    if constexpr (requires { x.resize(0); }) x.resize(extent.size());
    return x.size() == extent.size();
  }
  static auto& at(auto& x, MatrixSize extent, std::size_t i, std::size_t j) {
    return x[i * extent.columns + j];
  }
  template <class T>
  static std::vector<T> like(const auto& x) {
    return std::vector<T>(x.size());
  }
};

template <ScalarOperand E, class Allocator>
struct Adapter<std::vector<E, Allocator>> : ListAdapter {};

template <ScalarOperand E, std::size_t N>
struct Adapter<std::span<E, N>> : ListAdapter {};

template <ScalarOperand E, std::size_t N>
struct Adapter<std::array<E, N>> : ListAdapter {
  static constexpr std::size_t fixed_size = N;
  template <class T>
  static std::array<T, N> like(const std::array<E, N>& /*x*/) {
    return {};
  }
};

/// Rows of numbers, which only results have.
struct TableAdapter {
  static MatrixSize extent(const auto& x) { return {x.size(), x.empty() ? 0 : x[0].size()}; }
  static bool resize(auto& x, MatrixSize extent) {
    if (!ListAdapter::resize(x, {extent.rows, 1})) return false;
    for (auto& row : x) {
      if (!ListAdapter::resize(row, {extent.columns, 1})) return false;
    }
    return true;
  }
  static auto& at(auto& x, MatrixSize /*extent*/, std::size_t i, std::size_t j) { return x[i][j]; }
};

template <Container Row>
struct Adapter<std::vector<Row>> : TableAdapter {};

template <Container Row, std::size_t N>
struct Adapter<std::array<Row, N>> : TableAdapter {};

template <class X>
struct ElementOf {
  using Type = X;
};
template <Container X>
struct ElementOf<X> {
  using Type = typename X::value_type;
};

/// The type that holds all the elements of some containers and numbers.
template <class... X>
using WidestElement = Widest<typename ElementOf<std::remove_cvref_t<X>>::Type...>;

template <class X>
MatrixSize matrix_size(const X& x) {
  return AdapterOf<X>::extent(x);
}

/// A container of `T` in the shape of `x`, made of `convert(element)` in row-major order.
template <class T, class X, class Convert>
auto transformed(const X& x, Convert convert) {
  auto result = AdapterOf<X>::template like<T>(x);
  AdapterOf<X>::for_each_pair(x, result,
                              [convert](const auto& from, T& to) mutable { to = convert(from); });
  return result;
}

/// The same for a container or for one number.
template <class T, class X, class Convert>
auto converted(const X& x, Convert convert) {
  if constexpr (Container<X>) {
    return transformed<T>(x, convert);
  } else {
    return T(convert(x));
  }
}

/// The same numbers without their derivatives.
template <class X>
auto values_of(const X& x) {
  return converted<double>(x, [](const auto& element) { return value_of(element); });
}

/// A copy with elements of type `T`, which it holds itself.
template <class T, class X>
auto with_elements(const X& x) {
  return converted<T>(x, [](const auto& element) { return converted_to<T>(element); });
}

/// Visits the elements of a container, or else one number.
template <class X, class Visit>
void for_each_element(const X& x, Visit visit) {
  if constexpr (Container<X>) {
    AdapterOf<X>::for_each(x, visit);
  } else {
    visit(x);
  }
}

/// The size of a container, or else of one number.
template <class X>
MatrixSize extent_of_numbers([[maybe_unused]] const X& x) {
  if constexpr (Container<X>) {
    return matrix_size(x);
  } else {
    return {1, 1};
  }
}

template <class X>
std::size_t element_count(const X& x) {
  return extent_of_numbers(x).size();
}

/// Those elements as `T`. Throws TapeError if one would lose a derivative.
template <class T, class Y>
std::vector<T> flattened(const Y& y) {
  std::vector<T> elements;
  elements.reserve(element_count(y));
  for_each_element(y, [&](const auto& element) { elements.push_back(converted_to<T>(element)); });
  return elements;
}

/// A result that the caller gave, resized if it can be.
template <class Out>
class Destination {
 public:
  Destination(const char* operation, const char* what, Out& out, MatrixSize extent)
      : out_(out), extent_(extent) {
    if (!AdapterOf<Out>::resize(out, extent)) {
      throw_wrong_size(operation, what, extent, matrix_size(out));
    }
  }

  template <class T>
  LEANGRAD_INLINE void operator()(std::size_t i, std::size_t j, const T& value) const {
    auto& element = AdapterOf<Out>::at(out_, extent_, i, j);
    element = converted_to<std::remove_reference_t<decltype(element)>>(value);
  }

  /// For the place of an element in row-major order.
  template <class T>
  LEANGRAD_INLINE void operator()(std::size_t i, const T& value) const {
    if (extent_.columns == 1) return (*this)(i, 0, value);
    (*this)(i / extent_.columns, i % extent_.columns, value);
  }

 private:
  Out& out_;
  MatrixSize extent_;
};

/// Resizes `out` if it can be, and fills it.
template <class Out, class T>
void fill(const char* operation, const char* what, Out& out, MatrixSize extent, const T* values) {
  const Destination write(operation, what, out, extent);
  for (std::size_t i = 0; i < extent.size(); ++i) write(i, values[i]);
}

/// `values` in the shape of `y`, which is a container or one number.
template <class T, class Y>
auto shaped_like(const Y& y, const T* values) {
  return converted<T>(y, [&](const auto& /*element*/) { return *values++; });
}

}  // namespace leangrad::detail
