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
/// - `rank`, and `extent(x)`;
/// - `for_each`, `for_each_mutable` and `for_each_pair`, which go in row-major order;
/// - `resize(x, extent)`, which says whether it could;
/// - `like<T>(x)`, a new container of its shape;
/// - `Table`, the type of a Jacobian for it.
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
  using Table = std::vector<std::vector<double>>;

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
  template <class T>
  static std::array<T, N> like(const std::array<E, N>& /*x*/) {
    return {};
  }
};

/// Rows of numbers, which only results have.
template <>
struct Adapter<ListAdapter::Table> {
  static MatrixSize extent(const ListAdapter::Table& x) {
    return {x.size(), x.empty() ? 0 : x[0].size()};
  }
  static void for_each_mutable(ListAdapter::Table& x, auto visit) {
    for (auto& row : x) ListAdapter::for_each(row, visit);
  }
  static bool resize(ListAdapter::Table& x, MatrixSize extent) {
    x.assign(extent.rows, std::vector<double>(extent.columns));
    return true;
  }
};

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

/// The elements of a container, or else one number, as `T`.
template <class T, class Y>
std::vector<T> flattened(const Y& y) {
  if constexpr (Container<Y>) {
    std::vector<T> elements;
    elements.reserve(matrix_size(y).size());
    AdapterOf<Y>::for_each(y, [&](const auto& e) { elements.push_back(static_cast<T>(e)); });
    return elements;
  } else {
    return {static_cast<T>(y)};
  }
}

/// Resizes `out` if it can be, and fills it.
template <class Out, class T>
void fill(const char* operation, const char* what, Out& out, MatrixSize extent, const T* values) {
  if (!AdapterOf<Out>::resize(out, extent)) {
    throw_wrong_size(operation, what, extent, matrix_size(out));
  }
  AdapterOf<Out>::for_each_mutable(
      out, [&]<class E>(E& element) { element = static_cast<E>(*values++); });
}

/// `values` in the shape of `y`, which is a container or one number.
template <class T, class Y>
auto shaped_like(const Y& y, const T* values) {
  if constexpr (Container<Y>) {
    return transformed<T>(y, [&](const auto& /*element*/) { return *values++; });
  } else {
    return *values;
  }
}

}  // namespace leangrad::detail
