#include "ops/table.hpp"

BOOST_FIXTURE_TEST_SUITE(linalg_products, Fixture)

BOOST_AUTO_TEST_CASE(rules) {
  const std::vector<Range> two = {{}, {}};
  check_rows({
      {"dot", OF_X(lg::dot(x[0][0], x[1][1])), 0.13, two},
      {"outer", OF_X(lg::outer(x[0][0], x[1][1])), 0.13, two},
      {"trace", OF_X(lg::trace(x[0])), 0},
      {"cdist", OF_X(lg::cdist(x[0], lg::slice(x[1], 0, 0, 2))), 65, two},
      {"cdist, p = 1", OF_X(lg::cdist(x[0], lg::slice(x[1], 0, 0, 2), {.p = 1})), 4, two},
      {"cdist, p = 3", OF_X(lg::cdist(x[0], lg::slice(x[1], 0, 0, 2), {.p = 3})), 66, two},
      {"cdist, p = inf", OF_X(lg::cdist(x[0], lg::slice(x[1], 0, 0, 2), {.p = inf})), 7, two},
  });
}

BOOST_AUTO_TEST_CASE(values_by_hand) {
  const Tensor x = lg::tensor({{0.0, 0.0}, {3.0, 4.0}});
  CHECK_VALUES(lg::dot(x[1], x[1]), {25});
  CHECK_VALUES(lg::outer(x[1], lg::tensor({1.0, 2.0})), {3, 6, 4, 8});
  CHECK_VALUES(lg::trace(lg::stack({x, -x})), {4, -4});
  CHECK_VALUES(lg::cdist(1e15 + x, lg::stack({1e15 + x, 1e15 - x})), {0, 5, 5, 0, 0, 5, 5, 10});
  CHECK_VALUES(lg::cdist(x, x, {.p = inf}), {0, 4, 4, 0});
  CHECK_VALUES(lg::grad([](const Tensor& a) { return lg::sum(lg::cdist(a, a)); })(x),
               {-1.2, -1.6, 1.2, 1.6});
}

BOOST_AUTO_TEST_CASE(differences_are_never_stored, LARGE) {
  const auto f = [](const Tensor& x, const Tensor& y) { return lg::sum(lg::cdist(x, y)); };
  const Tensor x = lg::ones({300, 500});
  const Tensor y = 3 * x;
  const std::size_t peak = peak_bytes_of([&] {
    const auto [value, grads] = lg::value_and_grad(f)(x, y);
    CHECK_VALUES(value, {4024922.3594996215}, 1e-10);
    CHECK_VALUES(grads[0], std::vector(150'000, -13.416407864998738), 1e-10);
  });
  BOOST_CHECK_LT(peak, 6'000'000);
}

BOOST_AUTO_TEST_CASE(the_distances_of_an_expansion_are_computed_once) {
  const auto f = [](const Tensor& x, const Tensor& y) {
    return lg::sum(lg::cdist(lg::expand(x, {1000, 100, 2}), y));
  };
  const std::size_t peak = peak_bytes_of([&] {
    const auto [value, grads] = lg::value_and_grad(f)(lg::tensor({3.0, 4.0}), lg::zeros({10, 2}));
    CHECK_VALUES(value, {5e6});
    CHECK_VALUES(grads[0], {6e5, 8e5});
  });
  BOOST_CHECK_LT(peak, 5000);
}

BOOST_AUTO_TEST_CASE(bad_operands_are_named) {
  CHECK_THROWS(ShapeError, "dot: the lengths must be equal, got 1 and 3",
               lg::dot(lg::ones(1), lg::ones(3)));
  CHECK_THROWS(ShapeError, "outer: both operands must be vectors",
               lg::outer(lg::eye(2), lg::ones(2)));
  CHECK_THROWS(ShapeError, "cdist: the operands must be", lg::cdist(lg::eye(2), lg::eye(3)));
  CHECK_THROWS(ShapeError, "cdist: shapes must broadcast together, got [2] and [3]",
               lg::cdist(lg::ones({2, 4, 5}), lg::ones({3, 6, 5})));
  CHECK_THROWS(DomainError, "cdist: p must be at least 0, got -1",
               lg::cdist(lg::eye(2), lg::eye(2), {.p = -1}));
}

BOOST_AUTO_TEST_SUITE_END()
