#include "leangrad/distributions/normal.hpp"

#include <limits>

#include "distributions/family.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

constexpr double half_log_two_pi = 0.91893853320467274178;

const Family& normal() {
  static const Family& family = Family::define({
      .name = "Normal",
      .parameters = {{"loc must be finite",
                      [](Expr x) { return fn::abs(x) < std::numeric_limits<double>::infinity(); }},
                     {"scale must be positive", [](Expr x) { return x > 0; }}},
      .support = {"the value must not be NaN", is_not_nan},
      .log_prob =
          [](Expr value, Parameters p) {
            const Expr z = fn::standardise(value, p[0], p[1]);
            return -0.5 * (z * z) - (fn::log(p[1]) + half_log_two_pi);
          },
      .noise = Noise::normal,
      .draw = [](Expr noise, Parameters p) { return p[0] + p[1] * noise; },
      .has_rsample = true,
  });
  return family;
}

}  // namespace

Normal::Normal(const Operand& loc, const Operand& scale) : Distribution(normal(), {loc, scale}) {}

}  // namespace leangrad::distributions
