// Small matrices take plain loops. Large ones go to the rules, directly or by halving, and a matrix
// of Dual or of complex numbers goes there as two. No step skips an element for being zero.
#include "leangrad/scalar/matrix.hpp"

#include <cmath>
#include <complex>
#include <vector>

#include "core/fail.hpp"
#include "leangrad/scalar/cmath.hpp"
#include "scalar/matrix_rules.hpp"

namespace leangrad::detail {
namespace {

using Index = std::ptrdiff_t;

// Under this many multiplications, statements are faster than a rule.
constexpr Index least_rule_work = 192;
constexpr Index largest_unhalved = 8;

template <class T>
class Scratch {
 public:
  Scratch(Index rows, Index columns)
      : elements_(rows * columns), matrix_{elements_.data(), rows, columns, columns, 1} {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  Strided<T> operator*() const { return matrix_; }
  Strided<const T> read_only() const { return matrix_.read_only(); }
  T& operator()(Index i, Index j) const { return matrix_(i, j); }

 private:
  std::vector<T> elements_;
  Strided<T> matrix_;
};

template <class T, class Visit>
void for_each_index(Strided<T> x, Visit visit) {
  for (Index i = 0; i < x.rows; ++i) {
    for (Index j = 0; j < x.columns; ++j) visit(i, j);
  }
}

/// The primals and the tangents of a matrix.
template <class T>
struct Halves {
  static constexpr bool varies = false;
  explicit Halves(Strided<const T> x) : primal(x) {}
  Strided<const T> primal;
};

template <>
struct Halves<Dual> {
  static constexpr bool varies = true;
  explicit Halves(Strided<const Dual> x) : primals(x.rows, x.columns), tangents(x.rows, x.columns) {
    for_each_index(x, [&](Index i, Index j) {
      primals(i, j) = ChainRule::primal(x(i, j));
      tangents(i, j) = ChainRule::tangent(x(i, j));
    });
  }
  Scratch<Real> primals, tangents;
  Strided<const Real> primal = primals.read_only();
};

template <class A, class B>
void add_product_by_rule(Strided<Dual> c, const Dual& scale, Strided<const A> a,
                         Strided<const B> b) {
  const Halves<A> left(a);
  const Halves<B> right(b);
  const Scratch<Real> primal(c.rows, c.columns);
  const Scratch<Real> tangent(c.rows, c.columns);
  add_product(*primal, Real(1), left.primal, right.primal);
  if constexpr (Halves<A>::varies)
    add_product_by_rule(*tangent, 1, left.tangents.read_only(), right.primal, Zeros::absorbing);
  if constexpr (Halves<B>::varies)
    add_product_by_rule(*tangent, 1, left.primal, right.tangents.read_only(), Zeros::absorbing);
  for_each_index(c, [&](Index i, Index j) {
    c(i, j) += scale * ChainRule::pair(primal(i, j), tangent(i, j));
  });
}

// dX = A^-1 (dB - dA X), where `solve` multiplies by the inverse.
template <class A, class Solve>
void solve_halves(const Halves<A>& a, Strided<Dual> b, Solve solve) {
  const Halves<Dual> x(b.read_only());
  solve(*x.primals);
  if constexpr (Halves<A>::varies)
    add_product_by_rule(*x.tangents, -1, a.tangents.read_only(), x.primal, Zeros::absorbing);
  solve(*x.tangents);
  for_each_index(
      b, [&](Index i, Index j) { b(i, j) = ChainRule::pair(x.primals(i, j), x.tangents(i, j)); });
}

template <class A>
void substitute_by_rule(Strided<const A> lower, bool unit_diagonal, Strided<Dual> b) {
  const Halves<A> l(lower);
  if constexpr (Halves<A>::varies) {
    for_each_index(lower, [&](Index i, Index j) {
      if (j > i || (j == i && unit_diagonal)) l.tangents(i, j) = 0;
    });
  }
  solve_halves(l, b, [&](Strided<Real> x) { substitute(l.primal, false, unit_diagonal, x); });
}

template <class A>
void solve_by_rule(Strided<const A> a, Strided<Dual> b) {
  const Halves<A> halves(a);
  solve_halves(halves, b, [&](Strided<Real> x) { solve_in_place(halves.primal, x); });
}

/// The real and imaginary parts of a matrix.
template <class T>
struct SplitComplex {
  explicit SplitComplex(Strided<const std::complex<T>> z)
      : real(z.rows, z.columns), imag(z.rows, z.columns) {
    for_each_index(z, [&](Index i, Index j) {
      real(i, j) = z(i, j).real();
      imag(i, j) = z(i, j).imag();
    });
  }
  Scratch<T> real, imag;
};

template <class T>
void add_product_by_rule(Strided<std::complex<T>> c, const std::complex<T>& scale,
                         Strided<const std::complex<T>> a, Strided<const std::complex<T>> b) {
  const SplitComplex<T> left(a);
  const SplitComplex<T> right(b);
  const Scratch<T> real(c.rows, c.columns);
  const Scratch<T> imag(c.rows, c.columns);
  add_product(*real, T(1), left.real.read_only(), right.real.read_only());
  add_product(*real, T(-1), left.imag.read_only(), right.imag.read_only());
  add_product(*imag, T(1), left.real.read_only(), right.imag.read_only());
  add_product(*imag, T(1), left.imag.read_only(), right.real.read_only());
  for_each_index(
      c, [&](Index i, Index j) { c(i, j) += scale * std::complex<T>(real(i, j), imag(i, j)); });
}

// Halving leaves most of the work to products.
template <ActiveComplex Z>
void substitute_by_rule(Strided<const Z> lower, bool unit_diagonal, Strided<Z> b) {
  const Index half = lower.rows / 2;
  const Index rest = lower.rows - half;
  const Strided<Z> top = b.block(0, 0, half, b.columns);
  const Strided<Z> bottom = b.block(half, 0, rest, b.columns);
  substitute(lower.block(0, 0, half, half), false, unit_diagonal, top);
  add_product(bottom, Z(-1), lower.block(half, 0, rest, half), top.read_only());
  substitute(lower.block(half, half, rest, rest), false, unit_diagonal, bottom);
}

// Whether there is anything to solve.
template <class A, class T>
bool check_system(Strided<A> a, Strided<T> b) {
  if (a.rows != a.columns || a.rows != b.rows) {
    fail<ShapeError>("solve", "A must be square and have the rows of B, got ", a.rows, " x ",
                     a.columns, " and ", b.rows, " x ", b.columns);
  }
  return b.rows > 0 && b.columns > 0;
}

template <class T>
void swap_rows(Strided<T> a, Index first, Index second) {
  for (Index j = 0; j < a.columns; ++j) std::swap(a(first, j), a(second, j));
}

template <class T>
void eliminate_column(Strided<T> a, Index k, std::span<int> swaps) {
  Index best = k;
  for (Index i = k + 1; i < a.rows; ++i) {
    if (std::abs(plain_value(a(i, k))) > std::abs(plain_value(a(best, k)))) best = i;
  }
  swaps[k] = static_cast<int>(best);
  swap_rows(a, k, best);
  for (Index i = k + 1; i < a.rows; ++i) {
    if (a(k, k) != 0) {
      a(i, k) /= a(k, k);
    } else if (has_derivative(a(i, k))) {
      fail<LinalgError>("LU",
                        "the factors have no derivative where a pivot before the last is "
                        "zero, as pivot ",
                        k, " is");
    }
  }
}

// Factors the columns [begin, end). The rows are swapped whole.
template <class T>
void factor_columns(Strided<T> a, Index begin, Index end, std::span<int> swaps) {
  if (end - begin == 1) return eliminate_column(a, begin, swaps);
  const Index middle = (begin + end) / 2;
  const Index done = middle - begin;
  const Index below = a.rows - middle;
  factor_columns(a, begin, middle, swaps);
  const Strided<T> upper = a.block(begin, middle, done, end - middle);
  substitute(a.block(begin, begin, done, done).read_only(), false, true, upper);
  add_product(a.block(middle, middle, below, end - middle), T(-1),
              a.block(middle, begin, below, done).read_only(), upper.read_only());
  factor_columns(a, middle, end, swaps);
}

template <class T>
Index factor_small_cholesky(Strided<T> a) {
  for (Index k = 0; k < a.rows; ++k) {
    for (Index i = k; i < a.rows; ++i) {
      for (Index j = 0; j < k; ++j) a(i, k) -= a(i, j) * a(k, j);
      if (i == k && a(k, k) <= 0) return k;
      a(i, k) = i == k ? sqrt(a(k, k)) : a(i, k) / a(k, k);
    }
  }
  return -1;
}

}  // namespace

template <class T, class A, class B>
void add_product(Strided<T> c, const T& scale, Strided<const A> a, Strided<const B> b) {
  if (a.rows != c.rows || a.columns != b.rows || b.columns != c.columns) {
    fail<ShapeError>("Real", "a product must have matching sizes, got ", a.rows, " x ", a.columns,
                     " times ", b.rows, " x ", b.columns, " into ", c.rows, " x ", c.columns);
  }
  if (a.columns > 1 && c.rows * c.columns * a.columns >= least_rule_work) {
    return add_product_by_rule(c, scale, a, b);
  }
  for_each_index(c, [&](Index i, Index j) {
    T total;
    for (Index k = 0; k < a.columns; ++k) total += a(i, k) * b(k, j);
    c(i, j) += scale * total;
  });
}

template <class T, class A>
void substitute(Strided<const A> a, bool upper, bool unit_diagonal, Strided<T> b) {
  if (!check_system(a, b)) return;
  if (upper) {  // It is a lower triangle, read from its last row and column.
    a = a.flipped().transposed().flipped().transposed();
    b = b.flipped();
  }
  if (a.rows * (a.rows - 1) / 2 * b.columns >= least_rule_work) {
    return substitute_by_rule(a, unit_diagonal, b);
  }
  for_each_index(b, [&](Index i, Index j) {
    for (Index k = 0; k < i; ++k) b(i, j) -= a(i, k) * b(k, j);
    if (!unit_diagonal) b(i, j) /= a(i, i);
  });
}

template <class T, class A>
void solve_in_place(Strided<const A> a, Strided<T> b) {
  if (check_system(a, b)) solve_by_rule(a, b);
}

template <class T>
Index factor_cholesky(Strided<T> a) {
  if (a.rows <= largest_unhalved) return factor_small_cholesky(a);
  const Index half = a.rows / 2;
  const Index rest = a.rows - half;
  const Strided<T> corner = a.block(0, 0, half, half);
  const Strided<T> below = a.block(half, 0, rest, half);
  const Strided<T> trailing = a.block(half, half, rest, rest);
  if (const Index failed = factor_cholesky(corner); failed >= 0) return failed;
  substitute(corner.read_only(), false, false, below.transposed());

  const Scratch<T> square(rest, rest);
  add_product(*square, T(1), below.read_only(), below.read_only().transposed());
  for_each_index(trailing, [&](Index i, Index j) {
    if (j <= i) trailing(i, j) -= square(i, j);
  });
  const Index failed = factor_cholesky(trailing);
  return failed >= 0 ? half + failed : failed;
}

// Each step takes one element of v into one column, and leaves a weight for the rest of v.
template <class T>
Index update_cholesky(Strided<T> lower, Strided<T> v, const T& weight) {
  T remaining = weight;
  for (Index j = 0; j < lower.rows; ++j) {
    const T ratio = v(j, 0) / lower(j, j);
    const T growth = 1 + remaining * ratio * ratio;
    if (growth <= 0) return j;
    const T stretch = sqrt(growth);
    const T share = remaining * ratio / stretch;
    lower(j, j) *= stretch;
    for (Index i = j + 1; i < lower.rows; ++i) {
      v(i, 0) -= ratio * lower(i, j);
      lower(i, j) = stretch * lower(i, j) + share * v(i, 0);
    }
    remaining /= growth;
  }
  return -1;
}

template <class T>
void factor_lu(Strided<T> a, std::span<int> swaps) {
  if (a.rows != a.columns) {
    fail<ShapeError>("LU", "the matrix must be square, got ", a.rows, " x ", a.columns);
  }
  if constexpr (std::is_same_v<T, Real>) {
    if (a.rows > largest_unhalved && factor_lu_by_rule(a, swaps)) return;
  }
  if (a.rows > 0) factor_columns(a, 0, a.rows, swaps);
}

#define LEANGRAD_INSTANTIATE(T)                                                             \
  template void add_product(Strided<T>, const T&, Strided<const T>, Strided<const T>);      \
  template void add_product(Strided<T>, const T&, Strided<const T>, Strided<const double>); \
  template void add_product(Strided<T>, const T&, Strided<const double>, Strided<const T>); \
  template void substitute(Strided<const T>, bool, bool, Strided<T>);                       \
  template void substitute(Strided<const double>, bool, bool, Strided<T>);                  \
  template void solve_in_place(Strided<const T>, Strided<T>);                               \
  template void solve_in_place(Strided<const double>, Strided<T>);                          \
  template Index factor_cholesky(Strided<T>);                                               \
  template Index update_cholesky(Strided<T>, Strided<T>, const T&);                         \
  template void factor_lu(Strided<T>, std::span<int>);

#define LEANGRAD_INSTANTIATE_COMPLEX(Z)                                                \
  template void add_product(Strided<Z>, const Z&, Strided<const Z>, Strided<const Z>); \
  template void substitute(Strided<const Z>, bool, bool, Strided<Z>);                  \
  template void factor_lu(Strided<Z>, std::span<int>);

LEANGRAD_INSTANTIATE(Real)
LEANGRAD_INSTANTIATE(Dual)
LEANGRAD_INSTANTIATE_COMPLEX(std::complex<Real>)
LEANGRAD_INSTANTIATE_COMPLEX(std::complex<Dual>)

}  // namespace leangrad::detail
