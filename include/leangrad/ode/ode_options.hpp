/// @file
/// The options of odeint().
#pragma once

#include <cstdint>
#include <limits>

namespace leangrad {

/// How odeint() finds derivatives in reverse mode.
enum class OdeSensitivity : std::uint8_t {
  automatic,  ///< Whichever of the others it expects to be quicker, from the sizes alone.
  forward,    ///< It solves for the Jacobian together with the state, and keeps that.
  adjoint     ///< It keeps the inputs, and solves the adjoint equation in the backward pass.
};

/// How odeint() solves. Each step keeps the error of an element `y` near `atol + rtol * |y|`, and
/// likewise that of each derivative.
struct OdeOptions {
  double rtol = 1e-8;  ///< The relative tolerance, at least 0.
  double atol = 1e-8;  ///< The absolute tolerance, above 0.
  bool stiff = false;  ///< Whether to use CVODES' implicit BDF method, or else Dormand-Prince 5(4).
  std::int64_t max_steps = 100'000;  ///< The most steps, besides one for each of the times.
  OdeSensitivity sensitivity = OdeSensitivity::automatic;  ///< How derivatives are found.
  /// The longest step. Set it to the width of a pulse that could otherwise pass unseen.
  double max_step_size = std::numeric_limits<double>::infinity();
};

}  // namespace leangrad
