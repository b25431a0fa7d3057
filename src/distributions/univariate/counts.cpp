// The counts that have no upper bound.
#include "distributions/base/random_variates.hpp"
#include "distributions/univariate/incomplete.hpp"
#include "distributions/univariate/large_shapes.hpp"
#include "distributions/univariate/probs_or_logits.hpp"
#include "leangrad/distributions/discrete.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

template <bool InLogs>
struct PoissonFormulas {
  static constexpr auto name = "Poisson";
  static constexpr std::array parameters{InLogs ? Parameter{"log_rate", {.excludes_high = true}}
                                                : Parameter{"rate", finite_size}};
  static constexpr Domain support = constraints::nonnegative_integer;
  Expr given;

  Expr log_rate() const { return InLogs ? given : log(given); }
  Expr log_prob(Expr k) const { return log_poisson(k, mean(), log_rate()); }
  Expr vanishing_mass(Expr k) const { return pow(mean(), k) * exp(-mean() - lgamma(k + 1)); }
  Tails tails(Expr k) const {
    return from_zero(k, -mean(), vanishing_mass(2),
                     mirrored(gamma_tails(k + 1, mean(), log_rate())));
  }
  static Tensor sample(Generator& generator, const Shape& shape, const Tensor& given) {
    return poisson_draws(generator, shape, InLogs ? exp(given) : given);
  }
  Expr mean() const { return InLogs ? exp(given) : given; }
  Expr variance() const { return mean(); }
};

// The successes before r failures.
struct SuccessCount {
  Expr r;
  Odds odds;

  Expr log_prob(Expr k) const {
    const auto [is_central, binomial] = central_binomial(k, r, odds.p, odds.q);
    // Most counts are small, and for those the plain form is accurate, at a fifth of the cost.
    const Expr plain = where(k > 0, lgamma(k + r) - lgamma(r) - lgamma(k + 1), 0);
    const Expr ways = where(k + r >= 64, log_multisets(r, k), plain);
    return where(is_central, binomial - log1p(k / r), ways + mul0(k, odds.log_p) + r * odds.log_q);
  }
  Expr vanishing_mass(Expr k) const {
    return mul0(r / k * pow(odds.p, k), exp(log_multisets(r + 1, k - 1) + r * odds.log_q));
  }
  Tails tails(Expr k) const {
    const auto [log_cdf, log_survival] = from_zero(k, r * odds.log_q, vanishing_mass(2),
                                                   mirrored(beta_tails(k + 1, r, odds.logit())));
    return {where(r > 0 || k == 0, log_cdf, unknown_slope(r)),
            where(r > 0, log_survival, -infinity)};
  }
  // A Poisson draw whose rate is a gamma draw.
  static Tensor sample(Generator& generator, const Shape& shape, const Tensor& r,
                       const Tensor& logits) {
    return poisson_draws(generator, shape,
                         where(r == 0, 0, exp(log_gamma_draws(generator, shape, r) + logits)));
  }
};

template <class ProbsOrLogits>
struct NegativeBinomialFormulas {
  static constexpr auto name = "NegativeBinomial";
  static constexpr std::array parameters{Parameter{"total_count", finite_size},
                                         ProbsOrLogits::parameter({.always = false})};
  static constexpr Domain support = constraints::nonnegative_integer;
  Expr r, probs_or_logits;

  Odds odds() const { return ProbsOrLogits::odds(probs_or_logits); }
  Expr log_prob(Expr k) const { return SuccessCount{r, odds()}.log_prob(k); }
  Expr vanishing_mass(Expr k) const { return SuccessCount{r, odds()}.vanishing_mass(k); }
  Tails tails(Expr k) const { return SuccessCount{r, odds()}.tails(k); }
  static Tensor sample(Generator& generator, const Shape& shape, const Tensor& r,
                       const Tensor& probs_or_logits) {
    return SuccessCount::sample(generator, shape, r, ProbsOrLogits::logits(probs_or_logits));
  }
  Expr mean() const { return mul0(r, odds().p / odds().q); }
  Expr variance() const { return mul0(mean(), 1 / odds().q); }
};

struct MeanDispersionFormulas {
  static constexpr auto name = "NegativeBinomial";
  static constexpr std::array parameters{Parameter{"mean", finite_size},
                                         Parameter{"dispersion", positive_or_infinite}};
  static constexpr Domain support = constraints::nonnegative_integer;
  Expr m, dispersion;

  SuccessCount count() const {
    const Expr r = clamp_max(dispersion, effectively_infinite);
    return {r, Odds::of_ratio(m, r)};
  }
  Expr log_prob(Expr k) const { return count().log_prob(k); }
  Expr vanishing_mass(Expr k) const { return count().vanishing_mass(k); }
  Tails tails(Expr k) const { return count().tails(k); }
  static Tensor sample(Generator& generator, const Shape& shape, const Tensor& m,
                       const Tensor& dispersion) {
    const Tensor r = clamp_max(dispersion, effectively_infinite);
    return SuccessCount::sample(generator, shape, r, log(m) - log(r));
  }
  Expr mean() const { return m; }
  Expr variance() const { return m * (1 + m / dispersion); }
};

template <class ProbsOrLogits>
struct GeometricFormulas {
  static constexpr auto name = "Geometric";
  static constexpr std::array parameters{ProbsOrLogits::parameter({.never = false})};
  static constexpr Domain support = constraints::nonnegative_integer;
  Expr probs_or_logits;

  Odds odds() const { return ProbsOrLogits::odds(probs_or_logits); }
  Expr log_prob(Expr k) const { return mul0(k, odds().log_q) + odds().log_p; }
  Expr vanishing_mass(Expr k) const { return pow(odds().q, k) * odds().p; }
  Tails tails(Expr k) const {
    const Expr log_survival = (k + 1) * odds().log_q;
    // Where p underflows, it is the probability of each count alike.
    const Expr log_cdf =
        where(log_survival > -1e-30, log1p(k) + odds().log_p, log1mexp(log_survival));
    return from_zero(k, odds().log_p, vanishing_mass(2), {log_cdf, log_survival});
  }
  Expr icdf(Expr p) const {
    return where(odds().q > 0, maximum(ceil(log1p(-p) / odds().log_q) - 1, 0), 0);
  }
  Expr mean() const { return odds().q / odds().p; }
  Expr variance() const { return mean() / odds().p; }
  Expr entropy() const {
    return where(odds().p < 1e-30, 1 - odds().log_p, odds().entropy() / odds().p);
  }
};

}  // namespace

const Family& Poisson::family() { return Family::of<PoissonFormulas<false>>(); }
const Family& Poisson::log_rate_family() { return Family::of<PoissonFormulas<true>>(); }
const Family& NegativeBinomial::family() { return Family::of<NegativeBinomialFormulas<Probs>>(); }
const Family& NegativeBinomial::logits_family() {
  return Family::of<NegativeBinomialFormulas<Logits>>();
}
const Family& NegativeBinomial::mean_dispersion_family() {
  return Family::of<MeanDispersionFormulas>();
}
const Family& Geometric::family() { return Family::of<GeometricFormulas<Probs>>(); }
const Family& Geometric::logits_family() { return Family::of<GeometricFormulas<Logits>>(); }

}  // namespace leangrad::distributions
