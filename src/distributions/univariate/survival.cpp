// The families whose survival function is e^-h for an elementary cumulative hazard h.
#include "distributions/base/formulas.hpp"
#include "leangrad/distributions/continuous.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

struct ExponentialFormulas {
  static constexpr auto name = "Exponential";
  static constexpr std::array parameters{Parameter{"rate", constraints::positive}};
  static constexpr Domain support = constraints::nonnegative;
  Expr rate;

  Expr log_prob(Expr x) const { return log(rate) - rate * x; }
  Tails tails(Expr x) const {
    const Expr h = rate * x;
    return {where(h < 1e-30, log(rate) + log(x), log1mexp(-h)), -h};
  }
  Expr icdf(Expr p) const { return -log1p(-p) / rate; }
  Expr mean() const { return 1 / rate; }
  Expr variance() const { return square(mean()); }
  Expr entropy() const { return 1 - log(rate); }
};

// lgamma(1 + 2 h) - 2 lgamma(1 + h), whose terms in h cancel. The rest are zeta(n) (2^n - 2) (-h)^n
// / n.
Expr lgamma_curvature(Expr h) {
  constexpr std::array zeta_from_two = {1.6449340668482264, 1.2020569031595943, 1.0823232337111382,
                                        1.0369277551433699, 1.0173430619844491, 1.0083492773819228,
                                        1.0040773561979443, 1.0020083928260822};
  Expr series = 0;
  for (int n = std::ssize(zeta_from_two) + 1; n >= 2; --n)
    series = zeta_from_two[n - 2] * ((1 << n) - 2) / n - h * series;
  return where(h < 0.01, square(h) * series, lgamma(1 + 2 * h) - 2 * lgamma(1 + h));
}

struct WeibullFormulas {
  static constexpr auto name = "Weibull";
  static constexpr std::array parameters{scale_parameter,
                                         Parameter{"concentration", constraints::positive}};
  static constexpr Domain support = constraints::nonnegative;
  Expr scale, concentration;

  Expr log_prob(Expr /*x*/, Logs logs) const {
    const Expr w = logs.of_x - log(scale);
    const Expr h = exp(concentration * w);
    return where(h < infinity, mul0(concentration - 1, w) - h + (log(concentration) - log(scale)),
                 -infinity);
  }
  Tails tails(Expr x) const {
    const Expr log_h = concentration * (log(x) - log(scale));
    return {log1mexp_of_log(log_h), -exp(log_h)};
  }
  Expr icdf(Expr p) const { return scale * pow(abs(log1p(-p)), 1 / concentration); }
  Expr log_draw(Expr p) const { return log(scale) + log(-log1p(-p)) / concentration; }
  Expr mean() const { return scale * exp(lgamma(1 + 1 / concentration)); }
  Expr variance() const { return square(mean()) * expm1(lgamma_curvature(1 / concentration)); }
  Expr entropy() const {
    return egamma * (1 - 1 / concentration) + log(scale) - log(concentration) + 1;
  }
};

struct ParetoFormulas {
  static constexpr auto name = "Pareto";
  static constexpr std::array parameters{Parameter{"scale", constraints::positive, Bound::lower},
                                         Parameter{"alpha", constraints::positive}};
  static constexpr Domain support = constraints::real;
  Expr scale, alpha;

  Expr hazard(Expr x, Expr log_x) const {
    return alpha * where(x < 2 * scale, log1p((x - scale) / scale), log_x - log(scale));
  }
  Expr log_prob(Expr x, Logs logs) const { return log(alpha) - logs.of_x - hazard(x, logs.of_x); }
  Tails tails(Expr x) const { return {log1mexp(-hazard(x, log(x))), -hazard(x, log(x))}; }
  Expr icdf(Expr p) const { return scale * exp(-log1p(-p) / alpha); }
  Expr log_draw(Expr p) const { return log(scale) - log1p(-p) / alpha; }
  Expr mean() const { return where(alpha > 1, scale * (alpha / (alpha - 1)), infinity); }
  Expr variance() const {
    return where(alpha > 2, square(scale / (alpha - 1)) * (alpha / (alpha - 2)), infinity);
  }
  Expr entropy() const { return log(scale) - log(alpha) + 1 / alpha + 1; }
};

}  // namespace

const Family& Exponential::family() { return Family::of<ExponentialFormulas>(); }
const Family& Weibull::family() { return Family::of<WeibullFormulas>(); }
const Family& Pareto::family() { return Family::of<ParetoFormulas>(); }

}  // namespace leangrad::distributions
