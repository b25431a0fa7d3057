/// @file
/// Eigen's own formulas for some functions and norms branch on zeros, or take absolute values,
/// and so lose derivatives. These take their place. Include leangrad/eigen.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <limits>
#include <span>
#include <type_traits>

#include <Eigen/Core>

#include "leangrad/interop/eigen_traits.hpp"
#include "leangrad/scalar/matrix.hpp"

/// @cond
namespace leangrad::detail {

/// The Euclidean length of a range, without overflow or underflow on the way.
template <class Range>
auto scaled_length(const Range& elements) {
  using T = PartOf<typename Range::value_type>;
  // A subnormal unit would have no inverse.
  double unit = std::numeric_limits<double>::min();
  for (const auto& x : elements) unit = std::max(unit, std::abs(plain_value(x)));
  if (!ieee::isfinite(unit)) unit = 1;
  T total;
  for (const auto& x : elements) total += Eigen::numext::abs2(x / unit);
  return unit * sqrt(total);
}

/// A traversal that Eigen does not have, which marks the reduction of hypotNorm().
inline constexpr int hypot_traversal = -1;

}  // namespace leangrad::detail

namespace Eigen::internal {

template <leangrad::detail::Active T>
struct sqrt_impl<std::complex<T>> {
  static std::complex<T> run(const std::complex<T>& z) { return std::sqrt(z); }
};

template <leangrad::detail::Active T>
struct rsqrt_impl<std::complex<T>> {
  static std::complex<T> run(const std::complex<T>& z) { return 1.0 / std::sqrt(z); }
};

template <leangrad::detail::Active T>
struct log1p_impl<std::complex<T>> {
  static std::complex<T> run(const std::complex<T>& z) {
    using leangrad::detail::shifted;
    const std::complex<double> value = numext::log1p(leangrad::detail::plain_value(z));
    const std::complex<T> rounded = std::log(1.0 + z);
    return {shifted(value.real(), rounded.real()), shifted(value.imag(), rounded.imag())};
  }
};

template <leangrad::detail::ActiveParts T>
struct hypot_impl<T> {
  static auto run(const T& a, const T& b) {
    return leangrad::detail::scaled_length(std::array{a, b});
  }
};

template <leangrad::detail::Active T, class Evaluator>
struct redux_traits<scalar_hypot_op<T, T>, Evaluator> {
  static constexpr int Traversal = leangrad::detail::hypot_traversal, Unrolling = NoUnrolling;
};

template <class Operation, class Evaluator>
struct redux_impl<Operation, Evaluator, leangrad::detail::hypot_traversal, NoUnrolling> {
  template <class X>
  static auto run(const Evaluator& /*evaluator*/, const Operation& /*hypot*/, const X& x) {
    return length_of(x);
  }

 private:
  template <class X>
  static auto length_of(const X& x) {
    const typename X::PlainObject copy = x;
    return leangrad::detail::scaled_length(std::span(copy.data(), copy.size()));
  }

  template <class T, class X>
  static auto length_of(const CwiseUnaryOp<scalar_abs_op<T>, X>& magnitudes) {
    return length_of(magnitudes.nestedExpression());
  }
};

// Only blueNorm() walks a dense object with this. It ignores tiny elements, and their curvature.
template <class X>
requires leangrad::detail::Active<
    leangrad::detail::Inner<leangrad::detail::PartOf<typename traits<X>::Scalar>>>
class inner_iterator_selector<X, IndexBased> {
 public:
  inner_iterator_selector(const evaluator<X>& elements, Index outer, Index size)
      : elements_(elements), outer_(outer), size_(size) {}

  typename traits<X>::Scalar value() const {
    constexpr double tiny = 0x1p-511;
    auto x = elements_.coeff(row(), col());
    if (leangrad::detail::has_derivative(x) && std::abs(leangrad::detail::plain_value(x)) < tiny) {
      leangrad::detail::throw_blue_norm_at_zero();
    }
    return x;
  }

  void operator++() { ++inner_; }
  Index index() const { return inner_; }
  Index row() const { return X::IsRowMajor ? outer_ : inner_; }
  Index col() const { return X::IsRowMajor ? inner_ : outer_; }
  operator bool() const { return inner_ < size_; }

 private:
  const evaluator<X>& elements_;
  Index outer_, size_;
  Index inner_ = 0;
};

#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
// Eigen 5 takes only what it calls arithmetic as an exponent, and casts it to the type of the base.
template <leangrad::detail::Active T>
struct is_arithmetic<T> : std::true_type {};

template <class Base, class Exponent>
requires leangrad::detail::Mixed<Base, Exponent>
struct scalar_unary_pow_op<Base, Exponent, false, false, false, false> {
  explicit scalar_unary_pow_op(const Exponent& exponent) : exponent_(exponent) {}

  leangrad::detail::Widest<Base, Exponent> operator()(const Base& x) const {
    return leangrad::pow(x, exponent_);
  }

 private:
  Exponent exponent_;
};
#endif

}  // namespace Eigen::internal
/// @endcond
