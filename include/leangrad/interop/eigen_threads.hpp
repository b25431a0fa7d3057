/// @file
/// With OpenMP, Eigen spreads a sparse product over threads, but a Real belongs to one. This takes
/// the place of that product. Include leangrad/eigen.hpp.
#pragma once

#include <type_traits>

#include <Eigen/Dense>

#include "leangrad/interop/eigen_rules.hpp"

/// @cond
namespace leangrad::detail {

template <class Sparse, class Dense, class Result>
struct SparseRowsProduct {
  using T = typename Result::Scalar;

  static void run(const Sparse& lhs, const Dense& x, Result& y, const T& scale) {
    using Evaluator = Eigen::internal::evaluator<std::remove_cvref_t<Sparse>>;
    const Evaluator a(lhs);
    for (Eigen::Index k = 0; k < x.cols(); ++k) {
      for (Eigen::Index i = 0; i < lhs.outerSize(); ++i) {
        T total;
        for (typename Evaluator::InnerIterator entry(a, i); entry; ++entry)
          total += entry.value() * x.coeff(entry.index(), k);
        y.coeffRef(i, k) += scale * total;
      }
    }
  }
};

}  // namespace leangrad::detail

namespace Eigen::internal {

template <class Sparse, class Dense, class Result, class Scale, int StorageOrder, bool ByColumns>
struct sparse_time_dense_product_impl;

template <class Sparse, class Dense, class Result>
requires leangrad::detail::AnyActive<Result>
struct sparse_time_dense_product_impl<Sparse, Dense, Result, typename Result::Scalar, RowMajor,
                                      true>
    : leangrad::detail::SparseRowsProduct<Sparse, Dense, Result> {
};

template <class Sparse, class Dense, class Result>
requires leangrad::detail::AnyActive<Result>
struct sparse_time_dense_product_impl<Sparse, Dense, Result, typename Result::Scalar, RowMajor,
                                      false>
    : leangrad::detail::SparseRowsProduct<Sparse, Dense, Result> {
};

}  // namespace Eigen::internal
/// @endcond
