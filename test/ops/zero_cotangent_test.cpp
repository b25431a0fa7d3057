// A zero cotangent contributes zero, whatever it meets, through every kind of operation.
#include "ops/table.hpp"

namespace {

// The terms of a product, written with the pointwise rule.
Tensor by_mul0(const Tensor& a, const Tensor& b) {
  return lg::sum(lg::mul0(lg::unsqueeze(a, -1), lg::unsqueeze(b, -3)), -2);
}

// Small integers, so that every sum is exact, among which are zeros, infinities and NaN.
Tensor awkward(lg::Generator& rng, const Shape& shape, lg::DType dtype, double share) {
  const Tensor u = lg::rand(rng, shape) / share;
  const Tensor odd = lg::where(u < 0.4, not_a_number, lg::where(u < 0.7, inf, -inf));
  return lg::where(u < 1, odd, lg::round(lg::randn(rng, shape))).to(dtype);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ops_zero_cotangent, Fixture)

BOOST_AUTO_TEST_CASE(masked_rows_of_a_design_matrix_may_hold_nan) {
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    const Tensor x = lg::tensor({{1.0, 2.0}, {not_a_number, 1.0}, {3.0, -1.0}}).to(dtype);
    const Tensor y = lg::tensor({1.0, 5.0, 2.0}).to(dtype);
    const auto f = [](const Tensor& w, const Tensor& x, const Tensor& y) {
      return dist::Normal(lg::matmul(x, w), 1).mask(y != 5).log_prob_sum(y);
    };
    const Tensor w = lg::zeros(2, {.dtype = dtype});
    const Tensor v = lg::tensor({1.0, 1.0}).to(dtype);
    CHECK_VALUES(lg::grad(f)(w, x, y), {7, 0});
    CHECK_VALUES(lg::compile(lg::grad(f))(w, x, y), {7, 0});
    CHECK_VALUES(lg::hessian(f)(w, x, y), {-10, 1, 1, -5});
    CHECK_VALUES(lg::jvp(f, w, v, x, y).tangent, {7});
  }
}

BOOST_AUTO_TEST_CASE(a_nan_that_counts_still_spreads) {
  const Tensor x = lg::tensor({{1.0, 2.0}, {not_a_number, 1.0}});
  const auto f = [&](const Tensor& w) { return lg::sum(lg::matmul(x, w)); };
  CHECK_VALUES(f(lg::zeros(2)), {not_a_number});
  CHECK_VALUES(lg::grad(f)(lg::zeros(2)), {not_a_number, 3});
}

BOOST_AUTO_TEST_CASE(matmul0_is_a_rule) {
  LEANGRAD_CHECK_RULE(lg::matmul0, lg::randn(rng, {2, 3}), lg::randn(rng, {3, 4}),
                      RuleOptions{.max_saved_bytes = 8 * (6 + 12)});
  CHECK_THROWS(ShapeError, "matmul0: the columns", lg::matmul0(lg::eye(2), lg::eye(3)));
}

BOOST_AUTO_TEST_CASE(random_products_agree_with_sums_of_mul0) {
  const auto pick = [&](int count) { return 1 + (lg::rand(rng, {}) * count).item<int>(); };
  for (int trial = 0; trial < 40; ++trial) {
    const lg::DType dtype = trial % 2 == 0 ? lg::f64 : lg::f32;
    const int depth = pick(12);
    const Tensor a = awkward(rng, {pick(2), 1, pick(14), depth}, dtype, 0.03);
    const Tensor b = trial % 4 < 2 ? awkward(rng, {pick(3), depth, pick(14)}, dtype, 0.03)
                                   : lg::transpose(awkward(rng, {pick(14), depth}, dtype, 0.03));
    CHECK_VALUES(lg::matmul0(a, b), by_mul0(a, b).to_vector(), 0);
  }
}

BOOST_AUTO_TEST_CASE(large_and_summed_products_skip_their_masked_rows, LARGE) {
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    for (const Shape& shape : {Shape{1, 3000, 7}, Shape{1, 600, 300}, Shape{200, 3, 20}}) {
      const Tensor is_kept = lg::rand(rng, {shape[0], shape[1], 1}) < 0.8;
      const Tensor clean = awkward(rng, shape, dtype, 0);
      const Tensor dirty = lg::where(is_kept, clean, awkward(rng, shape, dtype, 0.5));
      const auto slopes = lg::grad([&](const Tensor& w, const Tensor& x) {
        // The reversed strides keep the batch from joining the rows.
        return lg::sum(lg::where(is_kept, lg::matmul(lg::flip(lg::flip(x, 0) + 0, 0), w), 0));
      });
      const Tensor w = lg::ones({shape[2], shape[2]}, {.dtype = dtype});
      CHECK_AGREES(slopes(w, dirty), slopes(w, clean), 0);
    }
  }
}

