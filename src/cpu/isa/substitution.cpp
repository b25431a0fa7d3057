// Forward substitution on a panel of right-hand sides, whose columns are the vector lanes. Its
// inner loop is that of a matrix product, and any strides serve, so it covers every kind of
// triangle.
#include "cpu/isa/simd.hpp"

namespace leangrad::detail::isa {
namespace {

template <class T, std::size_t Vectors, std::int64_t Rows>
HWY_INLINE void substitute_rows(const Substitution& job, std::int64_t first) {
  const Tag<T> tag;
  const std::int64_t down = job.lower.row_stride;
  const std::int64_t across = job.lower.column_stride;
  const T* factor = static_cast<const T*>(job.lower.data) + first * down;
  const auto at = [&](std::int64_t row, std::size_t k) {
    return static_cast<T*>(job.panel) + row * job.row_stride + k * lanes<T>;
  };

  Vector<T> x[Rows][Vectors];
  unrolled<Rows, Vectors>([&](auto r, auto k) { x[r][k] = hn::Load(tag, at(first + r, k)); });
  for (std::int64_t j = 0; j < first; ++j, factor += across) {
    unrolled<Rows, Vectors>([&](auto r, auto k) {
      x[r][k] = hn::NegMulAdd(hn::Set(tag, factor[r * down]), hn::Load(tag, at(j, k)), x[r][k]);
    });
  }
  unrolled<Rows, 1>([&](auto j, auto /*once*/) {
    const Vector<T> inverse =
        hn::Set(tag, job.unit_diagonal ? T{1} : 1 / factor[j * (down + across)]);
    unrolled<Rows, Vectors>([&](auto r, auto k) {
      if constexpr (r == j) hn::Store(x[r][k] = hn::Mul(x[r][k], inverse), tag, at(first + r, k));
      if constexpr (r > j) {
        x[r][k] = hn::NegMulAdd(hn::Set(tag, factor[r * down + j * across]), x[j][k], x[r][k]);
      }
    });
  });
}

template <class T, std::size_t Vectors>
HWY_FLATTEN void substitute(const Substitution& given) {
  const Substitution job = given;  // A copy, which no store can alias.
  std::int64_t row = 0;
  if (job.n % 2 != 0) substitute_rows<T, Vectors, 1>(job, row++);
  for (; (job.n - row) % tile_rows != 0; row += 2) substitute_rows<T, Vectors, 2>(job, row);
  for (; row < job.n; row += tile_rows) substitute_rows<T, Vectors, tile_rows>(job, row);
}

template <class T>
void define_substitution(TypedKernels& table) {
  table.narrow = {substitute<T, 1>, lanes<T>};
  table.wide = {substitute<T, tile_vectors>, tile_vectors * lanes<T>};
}

}  // namespace

void add_substitution(Kernels& kernels) {
  define_substitution<float>(kernels.f32);
  define_substitution<double>(kernels.f64);
}

}  // namespace leangrad::detail::isa
