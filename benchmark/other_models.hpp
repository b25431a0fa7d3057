// Ten posteriors, written as a user of Stan or NumPyro would write them. They show whether the
// speed of the eight in examples/posteriors carries over to models of other kinds.
// peers/jax_models_peer.py holds the same models on the same numbers.
//
// The parameters `p` are unconstrained, as a sampler sees them. So a positive one is exp() of its
// entry, and that entry is added to the log-density as the logarithm of the Jacobian.
#pragma once

#include <utility>
#include <vector>

#include "loop_programs.hpp"

namespace other_models {

namespace lg = leangrad;
namespace dist = leangrad::distributions;
using lg::Tensor;
using loop_programs::all_but_first;
using loop_programs::indices;
using loop_programs::Program;
using whole_programs::counts;
using whole_programs::Inputs;
using whole_programs::noise;
using whole_programs::Size;
using whole_programs::Tensors;
using whole_programs::uniform;

inline Tensor normal_prior(const Tensor& x, double scale = 1) {
  return dist::Normal(0.0, scale).log_prob_sum(x);
}

/// A half-normal prior on `exp(log_scale)`, with the Jacobian.
inline Tensor scale_prior(const Tensor& log_scale) {
  return dist::HalfNormal(1.0).log_prob_sum(lg::exp(log_scale)) + lg::sum(log_scale);
}

// Regressions

/// The two-parameter logistic model of each person's answer to each item.
inline Inputs item_response_inputs(Size people) {
  return {
      {noise({people}, 1), noise({30}, 2), noise({30}, 3, 0.3), lg::scalar(0.2), lg::scalar(-0.1)},
      {counts({people, 30}, 4, 2)}};
}
inline Tensor item_response(const Tensors& p, const Tensors& d) {
  const Tensor &ability = p[0], &difficulty = p[1], discrimination = lg::exp(p[2]);
  const Tensor prior = normal_prior(ability) + normal_prior(p[3], 5) + scale_prior(p[4]) +
                       dist::Normal(p[3], lg::exp(p[4])).log_prob_sum(difficulty) +
                       dist::LogNormal(0.0, 0.5).log_prob_sum(discrimination) + lg::sum(p[2]);
  const Tensor logits = discrimination * (lg::unsqueeze(ability, 1) - difficulty);
  return prior + dist::Bernoulli::from_logits(logits).log_prob_sum(d[0]);
}

/// Counts with an exposure, and non-centred effects of 60 sites and 12 months.
inline Inputs poisson_glm_inputs(Size rows) {
  return {
      {lg::scalar(0.5), noise({4}, 1, 0.2), noise({60}, 2), noise({12}, 3), noise({2}, 4, 0.2) - 1},
      {noise({rows, 4}, 5), indices(rows, 6, 60), indices(rows, 7, 12), 1 + uniform({rows}, 8),
       counts({rows}, 9, 8)}};
}
inline Tensor poisson_glm(const Tensors& p, const Tensors& d) {
  const Tensor scales = lg::exp(p[4]), sites = scales[0] * p[2], months = scales[1] * p[3];
  const Tensor prior = normal_prior(p[0], 5) + normal_prior(p[1]) + normal_prior(p[2]) +
                       normal_prior(p[3]) + scale_prior(p[4]);
  const Tensor log_rate = p[0] + lg::matmul(d[0], p[1]) + lg::index_select(sites, 0, d[1]) +
                          lg::index_select(months, 0, d[2]) + lg::log(d[3]);
  return prior + dist::Poisson::from_log_rate(log_rate).log_prob_sum(d[4]);
}

/// Five classes. The cutpoints are the first, and the logarithms of the gaps.
inline Inputs ordered_logistic_inputs(Size rows) {
  return {{noise({6}, 1, 0.4), noise({1}, 2, 0.1) - 1.5, noise({3}, 3, 0.2)},
          {noise({rows, 6}, 4), indices(rows, 5, 5)}};
}
inline Tensor ordered_logistic(const Tensors& p, const Tensors& d) {
  const Tensor cutpoints = lg::cumsum(lg::cat({p[1], lg::exp(p[2])}), 0);
  const Tensor prior = normal_prior(p[0], 2.5) + normal_prior(cutpoints, 5) + lg::sum(p[2]);
  return prior + dist::OrderedLogistic(lg::matmul(d[0], p[0]), cutpoints).log_prob_sum(d[1]);
}

/// Student's t errors, with a scale for each of 20 groups.
inline Inputs robust_regression_inputs(Size rows) {
  return {
      {lg::scalar(0.2), noise({5}, 1, 0.5), noise({20}, 2, 0.3), lg::scalar(-0.7), lg::scalar(1.5)},
      {noise({rows, 5}, 3), indices(rows, 4, 20), noise({rows}, 5, 2)}};
}
inline Tensor robust_regression(const Tensors& p, const Tensors& d) {
  const Tensor scales = lg::exp(p[2]), df = lg::exp(p[4]);
  const Tensor prior = normal_prior(p[0], 5) + normal_prior(p[1], 2.5) + scale_prior(p[3]) +
                       dist::Normal(0.0, lg::exp(p[3])).log_prob_sum(p[2]) +
                       dist::Gamma(2.0, 0.1).log_prob_sum(df) + p[4];
  const Tensor mean = p[0] + lg::matmul(d[0], p[1]);
  return prior + dist::StudentT(df, mean, lg::index_select(scales, 0, d[1])).log_prob_sum(d[2]);
}

// Time series

/// Of order 5.
inline Inputs autoregression_inputs(Size steps) {
  return {{lg::scalar(0.1), noise({5}, 1, 0.2), lg::scalar(0.1)}, {noise({steps}, 2)}};
}
inline Tensor autoregression(const Tensors& p, const Tensors& d) {
  const Size order = p[1].size(0), steps = d[0].size(0);
  Tensor mean = p[0];
  for (Size lag = 1; lag <= order; ++lag)
    mean = mean + p[1][lag - 1] * lg::slice(d[0], 0, order - lag, steps - lag);
  const Tensor prior = normal_prior(p[0], 10) + normal_prior(p[1]) + scale_prior(p[2]);
  return prior + dist::Normal(mean, lg::exp(p[2])).log_prob_sum(lg::slice(d[0], 0, order, steps));
}

/// The log-variance of the returns follows a non-centred AR(1) process.
inline Inputs stochastic_volatility_inputs(Size steps) {
  return {{lg::scalar(-0.5), lg::scalar(1.5), lg::scalar(-1.2), noise({steps}, 1)},
          {noise({steps}, 2)}};
}
inline Tensor stochastic_volatility(const Tensors& p, const Tensors& d) {
  const Tensor persistence = lg::tanh(p[1]), shocks = lg::exp(p[2]) * p[3];
  const Tensor slack = 1 - lg::square(persistence);
  const auto step = [](const Tensor& level, const Tensor& shock, const Tensor& phi) {
    const Tensor next = phi * level + shock;
    return std::pair(next, next);
  };
  const Tensor first = shocks[0] / lg::sqrt(slack);
  const Tensor rest = lg::scan_over(step, first, all_but_first(shocks), {}, persistence).second;
  const Tensor log_variance = p[0] + lg::cat({lg::unsqueeze(first, 0), rest});
  const Tensor prior = dist::Cauchy(0.0, 10.0).log_prob_sum(p[0]) + lg::log(slack) +
                       scale_prior(p[2]) + normal_prior(p[3]);
  return prior + dist::Normal(0.0, lg::exp(log_variance / 2)).log_prob_sum(d[0]);
}

/// A Kalman filter for a random walk that is seen through noise.
inline Inputs local_level_inputs(Size steps) {
  return {{lg::scalar(-1.0), lg::scalar(-0.2)},
          {lg::cumsum(noise({steps}, 1, 0.3), 0) + noise({steps}, 2)}};
}
inline Tensor local_level(const Tensors& p, const Tensors& d) {
  const auto step = [](const Tensors& state, const Tensor& y, const Tensor& drift,
                       const Tensor& error) {
    const Tensor &mean = state[0], variance = state[1] + drift;
    const Tensor total = variance + error, gain = variance / total;
    return std::pair(Tensors{mean + gain * (y - mean), (1 - gain) * variance},
                     dist::Normal(mean, lg::sqrt(total)).log_prob(y));
  };
  const Tensors start{lg::zeros_like(p[0]), 10 * lg::ones_like(p[0])};
  const Tensor terms =
      lg::scan_over(step, start, d[0], {}, lg::exp(2 * p[0]), lg::exp(2 * p[1])).second;
  return scale_prior(p[0]) + scale_prior(p[1]) + lg::sum(terms);
}

/// A recurrent network with 3 inputs and 8 hidden units.
inline Inputs recurrent_network_inputs(Size steps) {
  return {{noise({3, 8}, 1, 0.5), noise({8, 8}, 2, 0.3), noise({8}, 3, 0.1), noise({8}, 4, 0.5),
           lg::scalar(-0.1)},
          {noise({steps, 3}, 5), noise({steps}, 6)}};
}
inline Tensor recurrent_network(const Tensors& p, const Tensors& d) {
  const auto step = [](const Tensor& hidden, const Tensor& drive, const Tensor& weights) {
    const Tensor next = lg::tanh(lg::matmul(weights, hidden) + drive);
    return std::pair(next, next);
  };
  const Tensor drives = lg::matmul(d[0], p[0]) + p[2];
  const Tensor states = lg::scan_over(step, lg::zeros_like(p[2]), drives, {}, p[1]).second;
  const Tensor prior = normal_prior(p[0]) + normal_prior(p[1]) + normal_prior(p[2]) +
                       normal_prior(p[3]) + scale_prior(p[4]);
  return prior + dist::Normal(lg::matmul(states, p[3]), lg::exp(p[4])).log_prob_sum(d[1]);
}

// Plain loops

/// The Cormack-Jolly-Seber model over 12 occasions, where survival depends on an animal's weight.
/// The data are whether it was caught, whether it has been so far, and that weight.
inline Inputs capture_recapture_inputs(Size animals) {
  const Tensor caught = lg::floor(uniform({12, animals}, 3) + 0.3);
  return {{1 + noise({11}, 1, 0.3), noise({11}, 2, 0.3), lg::scalar(0.3)},
          {caught, lg::cumsum(caught, 0) > 0, noise({animals}, 4)}};
}
inline Tensor capture_recapture(const Tensors& p, const Tensors& d) {
  Tensor total = normal_prior(p[0], 1.5) + normal_prior(p[1], 1.5) + normal_prior(p[2]);
  Tensor alive = lg::ones_like(d[2]);  // The probability, given the captures so far.
  for (Size t = 0; t < p[0].size(0); ++t) {
    const Tensor is_marked = d[1][t], caught = d[0][t + 1];
    const Tensor survives = alive * lg::sigmoid(p[0][t] + p[2] * d[2]);
    const Tensor seen = survives * lg::sigmoid(p[1][t]);
    total += dist::Bernoulli(seen).mask(is_marked).log_prob_sum(caught);
    alive = lg::where(is_marked & (caught == 0), (survives - seen) / (1 - seen), 1.0);
  }
  return total;
}

/// Prey and predators, with two Runge-Kutta steps between observations.
inline Inputs lotka_volterra_inputs(Size rows) {
  return {{noise({4}, 1, 0.2) - 0.3, noise({2}, 2, 0.5), noise({2}, 3, 0.1) - 0.7},
          {0.5 + uniform({rows, 2}, 4)}};
}
inline Tensor lotka_volterra(const Tensors& p, const Tensors& d) {
  const Tensor rates = lg::exp(p[0]);
  const auto slope = [&](const Tensor& z) {
    return lg::stack({(rates[0] - rates[1] * z[1]) * z[0], (rates[3] * z[0] - rates[2]) * z[1]});
  };
  const double h = 0.2;
  Tensor z = lg::exp(p[1]);
  Tensors path;
  for (Size row = 0; row < d[0].size(0); ++row) {
    for (int step = 0; step < 2; ++step) {
      const Tensor k1 = slope(z), k2 = slope(z + h / 2 * k1), k3 = slope(z + h / 2 * k2);
      z = z + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(z + h * k3));
    }
    path.push_back(z);
  }
  const Tensor prior = normal_prior(p[0]) + normal_prior(p[1]) + scale_prior(p[2]);
  return prior + dist::LogNormal(lg::log(lg::stack(path)), lg::exp(p[2])).log_prob_sum(d[0]);
}

inline std::vector<Program> programs() {
  return {
      {"item_response", item_response, item_response_inputs, 300},
      {"poisson_glm", poisson_glm, poisson_glm_inputs, 4000},
      {"ordered_logistic", ordered_logistic, ordered_logistic_inputs, 1500},
      {"robust_regression", robust_regression, robust_regression_inputs, 3000},
      {"autoregression", autoregression, autoregression_inputs, 1000},
      {"stochastic_volatility", stochastic_volatility, stochastic_volatility_inputs, 2500},
      {"local_level", local_level, local_level_inputs, 500},
      {"recurrent_network", recurrent_network, recurrent_network_inputs, 200},
      {"capture_recapture", capture_recapture, capture_recapture_inputs, 300},
      {"lotka_volterra", lotka_volterra, lotka_volterra_inputs, 50},
  };
}

}  // namespace other_models
