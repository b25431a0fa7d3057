#include <any>
#include <array>

#include "scalar/generic.hpp"

namespace {

// Each result depends on every element, and is linear in the next one.
const auto ring = [](const auto& x) {
  ElementOf<decltype(x)> total = 0;
  for (const auto& each : x) total += each * each;
  std::vector<decltype(total)> y;
  for (std::size_t i = 0; i < x.size(); ++i) y.push_back(total / 2 - 3 * x[(i + 1) % x.size()]);
  return y;
};

Tensor ring_jacobian(const Numbers& x) {
  std::vector<Numbers> rows(x.size(), x);
  for (std::size_t i = 0; i < x.size(); ++i) rows[i][(i + 1) % x.size()] -= 3;
  return matrix_of(rows);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(scalar_forward_mode, Fixture)

BOOST_AUTO_TEST_CASE(a_derivative_has_its_closed_form) {
  const double slope = lg::derivative([](auto x) { return x * sin(x); }, 2.0);
  CHECK_VALUES(lg::scalar(slope), {std::sin(2) + 2 * std::cos(2)});
  BOOST_CHECK_EQUAL(lg::derivative([](auto /*x*/) { return 7; }, 1), 0);
  const std::array<double, 2> velocity = lg::derivative(
      [](auto t) {
        return std::array{t * t, 1 / t};
      },
      2.0F);
  CHECK_VALUES(lg::tensor({velocity[0], velocity[1]}), {4, -0.25});
}

BOOST_AUTO_TEST_CASE(every_size_and_width_gives_the_jacobian) {
  for (std::int64_t n = 1; n <= 19; ++n) {
    const Numbers x = lg::randn(rng, {n}).to_vector();
    CHECK_AGREES(matrix_of(lg::forward_jacobian(ring, x)), ring_jacobian(x));
    CHECK_AGREES(matrix_of(lg::forward_jacobian<3>(ring, x)), ring_jacobian(x));
  }
  std::vector<Numbers> none = {{1}};
  BOOST_CHECK(lg::forward_jacobian(ring, Numbers(), none).empty() && none.empty());
}

BOOST_AUTO_TEST_CASE(a_fixed_size_takes_one_call_and_no_storage) {
  int calls = 0;
  const auto polar = [&](const auto& p) {
    ++calls;
    return std::array{p[0] * cos(p[1]), p[0] * sin(p[1]), p[11]};
  };
  std::array<std::array<double, 12>, 3> jacobian = {};
  std::array<double, 3> y = {};
  const std::array<double, 12> x = {2};
  BOOST_CHECK_EQUAL(peak_bytes_of([&] { y = lg::forward_jacobian(polar, x, jacobian); }), 0);
  BOOST_CHECK_EQUAL(calls, 1);
  BOOST_CHECK(y == (std::array<double, 3>{2, 0, 0}));
  BOOST_CHECK(jacobian[0][0] == 1 && jacobian[1][1] == 2 && jacobian[2][11] == 1);
}

BOOST_AUTO_TEST_CASE(a_zero_tangent_contributes_zero) {
  const auto f = [](const auto& x) {
    return std::array{sqrt(x[0]) + x[1], 0 * log(x[0]) + x[2], x[0] * 0 * inf};
  };
  CHECK_VALUES(matrix_of(lg::forward_jacobian(f, Numbers{0, 1, 2})), {inf, 1, 0, 0, 0, 1, 0, 0, 0});
  CHECK_VALUES(matrix_of(lg::jacobian(f, Numbers{0, 1, 2})), {inf, 1, 0, 0, 0, 1, 0, 0, 0});
  BOOST_CHECK_EQUAL(lg::derivative([](auto x) { return sqrt(x * 0) + x; }, 1.0), 1);
}

BOOST_AUTO_TEST_CASE(a_number_from_another_pass_throws) {
  std::any cache;
  const auto warm = [&]<class T>(const T& x) {
    if (!cache.has_value()) cache = T(digamma(x));
    return x * std::any_cast<T>(cache);
  };
  lg::derivative(warm, 2.0);
  CHECK_THROWS(TapeError, "derivative: a number must be used within", lg::derivative(warm, 2.0));
  cache.reset();
  CHECK_THROWS(TapeError, "kept from another call",
               lg::forward_jacobian([&](const auto& x) { return warm(x[9]); }, Numbers(10, 2)));
}

BOOST_AUTO_TEST_CASE(sizes_that_do_not_fit_throw) {
  std::array<std::array<double, 2>, 3> wrong = {};
  CHECK_THROWS(ShapeError, "forward_jacobian: the Jacobian must be 2 x 2, got 3 x 2",
               lg::forward_jacobian(ring, Numbers{1, 2}, wrong));
  int size = 0;
  const auto grows = [&](const auto& x) { return std::vector(++size, x[0]); };
  CHECK_THROWS(ShapeError, "each result must be 1 x 1, got 2 x 1",
               lg::forward_jacobian<1>(grows, Numbers{1, 2}));
}

BOOST_AUTO_TEST_SUITE_END()