BOOST_AUTO_TEST_CASE(an_unused_member_of_a_batch_has_gradient_zero) {
  const Tensor good = lg::tensor({{4.0, 1.0, 0.5}, {1.0, 3.0, -1.0}, {0.5, -1.0, 5.0}});
  const Tensor bad =
      lg::tensor({{1.0, not_a_number, 2.0}, {not_a_number, inf, 1.0}, {0.0, -inf, 1.0}});
  const auto one_column = [](const Tensor& b) { return lg::slice(b, -1, 0, 1); };
  const std::vector<std::pair<const char*, std::function<Tensor(const Tensors&)>>> operations = {
      {"matmul", OF_X(lg::matmul(x[0], x[1]))},
      {"solve", OF_X(lg::solve(x[0], x[1]))},
      {"solve from the right", OF_X(lg::solve(x[0], x[1], {.left = false}))},
      {"solve_triangular", OF_X(lg::solve_triangular(x[0], x[1], {.upper = true}))},
      {"cholesky_solve", OF_X(lg::cholesky_solve(x[0], x[1]))},
      {"cholesky_solve of a column",
       [&](const Tensors& x) {
         const auto wide = [](const Tensor& y) { return lg::repeat(y, {1, 2, 2}); };
         return lg::cholesky_solve(wide(x[0]), one_column(wide(x[1])));
       }},
      {"lu_solve",
       OF_X(lg::lu_solve(x[0], lg::expand(lg::tensor({2, 0, 1}).to(lg::i64), {x[0].size(0), 3}),
                         x[1]))},
      {"cholesky_inverse", OF_X(lg::cholesky_inverse(x[0]))},
      {"cdist", OF_X(lg::cdist(x[0], x[1]))},
      {"norm", OF_X(lg::norm(x[0], -1, {.p = 3}) + lg::norm(x[1], -1, {.p = inf}))},
      {"moments", OF_X(lg::std(x[0], -1) + lg::var(x[1], -1) + lg::amax(x[0], -1))},
      {"softmax", OF_X(lg::softmax(x[0], -1) + lg::log_softmax(x[1], -1))},
      {"logsumexp", OF_X(lg::logsumexp(x[0], -1, {.keepdim = true}) + lg::logcumsumexp(x[1], -1))},
      {"prod", OF_X(lg::prod(x[0], -1, {.keepdim = true}) + lg::cumprod(x[1], -1))},
  };
  for (const auto& [name, operation] : operations) {
    BOOST_TEST_CONTEXT(name) {
      const auto first = [&operation = operation](const Tensor& both) {
        return lg::sum(lg::sin(operation({both[0], both[1]})[0]));
      };
      const Tensor alone = lg::unsqueeze(lg::stack({good, good + 1}), 1);
      const auto with_zeros = [](const Tensor& g) { return lg::cat({g, lg::zeros(g.shape())}, 1); };
      for (const Tensor& unused : {lg::stack({bad, good}), lg::stack({good, bad})}) {
        const Tensor batch = lg::cat({alone, lg::unsqueeze(unused, 1)}, 1);
        CHECK_AGREES(lg::grad(first)(batch), with_zeros(lg::grad(first)(alone)));
        CHECK_AGREES(lg::hvp(first, batch, lg::ones(batch.shape())),
                     with_zeros(lg::hvp(first, alone, lg::ones(alone.shape()))), 1e-11);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(a_triangle_may_be_padded_with_nan) {
  const Tensor l =
      lg::tensor({{2.0, 0.0, 0.0}, {1.0, 4.0, 0.0}, {not_a_number, 1.0, not_a_number}});
  const auto second = [](const Tensor& l, const Tensor& b) {
    return lg::solve_triangular(l, b, {.upper = false})[1];
  };
  // x1 = (b1 - l10 b0 / l00) / l11
  const auto [value, grads] = lg::value_and_grad(second)(l, lg::tensor({2.0, 9.0, not_a_number}));
  CHECK_VALUES(value, {2});
  CHECK_VALUES(grads[0], {0.125, 0, 0, -0.25, -0.5, 0, 0, 0, 0});
  CHECK_VALUES(grads[1], {-0.125, 0.25, 0});
}

BOOST_AUTO_TEST_SUITE_END()
