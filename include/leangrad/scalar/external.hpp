/// @file
/// Recording a whole function as one step: from its own derivative, or by differentiating it early.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/scalar/derivatives.hpp"

namespace leangrad {

namespace detail {

void require_partials(std::size_t arguments, std::size_t partials);
void require_cotangents(std::size_t arguments, std::size_t cotangents);
[[noreturn]] void throw_gradient_of_doubles();
[[noreturn]] void throw_vjp_of_doubles();

template <class T, class... Arguments>
std::vector<T> joined_elements(const Arguments&... arguments) {
  std::vector<T> all;
  (for_each_element(arguments, [&](const auto& x) { all.push_back(converted_to<T>(x)); }), ...);
  return all;
}

/// The inner numbers of an argument, as one of a result of type `T`.
template <class T, class X>
auto inners_of(const X& x) {
  return converted<Inner<T>>(x,
                             [](const auto& element) { return inner(converted_to<T>(element)); });
}

template <class T>
bool any_has_derivative(const std::vector<T>& numbers) {
  return std::ranges::any_of(numbers, [](const T& x) { return has_derivative(x); });
}

template <class Gradient, class... X>
std::vector<Jet<double>> partials_through_real(const Gradient& gradient, const X&... x);

/// A user's gradient, at inner numbers of type `S`.
template <class S, class Gradient, class... X>
std::vector<S> partials_at(const Gradient& gradient, const X&... x) {
  if constexpr (requires {
                  requires std::is_same_v<S, Jet<double>>;
                  gradient(with_elements<Real>(values_of(x))...);
                }) {
    return partials_through_real(gradient, x...);
  } else if constexpr (requires { gradient(X(x)...); }) {
    return flattened<S>(gradient(X(x)...));
  } else {
    if (any_has_derivative(joined_elements<S>(x...))) throw_gradient_of_doubles();
    return flattened<S>(gradient(values_of(x)...));
  }
}

// Real is the one active type that a gradient must take. A Hessian is symmetric, so a sweep
// backwards gives the tangents.
template <class Gradient, class... X>
std::vector<Jet<double>> partials_through_real(const Gradient& gradient, const X&... x) {
  using Rule = ChainRule<Jet<double>>;
  std::vector<double> direction;
  (for_each_element(x, [&](const Jet<double>& each) { direction.push_back(Rule::tangent(each)); }),
   ...);
  Stream stream("with_gradient", std::type_identity<double>());
  const std::tuple inputs{watched<double>(stream, values_of(x))...};
  const std::vector<Real> slopes = std::apply(
      [&](auto... each) { return flattened<Real>(gradient(std::move(each)...)); }, inputs);
  close<Real>(stream, slopes);
  require_partials(direction.size(), slopes.size());
  std::vector<Jet<double>> partials = flattened<Jet<double>>(values_of(slopes));
  LinearMap<double>(stream, direction.size(), slopes)
      .pull(direction, [&](std::size_t j, double slope) { Rule::tangent(partials[j]) = slope; });
  return partials;
}

template <class Value, class Gradient, class... X>
WidestElement<X...> call_with_gradient(const Value& value, const Gradient& gradient,
                                       const X&... x) {
  using T = WidestElement<X...>;
  if constexpr (!Active<T>) {
    return value(values_of(x)...);
  } else {
    // An Eigen expression records as it is read, so it is read only once.
    return [&](const auto&... each) {
      const Inner<T> y = call_with_gradient(value, gradient, inners_of<T>(each)...);
      const std::vector<T> operands = joined_elements<T>(each...);
      if (Active<Inner<T>> && !any_has_derivative(operands)) return ChainRule<T>::constant(y);
      const auto partials = partials_at<Inner<T>>(gradient, inners_of<T>(each)...);
      require_partials(operands.size(), partials.size());
      return chain<T>(y, operands, partials);
    }(with_elements<T>(x)...);
  }
}

/// A user's vector-Jacobian product, with the point that it belongs to.
template <class Vjp>
class VjpRule final : public RuleOf<double> {
 public:
  VjpRule(std::shared_ptr<Vjp> vjp, const std::vector<Real>& x, const std::vector<double>& y)
      : vjp_(std::move(vjp)) {
    name = "with_vjp";
    outputs = y.size();
    own_bytes = sizeof(*this);
    Stream& stream = Stream::current<double>();
    stream.reserve_operands(*this, x.size());
    const CountedArray<double> point(name, x.size() + y.size());
    stream.hold(*this, point.owner());
    point_ = *point;
    std::ranges::for_each(x, linker());
    std::ranges::transform(x, point_.begin(), &Real::value);
    std::ranges::copy(y, point_.begin() + x.size());
  }

  void pull(std::span<const double> dy, std::span<double> dx) const override {
    const auto y = point_.begin() + dx.size();
    const std::vector<double> adjoint =
        (*vjp_)(std::vector(point_.begin(), y), std::vector(y, point_.end()),
                std::vector(dy.begin(), dy.end()));
    require_cotangents(dx.size(), adjoint.size());
    std::ranges::copy(adjoint, dx.begin());
  }

