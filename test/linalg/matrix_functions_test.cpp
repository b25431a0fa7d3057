#include "linalg/problems.hpp"

namespace {

Tensor root_of(const Tensor& s) {
  return lg::matrix_function(symmetric_part(s), [](auto x) { return lg::sqrt(x); });
}

// The gradient of a weighted sum, and its Hessian along a direction, agree with those of `exact`.
void check_derivatives(lg::Generator& rng, const MatrixMap& f, const MatrixMap& exact,
                       const Tensor& a, double first, double second) {
  const Tensor weights = lg::randn(rng, a.shape()), direction = lg::randn(rng, a.shape());
  const auto found = [&](const Tensor& x) { return lg::sum(weights * f(symmetric_part(x))); };
  const auto expected = [&](const Tensor& x) {
    return lg::sum(weights * exact(symmetric_part(x)));
  };
  CHECK_AGREES(lg::grad(found)(a), lg::grad(expected)(a), first);
  CHECK_AGREES(lg::hvp(found, a, direction), lg::hvp(expected, a, direction), second);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(linalg_matrix_functions, Fixture)

BOOST_AUTO_TEST_CASE(exponentials_in_closed_form) {
  for (const double t : {0.0, 1e-9, 0.7, 40.0}) {
    CHECK_AGREES(lg::matrix_exp(lg::tensor({{0.0, -t}, {t, 0.0}})),
                 lg::tensor({{std::cos(t), -std::sin(t)}, {std::sin(t), std::cos(t)}}), 1e-13);
  }
  const double e = std::exp(1.0);
  CHECK_VALUES(lg::matrix_exp(lg::diag(lg::ones(2), 1)), {1, 1, 0.5, 0, 1, 1, 0, 0, 1});
  CHECK_VALUES(lg::matrix_exp(lg::tensor({{1.0, 1e20}, {0.0, -1.0}})),
               {e, 1e20 * std::sinh(1.0), 0, 1 / e});
  CHECK_VALUES(lg::diagonal(lg::matrix_exp(lg::diag(lg::tensor({-1e20, -1.0, -300.0, 700.0})))),
               {0, 1 / e, std::exp(-300.0), std::exp(700.0)});
  CHECK_VALUES(lg::matrix_exp(lg::tensor({-1e300, 1e-3, 800.0}, {3, 1, 1})),
               {0, std::exp(1e-3), inf});
  // Moler and Van Loan's example, whose eigenvalues are -1 and -17.
  const double slow = 1 / e, fast = std::exp(-17.0);
  CHECK_VALUES(lg::matrix_exp(lg::tensor({{-49.0, 24.0}, {-64.0, 31.0}})),
               {3 * fast - 2 * slow, 1.5 * (slow - fast), 4 * (fast - slow), 3 * slow - 2 * fast});
}

BOOST_AUTO_TEST_CASE(the_rule_of_the_exponential) {
  for (const Tensor& a : {lg::randn(rng, {2, 3, 3}), lg::zeros({2, 2}), 2 * lg::eye(2),
                          lg::eye(3) + lg::diag(lg::ones(2), 1)})
    LEANGRAD_CHECK_RULE(lg::matrix_exp, a, RuleOptions{.max_saved_bytes = a.logical_bytes()});
  // Each derivative of exp(t A) multiplies it by A.
  const Tensor a = lg::randn(rng, {3, 3});
  const auto corner = [&](const Tensor& t) { return lg::matrix_exp(t * a)[0][1]; };
  CHECK_AGREES(lg::grad(lg::grad(lg::grad(corner)))(2.0),
               lg::matmul(lg::matmul(a, a), lg::matmul(a, lg::matrix_exp(2 * a)))[0][1]);
}

BOOST_AUTO_TEST_CASE(the_root_at_a_tie) {
  const Tensor s = 2 * lg::eye(3) + 1;
  const Tensor weights = lg::tensor({{1.0, 2.0, 0.0}, {2.0, -1.0, 3.0}, {0.0, 3.0, 4.0}});
  CHECK_AGREES(lg::matmul(root_of(s), root_of(s)), s);
  const auto loss = [&](const Tensor& x) { return lg::sum(weights * root_of(x)); };
  CHECK_VALUES(lg::grad(loss)(s)[0][0], {0.2398608227085658});
  for (const Tensor& a : {s, lg::eye(3), with_eigenvalues(rng, {1, 2, 3})})
    LEANGRAD_CHECK_RULE(root_of, a, RuleOptions{.max_saved_bytes = (9 + 4 * 3) * 8, .frees = {0}});
  const auto along = [&](const Tensor& t) { return loss(s + t * weights); };
  CHECK_THROWS(DomainError, "matrix_function: a derivative in A must be of order 1 or 2",
               lg::grad(lg::grad(lg::grad(along)))(0.0));
}

BOOST_AUTO_TEST_CASE(functions_keep_their_digits_at_any_gap) {
  const auto applying = [](const MatrixMap& f) {
    return [f](const Tensor& a) { return lg::matrix_function(a, f); };
  };
  for (int digits = 1; digits <= 17; ++digits) {
    const double gap = std::pow(10.0, -digits);
    BOOST_TEST_CONTEXT("gap " << gap) {
      check_derivatives(rng, applying([](const Tensor& x) { return 1 / x; }), lg::inv,
                        with_eigenvalues(rng, {1, 1 + gap, 1 + 3 * gap, -2}), 1e-12, 1e-7);
      // This one loses its own digits near zero.
      for (const double last : {1.0, 5 * gap}) {
        check_derivatives(rng, applying([](const Tensor& x) { return lg::exp(x) - 1; }),
                          lg::matrix_exp, with_eigenvalues(rng, {-gap, 0, 2 * gap, last}), 1e-11,
                          1e-7);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(small_eigenvalues_and_kinks_stay_apart) {
  const auto corner = [](const MatrixMap& f, double a, double b) {
    const auto entry = [&](const Tensor& s) { return lg::matrix_function(s, f)[0][1]; };
    return 2 * lg::grad(entry)(lg::diag(lg::tensor({a, b, 1.0})))[0][1];
  };
  CHECK_VALUES(corner([](const Tensor& x) { return lg::sqrt(x); }, 1e-20, 4e-20), {1e10 / 3});
  CHECK_VALUES(corner([](const Tensor& x) { return lg::sqrt(x); }, 0, 4), {0.5});
  CHECK_VALUES(corner([](const Tensor& x) { return lg::relu(x); }, -3e-12, 1e-12), {0.25});
  CHECK_VALUES(corner([](const Tensor& x) { return lg::sign(x); }, -1e-9, 1e-9), {1e9});
  CHECK_VALUES(corner([](const Tensor& x) { return lg::pow(x, 1.5); }, 0, 0), {0});
}

BOOST_AUTO_TEST_CASE(a_captured_tensor_gets_its_gradient) {
  const auto flow = [](const Tensor& s, const Tensor& t) {
    return lg::matrix_function(symmetric_part(s), [&](auto x) { return x + t * lg::exp(t * x); });
  };
  LEANGRAD_CHECK_RULE(flow, lg::eye(3) + 1, lg::scalar(0.3));
  const auto wave = [](const Tensor& s, const Tensor& t) {
    return lg::matrix_function(symmetric_part(s), [&](auto x) { return x + t * lg::sin(x); });
  };
  LEANGRAD_CHECK_RULE(wave, lg::eye(3) + 1, lg::scalar(0.0));
}

BOOST_AUTO_TEST_CASE(transforms) {
  check_transforms(rng, lg::matrix_exp, lg::stack({lg::eye(3), lg::randn(rng, {3, 3})}));
  check_transforms(rng, root_of, lg::stack({lg::eye(3) + 1, with_eigenvalues(rng, {1, 2, 3})}));
}

BOOST_AUTO_TEST_CASE(empty_and_bad_input) {
  const auto total = [](const Tensor& a) { return lg::sum(lg::matrix_exp(a) + root_of(a)); };
  for (const Shape& shape : {Shape(0, 2, 2), Shape(2, 0, 0)})
    BOOST_CHECK(lg::grad(total)(lg::ones(shape)).shape() == shape);
  const auto same = [](const Tensor& x) { return x; };
  CHECK_VALUES(lg::matrix_function(lg::tensor({{2.0, 1.0}, {7.0, 2.0}}), same, {.upper = true}),
               {2, 1, 1, 2});
  CHECK_THROWS(ShapeError, "matrix_exp: A must be square", lg::matrix_exp(lg::ones({2, 3})));
  CHECK_THROWS(ShapeError, "matrix_function: f must give a value for each eigenvalue",
               lg::matrix_function(lg::eye(2), [](const Tensor& x) { return lg::outer(x, x); }));
  const auto mixing = [](const Tensor& a) {
    return lg::sum(lg::matrix_function(a, [](const Tensor& x) { return x / lg::sum(x); }));
  };
  CHECK_THROWS(DomainError, "matrix_function: f must act on each eigenvalue by itself",
               lg::grad(mixing)(lg::eye(2)));
}

BOOST_AUTO_TEST_SUITE_END()
