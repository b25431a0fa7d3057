// Matrix products: in tiles, by thin_products.hpp with a vector, or else by Eigen if they are long
// and thin. Transposed operands need no copy.
#include <Eigen/Core>

#include "cpu/isa/thin_products.hpp"
#include "cpu/isa/tiles.hpp"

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

// out += a b. Eigen's operator would also compile its code for small matrices and for vectors.
template <class T, int OrderA, int OrderB>
void add_general_product(const Strided<const Dense<T, OrderA>>& a,
                         const Strided<const Dense<T, OrderB>>& b,
                         Strided<Dense<T, Eigen::RowMajor>>& out) {
  using Eigen::Dynamic;
  Eigen::internal::gemm_blocking_space<Eigen::RowMajor, T, T, Dynamic, Dynamic, Dynamic> blocking(
      out.rows(), out.cols(), a.cols(), 1, true);
  using Kernel = Eigen::internal::general_matrix_matrix_product<Eigen::Index, T, OrderA, false, T,
                                                                OrderB, false, Eigen::RowMajor, 1>;
  Kernel::run(out.rows(), out.cols(), a.cols(), a.data(), a.outerStride(), b.data(),
              b.outerStride(), out.data(), 1, out.outerStride(), 1, blocking);
}

template <class T>
void multiply(const Product& product) {
  if (TiledProduct<T>::suits(product)) return TiledProduct<T>(product).run();
  if (const auto& [rows, columns, depth, a, b, to, stride, accumulate] = product;
      rows > 1 && columns == 1 && stride == 1) {
    // Eigen knows that a row is contiguous, but would go through a column one element at a time.
    return multiply<T>({1,
                        rows,
                        depth,
                        {b.data, b.column_stride, b.row_stride},
                        {a.data, a.column_stride, a.row_stride},
                        to,
                        rows,
                        accumulate});
  }
  if (try_thin_product<T>(product)) return;
  Strided<Dense<T, Eigen::RowMajor>> out(static_cast<T*>(product.out), product.rows,
                                         product.columns, product.out_stride);
  if (!product.accumulate) out.setZero();
  with_map<T>(product.a, product.rows, product.depth, [&](const auto& a) {
    with_map<T>(product.b, product.depth, product.columns, [&](const auto& b) {
      if (product.rows > 1) return add_general_product(a, b, out);
      out.row(0).noalias() += a.row(0) * b;
    });
  });
}

// A long sum in f32 loses digits, so blocks of the inner axis are added up in f64.
void multiply_single(const Product& whole) {
  constexpr std::int64_t block = 1024;
  constexpr std::int64_t most_sums = std::int64_t{1} << 17;
  if (whole.depth <= 2 * block) return multiply<float>(whole);

  const auto from = [](Matrix matrix, std::int64_t row, std::int64_t column) {
    matrix.data = static_cast<const float*>(matrix.data) + row * matrix.row_stride +
                  column * matrix.column_stride;
    return matrix;
  };
  const std::int64_t band = std::max<std::int64_t>(most_sums / whole.columns, 32);
  for (std::int64_t row = 0; row < whole.rows; row += band) {
    const std::int64_t rows = std::min(band, whole.rows - row);
    Dense<float, Eigen::RowMajor> term(rows, whole.columns);
    Dense<double, Eigen::RowMajor> sum = Dense<double, Eigen::RowMajor>::Zero(rows, whole.columns);
    for (std::int64_t k = 0; k < whole.depth; k += block) {
      multiply<float>({rows, whole.columns, std::min(block, whole.depth - k), from(whole.a, row, k),
                       from(whole.b, k, 0), term.data(), whole.columns, false});
      sum += term.cast<double>();
    }
    Strided<Dense<float, Eigen::RowMajor>> out(
        static_cast<float*>(whole.out) + row * whole.out_stride, rows, whole.columns,
        whole.out_stride);
    if (whole.accumulate) sum += out.cast<double>();
    out = sum.cast<float>();
  }
}

// All its time goes to memory, so it neither clears its result first nor reads it afterwards.
template <class T>
bool multiply_outer(const Product& product) {
  const Tag<T> tag;
  const auto [rows, columns, depth, a, b, out, out_stride, accumulate] = product;
  const auto* right = static_cast<const T*>(b.data);
  const std::size_t rest = static_cast<std::size_t>(columns) % lanes<T>;
  const std::size_t whole = static_cast<std::size_t>(columns) - rest;
  const Vector<T> last = load_some(right + whole, rest);
  auto has_nan = hn::FirstN(tag, 0);
  for (std::int64_t row = 0; row < rows; ++row) {
    const Vector<T> left = hn::Set(tag, static_cast<const T*>(a.data)[row * a.row_stride]);
    const auto times = [&](Vector<T> factor) {
      // Like every other product, it is a sum that starts from +0.
      const Vector<T> result = hn::MulAdd(left, factor, hn::Zero(tag));
      has_nan = hn::Or(has_nan, hn::IsNaN(result));
      return result;
    };
    T* to = static_cast<T*>(out) + row * out_stride;
    for (std::size_t j = 0; j < whole; j += lanes<T>)
      hn::StoreU(times(hn::LoadU(tag, right + j)), tag, to + j);
    if (rest > 0) store_some<T>(times(last), to + whole, rest);
  }
  return !hn::AllFalse(tag, has_nan);
}

}  // namespace

void add_products(Kernels& kernels) {
  kernels.f32.multiply_outer = multiply_outer<float>;
  kernels.f64.multiply_outer = multiply_outer<double>;
  kernels.f32.multiply = multiply_single;
  kernels.f64.multiply = multiply<double>;
}

}  // namespace leangrad::detail::isa
