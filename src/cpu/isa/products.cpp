// Matrix products: in tiles, in plain loops if tiny, and otherwise by Eigen, which takes the thin
// ones. Transposed operands need no copy.
#include <Eigen/Core>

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

// For these, setting Eigen up costs more than the arithmetic.
template <class T>
bool try_tiny(const Product& given) {
  const Product p = given;  // A copy, which no store can alias.
  if (p.rows > 16 || p.columns > 16 || p.depth > 16) return false;
  const T* a = static_cast<const T*>(p.a.data);
  const T* b = static_cast<const T*>(p.b.data);
  const auto width = static_cast<std::int64_t>(lanes<T>);
  for (std::int64_t first = 0; first < p.columns; first += width) {
    const auto count = static_cast<std::size_t>(std::min(width, p.columns - first));
    const auto load = [&](const T* from) {
      return count == lanes<T> ? hn::LoadU(Tag<T>(), from) : load_some(from, count);
    };
    Vector<T> rows_of_b[16];
    for (std::int64_t k = 0; k < p.depth; ++k) {
      const T* row = b + k * p.b.row_stride + first * p.b.column_stride;
      T adjacent[lanes<T>];
      for (std::size_t j = 0; p.b.column_stride != 1 && j < count; ++j) {
        adjacent[j] = row[static_cast<std::int64_t>(j) * p.b.column_stride];
      }
      rows_of_b[k] = load(p.b.column_stride == 1 ? row : adjacent);
    }
    for (std::int64_t i = 0; i < p.rows; ++i) {
      T* out = static_cast<T*>(p.out) + i * p.out_stride + first;
      Vector<T> sum = p.accumulate ? load(out) : hn::Zero(Tag<T>());
      for (std::int64_t k = 0; k < p.depth; ++k) {
        sum = hn::MulAdd(hn::Set(Tag<T>(), a[i * p.a.row_stride + k * p.a.column_stride]),
                         rows_of_b[k], sum);
      }
      count == lanes<T> ? hn::StoreU(sum, Tag<T>(), out) : store_some<T>(sum, out, count);
    }
  }
  return true;
}

template <class T>
void multiply(const Product& product) {
  if (TiledProduct<T>::suits(product)) return TiledProduct<T>(product).run();
  if (try_tiny<T>(product)) return;
  Strided<Dense<T, Eigen::RowMajor>> out(static_cast<T*>(product.out), product.rows,
                                         product.columns, product.out_stride);
  if (!product.accumulate) out.setZero();
  with_map<T>(product.a, product.rows, product.depth, [&](const auto& a) {
    with_map<T>(product.b, product.depth, product.columns,
                [&](const auto& b) { out.noalias() += a * b; });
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

}  // namespace

void add_products(Kernels& kernels) {
  kernels.f32.multiply = multiply_single;
  kernels.f64.multiply = multiply<double>;
}

}  // namespace leangrad::detail::isa
