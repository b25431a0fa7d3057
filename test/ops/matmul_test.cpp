#include "ops/table.hpp"

namespace {

Tensor by_sums(const Tensor& a, const Tensor& b) {
  Shape rows = a.shape();
  Shape columns = b.shape();
  rows.push_back(1);
  columns.insert(b.dim() - 2, 1);
  return lg::sum(lg::reshape(a, rows) * lg::reshape(b, columns), -2);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ops_matmul, Fixture)

BOOST_AUTO_TEST_CASE(every_form_has_its_shape_and_its_derivatives) {
  struct Form {
    Shape a, b, product;
  };
  const std::vector<Form> forms = {
      {3, 3, {}},
      {{2, 3}, 3, 2},
      {3, {3, 2}, 2},
      {{2, 3}, {3, 4}, {2, 4}},
      {{2, 2, 3}, {3, 2}, {2, 2, 2}},
      {{2, 3}, {4, 3, 1}, {4, 2, 1}},
      {3, {2, 3, 2}, {2, 2}},
      {{2, 1, 2, 3}, {3, 3, 1}, {2, 3, 2, 1}},
  };
  for (const auto& [a, b, product] : forms) {
    BOOST_CHECK_EQUAL(lg::matmul(lg::ones(a), lg::ones(b)).shape(), product);
    LEANGRAD_CHECK_RULE(lg::matmul, lg::randn(rng, a), lg::randn(rng, b));
  }
}

BOOST_AUTO_TEST_CASE(random_layouts_agree_with_sums_of_products) {
  const auto pick = [&](int count) { return (lg::rand(rng, {}) * count).item<int>(); };
  const auto laid_out = [&](const Tensor& x, const Shape& shape) {
    return lg::expand(pick(2) == 0 ? x : lg::transpose(lg::transpose(x) + 0), shape);
  };
  for (int trial = 0; trial < 150; ++trial) {
    const Shape a_shape{2, 1 + pick(3), 1 + pick(9), 1 + pick(9)};
    const Shape b_shape{pick(2) == 0 ? 1 : 2, a_shape[1], a_shape[3], 1 + pick(9)};
    Tensors bases;
    for (Shape shape : {a_shape, b_shape}) {
      for (int axis = 0; axis < 4; ++axis) shape[axis] = pick(3) == 0 ? 1 : shape[axis];
      bases.push_back(lg::randn(rng, shape));
    }
    const auto actual = lg::vjp(
        [&](const Tensors& x) {
          return lg::matmul(laid_out(x[0], a_shape), laid_out(x[1], b_shape));
        },
        bases);
    const auto expected = lg::vjp(
        [&](const Tensors& x) {
          return by_sums(lg::expand(x[0], a_shape), lg::expand(x[1], b_shape));
        },
        bases);
    const Tensor dy = lg::expand(lg::randn(rng, pick(2) == 0 ? Shape() : expected.value.shape()),
                                 expected.value.shape());
    CHECK_AGREES(actual.value, expected.value, 1e-10);
    for (const int i : {0, 1}) {
      CHECK_AGREES(actual.pullback(dy)[i], expected.pullback(dy)[i], 1e-10);
    }
  }
}

BOOST_AUTO_TEST_CASE(large_products_in_both_dtypes) {
  const Tensor a = lg::randn(rng, {300, 40});
  const Tensor b = lg::randn(rng, {40, 290});
  const Tensor expected = by_sums(a, b);
  CHECK_AGREES(lg::matmul(a, b), expected);
  CHECK_AGREES(lg::matmul(lg::transpose(b).to(lg::f32), lg::transpose(a).to(lg::f32)),
               lg::transpose(expected), 1e-5);
}

BOOST_AUTO_TEST_CASE(every_edge_of_a_tile) {
  for (const Shape& sizes : {Shape{12, 4, 64}, {13, 113, 65}, {17, 230, 79}, {581, 5, 71}}) {
    const Tensor a = lg::randn(rng, {sizes[0], sizes[1]});
    const Tensor b = lg::randn(rng, {sizes[1], sizes[2]});
    CHECK_AGREES(lg::matmul(a, b), by_sums(a, b));
    CHECK_AGREES(lg::matmul(a.to(lg::f32), lg::transpose(lg::transpose(b).to(lg::f32))),
                 by_sums(a, b), 1e-5);
  }
  // Thin products that are summed over a batch are stacked.
  const Tensor b = lg::randn(rng, {150, 40, 3});
  const auto tiled = lg::grad([&](const Tensor& a) { return lg::sum(lg::sin(lg::matmul(a, b))); });
  const auto plain = lg::grad([&](const Tensor& a) { return lg::sum(lg::sin(by_sums(a, b))); });
  const Tensor a = lg::randn(rng, {13, 40});
  CHECK_AGREES(tiled(a), plain(a));
}

BOOST_AUTO_TEST_CASE(a_vector_meets_every_width_of_a_thin_matrix) {
  for (std::int64_t columns = 1; columns <= 66; ++columns) {
    const Tensor thin = lg::slice(lg::randn(rng, {203, columns + columns % 2}), 1, 0, columns);
    const Tensor right = lg::randn(rng, {columns, 1});
    const Tensor left = lg::randn(rng, {1, 203});
    for (const auto& [dtype, tolerance] : {std::pair(lg::f64, 1e-13), {lg::f32, 1e-5}}) {
      CHECK_AGREES(lg::matmul(thin.to(dtype), right.to(dtype)), by_sums(thin, right), tolerance);
      CHECK_AGREES(lg::matmul(left.to(dtype), thin.to(dtype)), by_sums(left, thin), tolerance);
    }
    const Tensor infinite = lg::full({203, columns}, inf);
    CHECK_VALUES(lg::amin(lg::matmul(infinite, lg::abs(right))), {inf});
  }
}

BOOST_AUTO_TEST_CASE(long_f32_products_keep_their_digits, LARGE) {
  const Tensor x = lg::full({400'000, 3}, 0.1, {.dtype = lg::f32});
  const Tensor ones = lg::ones(400'000, {.dtype = lg::f32});
  CHECK_VALUES(lg::matmul(ones, x), std::vector(3, 40000.000596046448), 1e-5);
  const Tensor batch = lg::transpose(lg::reshape(x, {-1, 3, 2}));
  const auto f = [&](const Tensor& b) {
    return lg::sum(lg::matmul(batch, b) * lg::reshape(ones, {-1, 2}));
  };
  CHECK_VALUES(lg::grad(f)(x[0]), std::vector(3, 40000.000596046448), 1e-5);
}

BOOST_AUTO_TEST_CASE(only_the_other_operand_is_saved) {
  const Tensor w = lg::zeros({500, 500});
  const auto f = [&](const Tensor& x) { return lg::matmul(x, w); };
  BOOST_CHECK_EQUAL(lg::vjp(f, lg::zeros({1000, 500})).pullback.memory().saved_bytes, 2'000'000);
}

BOOST_AUTO_TEST_CASE(a_broadcast_batch_is_never_materialised) {
  const Tensor b = lg::ones({1000, 50, 1});
  const auto f = [&](const Tensor& a) {
    return lg::sum(lg::exp(lg::matmul(lg::expand(a, {1000, 50, 50}), b)));
  };
  const Tensor a = lg::zeros({50, 50});
  BOOST_CHECK_LT(peak_bytes_of([&] { CHECK_VALUES(lg::grad(f)(a)[1][2], {1000}); }), 1'000'000);
}

BOOST_AUTO_TEST_CASE(the_product_of_expansions_is_an_expansion) {
  const auto f = [](const Tensor& row, const Tensor& column) {
    return lg::mean(
        lg::square(lg::matmul(lg::expand(row, {50, 60, 2}), lg::expand(column, {50, 2, 70}))));
  };
  const std::size_t peak = peak_bytes_of([&] {
    const auto [value, grads] =
        lg::value_and_grad(f)(lg::tensor({1.0, 2.0}), lg::tensor({3.0, 4.0}, {2, 1}));
    CHECK_VALUES(value, {121});
    CHECK_VALUES(grads[0], {66, 88});
    CHECK_VALUES(grads[1], {22, 44});
  });
  BOOST_CHECK_LT(peak, 1000);
}

BOOST_AUTO_TEST_CASE(f32_sums_over_several_batch_axes_cover_every_term) {
  for (const Shape& shape : {Shape{3, 2, 131, 4, 2}, {50, 2, 7, 4, 2}}) {
    const Tensor b = lg::randn(rng, shape);
    const Tensor a = lg::randn(rng, {2, 1, 3, 4});
    const auto single = [&](const Tensor& x) {
      return lg::sum(lg::square(lg::matmul(x, b.to(lg::f32))));
    };
    const auto plain = [&](const Tensor& x) { return lg::sum(lg::square(by_sums(x, b))); };
    CHECK_AGREES(lg::grad(single)(a.to(lg::f32)), lg::grad(plain)(a), 1e-5);
  }
}

BOOST_AUTO_TEST_CASE(empty_and_bad_operands) {
  CHECK_AGREES(lg::matmul(lg::ones({2, 0}), lg::ones({0, 3})), lg::zeros({2, 3}));
  const auto f = [](const Tensor& a) { return lg::sum(lg::matmul(a, lg::ones({0, 3, 2}))); };
  CHECK_AGREES(lg::grad(f)(lg::ones({2, 3})), lg::zeros({2, 3}));
  CHECK_THROWS(ShapeError, "got shapes [2, 3] and [2, 3]",
               lg::matmul(lg::ones({2, 3}), lg::ones({2, 3})));
  CHECK_THROWS(ShapeError, "matmul: shapes must broadcast",
               lg::matmul(lg::ones({2, 1, 1}), lg::ones({3, 1, 1})));
  CHECK_THROWS(TypeError, "matmul: one operand must be f32 or f64",
               lg::matmul(lg::tensor({true}), lg::tensor({true})));
}

BOOST_AUTO_TEST_SUITE_END()
