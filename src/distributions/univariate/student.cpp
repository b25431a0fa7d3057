// Student's t, and the Cauchy distribution, which is its case of one degree of freedom.
#include "autodiff/rules/pointwise.hpp"
#include "distributions/base/random_variates.hpp"
#include "distributions/univariate/incomplete.hpp"
#include "leangrad/distributions/continuous.hpp"
#include "ops/pointwise/partials.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

constexpr Parameter df_parameter{"df", positive_or_infinite};

// A standardised value z. Far out, a heavy tail is a power of |z|, and is taken from logarithms:
// z may overflow, and the chain rule through it would meet 1 / z^2, which underflows much sooner.
struct Standardised {
  Expr z, log_size;

  Standardised(Expr x, Expr loc, Expr scale)
      : z(standardise(x, loc, scale)), log_size(log(abs(x - loc)) - log(scale)) {}
  // The logarithms are right even where x is a draw that has overflowed.
  Standardised(Expr x, Expr loc, Expr scale, Logs logs) : Standardised(x, loc, scale) {
    log_size = where(abs(x) > 1e17 * maximum(abs(loc), 1),
                     where(x > 0, logs.of_x, logs.of_complement) - log(scale), log_size);
  }

  static Standardised of_size(Expr x, Expr scale, Logs logs) {
    Standardised size(x, 0, scale);
    size.log_size = logs.of_x - log(scale);
    return size;
  }

  // Beyond these, 1 + z^2 is one of its terms to every digit.
  Expr is_large() const { return abs(z) > 1e8; }
  Expr is_small() const { return abs(z) < 1e-8; }

  Expr log1p_square() const { return where(is_large(), 2 * log_size, log1p(square(z))); }
  Expr log_abs() const { return where(is_large() || is_small(), log_size, log(abs(z))); }
};

struct StudentTFormulas {
  static constexpr auto name = "StudentT";
  static constexpr std::array parameters{df_parameter, loc_parameter, scale_parameter};
  static constexpr Domain support = constraints::real;
  Expr df, loc, scale;

  Expr half() const { return 0.5 * clamp_max(df, effectively_infinite); }
  Expr spread() const { return scale * sqrt(2 * half()); }
  Expr t(Expr x) const { return standardise(x, loc, spread()); }

  Expr log_prob_of(const Standardised& t) const {
    return -(half() + 0.5) * t.log1p_square() - (lbeta(half(), 0.5) + log(spread()));
  }
  Expr log_prob(Expr x) const { return log_prob_of({x, loc, spread()}); }
  Expr log_prob(Expr x, Logs logs) const { return log_prob_of({x, loc, spread(), logs}); }

  // Of |x - loc|: t^2 / (1 + t^2) is a beta variable.
  Tails tails_of_size(Expr x) const {
    return beta_tails(0.5, half(), 2 * Standardised(x, loc, spread()).log_abs());
  }

  // At the centre log |t| has no derivative, and a series takes over.
  Tails tails(Expr x) const {
    const Expr bend = (half() + 0.5) * square(t(x));
    const Expr rise = t(x) * (1 - bend / 3) * exp(-lbeta(half(), 0.5));
    const Expr is_central = bend < 1e-6;
    return tails_from(is_central || t(x) < 0,
                      where(is_central, log1p(2 * rise), tails_of_size(x).log_survival) - ln2);
  }

  // A draw is a normal one, stretched by a power of a gamma one.
  static Tensor log_stretches(Generator& generator, const Shape& shape, const Tensor& df) {
    const Tensor half = 0.5 * clamp_max(df, effectively_infinite);
    return 0.5 * (log(half) - log_gamma_draws(generator, shape, half));
  }
  static Tensor sample(Generator& generator, const Shape& shape, const Tensor& df,
                       const Tensor& loc, const Tensor& scale) {
    const Tensor stretch = exp(log_stretches(generator, shape, df));
    return loc + scale * (stretch * standard_normal(generator, shape));
  }
  static DrawsWithLogs sample_with_logs(Generator& generator, const Shape& shape, const Tensor& df,
                                        const Tensor& loc, const Tensor& scale) {
    const Program& log_size = static_program(name, 4, [](Exprs in) {
      return where(isinf(in[0]), log(in[1]) + in[2] + log(abs(in[3])), log(abs(in[0])));
    });
    const Tensor log_stretch = log_stretches(generator, shape, df);
    const Tensor noise = standard_normal(generator, shape);
    const Tensor x = loc + scale * (exp(log_stretch) * noise);
    return {x, pointwise(log_size, x, scale, log_stretch, noise)};
  }

  Expr mean() const { return where(df > 1, loc, not_a_number); }
  Expr variance() const {
    return where(df > 2, square(scale) / (1 - 2 / df), where(df > 1, infinity, not_a_number));
  }
  Expr entropy() const {
    return (half() + 0.5) * fn::digamma_gap(half(), 0.5) + lbeta(half(), 0.5) + log(spread());
  }
};

