// The smaller tail is the density times a ratio R, whose logarithm a kernel gives. The tail's slope
// is the density, so the derivatives of R in the variable follow from R itself.
#include "distributions/univariate/incomplete.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "distributions/univariate/large_shapes.hpp"

namespace leangrad::detail {
namespace {

constexpr auto beyond_second_order = [](const At& /*at*/) -> Expr {
  fail<TapeError>("gradient",
                  "a gamma or beta tail, or draw, has only two derivatives in its shape");
};

template <const Function& derivative>
constexpr auto through = [](const At& at) { return derivative(at.a, at.b, at.c); };

// These take the shape a, x as b, and log(x) as c. The derivative in x goes through c alone.
Expr is_below_centre(Expr a, Expr x) { return x < maximum(a, 1); }
Expr hazard_in_log(const At& at, Expr log_ratio) {
  return where(is_below_centre(at.a, at.b), 1, -1) * exp(-log_ratio);
}

extern const Function gamma_tail;

constinit const Function gamma_tail_aa = Function::of(Opcode::gamma_tail_aa, beyond_second_order);

constinit const Function gamma_tail_a{
    .name = "gamma_tail",
    .opcode = Opcode::gamma_tail_a,
    .partials = {through<gamma_tail_aa>, 0,
                 [](const At& at) {
                   return -(at.y * hazard_in_log(at, gamma_tail(at.a, at.b, at.c)) + 1);
                 }},
};

constinit const Function gamma_tail{
    .name = "gamma_tail",
    .opcode = Opcode::gamma_tail,
    .partials = {through<gamma_tail_a>, 0,
                 [](const At& at) { return hazard_in_log(at, at.y) - (at.a - at.b); }},
};

// These take the shapes a and b, and the log-odds as c.
extern const Function beta_tail;

constinit const Function beta_tail_aa = Function::of(Opcode::beta_tail_aa, beyond_second_order);
constinit const Function beta_tail_ab = Function::of(Opcode::beta_tail_ab, beyond_second_order);
constinit const Function beta_tail_bb = Function::of(Opcode::beta_tail_bb, beyond_second_order);

Expr over_ratio(const At& at) { return at.y * exp(-beta_tail(at.a, at.b, at.c)); }

constinit const Function beta_tail_a{
    .name = "beta_tail",
    .opcode = Opcode::beta_tail_a,
    .partials = {through<beta_tail_aa>, through<beta_tail_ab>,
                 [](const At& at) { return -(over_ratio(at) + sigmoid(-at.c)); }},
};

constinit const Function beta_tail_b{
    .name = "beta_tail",
    .opcode = Opcode::beta_tail_b,
    .partials = {through<beta_tail_ab>, through<beta_tail_bb>,
                 [](const At& at) { return -(over_ratio(at) - sigmoid(at.c)); }},
};

constinit const Function beta_tail{
    .name = "beta_tail",
    .opcode = Opcode::beta_tail,
    .partials = {through<beta_tail_a>, through<beta_tail_b>,
                 [](const At& at) {
                   return exp(-at.y) - (at.a * sigmoid(-at.c) - at.b * sigmoid(at.c));
                 }},
};

// Below this shape the lower tail is so near 1 that its logarithm must be right relative to the
// shape, or the upper tail is lost.
constexpr double tiny_shape = 0.02;

// lgamma(c + a) - lgamma(c) for c >= 1 and a tiny `a`, by Gauss's rule on its slope.
Expr lgamma_rise(Expr c, Expr a) {
  const auto slope = [&](double node) { return digamma(c + a * (0.5 + 0.5 * node)); };
  return a * (8 * slope(0) + 5 * (slope(-std::sqrt(0.6)) + slope(std::sqrt(0.6)))) / 18;
}

// The logarithm of x^a / a! (1 + a sum(c_n / (a + n))), where c_n = c_(n-1) factor(n) / n.
template <class Factor>
Expr log_power_series(Expr a, Expr log_x, int terms, Factor factor) {
  Expr sum = 0;
  for (int n = terms; n >= 1; --n) sum = factor(n) * (1.0 / n) * (1 / (a + n) + sum);
  return a * log_x - lgamma_rise(1, a) + log1p(a * sum);
}

// From this shape on, the fractions take too many steps near the centre. But there a normal
// variable with a correction for skewness is wrong only by about 1 / shape.
constexpr double huge_shape = 1e12;

struct Bell {
  Expr least_shape, z, skewness;

  Expr applies() const { return least_shape >= huge_shape && abs(z) < 3; }
  // What to give a fraction as its shape, so that it ends at once where it is not needed.
  Expr unless_applies(Expr shape) const { return where(applies(), 1, shape); }
  Tails tails_or(Expr is_lower, Expr log_tail) const {
    return tails_from(applies() || is_lower,
                      where(applies(), log_ndtr(z - skewness / 6 * (square(z) - 1)), log_tail));
  }
};

}  // namespace

Tails gamma_tails(Expr a, Expr x, Expr log_x) {
  const Bell bell{a, (x - a) / sqrt(a), 2 / sqrt(a)};
  const Expr is_lower = is_below_centre(a, x);
  const Expr series = log_power_series(a, log_x, 18, [&](int /*n*/) { return -x; });
  const Expr fraction =
      log_gamma_kernel(a, x, log_x) + gamma_tail(bell.unless_applies(a), x, log_x);
  return bell.tails_or(is_lower, where(is_lower && a < tiny_shape, series, fraction));
}

// The upper tail is the lower one of the mirrored distribution.
Tails beta_tails(Expr a, Expr b, Expr log_odds) {
  const Odds odds = Odds::of_logit(log_odds);
  const Expr unit = sqrt(1 / a + 1 / b);
  const Bell bell{minimum(a, b), (odds.p * b - odds.q * a) * unit, 2 * (1 / a - 1 / b) / unit};

  const Expr is_lower = log_odds < log1p(a) - log1p(b);
  const Expr near = where(is_lower, a, b);
  const Expr far = where(is_lower, b, a);
  const Expr t = where(is_lower, log_odds, -log_odds);
  const Expr series =
      log_power_series(near, logsigmoid(t), 40, [&](int n) { return (n - far) * sigmoid(t); }) +
      (lgamma_rise(far + 1, near) - log1p(near / far));
  const Expr fraction = log_beta_kernel(a, b, odds) +
                        beta_tail(bell.unless_applies(near), bell.unless_applies(far), t);
  return bell.tails_or(is_lower, where(near < tiny_shape, series, fraction));
}

// It is -(d tail / d a) / (d tail / d log x). With a huge shape, x = a + z sqrt(a).
Expr log_gamma_quantile_slope(Expr a, Expr log_x) {
  const Expr x = exp(log_x);
  const Expr is_huge = a >= huge_shape;
  const Expr shape = where(is_huge, 1, a);
  const Expr log_tail_slope = log_x - digamma(a) + gamma_tail_a(shape, x, log_x);
  return where(
      is_huge, (1 - 0.5 * (log_x - log(a))) / a,
      where(is_below_centre(a, x), -1, 1) * log_tail_slope * exp(gamma_tail(shape, x, log_x)));
}

}  // namespace leangrad::detail
