// lgamma and its derivatives. Each is an asymptotic series for a large argument, a recurrence for a
// small one, and a reflection for a negative one.
#include <cmath>
#include <limits>
#include <numbers>

#include "core/non_finite.hpp"
#include "cpu/isa/elementary.hpp"
#include "cpu/isa/loops.hpp"
#include "cpu/isa/piecewise_polynomial.hpp"
#include "cpu/isa/sleef.hpp"
#include "kernel/special/bernoulli.hpp"

namespace leangrad::detail::isa {
namespace {

template <class V>
constexpr int series_terms = is_f64<V> ? bernoulli_terms : bernoulli_terms / 2;

template <int Terms>
constexpr std::array<double, Terms> highest_first(double (*term)(int)) {
  std::array<double, Terms> coefficients{};
  for (int k = 1; k <= Terms; ++k) coefficients[Terms - k] = term(k);
  return coefficients;
}

// The sum of term(k) u^(k - 1).
template <double (*term)(int), class V>
HWY_INLINE V series(V u) {
  static constexpr auto coefficients = highest_first<series_terms<V>>(term);
  return horner(coefficients, u);
}

// For x >= -1/2. With x = n + t, Gamma(x) is Gamma(2 + t) times or over a short product, so the
// roots at 1 and 2 keep their digits. Every case takes one logarithm, and they share it.
template <class V>
HWY_INLINE V lgamma_right(V x) {
  const V one = splat<V>(1);
  const V n = hn::Round(x + splat<V>(0.25));  // This split cancels least around the minimum.
  const V t = x - n;
  V product = hn::IfThenElse(n < one, hn::MulAdd(hn::Abs(x), x, hn::Abs(x)),
                             hn::IfThenElse(n == one, x, one));
  for (int k = 2; k < asymptotic_from; ++k) {
    product = hn::IfThenElse(splat<V>(k) < n, product * (splat<V>(k) + t), product);
  }
  const auto is_small = x < splat<V>(asymptotic_from);
  const V log = isa::log(hn::IfThenElse(is_small, product, x));

  const auto small = [&] {
    const V shift = hn::IfThenElse(n > one, log, hn::Neg(log));
    return hn::MulAdd(t, evaluate(coefficients::lgamma_near_two, t), shift);
  };
  const V r = one / x;
  const V rest = hn::MulAdd(r, series<lgamma_term>(r * r), splat<V>(half_log_two_pi - 0.5));
  return patch(is_small, small, hn::MulAdd(x - splat<V>(0.5), log - one, rest));
}

// Gamma(x) Gamma(-x) = -pi / (x sin(pi x)).
template <class V>
HWY_INLINE V lgamma(V x) {
  const auto is_left = x < splat<V>(-0.5);
  const V right = lgamma_right(hn::IfThenElse(is_left, hn::Neg(x), x));
  const auto reflected = [&] {
    const V sine = sleef::sinpi(x - hn::Round(x));
    const V finite =
        hn::Neg(sleef::log(hn::Abs(x * sine) * splat<V>(std::numbers::inv_pi))) - right;
    return hn::IfThenElse(x == hn::Round(x), splat<V>(infinity), finite);
  };
  return patch(is_left, reflected, right);
}

// Most arguments are counts.
constexpr int tabled = 256;
template <class T>
std::array<T, tabled> lgamma_of_integers;

template <class V>
HWY_INLINE V lgamma_or_lookup(V x) {
  using T = hn::TFromV<V>;
  const auto is_tabled = hn::And(x == hn::Floor(x), hn::And(x > splat<V>(0), x < splat<V>(tabled)));
  const auto looked_up = [&] {
    const auto positions =
        hn::BitCast(Tag<hwy::MakeSigned<T>>(), hn::IfThenElseZero(is_tabled, x) +
                                                   splat<V>(1 / std::numeric_limits<T>::epsilon()));
    return hn::GatherIndex(Tag<T>(), lgamma_of_integers<T>.data(),
                           positions & hn::Set(Tag<hwy::MakeSigned<T>>(), tabled - 1));
  };
  return hn::AllTrue(Tag<T>(), is_tabled) ? looked_up() : patch(is_tabled, looked_up, lgamma(x));
}

// For x from 0 to `asymptotic_from`. digamma(z + 1) = digamma(z) + 1 / z carries it into [1, 2],
// and the reciprocals add up as one fraction.
template <class V>
HWY_INLINE V digamma_small(V x) {
  const V one = splat<V>(1);
  const auto steps_up = x < one;
  V z = hn::IfThenElse(steps_up, x + one, x);
  V numerator = hn::IfThenElseZero(steps_up, hn::Neg(one));
  V denominator = hn::IfThenElse(steps_up, x, one);
  for (int step = 2; step < asymptotic_from; ++step) {
    const auto steps_down = z > splat<V>(2);
    z = hn::IfThenElse(steps_down, z - one, z);
    numerator = hn::IfThenElse(steps_down, hn::MulAdd(numerator, z, denominator), numerator);
    denominator = hn::IfThenElse(steps_down, denominator * z, denominator);
  }
  constexpr auto root = is_f64<V> ? coefficients::digamma_root_f64 : coefficients::digamma_root_f32;
  const V from_root = z - splat<V>(root[0]) - splat<V>(root[1]);
  return hn::MulAdd(from_root, evaluate(coefficients::digamma_near_root, z) / z,
                    numerator / denominator);
}

template <class V>
HWY_INLINE V digamma_right(V x) {
  const auto large = [&] {
    const V r = splat<V>(1) / x;
    return hn::NegMulAdd(r, hn::MulAdd(r, series<digamma_term>(r * r), splat<V>(0.5)), isa::log(x));
  };
  return patch(x >= splat<V>(asymptotic_from), large, digamma_small(x));
}

// digamma(x) = digamma(1 - x) - pi cot(pi x).
template <class V>
HWY_INLINE V digamma(V x) {
  const auto is_left = x < splat<V>(0);
  const V right = digamma_right(hn::IfThenElse(is_left, splat<V>(1) - x, x));
  const auto reflected = [&] {
    const V t = x - hn::Round(x);
    const V finite = right - splat<V>(std::numbers::pi) * sleef::cospi(t) / sleef::sinpi(t);
    return hn::IfThenElse(t == splat<V>(0), splat<V>(not_a_number), finite);
  };
  return patch(is_left, reflected, right);
}

template <class V>
HWY_INLINE V power(V x, int n) {
  V result = splat<V>(1);
  for (; n > 1; n /= 2, x = x * x) {
    if (n % 2 == 1) result = result * x;
  }
  return result * x;
}

// The sum of n! / (x + k)^(n + 1) over k >= 0, for x >= 0: term by term up to z = x + k >= n + 10,
// and by Euler and Maclaurin's series from there. It is summed in units of (n - 1)! / x^n, so that
// nothing overflows unless the result does.
template <class V>
HWY_NOINLINE V zeta_sum(int n, V x) {
  const V one = splat<V>(1);
  const V far = splat<V>(n + 10);
  V head = splat<V>(0);
  V steps = splat<V>(0);
  V z = x;
  V ratio = one;  // x / z
  for (auto is_near = z < far; !hn::AllFalse(hn::DFromV<V>(), is_near); is_near = z < far) {
    head = head + hn::IfThenElseZero(is_near, power(ratio, n + 1));
    steps = steps + hn::IfThenElseZero(is_near, one);
    z = x + steps;
    ratio = hn::IfThenElse(is_near, x / z, ratio);
  }

  static constexpr auto coefficients = highest_first<series_terms<V>>(polygamma_term);
  const V r = one / z;
  V tail = splat<V>(0);
  V factor = splat<V>(n + 2 * series_terms<V> - 1);
  for (const double coefficient : coefficients) {
    tail = (tail + splat<V>(coefficient)) * (factor * (factor - one) * (r * r));
    factor = factor - splat<V>(2);
  }
  tail = (hn::MulAdd(splat<V>(0.5 * n), r, tail) + one) * power(ratio, n);

  V unit = one / x;
  for (int j = 1; j < n; ++j) unit = unit * (splat<V>(j) / x);
  return unit * hn::MulAdd(splat<V>(n) / x, head, tail);
}

// Summed over every integer k the terms have period 1, which gives the reflection.
template <class V>
HWY_INLINE V polygamma(int n, V x) {
  const V one = splat<V>(1);
  const V sign = splat<V>(n % 2 == 1 ? 1 : -1);
  const auto is_left = x < splat<V>(0);
  const V right = zeta_sum(n, hn::IfThenElse(is_left, one - x, x));
  const auto reflected = [&] {
    // At a pole this is inf + inf for odd n, and -inf + inf for even n.
    return sign * zeta_sum(n, x - hn::Floor(x)) + zeta_sum(n, hn::Ceil(x) - x) - right;
  };
  return patch(is_left, reflected, sign * right);
}

template <class T>
constexpr void define_gamma_functions(Definer<T>& define) {
  using V = Vector<T>;
  define.costly(Opcode::lgamma, [](V a) { return lgamma_or_lookup(a); });
  define.costly(Opcode::digamma, [](V a) { return digamma(a); });
  define.costly(Opcode::polygamma,
                [](V a, V b) { return polygamma(static_cast<int>(hn::GetLane(a)), b); });
}

}  // namespace

void add_gamma_functions(Kernels& kernels) {
  long double log_factorial = 0;
  for (int n = 1; n < tabled; log_factorial += std::log(static_cast<long double>(n++))) {
    lgamma_of_integers<float>[n] = static_cast<float>(log_factorial);
    lgamma_of_integers<double>[n] = static_cast<double>(log_factorial);
  }
  add_families<float, define_gamma_functions, OpcodeFamily::gamma_function>(kernels.f32);
  add_families<double, define_gamma_functions, OpcodeFamily::gamma_function>(kernels.f64);
}

}  // namespace leangrad::detail::isa
