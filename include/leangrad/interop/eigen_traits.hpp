/// @file
/// Makes the active types scalars of Eigen, and their complex numbers too. All mix with `double`.
/// Include leangrad/eigen.hpp.
#pragma once

#include <complex>
#include <cstddef>
#include <type_traits>

#include <Eigen/Core>

#include "leangrad/scalar/cmath.hpp"

static_assert(EIGEN_VERSION_AT_LEAST(3, 4, 0), "leangrad: Eigen must be version 3.4 or later.");

/// @cond
namespace leangrad::detail {

template <class T>
struct EigenTraits : Eigen::NumTraits<double> {
  using Real = T;
  using NonInteger = T;
  using Nested = T;
  using Literal = double;

  // The costs make Eigen store a shared subexpression, where it would record it again.
  static constexpr int RequireInitialization = 1, ReadCost = 1, AddCost = 8, MulCost = 8;

  static constexpr T epsilon() { return NumTraits::epsilon(); }
  static constexpr T dummy_precision() { return NumTraits::dummy_precision(); }
  static constexpr T highest() { return NumTraits::highest(); }
  static constexpr T lowest() { return NumTraits::lowest(); }
  static constexpr T infinity() { return NumTraits::infinity(); }
  static constexpr T quiet_NaN() { return NumTraits::quiet_NaN(); }
};

}  // namespace leangrad::detail

namespace Eigen {

template <class S>
struct NumTraits<leangrad::reals::Taped<S>>
    : leangrad::detail::EigenTraits<leangrad::reals::Taped<S>> {};
template <class S, std::size_t Width, class Tag>
struct NumTraits<leangrad::reals::Forward<S, Width, Tag>>
    : leangrad::detail::EigenTraits<leangrad::reals::Forward<S, Width, Tag>> {};

template <leangrad::detail::Active T, class Operation>
struct ScalarBinaryOpTraits<T, double, Operation> {
  using ReturnType = T;
};

template <leangrad::detail::Active T, class Operation>
struct ScalarBinaryOpTraits<double, T, Operation> {
  using ReturnType = T;
};

// A nested call meets the matrices of enclosing ones. And with this a function of Real matrices
// compiles for Dual too, and throws only if it is run so.
template <leangrad::detail::Active A, leangrad::detail::Active B, class Operation>
requires(!std::is_same_v<A, B>) struct ScalarBinaryOpTraits<A, B, Operation> {
  using ReturnType = leangrad::detail::Widest<A, B>;
};

template <class A, class B, class Operation>
requires leangrad::detail::MixedComplex<A, B>
struct ScalarBinaryOpTraits<A, B, Operation> {
  using ReturnType = leangrad::detail::WidestComplex<A, B>;
};

}  // namespace Eigen
/// @endcond
