/// @file
/// The chain rule and conversions, for active numbers of any type. Nothing here is public.
#pragma once

#include <cstddef>
#include <span>

#include "leangrad/scalar/numbers/forward.hpp"
#include "leangrad/scalar/numbers/taped.hpp"

namespace leangrad::detail {

[[noreturn, gnu::cold]] void throw_dual_as_real();

template <Active T>
LEANGRAD_INLINE constexpr const Inner<T>& inner(const T& x) {
  return ChainRule<T>::inner(x);
}

template <ScalarOperand X>
LEANGRAD_INLINE constexpr bool has_derivative([[maybe_unused]] const X& x) {
  if constexpr (Active<X>) {
    return !x.is_constant();
  } else {
    return false;
  }
}

/// A function of one variable, with the inner number `y`.
template <Active T, class P>
LEANGRAD_INLINE T chain(const Inner<T>& y, const T& x, const P& partial) {
  return ChainRule<T>::of(y, x, partial);
}

/// A function of two.
template <Active T>
LEANGRAD_INLINE T chain(const Inner<T>& y, const T& a, const Inner<T>& partial_a, const T& b,
                        const Inner<T>& partial_b) {
  return ChainRule<T>::of(y, a, partial_a, b, partial_b);
}

/// `y`, varying also as `partial` times `x` does.
template <Active T>
T chained(const T& y, const T& x, const Inner<T>& partial) {
  return ChainRule<T>::template sum<1>(inner(y), y, chain(Inner<T>(), x, partial));
}

/// A function of any number.
template <Active T>
T chain(const Inner<T>& y, std::span<const T> operands, std::span<const Inner<T>> partials) {
  T total = ChainRule<T>::constant(y);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    total = chained(total, operands[i], partials[i]);
  }
  return total;
}

/// Another value with all the derivatives of `x`.
template <class X>
LEANGRAD_INLINE X shifted(double value, [[maybe_unused]] const X& x) {
  if constexpr (Active<X>) {
    return ChainRule<X>::like(shifted(value, inner(x)), x);
  } else {
    return value;
  }
}

template <class X>
LEANGRAD_INLINE constexpr bool is_zero(const X& x) {
  if constexpr (Active<X>) {
    return is_zero(inner(x)) && !ChainRule<X>::varies(x);
  } else {
    return ieee::equal(x, 0);
  }
}

template <class X>
LEANGRAD_INLINE constexpr bool is_bounded(const X& x) {
  if constexpr (!Active<X>) {
    return ieee::isfinite(x);
  } else {
    if constexpr (!is_taped<X>) {
      for (std::size_t k = 0; k < ChainRule<X>::width; ++k) {
        if (!is_bounded(ChainRule<X>::tangent(x, k))) return false;
      }
    }
    return is_bounded(inner(x));
  }
}

/// `take(part)` for each part of `x` that has the tangents of a perturbation, within the layers of
/// any others.
template <class Tag, class X, class Take>
constexpr Without<X, Tag> opened_at(const X& x, Take take) {
  using Result = Without<X, Tag>;
  if constexpr (std::is_same_v<typename ChainRule<X>::Tag, Tag>) {
    return take(x);
  } else {
    Result result = ChainRule<Result>::constant(opened_at<Tag>(inner(x), take));
    for (std::size_t k = 0; k < ChainRule<X>::width; ++k) {
      ChainRule<Result>::tangent(result, k) = opened_at<Tag>(ChainRule<X>::tangent(x, k), take);
    }
    ChainRule<Result>::passes(result) = ChainRule<X>::passes(x);
    return result;
  }
}

template <class X, class Tag>
concept Perturbed = !std::is_same_v<Without<X, Tag>, X>;

/// The tangent of `x` along direction `k` of a perturbation, which is zero if `x` has no such.
template <class Tag, class X>
constexpr Without<X, Tag> tangent_along([[maybe_unused]] const X& x,
                                        [[maybe_unused]] std::size_t k) {
  if constexpr (Perturbed<X, Tag>) {
    return opened_at<Tag>(
        x, [k]<class Part>(const Part& part) { return ChainRule<Part>::tangent(part, k); });
  } else {
    return {};
  }
}

/// The rest of `x`.
template <class Tag, class X>
constexpr Without<X, Tag> primal_along(const X& x) {
  if constexpr (Perturbed<X, Tag>) {
    return opened_at<Tag>(x, [](const auto& part) { return inner(part); });
  } else {
    return x;
  }
}

/// Adds the passes of a perturbation that `x` depends on.
template <class Tag, class X, class P>
constexpr void add_passes([[maybe_unused]] const X& x, [[maybe_unused]] P& passes) {
  if constexpr (Perturbed<X, Tag>) {
    opened_at<Tag>(x, [&]<class Part>(const Part& part) {
      passes = passes | ChainRule<Part>::passes(part);
      return Inner<Part>();
    });
  }
}

template <class T, class U>
constexpr T converted_to(const U& x) {
  if constexpr (std::is_same_v<T, U> || !Active<U>) {
    return static_cast<T>(x);
  } else if constexpr (Active<T> && !is_taped<T>) {
    using Tag = typename ChainRule<T>::Tag;
    T result = ChainRule<T>::constant(converted_to<Inner<T>>(primal_along<Tag>(x)));
    for (std::size_t k = 0; k < ChainRule<T>::width; ++k) {
      ChainRule<T>::tangent(result, k) = converted_to<Inner<T>>(tangent_along<Tag>(x, k));
    }
    add_passes<Tag>(x, ChainRule<T>::passes(result));
    return result;
  } else if constexpr (holds<T, U>) {
    return ChainRule<T>::constant(converted_to<Inner<T>>(x));
  } else {
    if (Is<T, Real> && Is<U, Dual> && !x.is_constant()) throw_dual_as_real();
    if (ChainRule<U>::varies(x)) throw_foreign_real();
    return converted_to<T>(inner(x));
  }
}

/// An operand of a result of type `T`: as a `T` if it may vary as one, and else as it is.
template <class T, class X>
LEANGRAD_INLINE decltype(auto) operand_of(const X& x) {
  if constexpr (!Active<X>) {
    return value_of(x);
  } else if constexpr (std::is_same_v<X, T>) {
    return (x);
  } else if constexpr (holds<Inner<T>, X>) {
    return converted_to<Inner<T>>(x);
  } else {
    return converted_to<T>(x);
  }
}

/// The inner number of such an operand.
template <class T, class X>
LEANGRAD_INLINE const auto& inner_of(const X& operand) {
  if constexpr (std::is_same_v<X, T>) {
    return inner(operand);
  } else {
    return operand;
  }
}

/// A product of two such operands, with the inner number `y`.
template <class T, class A, class B>
LEANGRAD_INLINE T chain_product(const Inner<T>& y, const A& a, const B& b) {
  if constexpr (!Is<A, T>) {
    return chain(y, b, a);
  } else if constexpr (!Is<B, T>) {
    return chain(y, a, b);
  } else {
    return chain(y, a, inner(b), b, inner(a));
  }
}

template <class A, class B>
requires Mixed<A, B>
inline Widest<A, B> product0(const A& a, const B& b) {
  using T = Widest<A, B>;
  const auto& left = operand_of<T>(a);
  const auto& right = operand_of<T>(b);
  return chain_product<T>(product0(inner_of<T>(left), inner_of<T>(right)), left, right);
}

}  // namespace leangrad::detail
