#include "leangrad/scalar/external.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "leangrad/scalar/elementary.hpp"

namespace leangrad::detail {
namespace {

constexpr const char* with_gradient_name = "with_gradient";

void require_one_each(std::size_t arguments, std::size_t partials) {
  if (partials == arguments) return;
  fail<ShapeError>(with_gradient_name,
                   "the gradient must have one partial derivative for each of the ", arguments,
                   " elements of the arguments, got ", partials);
}

}  // namespace

Real with_partials(double value, std::span<const Real> x, std::span<const double> partials) {
  require_one_each(x.size(), partials.size());
  return ChainRule::of(value, x, partials);
}

Dual with_partials(double value, std::span<const Dual> x, std::span<const double> /*partials*/) {
  if (std::ranges::all_of(x, &Dual::is_constant)) return value;
  fail<TapeError>(with_gradient_name,
                  "for a second derivative the gradient must take Real, but it takes double");
}

Dual with_partials(double value, std::span<const Dual> x, std::span<const Real> partials) {
  require_one_each(x.size(), partials.size());
  Real primal = value;
  Real tangent;
  for (std::size_t i = 0; i < x.size(); ++i) {
    primal = ChainRule::of(value, primal, 1, ChainRule::primal(x[i]), partials[i].value());
    tangent += mul0(partials[i], ChainRule::tangent(x[i]));
  }
  return ChainRule::pair(primal, tangent);
}

std::vector<Real> transplant(const Stream& closed, std::span<const Real> outputs,
                             std::span<const Real> inputs) {
  const std::size_t n = inputs.size();
  std::vector<double> jacobian(outputs.size() * n);
  Sweeper(closed, outputs).jacobian(jacobian);
  std::vector<Real> results;
  results.reserve(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    results.push_back(
        ChainRule::of(outputs[i].value(), inputs, std::span(jacobian).subspan(i * n, n)));
  }
  return results;
}

}  // namespace leangrad::detail
