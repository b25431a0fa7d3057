/// @file
/// Solves an ordinary differential equation, as one differentiable operation.
///
/// An adaptive solver chooses its steps for the state, so differentiating those steps can give any
/// number at all. odeint() solves the equations of the derivatives instead, to the same tolerance.
/// @code
/// auto spring = [](auto t, const auto& y, const auto& p) {
///   return std::vector{y[1], -p[0] * y[0]};
/// };
/// auto last_position = [&](const lg::Tensor& stiffness) {
///   return lg::odeint(spring, {1.0, 0.0}, {0.0, 0.5, 1.0}, stiffness)[2][0];
/// };
/// lg::Tensor slope = lg::grad(last_position)(lg::tensor({4.0}));  // -sin(2) / 4
/// @endcode
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <utility>
#include <vector>

#include "leangrad/autodiff/opaque.hpp"
#include "leangrad/core/tensor.hpp"
#include "leangrad/ode/active_solution.hpp"
#include "leangrad/ode/ode_options.hpp"

namespace leangrad {

namespace detail {

template <class X>
concept OdeArgument = std::same_as<X, Tensor> || Container<X> || ScalarOperand<X>;

/// An argument beside tensors. Only one that was a tensor has a say in the result's dtype.
struct OdeTensor {
  OdeTensor(Tensor given) : tensor(std::move(given)), has_dtype(true) {}
  OdeTensor(const std::vector<double>& numbers);

  Tensor tensor;
  bool has_dtype = false;
};

Tensor solve_on_tensors(std::shared_ptr<RightHandSide> rhs, const OdeTensor& y0,
                        const OdeTensor& times, const OdeTensor& p, const OdeOptions& options);

/// The elements of a tensor beside active numbers. Throws TapeError if it is tracked.
std::vector<double> constant_ode_argument(const Tensor& x);

template <class X>
OdeTensor as_ode_tensor(const X& x) {
  if constexpr (std::same_as<X, Tensor>) {
    return x;
  } else {
    return flattened<double>(x);
  }
}

/// Appends the elements of an argument, and gives their number.
template <class T, class X>
std::size_t append_ode_inputs(std::vector<T>& inputs, const X& x) {
  if constexpr (std::same_as<X, Tensor>) {
    return append_ode_inputs(inputs, constant_ode_argument(x));
  } else {
    for_each_element(x, [&](const auto& element) { inputs.push_back(converted_to<T>(element)); });
    return element_count(x);
  }
}

}  // namespace detail

namespace without_adl {

/// The solution of `dy/dt = rhs(t, y, p)` at some times, with first and second derivatives.
///
/// Each of `y0`, `times` and `p` is a tensor on the CPU, a number, a braced list of built-in
/// numbers, or a container of built-in or active numbers.
/// @param rhs It gets a `double` and two `std::vector`s of one number type, in which it must be
///   generic, and returns a container with a rate for each state. It may leave out `p`. A copy of
///   it may run again in the backward pass, so it must capture locals by value.
/// @param y0 The state at the first time, of `n` elements.
/// @param times They rise or fall, and may repeat. They have first derivatives only.
/// @param p The parameters, in row-major order. Every tracked number that `rhs` uses must be here.
/// @param options The tolerances and the method.
/// @return A row of `n` states for each time. If an argument is a tensor and none holds active
///   numbers, that is a tensor, which is computed in f64 and is f32 if that is the widest dtype of
///   the tensors. Otherwise it is a `std::vector` of `std::vector`s.
/// @throws DomainError If the solution or a derivative blows up, is NaN or takes too many steps,
///   if an input is not finite, if the times turn back, or if an option is out of range.
/// @throws ShapeError If there are no times, if `y0` or `times` is a matrix, or if `rhs` gives
///   another number of rates.
/// @throws TypeError If a tensor is on a GPU, or for a stiff solve in a build without SUNDIALS.
/// @throws TapeError If `rhs` captures a number that has a derivative, or is seen to have changed
///   by the backward pass, or jumps at a place that depends on `y` or `p`; for a second derivative,
///   a kink counts too. Also from a third derivative, or a second while the times are tracked.
template <class F, detail::OdeArgument Start = std::vector<double>,
          detail::OdeArgument Times = std::vector<double>, detail::OdeArgument Parameters>
auto odeint(F rhs, const Start& y0, const Times& times, const Parameters& p,
            const OdeOptions& options = {}) {
  using namespace detail;
  using T = WidestElement<Start, Times, Parameters>;
  constexpr bool has_tensor = std::same_as<Start, Tensor> || std::same_as<Times, Tensor> ||
                              std::same_as<Parameters, Tensor>;
  if constexpr (has_tensor && !Active<T>) {
    const OdeTensor start = as_ode_tensor(y0);
    const OdeTensor when = as_ode_tensor(times);
    const OdeTensor parameters = as_ode_tensor(p);
    if (is_recorded(std::array{start.tensor, when.tensor, parameters.tensor})) note_kept(rhs);
    return solve_on_tensors(std::make_shared<RightHandSideOf<F>>(std::move(rhs)), start, when,
                            parameters, options);
  } else {
    std::vector<T> inputs;
    const OdeProblem problem{std::make_shared<RightHandSideOf<F>>(std::move(rhs)),
                             append_ode_inputs(inputs, y0), append_ode_inputs(inputs, p),
                             append_ode_inputs(inputs, times), options};
    const std::vector<T> outputs = ode_solution(problem, inputs);
    std::vector<std::vector<T>> rows;
    rows.reserve(problem.times);
    for (auto row = outputs.begin(); rows.size() < problem.times; row += problem.states)
      rows.emplace_back(row, row + problem.states);
    return rows;
  }
}

/// The same with the parameters in braces.
template <class F, detail::OdeArgument Start = std::vector<double>,
          detail::OdeArgument Times = std::vector<double>>
auto odeint(F rhs, const Start& y0, const Times& times, std::initializer_list<double> p,
            const OdeOptions& options = {}) {
  return without_adl::odeint(std::move(rhs), y0, times, std::vector(p), options);
}

/// The same without parameters.
template <class F, detail::OdeArgument Start = std::vector<double>,
          detail::OdeArgument Times = std::vector<double>>
auto odeint(F rhs, const Start& y0, const Times& times, const OdeOptions& options = {}) {
  return without_adl::odeint(std::move(rhs), y0, times, std::vector<double>(), options);
}

}  // namespace without_adl
using namespace without_adl;

}  // namespace leangrad
