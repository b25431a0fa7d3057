// The smaller tail is the density times a ratio R, whose logarithm a kernel gives. The tail's slope
// is the density, so the derivatives of R in the variable follow from R itself.
#include "distributions/incomplete.hpp"

#include "core/fail.hpp"
#include "distributions/large_shapes.hpp"

namespace leangrad::detail {
namespace {

Expr beyond_second_order(const At& /*at*/) {
  fail<TapeError>("gradient",
                  "a gamma or beta tail, or draw, has only two derivatives in its shape");
}

template <const Function& derivative>
Expr through(const At& at) {
  return mul0(at.dy, derivative(at.a, at.b, at.c));
}

// These take the shape a, x as b, and log(x) as c. The derivative in x goes through c alone.
Expr is_below_centre(Expr a, Expr x) { return x < maximum(a, 1); }
Expr hazard_in_log(const At& at, Expr log_ratio) {
  return where(is_below_centre(at.a, at.b), 1, -1) * exp(-log_ratio);
}

extern const Function gamma_tail;

constinit const Function gamma_tail_aa{"gamma_tail",          3,       Typing::real,
                                       Opcode::gamma_tail_aa, nullptr, {beyond_second_order}};

constinit const Function gamma_tail_a{
    .name = "gamma_tail",
    .arity = 3,
    .opcode = Opcode::gamma_tail_a,
    .adjoints = {through<gamma_tail_aa>, nullptr,
                 [](const At& at) {
                   return -mul0(at.dy, at.y * hazard_in_log(at, gamma_tail(at.a, at.b, at.c)) + 1);
                 }},
};

constinit const Function gamma_tail{
    .name = "gamma_tail",
    .arity = 3,
    .opcode = Opcode::gamma_tail,
    .adjoints = {through<gamma_tail_a>, nullptr,
                 [](const At& at) { return mul0(at.dy, hazard_in_log(at, at.y) - (at.a - at.b)); }},
};

// These take the shapes a and b, and the log-odds as c.
extern const Function beta_tail;

constinit const Function beta_tail_aa{"beta_tail",          3,       Typing::real,
                                      Opcode::beta_tail_aa, nullptr, {beyond_second_order}};
constinit const Function beta_tail_ab{"beta_tail",          3,       Typing::real,
                                      Opcode::beta_tail_ab, nullptr, {beyond_second_order}};
constinit const Function beta_tail_bb{"beta_tail",          3,       Typing::real,
                                      Opcode::beta_tail_bb, nullptr, {beyond_second_order}};

Expr over_ratio(const At& at) { return at.y * exp(-beta_tail(at.a, at.b, at.c)); }

constinit const Function beta_tail_a{
    .name = "beta_tail",
    .arity = 3,
    .opcode = Opcode::beta_tail_a,
    .adjoints = {through<beta_tail_aa>, through<beta_tail_ab>,
                 [](const At& at) { return -mul0(at.dy, over_ratio(at) + sigmoid(-at.c)); }},
};

constinit const Function beta_tail_b{
    .name = "beta_tail",
    .arity = 3,
    .opcode = Opcode::beta_tail_b,
    .adjoints = {through<beta_tail_ab>, through<beta_tail_bb>,
                 [](const At& at) { return -mul0(at.dy, over_ratio(at) - sigmoid(at.c)); }},
};

constinit const Function beta_tail{
    .name = "beta_tail",
    .arity = 3,
    .opcode = Opcode::beta_tail,
    .adjoints = {through<beta_tail_a>, through<beta_tail_b>,
                 [](const At& at) {
                   return mul0(at.dy, exp(-at.y) - (at.a * sigmoid(-at.c) - at.b * sigmoid(at.c)));
                 }},
};

}  // namespace

Tails gamma_tails(Expr a, Expr x, Expr log_x) {
  return tails_from(is_below_centre(a, x), log_gamma_kernel(a, x, log_x) + gamma_tail(a, x, log_x));
}

// The upper tail is the lower one of the mirrored distribution.
Tails beta_tails(Expr a, Expr b, Expr log_odds) {
  const Expr is_lower = log_odds < log1p(a) - log1p(b);
  const Expr log_ratio =
      beta_tail(where(is_lower, a, b), where(is_lower, b, a), where(is_lower, log_odds, -log_odds));
  return tails_from(is_lower, log_beta_kernel(a, b, Odds::of_logit(log_odds)) + log_ratio);
}

// It is -(d tail / d a) / (d tail / d log x).
Expr log_gamma_quantile_slope(Expr a, Expr log_x) {
  const Expr x = exp(log_x);
  const Expr log_tail_slope = log_x - digamma(a) + gamma_tail_a(a, x, log_x);
  return where(is_below_centre(a, x), -1, 1) * log_tail_slope * exp(gamma_tail(a, x, log_x));
}

}  // namespace leangrad::detail
