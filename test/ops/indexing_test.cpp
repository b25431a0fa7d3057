#include <algorithm>

#include "ops/table.hpp"

namespace {

Tensor indices(const std::vector<std::int64_t>& values) { return lg::tensor(values); }
Tensor square_of_indices() { return lg::reshape(indices({2, 0, 0, 0}), {2, 2}); }

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ops_indexing, Fixture)

BOOST_AUTO_TEST_CASE(rules) {
  check_rows({
      {"index_select", OF_X(lg::index_select(x[0], 1, indices({3, 0, 3}))), 0.001},
      {"gather", OF_X(lg::gather(x[0], 0, square_of_indices())), 0.001},
      {"scatter_add", OF_X(lg::scatter_add(x[0], 1, square_of_indices(), x[1])), 0.001, {{}, {}}},
      {"index_add",
       OF_X(lg::index_add(x[0], 0, indices({1, 1}), lg::slice(x[1], 0, 0, 2))),
       0.001,
       {{}, {}}},
      {"masked_select", OF_X(lg::masked_select(x[0], x[0] > 0)), 1},
      {"masked_select of a row", OF_X(lg::masked_select(x[0][0], x[0] > 0)), 1},
      {"sort", OF_X(lg::sort(x[0]).values), 16},
      {"topk", OF_X(lg::topk(x[0], 2, 1).values), 0.07},
      {"pad", OF_X(lg::pad(x[0], {1, -1, -2, 2}, {.value = 7})), 0},
      {"reflecting pad", OF_X(lg::pad(x[0], {2, 1}, {.mode = lg::PadMode::reflect})), 0.07},
      {"repeat", OF_X(lg::repeat(x[0], {2, 1, 2})), 0},
      {"tril", OF_X(lg::tril(x[0])), 0.03},
      {"triu", OF_X(lg::triu(x[0], -1)), 0.03},
      {"diagonal", OF_X(lg::diagonal(x[0], 1)), 0},
      {"diag", OF_X(lg::diag(x[0][1], -1)), 0},
  });
}

BOOST_AUTO_TEST_CASE(values_by_hand) {
  const Tensor x = lg::reshape(lg::arange(1, 7), {2, 3});
  CHECK_VALUES(lg::index_select(x, -1, indices({2, 0})), {3, 1, 6, 4});
  CHECK_VALUES(lg::gather(x, 1, square_of_indices()), {3, 1, 4, 4});
  CHECK_VALUES(lg::scatter_add(x, 1, square_of_indices(), 10 * x), {21, 2, 13, 94, 5, 6});
  CHECK_VALUES(lg::index_add(x, 0, indices({1, 1}), 0.5), {1, 2, 3, 5, 6, 7});
  CHECK_VALUES(lg::masked_select(x, lg::tensor({true, false, true})), {1, 3, 4, 6});
  CHECK_VALUES(lg::one_hot(indices({2, 0})), {0, 0, 1, 1, 0, 0});
  CHECK_VALUES(lg::repeat(x[0], {2, 2}), {1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3});
  CHECK_VALUES(lg::tril(x / lg::tril(lg::ones({2, 3}))), {1, 0, 0, 4, 5, 0});
  CHECK_VALUES(lg::triu(x, 1), {0, 2, 3, 0, 0, 6});
  CHECK_VALUES(lg::diag(x, 1), {2, 6});
  CHECK_VALUES(lg::diagonal(x, INT64_MIN), {});
  CHECK_VALUES(lg::diag(lg::tensor({1.0, 2.0}), -1), {0, 0, 0, 1, 0, 0, 0, 2, 0});
  CHECK_VALUES(x, {1, 2, 3, 4, 5, 6});
}

BOOST_AUTO_TEST_CASE(padding_modes) {
  const Tensor x = lg::arange(1, 4);
  CHECK_VALUES(lg::pad(x, {2, -1}, {.value = 9}), {9, 9, 1, 2});
  CHECK_VALUES(lg::pad(x, {2, 2}, {.mode = lg::PadMode::reflect}), {3, 2, 1, 2, 3, 2, 1});
  CHECK_VALUES(lg::pad(x, {2, 2}, {.mode = lg::PadMode::replicate}), {1, 1, 1, 2, 3, 3, 3});
  CHECK_VALUES(lg::pad(x, {2, 2}, {.mode = lg::PadMode::circular}), {2, 3, 1, 2, 3, 1, 2});
}

BOOST_AUTO_TEST_CASE(a_circular_pad_wraps_around_what_is_left) {
  CHECK_VALUES(lg::pad(lg::tensor({1.0, 2.0, 5.0}), {-1, 2}, {.mode = lg::PadMode::circular}),
               {2, 5, 2, 5});
}

