// The normal distribution, and its simple images.
#include "distributions/base/formulas.hpp"
#include "leangrad/distributions/continuous.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

struct NormalFormulas {
  static constexpr auto name = "Normal";
  static constexpr std::array parameters{loc_parameter, scale_parameter};
  static constexpr Domain support = constraints::real;
  Expr loc, scale;

  Expr z(Expr x) const { return standardise(x, loc, scale); }
  Expr log_prob(Expr x) const { return -0.5 * square(z(x)) - (log(scale) + half_log_two_pi); }
  Tails tails(Expr x) const { return {log_ndtr(z(x)), log_ndtr(-z(x))}; }
  Expr cdf(Expr x) const { return ndtr(z(x)); }
  Expr icdf(Expr p) const { return from_normal(ndtri(p)); }
  Expr from_normal(Expr z) const { return loc + scale * z; }
  Expr mean() const { return loc; }
  Expr variance() const { return square(scale); }
  Expr entropy() const { return log(scale) + (0.5 + half_log_two_pi); }
};

struct LogNormalFormulas {
  static constexpr auto name = "LogNormal";
  static constexpr std::array parameters{loc_parameter, scale_parameter};
  static constexpr Domain support = constraints::nonnegative;
  Expr loc, scale;

  NormalFormulas of_log() const { return {loc, scale}; }
  Expr log_prob(Expr /*x*/, Logs logs) const {
    return where(isinf(logs.of_x), -infinity, of_log().log_prob(logs.of_x) - logs.of_x);
  }
  Tails tails(Expr x) const { return of_log().tails(log(x)); }
  Expr icdf(Expr p) const { return exp(of_log().icdf(p)); }
  Expr from_normal(Expr z) const { return exp(log_draw(z)); }
  Expr log_draw(Expr z) const { return of_log().from_normal(z); }
  Expr mean() const { return exp(loc + 0.5 * square(scale)); }
  Expr variance() const { return exp(2 * (loc + square(scale)) + log1mexp_of_log(2 * log(scale))); }
  Expr entropy() const { return of_log().entropy() + loc; }
};

struct HalfNormalFormulas {
  static constexpr auto name = "HalfNormal";
  static constexpr std::array parameters{scale_parameter};
  static constexpr Domain support = constraints::nonnegative;
  Expr scale;

  NormalFormulas whole() const { return {0, scale}; }
  Expr log_prob(Expr x) const { return whole().log_prob(x) + ln2; }
  Tails tails(Expr x) const {
    return tails_from_smaller(log(erf(whole().z(x) / sqrt2)), whole().tails(x).log_survival + ln2);
  }
  Expr icdf(Expr p) const { return sqrt2 * scale * erfinv(p); }
  Expr from_normal(Expr z) const { return scale * abs(z); }
  Expr mean() const { return sqrt2 * std::numbers::inv_sqrtpi * scale; }
  Expr variance() const { return (1 - 2 / pi) * square(scale); }
  Expr entropy() const { return whole().entropy() - ln2; }
};

}  // namespace

const Family& Normal::family() { return Family::of<NormalFormulas>(); }
const Family& LogNormal::family() { return Family::of<LogNormalFormulas>(); }
const Family& HalfNormal::family() { return Family::of<HalfNormalFormulas>(); }

}  // namespace leangrad::distributions
