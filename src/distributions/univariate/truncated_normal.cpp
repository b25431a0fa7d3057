// Far into a tail, a density and a mass are both tiny. So each is taken relative to the density at
// the peak, the point of the interval that is nearest to loc.
#include <cmath>
#include <utility>

#include <boost/math/quadrature/gauss.hpp>

#include "distributions/base/formulas.hpp"
#include "leangrad/distributions/continuous.hpp"
#include "leangrad/ops/detach.hpp"
#include "ops/pointwise/partials.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

// The z with log_ndtr(z) = a. Below the range of ndtri, Newton's method polishes an asymptote.
constinit const Function ndtri_exp{
    .name = "ndtri_exp",
    .formula =
        [](const At& at) {
          Expr z = -sqrt(-2 * at.a - log(-4 * pi * at.a));
          for (int step = 0; step < 3; ++step) z -= (log_ndtr(z) - at.a) / fn::hazard(z);
          return where(at.a < -60 && at.a > -infinity, z, ndtri(exp(at.a)));
        },
    .partials = {[](const At& at) { return 1 / fn::hazard(at.y); }},
};

struct TruncatedNormalFormulas {
  static constexpr auto name = "TruncatedNormal";
  static constexpr std::array parameters{loc_parameter, scale_parameter,
                                         Parameter{"low", constraints::real, Bound::lower},
                                         Parameter{"high", constraints::real, Bound::upper}};
  static constexpr Domain support = constraints::real;
  Expr loc, scale, low, high;

  Expr z(Expr x) const { return standardise(x, loc, scale); }
  Expr width() const { return standardise(high, low, scale); }
  Expr peak() const { return where(high < loc, high, where(loc < low, low, loc)); }

  // The fall of the log-density from the peak to `steps` scales beyond it.
  Expr fall(Expr steps) const { return mul0(steps, 0.5 * steps + z(peak())); }
  Expr fall_to(Expr x) const { return fall(standardise(x, peak(), scale)); }

  // The logarithm of the integral of e^-fall over the interval, in scales.
  Expr log_mass() const {
    const Expr w = width();
    const Expr near = -abs(z(peak()));
    const Expr around_loc =
        log(erf(z(high) / sqrt2) - erf(z(low) / sqrt2)) + (half_log_two_pi - ln2);

    const Expr log_hazard = log(fn::hazard(near));
    const Expr log_far_share = w * (near - 0.5 * w) + log_hazard - log(fn::hazard(near - w));
    const Expr in_tail = log1mexp(log_far_share) - log_hazard;

    // Taylor's series about the middle c, whose coefficients are Hermite polynomials.
    const Expr c = near - 0.5 * w;
    const Expr u = square(c * w);
    const Expr v = square(w);
    const Expr series = (u - v) / 24 + (u * (u - 6 * v) + 3 * v * v) / 1920 +
                        (u * (u * (u - 15 * v) + 45 * v * v) - 15 * v * v * v) / 322560;
    const Expr in_sliver = log(w) + 0.5 * w * (near - 0.25 * w) + log1p(series);
    return where(high < loc || loc < low, where(w * (1 - c) < 0.1, in_sliver, in_tail), around_loc);
  }

  Expr log_prob(Expr x) const { return -fall_to(x) - (log_mass() + log(scale)); }

  Expr log_share(Expr from, Expr to) const {
    const TruncatedNormalFormulas part{loc, scale, from, to};
    return part.log_mass() - fall_to(part.peak()) - log_mass();
  }
  Tails tails(Expr x) const { return tails_from_smaller(log_share(low, x), log_share(x, high)); }

  // Across a sliver or far into a tail, the density falls from the peak almost exponentially.
  Expr exponential_icdf(Expr p) const {
    const Expr rises = high < loc;
    const Expr rate = abs(z(peak()));
    const Expr drop = rate * width();
    const Expr share = where(rises, 1 - p, p);
    const Expr log_left = where(share < 0.5, log1p(share * expm1(-drop)),
                                log(where(rises, p, 1 - p) + share * exp(-drop)));
    return where(drop < 1e-3, low + (high - low) * p,
                 peak() + where(rises, scale, -scale) * (log_left / rate));
  }

  // Newton's method on the logarithm of the smaller tail.
  Expr polished(Expr x, Expr p) const {
    const Expr is_lower = p < 0.5;
    for (int step = 0; step < 3; ++step) {
      const Expr log_tail = log_share(where(is_lower, low, x), where(is_lower, x, high));
      const Expr excess = where(is_lower, log_tail - log(p), log1p(-p) - log_tail);
      const Expr change = excess * exp(log_tail - log_prob(x));
      x -= where(isfinite(change), change, 0);
    }
    return x;
  }

  Expr icdf(Expr p) const {
    // ndtr(z) = (1 - p) ndtr(z(low)) + p ndtr(z(high)), and the same holds for the upper tails.
    const auto log_tail = [&](int side) {
      return logaddexp(log1p(-p) + log_ndtr(side * z(low)), log(p) + log_ndtr(side * z(high)));
    };
    const Expr is_lower = log_tail(1) < log_tail(-1);
    const Expr inverted = loc + where(is_lower, scale, -scale) *
                                    ndtri_exp(where(is_lower, log_tail(1), log_tail(-1)));

    // That measures from loc, and so loses digits when the mass is narrow beside its distance.
    const Expr is_narrow = width() < 0.1 || abs(z(peak())) > 10;
    const Expr x = where(is_narrow, polished(exponential_icdf(p), p), inverted);
    return where(p == 0, beside_end(low, p),
                 where(p == 1, beside_end(high, p - 1), clamp(x, low, high)));
  }

  // Taylor's series in a `change` of the probability, which is zero but has derivatives.
  Expr beside_end(Expr end, Expr change) const {
    const Expr step = mul0(change, exp(-log_prob(end)));
    return end + step + mul0(square(step), 0.5 * z(end) / scale);
  }

  // The closed forms of the moments cancel in a tail and in a sliver. Gauss's rule on each side of
  // the peak, out to where the density has fallen by 40, does not.
  template <class F>
  Expr expectation(F of_steps) const {
    using Rule = boost::math::quadrature::gauss<double, 30>;
    const Expr distance = abs(detach(z(peak())));
    const Expr reach = 80 / (distance + hypot(distance, std::sqrt(80.0)));
    Expr sum = 0;
    Expr mass = 0;
    for (const auto& [end, side] : {std::pair(low, -1), std::pair(high, 1)}) {
      const Expr half = 0.5 * clamp(standardise(end, peak(), scale), -reach, reach);
      for (std::size_t i = 0; i < 2 * Rule::abscissa().size(); ++i) {
        const Expr steps = half * (1 + (i % 2 == 0 ? 1 : -1) * Rule::abscissa()[i / 2]);
        const Expr weight = side * Rule::weights()[i / 2] * half * exp(-fall(steps));
        sum += weight * of_steps(steps);
        mass += weight;
      }
    }
    return sum / mass;
  }

  Expr mean_steps() const {
    return expectation([](Expr steps) { return steps; });
  }
  Expr mean() const { return peak() + scale * mean_steps(); }
  Expr variance() const {
    const Expr centre = mean_steps();
    return expectation([&](Expr steps) { return square(scale * (steps - centre)); });
  }
  Expr entropy() const {
    return expectation([&](Expr steps) { return fall(steps); }) + log_mass() + log(scale);
  }
};

}  // namespace

const Family& TruncatedNormal::family() { return Family::of<TruncatedNormalFormulas>(); }

}  // namespace leangrad::distributions
