#include "distributions/formulas.hpp"

namespace leangrad::detail {
namespace {

// Its derivatives reuse its result, and a scalar scale is inverted once.
constinit const Function standardised{
    .name = "standardise",
    .arity = 3,
    .formula = [](const At& at) { return mul0(at.a - at.b, 1 / at.c); },
    .adjoints = {[](const At& at) { return mul0(at.dy, 1 / at.c); },
                 [](const At& at) { return -mul0(at.dy, 1 / at.c); },
                 [](const At& at) { return -mul0(mul0(at.dy, at.y), 1 / at.c); }},
};

// Beyond this, 1 + x^2 is x^2 in f64 and still finite in f32.
Expr is_moderate(Expr x) { return abs(x) < 1e15; }

constinit const Function log_of_one_plus_square{
    .name = "log1p_square",
    .formula =
        [](const At& at) {
          return where(is_moderate(at.a), log1p(square(at.a)), 2 * log(abs(at.a)));
        },
    .adjoints = {[](const At& at) {
      return 2 * mul0(at.dy, where(is_moderate(at.a), at.a / (1 + square(at.a)), 1 / at.a));
    }},
};

}  // namespace

Expr standardise(Expr x, Expr loc, Expr scale) { return standardised(x, loc, scale); }

Expr log1p_square(Expr x) { return log_of_one_plus_square(x); }

Expr log1p_square(Expr x, Expr log_size) {
  return where(is_moderate(x), log1p_square(x), 2 * log_size);
}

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
