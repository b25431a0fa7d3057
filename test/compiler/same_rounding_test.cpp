// Fused and compiled code must round as the separate operations do.
#include "support.hpp"

namespace {

// One element, scalar code, the short path, and generated loops with a ragged end.
constexpr std::array sizes = {1, 3, 40, 300, 1027};

Outcome is_same(const Tensor& actual, const Tensor& expected) {
  return has_values(actual, expected.to_vector(), 0);
}

// `f` takes two tensors or two expressions.
template <class F>
void check_every_form(F f, const Tensor& a, const Tensor& b) {
  const Tensor expected = f(a, b);
  const auto eager = [f](const Tensor& x, const Tensor& y) { return f(x, y); };
  BOOST_CHECK(is_same(lg::compile(eager)(a, b), expected));
  BOOST_CHECK(is_same(lg::fuse(f)(a, b), expected));
  BOOST_CHECK(is_same(lg::vjp(lg::fuse(f), a, b).value, expected));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(compiler_same_rounding, Fixture)

BOOST_AUTO_TEST_CASE(equal_products_cancel) {
  const auto half_chord = [](const auto& r, const auto& x) { return lg::sqrt(r * r - x * x); };
  const auto fast = lg::compile([&](const Tensor& r, const Tensor& x) { return half_chord(r, x); });
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    for (const int n : sizes) {
      for (int trial = 0; trial < 1 + 16 / n; ++trial) {
        const Tensor r = lg::rand(rng, n).to(dtype);
        CHECK_VALUES(fast(r, r * 1), std::vector(n, 0.0));
        CHECK_VALUES(lg::fuse(half_chord)(r, r * 1), std::vector(n, 0.0));
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(a_product_rounds_before_it_is_added) {
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    for (const int n : sizes) {
      check_every_form(
          [](const auto& a, const auto& b) {
            return (a * b + 0.3) * (b - a * 0.7) * (b * b - a) + lg::pow(a, 2);
          },
          lg::randn(rng, n).to(dtype), lg::randn(rng, n).to(dtype));
    }
  }
}

BOOST_AUTO_TEST_CASE(equal_products_cancel_in_a_gradient) {
  const auto f = [](const Tensor& w, const Tensor& a, const Tensor& b, const Tensor& c) {
    return lg::sum(w * a * b - w * c * b);
  };
  const auto fused = [](const Tensor& w, const Tensor& a, const Tensor& b, const Tensor& c) {
    return lg::fuse([](auto v, auto x, auto y, auto z) { return v * x * y - v * z * y; })
        .sum(w, a, b, c);
  };
  for (const int n : sizes) {
    const Tensor a = lg::randn(rng, n);
    const Tensor b = lg::randn(rng, n);
    CHECK_VALUES(lg::compile(lg::grad(f))(b, a, b, a * 1), std::vector(n, 0.0));
    CHECK_VALUES(lg::grad(fused)(b, a, b, a * 1), std::vector(n, 0.0));
  }
}

BOOST_AUTO_TEST_CASE(simplifying_keeps_signs_overflows_and_ties) {
  const Tensor x = lg::tensor({-0.0, 0.0, 1.5e308, 5e-324, 1.0});
  check_every_form([](const auto& a, const auto& /*b*/) { return 1 / (a + 0); }, x, x);
  check_every_form([](const auto& a, const auto& /*b*/) { return 1 / (a - -0.0); }, x, x);
  check_every_form([](const auto& a, const auto& /*b*/) { return (a + a) * 0.5; }, x, x);
  check_every_form([](const auto& a, const auto& /*b*/) { return a * 0.5 * 2; }, x, x);
  check_every_form([](const auto& a, const auto& b) { return 1 / lg::where(a > 9, a * b, -0.0); },
                   x, x);

  const auto steps =
      lg::fuse([](lg::Expr a) { return lg::where(a > 0, 0.1, 0) + lg::where(a > 0, 0.6, 0); });
  CHECK_VALUES(steps(lg::ones(1).to(lg::f32)), {0.1F + 0.6F}, 0);
}

BOOST_AUTO_TEST_CASE(sums_that_reach_an_edge_keep_their_order) {
  const auto angle = [](const Tensor& a, const Tensor& b) {
    return lg::acos(lg::sum(a * b, -1) / (lg::norm(a, -1) * lg::sqrt(lg::sum(b * b, -1))));
  };
  const auto spread = [](const Tensor& a) {
    return lg::sqrt(lg::mean(a * a) - lg::square(lg::mean(a)));
  };
  const auto reaches = [](const Tensor& a, const Tensor& total) { return lg::sum(a * a) >= total; };
  const auto fast_angle = lg::compile(angle);
  const auto fast_spread = lg::compile(spread);
  const auto fast_reaches = lg::compile(reaches);
  for (const Shape& shape : {Shape{3}, Shape{13}, Shape{100}, Shape{2100}, Shape{70, 3}}) {
    for (int trial = 0; trial < 6; ++trial) {
      const Tensor a = lg::randn(rng, shape).to(trial < 4 ? lg::f64 : lg::f32);
      BOOST_CHECK(is_same(fast_angle(a, a * 1), angle(a, a)));
      BOOST_CHECK(fast_reaches(a, lg::sum(a * a)).item<bool>());
      const Tensor level = 0 * a + lg::amax(a);
      BOOST_CHECK(is_same(fast_spread(level), spread(level)));
    }
  }
}

BOOST_AUTO_TEST_CASE(an_edge_is_found_however_it_is_spelled) {
  using Edge = Tensor (*)(const Tensor& a, const Tensor& b);
  const std::array<Edge, 6> zero_if_equal = {
      [](const Tensor& a, const Tensor& b) { return lg::pow(a - b, 0.5); },
      [](const Tensor& a, const Tensor& b) { return lg::sqrt(-1 * a + b); },
      [](const Tensor& a, const Tensor& b) { return lg::sqrt(lg::log(a / b)); },
      [](const Tensor& a, const Tensor& b) { return lg::sqrt(lg::sin(a - b)); },
      [](const Tensor& a, const Tensor& b) { return a - b != 0; },
      [](const Tensor& a, const Tensor& b) { return (a / b).to(lg::i64) - 1; }};
  for (const Edge edge : zero_if_equal) {
    const auto fast = lg::compile(
        [&](const Tensor& x, const Tensor& total) { return edge(lg::sum(x * x), total); });
    for (const int n : {13, 2100}) {
      for (int trial = 0; trial < 8; ++trial) {
        const Tensor x = lg::randn(rng, n);
        CHECK_VALUES(fast(x, lg::sum(x * x)), {0});
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(a_logistic_function_that_reaches_an_edge_keeps_its_bits) {
  const auto both = [](const Tensor& x) { return lg::softplus(x) * lg::sigmoid(x); };
  const auto gap =
      lg::compile([&](const Tensor& x, const Tensor& y) { return lg::sqrt(both(x) - y); });
  for (int trial = 0; trial < 40; ++trial) {
    const Tensor x = 3 * lg::randn(rng, {});
    CHECK_VALUES(gap(x, both(x)), {0});
  }
}

BOOST_AUTO_TEST_CASE(fused_integers_are_exact_or_refused) {
  using lg::Expr;
  const auto integers = [](std::int64_t each) {
    return lg::tensor(std::vector<std::int64_t>{7, each});
  };
  const Tensor large = integers(std::int64_t{1} << 60);
  const Tensor next = integers((std::int64_t{1} << 60) + 1);
  const Tensor x = lg::full(2, 0.5);
  const auto elapsed = lg::fuse([](Expr a, Expr b, Expr rate) { return (b - a) * rate; });
  const auto if_less = lg::fuse([](Expr a, Expr b, Expr y) { return lg::where(a < b, y, 0); });
  const auto both = lg::fuse([](Expr a, Expr y) { return std::array{a, y}; });
  const char* message = "must be below 2^53 in size";
  CHECK_THROWS(DomainError, message, elapsed(large, next, x));
  CHECK_THROWS(DomainError, message, if_less(large, next, x));
  CHECK_THROWS(DomainError, message, both(next, x));

  CHECK_VALUES(elapsed(large, next, 3), {0, 3});
  CHECK_VALUES(elapsed(integers(1), large, x), {0, 0x1p59});
  CHECK_VALUES(if_less(integers(1), large, x), {0, 0.5});
  CHECK_VALUES(
      lg::grad([&](const Tensor& y) { return elapsed.sum(integers(1), integers(5), y); })(x),
      {0, 4});
}

BOOST_AUTO_TEST_SUITE_END()
