// The workloads that compare.py times beside the peers.
#include <cmath>

#include "measure.hpp"

namespace {

namespace dist = lg::distributions;
using lg::Tensor;

void masked_normal(benchmark::State& state) {
  const Tensor y = tabulate(state.range(0), [](double i) { return 3 * std::sin(i); });
  const Tensor observed = tabulate(y.shape(), [](double i) { return std::sin(0.7 * i); }) > -0.9;
  const auto log_likelihood = [&](const Tensor& mu, const Tensor& sigma) {
    return dist::Normal(mu, sigma).mask(observed).log_prob_sum(y);
  };
  measure(state, log_likelihood, lg::scalar(0.5), lg::scalar(2.0));
}

void bernoulli_logit(benchmark::State& state) {
  const Tensor k = tabulate(state.range(0), [](double i) { return std::sin(1.7 * i); }) > 0;
  const auto log_likelihood = [&](const Tensor& x) {
    return dist::Bernoulli::from_logits(x).log_prob_sum(k);
  };
  measure(state, log_likelihood, tabulate(k.shape(), [](double i) { return 3 * std::sin(i); }));
}

void small_ops(benchmark::State& state) {
  const Tensor c = lg::full(8, 0.999);
  const auto recurrence = [&](const Tensor& x) {
    Tensor y = x;
    for (int step = 0; step < 1000; ++step) y = y * c + x;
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
  measure(state, sum_of_squares, tabulate({1000, 500}, [](double i) { return std::sin(i); }));
}

BENCHMARK(masked_normal)->Arg(10'000)->Arg(1'000'000)->Arg(10'000'000);
BENCHMARK(bernoulli_logit)->Arg(10'000)->Arg(1'000'000)->Arg(10'000'000);
BENCHMARK(small_ops);
BENCHMARK(row_slices);

}  // namespace
