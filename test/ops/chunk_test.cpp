#include "ops/table.hpp"

namespace {

Shape lengths(const Tensors& pieces, int axis = 0) {
  Shape sizes;
  for (const Tensor& piece : pieces) sizes.push_back(piece.size(axis));
  return sizes;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ops_chunk, Fixture)

BOOST_AUTO_TEST_CASE(rules) {
  const RuleOptions lean{.max_saved_bytes = 0, .max_closure_bytes = 79, .frees = {0}, .order = 3};
  const Tensor x = lg::randn(rng, {5, 4});
  LEANGRAD_CHECK_RULE([](const Tensor& a) { return lg::chunk(a, 3); }, x, lean);
  LEANGRAD_CHECK_RULE([](const Tensor& a) { return lg::chunk(a, {.size = 3}, -1); }, x, lean);
  LEANGRAD_CHECK_RULE([](const Tensor& a) { return lg::chunk(a, 4, 1)[2]; }, x, lean);
  LEANGRAD_CHECK_RULE(
      [](const Tensor& a, const Tensor& b) {
        return lg::cat({a, b, a}, 1);
      },
      x, lg::randn(rng, {5, 1}), lean);

  const auto ends = [](const Tensor& a) {
    const Tensors pieces = lg::chunk(a, {2, 0, 1, 2});
    return lg::exp(pieces[0] * pieces[3]);
  };
  LEANGRAD_CHECK_RULE(ends, x, RuleOptions{.order = 3});
  LEANGRAD_CHECK_RULE(
      [](const Tensor& a, const Tensor& b) {
        return lg::cat({a, b});
      },
      x, x.to(lg::f32));
}

BOOST_AUTO_TEST_CASE(rules_of_the_other_cuts) {
  check_rows({
      {"split", OF_X(lg::split(x[0], 3, 1)[1]), 0},
      {"split by sizes", OF_X(lg::split(x[0], {1, x[0].size(0) - 1})[1]), 0},
      {"tensor_split", OF_X(lg::tensor_split(x[0], 3, 1)[0]), 0},
      {"tensor_split by indices", OF_X(lg::cat(lg::tensor_split(x[0], {2, 1}))), 0},
      {"unbind", OF_X(lg::unbind(x[0], 1)[2]), 0},
      {"stack", OF_X(lg::stack({x[0], x[1], x[0]}, -2)), 0, {{}, {}}},
  });
}

BOOST_AUTO_TEST_CASE(tensor_split_gives_exactly_the_count) {
  const Tensor x = lg::arange(13);
  BOOST_CHECK_EQUAL(lengths(lg::tensor_split(x, 6)), Shape(3, 2, 2, 2, 2, 2));
  BOOST_CHECK_EQUAL(lengths(lg::tensor_split(lg::zeros(2), 3)), Shape(1, 1, 0));
  BOOST_CHECK_EQUAL(lengths(lg::tensor_split(x, {2, -3, 99})), Shape(2, 8, 3, 0));
  BOOST_CHECK_EQUAL(lengths(lg::split(x, 6)), Shape(6, 6, 1));
  CHECK_AGREES(lg::stack(lg::unbind(x)), x);
  CHECK_THROWS(ShapeError, "stack: shapes must be equal", lg::stack({x, x[0]}));
}

BOOST_AUTO_TEST_CASE(the_input_is_freed_while_the_tape_lives, CPU_ONLY) {
  bool is_freed = false;
  std::vector<double> buffer(500'000, 1.0);
  lg::Tape tape;
  Tensor x =
      tape.watch(lg::adopt(buffer.data(), {1000, 500}, [&](double* /*data*/) { is_freed = true; }));
  Tensors pieces = lg::chunk(x, 4, 0);
  BOOST_CHECK_EQUAL(live_bytes() - live_at_start, 4'000'000);
  BOOST_CHECK_LT(tape.memory().closure_bytes, 80);

  const Tensor loss = lg::sum(pieces[1]);
  x = {};
  pieces.clear();
  BOOST_CHECK(is_freed);
  BOOST_CHECK_EQUAL(tape.memory().rows.size(), 2);
  BOOST_CHECK_EQUAL(tape.memory().saved_bytes, 0);
}

BOOST_AUTO_TEST_CASE(takes_a_count_a_size_or_a_list) {
  const Tensor x = lg::zeros({2, 13});
  BOOST_CHECK_EQUAL(lengths(lg::chunk(x, 6, 1), 1), Shape(3, 3, 3, 3, 1));
  BOOST_CHECK_EQUAL(lengths(lg::chunk(x, {.size = 5}, -1), 1), Shape(5, 5, 3));
  BOOST_CHECK_EQUAL(lengths(lg::chunk(x, {13}, 1), 1), Shape(13));
  BOOST_CHECK_EQUAL(lengths(lg::chunk(x, 100)), Shape(1, 1));
  BOOST_CHECK_EQUAL(lengths(lg::chunk(lg::zeros(0), 3)), Shape(0, 0, 0));
}

BOOST_AUTO_TEST_CASE(an_unused_piece_gets_zeros) {
  const auto middle = [](const Tensor& x) {
    const Tensor piece = lg::chunk(x, {2, 3, 2})[1];
    return lg::sum(piece * piece);
  };
  const auto [value, grads] = lg::value_and_grad(middle)(lg::arange(1, 8));
  CHECK_VALUES(value, {50});
  CHECK_VALUES(grads[0], {0, 0, 6, 8, 10, 0, 0});
}

BOOST_AUTO_TEST_CASE(zero_cotangents_give_zeros_of_the_right_type) {
  const auto [pieces, pullback] = lg::vjp([](const Tensor& x) { return lg::chunk(x, 2); },
                                          lg::ones({4, 3}, {.dtype = lg::f32}));
  const Tensor gradient = pullback(Tensors(2))[0];
  CHECK_AGREES(gradient, lg::zeros({4, 3}));
  BOOST_CHECK_EQUAL(gradient.dtype(), lg::f32);
}

BOOST_AUTO_TEST_CASE(cat_promotes_and_takes_empty_pieces) {
  const Tensor joined =
      lg::cat({lg::tensor({true}), lg::zeros(0), lg::arange(2, 4, {.dtype = lg::i64})});
  CHECK_VALUES(joined, {1, 2, 3});
  BOOST_CHECK_EQUAL(joined.dtype(), lg::f64);
}

BOOST_AUTO_TEST_CASE(bad_cuts_are_named) {
  const Tensor x = lg::zeros({4, 3});
  CHECK_THROWS(ShapeError, "chunk: the count must be at least 1, got 0", lg::chunk(x, 0));
  CHECK_THROWS(ShapeError, "chunk: the axis must be in [-2, 1], got 2", lg::chunk(x, 2, 2));
  CHECK_THROWS(ShapeError, "chunk: the sizes must add up to 4, got 3", lg::chunk(x, {1, 2}));
  CHECK_THROWS(ShapeError, "chunk: the sizes must add up to 4, got more",
               lg::chunk(x, {INT64_MAX, INT64_MAX, 6}));
  CHECK_THROWS(ShapeError, "chunk: the sizes must add up to 4, got 2", lg::chunk(x, {2}));
  CHECK_THROWS(ShapeError, "chunk: sizes must not be negative, got -1", lg::chunk(x, {-1, 5}));
  CHECK_THROWS(ShapeError, "cat: shapes may differ only along axis 0",
               lg::cat({x, lg::zeros({4, 2})}));
  CHECK_THROWS(ShapeError, "cat: it needs at least one tensor", lg::cat({}));
}

BOOST_AUTO_TEST_SUITE_END()
