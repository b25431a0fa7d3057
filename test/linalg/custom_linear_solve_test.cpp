#include "linalg/problems.hpp"

namespace {

struct Shifted {
  Tensor matrix, shift;
  LEANGRAD_FIELDS(matrix, shift);
};

Tensor times_matrix(const Tensor& x, const Tensor& a) { return lg::matmul(a, x); }

// It reads values, and converges for a map that is near twice the identity.
Tensor richardson(const MatrixMap& map, const Tensor& b) {
  const double tolerance = b.dtype() == lg::f32 ? 1e-6 : 1e-14;
  Tensor x = b / 2;
  for (int i = 0; i < 100; ++i) {
    const Tensor residual = b - map(x);
    if (lg::amax(lg::abs(residual)).item() < tolerance) break;
    x += residual / 2;
  }
  return x;
}

Tensor solved_implicitly(const Tensor& a, const Tensor& b) {
  return lg::custom_linear_solve(times_matrix, b, richardson, a);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(linalg_custom_linear_solve, Fixture)

BOOST_AUTO_TEST_CASE(rule) {
  const Tensor a = dominant_matrices(rng, Shape(), 2), b = lg::randn(rng, 2);
  CHECK_AGREES(solved_implicitly(a, b), lg::solve(a, b));
  LEANGRAD_CHECK_RULE(solved_implicitly, a, b,
                      RuleOptions{.max_saved_bytes = (4 + 2) * 8, .frees = {1}});
}

BOOST_AUTO_TEST_CASE(a_solver_that_takes_no_step_still_has_derivatives) {
  const Tensor a = lg::tensor({{4.0, 1.0}, {1.0, 3.0}});
  const auto first = [&](const Tensor& b) {
    return lg::custom_linear_solve(
        [&](const Tensor& x) { return lg::matmul(a, x); }, b,
        [&](const auto& /*map*/, const Tensor& r) { return lg::solve(a, r); },
        {.symmetric = true})[0];
  };
  for (const double scale : {1.0, 0.0, 1e-200})
    CHECK_VALUES(11 * lg::grad(first)(scale * lg::tensor({1.0, 2.0})), {3, -1});
}

BOOST_AUTO_TEST_CASE(the_transpose_may_have_its_own_solver) {
  const Tensor a = lg::tensor({{2.0, 0.0}, {1.0, 4.0}});
  const auto substitute = [&](bool transpose) {
    return [&a, transpose](const auto& /*map*/, const Tensor& r) {
      return lg::solve_triangular(a, r, {.upper = false, .transpose = transpose});
    };
  };
  const auto last = [&](const Tensor& b, const lg::LinearSolveOptions& options) {
    return lg::custom_linear_solve(times_matrix, b, substitute(false), a, options)[1];
  };
  const auto slopes = [&](const lg::LinearSolveOptions& options) {
    return lg::grad([&](const Tensor& b) { return last(b, options); })(lg::ones(2));
  };
  CHECK_VALUES(slopes({.transpose_solve = substitute(true)}), {-0.125, 0.25});
  CHECK_THROWS(DomainError, "must solve the transposed system", slopes({}));
  CHECK_THROWS(DomainError, "must solve the transposed system", slopes({.symmetric = true}));
}

BOOST_AUTO_TEST_CASE(parameters_may_be_any_tree) {
  const Shifted theta{dominant_matrices(rng, Shape(), 3) - lg::eye(3), lg::scalar(1.0)};
  const Tensor b = lg::randn(rng, {3, 2});
  const auto by_struct = [&](const Shifted& p) {
    const auto matvec = [](const Tensor& x, const Shifted& q) {
      return lg::matmul(q.matrix, x) + q.shift * x;
    };
    return lg::sum(lg::custom_linear_solve(matvec, b, richardson, p));
  };
  const auto by_list = [&](const Shifted& p) {
    const auto matvec = [](const Tensor& x, const Tensors& q) {
      return lg::matmul(q[0], x) + q[1] * x;
    };
    return lg::sum(lg::custom_linear_solve(matvec, b, richardson, {p.matrix, p.shift}));
  };
  const Tensor expected = lg::grad([&](const Tensor& a) { return lg::sum(lg::solve(a, b)); })(
      theta.matrix + lg::eye(3));
  for (const Shifted& found : {lg::grad(by_struct)(theta), lg::grad(by_list)(theta)}) {
    CHECK_AGREES(found.matrix, expected);
    CHECK_AGREES(found.shift, lg::trace(expected));
  }
}

BOOST_AUTO_TEST_CASE(transforms) {
  const Tensor batch = dominant_matrices(rng, 2, 2), a = batch[0], b = lg::randn(rng, 2);
  const auto found = [&](const Tensor& x) { return lg::sum(lg::sin(solved_implicitly(x, b))); };
  const auto expected = [&](const Tensor& x) { return lg::sum(lg::sin(lg::solve(x, b))); };
  const auto compiled = lg::compile(lg::grad(found));
  CHECK_AGREES(lg::stack({compiled(a), compiled(batch[1])}), lg::grad(expected)(batch));
  CHECK_AGREES(lg::vmap(lg::grad(found))(batch), lg::grad(expected)(batch));
  CHECK_AGREES(lg::hessian(found)(a), lg::hessian(expected)(a));
  CHECK_AGREES(lg::jvp(found, a, a * a).tangent, lg::jvp(expected, a, a * a).tangent);
  const auto weighted = [&](const Tensor& weights) {
    return lg::grad([&](const Tensor& r) { return lg::dot(weights, solved_implicitly(a, r)); })(b);
  };
  CHECK_AGREES(lg::compile(weighted)(b), lg::solve(lg::transpose(a), b));
  // With a constant map, only the cotangents are batched.
  CHECK_AGREES(lg::jacobian([&](const Tensor& r) { return solved_implicitly(a, r); })(b),
               lg::inv(a));
  CHECK_AGREES(solved_implicitly(a.to(lg::f32), b.to(lg::f32)), lg::solve(a, b), 1e-5);
}

BOOST_AUTO_TEST_CASE(empty_and_bad_input) {
  BOOST_CHECK(solved_implicitly(lg::ones({0, 0}), lg::ones(0)).shape() == Shape(0));
  CHECK_VALUES(solved_implicitly(lg::eye(2), lg::tensor({inf, 1.0})), {not_a_number, not_a_number});
  CHECK_THROWS(DomainError, "custom_linear_solve: the solver must solve the system",
               solved_implicitly(-lg::eye(2), lg::ones(2)));
  CHECK_THROWS(ShapeError, "the result of matvec must have the shape of b",
               solved_implicitly(lg::ones({3, 2}), lg::ones(2)));
  const auto capturing = [](const Tensor& a) {
    return lg::sum(lg::custom_linear_solve([&](const Tensor& x) { return lg::matmul(a, x); },
                                           lg::ones(2), richardson));
  };
  CHECK_THROWS(TapeError, "matvec must not capture a tracked tensor",
               lg::grad(capturing)(2 * lg::eye(2)));
}

BOOST_AUTO_TEST_SUITE_END()
