/// @file
/// Recording a whole function as one step: from its own derivative, or by differentiating it early.
#pragma once

#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/scalar/derivatives.hpp"

namespace leangrad {

namespace detail {

Real with_partials(double value, std::span<const Real> x, std::span<const double> partials);
Dual with_partials(double value, std::span<const Dual> x, std::span<const double> partials);
Dual with_partials(double value, std::span<const Dual> x, std::span<const Real> partials);

/// The outputs of a closed stream, recorded on the open one as functions of `inputs`.
std::vector<Real> transplant(const Stream& closed, std::span<const Real> outputs,
                             std::span<const Real> inputs);

template <class X>
struct ElementOf {
  using Type = X;
};
template <Container X>
struct ElementOf<X> {
  using Type = typename X::value_type;
};

template <class... Arguments>
using WidestElement = Widest<typename ElementOf<Arguments>::Type...>;

/// `convert` applied to a number, or to each element of a container.
template <class T, class X, class Convert>
auto converted(const X& x, Convert convert) {
  if constexpr (Container<X>) {
    return transformed<T>(x, convert);
  } else {
    return T(convert(x));
  }
}

template <class X>
auto values_of(const X& x) {
  return converted<double>(x, [](const auto& element) { return value_of(element); });
}

template <class X>
auto primals_of(const X& x) {
  return converted<Real>(x, [](const Dual& element) { return ChainRule::primal(element); });
}

/// A copy that holds its own elements.
template <class X>
auto evaluated(const X& x) {
  using T = std::remove_const_t<typename ElementOf<X>::Type>;
  return converted<T>(x, [](const T& element) { return element; });
}

template <class X, class Visit>
void for_each_real(X& x, const Visit& visit) {
  if constexpr (std::is_same_v<X, Real>) {
    visit(x);
  } else if constexpr (std::is_same_v<WidestElement<X>, Real>) {
    AdapterOf<X>::for_each_mutable(x, visit);
  }
}

template <class T, class... Arguments>
std::vector<T> joined_elements(const Arguments&... arguments) {
  std::vector<T> all;
  const auto append = [&](const std::vector<T>& more) {
    all.insert(all.end(), more.begin(), more.end());
  };
  (append(flattened<T>(arguments)), ...);
  return all;
}

}  // namespace detail

/// Makes a function that Real can call, from a function of `double` and its gradient.
///
/// Use it for code that cannot be a template, such as a C library. Its arguments are numbers or
/// containers.
/// @code
/// auto area = lg::with_gradient([](double w, double h) { return w * h; },
///                               [](auto w, auto h) { return std::array{h, w}; });
/// @endcode
/// @param value It gets the arguments as `double`, and returns a number.
/// @param gradient It gets the same, and returns a number or a container, with one partial
///   derivative for each element of the arguments. If it takes Real too, there are second
///   derivatives.
/// @return A callable. It throws ShapeError if `gradient` gives another number of partial
///   derivatives, and TapeError for a second derivative that `gradient` cannot give.
template <class Value, class Gradient>
auto with_gradient(Value value, Gradient gradient) {
  return [value = std::move(value), gradient = std::move(gradient)]<class... X>(const X&... x) {
    using namespace detail;
    using T = WidestElement<X...>;
    const double y = value(values_of(x)...);
    if constexpr (std::is_same_v<T, double>) {
      return y;
    } else if constexpr (requires {
                           requires std::is_same_v<T, Dual>;
                           gradient(primals_of(x)...);
                         }) {
      return with_partials(y, joined_elements<T>(x...),
                           flattened<Real>(gradient(primals_of(x)...)));
    } else {
      return with_partials(y, joined_elements<T>(x...),
                           flattened<double>(gradient(values_of(x)...)));
    }
  };
}

/// Calls `f(x...)`, differentiates it at once, and records only its Jacobian in place of its
/// operations.
///
/// That saves memory where much work lies between few arguments and results. On Dual it is a plain
/// call.
/// @param f It returns a number or a container.
/// @param x Numbers or containers. Every Real that `f` uses and that is not constant must be among
///   them.
/// @throws TapeError If `f` captures such a Real and computes with it.
template <class F, class... X>
auto preaccumulate(F&& f, const X&... x) {
  using namespace detail;
  if constexpr (std::is_same_v<WidestElement<X...>, Real>) {
    // An Eigen expression records as it is read, so it is read before the new stream opens.
    std::tuple<decltype(evaluated(x))...> arguments{evaluated(x)...};
    std::vector<Real> inputs;
    Stream stream("preaccumulate");
    const auto watch = [&](Real& element) {
      if (element.is_constant()) return;
      inputs.push_back(element);
      element = ChainRule::make(element.value(), stream.add_inputs(1));
    };
    std::apply([&](auto&... each) { (for_each_real(each, watch), ...); }, arguments);
    const auto& y = std::apply(f, arguments);
    const std::vector<Real> outputs = flattened<Real>(y);
    stream.close(outputs);
    return shaped_like(y, transplant(stream, outputs, inputs).data());
  } else {
    return evaluated(f(x...));
  }
}

}  // namespace leangrad
