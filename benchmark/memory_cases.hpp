// The storage that each operation may save. The tests assert it, and memory_benchmark prints it.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include <leangrad/leangrad.hpp>

struct MemoryCase {
  const char* name;
  std::size_t most_saved_bytes;
  /// Both arguments are differentiable, 1000 x 500 and f64.
  std::function<leangrad::Tensor(const leangrad::Tensor& x, const leangrad::Tensor& y)> run;
};

inline std::vector<MemoryCase> memory_cases() {
  namespace lg = leangrad;
  namespace dist = lg::distributions;
  using In = const lg::Tensor&;
  constexpr std::size_t whole = 4'000'000;
  constexpr std::size_t bits = whole / 64;
  const auto chain = lg::fuse([](auto x) {
    return -lg::sin(lg::sigmoid(lg::sqrt(lg::log1p(lg::exp(lg::square(lg::tanh(x * 1.5 + 0.5)))))));
  });
  return {
      {"chunk", 0, [](In x, In /*y*/) { return lg::chunk(x, 4)[1]; }},
      {"add", 0, [](In x, In y) { return x + y; }},
      {"sum", 0, [](In x, In /*y*/) { return lg::sum(x); }},
      {"mean", 0, [](In x, In /*y*/) { return lg::mean(x, 0); }},
      {"cumsum", 0, [](In x, In /*y*/) { return lg::cumsum(x, -1); }},
      {"cat", 0,
       [](In x, In y) {
         return lg::cat({x, y});
       }},
      {"transpose", 0, [](In x, In /*y*/) { return lg::transpose(x); }},
      {"reshape", 0, [](In x, In /*y*/) { return lg::reshape(x, -1); }},
      {"expand", 0,
       [](In x, In /*y*/) {
         return lg::expand(x, {2, -1, -1});
       }},
      {"slice", 0, [](In x, In /*y*/) { return lg::slice(x, 1, 0, 400, 2); }},
      {"diagonal", 0, [](In x, In /*y*/) { return lg::diagonal(x); }},
      {"mul_by_constant", whole, [](In x, In y) { return x * lg::detach(y); }},
      {"exp", whole, [](In x, In /*y*/) { return lg::exp(x); }},
      {"sigmoid", whole, [](In x, In /*y*/) { return lg::sigmoid(x); }},
      {"tanh", whole, [](In x, In /*y*/) { return lg::tanh(x); }},
      {"logsumexp", whole + whole / 100, [](In x, In /*y*/) { return lg::logsumexp(x, -1); }},
      {"log_softmax", whole, [](In x, In /*y*/) { return lg::log_softmax(x, -1); }},
      {"mul", 2 * whole, [](In x, In y) { return x * y; }},
      {"div", 2 * whole, [](In x, In y) { return x / y; }},
      {"relu", bits, [](In x, In /*y*/) { return lg::relu(x); }},
      {"clamp", bits, [](In x, In /*y*/) { return lg::clamp(x, -1.0, 1.0); }},
      {"where", bits, [](In x, In y) { return lg::where(x > 0, x, y); }},
      {"abs", 2 * bits, [](In x, In /*y*/) { return lg::abs(x); }},
      {"maximum", 2 * bits, [](In x, In y) { return lg::maximum(x, y); }},
      {"amax", 70'500, [](In x, In /*y*/) { return lg::amax(x, -1); }},
      {"sort", whole / 4, [](In x, In /*y*/) { return lg::sort(x).values; }},
      {"square_of_ten_rows", whole / 100,
       [](In x, In /*y*/) { return lg::square(lg::slice(x, 0, 0, 10)); }},
      {"matmul_by_constant", whole / 2, [](In x, In /*y*/) { return lg::matmul(x, lg::eye(500)); }},
      {"ten_fused", whole, [chain](In x, In /*y*/) { return chain(x); }},
      {"masked_normal", 64,
       [](In x, In y) {
         return dist::Normal(x[0][0], x[0][1] + 9).mask(x > 0).log_prob_sum(lg::detach(y));
       }},
      {"masked_student_t", 64,
       [](In x, In y) {
         return dist::StudentT(x[0][0] + 9, x[0][1], x[0][2] + 9)
             .mask(x > 0)
             .log_prob_sum(lg::detach(y));
       }},
      {"masked_gamma", 64,
       [](In x, In y) {
         return dist::Gamma(x[0][0] + 9, x[0][1] + 9).mask(y > 0).log_prob_sum(lg::detach(y));
       }},
      {"categorical_logit", whole + whole / 100,
       [](In x, In y) {
         return dist::Categorical::from_logits(x).log_prob_sum(lg::argmax(y, -1));
       }},
      {"multivariate_normal", 2'010'000,
       [](In x, In y) {
         const lg::Tensor factor = lg::tril(lg::slice(x, 0, 0, 500) * 0.002) + lg::eye(500);
         return dist::MultivariateNormal::from_scale_tril(x[500], factor)
             .log_prob_sum(lg::detach(y));
       }},
      {"bernoulli_logit", whole,
       [](In x, In y) { return dist::Bernoulli::from_logits(x).log_prob_sum(y > 0); }},
  };
}
