#include "ode/sensitivities.hpp"

#include <cstring>

#include "core/fail.hpp"
#include "leangrad/scalar/derivatives.hpp"
#include "ode/switches.hpp"

namespace leangrad::detail {
namespace ode {
namespace {

/// First derivatives, from one call of the right-hand side for each `lanes` directions. After the
/// state come the tangents of each of those passes, as [states, lanes].
class TangentSystem final : public SensitivitySystem<double> {
  using Rule = ChainRule<OdeTangents>;

 public:
  TangentSystem(const OdeProblem& problem, Equation& equation, std::span<const double> x,
                const OdeDirections& directions)
      : SensitivitySystem(equation), p_(divide_up<std::size_t>(directions.size(), lanes)) {
    const std::size_t n = leading = problem.states;
    columns = directions.size();
    start.resize(n + p_.size() * n * lanes);
    atol.assign(start.size(), problem.options.atol);
    std::copy_n(x.begin(), n, start.begin());
    if (columns > 0) y_.assign(n, equation.variable(0));
    for (auto& p : p_) p.assign(x.data() + n, x.data() + problem.first_time());
    for (std::size_t k = 0; k < columns; ++k) {
      for (std::size_t i = 0; i < n; ++i) start[place(k, i)] = directions[k][i];
      for (std::size_t j = 0; j < problem.parameters; ++j) {
        if (directions[k][n + j] == 0) continue;
        OdeTangents& parameter = p_[k / lanes][j];
        if (parameter.is_constant()) parameter = equation.variable(x[n + j]);
        Rule::tangent(parameter, k % lanes) = directions[k][n + j];
      }
    }
  }

  void rate(double t, const double* z, double* dz) override {
    if (p_.empty()) return equation_.rate(t, z, dz);
    const std::size_t n = leading;
    for (std::size_t pass = 0; pass < p_.size(); ++pass) {
      const std::size_t first = n + pass * n * lanes;
      for (std::size_t i = 0; i < n; ++i) {
        Rule::inner(y_[i]) = z[i];
        std::memcpy(&Rule::tangent(y_[i]), z + first + i * lanes, lanes * sizeof(double));
      }
      const std::span<const OdeTangents> rates = equation_.rate(t, y_, p_[pass]);
      for (std::size_t i = 0; i < n; ++i) {
        dz[i] = rates[i].value();
        std::memcpy(dz + first + i * lanes, &Rule::tangent(rates[i]), lanes * sizeof(double));
      }
    }
  }

  std::size_t place(std::size_t column, std::size_t i) const override {
    return leading + (column / lanes * leading + i) * lanes + column % lanes;
  }
  double slope(const double* z, std::size_t direction, std::size_t i) const override {
    return z[place(direction, i)];
  }

 private:
  std::vector<OdeTangents> y_;
  std::vector<std::vector<OdeTangents>> p_;  // For each pass.
};

/// Second derivatives, from one call on Dual and a forward sweep for each direction. The state and
/// each direction's sensitivities are a set of Jets.
class JetSystem final : public SensitivitySystem<Jet> {
 public:
  JetSystem(const OdeProblem& problem, Equation& equation, std::span<const Jet> x,
            const OdeDirections& directions)
      : SensitivitySystem(equation),
        rhs_(*problem.rhs),
        x_(x.first(problem.first_time())),
        directions_(directions),
        y_(problem.states),
        p_(problem.parameters),
        rates_(problem.states),
        seed_(x_.size()) {
    const std::size_t n = leading = problem.states;
    columns = 1 + 2 * directions.size();
    start.resize(n * (1 + columns));
    atol.assign(start.size(), problem.options.atol);
    for (std::size_t i = 0; i < n; ++i) store(start.data(), n, i, x[i]);
    for (std::size_t k = 0; k < directions.size(); ++k)
      std::copy_n(directions[k].data(), n, start.data() + first_of(k));
  }

