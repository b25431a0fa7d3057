#include "distributions/base/formulas.hpp"

namespace leangrad::detail {
namespace {

// Its derivatives reuse its result, and a scalar scale is inverted once.
constinit const Function standardised{
    .name = "standardise",
    .arity = 3,
    .formula = [](const At& at) { return mul0(at.a - at.b, 1 / at.c); },
    .partials = {[](const At& at) { return 1 / at.c; }, [](const At& at) { return -(1 / at.c); },
                 [](const At& at) { return fn::factors(at.y, -(1 / at.c)); }},
};

constinit const Function excess_of_exp{
    .name = "exp_excess",
    .formula =
        [](const At& at) {
          Expr series = 1;
          for (int n = 12; n > 2; --n) series = 1 + series * at.a * (1.0 / n);
          return where(abs(at.a) < 0.2, 0.5 * square(at.a) * series,
                       expm1(at.a) - minimum(at.a, 1e30));
        },
    .partials = {[](const At& at) { return expm1(at.a); }},
};

constinit const Function without_slope{
    .name = "unknown_slope",
    .formula = [](const At& at) { return mul0(0, at.a); },
    .partials = {[](const At& /*at*/) { return not_a_number; }},
};

}  // namespace

Expr standardise(Expr x, Expr loc, Expr scale) { return standardised(x, loc, scale); }

Expr log_ratio(Expr a, Expr b, Expr gap) {
  const Expr rise = gap / b;
  return where(rise > -0.99 && rise < 1e6, log1p(rise), log(a) - log(b));
}

Expr exp_excess(Expr t) { return excess_of_exp(t); }

Expr unknown_slope(Expr x) { return without_slope(x); }

Expr log1mexp_of_log(Expr log_h) {
  const Expr h = exp(log_h);
  return where(log_h < -20, log_h - 0.5 * h, log1mexp(-h));
}

Tails tails_from(Expr is_lower, Expr log_tail) {
  const Expr tail = clamp_max(log_tail, 0);
  const Expr rest = log1mexp(tail);
  return {where(is_lower, tail, rest), where(is_lower, rest, tail)};
}

Tails tails_from_smaller(Expr log_cdf, Expr log_survival) {
  const Expr is_lower = log_cdf < log_survival;
  return tails_from(is_lower, where(is_lower, log_cdf, log_survival));
}

Odds Odds::of_ratio(Expr a, Expr b) {
  const auto log_share = [](Expr x, Expr rest) {
    return where(x < rest, log(x) - log(x + rest), -log1p(rest / x));
  };
  return {a / (a + b), b / (a + b), log_share(a, b), log_share(b, a)};
}

}  // namespace leangrad::detail
