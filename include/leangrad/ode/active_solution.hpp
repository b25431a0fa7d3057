/// @file
/// The solution of a differential equation as numbers of any type. Nothing here is public.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "leangrad/ode/right_hand_side.hpp"

namespace leangrad::detail {

/// Some changes of the inputs of an OdeProblem.
using OdeDirections = std::vector<std::vector<double>>;

/// The outputs, with their derivatives along `k` directions.
struct OdeExpansion {
  std::vector<double> values;
  std::vector<double> slopes;      // [outputs, k]
  std::vector<double> curvatures;  // [outputs, k, k]
};

OdeExpansion first_order_solution(const OdeProblem& problem, const std::vector<double>& x,
                                  const OdeDirections& directions);
/// Its directions are those of the inputs that are `varying`.
OdeExpansion second_order_solution(const OdeProblem& problem, const std::vector<double>& x,
                                   std::span<const std::size_t> varying);

/// Each records one rule.
std::vector<Real> recorded_solution(const OdeProblem& problem, const std::vector<Real>& x);
std::vector<Dual> recorded_solution(const OdeProblem& problem, const std::vector<Dual>& x);

[[noreturn]] void throw_third_ode_derivative();

/// For a Forward of `double`, whose tangents start the sensitivities.
template <class T>
std::vector<T> solution_with_tangents(const OdeProblem& problem, const std::vector<T>& x) {
  using Rule = ChainRule<T>;
  T blank;
  OdeDirections directions(Rule::width);
  for (const T& input : x) {
    Rule::passes(blank) = Rule::passes(blank) | Rule::passes(input);
    for (std::size_t k = 0; k < Rule::width; ++k) directions[k].push_back(Rule::tangent(input, k));
  }
  const OdeExpansion found = first_order_solution(problem, values_of(x), directions);
  std::vector<T> y(found.values.size(), blank);
  for (std::size_t i = 0; i < y.size(); ++i) {
    Rule::inner(y[i]) = found.values[i];
    for (std::size_t k = 0; k < Rule::width; ++k)
      Rule::tangent(y[i], k) = found.slopes[i * Rule::width + k];
  }
  return y;
}

/// For any two layers of derivatives, by the chain rule in each.
template <class T>
std::vector<T> solution_with_curvatures(const OdeProblem& problem, const std::vector<T>& x) {
  using S = Inner<T>;
  std::vector<std::size_t> varying;
  std::vector<T> operands;
  std::vector<S> inners;
  for (std::size_t j = 0; j < x.size(); ++j) {
    if (!has_derivative(x[j])) continue;
    varying.push_back(j);
    inners.push_back(inner(operands.emplace_back(x[j])));
  }
  const std::size_t k = varying.size();
  const OdeExpansion found = second_order_solution(problem, values_of(x), varying);
  std::vector<T> y;
  std::vector<S> partials(k);
  for (std::size_t i = 0; i < found.values.size(); ++i) {
    const auto slopes = std::span(found.slopes).subspan(i * k, k);
    for (std::size_t j = 0; j < k; ++j) {
      partials[j] =
          chain<S>(slopes[j], inners, std::span(found.curvatures).subspan((i * k + j) * k, k));
    }
    y.push_back(chain<T>(chain<S>(found.values[i], inners, slopes), operands, partials));
  }
  return y;
}

/// The outputs for the inputs `x`.
template <class T>
std::vector<T> ode_solution(const OdeProblem& problem, const std::vector<T>& x) {
  if (std::ranges::none_of(x, [](const T& input) { return has_derivative(input); })) {
    return flattened<T>(first_order_solution(problem, values_of(x), {}).values);
  }
  if constexpr (Precompiled<T>) {
    return recorded_solution(problem, x);
  } else if constexpr (Active<T> && !Active<Inner<T>>) {
    return solution_with_tangents(problem, x);
  } else if constexpr (Active<T> && !Active<Inner<Inner<T>>>) {
    return solution_with_curvatures(problem, x);
  } else {
    throw_third_ode_derivative();
  }
}

}  // namespace leangrad::detail