  void rate(double t, const double* z, double* dz) override {
    const std::size_t n = leading;
    Stream stream(name, std::type_identity<Jet>());
    auto input = [&, node = stream.add_inputs(x_.size())](const Jet& number) mutable {
      return directions_.empty() ? ChainRule<Dual>::constant(number)
                                 : ChainRule<Dual>::at_node(number, take_node(node));
    };
    for (std::size_t i = 0; i < n; ++i) y_[i] = input(load<Jet>(z, n, i));
    for (std::size_t j = 0; j < p_.size(); ++j) p_[j] = input(x_[n + j]);
    rhs_.call(t, y_, p_, rates_);
    close<Dual>(stream, rates_);
    for (std::size_t i = 0; i < n; ++i) store(dz, n, i, inner(rates_[i]));

    const LinearMap<Jet> map(stream, x_.size(), rates_);
    for (std::size_t k = 0; k < directions_.size(); ++k) {
      for (std::size_t j = 0; j < seed_.size(); ++j)
        seed_[j] = j < n ? slope(z, k, j) : Jet(directions_[k][j]);
      map.push(seed_, [&](std::size_t i, const Jet& rate) { store(dz + first_of(k), n, i, rate); });
    }
  }

  Jet slope(const double* z, std::size_t direction, std::size_t i) const override {
    return load<Jet>(z + first_of(direction), leading, i);
  }

 private:
  std::size_t first_of(std::size_t direction) const { return 2 * leading * (1 + direction); }