 private:
  std::shared_ptr<Vjp> vjp_;
  std::span<double> point_;  // x, and then y.
};

template <class T, class F, class Vjp>
std::vector<T> call_with_vjp(F& f, const std::shared_ptr<Vjp>& vjp, const std::vector<T>& x) {
  const std::vector<double> point = values_of(x);
  const std::vector<double> values = f(point);
  std::vector<T> y = flattened<T>(values);
  if (!any_has_derivative(x) || y.empty()) return y;
  if constexpr (std::is_same_v<T, Real>) {
    NodeId node =
        Stream::current<double>().add_rule(std::make_unique<VjpRule<Vjp>>(vjp, x, values));
    for (Real& each : y) each = ChainRule<T>::at_node(each.value(), take_node(node));
  } else if constexpr (Active<T> && !Active<Inner<T>>) {
    // Forward mode has to form the Jacobian, a row at a time.
    for (std::size_t i = 0; i < y.size(); ++i) {
      std::vector<double> unit(y.size());
      unit[i] = 1;
      const std::vector<double> row = (*vjp)(point, values, std::as_const(unit));
      require_cotangents(x.size(), row.size());
      y[i] = chain<T>(values[i], x, row);
    }
  } else {
    throw_vjp_of_doubles();
  }
  return y;
}

template <class X, class Visit>
void for_each_real(X& x, const Visit& visit) {
  if constexpr (std::is_same_v<X, Real>) {
    visit(x);
  } else if constexpr (std::is_same_v<WidestElement<X>, Real>) {
    AdapterOf<X>::for_each_mutable(x, visit);
  }
}

/// A copy that holds its own elements.
template <class X>
auto evaluated(const X& x) {
  using T = std::remove_const_t<typename ElementOf<X>::Type>;
  return converted<T>(x, [](const T& element) { return element; });
}

/// The outputs of a closed stream, recorded on the open one as functions of `inputs`.
std::vector<Real> transplant(const Stream& closed, std::span<const Real> outputs,
                             std::span<const Real> inputs);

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
///   derivatives, and if it is generic there are all.
/// @return A callable. It throws ShapeError if `gradient` gives another number of partial
///   derivatives, and TapeError for a second derivative that `gradient` cannot give.
template <class Value, class Gradient>
auto with_gradient(Value value, Gradient gradient) {
  return [value = std::move(value), gradient = std::move(gradient)](const auto&... x) {
    return detail::call_with_gradient(value, gradient, x...);
  };
}

/// Makes a vector function that Real can call, from a function of `double` and its adjoint.
///
/// Use it for a solver with an adjoint of its own. The stream keeps the argument and the result.
/// @code
/// using Vector = std::vector<double>;
/// auto roots = lg::with_vjp([](const Vector& x) { return Vector{std::sqrt(x[0])}; },
///                           [](const Vector& x, const Vector& y, const Vector& dy) {
///                             return Vector{dy[0] / (2 * y[0])};
///                           });
/// @endcode
/// @param f `f(x)` gives `y`. Both are `std::vector<double>`.
/// @param vjp `vjp(x, y, dy)` gives the gradient for `x` of the sum of `dy[i] * y[i]`. It runs in
///   the backward pass, so what it refers to must last until then. Copies of the result share both
///   functions, which may be mutable.
/// @return A callable that takes any container, and gives a `std::vector` of the same numbers. A
///   derivative of it throws ShapeError if `vjp` gives another size than `x` has, and a second
///   derivative throws TapeError.
template <class F, class Vjp>
auto with_vjp(F f, Vjp vjp) {
  return [f = std::make_shared<F>(std::move(f)),
          vjp = std::make_shared<Vjp>(std::move(vjp))]<detail::Container X>(const X& x) {
    return detail::call_with_vjp(*f, vjp, detail::flattened<detail::WidestElement<X>>(x));
  };
}

/// Calls `f(x...)`, differentiates it at once, and records only its Jacobian in place of its
/// operations.
///
/// That saves memory where much work lies between few arguments and results. On any type but Real
/// it is a plain call.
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
    Stream stream("preaccumulate", std::type_identity<double>());
    const auto watch = [&](Real& element) {
      if (element.is_constant()) return;
      inputs.push_back(element);
      element = ChainRule<Real>::at_node(element.value(), stream.add_inputs(1));
    };
    std::apply([&](auto&... each) { (for_each_real(each, watch), ...); }, arguments);
    const auto& y = std::apply(f, arguments);
    const std::vector<Real> outputs = flattened<Real>(y);
    close<Real>(stream, outputs);
    return shaped_like(y, transplant(stream, outputs, inputs).data());
  } else {
    return evaluated(f(x...));
  }
}

}  // namespace leangrad
