/// @file
/// Sparse Jacobians and Hessians of generic functions, as Eigen's sparse matrices.
///
/// Columns that share no row can be found together, by one derivative along their sum. So the
/// constructor finds which entries exist, and colors the columns. Each evaluation then records the
/// function once, and sweeps over that record for several colors at a time.
/// @code
/// auto steps = [](const auto& x) { return std::vector{x[1] - x[0], x[2] * x[1], x[3] - x[2]}; };
/// const std::vector x{1.0, 2.0, 3.0, 4.0};
/// lg::SparseJacobian jacobian(steps, x);
/// Eigen::SparseMatrix<double> J = jacobian(x);  // 3 x 4, with 6 entries
/// @endcode
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>
#include <vector>

#include <Eigen/SparseCore>

#include "leangrad/eigen.hpp"
#include "leangrad/sparse/compression.hpp"

namespace leangrad {

namespace detail {

inline Eigen::SparseMatrix<double> sparse_matrix(const Compression& compression,
                                                 const std::vector<double>& values) {
  const Sparsity& columns = columns_of(compression);
  Eigen::SparseMatrix<double> matrix(columns.width, columns.lines());
  matrix.resizeNonZeros(static_cast<Eigen::Index>(values.size()));
  std::ranges::copy(columns.starts, matrix.outerIndexPtr());
  std::ranges::copy(columns.indices, matrix.innerIndexPtr());
  std::ranges::copy(values, matrix.valuePtr());
  return matrix;
}

}  // namespace detail

/// What SparseJacobian and SparseHessian share. Several threads may evaluate one at once, if its
/// function allows that.
class SparseDerivative {
 public:
  /// A matrix with a 1 wherever the next result will have an entry, unless its point takes a new
  /// branch and so adds some.
  Eigen::SparseMatrix<double> pattern() const {
    const auto compression = compressor_.current();
    return detail::sparse_matrix(*compression,
                                 std::vector(detail::columns_of(*compression).indices.size(), 1.0));
  }

  /// How many directional derivatives an evaluation takes, in place of one for each column.
  std::size_t colors() const { return detail::colors_of(*compressor_.current()); }

  /// @cond
 protected:
  SparseDerivative(const char* operation, bool is_symmetric)
      : compressor_(operation, is_symmetric) {}

  /// `outputs(inputs)` gives the numbers whose Jacobian is wanted.
  template <class X, class Outputs>
  void find_pattern(const X& x, Outputs outputs) const {
    record(x, outputs, &detail::Compressor::cover);
  }

  template <class X, class Outputs>
  Eigen::SparseMatrix<double> evaluate(const X& x, Outputs outputs) const {
    const auto [compression, values] = record(x, outputs, &detail::Compressor::jacobian);
    return detail::sparse_matrix(*compression, values);
  }

 private:
  template <class X, class Outputs, class Finish>
  auto record(const X& x, Outputs outputs, Finish finish) const {
    compressor_.require_inputs(detail::element_count(x));
    detail::Stream stream(compressor_.operation(), std::type_identity<double>());
    stream.keep_zeros();
    const std::vector<Real> y = outputs(detail::watched<double>(stream, x));
    detail::close<Real>(stream, y);
    return (compressor_.*finish)(stream, detail::element_count(x), y);
  }

  detail::Compressor compressor_;
  /// @endcond
};

/// The sparse Jacobian of a function, for evaluation at many points.
///
/// The pattern is structural: an entry that happens to be zero is stored. If a later point takes
/// another branch, the pattern grows to hold the entries of that too.
template <class F>
class SparseJacobian : public SparseDerivative {
 public:
  /// Finds the pattern, and colors it.
  /// @param f It takes a container of Real and then `data`, and returns a container. It is copied.
  /// @param x A point, as for gradient().
  /// @param data Further arguments for `f`, which are not differentiated.
  template <detail::Container X, class... Data>
  SparseJacobian(F f, const X& x, const Data&... data)
      : SparseDerivative("SparseJacobian", false), f_(std::move(f)) {
    find_pattern(x, outputs(data...));
  }

  /// The Jacobian, with a row for each value of `f(x, data...)`, from one call of that.
  /// @throws ShapeError If `x` or the result of `f` has another size than at first.
  template <detail::Container X, class... Data>
  Eigen::SparseMatrix<double> operator()(const X& x, const Data&... data) const {
    return evaluate(x, outputs(data...));
  }

 private:
  template <class... Data>
  auto outputs(const Data&... data) const {
    return [&, this](auto inputs) {
      return detail::flattened<Real>(detail::call_generic(f_, inputs, data...));
    };
  }

  mutable std::remove_const_t<F> f_;
};

/// The sparse Hessian of a function, for evaluation at many points. Its pattern is structural and
/// can grow, as that of a SparseJacobian does.
template <class F>
class SparseHessian : public SparseDerivative {
 public:
  /// Finds the pattern, and colors it.
  /// @param f It is generic. It takes a container and then `data`, and returns one number. It is
  ///   copied.
  /// @param x A point, as for gradient().
  /// @param data Further arguments for `f`, such as multipliers, which are not differentiated. A
  ///   term that they make zero stays in the pattern.
  template <detail::Container X, class... Data>
  SparseHessian(F f, const X& x, const Data&... data)
      : SparseDerivative("SparseHessian", true), f_(std::move(f)) {
    find_pattern(x, gradient(data...));
  }

  /// Both triangles of the Hessian of `f(x, data...)`, from one call of that. It is exactly
  /// symmetric.
  /// @throws ShapeError If `x` has another size than at first.
  template <detail::Container X, class... Data>
  Eigen::SparseMatrix<double> operator()(const X& x, const Data&... data) const {
    return evaluate(x, gradient(data...));
  }

 private:
  // The Hessian is the Jacobian of the gradient, so a backward sweep is recorded too.
  template <class... Data>
  auto gradient(const Data&... data) const {
    return [&, this](const auto& point) {
      using T = reals::Taped<Real>;
      detail::Stream stream("SparseHessian", std::type_identity<Real>());
      stream.keep_zeros();
      auto inputs = detail::watched<Real>(stream, point);
      const std::array y{detail::only_result<T>(detail::call_generic(f_, inputs, data...))};
      detail::close<T>(stream, y);
      return detail::record_gradient(stream, detail::element_count(point), y[0]);
    };
  }

  mutable std::remove_const_t<F> f_;
};

}  // namespace leangrad
