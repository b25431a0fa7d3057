// What the formulas of many families share.
#pragma once

#include <numbers>

#include "distributions/base/law.hpp"
#include "kernel/ir/function.hpp"
#include "kernel/special/bernoulli.hpp"
#include "leangrad/ops/arithmetic.hpp"
#include "leangrad/ops/exponential.hpp"
#include "leangrad/ops/gamma.hpp"
#include "leangrad/ops/gaussian.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/power.hpp"
#include "leangrad/ops/trigonometric.hpp"

namespace leangrad::detail {

using distributions::Bound, distributions::DrawsWithLogs, distributions::Logs,
    distributions::Parameter, distributions::Tails;
using std::numbers::egamma, std::numbers::ln2, std::numbers::pi, std::numbers::sqrt2;

inline constexpr double log_pi = 1.14472988584940017414;

inline constexpr Parameter loc_parameter{"loc", constraints::finite};
inline constexpr Parameter scale_parameter{"scale", constraints::positive};
inline constexpr Domain finite_size{.low = 0, .excludes_high = true};
inline constexpr Domain positive_or_infinite{.low = 0, .excludes_low = true};

/// From this size on, a family with a limit at an infinite parameter is there to every digit.
inline constexpr double effectively_infinite = 1e30;

/// (x - loc) / scale
Expr standardise(Expr x, Expr loc, Expr scale);

/// log(a / b) for positive numbers, with all its digits where they are close. `gap` is a - b.
Expr log_ratio(Expr a, Expr b, Expr gap);
inline Expr log_ratio(Expr a, Expr b) { return log_ratio(a, b, a - b); }

/// e^t - 1 - t, with all its digits near zero.
Expr exp_excess(Expr t);

/// Zero, with the slope NaN in `x`. It marks a result whose true slope is out of reach.
Expr unknown_slope(Expr x);

/// A term w e^log_term as a share of e^log_total where w is exactly zero, and otherwise zero. It
/// adds nothing to a sum, but carries the derivative in w that log(w) cannot.
inline Expr weightless_share(Expr w, Expr log_term, Expr log_total) {
  return where(w == 0 && log_total > -infinity, mul0(w, exp(log_term - log_total)), 0);
}

/// log(1 - e^-h), given log(h), where h may underflow.
Expr log1mexp_of_log(Expr log_h);

/// The logarithm of (a + k - 1)! / ((a - 1)! k!), the ways to choose k of `a` things with repeats.
inline Expr log_multisets(Expr a, Expr k) { return where(k > 0, -log(k) - lbeta(a, k), 0); }

inline Tails mirrored(const Tails& tails) { return {tails.log_survival, tails.log_cdf}; }

/// The tails of a count. Where it is certain to be 0, they take two derivatives from these masses.
inline Tails from_zero(Expr k, Expr log_mass_of_zero, Expr mass_of_two, const Tails& tails) {
  const Expr later = where(k == 1 && tails.log_survival == -infinity, -mass_of_two, tails.log_cdf);
  return {where(k > 0, later, log_mass_of_zero), tails.log_survival};
}

/// Both tails from one of them: the lower where `is_lower`.
Tails tails_from(Expr is_lower, Expr log_tail);

/// Both tails from two logarithms that are each accurate only where they are small.
Tails tails_from_smaller(Expr log_cdf, Expr log_survival);

/// A probability p and its complement q, with their logarithms, each to full relative accuracy.
struct Odds {
  Expr p, q, log_p, log_q;

  static Odds of_probability(Expr p) { return {p, 1 - p, log(p), log1p(-p)}; }
  static Odds of_logit(Expr t) { return {sigmoid(t), sigmoid(-t), logsigmoid(t), logsigmoid(-t)}; }
  /// For p : q = a : b.
  static Odds of_ratio(Expr a, Expr b);

  Expr logit() const { return log_p - log_q; }
  Expr entropy() const { return -mul0(p, log_p) - mul0(q, log_q); }
};

}  // namespace leangrad::detail