  RightHandSide& rhs_;
  std::span<const Jet> x_;
  const OdeDirections& directions_;
  std::vector<Dual> y_, p_, rates_;
  std::vector<Jet> seed_;
};

/// Turns a change of the first time into one of the start, by dy0 - f dt0, and then scales the
/// changes of the start and the parameters to a size near 1. Gives what it has divided by.
double normalise(const OdeProblem& problem, Equation& equation, std::span<const double> x,
                 std::vector<double>& direction) {
  const std::size_t first_time = problem.first_time();
  if (direction[first_time] != 0) {
    const std::vector<double> rate = equation.rate(x[first_time], x.data());
    for (std::size_t i = 0; i < rate.size(); ++i) direction[i] -= rate[i] * direction[first_time];
  }
  double largest = 0;
  for (std::size_t j = 0; j < first_time; ++j)
    largest = std::max(largest, std::abs(direction[j]) / scale_of(x[j]));
  const double unit = unit_for(largest);
  for (std::size_t j = 0; j < first_time; ++j) direction[j] /= unit;
  return unit;
}

}  // namespace

template <class S>
std::unique_ptr<SensitivitySystem<S>> sensitivity_system(const OdeProblem& problem,
                                                         Equation& equation, std::span<const S> x,
                                                         const OdeDirections& directions) {
  using Kind = std::conditional_t<Active<S>, JetSystem, TangentSystem>;
  auto system = std::make_unique<Kind>(problem, equation, x, directions);
  // BDF would damp a seed that is below atol, where it should grow. Rounding must still pass.
  for (std::size_t i = 0; problem.options.stiff && i < problem.states; ++i) {
    double& atol = system->atol[i];
    if (value_of(x[i]) != 0) atol = std::clamp(1e-4 * std::abs(value_of(x[i])), 1e-8 * atol, atol);
  }
  return system;
}

template <class S>
void solve_forward(const OdeProblem& problem, std::span<const S> x, OdeDirections directions,
                   std::span<S> y, std::span<S> slopes) try {
  const std::vector<double> values = values_of(x);
  require_solvable(problem, values);
  const std::size_t n = problem.states;
  const std::size_t count = directions.size();
  if (n == 0) return;

  Equation equation(problem, values);
  std::vector<double> units(count);
  for (std::size_t k = 0; k < count; ++k) {
    for (std::size_t i = 0; i < n; ++i) slopes[i * count + k] = directions[k][i];
    units[k] = normalise(problem, equation, values, directions[k]);
  }
  std::copy_n(x.begin(), n, y.begin());
  const double tangent_unit = unit_for(largest_tangent(problem, x));
  const auto restored = [=](const S& number, double unit) {
    return with_tangent<S>(value_of(number) * unit, tangent_of(number) * unit * tangent_unit);
  };

  const std::vector<S> scaled = with_tangents_in(tangent_unit, x);
  const auto system = sensitivity_system<S>(problem, equation, scaled, directions);
  const auto integrator =
      integrator_for(*system, problem.options, std::span(values).subspan(problem.first_time()));
  std::vector<bool> vary(x.size());
  for (std::size_t j = 0; j < x.size(); ++j) {
    vary[j] = tangent_of(x[j]) != 0 || std::ranges::any_of(directions, [j](const auto& direction) {
                return direction[j] != 0;
              });
  }
  SwitchWatch switches(problem, equation, values, std::move(vary), Active<S>);
  integrator->restart(values[problem.first_time()], system->start);
  for (std::size_t row = 1; row < problem.times; ++row) {
    const std::size_t time = problem.first_time() + row;
    integrator->advance(values[time],
                        [&] { switches.after_step(integrator->time(), integrator->state()); });
    const double* const z = integrator->state().data();
    for (std::size_t i = 0; i < n; ++i) y[row * n + i] = restored(load<S>(z, n, i), 1);
    std::vector<double> rate;
    for (std::size_t k = 0; k < count; ++k) {
      const double delay = directions[k][time];
      if (delay != 0 && rate.empty()) rate = equation.rate(values[time], z);
      for (std::size_t i = 0; i < n; ++i) {
        S& slope = slopes[(row * n + i) * count + k] = restored(system->slope(z, k, i), units[k]);
        if (delay != 0) slope += rate[i] * delay;
      }
    }
  }
} catch (const std::bad_alloc&) {
  throw_out_of_memory(name);
}

template std::unique_ptr<SensitivitySystem<double>> sensitivity_system(const OdeProblem&, Equation&,
                                                                       std::span<const double>,
                                                                       const OdeDirections&);
template std::unique_ptr<SensitivitySystem<Jet>> sensitivity_system(const OdeProblem&, Equation&,
                                                                    std::span<const Jet>,
                                                                    const OdeDirections&);
template void solve_forward(const OdeProblem&, std::span<const double>, OdeDirections,
                            std::span<double>, std::span<double>);
template void solve_forward(const OdeProblem&, std::span<const Jet>, OdeDirections, std::span<Jet>,
                            std::span<Jet>);

std::vector<double> direction_of(const OdeProblem& problem, std::span<const std::size_t> varying,
                                 std::span<const double> rates) {
  std::vector<double> direction(problem.inputs());
  for (std::size_t k = 0; k < varying.size(); ++k) direction[varying[k]] = rates[k];
  return direction;
}

OdeDirections unit_directions(const OdeProblem& problem, std::span<const std::size_t> varying) {
  OdeDirections directions;
  directions.reserve(varying.size());
  for (const std::size_t j : varying) directions.emplace_back(problem.inputs())[j] = 1;
  return directions;
}

std::vector<Jet> along(std::span<const double> x, std::span<const double> direction) {
  std::vector<Jet> jets(x.size());
  std::ranges::transform(x, direction, jets.begin(), with_tangent<Jet>);
  return jets;
}

}  // namespace ode

OdeExpansion first_order_solution(const OdeProblem& problem, const std::vector<double>& x,
                                  const OdeDirections& directions) {
  OdeExpansion found;
  found.values.resize(problem.outputs());
  found.slopes.resize(problem.outputs() * directions.size());
  ode::solve_forward<double>(problem, x, directions, found.values, found.slopes);
  return found;
}

OdeExpansion second_order_solution(const OdeProblem& problem, const std::vector<double>& x,
                                   std::span<const std::size_t> varying) {
  ode::require_constant_times(problem, varying);
  const OdeDirections directions = ode::unit_directions(problem, varying);
  const std::size_t k = directions.size();
  OdeExpansion found;
  found.curvatures.resize(problem.outputs() * k * k);
  std::vector<ode::Jet> y(problem.outputs());
  std::vector<ode::Jet> slopes(y.size() * k);
  for (std::size_t j = 0; j < k; ++j) {
    ode::solve_forward<ode::Jet>(problem, ode::along(x, directions[j]), directions, y, slopes);
    for (std::size_t i = 0; i < slopes.size(); ++i)
      found.curvatures[i * k + j] = ode::tangent_of(slopes[i]);
  }
  found.values = values_of(y);
  found.slopes = values_of(slopes);
  return found;
}

void throw_third_ode_derivative() {
  fail<TapeError>(ode::name, "it has first and second derivatives, but not a third");
}

}  // namespace leangrad::detail
