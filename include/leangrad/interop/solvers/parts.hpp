/// @file
/// Moves Eigen's matrices between active and plain numbers, and to and from the flat lists of real
/// numbers that a problem of leangrad/scalar/implicit.hpp has. Nothing here is public.
#pragma once

#include <algorithm>
#include <complex>
#include <cstddef>
#include <limits>
#include <span>
#include <type_traits>
#include <vector>

#include "leangrad/interop/eigen_rules.hpp"
#include "leangrad/interop/solvers/failures.hpp"
#include "leangrad/scalar/implicit.hpp"

/// @cond
namespace leangrad::detail::solvers {

using Eigen::Index;
using Eigen::MatrixX;
using Eigen::VectorX;

inline constexpr double undefined = std::numeric_limits<double>::quiet_NaN();

/// `S`, or a complex number of it if `Z` is one.
template <class Z, class S>
using Like = std::conditional_t<ComplexNumber<Z>, std::complex<S>, S>;
template <class Z>
using Plain = Like<Z, double>;
template <class Z>
inline constexpr std::size_t parts_of = ComplexNumber<Z> ? 2 : 1;

inline void require_square(const char* solver, const auto& a) {
  if (a.rows() != a.cols()) throw_not_square(solver, a.rows(), a.cols());
}

// Each new shape of expression costs the compiler up to a second, so the rules make do with these.

template <class Z>
MatrixX<Plain<Z>> plain_values(const MatrixX<Z>& x) {
  MatrixX<Plain<Z>> values(x.rows(), x.cols());
  for (Index k = 0; k < x.size(); ++k) values(k) = plain_value(x(k));
  return values;
}

template <class Z>
MatrixX<Z> adjoint_of(const MatrixX<Z>& x) {
  MatrixX<Z> adjoint(x.cols(), x.rows());
  for (Index j = 0; j < x.cols(); ++j) {
    for (Index i = 0; i < x.rows(); ++i) adjoint(j, i) = Eigen::numext::conj(x(i, j));
  }
  return adjoint;
}

/// The product of matrices, of which some may be plain.
template <class A, class B, class... More>
auto times(const MatrixX<A>& a, const MatrixX<B>& b, const More&... more) {
  using Z = std::conditional_t<ActiveParts<A>, A, B>;
  if constexpr (sizeof...(More) > 0) {
    return times(times(a, b), more...);
  } else {
    MatrixX<Z> c = MatrixX<Z>::Zero(a.rows(), b.cols());
    if constexpr (ActiveParts<Z>) {
      EigenProduct<MatrixX<A>, MatrixX<B>>::scaleAndAddTo(c, a, b, Z(1));
    } else {
      c.noalias() += a * b;
    }
    return c;
  }
}

template <class Z>
MatrixX<Z> scaled_columns(MatrixX<Z> x, const Eigen::VectorXd& scales) {
  for (Index j = 0; j < x.cols(); ++j) {
    for (Index i = 0; i < x.rows(); ++i) x(i, j) *= scales[j];
  }
  return x;
}

template <class Z>
MatrixX<Z> columns_of(const MatrixX<Z>& x, Index first, Index count) {
  MatrixX<Z> part(x.rows(), count);
  std::copy_n(x.data() + first * x.rows(), part.size(), part.data());
  return part;
}

/// The largest magnitude in some columns.
template <class Z>
double size_of(const MatrixX<Z>& x, Index first, Index count) {
  double largest = 0;
  for (Index k = first * x.rows(); k < (first + count) * x.rows(); ++k) {
    largest = std::max(largest, std::abs(plain_value(x(k))));
  }
  return largest;
}

template <class Z>
double size_of(const MatrixX<Z>& x) {
  return size_of(x, 0, x.cols());
}

template <class Z>
bool any_derivative(const MatrixX<Z>& x) {
  return std::any_of(x.data(), x.data() + x.size(), [](const Z& z) { return has_derivative(z); });
}

/// A number whose value and tangents are all NaN.
template <class Z>
Z lost() {
  if constexpr (ComplexNumber<Z>) {
    return {lost<PartOf<Z>>(), lost<PartOf<Z>>()};
  } else if constexpr (!Active<Z>) {
    return undefined;
  } else {
    Z z = ChainRule<Z>::constant(lost<Inner<Z>>());
    if constexpr (!is_taped<Z>) {
      for (std::size_t k = 0; k < ChainRule<Z>::width; ++k) ChainRule<Z>::tangent(z, k) = inner(z);
    }
    return z;
  }
}

/// Whether `x` can still be computed with, as it cannot once a RealTape has rewound past it.
template <class T>
bool is_current([[maybe_unused]] const T& x) {
  if constexpr (is_taped<T>) {
    return !ChainRule<T>::varies(x) || is_in_stream(cursor_for<Inner<T>>(), ChainRule<T>::node(x));
  } else {
    return true;
  }
}

/// Some values with the derivatives of `x`.
template <class Z, class Values>
MatrixX<Z> with_values(MatrixX<Z> x, const Values& values) {
  for (Index j = 0; j < x.cols(); ++j) {
    for (Index i = 0; i < x.rows(); ++i) {
      const Plain<Z> value = values(i, j);
      if constexpr (ComplexNumber<Z>) {
        x(i, j) = {shifted(value.real(), x(i, j).real()), shifted(value.imag(), x(i, j).imag())};
      } else {
        x(i, j) = shifted(value, x(i, j));
      }
    }
  }
  return x;
}

/// The derivatives of a residual, without the rounding errors that are its values.
template <class Z>
MatrixX<Z> variation(MatrixX<Z> residual) {
  return with_values(std::move(residual), [](Index /*i*/, Index /*j*/) { return 0.0; });
}

/// Puts numbers and matrices in a list, column by column, each real part before its imaginary one.
template <class Iterator>
class PartWriter {
 public:
  explicit PartWriter(Iterator next) : next_(next) {}

