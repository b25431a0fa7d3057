// Student's t, and the Cauchy distribution, which is its case of one degree of freedom.
#include "distributions/draws.hpp"
#include "distributions/incomplete.hpp"
#include "leangrad/distributions/continuous.hpp"
#include "ops/partials.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

constexpr Parameter df_parameter{"df", positive_or_infinite};

struct StudentTFormulas {
  static constexpr auto name = "StudentT";
  static constexpr std::array parameters{df_parameter, loc_parameter, scale_parameter};
  static constexpr Domain support = constraints::real;
  Expr df, loc, scale;

  Expr half() const { return 0.5 * clamp_max(df, effectively_infinite); }
  Expr spread() const { return scale * sqrt(2 * half()); }
  Expr t(Expr x) const { return standardise(x, loc, spread()); }

  Expr log_prob_given(Expr log1p_t_square) const {
    return -(half() + 0.5) * log1p_t_square - (lbeta(half(), 0.5) + log(spread()));
  }
  Expr log_prob(Expr x) const { return log_prob_given(log1p_square(t(x))); }

  // Of |x - loc|: t^2 / (1 + t^2) is a beta variable.
  Tails tails_of_size(Expr x) const { return beta_tails(0.5, half(), 2 * log(abs(t(x)))); }

  // At the centre log |t| has no derivative, and a series takes over.
  Tails tails(Expr x) const {
    const Expr bend = (half() + 0.5) * square(t(x));
    const Expr rise = t(x) * (1 - bend / 3) * exp(-lbeta(half(), 0.5));
    const Expr is_central = bend < 1e-6;
    return tails_from(is_central || t(x) < 0,
                      where(is_central, log1p(2 * rise), tails_of_size(x).log_survival) - ln2);
  }

  static Tensor sample(Generator& generator, const Shape& shape, const Tensor& df,
                       const Tensor& loc, const Tensor& scale) {
    const Tensor half = 0.5 * clamp_max(df, effectively_infinite);
    const Tensor stretch = exp(0.5 * (log(half) - log_gamma_draws(generator, shape, half)));
    return loc + scale * (stretch * standard_normal(generator, shape));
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
    return whole().log_prob_given(log1p_square(whole().t(x), logs.of_x - log(whole().spread()))) +
           ln2;
  }
  Tails tails(Expr x) const { return whole().tails_of_size(x); }
  static Tensor sample(Generator& generator, const Shape& shape, const Tensor& df,
                       const Tensor& scale) {
    return abs(StudentTFormulas::sample(generator, shape, df, scalar(0.0), scale));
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

struct CauchyFormulas {
  static constexpr auto name = "Cauchy";
  static constexpr std::array parameters{loc_parameter, scale_parameter};
  static constexpr Domain support = constraints::real;
  Expr loc, scale;

  Expr z(Expr x) const { return standardise(x, loc, scale); }
  Expr log_prob(Expr x) const { return -log1p_square(z(x)) - (log(scale) + log_pi); }
  Tails tails(Expr x) const {
    return tails_from(z(x) < 0, log(atan2(1, where(z(x) < 0, -z(x), z(x))) / pi));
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
    return -log1p_square(whole().z(x), logs.of_x - log(scale)) - (log(scale) + (log_pi - ln2));
  }
  Tails tails(Expr x) const {
    return tails_from(x < scale, log(2 / pi * where(x < scale, atan2(x, scale), atan2(scale, x))));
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
