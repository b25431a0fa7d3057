// The workloads that are timed beside the peers.
#include <cmath>

#include "loop_programs.hpp"
#include "measure.hpp"

namespace {

namespace dist = lg::distributions;
using lg::Tensor;

// 0, 1, ..., n - 1, for a multiple of 1000. Unlike arange it is computed on the device.
Tensor positions(std::int64_t n) {
  const Tensor thousands = 1000 * lg::arange(static_cast<double>(n) / 1000);
  return lg::reshape(lg::unsqueeze(thousands, 1) + lg::arange(1000.0), n);
}

void masked_normal(benchmark::State& state) {
  const Tensor y = 3 * lg::sin(positions(scaled(state.range(0))));
  const Tensor observed = lg::sin(0.7 * positions(y.numel())) > -0.9;
  const auto log_likelihood = [&](const Tensor& mu, const Tensor& sigma) {
    return dist::Normal(mu, sigma).mask(observed).log_prob_sum(y);
  };
  measure(state, log_likelihood, lg::scalar(0.5), lg::scalar(2.0));
}

void bernoulli_logit(benchmark::State& state) {
  const Tensor k = tabulate(scaled(state.range(0)), [](double i) { return std::sin(1.7 * i); }) > 0;
  const auto log_likelihood = [&](const Tensor& x) {
    return dist::Bernoulli::from_logits(x).log_prob_sum(k);
  };
  measure(state, log_likelihood, tabulate(k.shape(), [](double i) { return 3 * std::sin(i); }));
}

// A regression's likelihood: one parameter differs from point to point, and all have gradients.
Tensor positive_sines(std::int64_t n, double frequency) {
  return tabulate(n, [=](double i) { return 3 + 2.5 * std::sin(frequency * i); });
}

void student_t(benchmark::State& state) {
  const Tensor y = positive_sines(scaled(state.range(0)), 1.7);
  const auto log_likelihood = [&](const Tensor& loc, const Tensor& df, const Tensor& scale) {
    return dist::StudentT(df, loc, scale).log_prob_sum(y);
  };
  measure(state, log_likelihood, positive_sines(y.numel(), 1), lg::scalar(4.0), lg::scalar(2.0));
}

void gamma_rates(benchmark::State& state) {
  const Tensor y = positive_sines(scaled(state.range(0)), 1.7);
  const auto log_likelihood = [&](const Tensor& rate, const Tensor& concentration) {
    return dist::Gamma(concentration, rate).log_prob_sum(y);
  };
  measure(state, log_likelihood, positive_sines(y.numel(), 1), lg::scalar(4.0));
}

void poisson(benchmark::State& state) {
  const Tensor k = lg::floor(2 * positive_sines(scaled(state.range(0)), 1.7) - 1);
  const auto log_likelihood = [&](const Tensor& rate) {
    return dist::Poisson(rate).log_prob_sum(k);
  };
  measure(state, log_likelihood, positive_sines(k.numel(), 1));
}

void small_ops(benchmark::State& state) {
  const Tensor c = lg::full(8, 0.999);
  const std::int64_t steps = scaled(1000);
  const auto recurrence = [&](const Tensor& x) {
    Tensor y = x;
    for (std::int64_t step = 0; step < steps; ++step) y = y * c + x;
    return lg::sum(y);
  };
  measure(state, recurrence, tabulate(8, [](double i) { return 0.1 * (i + 1); }));
}

void row_slices(benchmark::State& state) {
  const auto sum_of_squares = [](const Tensor& x) {
    Tensor total = lg::scalar(0.0);
    for (std::int64_t r = 0; r < x.size(0); ++r) {
      const Tensor row = x[r];
      total = total + lg::sum(row * row);
    }
    return total;
  };
  measure(state, sum_of_squares,
          tabulate({scaled(1000), 500}, [](double i) { return std::sin(i); }));
}

template <class Solve>
void measure_solves(benchmark::State& state, Solve solve, std::int64_t count, std::int64_t sides,
                    std::int64_t n) {
  const Tensor b = tabulate({count, sides, n, 1}, [](double i) { return std::sin(i); });
  const Tensor weights = tabulate(b.shape(), [](double i) { return std::sin(i + 0.5); });
  measure(
      state, [&](const Tensor& a, const Tensor& y) { return lg::sum(solve(a, y) * weights); },
      matrices(count, n), b);
}

// One matrix against 1000 right-hand sides, or eight against 500 each.
template <class Solve>
void measure_broadcast(benchmark::State& state, Solve solve) {
  measure_solves(state, solve, state.range(0), scaled(state.range(0) == 1 ? 1000 : 500), 200);
}

void solve(benchmark::State& state) {
  measure_broadcast(state, [](const Tensor& a, const Tensor& b) { return lg::solve(a, b); });
}

void solve_triangular(benchmark::State& state) {
  measure_broadcast(state, [](const Tensor& a, const Tensor& b) {
    return lg::solve_triangular(a, b, {.upper = false});
  });
}

void cholesky_solve(benchmark::State& state) {
  measure_broadcast(state,
                    [](const Tensor& a, const Tensor& b) { return lg::cholesky_solve(a, b); });
}

void lu_solve(benchmark::State& state) {
  const Tensor rows = lg::expand(lg::arange(200, {.dtype = lg::i64}), {state.range(0), 1, 200});
  measure_broadcast(state, [&](const Tensor& a, const Tensor& b) {
    return lg::lu_solve({a, rows}, b);
  });
}

void tiny_cholesky_solves(benchmark::State& state) {
  measure_solves(
      state, [](const Tensor& a, const Tensor& b) { return lg::cholesky_solve(a, b); },
      scaled(10'000), 1, 8);
}

// The mean cross-entropy of a batch, with the gradients of both layers.
void perceptron(benchmark::State& state) {
  const std::int64_t batch = scaled(256);
  const Tensor images = sines({batch, 784}, 0.37, 1).to(lg::f32);
  const Tensor labels = tabulate(batch, [](double i) { return std::fmod(i, 10); }).to(lg::i64);
  const auto loss = [&](const Tensor& w1, const Tensor& b1, const Tensor& w2, const Tensor& b2) {
    const Tensor logits = lg::matmul(lg::relu(lg::matmul(images, w1) + b1), w2) + b2;
    return -dist::Categorical::from_logits(logits).log_prob_sum(labels) / batch;
  };
  const auto weights = [](const lg::Shape& shape) { return sines(shape, 1.3, 0.05).to(lg::f32); };
  measure(state, loss, weights({784, 256}), weights(256), weights({256, 10}), weights(10));
}

// As in ADBench, each component has a lower triangle that whitens it.
void gaussian_mixture(benchmark::State& state) {
  const Tensor points = sines({scaled(1000), 64}, 0.37, 1);
  const auto log_likelihood = [&](const Tensor& logits, const Tensor& means, const Tensor& roots) {
    return loop_programs::covariances({logits, means, roots}, {points});
  };
  measure(state, log_likelihood, sines(100, 1, 1), sines({100, 64}, 1.3, 0.5),
          lg::squeeze(matrices(100, 64), 1) / 4);
}

BENCHMARK(masked_normal)->Arg(10'000)->Arg(1'000'000)->Arg(10'000'000)->Arg(100'000'000);
BENCHMARK(bernoulli_logit)->Arg(10'000)->Arg(1'000'000)->Arg(10'000'000);
BENCHMARK(student_t)->Arg(1'000'000);
BENCHMARK(gamma_rates)->Arg(1'000'000);
BENCHMARK(poisson)->Arg(1'000'000);
BENCHMARK(small_ops);
BENCHMARK(row_slices);
BENCHMARK(solve)->Arg(1)->Arg(8);
BENCHMARK(solve_triangular)->Arg(1)->Arg(8);
BENCHMARK(cholesky_solve)->Arg(1)->Arg(8);
BENCHMARK(lu_solve)->Arg(1)->Arg(8);
BENCHMARK(tiny_cholesky_solves);
BENCHMARK(perceptron);
BENCHMARK(gaussian_mixture);

}  // namespace
