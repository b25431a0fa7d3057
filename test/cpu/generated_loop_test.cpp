// Short tensors take the precompiled kernels, and long ones generated loops where there are any.
#include <bit>
#include <random>

#include "support.hpp"

namespace {

using lg::Expr;

// Its values are combined in a random order, so that more of them are live than there are
// registers.
Expr random_formula(unsigned seed, Expr x, Expr y, Expr scale, Expr flag) {
  std::mt19937 random(seed);
  std::vector<Expr> values = {x, y, scale, x * 0.0, y + 1.5};
  std::vector<Expr> flags = {flag};
  const auto any = [&](const std::vector<Expr>& from) { return from[random() % from.size()]; };
  for (unsigned step = 0; step < 3 + seed % 60; ++step) {
    const Expr a = any(values);
    const Expr b = any(values);
    const Expr p = any(flags);
    const Expr q = any(flags);
    const std::array conditions{a < b, a <= b, a == b, a != b, !p, p && q, p || q};
    flags.push_back(conditions[random() % conditions.size()]);
    const std::array choices{-a,
                             a + b,
                             a - b,
                             a * b + y,
                             a * b - x,
                             x - a * b,
                             a / b,
                             lg::abs(a),
                             lg::sqrt(a),
                             lg::floor(a),
                             lg::ceil(a),
                             lg::round(a),
                             lg::minimum(a, b),
                             lg::maximum(a, b),
                             lg::mul0(a, b),
                             lg::mul0(a - b, scale),
                             lg::where(p, a, b),
                             lg::where(p, a * b, 0),
                             lg::where(a < b, 0, x),
                             lg::where(p, lg::log(a), b)};
    values.push_back(choices[random() % choices.size()]);
  }
  // Selects keep one NaN from hiding every other value.
  Expr result = values.back();
  for (const Expr& value : values) result = lg::where(any(flags) && value == value, value, result);
  return result;
}

Tensor with_special_values(lg::Generator& rng, std::int64_t n, lg::DType dtype) {
  const Tensor special = lg::tensor({0.0, -0.0, inf, -inf, not_a_number, 0.5, 2.5, 1e-42, -1e-310});
  const Tensor chosen = lg::index_select(special, 0, (9 * lg::rand(rng, n)).to(lg::i64));
  return lg::where(lg::rand(rng, n) < 0.25, chosen, 3 * lg::randn(rng, n)).to(dtype);
}

std::size_t count_different(const Tensor& a, const Tensor& b) {
  const std::vector<double> left = a.to_vector();
  const std::vector<double> right = b.to_vector();
  std::size_t count = 0;
  for (std::size_t i = 0; i < left.size(); ++i) {
    const bool same =
        std::bit_cast<std::uint64_t>(left[i]) == std::bit_cast<std::uint64_t>(right[i]);
    count += same || (std::isnan(left[i]) && std::isnan(right[i])) ? 0 : 1;
  }
  return count;
}

// What `f` gives for pieces of the rows that are too short for a generated loop.
template <class F>
Tensor piece_by_piece(const Tensor& x, F f) {
  std::vector<Tensor> pieces;
  for (std::int64_t start = 0; start < x.size(0); start += 100) {
    pieces.push_back(f([&](const Tensor& each) {
      return lg::slice(each, 0, start, std::min(start + 100, x.size(0)));
    }));
  }
  return lg::cat(pieces);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(cpu_generated_loops, Fixture)

BOOST_AUTO_TEST_CASE(an_element_has_the_same_bits_in_a_long_tensor_as_in_a_short_one) {
  const std::array scales{0.75, -3.0, 0.0, inf, not_a_number};
  for (unsigned seed = 0; seed < 120; ++seed) {
    const auto f = lg::fuse([seed](Expr x, Expr y, Expr scale, Expr flag) {
      return random_formula(seed, x, y, scale, flag);
    });
    const lg::DType dtype = seed / 60 % 2 == 0 ? lg::f64 : lg::f32;
    const std::int64_t n = 1040 + (seed % 2 == 0 ? 0 : seed % 17);
    const Tensor x = with_special_values(rng, n, dtype);
    const Tensor y = with_special_values(rng, n, dtype);
    const Tensor flag = lg::rand(rng, n) < (seed % 7 == 0 ? 0.0 : 0.5);
    for (const double scale : {scales[seed % 2], scales[2 + seed % 3]}) {
      const Tensor expected =
          piece_by_piece(x, [&](auto part) { return f(part(x), part(y), scale, part(flag)); });
      BOOST_TEST_INFO("seed " << seed << ", scale " << scale);
      BOOST_CHECK_EQUAL(count_different(f(x, y, scale, flag), expected), 0);
    }
  }
}

BOOST_AUTO_TEST_CASE(scalar_code_gives_those_bits_too_in_any_mix_of_dtypes) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    const auto f = lg::fuse([seed](Expr x, Expr y, Expr scale, Expr flag) {
      return random_formula(3 * seed, x, y, scale, flag);
    });
    const lg::DType first = seed % 2 == 0 ? lg::f64 : lg::f32;
    const lg::DType second = seed / 2 % 2 == 0 ? lg::f64 : lg::f32;
    const auto twice = [&](const Tensor& x, const Tensor& y) {
      const Tensor z = f(x, y, 0.3, x < y);
      return f(z.to(second), y.to(second), -3.0, z > x);
    };
    const auto fast = lg::compile(twice);
    for (int call = 0; call < 4; ++call) {
      const Tensor x = with_special_values(rng, 1 + seed % 7, first);
      const Tensor y = with_special_values(rng, 1 + seed % 7, first);
      BOOST_TEST_INFO("seed " << seed);
      BOOST_CHECK_EQUAL(count_different(fast(x, y), twice(x, y)), 0);
    }
  }
}

