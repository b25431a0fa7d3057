// Adaptive steps through a system of plain numbers. The equations of derivatives are such systems
// too, so their error is controlled as that of the state is.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "leangrad/ode/ode_options.hpp"

namespace leangrad::detail::ode {

inline constexpr const char* name = "odeint";

/// dz/dt = rate(t, z).
///
/// An implicit method needs its structure. The `leading` elements depend only on each other. Each
/// of `columns` more sets of that size has the same Jacobian for itself as they have. The last
/// `quadratures` elements depend only on the leading ones.
class System {
 public:
  virtual ~System() = default;

  virtual void rate(double t, const double* z, double* dz) = 0;
  /// It reads and writes only the leading elements, as does the next.
  virtual void leading_rate(double t, const double* z, double* dz) = 0;
  /// Fills a column-major matrix of zeros. Newton's method needs it only roughly.
  virtual void leading_jacobian(double t, const double* z, double* matrix) = 0;
  /// Where an element of a column is in `z`.
  virtual std::size_t place(std::size_t column, std::size_t i) const {
    return (1 + column) * leading + i;
  }

  std::size_t leading = 0, columns = 0, quadratures = 0;
  std::vector<double> atol;  // For each element.
};

/// A method counts time from its last restart, so that it can resolve a fast transient there
/// however late that is.
class Integrator {
 public:
  Integrator(System& system, const OdeOptions& options) : system_(system), options_(options) {}
  virtual ~Integrator() = default;
  Integrator(const Integrator&) = delete;
  Integrator& operator=(const Integrator&) = delete;

  void restart(double t, std::span<const double> z);

  /// Steps to `stop` exactly, and calls `after_step()` after each. Throws DomainError if it cannot.
  template <class AfterStep>
  void advance(double stop, AfterStep after_step) {
    while (time_ != stop) {
      step_towards(stop);
      after_step();
    }
  }
  void advance(double stop) {
    advance(stop, [] {});
  }

  /// Bounds the size of the next steps, as the options do too.
  void limit_steps(double size) { longest_step_ = size; }

  double time() const { return time_; }
  const std::vector<double>& state() const { return z_; }
  /// The state at a fraction of the last step, which is a polynomial of degree 5 at most.
  virtual void interpolate(double fraction, std::span<double> z) = 0;

 protected:
  /// Forgets the steps so far.
  virtual void start() = 0;
  /// Moves `elapsed_` and `z_` on by one step, which does not pass `stop`.
  virtual void step(double stop) = 0;

  /// The system's time. It stays just short of the stop, at which the rate may jump or be
  /// undefined.
  double time_at(double elapsed) const {
    const double t = origin_ + elapsed;
    return (stop_ > origin_ ? t < stop_ : t > stop_) ? t : std::nextafter(stop_, origin_);
  }
  [[noreturn]] void throw_not_finite() const;
  [[noreturn]] void throw_step_underflow() const;

  System& system_;
  const OdeOptions& options_;
  std::vector<double> z_;
  double elapsed_ = 0;

 private:
  void step_towards(double stop);

  double origin_ = 0, time_ = 0, stop_ = 0;
  double longest_step_ = HUGE_VAL;
  std::int64_t steps_ = 0;  // Since the restart, but for those that reached a stop.
};

bool are_finite(std::span<const double> numbers);

/// Dormand and Prince's explicit method of order 5, from Boost.Odeint.
std::unique_ptr<Integrator> dormand_prince(System& system, const OdeOptions& options,
                                           double duration);

/// Backward differentiation formulas, from CVODES. Throws TypeError in a build without that.
std::unique_ptr<Integrator> cvodes(System& system, const OdeOptions& options);
bool has_cvodes();

/// The method of the options, for a solve through these times.
inline std::unique_ptr<Integrator> integrator_for(System& system, const OdeOptions& options,
                                                  std::span<const double> times) {
  return options.stiff ? cvodes(system, options)
                       : dormand_prince(system, options, times.back() - times.front());
}

}  // namespace leangrad::detail::ode
