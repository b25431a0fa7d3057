/// @file
/// Lets the scalar transforms take and give Eigen's dense objects. Include leangrad/eigen.hpp.
#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "leangrad/interop/eigen_traits.hpp"
#include "leangrad/scalar/apply_scalar.hpp"
#include "leangrad/scalar/container.hpp"

namespace leangrad {

namespace detail {

template <class Derived>
const Derived& dense_base(const Eigen::DenseBase<Derived>& x);

template <class X>
concept EigenDense = requires(const X& x) {
  dense_base(x);
};

template <class T, class Plain>
struct WithScalar;
template <class T, template <class, int, int, int, int, int> class Dense, class Old, int Rows,
          int Columns, int Options, int MostRows, int MostColumns>
struct WithScalar<T, Dense<Old, Rows, Columns, Options, MostRows, MostColumns>> {
  using Type = Dense<T, Rows, Columns, Options, MostRows, MostColumns>;
};

template <EigenDense X>
struct Adapter<X> {
  static constexpr int rank = X::IsVectorAtCompileTime ? 1 : 2;
  static constexpr std::size_t fixed_size = X::SizeAtCompileTime > 0 ? X::SizeAtCompileTime : 0;
  template <class T>
  using Table = Eigen::MatrixX<T>;

  static MatrixSize extent(const X& x) {
    return {static_cast<std::size_t>(x.rows()), static_cast<std::size_t>(x.cols())};
  }

  static void for_each(const X& x, auto visit) {
    const auto& elements = x.eval();
    for_each_index(x, [&](auto i, auto j) { visit(elements.coeff(i, j)); });
  }
  static void for_each_mutable(X& x, auto visit) {
    for_each_index(x, [&](auto i, auto j) { visit(x.coeffRef(i, j)); });
  }
  static void for_each_pair(const X& x, auto& y, auto visit) {
    const auto& elements = x.eval();
    for_each_index(x, [&](auto i, auto j) { visit(elements.coeff(i, j), y.coeffRef(i, j)); });
  }

  static bool resize(X& x, MatrixSize extent) {
    auto rows = static_cast<Eigen::Index>(extent.rows);
    auto columns = static_cast<Eigen::Index>(extent.columns);
    if (rank == 1 && (rows == 1 || columns == 1)) {
      const Eigen::Index size = rows * columns;
      rows = X::ColsAtCompileTime == 1 ? size : 1;
      columns = X::ColsAtCompileTime == 1 ? 1 : size;
    }
    if constexpr (std::is_base_of_v<Eigen::PlainObjectBase<typename X::PlainObject>, X>) {
      if (fits(rows, X::RowsAtCompileTime, X::MaxRowsAtCompileTime) &&
          fits(columns, X::ColsAtCompileTime, X::MaxColsAtCompileTime)) {
        x.resize(rows, columns);
      }
    }
    return x.rows() == rows && x.cols() == columns;
  }

  static auto& at(X& x, MatrixSize extent, std::size_t i, std::size_t j) {
    const auto row = static_cast<Eigen::Index>(i);
    const auto column = static_cast<Eigen::Index>(j);
    if constexpr (rank == 1) {
      return x.coeffRef(row * static_cast<Eigen::Index>(extent.columns) + column);
    } else {
      return x.coeffRef(row, column);
    }
  }

  template <class T>
  static auto like(const X& x) {
    typename WithScalar<T, typename X::PlainObject>::Type result;
    result.resize(x.rows(), x.cols());
    return result;
  }

 private:
  static void for_each_index(const X& x, auto visit) {
    for (Eigen::Index i = 0, rows = x.rows(), columns = x.cols(); i < rows; ++i) {
      for (Eigen::Index j = 0; j < columns; ++j) visit(i, j);
    }
  }

  static bool fits(Eigen::Index size, int fixed, int most) {
    return fixed != Eigen::Dynamic ? size == fixed : most == Eigen::Dynamic || size <= most;
  }
};

template <class... T>
struct FirstOf;
template <class T>
struct FirstOf<T> {
  using Type = T;
};

template <class... T>
using EigenVector = Eigen::Matrix<typename FirstOf<T...>::Type, Eigen::Dynamic, 1>;

}  // namespace detail

/// Runs scalar code as one tensor operation, calling `f` with an Eigen vector for each tensor. In
/// all else it is `apply_scalar<std::vector>`.
template <class F, std::same_as<Tensor>... More>
Tensor apply_scalar(F f, const Tensor& x, const More&... more) {
  return leangrad::apply_scalar<detail::EigenVector>(std::move(f), x, more...);
}

}  // namespace leangrad