  template <class X>
  PartWriter& operator<<(const X& x) {
    if constexpr (requires { x.cols(); }) {
      const auto& elements = x.eval();
      for (Index j = 0; j < x.cols(); ++j) {
        for (Index i = 0; i < x.rows(); ++i) *this << elements.coeff(i, j);
      }
    } else if constexpr (ComplexNumber<X>) {
      *this << x.real() << x.imag();
    } else {
      *next_++ = x;
    }
    return *this;
  }

 private:
  Iterator next_;
};

template <class S, class... X>
std::vector<S> listed(const X&... matrices) {
  std::vector<S> parts(((matrices.size() * parts_of<typename X::Scalar>)+...));
  PartWriter writer(parts.begin());
  (writer << ... << matrices);
  return parts;
}

/// Takes them from such a list again. Past its end they are zero.
template <class S>
class PartReader {
 public:
  explicit PartReader(std::span<const S> parts) : parts_(parts) {}

  bool is_done() const { return next_ >= parts_.size(); }

  template <class Z>
  Z number() {
    if constexpr (ComplexNumber<Z>) {
      return {number<S>(), number<S>()};
    } else {
      return is_done() ? S() : parts_[next_++];
    }
  }

  template <class Z>
  MatrixX<Z> matrix(Index rows, Index columns) {
    MatrixX<Z> x(rows, columns);
    std::generate_n(x.data(), x.size(), [this] { return number<Z>(); });
    return x;
  }

  VectorX<S> vector(Index size) {
    VectorX<S> x(size);
    std::generate_n(x.data(), size, [this] { return number<S>(); });
    return x;
  }

 private:
  std::span<const S> parts_;
  std::size_t next_ = 0;
};

/// The lower triangle of a square matrix, column by column.
template <class X>
VectorX<typename X::Scalar> packed_lower(const X& a) {
  VectorX<typename X::Scalar> packed(a.rows() * (a.rows() + 1) / 2);
  for (Index j = 0, next = 0; j < a.cols(); ++j) {
    for (Index i = j; i < a.rows(); ++i) packed[next++] = a(i, j);
  }
  return packed;
}

/// The self-adjoint matrix that has such a triangle.
template <class Z>
MatrixX<Z> unpacked_lower(std::span<const PartOf<Z>> packed, Index n) {
  PartReader<PartOf<Z>> reader(packed);
  MatrixX<Z> a(n, n);
  for (Index j = 0; j < n; ++j) {
    a(j, j) = Eigen::numext::real(reader.template number<Z>());
    for (Index i = j + 1; i < n; ++i) {
      a(i, j) = reader.template number<Z>();
      a(j, i) = Eigen::numext::conj(a(i, j));
    }
  }
  return a;
}

/// The adjoint of unpacked_lower().
template <class Z>
void write_lower_adjoint(const MatrixX<Z>& adjoint, std::span<PartOf<Z>> packed) {
  PartWriter writer(packed.begin());
  for (Index j = 0; j < adjoint.cols(); ++j) {
    writer << Z(Eigen::numext::real(adjoint(j, j)));
    for (Index i = j + 1; i < adjoint.rows(); ++i) {
      writer << Z(adjoint(i, j) + Eigen::numext::conj(adjoint(j, i)));
    }
  }
}

}  // namespace leangrad::detail::solvers
/// @endcond
