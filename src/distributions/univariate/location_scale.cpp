// The families on the line whose cdf and its inverse are elementary.
#include "distributions/base/formulas.hpp"
#include "leangrad/distributions/continuous.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

struct LaplaceFormulas {
  static constexpr auto name = "Laplace";
  static constexpr std::array parameters{loc_parameter, scale_parameter};
  static constexpr Domain support = constraints::real;
  Expr loc, scale;

  Expr z(Expr x) const { return standardise(x, loc, scale); }
  Expr log_prob(Expr x) const { return -abs(z(x)) - (log(scale) + ln2); }
  Tails tails(Expr x) const { return tails_from(z(x) < 0, where(z(x) < 0, z(x), -z(x)) - ln2); }
  Expr icdf(Expr p) const { return loc + scale * where(p < 0.5, log(2 * p), -log(2 * (1 - p))); }
  Expr mean() const { return loc; }
  Expr variance() const { return 2 * square(scale); }
  Expr entropy() const { return log(scale) + (1 + ln2); }
};

struct LogisticFormulas {
  static constexpr auto name = "Logistic";
  static constexpr std::array parameters{loc_parameter, scale_parameter};
  static constexpr Domain support = constraints::real;
  Expr loc, scale;

  Expr z(Expr x) const { return standardise(x, loc, scale); }
  Expr log_prob(Expr x) const { return logsigmoid(z(x)) + logsigmoid(-z(x)) - log(scale); }
  Tails tails(Expr x) const { return {logsigmoid(z(x)), logsigmoid(-z(x))}; }
  Expr cdf(Expr x) const { return sigmoid(z(x)); }
  Expr icdf(Expr p) const { return loc + scale * logit(p); }
  Expr mean() const { return loc; }
  Expr variance() const { return pi * pi / 3 * square(scale); }
  Expr entropy() const { return log(scale) + 2; }
};

struct GumbelFormulas {
  static constexpr auto name = "Gumbel";
  static constexpr std::array parameters{loc_parameter, scale_parameter};
  static constexpr Domain support = constraints::real;
  Expr loc, scale;

  Expr z(Expr x) const { return standardise(x, loc, scale); }
  Expr log_prob(Expr x) const {
    return where(z(x) > -infinity, -z(x) - exp(-z(x)) - log(scale), -infinity);
  }
  Tails tails(Expr x) const { return {-exp(-z(x)), log1mexp_of_log(-z(x))}; }
  Expr icdf(Expr p) const { return loc - scale * log(-log(p)); }
  Expr mean() const { return loc + egamma * scale; }
  Expr variance() const { return pi * pi / 6 * square(scale); }
  Expr entropy() const { return log(scale) + (1 + egamma); }
};

struct UniformFormulas {
  static constexpr auto name = "Uniform";
  static constexpr std::array parameters{Parameter{"low", constraints::finite, Bound::lower},
                                         Parameter{"high", constraints::finite, Bound::upper}};
  static constexpr Domain support = constraints::real;
  Expr low, high;

  Expr width() const { return high - low; }
  Expr log_prob(Expr /*x*/) const { return -entropy(); }
  Tails tails(Expr x) const { return tails_from_smaller(log(cdf(x)), log((high - x) / width())); }
  Expr cdf(Expr x) const { return (x - low) / width(); }
  Expr icdf(Expr p) const { return where(p < 0.5, low + p * width(), high - (1 - p) * width()); }
  Expr mean() const { return 0.5 * low + 0.5 * high; }
  Expr variance() const { return square(width()) / 12; }
  Expr entropy() const { return log(width()); }
};

}  // namespace

const Family& Laplace::family() { return Family::of<LaplaceFormulas>(); }
const Family& Logistic::family() { return Family::of<LogisticFormulas>(); }
const Family& Gumbel::family() { return Family::of<GumbelFormulas>(); }
const Family& Uniform::family() { return Family::of<UniformFormulas>(); }

}  // namespace leangrad::distributions
