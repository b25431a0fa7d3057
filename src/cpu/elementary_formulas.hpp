// Exponentials, logarithms and tanh without a branch or a table. The vector kernels and generated
// code both instantiate these, so an element has the same bits in either.
//
// `V` has an `Element` type, converts from a double, and has + - * / and <, and the other
// functions that appear here. Those named for bits treat each element
// as an unsigned integer, and `at_least` and `at_most` keep a NaN.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

#include "kernel/special/polynomial_coefficients.hpp"

namespace leangrad::detail {

template <class V>
class Elementary {
 public:
  /// e^x = 2^n e^r. The power is applied in halves, each of which is a normal number.
  static V exp(const V& x) {
    const Reduced parts = reduced(at_most(at_least(x, -underflow), overflow), 2 * bias);
    const V half = shift_left(shift_right(parts.exponent, 1), fraction_bits);
    return parts.times(half) * sub_bits(shift_left(parts.exponent, fraction_bits), half);
  }

  /// e^-|x|, for which one fixed factor keeps the power normal.
  static V decay(const V& x) {
    const Reduced parts = reduced(at_least(or_bits(x, -0.0), -underflow), bias + 64);
    return parts.times(shift_left(parts.exponent, fraction_bits)) * 0x1p-64;
  }

  static V log(const V& x) {
    const auto is_tiny = x < Limits::min();
    return log_plus(V::select(is_tiny, x * 0x1p54, x), or_end(x, V::select(is_tiny, -54, 0)));
  }

  /// With u = 1 + x rounded, log(1 + x) = log(u) - ((u - 1) - x) / u.
  static V log1p(const V& x) {
    const V u = x + 1;
    const V correction = excess_of(u, x);
    return log_plus(u, or_end(u, 0)) - V::select(V::equal(correction, correction), correction, 0);
  }

  /// The same bits in fewer steps, where x or else 1 + x is positive, normal and finite.
  static V usual_log(const V& x) { return log_plus(x, 0); }
  static V usual_log1p(const V& x) { return usual_log(x + 1) - excess_of(x + 1, x); }

  /// max(x, 0) + log(1 + e), for e = decay(x).
  static V softplus_given(const V& x, const V& e) {
    // log(1 + f) = 2 atanh(f / (2 + f)), where 1 + f is 1 + e or half of it, so that |f| < 0.42.
    const auto halves = V(std::numbers::sqrt2 - 1) < e;
    const V f = V::select(halves, mul_add(e, 0.5, -0.5), e);
    const V u = f / mul_add(f, 0.5, 1);
    const V series = polynomial(coefficients::atanh_ratio, u * u);
    return mul_add(u, series, V::select(halves, std::numbers::ln2, 0)) + at_least(x, 0);
  }

  /// 1 / (1 + e^-x), for e = decay(x).
  static V sigmoid_given(const V& x, const V& e) { return V::select(x < 0, e, 1) / (e + 1); }

  /// t / (t + 2), for t = e^2|x| - 1. Both are carried in two words, which needs fused products.
  static V tanh(const V& x) {
    const V sign = and_bits(x, -0.0);
    const V size = at_most(sub_bits(x, sign), 20);
    const auto [t, t_low] = expm1_in_words(size + size);
    const V sum = t + 2;
    const V sum_low = (at_most(t, 2) - (sum - at_least(t, 2))) + t_low;
    const V inverse = V(-1) / sum;
    const V minus_quotient = t * inverse;
    const V residual = mul_add(minus_quotient, sum_low, mul_add(minus_quotient, sum, t) + t_low);
    return or_bits(V(0) - mul_add(residual, inverse, minus_quotient), sign);
  }

 private:
  using T = typename V::Element;
  using Limits = std::numeric_limits<T>;
  using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

  static constexpr int fraction_bits = Limits::digits - 1;
  static constexpr int bias = Limits::max_exponent - 1;
  static constexpr double integers = 1 / Limits::epsilon();  // Its low bits count in ones.
  static constexpr double underflow = sizeof(T) == 8 ? 750 : 110;
  static constexpr double overflow = sizeof(T) == 8 ? 710 : 89;

  // log(2) in two parts, so that an exponent times the first is exact.
  static constexpr double log_two_high = sizeof(T) == 8 ? 0x1.62e42fee00000p-1 : 0x1.62ep-1;
  static constexpr double log_two_low = 0x1.62e42fee00000p-1 - log_two_high + 0x1.a39ef35793c76p-33;

