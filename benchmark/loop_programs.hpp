// Programs with long loops or short axes, written the natural way. peers/jax_loops_peer.py holds
// the same programs on the same numbers. Each takes its parameters `p` and its data `d`, in either
// precision.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "whole_programs.hpp"

namespace loop_programs {

namespace lg = leangrad;
namespace dist = leangrad::distributions;
using lg::Tensor;
using whole_programs::counts;
using whole_programs::Inputs;
using whole_programs::noise;
using whole_programs::Size;
using whole_programs::Tensors;
using whole_programs::uniform;

/// Positions in [0, limit).
inline Tensor indices(Size count, std::uint64_t seed, Size limit) {
  return counts({count}, seed, limit).to(lg::i64);
}

inline Tensor all_but_first(const Tensor& x) { return lg::slice(x, 0, 1, x.size(0)); }
inline Tensor all_but_last(const Tensor& x) { return lg::slice(x, 0, 0, -1); }

// A hidden Markov model

inline Inputs hmm_inputs(Size states, Size steps = 500) {
  return {{noise({states, states}, 1), noise({states}, 2), 1 + uniform({states}, 3)},
          {noise({steps}, 4, 1.5)}};
}
inline Tensor hmm_emissions(const Tensors& p, const Tensors& d) {
  return dist::Normal(p[1], p[2]).log_prob(lg::unsqueeze(d[0], 1));
}
inline Tensor hmm_step(const Tensor& forward, const Tensor& emission, const Tensor& log_moves) {
  return lg::logsumexp(lg::unsqueeze(forward, 1) + log_moves, 0) + emission;
}
inline Tensor hmm_scan(const Tensors& p, const Tensors& d) {
  const Tensor log_moves = lg::log_softmax(p[0], 1), emissions = hmm_emissions(p, d);
  const Tensor last =
      lg::scan_over(hmm_step, emissions[0], all_but_first(emissions), {}, log_moves);
  return lg::logsumexp(last, 0);
}
inline Tensor hmm_loop(const Tensors& p, const Tensors& d) {
  const Tensor log_moves = lg::log_softmax(p[0], 1), emissions = hmm_emissions(p, d);
  Tensor forward = emissions[0];
  for (Size t = 1; t < emissions.size(0); ++t) forward = hmm_step(forward, emissions[t], log_moves);
  return lg::logsumexp(forward, 0);
}

// Mixtures

inline Inputs mixture_inputs(Size components, Size rows = 1700) {
  return whole_programs::mixture_inputs(rows, components);
}

/// Latent Dirichlet allocation's likelihood. The data are each word's document, and the word.
inline Inputs topics_inputs(Size topics, Size words = 5000, Size documents = 25,
                            Size vocabulary = 200) {
  return {{noise({documents, topics}, 1), noise({topics, vocabulary}, 2)},
          {indices(words, 3, documents), indices(words, 4, vocabulary)}};
}
inline Tensor topics(const Tensors& p, const Tensors& d) {
  const Tensor theta = lg::softmax(p[0], 1), phi = lg::softmax(p[1], 1);
  const Tensor weights = lg::log(lg::index_select(theta, 0, d[0]));
  const Tensor chances = lg::transpose(lg::index_select(lg::log(phi), 1, d[1]));
  return lg::sum(lg::logsumexp(weights + chances, 1));
}

/// Each point lies by one of the means. Those are so far apart that its log-responsibilities for
/// the others centre on -725, and exp() is subnormal in f64 from -708 to -745.
inline Inputs covariances_inputs(Size components, Size rows = 1000, Size features = 64) {
  const Tensor means = noise({components, features}, 2, 3.35);
  const Tensor roots = lg::eye(features) + noise({components, features, features}, 3, 0.02);
  const Tensor centres = lg::index_select(means, 0, indices(rows, 4, components));
  return {{noise({components}, 1), means, roots}, {centres + noise({rows, features}, 5)}};
}
/// A mixture of Gaussians. The parameters are the logits, the means, and the matrices whose lower
/// triangles whiten.
inline Tensor covariances(const Tensors& p, const Tensors& d) {
  const Size components = p[1].size(0), features = p[1].size(1);
  const Tensor lower = lg::tril(p[2]);
  const Tensor shifts = lg::squeeze(lg::matmul(lower, lg::unsqueeze(p[1], -1)), -1);
  const Tensor mapped = lg::matmul(d[0], lg::transpose(lg::reshape(lower, {-1, features})));
  const Tensor distances =
      lg::sum(lg::square(lg::reshape(mapped, {-1, components, features}) - shifts), -1);
  const Tensor scales = lg::sum(lg::log(lg::diagonal(p[2], 0, -2, -1)), -1);
  return lg::sum(lg::logsumexp(lg::log_softmax(p[0], 0) + scales - 0.5 * distances, -1));
}

// A graph

/// An intrinsic conditional autoregressive prior. The data are the two ends of each edge.
inline Inputs icar_inputs(Size nodes) {
  const Size edges = nodes * 11 / 4;
  return {{noise({nodes}, 1)}, {indices(edges, 2, nodes), indices(edges, 3, nodes)}};
}
inline Tensor icar(const Tensors& p, const Tensors& d) {
  const Tensor gaps = lg::index_select(p[0], 0, d[0]) - lg::index_select(p[0], 0, d[1]);
  return -0.5 * lg::sum(lg::square(gaps));
}

// Scalar recurrences

/// The parameters are the intercept, the weights of the last value and error, and the scale.
inline Inputs arma_inputs(Size steps) {
  return {{lg::scalar(0.1), lg::scalar(0.6), lg::scalar(0.3), lg::scalar(1.2)},
          {noise({steps + 1}, 1)}};
}
inline Tensor arma_error(const Tensor& error, const Tensor& before, const Tensor& now,
                         const Tensors& p) {
  return now - (p[0] + p[1] * before + p[2] * error);
}
inline Tensor arma_scan(const Tensors& p, const Tensors& d) {
  const auto step = [](const Tensor& error, const Tensors& y, const Tensors& weights) {
    const Tensor next = arma_error(error, y[0], y[1], weights);
    return std::pair(next, next);
  };
  const Tensors pairs{all_but_last(d[0]), all_but_first(d[0])};
  const Tensor errors = lg::scan_over(step, lg::zeros_like(p[0]), pairs, {}, p).second;
  return dist::Normal(0.0, p[3]).log_prob_sum(errors);
}
inline Tensor arma_loop(const Tensors& p, const Tensors& d) {
  Tensor error = lg::zeros_like(p[0]);
  Tensors errors;
  for (Size t = 1; t < d[0].size(0); ++t) {
    error = arma_error(error, d[0][t - 1], d[0][t], p);
    errors.push_back(error);
  }
  return dist::Normal(0.0, p[3]).log_prob_sum(lg::stack(errors));
}

/// Four scalar operations an iteration, which measure the cost of compiling.
inline Tensor relaxation(const Tensor& source, const Tensor& rate, Size iterations) {
  Tensor x = lg::zeros_like(source);
  for (Size i = 0; i < iterations; ++i) x = x + 1e-5 * (source - rate * x);
  return x;
}

struct Program {
  std::string name;
  Tensor (*loss)(const Tensors& p, const Tensors& d);
  Inputs (*make)(Size size);  // Of its maker's first size, and the defaults for the others.
  Size first;                 // It is benchmarked at every size from this one to the last.
  Size last = first;

  /// Indices and masks keep their dtypes.
  Inputs inputs(Size size, lg::DType dtype) const {
    Inputs made = make(size);
    for (Tensors* group : {&made.parameters, &made.data}) {
      for (Tensor& each : *group) {
        if (each.dtype() == lg::f64) each = each.to(dtype);
      }
    }
    return made;
  }
};

inline std::vector<Program> programs() {
  return {
      {"hmm_scan", hmm_scan, [](Size n) { return hmm_inputs(n); }, 2, 16},
      {"hmm_loop", hmm_loop, [](Size n) { return hmm_inputs(n); }, 2, 16},
      {"mixture", whole_programs::mixture, [](Size n) { return mixture_inputs(n); }, 2, 32},
      {"topics", topics, [](Size n) { return topics_inputs(n); }, 2, 16},
      {"icar", icar, icar_inputs, 2000},
      {"arma_scan", arma_scan, arma_inputs, 20'000},
      {"arma_loop", arma_loop, arma_inputs, 20'000},
      {"wave_scan", whole_programs::wave_scan<>, whole_programs::wave_inputs, 256},
      {"covariances", covariances, [](Size n) { return covariances_inputs(n); }, 100},
  };
}

}  // namespace loop_programs
