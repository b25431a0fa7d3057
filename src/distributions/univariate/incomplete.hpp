// The incomplete gamma and beta functions in logarithms, with two derivatives in their shapes.
#pragma once

#include "distributions/base/formulas.hpp"

namespace leangrad::detail {

/// Of a gamma variable with shape `a` and rate 1, at `x`.
Tails gamma_tails(Expr a, Expr x, Expr log_x);

/// Of a beta variable, at the point with these log-odds.
Tails beta_tails(Expr a, Expr b, Expr log_odds);

/// How fast the logarithm of a gamma quantile moves with the shape, at a fixed probability.
Expr log_gamma_quantile_slope(Expr a, Expr log_x);

}  // namespace leangrad::detail
