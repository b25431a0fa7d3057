// What each operation keeps for the backward pass, beside its limit, and under peak/ the most that
// larger problems take above their inputs.
#include <functional>
#include <string>

#include "measure.hpp"
#include "memory_cases.hpp"

namespace {

namespace dist = lg::distributions;
using benchmark::State;
using lg::Tensor;
using Binary = std::function<Tensor(const Tensor&, const Tensor&)>;

void add(const std::string& name, const std::function<void(State&)>& body) {
  benchmark::RegisterBenchmark(name.c_str(), body);
}

template <class F, class... Variables>
void count_saved(State& state, const F& f, const Variables&... variables) {
  lg::set_num_threads(benchmark_threads());
  lg::testing::benchmark_gradient(state, f, variables...);
}

// Libraries differ in the gradient of a factor's other triangle, so only that of `y` is reported.
void count_gradient_peak(State& state, const Binary& f, const Tensor& x, const Tensor& y) {
  const auto value_and_grad =
      lg::value_and_grad([&](const Tensor& a, const Tensor& b) { return lg::sum(f(a, b)); });
  count_peak(state, [&] { return value_and_grad(x, y); });
  const lg::ValueAndGrad answer = value_and_grad(x, y);
  report_answer(state, {answer.value, {answer.grads[1]}});
}

void add_solves(const std::string& name, const Binary& solve) {
  const auto matrix = [] { return lg::reshape(matrices(1, 200), {200, 200}); };
  const auto sides = [](std::int64_t rows, std::int64_t columns) {
    return 1 + sines({rows, columns, 200, 1}, 1, 1);
  };
  add(name, [=](State& state) { count_saved(state, solve, matrix(), sides(50, 20)); });
  add(name + "_by_constant", [=](State& state) {
    count_saved(
        state, [&, a = matrix()](const Tensor& b) { return solve(a, b); }, sides(50, 20));
  });
  add("peak/" + name + "/1",
      [=](State& state) { count_gradient_peak(state, solve, matrix(), sides(50, 20)); });
  add("peak/" + name + "/8",
      [=](State& state) { count_gradient_peak(state, solve, matrices(8, 200), sides(8, 500)); });
}

Tensor solve_without_swaps(const Tensor& a, const Tensor& b) {
  const Tensor rows = lg::arange(200, {.dtype = lg::i64});
  return lg::lu_solve({a, a.dim() == 2 ? rows : lg::expand(rows, {a.size(0), 1, 200})}, b);
}

void masked_normal(State& state) {
  const Tensor y = sines(10'000'000, 1, 3);
  const Tensor observed = sines(y.shape(), 0.7, 1) > -0.9;
  const auto log_likelihood = [&](const Tensor& mu, const Tensor& sigma) {
    return dist::Normal(mu, sigma).mask(observed).log_prob_sum(y);
  };
  count_gradient_peak(state, log_likelihood, lg::scalar(0.5), lg::scalar(2.0));
}

void categorical_draws(State& state) {
  constexpr std::int64_t n = 65'536;
  const Tensor probabilities = tabulate({2, n}, [](double /*i*/) { return 1.0 / n; });
  lg::Generator generator(1);
  count_peak(state, [&] { return dist::Categorical(probabilities).sample(generator, n); });
}

void multivariate_normal(State& state) {
  const Tensor points = sines({1000, 500}, 0.37, 1);
  const auto log_likelihood = [&](const Tensor& factor, const Tensor& loc) {
    return dist::MultivariateNormal::from_scale_tril(loc, factor).log_prob_sum(points);
  };
  const Tensor factor = lg::tril(lg::reshape(matrices(1, 500), {500, 500}));
  count_gradient_peak(state, log_likelihood, factor, 1 + sines(500, 1.3, 0.5));
}

}  // namespace

int main(int argc, char** argv) {
  lg::Generator generator(1);
  const Tensor x = lg::randn(generator, {1000, 500});
  const Tensor y = lg::randn(generator, {1000, 500});
  for (const MemoryCase& each : memory_cases()) {
    add(each.name, [&, each](State& state) {
      count_saved(state, each.run, x, y);
      state.counters["limit_bytes"] = static_cast<double>(each.most_saved_bytes);
    });
  }
  add_solves("solve", [](const Tensor& a, const Tensor& b) { return lg::solve(a, b); });
  add_solves("solve_triangular", [](const Tensor& a, const Tensor& b) {
    return lg::solve_triangular(a, b, {.upper = false});
  });
  add_solves("cholesky_solve",
             [](const Tensor& a, const Tensor& b) { return lg::cholesky_solve(a, b); });
  add_solves("lu_solve", solve_without_swaps);
  add("peak/masked_normal", masked_normal);
  add("peak/categorical_draws", categorical_draws);
  add("peak/multivariate_normal", multivariate_normal);
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::RunSpecifiedBenchmarks();
}
