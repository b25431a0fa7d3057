#include "leangrad/distributions/bernoulli.hpp"

#include "distributions/family.hpp"
#include "leangrad/ops/exponential.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

// Only 0 and 1 equal their own truth value.
constexpr Constraint zero_or_one{"the value must be 0 or 1", [](Expr k) { return k == (k > 0); }};

Expr indicator(Expr condition) { return fn::select(condition, 1, 0); }

const Family& with_probs() {
  static const Family& family = Family::define({
      .name = "Bernoulli",
      .parameters = {{"probs must be in [0, 1]", [](Expr p) { return p >= 0 && p <= 1; }}},
      .support = zero_or_one,
      .log_prob = [](Expr k,
                     Parameters p) { return fn::select(k > 0, fn::log(p[0]), fn::log1p(-p[0])); },
      .noise = Noise::uniform,
      .draw = [](Expr u, Parameters p) { return indicator(u < p[0]); },
      .has_rsample = false,
  });
  return family;
}

const Family& with_logits() {
  static const Family& family = Family::define({
      .name = "Bernoulli",
      .parameters = {{"logits must not be NaN", is_not_nan}},
      .support = zero_or_one,
      .log_prob = [](Expr k,
                     Parameters p) { return -fn::softplus(fn::select(k > 0, -1, 1) * p[0]); },
      .noise = Noise::uniform,
      .draw = [](Expr u, Parameters p) { return indicator(u < fn::sigmoid(p[0])); },
      .has_rsample = false,
  });
  return family;
}

}  // namespace

Bernoulli::Bernoulli(const Operand& probs) : Distribution(with_probs(), {probs}) {}

Bernoulli Bernoulli::from_logits(const Operand& logits) { return {with_logits(), {logits}}; }

}  // namespace leangrad::distributions