  // x = n log(2) + r
  struct Reduced {
    V exponent;  // Its low bits are n, with an offset.
    V r, slope;  // e^r = 1 + r slope

    V times(const V& power_of_two) const { return mul_add(slope, r * power_of_two, power_of_two); }
  };

  static Reduced reduced(const V& x, int offset) {
    const double shifter = 1.5 * integers + offset;
    const V shifted = mul_add(x, std::numbers::log2e, shifter);
    const V n = shifted - shifter;
    const V r = mul_add(n, -log_two_low, mul_add(n, -log_two_high, x));
    return {shifted, r, mul_add(polynomial(coefficients::exp_rest, r), r, 1)};
  }

  struct Words {
    V high, low;
  };

  // For x from 0 to 40, e^x - 1 = 2^n p + (2^n - 1), where p = e^r - 1 = r + r w.
  static Words expm1_in_words(const V& x) {
    constexpr double shifter = 1.5 * integers + bias;
    const V shifted = mul_add(x, std::numbers::log2e, shifter);
    const V n = shifted - shifter;
    const V exact = mul_add(n, -log_two_high, x);
    const V r = mul_add(n, -log_two_low, exact);
    const V r_low = mul_add(n, -log_two_low, exact - r);

    const V w = r * polynomial(coefficients::expm1_rest, r);
    const V p = mul_add(r, w, r);
    const V p_low = mul_add(r, w, r - p) + mul_add(r_low, p, r_low);
    const V power = shift_left(shifted, fraction_bits);
    const V high = mul_add(power, p, power - 1);
    return {high, mul_add(power, p_low, mul_add(power, p, (power - 1) - high))};
  }

  static V excess_of(const V& u, const V& x) { return ((u - 1) - x) / u; }

  // The logarithm of what is not positive and finite, or else `usual`.
  static V or_end(const V& x, const V& usual) {
    const V end = V::select(V::equal(x, 0), -Limits::infinity(), Limits::quiet_NaN());
    return V::select(V(0) < x, V::select(V::equal(x, Limits::infinity()), x, usual), end);
  }

  // log(x) + more log(2). The first term is finite for any bits, and right for a normal x > 0.
  //
  // With x = 2^n (1 + f) and s = f / (2 + f), log(1 + f) = 2 atanh(s) = f - f^2 / 2 +
  // s (f^2 / 2 + R). The large terms are exact, so only the last additions round noticeably.
  static V log_plus(const V& x, const V& more) {
    constexpr auto least = std::bit_cast<Bits>(static_cast<T>(std::numbers::sqrt2 / 2));
    const V bits = add_bits(x, V::from_bits(std::bit_cast<Bits>(T{1}) - least));
    const V fraction = and_bits(bits, V::from_bits((Bits{1} << fraction_bits) - 1));
    const V f = add_bits(fraction, V::from_bits(least)) - 1;
    const V n = (or_bits(shift_right(bits, fraction_bits), integers) - (integers + bias)) + more;

    const V s = f / (f + 2);
    const V z = s * s;
    const V half_square = f * 0.5 * f;
    const V series = mul_add(z, polynomial(coefficients::atanh_rest, z), half_square);
    return mul_add(n, log_two_high, f - (half_square - mul_add(s, series, n * log_two_low)));
  }

  // The even and the odd terms are two chains, which halves the wait for Horner's one. The constant
  // term comes last, so that only it rounds much.
  template <std::size_t Terms64, std::size_t Terms32>
  static V polynomial(const coefficients::Polynomial<Terms64, Terms32>& fit, const V& x) {
    constexpr std::size_t terms = sizeof(T) == 8 ? Terms64 : Terms32;
    const double* constant = (sizeof(T) == 8 ? fit.f64.data() : fit.f32.data()) + terms - 1;
    const V square = x * x;
    const V odd = every_other<terms / 2>(constant - 1, square);
    return mul_add(mul_add(every_other<(terms - 1) / 2>(constant - 2, square), x, odd), x,
                   *constant);
  }

  template <std::size_t Terms>
  static V every_other(const double* lowest, const V& square) {
    if constexpr (Terms == 1) {
      return *lowest;
    } else {
      return mul_add(every_other<Terms - 1>(lowest - 2, square), square, *lowest);
    }
  }
};

}  // namespace leangrad::detail
