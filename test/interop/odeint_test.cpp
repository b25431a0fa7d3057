#include <array>

#include <boost/numeric/odeint/stepper/runge_kutta4.hpp>

#include "scalar/generic.hpp"

namespace {

// Where a mass on a spring is at time 1, if it starts at rest at p[0] and its frequency is p[1].
template <class T>
T position(const std::vector<T>& p) {
  using State = std::array<T, 2>;
  const auto spring = [&](const State& y, State& rate, double /*time*/) {
    rate = {y[1], -p[1] * p[1] * y[0]};
  };
  boost::numeric::odeint::runge_kutta4<State> stepper;
  State y = {p[0], 0};
  for (int step = 0; step < 500; ++step) stepper.do_step(spring, y, step / 500.0, 1 / 500.0);
  return y[0];
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(interop_odeint, Fixture)

// The solution is p[0] cos(p[1]), and the stepper's own error is near 10^-11.
BOOST_AUTO_TEST_CASE(runge_kutta_differentiates_unchanged) {
  const Generic f = GENERIC(position(x));
  const double cosine = std::cos(2.0);
  const double sine = std::sin(2.0);
  CHECK_VALUES(lg::tensor(lg::gradient(f, Numbers{3, 2})), {cosine, -3 * sine}, 1e-10);
  CHECK_VALUES(matrix_of(lg::hessian(f, Numbers{3, 2})), {0, -sine, -sine, -3 * cosine}, 1e-10);
}

BOOST_AUTO_TEST_CASE(the_namespace_and_the_function_can_share_their_name) {
  using namespace boost::numeric;
  using namespace leangrad;
  const auto decay = [](double /*time*/, const auto& y) { return -y[0]; };
  Numbers y = lg::odeint(decay, 1, {0, 1})[1];
  odeint::runge_kutta4<Numbers> stepper;
  const auto system = [&](const Numbers& at, Numbers& rate, double time) {
    rate[0] = decay(time, at);
  };
  stepper.do_step(system, y, 1.0, 0.01);
  CHECK_VALUES(tensor(y), {std::exp(-1.01)}, 1e-7);
}

BOOST_AUTO_TEST_SUITE_END()
