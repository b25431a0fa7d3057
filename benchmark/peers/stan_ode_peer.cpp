// Stan Math's ode_rk45 on the workloads of ode_benchmark.cpp. Usage: stan_ode_peer WORKLOAD...
#include <stan/math/rev.hpp>

#include "harness.h"
#include "lotka_volterra.h"

namespace {

namespace sm = stan::math;
using namespace lotka_volterra;
using sm::var;
using Vars = std::vector<var>;

constexpr long kMaxSteps = 100'000;

// Stan's times leave out the start.
template <class Rhs, class Start>
auto solve(const Rhs& rhs, const Start& y0, const Vector& times, const Vars& p, double tolerance) {
  auto path = sm::ode_rk45_tol(rhs, y0, times[0], Vector(times.begin() + 1, times.end()), tolerance,
                               tolerance, kMaxSteps, nullptr, p);
  path.insert(path.begin(), y0.template cast<var>());
  return path;
}

template <class F>
void measure(const std::string& workload, const Vector& point, const F& f) {
  double value = 0;
  double gradient_sum = 0;
  const double seconds = harness::seconds_per_call([&] {
    const sm::nested_rev_autodiff scope;
    const Vars x(point.begin(), point.end());
    var y = f(x);
    y.grad();
    value = y.val();
    gradient_sum = 0;
    for (const var& each : x) gradient_sum += each.adj();
  });
  harness::report(workload, "Stan", "ode_rk45", seconds, value, gradient_sum);
}

void posterior_gradient(const std::string& workload, int times, double tolerance) {
  const Posterior posterior(times);
  const auto rhs = [](double /*t*/, const auto& y, std::ostream* /*messages*/, const auto& p) {
    Eigen::VectorX<stan::return_type_t<decltype(y), decltype(p)>> dy(2);
    dy << prey_rate(y, p), predator_rate(y, p);
    return dy;
  };
  measure(workload, start(), [&](const Vars& x) {
    return posterior.log_density(x, [&](const Vars& y0, const Vars& p) {
      return solve(rhs, sm::to_vector(y0), posterior.times, p, tolerance);
    });
  });
}

void by_times(const std::string& workload, int times) { posterior_gradient(workload, times, 1e-6); }

void by_digits(const std::string& workload, int digits) {
  posterior_gradient(workload, 20, std::pow(10.0, -digits));
}

void ring(const std::string& workload, int species) {
  const Ring model(species);
  const auto rhs = [](double /*t*/, const auto& y, std::ostream* /*messages*/, const auto& p) {
    Eigen::VectorX<stan::return_type_t<decltype(y), decltype(p)>> dy(y.size());
    Ring::rates(y, p, dy);
    return dy;
  };
  measure(workload, model.growth, [&](const Vars& p) {
    return Ring::loss<var>(solve(rhs, sm::to_vector(model.y0), model.times, p, 1e-6));
  });
}

}  // namespace

int main(int argc, char** argv) {
  return harness::main(
      argc, argv,
      {{"lotka_volterra", by_times}, {"lotka_volterra_digits", by_digits}, {"ring", ring}});
}
