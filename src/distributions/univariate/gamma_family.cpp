// The gamma distribution, and those that are made of gamma variables.
#include "distributions/base/random_variates.hpp"
#include "distributions/univariate/incomplete.hpp"
#include "distributions/univariate/large_shapes.hpp"
#include "leangrad/distributions/continuous.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

struct GammaFormulas {
  static constexpr auto name = "Gamma";
  static constexpr std::array parameters{Parameter{"concentration", constraints::positive},
                                         Parameter{"rate", constraints::positive}};
  static constexpr Domain support = constraints::nonnegative;
  Expr a, rate;

  Expr log_prob(Expr x, Logs logs) const {
    const Expr m = rate * x;
    const auto [is_central, poisson] = central_poisson(a, m);
    const Expr usual = mul0(a - 1, logs.of_x) - m + (a * log(rate) - lgamma(a));
    return where(is_central || m == infinity,
                 where(is_central, poisson + log(a) - logs.of_x, -infinity), usual);
  }
  Tails tails(Expr x) const { return gamma_tails(a, rate * x, log(rate) + log(x)); }
  static Tensor sample(Generator& generator, const Shape& shape, const Tensor& a,
                       const Tensor& rate) {
    return exp(log_gamma_draws(generator, shape, a) - log(rate));
  }
  static DrawsWithLogs sample_with_logs(Generator& generator, const Shape& shape, const Tensor& a,
                                        const Tensor& rate) {
    const Tensor logs = log_gamma_draws(generator, shape, a) - log(rate);
    return {exp(logs), logs};
  }
  Expr mean() const { return a / rate; }
  Expr variance() const { return mean() / rate; }
  Expr entropy() const { return log_gamma_entropy(a) + digamma(a) - log(rate); }
};

struct InverseGammaFormulas {
  static constexpr auto name = "InverseGamma";
  static constexpr auto parameters = GammaFormulas::parameters;
  static constexpr Domain support = constraints::nonnegative;
  Expr a, rate;

  Expr log_prob(Expr x, Logs logs) const {
    const Expr m = rate / x;
    return where(m < infinity, log_gamma_kernel(a, m, log(rate) - logs.of_x) - logs.of_x,
                 -infinity);
  }
  Tails tails(Expr x) const { return mirrored(gamma_tails(a, rate / x, log(rate) - log(x))); }
  static Tensor sample(Generator& generator, const Shape& shape, const Tensor& a,
                       const Tensor& rate) {
    return exp(log(rate) - log_gamma_draws(generator, shape, a));
  }
  static DrawsWithLogs sample_with_logs(Generator& generator, const Shape& shape, const Tensor& a,
                                        const Tensor& rate) {
    const Tensor logs = log(rate) - log_gamma_draws(generator, shape, a);
    return {exp(logs), logs};
  }
  Expr mean() const { return where(a > 1, rate / (a - 1), infinity); }
  Expr variance() const { return where(a > 2, square(mean()) / (a - 2), infinity); }
  Expr entropy() const { return log_gamma_entropy(a) - digamma(a) + log(rate); }
};

struct Chi2Formulas {
  static constexpr auto name = "Chi2";
  static constexpr std::array parameters{Parameter{"df", constraints::positive}};
  static constexpr Domain support = constraints::nonnegative;
  Expr df;

  GammaFormulas gamma() const { return {0.5 * df, 0.5}; }
  Expr log_prob(Expr x, Logs logs) const { return gamma().log_prob(x, logs); }
  Tails tails(Expr x) const { return gamma().tails(x); }
  static Tensor sample(Generator& generator, const Shape& shape, const Tensor& df) {
    return 2 * exp(log_gamma_draws(generator, shape, 0.5 * df));
  }
  static DrawsWithLogs sample_with_logs(Generator& generator, const Shape& shape,
                                        const Tensor& df) {
    const Tensor logs = log_gamma_draws(generator, shape, 0.5 * df);
    return {2 * exp(logs), logs + ln2};
  }
  Expr mean() const { return df; }
  Expr variance() const { return 2 * df; }
  Expr entropy() const { return gamma().entropy(); }
};

struct BetaFormulas {
  static constexpr auto name = "Beta";
  static constexpr std::array parameters{Parameter{"concentration1", constraints::positive},
                                         Parameter{"concentration0", constraints::positive}};
  static constexpr Domain support = constraints::unit_interval;
  Expr a, b;

  Expr log_prob(Expr x, Logs logs) const {
    const auto [log_x, log_y] = logs;
    const auto [is_central, binomial] = central_binomial(a, b, x, exp(log_y));
    return where(is_central, binomial - log(1 / a + 1 / b) - log_x - log_y,
                 mul0(a - 1, log_x) + mul0(b - 1, log_y) - lbeta(a, b));
  }
  Tails tails(Expr x) const { return beta_tails(a, b, logit(x)); }
  static Tensor sample(Generator& generator, const Shape& shape, const Tensor& a, const Tensor& b) {
    return sigmoid(logit_beta_draws(generator, shape, a, b));
  }
  static DrawsWithLogs sample_with_logs(Generator& generator, const Shape& shape, const Tensor& a,
                                        const Tensor& b) {
    const Tensor log_odds = logit_beta_draws(generator, shape, a, b);
    return {sigmoid(log_odds), logsigmoid(log_odds), logsigmoid(-log_odds)};
  }
  Expr mean() const { return a / (a + b); }
  Expr variance() const { return mean() * (b / (a + b)) / (a + b + 1); }
  Expr entropy() const {
    const auto of_gamma = [](Expr shape) { return log_gamma_entropy(shape) + digamma(shape); };
    return of_gamma(a) + of_gamma(b) - of_gamma(a + b) - digamma(a + b);
  }
};

}  // namespace

const Family& Gamma::family() { return Family::of<GammaFormulas>(); }
const Family& InverseGamma::family() { return Family::of<InverseGammaFormulas>(); }
const Family& Chi2::family() { return Family::of<Chi2Formulas>(); }
const Family& Beta::family() { return Family::of<BetaFormulas>(); }

}  // namespace leangrad::distributions
