// The adjoint method. The adjoint a of the state solves a' = -f_y^T a backwards from the last
// time, and jumps by the cotangent of each output. The gradient for the start is its last value,
// and that for the parameters is the integral of f_p^T a.
#pragma once

#include <span>

#include "ode/equation.hpp"

namespace leangrad::detail::ode {

/// Writes the gradient `dx` for the inputs that are `varying`, given the cotangent `dy`. `S` is
/// `double` or Jet. With Jets, no time may vary.
template <class S>
void solve_adjoint(const OdeProblem& problem, std::span<const S> x,
                   std::span<const std::size_t> varying, std::span<const S> dy, std::span<S> dx);

/// Whether a gradient for so many inputs should be found by the adjoint.
bool takes_adjoint(const OdeProblem& problem, std::size_t varying);

}  // namespace leangrad::detail::ode
