// Whole programs, written the natural way: ordinary operators in f64, with no fuse or checkpoint.
// The benchmark and the tests share them, and peers/*_programs_peer.py hold the same programs on
// the same numbers. Each takes its parameters `p` and its data `d`.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <leangrad/leangrad.hpp>

namespace whole_programs {

namespace lg = leangrad;
namespace dist = leangrad::distributions;
using lg::Tensor;
using Tensors = std::vector<Tensor>;
using Size = std::int64_t;

// Inputs

/// Uniform numbers in [0, 1) from a hash of their position, so that any language can repeat them.
inline Tensor uniform(const lg::Shape& shape, std::uint64_t seed) {
  std::size_t count = 1;
  for (const std::int64_t size : shape) count *= static_cast<std::size_t>(size);
  std::vector<double> values(count);
  for (std::size_t i = 0; i < count; ++i) {
    std::uint64_t h = (i + (seed << 32)) * 0x9E3779B97F4A7C15;
    h = (h ^ (h >> 31)) * 0xD6E8FEB86659FD93;
    h = (h ^ (h >> 29)) * 0x9E3779B97F4A7C15;
    values[i] = std::ldexp(static_cast<double>(h >> 11), -53);
  }
  return lg::tensor(values, shape);
}

/// Numbers with mean 0 and the given standard deviation.
inline Tensor noise(const lg::Shape& shape, std::uint64_t seed, double scale = 1) {
  return (uniform(shape, seed) - 0.5) * (std::sqrt(12.0) * scale);
}

/// Whole numbers in [0, limit), as f64.
inline Tensor counts(const lg::Shape& shape, std::uint64_t seed, Size limit) {
  return lg::floor(uniform(shape, seed) * static_cast<double>(limit));
}

struct Inputs {
  Tensors parameters;  // These are differentiated.
  Tensors data = {};
};

inline constexpr double half_log_two_pi = 0.9189385332046727;

// Pointwise

inline Inputs chain_inputs(Size rows) { return {{noise({rows}, 1)}}; }
inline Tensor chain(const Tensors& p, const Tensors& /*d*/) {
  const Tensor inner = lg::log1p(lg::exp(lg::square(lg::tanh(p[0] * 1.5 + 0.5))));
  return lg::sum(-lg::sin(lg::sigmoid(lg::sqrt(inner))));
}

inline Inputs gaussian_inputs(Size rows) {
  return {{lg::scalar(0.3), lg::scalar(1.2)}, {noise({rows}, 1)}};
}
inline Tensor gaussian(const Tensors& p, const Tensors& d) {
  const Tensor z = (d[0] - p[0]) / p[1];
  return lg::sum(-0.5 * z * z - lg::log(p[1]) - half_log_two_pi);
}

// Networks

inline Inputs mlp_inputs(Size rows, Size width = 256, std::uint64_t layers = 12) {
  Inputs made{{}, {noise({rows, width}, 1)}};
  for (std::uint64_t layer = 0; layer < layers; ++layer) {
    made.parameters.push_back(noise({width, width}, 10 + layer, 1 / std::sqrt(width)));
    made.parameters.push_back(noise({width}, 30 + layer, 0.1));
    made.parameters.push_back(1 + noise({width}, 50 + layer, 0.1));
    made.parameters.push_back(noise({width}, 70 + layer, 0.1));
  }
  return made;
}
inline Tensor layer_norm(const Tensor& x, const Tensor& gain, const Tensor& shift) {
  const Tensor centred = x - lg::mean(x, -1, {.keepdim = true});
  const Tensor variance = lg::mean(centred * centred, -1, {.keepdim = true});
  return centred / lg::sqrt(variance + 1e-5) * gain + shift;
}
inline Tensor mlp(const Tensors& p, const Tensors& d) {
  Tensor h = d[0];
  for (std::size_t i = 0; i < p.size(); i += 4)
    h = lg::gelu(layer_norm(lg::matmul(h, p[i]) + p[i + 1], p[i + 2], p[i + 3]));
  return lg::mean(h * h);
}

inline Inputs attention_inputs(Size rows, Size heads = 4, Size width = 64) {
  const lg::Shape shape{heads, rows, width};
  return {{noise(shape, 1), noise(shape, 2), noise(shape, 3)}};
}
inline Tensor attention(const Tensors& p, const Tensors& /*d*/) {
  const Tensor scores = lg::matmul(p[0], lg::transpose(p[1])) / 8;
  const Tensor mixed = lg::matmul(lg::softmax(scores, -1), p[2]);
  return lg::sum(mixed * mixed);
}

inline Inputs cross_entropy_inputs(Size rows, Size classes = 32'000, Size width = 64) {
  return {{noise({rows, width}, 1), noise({width, classes}, 2, 0.125)},
          {counts({rows, 1}, 3, classes).to(lg::i64)}};
}
inline Tensor cross_entropy(const Tensors& p, const Tensors& d) {
  const Tensor logits = lg::matmul(p[0], p[1]);
  return -lg::mean(lg::gather(lg::log_softmax(logits, -1), 1, d[0]));
}

inline Inputs lstm_inputs(Size steps, Size batch = 64, Size hidden = 128, Size features = 32) {
  return {{noise({features, 4 * hidden}, 1, 0.1), noise({hidden, 4 * hidden}, 2, 0.1),
           noise({4 * hidden}, 3, 0.1)},
          {noise({steps, batch, features}, 4)}};
}
inline Tensor lstm(const Tensors& p, const Tensors& d) {
  Tensor h = lg::zeros({d[0].size(1), p[1].size(0)}), c = h, total = lg::scalar(0.0);
  for (std::int64_t t = 0; t < d[0].size(0); ++t) {
    const Tensors gates = lg::chunk(lg::matmul(d[0][t], p[0]) + lg::matmul(h, p[1]) + p[2], 4, 1);
    c = lg::sigmoid(gates[1]) * c + lg::sigmoid(gates[0]) * lg::tanh(gates[2]);
    h = lg::sigmoid(gates[3]) * lg::tanh(c);
    total += lg::mean(h * h);
  }
  return total;
}

// Pairwise work

inline Tensor differences(const Tensor& x, const Tensor& y) {
  return lg::unsqueeze(x, 1) - lg::unsqueeze(y, 0);
}

inline Inputs gp_inputs(Size rows, Size features = 8) {
  return {{2 + uniform({features}, 1), lg::scalar(1.1), lg::scalar(0.3)},
          {noise({rows, features}, 2), noise({rows, 1}, 3)}};
}
inline Tensor gp(const Tensors& p, const Tensors& d) {
  const Tensor x = d[0] / p[0];
  const Tensor kernel = p[1] * lg::exp(-0.5 * lg::sum(lg::square(differences(x, x)), -1));
  const Tensor factor = lg::cholesky(kernel + p[2] * lg::eye(x.size(0)));
  return 0.5 * lg::sum(d[1] * lg::cholesky_solve(factor, d[1])) +
         lg::sum(lg::log(lg::diagonal(factor)));
}

inline Inputs n_body_inputs(Size rows) { return {{noise({rows, 3}, 1)}, {uniform({rows}, 2)}}; }
inline Tensor n_body(const Tensors& p, const Tensors& d) {
  const Tensor distance = lg::sqrt(lg::sum(lg::square(differences(p[0], p[0])), -1) + 0.01);
  return -0.5 * lg::sum(lg::unsqueeze(d[0], 1) * d[0] / distance);
}

inline Inputs sinkhorn_inputs(Size rows) {
  return {{uniform({rows, 2}, 1)}, {uniform({rows, 2}, 2)}};
}
inline Tensor sinkhorn(const Tensors& p, const Tensors& d) {
  const Size n = p[0].size(0);
  const double blur = 0.05, log_weight = -std::log(n);
  const Tensor cost = lg::sum(lg::square(differences(p[0], d[0])), -1);
  Tensor f = lg::zeros({n, 1}), g = lg::zeros({1, n});
  for (int i = 0; i < 50; ++i) {
    f = -blur * lg::logsumexp((g - cost) / blur + log_weight, 1, {.keepdim = true});
    g = -blur * lg::logsumexp((f - cost) / blur + log_weight, 0, {.keepdim = true});
  }
  return lg::mean(f) + lg::mean(g);
}

inline Inputs k_means_inputs(Size rows, Size clusters = 64, Size features = 16) {
  return {{noise({clusters, features}, 1)}, {noise({rows, features}, 2)}};
}
inline Tensor k_means(const Tensors& p, const Tensors& d) {
  return lg::sum(lg::amin(lg::sum(lg::square(differences(d[0], p[0])), -1), 1));
}

inline Inputs gmm_inputs(Size rows, Size components = 32, Size features = 16) {
  return {{noise({components, features}, 1), noise({components, features}, 2, 0.1),
           noise({components}, 3)},
          {noise({rows, features}, 4)}};
}
inline Tensor gmm(const Tensors& p, const Tensors& d) {
  const Tensor z = differences(d[0], p[0]) / lg::exp(p[1]);
  const Tensor component = lg::sum(-0.5 * z * z - p[1] - half_log_two_pi, -1);
  return lg::sum(lg::logsumexp(component + lg::log_softmax(p[2], 0), 1));
}

// A time loop

inline Inputs wave_inputs(Size side) {
  return {{0.1 + 0.1 * uniform({side, side}, 1)}, {noise({side, side}, 2)}};
}
inline Tensors wave_step(const Tensors& state, std::int64_t /*step*/, const Tensor& speed_squared) {
  const Tensor& u = state[1];
  const Tensor padded = lg::pad(u, {1, 1, 1, 1});
  const auto shifted = [&](std::int64_t row, std::int64_t column) {
    return lg::slice(lg::slice(padded, 0, row, row + u.size(0)), 1, column, column + u.size(1));
  };
  const Tensor laplacian = shifted(0, 1) + shifted(2, 1) + shifted(1, 0) + shifted(1, 2) - 4 * u;
  return {u, 2 * u - state[0] + speed_squared * laplacian};
}
template <Size Steps = 500>
Tensor wave_loop(const Tensors& p, const Tensors& d) {
  Tensors state{d[0], d[0]};
  for (std::int64_t i = 0; i < Steps; ++i) state = wave_step(state, i, p[0]);
  return lg::mean(lg::square(state[1]));
}
template <Size Steps = 500>
Tensor wave_scan(const Tensors& p, const Tensors& d) {
  return lg::mean(lg::square(lg::scan(wave_step, Tensors{d[0], d[0]}, Steps, {}, p[0])[1]));
}

// Likelihoods

inline Inputs factor_model_inputs(Size rows, Size columns = 2000, Size factors = 20) {
  return {{noise({rows, factors}, 1, 0.3), noise({factors, columns}, 2, 0.3),
           1 + uniform({columns}, 3)},
          {counts({rows, columns}, 4, 6)}};
}
inline Tensor factor_model(const Tensors& p, const Tensors& d) {
  return dist::NegativeBinomial::from_logits(p[2], lg::matmul(p[0], p[1])).log_prob_sum(d[0]);
}

inline Inputs mixture_inputs(Size rows, Size components = 8) {
  return {{noise({components}, 1), noise({components}, 2), 1 + uniform({components}, 3)},
          {noise({rows}, 4)}};
}
inline Tensor mixture(const Tensors& p, const Tensors& d) {
  return dist::MixtureSameFamily(dist::Categorical::from_logits(p[0]), dist::Normal(p[1], p[2]))
      .log_prob_sum(d[0]);
}

inline Inputs zero_inflated_inputs(Size rows) {
  return {{lg::scalar(2.5), lg::scalar(0.2), lg::scalar(0.3)}, {counts({rows}, 1, 6)}};
}
inline Tensor zero_inflated(const Tensors& p, const Tensors& d) {
  return dist::ZeroInflated(dist::NegativeBinomial::from_logits(p[0], p[1]), p[2])
      .log_prob_sum(d[0]);
}

inline Inputs transformed_inputs(Size rows) {
  return {{lg::scalar(4.0), lg::scalar(0.3), lg::scalar(1.2)}, {0.1 + uniform({rows}, 1)}};
}
inline Tensor transformed(const Tensors& p, const Tensors& d) {
  return dist::TransformedDistribution(dist::StudentT(p[0], 0.0, 1.0),
                                       {dist::AffineTransform(p[1], p[2]), dist::ExpTransform()})
      .log_prob_sum(d[0]);
}

inline Inputs embedding_inputs(Size rows, Size lookups = 4096, Size width = 32) {
  return {{noise({rows, width}, 1, 0.2)},
          {counts({lookups}, 2, rows).to(lg::i64), counts({lookups}, 3, rows).to(lg::i64)}};
}
inline Tensor embedding(const Tensors& p, const Tensors& d) {
  const Tensor left = lg::index_select(p[0], 0, d[0]), right = lg::index_select(p[0], 0, d[1]);
  return lg::sum(lg::softplus(-lg::sum(left * right, 1)));
}

struct Workload {
  std::string name;
  Tensor (*loss)(const Tensors& p, const Tensors& d);
  Inputs (*inputs)(Size size);   // Of its maker's first size, and the defaults for the others.
  Size size;                     // As it is benchmarked.
  std::size_t budget_bytes = 0;  // For compile at that size, unless it is zero.
};

inline std::vector<Workload> workloads() {
  return {
      {"chain", chain, [](Size n) { return chain_inputs(n); }, 1'000'000},
      {"gaussian", gaussian, [](Size n) { return gaussian_inputs(n); }, 10'000'000},
      {"mlp", mlp, [](Size n) { return mlp_inputs(n); }, 2048},
      {"attention", attention, [](Size n) { return attention_inputs(n); }, 2048},
      {"cross_entropy", cross_entropy, [](Size n) { return cross_entropy_inputs(n); }, 1024},
      {"gp", gp, [](Size n) { return gp_inputs(n); }, 1500},
      {"n_body", n_body, [](Size n) { return n_body_inputs(n); }, 3000},
      {"k_means", k_means, [](Size n) { return k_means_inputs(n); }, 20'000},
      {"gmm", gmm, [](Size n) { return gmm_inputs(n); }, 20'000},
      {"factor_model", factor_model, [](Size n) { return factor_model_inputs(n); }, 2000},
      {"mixture", mixture, [](Size n) { return mixture_inputs(n); }, 1'000'000},
      {"transformed", transformed, [](Size n) { return transformed_inputs(n); }, 1'000'000},
      {"zero_inflated", zero_inflated, [](Size n) { return zero_inflated_inputs(n); }, 1'000'000},
      {"sinkhorn", sinkhorn, [](Size n) { return sinkhorn_inputs(n); }, 700, 25'000'000},
      {"lstm", lstm, [](Size n) { return lstm_inputs(n); }, 200, 12'000'000},
      {"wave_loop", wave_loop<>, [](Size n) { return wave_inputs(n); }, 256, 40'000'000},
      {"wave_scan", wave_scan<>, [](Size n) { return wave_inputs(n); }, 256},
      {"embedding", embedding, [](Size n) { return embedding_inputs(n); }, 1'000'000},
  };
}

}  // namespace whole_programs