BOOST_AUTO_TEST_CASE(picking_from_an_expansion_never_stores_it, CPU_ONLY) {
  const std::vector<OperationRow> rows = {
      {"gather", OF_X(lg::gather(x[0], 1, lg::ones({x[0].size(0), 1}, {.dtype = lg::i64}))), 0},
      {"index_select", OF_X(lg::index_select(x[0], 0, indices({1}))), 0},
      {"diagonal", OF_X(lg::diagonal(x[0])), 0},
      {"topk", OF_X(lg::topk(x[0], 1).values), 0},
      {"masked_select",
       OF_X(lg::masked_select(x[0], lg::unsqueeze(lg::arange(x[0].size(0)) == 1, 1))), 0},
      {"prod", OF_X(lg::prod(x[0], 0) + lg::prod(x[0], 1)), 0},
  };
  for (const OperationRow& row : rows) {
    BOOST_TEST_CONTEXT(row.name) {
      const auto f = [&](const Tensor& w) { return row.apply({lg::expand(w, {w.numel(), -1})}); };
      const Tensor w = lg::randn(rng, 3);
      CHECK_AGREES(lg::vjp(f, w).value, row.apply({lg::repeat(w, {3, 1})}));
      LEANGRAD_CHECK_RULE(f, w);
      BOOST_CHECK_LT(peak_bytes_of([&] { lg::vjp(f, lg::rand(rng, 500)).pullback(1.0); }), 100'000);
    }
  }
  const Tensor wide = lg::expand(lg::tensor({1.0, 3.0, 2.0}, {3, 1}), {1'000'000, 3, 1'000'000});
  CHECK_VALUES(lg::argmax(wide), {1'000'000});
  CHECK_VALUES(lg::argmin(-wide, {0, 1})[7], {1});
}

BOOST_AUTO_TEST_CASE(sorting_is_stable_and_puts_nan_last) {
  const Tensor x = lg::tensor({2.0, not_a_number, -inf, 2.0, 1.0});
  CHECK_VALUES(lg::argsort(x), {2, 4, 0, 3, 1});
  CHECK_VALUES(lg::sort(x, 0, {.descending = true}).indices, {1, 0, 3, 4, 2});
  CHECK_VALUES(lg::topk(x, 3, 0, {.largest = false}).values, {-inf, 1, 2});
  CHECK_VALUES(lg::topk(x, 0).values, {});
}

BOOST_AUTO_TEST_CASE(a_long_sort_keeps_three_bytes_for_each_position) {
  const Tensor x = lg::randn(rng, 70'000);
  std::vector<double> expected = x.to_vector();
  std::ranges::sort(expected);
  const auto [sorted, pullback] = lg::vjp([](const Tensor& a) { return lg::sort(a).values; }, x);
  CHECK_VALUES(sorted, expected, 0);
  CHECK_AGREES(pullback(sorted)[0], x, 0);
  BOOST_CHECK_EQUAL(pullback.memory().saved_bytes, 3 * 70'000);
  CHECK_AGREES(lg::topk(x, 50).values, lg::flip(lg::slice(sorted, 0, -50, INT64_MAX), 0), 0);
}

BOOST_AUTO_TEST_CASE(empty_selections) {
  const auto f = [](const Tensor& x) {
    return lg::sum(lg::index_select(x, 0, indices({}))) + lg::sum(lg::masked_select(x, x > 1));
  };
  CHECK_VALUES(lg::grad(f)(lg::ones(2)), {0, 0});
  BOOST_CHECK_EQUAL(lg::one_hot(indices({}), 3).shape(), Shape(0, 3));
  BOOST_CHECK_EQUAL(lg::repeat(lg::ones(2), {3, 0}).shape(), Shape(3, 0));
}

BOOST_AUTO_TEST_CASE(an_index_out_of_range_is_named) {
  const Tensor x = lg::zeros({2, 3});
  CHECK_THROWS(ShapeError,
               "index_select: index 3 is out of range for axis 1 of size 3, at position [1]",
               lg::index_select(x, 1, indices({0, 3})));
  CHECK_THROWS(ShapeError, "gather: index 2 is out of range for axis 0 of size 2",
               lg::gather(x, 0, square_of_indices()));
  CHECK_THROWS(ShapeError, "scatter_add: index 2 is out of range",
               lg::scatter_add(x, 0, square_of_indices(), x));
  CHECK_THROWS(ShapeError, "index_add: index -1 is out of range",
               lg::index_add(x, 0, indices({-1}), 1.0));
  CHECK_THROWS(ShapeError, "one_hot: index 4 is out of range", lg::one_hot(indices({4}), 4));
}

BOOST_AUTO_TEST_CASE(other_misuse_is_named) {
  const Tensor x = lg::zeros({2, 3});
  CHECK_THROWS(TypeError, "gather: indices must be i64, got f64", lg::gather(x, 0, x));
  CHECK_THROWS(ShapeError, "gather: the shape of the indices must fit in [2, 3], got [1]",
               lg::gather(x, 0, indices({0})));
  CHECK_THROWS(ShapeError, "index_add: the source must have shape [1, 3]",
               lg::index_add(x, 0, indices({0}), x));
  CHECK_THROWS(TypeError, "masked_select: a mask must be boolean", lg::masked_select(x, x));
  CHECK_THROWS(ShapeError, "topk: k must be in [0, 3], got 4", lg::topk(x, 4));
  CHECK_THROWS(ShapeError, "pad: axis 1 of size 3 cannot take the widths -2 and -2",
               lg::pad(x, {-2, -2}));
  CHECK_THROWS(ShapeError, "pad: it takes two widths", lg::pad(x, {1}));
  CHECK_THROWS(ShapeError, "repeat: it needs a count for each axis", lg::repeat(x, 2));
  CHECK_THROWS(ShapeError, "tril: the rank must be at least 2", lg::tril(x[0]));
  CHECK_THROWS(ShapeError, "diagonal: axes must not repeat", lg::diagonal(x, 0, 1, -1));
}

BOOST_AUTO_TEST_SUITE_END()
