// Finds a jump of the rate whose place depends on the state or on a parameter.
//
// Moving such a jump changes the solution by its height, and no derivative of the right-hand side
// shows that. So the sensitivities would be wrong, and the solve must throw. A kink does the
// same to second derivatives, since the rate's slopes jump there.
#pragma once

#include <span>
#include <vector>

#include "ode/equation.hpp"

namespace leangrad::detail::ode {

class SwitchWatch {
 public:
  /// For the inputs `x`, of which some `vary`. It does nothing if none does.
  SwitchWatch(const OdeProblem& problem, Equation& equation, std::span<const double> x,
              std::vector<bool> vary, bool is_second_order);

  /// Throws TapeError if the step that ended here has crossed such a jump.
  void after_step(double t, std::span<const double> y);

 private:
  struct Point {
    double t;
    std::vector<double> y;
  };

  /// For second derivatives, the rates are followed by their slopes along a fixed direction.
  std::vector<double> rate(const Point& at, const std::vector<double>& p) const;
  void search(const Point& start, const Point& end) const;
  bool moves(const Point& at, const Point& start, std::size_t i, double height) const;

  const OdeProblem& problem_;
  Equation& equation_;
  std::vector<bool> vary_;
  bool is_watching_, is_second_order_;
  std::vector<double> p_;
  double duration_;
  Point last_, before_last_;
  bool has_searched_ = true;  // The last step.
  double usual_step_ = 0;
};

}  // namespace leangrad::detail::ode
