/// @file
/// Conversions between tensors and Eigen's dense objects. Include leangrad/eigen.hpp.
///
/// They carry values, and no derivatives. To differentiate through Eigen code, use apply_scalar().
/// @code
/// Eigen::MatrixXd m = Eigen::MatrixXd::Identity(3, 3);
/// const lg::Tensor t = lg::from_eigen(std::move(m));    // no copy
/// double determinant = lg::map_eigen(t).determinant();  // no copy
/// Eigen::MatrixXf copy = lg::to_eigen<float>(t);
/// @endcode
#pragma once

#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include <Eigen/Core>

#include "leangrad/core/creation.hpp"
#include "leangrad/interop/host.hpp"
#include "leangrad/ops/views.hpp"

namespace leangrad {

/// Takes over the buffer of a matrix or an array, without a copy unless its size is fixed.
/// A type that is always a vector gives rank 1, and any other rank 2.
template <class Plain>
requires Element<typename Plain::Scalar> Tensor from_eigen(Eigen::PlainObjectBase<Plain>&& x) {
  auto owner = std::make_unique<Plain>(std::move(x.derived()));
  const auto* data = owner->data();
  const Shape shape = Plain::IsVectorAtCompileTime ? Shape(owner->size())
                                                   : Shape(owner->outerSize(), owner->innerSize());
  const Tensor stored = adopt(data, shape, [owner = std::move(owner)](const auto* /*data*/) {});
  return Plain::IsVectorAtCompileTime || Plain::IsRowMajor ? stored : transpose(stored);
}

/// Copies any dense object, such as a block, a map or an expression. Integers become i64.
template <class Derived>
Tensor from_eigen(const Eigen::DenseBase<Derived>& x) {
  using Given = typename Derived::Scalar;
  static_assert(Number<Given>, "leangrad: from_eigen needs plain numbers. Use apply_scalar.");
  using Stored = std::conditional_t<Element<Given>, Given,
                                    std::conditional_t<Integer<Given>, std::int64_t, double>>;
  using Copy =
      Eigen::Array<Stored, Eigen::Dynamic, Derived::IsVectorAtCompileTime ? 1 : Eigen::Dynamic,
                   Derived::IsVectorAtCompileTime ? Eigen::ColMajor : Eigen::RowMajor>;
  if constexpr (std::is_same_v<Given, std::uint64_t>) {
    if (x.size() > 0) detail::to_int64(x.maxCoeff());
  }
  return from_eigen(Copy(x.derived().array().template cast<Stored>()));
}

/// Copies a tensor into an Eigen matrix. A vector gives one column.
/// @tparam T The scalar type, to which the elements are converted as by Tensor::to_vector().
/// @tparam Order `Eigen::ColMajor` or `Eigen::RowMajor`.
/// @throws ShapeError If the rank is above 2.
template <Element T = double, int Order = Eigen::ColMajor>
Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Order> to_eigen(const Tensor& x) {
  const detail::HostMatrix layout = detail::host_matrix("to_eigen", x);
  Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Order> copy(layout.rows, layout.columns);
  const bool by_columns = Order == Eigen::ColMajor && x.dim() == 2;
  detail::read_elements("to_eigen", by_columns ? transpose(detail::untracked(x)) : x, dtype_of<T>,
                        copy.data());
  return copy;
}

/// A read-only Eigen matrix with any strides.
template <class T>
using EigenMap = Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>,
                            Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

/// A read-only Eigen view of a tensor, without a copy. A vector gives one column.
/// @param x It may have any strides, and must outlive the map.
/// @throws TypeError If its elements are not of type `T`, or it is not on the CPU.
/// @throws ShapeError If its rank is above 2.
template <Element T = double>
EigenMap<T> map_eigen(const Tensor& x) {
  const detail::HostMatrix layout = detail::host_matrix("map_eigen", x);
  detail::require_mappable("map_eigen", x, dtype_of<T>);
  return {static_cast<const T*>(layout.data),
          layout.rows,
          layout.columns,
          {layout.column_stride, layout.row_stride}};
}

/// A map of a temporary would dangle.
template <Element T = double>
EigenMap<T> map_eigen(const Tensor&& x) = delete;

}  // namespace leangrad
