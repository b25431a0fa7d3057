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

BOOST_AUTO_TEST_CASE(a_moved_tensor_is_updated_in_place) {
  const Tensor rows = indices({7, 2, 7});
  const Tensor corner = lg::expand(lg::unsqueeze(rows, 1), {3, 2});
  for (const lg::DType dtype : {lg::f64, lg::f32, lg::i64}) {
    for (const std::int64_t length : {1000, 10'000}) {
      Tensor table = lg::ones({length, 4}, {.dtype = dtype}) * 1;
      const Tensor update = lg::ones({3, 4}, {.dtype = dtype});
      const std::size_t peak = peak_bytes_of([&] {
        table = lg::index_add(std::move(table), 0, rows, update);
        table = lg::scatter_add(std::move(table), 0, corner, 10);
        table = index_add(std::move(table), 0, rows, 100);
      });
      BOOST_CHECK_LT(peak, 1000);
      CHECK_VALUES(table[7], {223, 223, 203, 203});
      CHECK_VALUES(table[2], {112, 112, 102, 102});
      CHECK_VALUES(lg::sum(table), {4.0 * static_cast<double>(length) + 1272});
    }
  }
}

BOOST_AUTO_TEST_CASE(a_step_on_gathered_rows_is_one_on_the_table_in_less_memory, CPU_ONLY) {
  const auto loss = [](const Tensor& left, const Tensor& right) {
    return lg::sum(lg::softplus(-lg::sum(left * right, 1)));
  };
  for (const std::int64_t length : {2000, 20'000}) {
    Tensor table = lg::randn(rng, {length, 32});
    const Tensor ids = lg::floor(length * lg::rand(rng, {2, 4096})).to(lg::i64);
    const auto side = [&](const Tensor& from, int i) { return lg::index_select(from, 0, ids[i]); };
    const Tensor expected = table - 0.1 * lg::grad([&](const Tensor& t) {
                                      return loss(side(t, 0), side(t, 1));
                                    })(table);
    const std::size_t peak = peak_bytes_of([&] {
      const Tensors grads = lg::value_and_grad(loss)(side(table, 0), side(table, 1)).grads;
      for (const int i : {0, 1})
        table = lg::index_add(std::move(table), 0, ids[i], -0.1 * grads[i]);
    });
    BOOST_CHECK_LE(peak, 5'000'000);
    CHECK_AGREES(table, expected);
  }
}

BOOST_AUTO_TEST_CASE(nothing_that_is_held_elsewhere_is_overwritten) {
  const Tensor at = indices({1, 2, 0});
  const auto fresh = [] { return lg::tensor({1.0, 2.0, 3.0}); };
  Tensor x = fresh();
  const Tensor view = x[1];
  x = lg::index_add(std::move(x), 0, at, 1.0);
  CHECK_VALUES(x, {2, 3, 4});
  CHECK_VALUES(view, {2});
  CHECK_VALUES(lg::index_add(lg::expand(lg::scalar(1.0), 3), 0, indices({1}), 1.0), {1, 2, 1});

  // These name the moved tensor as another operand too.
  x = fresh();
  const Tensor& source = x;
  x = lg::index_add(std::move(x), 0, at, source);
  CHECK_VALUES(x, {4, 3, 5});
  Tensor positions = indices({1, 2, 0});
  const Tensor& index = positions;
  positions = lg::scatter_add(std::move(positions), 0, index, -2);
  CHECK_VALUES(positions, {-1, 0, -2});

  // The tape has saved the result of exp.
  const auto f = [&](const Tensor& a, const Tensor& b) {
    return lg::square(lg::index_add(lg::exp(a), 0, at, b) + lg::index_add(a + b, 0, at, a));
  };
  LEANGRAD_CHECK_RULE(f, fresh(), fresh());
}

BOOST_AUTO_TEST_CASE(an_adopted_buffer_is_not_overwritten, CPU_ONLY) {
  std::array owned{1.0, 2.0};
  CHECK_VALUES(lg::index_add(lg::adopt(owned.data(), 2, [](double*) {}), 0, indices({1}), 5.0),
               {1, 7});
  BOOST_CHECK_EQUAL(owned[1], 2);
}

BOOST_AUTO_TEST_CASE(a_failure_leaves_a_moved_tensor_as_it_was) {
  Tensor x = lg::arange(500.0, {.dtype = lg::f32});
  const Tensor& kept = x;
  const Tensor at = lg::arange(500, {.dtype = lg::i64});
  const Tensor beyond = at + 1;
  const Tensor wider = lg::ones(500);
  CHECK_THROWS(ShapeError, "index 500 is out of range", lg::index_add(std::move(x), 0, beyond, 1));
  CHECK_THROWS(ShapeError, "must fit", lg::scatter_add(std::move(x), 0, at, wider[0]));
  {
    const Headroom room(100);
    CHECK_THROWS(OutOfMemory, "limit", lg::index_add(std::move(x), 0, at, wider));
    CHECK_THROWS(OutOfMemory, "limit", lg::index_add(std::move(x), 0, at, at));
  }
  CHECK_AGREES(kept, at.to(lg::f32), 0);
}

BOOST_AUTO_TEST_CASE(additions_agree_with_a_product_however_they_run) {
  for (std::int64_t trial = 0; trial < 8; ++trial) {
    const std::int64_t covered = 1 + trial % 3;
    const Tensor index = lg::floor(5 * lg::rand(rng, {1 + trial, covered})).to(lg::i64);
    const Tensors given = {lg::randn(rng, {5, 3}), lg::randn(rng, index.shape())};
    const auto added = [&](const Tensors& a) {
      return lg::sum(lg::sin(lg::scatter_add(2 * a[0], 0, index, a[1])) * a[0]);
    };
    const auto by_product = [&](const Tensors& a) {
      const Tensor sums = lg::einsum("tjr,tj->rj", lg::one_hot(index, 5).to(lg::f64), a[1]);
      return lg::sum(lg::sin(2 * a[0] + lg::pad(sums, {0, 3 - covered})) * a[0]);
    };
    const Tensors slopes = lg::grad(by_product)(given);
    const Tensors pairs = {lg::stack({given[0], given[0]}), lg::stack({given[1], given[1]})};
    for (std::size_t i = 0; i < 2; ++i) {
      CHECK_AGREES(lg::grad(added)(given)[i], slopes[i]);
      CHECK_AGREES(lg::compile(lg::grad(added))(given)[i], slopes[i]);
      CHECK_AGREES(lg::vmap(lg::grad(added))(pairs)[i][1], slopes[i]);
      CHECK_AGREES(lg::hvp(added, given, given)[i], lg::hvp(by_product, given, given)[i]);
    }
    const auto onto_constant = [&](const Tensor& source) {
      return lg::scatter_add(lg::ones({5, 3}) * 2, 0, index, source);
    };
    const auto fast = lg::compile(onto_constant);
    for (int call = 0; call < 2; ++call) CHECK_AGREES(fast(given[1]), onto_constant(given[1]));
    CHECK_AGREES(lg::vmap(onto_constant)(pairs[1])[1], onto_constant(given[1]));
  }
}

BOOST_AUTO_TEST_CASE(the_additions_can_be_used_as_functions_are) {
  using Signature = Tensor(const Tensor&, std::int64_t, const Tensor&, const lg::Operand&);
  Signature* const typed = lg::index_add;
  auto* const deduced = &lg::scatter_add;
  const std::vector<std::function<Signature>> all = {typed, deduced, lg::index_add};
  const Tensor x = lg::zeros(2);
  for (const auto& each : all) CHECK_VALUES(each(x, 0, indices({1}), 2.0), {0, 2});
  for (const auto each : {lg::index_add, lg::scatter_add})
    CHECK_VALUES(each(x, 0, indices({0}), 3.0), {3, 0});
  CHECK_VALUES(scatter_add(x, 0, indices({0}), 3.0), {3, 0});
  CHECK_VALUES(x, {0, 0});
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