struct HalfStudentTFormulas {
  static constexpr auto name = "HalfStudentT";
  static constexpr std::array parameters{df_parameter, scale_parameter};
  static constexpr Domain support = constraints::nonnegative;
  Expr df, scale;

  StudentTFormulas whole() const { return {df, 0, scale}; }
  Expr log_prob(Expr x, Logs logs) const {
    return whole().log_prob_of(Standardised::of_size(x, whole().spread(), logs)) + ln2;
  }
  Tails tails(Expr x) const { return whole().tails_of_size(x); }
  static Tensor sample(Generator& generator, const Shape& shape, const Tensor& df,
                       const Tensor& scale) {
    return abs(StudentTFormulas::sample(generator, shape, df, scalar(0.0), scale));
  }
  static DrawsWithLogs sample_with_logs(Generator& generator, const Shape& shape, const Tensor& df,
                                        const Tensor& scale) {
    const DrawsWithLogs signed_draws =
        StudentTFormulas::sample_with_logs(generator, shape, df, scalar(0.0), scale);
    return {abs(signed_draws.x), signed_draws.log_size};
  }
  Expr mean() const {
    const Expr half = whole().half();
    return where(df > 1, whole().spread() * exp(-lbeta(half, 0.5)) / (half - 0.5), infinity);
  }
  Expr variance() const { return where(df > 2, whole().variance() - square(mean()), infinity); }
  Expr entropy() const { return whole().entropy() - ln2; }
};

// tan(pi p / 2), which keeps its digits as p nears 1 if `rest` is 1 - p.
Expr tan_of_share(Expr p, Expr rest) {
  return where(p < rest, tan(pi / 2 * p), 1 / tan(pi / 2 * rest));
}

Tails either(Expr holds, const Tails& a, const Tails& b) {
  return {where(holds, a.log_cdf, b.log_cdf), where(holds, a.log_survival, b.log_survival)};
}

struct CauchyFormulas {
  static constexpr auto name = "Cauchy";
  static constexpr std::array parameters{loc_parameter, scale_parameter};
  static constexpr Domain support = constraints::real;
  Expr loc, scale;

  Expr log_prob_of(const Standardised& s) const {
    return -s.log1p_square() - (log(scale) + log_pi);
  }
  Expr log_prob(Expr x) const { return log_prob_of({x, loc, scale}); }
  Expr log_prob(Expr x, Logs logs) const { return log_prob_of({x, loc, scale, logs}); }
  Tails tails(Expr x) const {
    const Standardised s(x, loc, scale);
    const Expr angle = atan2(1, where(s.z < 0, -s.z, s.z));
    // Far out, the smaller tail is scale / (pi |x - loc|).
    const Tails far{-s.log_size - log_pi, log1p(-scale / abs(x - loc) / pi)};
    return either(s.is_large(), either(s.z < 0, far, mirrored(far)),
                  tails_from(s.z < 0, log(angle / pi)));
  }
  Expr icdf(Expr p) const {
    return loc + scale * where(p < 0.5, -tan_of_share(1 - 2 * p, 2 * p),
                               tan_of_share(2 * p - 1, 2 * (1 - p)));
  }
  static Expr mean() { return not_a_number; }
  static Expr variance() { return infinity; }
  Expr entropy() const { return log(4 * pi * scale); }
};

struct HalfCauchyFormulas {
  static constexpr auto name = "HalfCauchy";
  static constexpr std::array parameters{scale_parameter};
  static constexpr Domain support = constraints::nonnegative;
  Expr scale;

  CauchyFormulas whole() const { return {0, scale}; }
  Expr log_prob(Expr x, Logs logs) const {
    return whole().log_prob_of(Standardised::of_size(x, scale, logs)) + ln2;
  }
  Tails tails(Expr x) const {
    const Standardised s(x, 0, scale);
    const Expr angle = where(s.z < 1, atan(s.z), atan2(1, s.z));
    const Tails near{ln2 - log_pi + s.log_size, log1p(-2 / pi * s.z)};
    const Tails far{log1p(-2 / pi * (scale / x)), ln2 - log_pi - s.log_size};
    return either(s.is_large(), far,
                  either(s.is_small(), near, tails_from(s.z < 1, log(2 / pi * angle))));
  }
  Expr icdf(Expr p) const { return scale * tan_of_share(p, 1 - p); }
  static Expr mean() { return infinity; }
  static Expr variance() { return infinity; }
  Expr entropy() const { return whole().entropy() - ln2; }
};

}  // namespace

const Family& StudentT::family() { return Family::of<StudentTFormulas>(); }
const Family& HalfStudentT::family() { return Family::of<HalfStudentTFormulas>(); }
const Family& Cauchy::family() { return Family::of<CauchyFormulas>(); }
const Family& HalfCauchy::family() { return Family::of<HalfCauchyFormulas>(); }

}  // namespace leangrad::distributions
