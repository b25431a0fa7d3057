/// @file
/// Derivatives that need no tape, for generic functions of few variables.
/// @code
/// double slope = lg::derivative([](auto x) { return x * sin(x); }, 2.0);
///
/// auto polar = [](const auto& p) { return std::array{p[0] * cos(p[1]), p[0] * sin(p[1])}; };
/// std::array<std::array<double, 2>, 2> jacobian;
/// lg::forward_jacobian(polar, std::array{2.0, 0.5}, jacobian);
/// @endcode
#pragma once

#include <algorithm>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "leangrad/scalar/container.hpp"
#include "leangrad/scalar/derivatives.hpp"

namespace leangrad {

namespace detail {

/// The number type of a call of `f` at a point of numbers `S`.
template <class F, class S, std::size_t Width>
using ForwardFor = reals::Forward<S, Width, reals::Perturbation<std::remove_cvref_t<F>, S>>;

/// The width for a point whose size is `fixed`, or else 0. A fixed size is cut into equal passes.
constexpr std::size_t forward_width(std::size_t fixed) {
  constexpr std::size_t usual = 8;
  constexpr std::size_t widest = 32;
  return fixed == 0 ? usual : divide_up<std::size_t>(fixed, divide_up<std::size_t>(fixed, widest));
}

template <class T, class X>
LEANGRAD_INLINE decltype(auto) as_type(const X& x) {
  if constexpr (std::is_same_v<T, X>) {
    return (x);
  } else {
    return converted_to<T>(x);
  }
}

template <class Tag, class X>
LEANGRAD_INLINE void require_pass(const char* operation, const X& result, Passes pass) {
  Passes all = pass;
  add_passes<Tag>(result, all);
  if (all.bits != pass.bits) throw_stale_tangent(operation, all);
}

/// A result that is no container and no number stands for a `T`.
template <class T, class Y>
decltype(auto) evaluated_result(const Y& y) {
  if constexpr (Container<Y> || ScalarOperand<Y>) {
    return y;
  } else {
    return only_result<T>(y);
  }
}

}  // namespace detail

namespace without_adl {

/// The derivative of a generic function of one number, by forward mode.
///
/// Calls nest to any depth, with each other and with gradient() and its relatives. `f` may capture
/// the numbers of enclosing calls, even if `x` is plain.
/// @param f It takes a number as `auto`, and returns a number or a container.
/// @param x A built-in or an active number.
/// @return A number, or a container like that of `f`. It is a `double` unless `x` or a capture of
///   `f` is active.
/// @throws TapeError If the result depends on a number that `f` has kept from an earlier call.
template <class F, detail::ScalarOperand X>
auto derivative(F&& f, const X& x) {
  using S = detail::Widest<X>;
  using T = detail::ForwardFor<F, S, 1>;
  using Tag = typename detail::ChainRule<T>::Tag;
  T input = detail::converted_to<S>(x);
  detail::ChainRule<T>::tangent(input) = 1;
  const detail::Passes pass = detail::ChainRule<T>::passes(input) = detail::draw_pass();
  const auto& result = detail::call_generic(f, input);
  const auto& y = detail::evaluated_result<T>(result);
  using Slope = detail::Widest<S, detail::Without<detail::WidestElement<decltype(y)>, Tag>>;
  return detail::converted<Slope>(y, [pass](const auto& element) {
    detail::require_pass<Tag>("derivative", element, pass);
    return detail::tangent_along<Tag>(element, 0);
  });
}

}  // namespace without_adl
using namespace without_adl;

/// The values and the Jacobian of scalar code, by forward mode.
///
/// Each call of `f` gives `Width` columns, and records nothing. That is quicker than jacobian()
/// where there are few columns, or no more of them than rows.
/// @tparam Width By default it is the size of `x` if its type sets that, up to 32, and otherwise 8.
/// @param f It takes a container of the same kind as `x`, and returns a container or one number.
///   Every call must give the same values.
/// @param x The point, as for gradient().
/// @param[out] jacobian As for jacobian().
/// @return `f(x)`, as `double` unless `x` holds active numbers.
/// @throws ShapeError If `jacobian` has another size and cannot be resized, or if the number of
///   values changes between calls.
/// @throws TapeError If `f` captures a number with a derivative that those of `x` could not hold,
///   or has kept one from an earlier call.
template <std::size_t Width = 0, class F, detail::Container X, class Jacobian>
auto forward_jacobian(F&& f, const X& x, Jacobian&& jacobian) {
  using namespace detail;
  constexpr std::size_t width = Width > 0 ? Width : forward_width(AdapterOf<X>::fixed_size);
  using S = WidestElement<X>;
  using T = ForwardFor<F, S, width>;
  const std::size_t n = element_count(x);
  // The Jacobian may be written over the point.
  const auto point = with_elements<S>(x);
  std::size_t m = 0;

  for (std::size_t first = 0;; first += width) {
    const Passes pass = draw_pass();
    // They are written in place, since a copy of a number that was just changed would stall.
    auto inputs = AdapterOf<decltype(point)>::template like<T>(point);
    AdapterOf<decltype(point)>::for_each_pair(
        point, inputs, [first, pass, j = std::size_t{0}](const S& element, T& input) mutable {
          ChainRule<T>::inner(input) = element;
          ChainRule<T>::passes(input) = pass;
          if (const std::size_t k = j++ - first; k < width) ChainRule<T>::tangent(input, k) = 1;
        });
    const auto& result = call_generic(f, inputs);
    const auto& y = evaluated_result<T>(result);
    if (first == 0) m = element_count(y);
    if (element_count(y) != m) {
      throw_wrong_size("forward_jacobian", "each result", {m, 1}, {element_count(y), 1});
    }
    const Destination write("forward_jacobian", "the Jacobian", jacobian, {m, n});
    const std::size_t columns = std::min(width, n - first);
    std::size_t i = 0;
    for_each_element(y, [&](const auto& element) {
      const T& output = as_type<T>(element);
      require_pass<typename ChainRule<T>::Tag>("forward_jacobian", output, pass);
      for (std::size_t k = 0; k < columns; ++k)
        write(i, first + k, ChainRule<T>::tangent(output, k));
      ++i;
    });
    if (first + width >= n) {
      return converted<S>(y, [](const auto& element) {
        return converted_to<S>(primal_along<typename ChainRule<T>::Tag>(element));
      });
    }
  }
}

/// The Jacobian by forward mode: an Eigen matrix if `x` is Eigen's, or else a vector of rows.
template <std::size_t Width = 0, class F, detail::Container X>
auto forward_jacobian(F&& f, const X& x) {
  detail::TableFor<X> result;
  leangrad::forward_jacobian<Width>(f, x, result);
  return result;
}

}  // namespace leangrad
