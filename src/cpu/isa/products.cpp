// Matrix products, by Eigen. Transposed operands reach it without a copy.
#include <Eigen/Core>

#include "cpu/isa/simd.hpp"

namespace leangrad::detail::isa {
namespace {

template <class T, int Order>
using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Order>;

template <class Plain>
using Strided = Eigen::Map<Plain, Eigen::Unaligned, Eigen::OuterStride<>>;

template <class T, class Use>
void with_map(const Matrix& matrix, std::int64_t rows, std::int64_t columns, Use use) {
  const T* data = static_cast<const T*>(matrix.data);
  // A vector is described so that its elements are adjacent, if they are.
  const bool column_major = rows == 1 ? matrix.column_stride != 1 : matrix.row_stride == 1;
  if (column_major) {
    use(Strided<const Dense<T, Eigen::ColMajor>>(data, rows, columns,
                                                 columns == 1 ? rows : matrix.column_stride));
  } else {
    use(Strided<const Dense<T, Eigen::RowMajor>>(data, rows, columns,
                                                 rows == 1 ? columns : matrix.row_stride));
  }
}

template <class T>
void multiply(const Product& product) {
  Strided<Dense<T, Eigen::RowMajor>> out(static_cast<T*>(product.out), product.rows,
                                         product.columns, product.out_stride);
  if (!product.accumulate) out.setZero();
  with_map<T>(product.a, product.rows, product.depth, [&](const auto& a) {
    with_map<T>(product.b, product.depth, product.columns,
                [&](const auto& b) { out.noalias() += a * b; });
  });
}

}  // namespace

void add_products(Kernels& kernels) {
  kernels.f32.multiply = multiply<float>;
  kernels.f64.multiply = multiply<double>;
}

}  // namespace leangrad::detail::isa
