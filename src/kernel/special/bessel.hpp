// The modified Bessel functions I0 and I1 times e^-|x|, and their derivatives of every order.
// For large x the two agree in their leading term, so their difference, on which every derivative
// rests, is computed by itself. Both backends compile this file.
#pragma once

#include <array>
#include <cmath>

namespace leangrad::detail::bessel {

// From `scripts/fit_polynomials.py bessel`: the coefficients of the powers of the distance from the
// middle of the range, the highest first.

/// x^(1/2) i1e(x), in 1 / x, from 0.125 to 0.5.
constexpr auto middle_i1() {
  return std::array{
      685041110975.3462,   -182694720904.86075, -139491810966.9355,   44777387200.84349,
      8629600125.340893,   -3414480588.3196545, -274735748.63395375,  94923657.26738463,
      32004500.67387231,   -8895679.874009078,  -235888.54406300496,  507178.93048770033,
      -213821.22347748975, 71248.06008422743,   -14220.434422618471,  -855.7230672463467,
      2071.961221543336,   -940.2223462827785,  216.9962096438049,    9.815622099106026,
      -31.262009565621405, 12.330817750752024,  -0.8251088555733687,  -1.4328884463131684,
      0.544275771708392,   0.15200521886527396, -0.11063261197794891, -0.2040115807184552,
      0.34521065528124606};
}

/// x^(3/2) (i0e(x) - i1e(x)), in 1 / x, from 0.125 to 0.5.
constexpr auto middle_gap() {
  return std::array{
      403601932412522.9,   -122960257622582.27,  -83135251009762.28,  29280966873768.125,
      6018150286262.576,   -2482177508857.7085,  -285305654267.09186, 114687709860.81444,
      18848388198.17829,   -6903649472.916776,   -21159347.80967298,  169723275.7917696,
      -41820242.46906862,  19337020.372247577,   -6851361.414599907,  1328051.4745367535,
      32858.6691531679,    -151454.07285589186,  72943.36880872943,   -20262.89737099705,
      2102.2723300642865,  1169.9897640998665,   -761.5451667225492,  206.86094188295243,
      -1.9952928671574548, -22.43557081087636,   7.995077112960733,   0.33392300369032896,
      -1.0603577617969955, 0.023444025277039565, 0.17115117284544473, 0.2363589466151406};
}

/// x^(1/2) i1e(x), in 1 / x, from 0 to 0.125.
constexpr auto far_i1() {
  return std::array{
      1.1102722039051611e+17, -2.9375977914982748e+16, -3149641386756246.0,  818774974009926.1,
      44357487722301.54,      -10684071349310.59,      -449162400058.0891,   87876231922.67575,
      4037260395.427996,      -500398098.75728524,     -34620302.12966188,   1568383.748834584,
      247200.9462193668,      7528.991962153245,       -579.4542395694502,   -100.47699302476995,
      -11.577218035548395,    -1.6779019628304492,     -0.36530881523092695, -0.12025267810461403,
      -0.06159788932391632,   -0.056124355540832706,   -0.15599323509177224, 0.38939845902587233};
}

/// x^(3/2) (i0e(x) - i1e(x)), in 1 / x, from 0 to 0.125.
constexpr auto far_gap() {
  return std::array{-6.517596898647355e+23, -2.76977968911367e+23,  2.5791522714036084e+22,
                    8.737892364379995e+21,  -4.766150677471147e+20, -1.2827246789231231e+20,
                    5.507443622177155e+18,  1.1809697849643366e+18, -4.499769532715365e+16,
                    -7863567278741402.0,    277262413900576.25,     42400914461005.19,
                    -1298280382079.2034,    -207207722517.19803,    3777208560.129725,
                    982139256.4683946,      9042885.075656744,      -3911582.14449776,
                    -240594.66118683957,    335.2681936818541,      1079.071815110218,
                    125.43086050438068,     14.293616767633617,     2.2731202152112466,
                    0.5350433640434452,     0.1840578904867377,     0.09573613755970661,
                    0.08501216198858529,    0.20444880670617194};
}

template <class Coefficients>
double polynomial(const Coefficients& coefficients, double t) {
  double sum = 0;
  for (const double coefficient : coefficients) sum = sum * t + coefficient;
  return sum;
}

/// i0e(x), i1e(x), their difference, and i1e(x) / x.
struct Values {
  double i0, i1, gap, ratio;
};

/// For x >= 0. Below 2 it sums the power series of I0 and of 2 I1 / x.
inline Values values_at(double x) {
  if (x < 2) {
    const double q = 0.25 * x * x;
    double even = 1;
    double odd = 1;
    for (int n = 12; n > 0; --n) {
      even = 1 + even * (q / (n * n));
      odd = 1 + odd * (q / (n * (n + 1)));
    }
    const double scale = std::exp(-x);
    const double ratio = 0.5 * odd * scale;
    return {even * scale, x * ratio, (even - 0.5 * x * odd) * scale, ratio};
  }
  const double r = 1 / x;
  const double i1 = x < 8 ? polynomial(middle_i1(), r - 0.3125) : polynomial(far_i1(), r - 0.0625);
  const double gap =
      (x < 8 ? polynomial(middle_gap(), r - 0.3125) : polynomial(far_gap(), r - 0.0625)) / x;
  const double root = std::sqrt(x);
  return {(i1 + gap) / root, i1 / root, gap / root, i1 / root / x};
}

/// m(order) / m(1), where m(k) is the size of the k-th derivative of i0e at x > 0. Kummer's
/// equation gives x m(k + 2) = (2x + k + 1) m(k + 1) - (2k + 1) m(k). That is stable only
/// downwards, as a continued fraction for the ratios of neighbours.
inline double over_first_derivative(int order, double x) {
  double ratio = 0;
  double product = 1;
  for (int k = 2 * order + 64; k > 0; --k) {
    ratio = (2 * k + 1) / (k + 1 + x * (2 - ratio));
    if (k < order) product *= ratio;
  }
  return product;
}

/// A derivative of I0 at 0. It is that of i0e too, if |x| has the slope 0 there.
inline double at_zero(int order) {
  double result = order % 2 == 0 ? 1 : 0;
  for (int k = 2; k <= order; k += 2) result *= (k - 1.0) / k;
  return result;
}

/// The derivative of i0e of an order, which may be 0.
inline double i0e(int order, double x) {
  if (x == 0) return at_zero(order);
  const Values at = values_at(std::abs(x));
  if (order == 0) return at.i0;
  const double size = order == 1 ? at.gap : at.gap * over_first_derivative(order, std::abs(x));
  return x > 0 && order % 2 == 1 ? -size : size;
}

/// The same for i1e, which is i0e' + sign(x) i0e.
inline double i1e(int order, double x) {
  if (order >= 2) return i0e(order + 1, x) + (x > 0 ? 1 : x < 0 ? -1 : 0) * i0e(order, x);
  const Values at = values_at(std::abs(x));
  if (order == 1) return at.gap - at.ratio;
  return x == 0 ? x : x < 0 ? -at.i1 : at.i1;
}

}  // namespace leangrad::detail::bessel
