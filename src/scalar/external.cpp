#include "leangrad/scalar/external.hpp"

#include "core/fail.hpp"

namespace leangrad::detail {

void require_partials(std::size_t arguments, std::size_t partials) {
  if (partials == arguments) return;
  fail<ShapeError>("with_gradient",
                   "the gradient must have one partial derivative for each of the ", arguments,
                   " elements of the arguments, got ", partials);
}

void throw_gradient_of_doubles() {
  fail<TapeError>("with_gradient",
                  "for a second derivative the gradient must take Real, but it takes double");
}

void require_cotangents(std::size_t arguments, std::size_t cotangents) {
  if (cotangents == arguments) return;
  fail<ShapeError>("with_vjp", "the adjoint must have one element for each of the ", arguments,
                   " of the argument, got ", cotangents);
}

void throw_vjp_of_doubles() {
  fail<TapeError>("with_vjp", "its functions take double, so it has no second derivative");
}

std::vector<Real> transplant(const Stream& closed, std::span<const Real> outputs,
                             std::span<const Real> inputs) {
  const std::size_t n = inputs.size();
  std::vector<double> jacobian(outputs.size() * n);
  LinearMap<double>(closed, n, outputs)
      .for_each_element(
          [&](std::size_t i, std::size_t j, double slope) { jacobian[i * n + j] = slope; });
  std::vector<Real> results;
  results.reserve(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    results.push_back(
        chain<Real>(outputs[i].value(), inputs, std::span(jacobian).subspan(i * n, n)));
  }
  return results;
}

}  // namespace leangrad::detail
