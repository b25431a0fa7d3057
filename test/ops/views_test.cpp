#include "ops/table.hpp"

BOOST_FIXTURE_TEST_SUITE(ops_views, Fixture)

BOOST_AUTO_TEST_CASE(rules) {
  check_rows({
      {"expand", OF_X(lg::expand(x[0], {2, -1, -1})), 0},
      {"reshape", OF_X(lg::reshape(x[0], {2, -1})), 0},
      {"transpose", OF_X(lg::transpose(x[0])), 0},
      {"slice", OF_X(lg::slice(x[0], 1, 1, 3)), 0},
      {"stepped slice", OF_X(lg::slice(x[0], 1, -1, 0, -2)), 0},
      {"overlapping slices", OF_X(lg::slice(x[0], 0, 1, INT64_MAX) * lg::slice(x[0], 0, 0, -1)),
       64},
      {"select", OF_X(lg::select(x[0], 1, -1)), 0},
      {"cast up", OF_X(x[0].to(lg::f64)), 0},
      {"cast down", OF_X(x[0].to(lg::f32)), 0},
  });
}

BOOST_AUTO_TEST_CASE(slices_follow_python) {
  const Tensor x = lg::arange(6);
  CHECK_VALUES(lg::slice(x, 0, -2, 100), {4, 5});
  CHECK_VALUES(lg::slice(x, 0, 1, 6, 2), {1, 3, 5});
  CHECK_VALUES(lg::slice(x, 0, 100, -100, -4), {5, 1});
  CHECK_VALUES(lg::slice(x, 0, INT64_MAX, INT64_MIN, INT64_MIN), {5});
  CHECK_VALUES(lg::slice(x, 0, 4, 2), {});
}

BOOST_AUTO_TEST_CASE(reshape_copies_only_when_it_must) {
  const Tensor x = lg::reshape(lg::arange(24), {4, 6});
  const Tensor columns = lg::slice(x, 1, 0, 4);
  BOOST_CHECK_EQUAL(peak_bytes_of([&] { lg::reshape(columns, {2, 2, 2, 2}); }), 0);
  CHECK_VALUES(lg::reshape(columns, {2, 8})[1], {12, 13, 14, 15, 18, 19, 20, 21});
  BOOST_CHECK_EQUAL(lg::reshape(lg::zeros({0, 3}), {3, -1}).shape(), Shape(3, 0));
}

BOOST_AUTO_TEST_CASE(casts) {
  const Tensor x = lg::tensor({-1.7, 0.0, 2.9});
  CHECK_VALUES(x.to(lg::i64), {-1, 0, 2});
  CHECK_VALUES(x.to(lg::boolean), {1, 0, 1});
  BOOST_CHECK_EQUAL(lg::expand(x, {1000, 3}).to(lg::f32).storage_bytes(), 12);
  CHECK_THROWS(DomainError, "to become i64, got inf at index [1]", (1 / x).to(lg::i64));
}

BOOST_AUTO_TEST_CASE(slice_gradients_add_in_place) {
  const auto rows = [](const Tensor& x) {
    Tensor total = lg::scalar(0.0);
    for (std::int64_t i = 0; i < x.size(0); ++i) total += lg::sum(x[i] * x[i]);
    return total;
  };
  const Tensor x = lg::full({128, 100}, 0.5);
  const auto recorded = lg::vjp(rows, x);
  CHECK_VALUES(recorded.value, {3200});
  const std::size_t peak = peak_bytes_of(
      [&] { BOOST_CHECK(recorded.pullback(1.0)[0].to_vector() == std::vector(12'800, 1.0)); });
  BOOST_CHECK_LT(peak, x.storage_bytes() + 4000);
}

BOOST_AUTO_TEST_CASE(bad_views_are_named) {
  const Tensor x = lg::zeros({2, 3});
  CHECK_THROWS(ShapeError, "expand: only axes of size 1 can grow, got shape [2, 3] for [4, 3]",
               lg::expand(x, {4, 3}));
  CHECK_THROWS(ShapeError, "reshape: the element count must not change", lg::reshape(x, {4, -1}));
  CHECK_THROWS(ShapeError, "reshape: a size of -1 must be the only one", lg::reshape(x, {-1, -1}));
  CHECK_THROWS(ShapeError, "transpose: the axis must be in [-2, 1], got 2", lg::transpose(x, 0, 2));
  CHECK_THROWS(ShapeError, "slice: the step must not be 0", lg::slice(x, 0, 0, 1, 0));
  CHECK_THROWS(ShapeError, "index -3 is out of range for axis 0 of size 2", x[-3]);
  CHECK_THROWS(ShapeError, "a tensor of rank 0 has no axes", x[0][0][0]);
}

BOOST_AUTO_TEST_SUITE_END()
