#include <tuple>

#include "ops/table.hpp"

namespace {

using lg::Expr;

const auto gap = [](auto a, auto b) { return lg::softplus(a - b) * a; };
const auto mixed = [](auto a, auto b, auto c) {
  return lg::where(a > b, lg::exp(c) * a, b / (2 + c * c)) - lg::sigmoid(b);
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ops_fuse, Fixture)

BOOST_AUTO_TEST_CASE(rules) {
  constexpr Range any;
  check_rows({
      {"keeps its inputs", OF_X(lg::fuse(gap)(x[0], x[1])), 128, {any, any}},
      {"keeps one partial", OF_X(lg::fuse(mixed)(x[0], x[0] > 0, 2.0 + (x[0] > 1))), 64},
      {"keeps bits", OF_X(lg::fuse([](Expr a) { return lg::where(a > 0, a, 0.1 * a); })(x[0])), 1},
      {"summed", OF_X(lg::fuse(mixed).sum(x[0], x[1], x[2])), 192, {any, any, any}},
      {"nested", OF_X(lg::fuse([](Expr a) { return lg::fuse(gap)(a, 1.0) + a; })(x[0])), 64},
  });
}

BOOST_AUTO_TEST_CASE(several_results) {
  const auto both = lg::fuse([](Expr a, Expr b) { return std::tuple(a * b, a < b, lg::exp(a)); });
  LEANGRAD_CHECK_RULE(both, lg::randn(rng, {3, 1}), lg::randn(rng, 2), RuleOptions{.order = 3});
  BOOST_CHECK_EQUAL(both(1.0, lg::ones(2))[1].dtype(), lg::boolean);
  CHECK_VALUES(both.sum(1.5, lg::arange(4))[1], {2});
}

// Large launches hoist, factor sums, cut tiles and use threads. Plain operations do little of that.
BOOST_AUTO_TEST_CASE(random_broadcasts_agree_with_plain_operations) {
  const auto pick = [&](int count) { return (lg::rand(rng, {}) * count).item<int>(); };
  const std::vector<Shape> spaces = {{3, 5, 7}, {40, 3, 50}, {2, 1300, 3}, {70, 9, 130}};
  for (int trial = 0; trial < 80; ++trial) {
    Tensors x;
    for (int i = 0; i < 3; ++i) {
      Shape shape = spaces[trial % 4];
      for (int axis = 0; axis < 3; ++axis) {
        shape[axis] = pick(i + 2) != 0 && i > 0 ? 1 : shape[axis];
      }
      x.push_back(pick(2) == 0
                      ? lg::randn(rng, shape)
                      : lg::transpose(lg::randn(rng, {shape[2], shape[1], shape[0]}), 0, 2));
    }
    std::swap(x[0], x[pick(3)]);
    const lg::GradOptions watched{.argnums = {pick(3), pick(3)}};
    const auto plain = lg::value_and_grad([](auto... a) { return -lg::sum(mixed(a...)); }, watched)(
        x[0], x[1], x[2]);
    const auto stored = lg::value_and_grad(
        [](auto... a) { return -lg::sum(lg::fuse(mixed)(a...)); }, watched)(x[0], x[1], x[2]);
    const auto summed = lg::value_and_grad([](auto... a) { return -lg::fuse(mixed).sum(a...); },
                                           watched)(x[0], x[1], x[2]);
    for (const lg::ValueAndGrad& fused : {stored, summed}) {
      CHECK_AGREES(fused.value, plain.value, 1e-10);
      for (const std::size_t i : watched.argnums) {
        CHECK_AGREES(fused.grads[i], plain.grads[i], 1e-10);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(a_captured_number_is_never_stale) {
  double factor = 0;
  const auto scale = lg::fuse([&](Expr a) { return factor * a * a; });
  const auto first =
      lg::vjp([&](const Tensor& x) { return factor = -1, scale(x); }, lg::scalar(3.0));
  for (int i = 0; i < 600; ++i) {  // More than the cache holds.
    factor = i;
    CHECK_VALUES(scale(2.0), {4 * factor});
  }
  CHECK_VALUES(first.pullback(1.0)[0], {-6});
}

BOOST_AUTO_TEST_CASE(integers_beside_f32_stay_exact) {
  const Tensor ids = lg::tensor(std::vector{16'777'217, 16'777'216});
  const Tensor y = lg::fuse([](Expr i, Expr j, Expr w) { return (i - j) * w; })(
      ids, ids[1], lg::ones(2, {.dtype = lg::f32}));
  CHECK_VALUES(y, {1, 0});
  BOOST_CHECK_EQUAL(y.dtype(), lg::f32);
}

BOOST_AUTO_TEST_CASE(misuse_is_named) {
  Expr escaped;
  const auto leak = lg::fuse([&](Expr a) { return escaped = a; }, "leak");
  CHECK_VALUES(leak(lg::ones(1)), {1});
  CHECK_THROWS(TypeError, "used within, one call",
               lg::fuse([&](Expr a) { return a + escaped; })(1.0));
  CHECK_THROWS(TypeError, "needs a boolean condition",
               lg::fuse([](Expr a) { return lg::where(a + 1, a, a); })(1.0));
  CHECK_THROWS(ShapeError, "gap: shapes must broadcast",
               lg::fuse(gap, "gap")(lg::ones(2), lg::ones(3)));
}

BOOST_AUTO_TEST_SUITE_END()
