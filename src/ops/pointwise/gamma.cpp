#include "leangrad/ops/gamma.hpp"

#include "core/fail.hpp"
#include "core/non_finite.hpp"
#include "kernel/ir/function.hpp"
#include "kernel/special/bernoulli.hpp"
#include "leangrad/ops/power.hpp"
#include "ops/pointwise/partials.hpp"

namespace leangrad::detail {

std::int64_t polygamma_order(std::int64_t n) {
  constexpr std::int64_t highest = 100;  // A little beyond, the kernel's f32 products underflow.
  if (n < 0 || n > highest) {
    fail<DomainError>("polygamma", "n must be from 0 to ", highest, ", got ", n);
  }
  return n;
}

namespace fn {
namespace {

// The series below only correct a larger term, so they can stop early.
constexpr int terms = 8;

// With Stirling's formula for each large argument, the large terms cancel on paper.
Expr log_beta(const At& at) {
  const Expr p = minimum(at.a, at.b);
  const Expr q = maximum(at.a, at.b);
  const Expr both_small = lgamma(p) + (lgamma(q) - lgamma(p + q));
  const Expr from_p = select(p < asymptotic_from, lgamma(p) + p * (1 - log(p + q)),
                             half_log_two_pi + stirling_error(p) - 0.5 * log(p) - p * log1p(q / p));
  const Expr from_q = stirling_error(q) - stirling_error(p + q) - (q - 0.5) * log1p(p / q);
  const Expr inside = select(q < asymptotic_from, both_small, from_p + from_q);
  const Expr closed = select(p == 0, infinity, select(q == infinity, -infinity, inside));
  return select(p < 0, not_a_number, closed);
}

// 1 / x - 1 / (x + b), in a form where neither it nor its derivatives cancel.
Expr reciprocal_gap(Expr x, Expr b) { return 1 / (x * (1 + x / b)); }

}  // namespace

Expr stirling_error(Expr x) {
  const Expr r = 1 / x;
  Expr sum = lgamma_term(terms);
  for (int k = terms - 1; k >= 1; --k) sum = sum * square(r) + lgamma_term(k);
  return sum * r;
}

// The recurrence carries both arguments into the asymptotic series, whose difference is taken term
// by term.
Expr digamma_gap(Expr a, Expr b) {
  const Expr x = a + asymptotic_from;
  const Expr r = 1 / x;
  const Expr s = 1 / (x + b);

  // The series is a polynomial P in r^2 or s^2. Horner's rule, run twice over, gives
  // (P(r^2) - P(s^2)) / (r^2 - s^2).
  Expr value = digamma_term(terms);
  Expr slope = value;
  for (int k = terms - 1; k >= 1; --k) {
    value = value * square(r) + digamma_term(k);
    slope = slope * square(s) + value;
  }

  Expr sum = log1p(b / x) + reciprocal_gap(x, b) * (0.5 + (r + s) * slope);
  for (int k = asymptotic_from - 1; k >= 0; --k) sum += reciprocal_gap(a + k, b);
  return sum;
}

constinit const Function lgamma =
    Function::of(Opcode::lgamma, [](const At& at) { return digamma(at.a); });

constinit const Function digamma =
    Function::of(Opcode::digamma, [](const At& at) { return polygamma(1, at.a); });

constinit const Function polygamma =
    Function::of(Opcode::polygamma, 0, [](const At& at) { return polygamma(at.a + 1, at.b); });

constinit const Function lbeta{
    .name = "lbeta",
    .arity = 2,
    .formula = log_beta,
    .partials = {[](const At& at) { return -digamma_gap(at.a, at.b); },
                 [](const At& at) { return -digamma_gap(at.b, at.a); }},
};

}  // namespace fn
}  // namespace leangrad::detail
