// Forward sensitivities. Along a direction (dy0, dp), s = dy solves s' = f_y s + f_p dp from dy0.
//
// Numbers of type `S` are `double`, or else Jets, which differentiate all of that once more.
#pragma once

#include <memory>
#include <span>

#include "leangrad/ode/active_solution.hpp"
#include "ode/equation.hpp"

namespace leangrad::detail::ode {

/// The state with its sensitivities, whose first elements are the state as load() reads it.
template <class S>
class SensitivitySystem : public System {
 public:
  virtual S slope(const double* z, std::size_t direction, std::size_t i) const = 0;

  void leading_rate(double t, const double* z, double* dz) override { equation_.rate(t, z, dz); }
  void leading_jacobian(double t, const double* z, double* matrix) override {
    equation_.add_jacobian(t, z, 1, matrix, 1, leading);
  }

  std::vector<double> start;

 protected:
  explicit SensitivitySystem(Equation& equation) : equation_(equation) {}

  Equation& equation_;
};

/// The directions and the tangents of `x` should be of size 1 in the inputs' scales.
template <class S>
std::unique_ptr<SensitivitySystem<S>> sensitivity_system(const OdeProblem& problem,
                                                         Equation& equation, std::span<const S> x,
                                                         const OdeDirections& directions);

/// Writes the outputs `y`, and their `slopes` as [outputs, directions]. With Jets, no time may
/// vary.
template <class S>
void solve_forward(const OdeProblem& problem, std::span<const S> x, OdeDirections directions,
                   std::span<S> y, std::span<S> slopes);

/// The direction in which the inputs that are `varying` change at these rates.
std::vector<double> direction_of(const OdeProblem& problem, std::span<const std::size_t> varying,
                                 std::span<const double> rates);
OdeDirections unit_directions(const OdeProblem& problem, std::span<const std::size_t> varying);

/// The inputs with a direction as their tangents.
std::vector<Jet> along(std::span<const double> x, std::span<const double> direction);

}  // namespace leangrad::detail::ode
