// The user's equation at fixed parameters, and what both ways to differentiate it share.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "leangrad/ode/right_hand_side.hpp"
#include "leangrad/scalar/stream.hpp"
#include "ode/integrator.hpp"

namespace leangrad::detail::ode {

/// A number with its rate of change along one direction, for second derivatives.
using Jet = detail::Jet<double>;

inline constexpr std::size_t lanes = ChainRule<OdeTangents>::width;

/// A system holds `n` numbers of type `S` as their values, and then any tangents.
template <class S>
inline constexpr std::size_t parts = Active<S> ? 2 : 1;

inline double tangent_of(double /*x*/) { return 0; }
inline double tangent_of(const Jet& x) { return ChainRule<Jet>::tangent(x); }

template <class S>
S with_tangent(double value, [[maybe_unused]] double tangent) {
  S x = value;
  if constexpr (Active<S>) ChainRule<S>::tangent(x) = tangent;
  return x;
}

template <class S>
S load(const double* z, std::size_t n, std::size_t i) {
  return with_tangent<S>(z[i], Active<S> ? z[n + i] : 0);
}

template <class S>
void store(double* z, std::size_t n, std::size_t i, const S& x) {
  z[i] = value_of(x);
  if constexpr (Active<S>) z[n + i] = tangent_of(x);
}

/// A derivative's tolerance is that of the state for a change of this size in the input, or it
/// would not bind for a large one.
inline double scale_of(double input) { return std::max(1.0, std::abs(input)); }

/// A power of two near a size, to divide by without rounding. It is 1 for zero.
double unit_for(double size);

/// The largest tangent of the start and the parameters, each in its scale.
template <class S>
double largest_tangent(const OdeProblem& problem, std::span<const S> x) {
  double largest = 0;
  for (const S& input : x.first(problem.first_time()))
    largest = std::max(largest, std::abs(tangent_of(input)) / scale_of(value_of(input)));
  return largest;
}

/// The inputs with their tangents divided by `unit`.
template <class S>
std::vector<S> with_tangents_in(double unit, std::span<const S> x) {
  std::vector<S> scaled;
  scaled.reserve(x.size());
  for (const S& input : x)
    scaled.push_back(with_tangent<S>(value_of(input), tangent_of(input) / unit));
  return scaled;
}

/// Throws ShapeError or DomainError unless the options and the inputs are in range.
void require_solvable(const OdeProblem& problem, std::span<const double> x);

/// Throws TapeError if a time is among these inputs, which are in order.
void require_constant_times(const OdeProblem& problem, std::span<const std::size_t> varying);

/// While it lives, a Real that the right-hand side has captured throws when it is used.
class Equation {
 public:
  Equation(const OdeProblem& problem, std::span<const double> x);

  void rate(double t, const double* y, double* dy);
  std::vector<double> rate(double t, const double* y);

  /// Adds `factor` times the derivative of rate `i` for state `j`, if that is finite, to
  /// `matrix[i * row_stride + j * column_stride]`.
  void add_jacobian(double t, const double* y, double factor, double* matrix,
                    std::size_t row_stride, std::size_t column_stride);

  /// A number that varies, whose tangents start as zero.
  OdeTangents variable(double value) const {
    OdeTangents x = value;
    ChainRule<OdeTangents>::passes(x) = pass_;
    return x;
  }
  /// The rates, for numbers that are constant or were made by variable().
  std::span<const OdeTangents> rate(double t, const std::vector<OdeTangents>& y,
                                    const std::vector<OdeTangents>& p);

 private:
  RightHandSide& rhs_;
  Stream apart_{name, std::type_identity<double>()};
  Passes pass_ = draw_pass();
  std::vector<double> y_, p_;
  std::vector<OdeTangents> rates_;
};

/// A *witness* shows whether the right-hand side is still what it was. It is the last state, and
/// then a hash of the rates and their derivatives at that and at the start.
inline std::size_t witness_size(const OdeProblem& problem) { return problem.states + 1; }
void write_witness(const OdeProblem& problem, std::span<const double> x,
                   std::span<const double> last_state, std::span<double> witness);
/// Throws TapeError unless it is.
void require_unchanged(const OdeProblem& problem, std::span<const double> x,
                       std::span<const double> witness);

}  // namespace leangrad::detail::ode