BOOST_AUTO_TEST_CASE(totals_and_invariant_values_outnumber_the_registers) {
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    const Tensor x = lg::floor(8 * lg::rand(rng, 1003)).to(dtype);
    const auto hinges = lg::fuse([](Expr x, Expr shift) {
      std::array<Expr, 16> terms;
      for (int k = 0; k < std::ssize(terms); ++k) terms[k] = lg::where(x > k - 7, x * k, shift + k);
      return terms;
    });
    const auto sums = hinges.sum(x, lg::scalar(2.0).to(dtype));
    for (int k = 0; k < std::ssize(sums); ++k) {
      double expected = 0;
      for (const double each : x.to_vector()) expected += each > k - 7 ? each * k : 2 + k;
      CHECK_VALUES(sums[k], {expected}, 0);
    }
  }
}

BOOST_AUTO_TEST_CASE(sums_and_checks_reach_the_last_element_and_no_further) {
  const auto odd_numbers =
      lg::fuse([](Expr i, Expr keep) { return lg::where(keep, 2 * i + 1, 0) / (i < 1e9); });
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    for (std::int64_t n = 2040; n < 2060; ++n) {
      const Tensor i = lg::arange(n, {.dtype = dtype});
      CHECK_VALUES(odd_numbers.sum(i, i >= 0), {static_cast<double>(n * n)});
      const Tensor is_odd = lg::floor(i / 2) != i / 2;
      CHECK_VALUES(dist::Normal(lg::scalar(0.0).to(dtype), 1.0).mask(is_odd).log_prob_sum(0 * i),
                   {-0.91893853320467274 * static_cast<double>(n >> 1)}, 1e-7);
      BOOST_CHECK(std::isfinite(dist::Normal(0.0, n - i).log_prob_sum(i).item()));
      BOOST_CHECK_THROW(dist::Normal(0.0, n - 1 - i).log_prob_sum(i), lg::DomainError);
    }
  }
}

BOOST_AUTO_TEST_CASE(blocks_that_take_one_arm_lie_beside_those_that_take_both) {
  const auto f = lg::fuse([](Expr x, Expr y) {
    const Expr inner = lg::where(y < 0.5, lg::exp(x * y) * y, lg::sqrt(y) + x);
    return lg::where(x > 0, lg::log(x) * inner, lg::sin(x)) + lg::where(y < 0.5, x * x, 0);
  });
  const Tensor i = lg::arange(20'003.0);
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    const Tensor x = lg::sin(i / 1500).to(dtype);
    const Tensor y = lg::square(lg::cos(i / 2200)).to(dtype);
    const Tensor expected = piece_by_piece(x, [&](auto part) { return f(part(x), part(y)); });
    BOOST_CHECK_EQUAL(count_different(f(x, y), expected), 0);
  }
}

BOOST_AUTO_TEST_CASE(gradients_reach_broadcast_and_strided_inputs) {
  const auto f =
      lg::fuse([](Expr x, Expr row, Expr column) { return (x - row) * (x - row) * column; });
  for (const std::int64_t columns : {3, 37, 1500}) {
    const Tensor x = lg::transpose(lg::randn(rng, {columns, 200}));
    const Tensor row = lg::randn(rng, columns);
    const Tensor column = lg::randn(rng, {200, 1});
    const auto [value, grads] =
        lg::value_and_grad([&](const auto& a, const auto& b, const auto& c) {
          return f.sum(a, b, c);
        })(x, row, column);
    const Tensor slopes = 2 * (x - row) * column;
    CHECK_AGREES(grads[0], slopes);
    CHECK_AGREES(grads[1], -lg::sum(slopes, 0));
    CHECK_AGREES(grads[2], lg::unsqueeze(lg::sum(lg::square(x - row), 1), 1));
  }
}

BOOST_AUTO_TEST_CASE(a_temporary_is_overwritten_and_other_folds_work) {
  const auto f = lg::fuse([](Expr x, Expr keep) { return lg::where(keep, x * x - x, -x); });
  const Tensor i = lg::arange(4101.0);
  const Tensor expected = lg::where(i < 4000, i * (i - 1), -i);
  CHECK_AGREES(f(i + 0, i < 4000), expected);
  CHECK_VALUES(lg::compile([&](const Tensor& x) { return lg::amax(f(x, x < 4000)); })(i),
               {3999.0 * 3998});
}

BOOST_AUTO_TEST_SUITE_END()
