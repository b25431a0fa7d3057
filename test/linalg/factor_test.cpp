#include <array>

#include "linalg/problems.hpp"

namespace {

Tensor gram(const Tensor& a) { return lg::matmul(lg::transpose(a), a); }

Tensors qr_of(const Tensor& a) {
  const auto [q, r] = lg::qr(a);
  return {q, r};
}

Tensors eigh_of(const Tensor& a) {
  const auto [w, v] = lg::eigh(symmetric_part(a));
  return {w, v};
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(linalg_factor, Fixture)

BOOST_AUTO_TEST_CASE(rules) {
  constexpr std::size_t matrices = 2 * 3 * 3 * 8;
  constexpr std::size_t vectors = 2 * 3 * 8;
  const auto within = [](std::size_t bytes) {
    return RuleOptions{.max_saved_bytes = bytes, .frees = {0}};
  };
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    const Tensor a = general_matrices(rng, 2, 3).to(dtype);
    const Tensor positive = dominant_matrices(rng, 2, 3).to(dtype);
    LEANGRAD_CHECK_RULE([](const Tensor& x) { return lg::cholesky(symmetric_part(x)); }, positive,
                        within(matrices));
    LEANGRAD_CHECK_RULE(
        [](const Tensor& x) { return lg::cholesky(symmetric_part(x), {.upper = true}); }, positive);
    LEANGRAD_CHECK_RULE([](const Tensor& x) { return lg::lu_factor(x).lu; }, a,
                        within(matrices + vectors));
    LEANGRAD_CHECK_RULE(lg::inv, a, within(matrices));
    LEANGRAD_CHECK_RULE(lg::det, a, RuleOptions{.max_saved_bytes = matrices});
    LEANGRAD_CHECK_RULE([](const Tensor& x) { return lg::slogdet(x).logabsdet; }, a,
                        within(matrices + vectors));
    LEANGRAD_CHECK_RULE(lg::logdet, positive, within(matrices + vectors + 2));
    LEANGRAD_CHECK_RULE(qr_of, a, within(2 * matrices));
    LEANGRAD_CHECK_RULE(qr_of, lg::randn(rng, {2, 4, 2}).to(dtype));
    LEANGRAD_CHECK_RULE(qr_of, lg::cat({a, a * a}, -1));
    LEANGRAD_CHECK_RULE(eigh_of, positive + lg::diag(lg::arange(0, 6, 2)).to(dtype),
                        within(matrices + vectors));
  }
}

BOOST_AUTO_TEST_CASE(factors_multiply_back_at_every_size) {
  for (const int n : {1, 2, 7, 16, 17, 70}) {
    const Tensor a = general_matrices(rng, 2, n);
    const Tensor identity = lg::expand(lg::eye(n), a.shape());
    const Tensor l = lg::cholesky(lg::where(lg::tril(lg::ones({n, n})) > 0, gram(a), not_a_number));
    CHECK_AGREES(gram(lg::transpose(l)), gram(a));
    CHECK_AGREES(l, lg::tril(l), 0);

    const auto [lu, permutation] = lg::lu_factor(a);
    CHECK_AGREES(lg::matmul(lg::tril(lu, -1) + identity, lg::triu(lu))[1],
                 lg::index_select(a[1], 0, permutation[1]));
    CHECK_AGREES(lg::matmul(a, lg::inv(a)), identity);

    const auto [q, r] = lg::qr(a);
    CHECK_AGREES(gram(q), identity);
    CHECK_AGREES(r, lg::transpose(l));
    CHECK_AGREES(lg::matmul(q, r), a);

    const auto [w, v] = lg::eigh(lg::triu(gram(a)), {.upper = true});
    CHECK_AGREES(lg::matmul(v * lg::unsqueeze(w, 1), lg::transpose(v)), gram(a));
    CHECK_AGREES(w, lg::sort(w).values, 0);
    CHECK_AGREES(2 * lg::slogdet(a).logabsdet, lg::sum(lg::log(w), -1));
  }
}

BOOST_AUTO_TEST_CASE(a_symmetric_input_gets_a_symmetric_gradient) {
  const Tensor a = lg::tensor({{4.0, 2.0}, {2.0, 5.0}});
  const auto log_det = [](const Tensor& x) {
    return 2 * lg::sum(lg::log(lg::diagonal(lg::cholesky(x))));
  };
  CHECK_VALUES(lg::grad(log_det)(a), {5.0 / 16, -2.0 / 16, -2.0 / 16, 4.0 / 16});
  const auto squares = [](const Tensor& x) { return lg::sum(lg::square(lg::eigh(x).eigenvalues)); };
  CHECK_AGREES(lg::grad(squares)(a), 2 * a);
  CHECK_AGREES(lg::grad(squares)(lg::eye(3)), 2 * lg::eye(3));
}

BOOST_AUTO_TEST_CASE(determinants) {
  const Tensor a = lg::tensor({{0.0, 2.0, 1.0}, {3.0, 0.0, 0.0}, {1.0, 1.0, 4.0}});
  CHECK_VALUES(lg::det(a), {-21});
  CHECK_VALUES(lg::slogdet(a).sign, {-1});
  CHECK_VALUES(lg::logdet(lg::stack({a, -a, 0 * a})), {not_a_number, std::log(21.0), -inf});
  CHECK_VALUES(lg::det(lg::diag(lg::tensor({1e200, 1e200, -1e-200}))), {-1e200});
  CHECK_VALUES(lg::slogdet(1e-3 * lg::eye(400)).logabsdet, {400 * std::log(1e-3)});
}

BOOST_AUTO_TEST_CASE(a_singular_determinant_has_its_cofactors) {
  const auto gradient = lg::grad([](const Tensor& a) { return lg::sum(lg::det(a)); });
  const Tensor counting = lg::reshape(lg::arange(1, 10), {3, 3});
  CHECK_VALUES(gradient(counting), {-3, 6, -3, 6, -12, 6, -3, 6, -3});
  CHECK_AGREES(gradient(lg::diag(lg::ones(4), 1)), lg::diag(lg::ones(1), -4));
  CHECK_VALUES(gradient(lg::zeros({6, 6})), std::vector(36, 0.0));
  const Tensor singular = lg::stack({counting, lg::ones({3, 3}), lg::zeros({3, 3}), lg::eye(3)});
  LEANGRAD_CHECK_RULE(lg::det, singular, RuleOptions{.max_saved_bytes = singular.storage_bytes()});
  // Its third derivative along the identity is 3! everywhere.
  const auto along = [&](const Tensor& t) { return lg::sum(lg::det(singular + t * lg::eye(3))); };
  CHECK_VALUES(lg::grad(lg::grad(lg::grad(along)))(0.0), {4 * 6});
}

BOOST_AUTO_TEST_CASE(a_singular_matrix_that_lu_misses_has_its_second_derivatives) {
  // For 3 x 3 matrices, the Hessian times I is trace(A) I - A^T.
  const auto check = [](const Tensor& a, double tolerance) {
    CHECK_AGREES(lg::hvp(lg::det, a, lg::eye(3)), lg::trace(a) * lg::eye(3) - lg::transpose(a),
                 tolerance);
  };
  check(lg::tensor({{-4.0, -5.0, 0.0}, {1.0, 2.0, 1.0}, {-5.0, -7.0, -1.0}}), 1e-12);
  check(lg::tensor({{1.0, 0.0, 0.0}, {3.0, 0.0, 0.0}, {7.0, 5.0, 11.0}}), 1e-12);
  for (int trial = 0; trial < 200; ++trial) {
    const int rank = 1 + trial % 2;
    const Tensor a = lg::matmul(lg::round(5 * lg::randn(rng, {3, rank})),
                                lg::round(5 * lg::randn(rng, {rank, 3})));
    check(a, 1e-12);
    check(a.to(lg::f32), 1e-4);
  }
}

BOOST_AUTO_TEST_CASE(cofactors_do_not_depend_on_units) {
  const auto gradient = lg::grad(lg::det);
  CHECK_AGREES(gradient(lg::diag(lg::tensor({1e8, 1e-8, 0.0}))),
               lg::diag(lg::tensor({0.0, 0.0, 1.0})));
  CHECK_AGREES(gradient(lg::diag(lg::tensor({3e6, 1.0, 0.0})).to(lg::f32)),
               lg::diag(lg::tensor({0.0, 0.0, 3e6})), 1e-6);
  const Tensor counting = lg::reshape(lg::arange(1, 10), {3, 3});
  const Tensor units = lg::outer(lg::tensor({1e9, 1.0, 1e-9}), lg::tensor({1e-12, 1e12, 1.0}));
  CHECK_VALUES(gradient(counting * units) * units, {-3, 6, -3, 6, -12, 6, -3, 6, -3});
}

BOOST_AUTO_TEST_CASE(a_regular_matrix_with_many_small_pivots_keeps_its_cofactors) {
  // The cofactors of the matrix of ones plus t I are t^(n - 2) ((n + t) I - 1).
  const double t = std::ldexp(1.0, -49);
  const Tensor a = 1 + t * lg::eye(12);
  CHECK_AGREES(lg::grad(lg::det)(a) / std::pow(t, 10), 12 * lg::eye(12) - 1, 1e-6);
}

BOOST_AUTO_TEST_CASE(a_repeated_eigenvalue_gives_nan_and_not_a_wrong_hessian) {
  for (const double centre : {0.0, 1.0}) {
    const auto squares = [&](const Tensor& a) {
      return lg::sum(lg::square(lg::eigvalsh(a) - centre));
    };
    const Tensor direction = lg::tensor({{0.0, 1.0}, {1.0, 0.0}});
    CHECK_AGREES(lg::hvp(squares, lg::diag(lg::tensor({1.0, 2.0})), direction), 2 * direction);
    CHECK_VALUES(lg::hvp(squares, lg::eye(2), direction), std::vector(4, not_a_number));
  }
}

BOOST_AUTO_TEST_CASE(a_cholesky_pivot_that_is_only_rounding_fails) {
  for (const int n : {2, 40}) {
    const Tensor corner = lg::arange(n) >= n - 2;
    const Tensor a = lg::where(lg::unsqueeze(corner, 1) && corner, 2, lg::eye(n));
    CHECK_VALUES(lg::cholesky_ex(a).info, {1.0 * n});
    CHECK_VALUES(lg::cholesky_ex(a.to(lg::f32)).info, {1.0 * n});
    CHECK_VALUES(lg::cholesky_ex(a + 1e-14 * lg::eye(n)).info, {0});
  }
  CHECK_VALUES(lg::cholesky(lg::diag(lg::tensor({1e300, 1e-300}))), {1e150, 0, 0, 1e-150});
}

BOOST_AUTO_TEST_CASE(a_zero_pivot_does_not_hide_nan) {
  for (const int n : {2, 20}) {
    const Tensor singular = lg::diag(1.0 * (lg::arange(n) > 0));
    for (const int position : {1, n, n * n - 1}) {
      const Tensor here = lg::reshape(lg::arange(n * n) == position, {n, n});
      const Tensor a = lg::where(here, not_a_number, singular);
      CHECK_VALUES(lg::det(a), {not_a_number});
      CHECK_VALUES(lg::logdet(a), {not_a_number});
      CHECK_VALUES(lg::solve(a, lg::ones(n))[0], {not_a_number});
    }
  }
  const Tensor infinite = lg::tensor({{1.0, inf}, {1.0, 1.0}});
  CHECK_VALUES(lg::solve(infinite, lg::ones(2))[0], {not_a_number});
  CHECK_VALUES(lg::det(infinite), {-inf});
}

BOOST_AUTO_TEST_CASE(pytorch_spellings) {
  const Tensor a = lg::tensor({{2.0, 1.0}, {1.0, 2.0}});
  const auto [lu, permutation, info] = lg::lu_factor_ex(a);
  CHECK_VALUES(info, {0});
  CHECK_VALUES(lg::lu_solve(lu, permutation, lg::tensor({4.0, 5.0})), {1, 2});
  CHECK_VALUES(lg::eigvalsh(a), {1, 3});
  CHECK_VALUES(3 * lg::cholesky_inverse(lg::cholesky(a)), {2, -1, -1, 2});
  CHECK_VALUES(3 * lg::cholesky_inverse(lg::cholesky(a, {.upper = true}), {.upper = true}),
               {2, -1, -1, 2});
  const Tensor positive = dominant_matrices(rng, 2, 3) + lg::diag(lg::arange(0, 6, 2));
  LEANGRAD_CHECK_RULE([](const Tensor& x) { return lg::cholesky_inverse(x); }, positive,
                      RuleOptions{.max_saved_bytes = 2 * 18 * 8});
  LEANGRAD_CHECK_RULE([](const Tensor& x) { return lg::eigvalsh(symmetric_part(x)); }, positive,
                      RuleOptions{.max_saved_bytes = (18 + 6) * 8});
  CHECK_THROWS(ShapeError, "eigvalsh: A must be square", lg::eigvalsh(lg::ones(3)));
  CHECK_THROWS(LinalgError, "cholesky_inverse: A must not be singular",
               lg::cholesky_inverse(0 * a));
}

BOOST_AUTO_TEST_CASE(a_failed_member_throws_or_is_flagged) {
  const Tensor a = lg::tensor({4.0, 2.0, 2.0, 5.0, 1.0, 3.0, 3.0, 1.0}, {2, 2, 2});
  CHECK_THROWS(
      LinalgError,
      "cholesky: A must be positive definite, but the member at batch index [1] fails at pivot 1",
      lg::cholesky(a));
  const auto [l, info] = lg::cholesky_ex(a);
  CHECK_VALUES(l, {2, 0, 1, 2, not_a_number, not_a_number, not_a_number, not_a_number});
  CHECK_VALUES(info, {0, 2});
  CHECK_VALUES(lg::grad([](const Tensor& x) { return lg::cholesky_ex(x).result[0][0][0]; })(a),
               {0.25, 0, 0, 0, 0, 0, 0, 0});

  const Tensor large = lg::eye(150) - 2 * lg::diag(1.0 * (lg::arange(150) == 141));
  CHECK_VALUES(lg::cholesky_ex(large).info, {142});
  const Tensor singular = lg::stack({lg::ones({2, 2}), lg::eye(2)});
  CHECK_THROWS(LinalgError,
               "inv: A must not be singular, but the member at batch index [0] fails at pivot 1",
               lg::inv(singular));
  CHECK_THROWS(LinalgError, "lu_factor: A must not be singular", lg::lu_factor(singular));
  CHECK_VALUES(lg::inv_ex(singular).result[1], {1, 0, 0, 1});
  CHECK_VALUES(lg::lu_factor_ex(singular).info, {2, 0});
}

BOOST_AUTO_TEST_CASE(an_expanded_batch_is_factored_once) {
  const auto f = [](const Tensor& a) {
    const Tensor many = lg::expand(a, {1'000'000'000, 2, 2});
    const Tensor all = lg::cholesky(many) + lg::inv(many) + lg::lu_factor(many).lu +
                       lg::qr(many).r + lg::eigh(many).eigenvectors;
    return lg::mean(all) + lg::mean(lg::det(many) + lg::logdet(many));
  };
  const Tensor a = lg::tensor({{4.0, 2.0}, {2.0, 5.0}});
  const std::size_t workspace = workspace_on_gpu([&] { lg::qr(a), lg::eigh(a); });
  BOOST_CHECK_LT(peak_bytes_of([&] { lg::grad(f)(a); }), 2000 + workspace);
}

BOOST_AUTO_TEST_CASE(empty_and_nan_input) {
  const auto f = [](const Tensor& a) {
    return lg::sum(lg::cholesky_ex(a).result + lg::inv(a) + lg::qr(a).q +
                   lg::eigh(a).eigenvectors) +
           lg::sum(lg::det(a) + lg::logdet(a));
  };
  CHECK_VALUES(lg::value_and_grad(f)(lg::ones({0, 3, 3})).value, {0});
  CHECK_VALUES(lg::value_and_grad(f)(lg::ones({2, 0, 0})).value, {2});
  for (const int n : {3, 40}) {
    CHECK_VALUES(lg::value_and_grad(f)(lg::full({n, n}, not_a_number)).value, {not_a_number});
    CHECK_THROWS(LinalgError, "fails at pivot 0", lg::cholesky(lg::full({n, n}, not_a_number)));
  }
  CHECK_THROWS(ShapeError, "det: A must be square, got shape [3]", lg::det(lg::ones(3)));
  CHECK_THROWS(ShapeError, "qr: A must have rank 2 or more", lg::qr(lg::ones(3)));
}

BOOST_AUTO_TEST_CASE(cofactors_outlast_a_determinant_that_is_out_of_range) {
  const Tensor a = lg::tensor({{0.0, 2.0, 1.0}, {3.0, 0.0, 0.0}, {1.0, 1.0, 4.0}});
  const Tensor cofactors = lg::tensor({{0.0, -12.0, 3.0}, {-7.0, -1.0, 2.0}, {0.0, 3.0, -6.0}});
  for (const double scale : {1e-130, 1e130}) {
    CHECK_AGREES(lg::grad(lg::det)(scale * a), scale * scale * cofactors);
    CHECK_AGREES(lg::hvp(lg::det, scale * scale * a, lg::eye(3)),
                 scale * scale * (4 * lg::eye(3) - lg::transpose(a)));
  }
  for (const double scale : {1e-16, 1e16})
    CHECK_AGREES(lg::grad(lg::det)((scale * a).to(lg::f32)), scale * scale * cofactors, 1e-6);
  CHECK_VALUES(lg::grad(lg::det)(lg::diag(lg::tensor({1e200, 1e200, 1.0}))),
               {1e200, 0, 0, 0, 1e200, 0, 0, 0, inf});
}

BOOST_AUTO_TEST_CASE(a_determinant_has_every_derivative_at_any_rank) {
  // Along the identity it is the product of w + t, whose coefficients follow from Vieta's formulas.
  const Tensor q = lg::qr(lg::randn(rng, {5, 5})).q;
  for (const std::vector<double>& w : std::vector<std::vector<double>>{{2, 3, 1, 0.5, 1e-7},
                                                                       {2, 3, 1, 1e-3, 1e-11},
                                                                       {2, 3, 1, 1, 1},
                                                                       {2, 3, 0, 0, 0},
                                                                       {2, 0, 0, 0, 0},
                                                                       {0, 0, 0, 0, 0}}) {
    std::vector<double> coefficients = {1, 0, 0, 0, 0, 0, 0};
    for (const double root : w) {
      for (std::size_t k = 6; k-- > 0;)
        coefficients[k] = coefficients[k] * root + (k > 0 ? coefficients[k - 1] : 0);
    }
    const Tensor a = lg::matmul(q * lg::tensor(w), lg::transpose(q));
    std::function<Tensor(const Tensor&)> derivative = [&](const Tensor& t) {
      return lg::det(a + t * lg::eye(5));
    };
    double factorial = 1;
    for (int order = 1; order <= 6; ++order) {
      derivative = lg::grad(derivative);
      factorial *= order;
      const double expected = coefficients[order];
      BOOST_CHECK_SMALL(derivative(lg::scalar(0.0)).item() / factorial - expected,
                        1e-12 * (1 + expected));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_graded_matrix_keeps_the_curvature_of_its_determinant) {
  CHECK_AGREES(lg::hvp(lg::det, lg::diag(lg::tensor({1.0, 1.0, 1e-20})), lg::eye(3)),
               lg::diag(lg::tensor({1.0, 1.0, 2.0})));
  const Tensor counting = lg::reshape(lg::arange(1, 10), {3, 3});
  const Tensor units = lg::outer(lg::tensor({1e9, 1.0, 1e-9}), lg::tensor({1e-12, 1e12, 1.0}));
  // The cofactors are quadratic, so a central difference is exact.
  const auto cofactors = lg::grad(lg::det);
  const Tensor direction = 1 + lg::eye(3);
  CHECK_AGREES(lg::hvp(lg::det, counting * units, direction * units) * units,
               (cofactors(counting + direction) - cofactors(counting - direction)) / 2);
}

BOOST_AUTO_TEST_CASE(an_unused_member_has_gradient_zero_whatever_it_holds) {
  using Function = std::function<Tensor(const Tensor&)>;
  const Tensor good = lg::tensor({{4.0, 1.0}, {1.0, 2.0}});
  const Tensor direction = lg::tensor({{0.5, 1.0}, {1.0, -2.0}});
  const auto check = [&](const Function& f, const Tensor& bad) {
    const auto alone = [&](const Tensor& a) { return lg::sum(lg::sin(f(a))); };
    const auto first = [&](const Tensor& a) { return lg::sum(lg::sin(f(a))[0]); };
    const Tensor batch = lg::stack({good, bad});
    const Tensor expected = lg::stack({lg::grad(alone)(good), lg::zeros({2, 2})});
    CHECK_AGREES(lg::grad(first)(batch), expected);
    CHECK_AGREES(lg::compile(lg::grad(first))(batch), expected);
    CHECK_AGREES(lg::hvp(first, batch, lg::stack({direction, direction})),
                 lg::stack({lg::hvp(alone, good, direction), lg::zeros({2, 2})}));
  };
  const std::vector<Function> total = {[](const Tensor& a) { return lg::cholesky_ex(a).result; },
                                       [](const Tensor& a) { return lg::lu_factor_ex(a).lu; },
                                       [](const Tensor& a) { return lg::inv_ex(a).result; },
                                       [](const Tensor& a) { return lg::qr(a).q + lg::qr(a).r; },
                                       [](const Tensor& a) { return lg::eigh(a).eigenvectors; },
                                       [](const Tensor& a) { return lg::eigvalsh(a); },
                                       [](const Tensor& a) { return lg::det(a); },
                                       [](const Tensor& a) { return lg::slogdet(a).logabsdet; }};
  for (const Function& f : total) {
    check(f, lg::full({2, 2}, not_a_number));
    check(f, lg::diag(lg::tensor({1.0, 0.0})));
  }
  check([](const Tensor& a) { return lg::inv(a); }, lg::full({2, 2}, not_a_number));
  check([](const Tensor& a) { return lg::cholesky(a); }, 1e-320 * lg::eye(2));
}

BOOST_AUTO_TEST_CASE(a_gap_that_is_only_rounding_gives_nan) {
  const Tensor weights = lg::tensor({{1.0, 2.0, 0.0}, {2.0, -1.0, 3.0}, {0.0, 3.0, 4.0}});
  const auto root = [&](const Tensor& s) {
    const auto [w, v] = lg::eigh(s);
    return lg::sum(weights * lg::matmul(v * lg::sqrt(w), lg::transpose(v)));
  };
  CHECK_VALUES(lg::grad(root)(2 * lg::eye(3) + 1)[0][0], {not_a_number});
  for (int trial = 0; trial < 10; ++trial) {
    const lg::DType dtype = trial % 2 == 0 ? lg::f64 : lg::f32;
    const Tensor u = lg::randn(rng, 3).to(dtype);
    const Tensor s = 2 * lg::eye(3, {dtype}) + lg::outer(u, u);
    CHECK_VALUES(lg::grad(root)(s)[0][0], {not_a_number});
    CHECK_AGREES(lg::grad([](const Tensor& a) { return lg::sum(lg::square(lg::eigvalsh(a))); })(s),
                 2 * s, 1e-5);
  }
}

BOOST_AUTO_TEST_CASE(a_function_of_a_matrix_is_right_or_nan_at_any_gap) {
  // The square, taken through the eigensystem, has the gradient W S + S W.
  const Tensor weights = symmetric_part(lg::randn(rng, {3, 3}));
  const auto squared = [&](const Tensor& s) {
    const auto [w, v] = lg::eigh(s);
    return lg::sum(weights * lg::matmul(v * lg::square(w), lg::transpose(v)));
  };
  for (int digits = 2; digits <= 16; ++digits) {
    const Tensor q = lg::qr(lg::randn(rng, {3, 3})).q;
    const Tensor w = lg::tensor({1.0, 1 + std::pow(10.0, -digits), 3.0});
    const Tensor s = symmetric_part(lg::matmul(q * w, lg::transpose(q)));
    const Tensor gradient = lg::grad(squared)(s);
    if (digits > 8 && lg::all(lg::isnan(gradient)).item<bool>()) continue;
    CHECK_AGREES(gradient, lg::matmul(weights, s) + lg::matmul(s, weights), 1e-6);
  }
}

BOOST_AUTO_TEST_CASE(a_simple_eigenvalue_keeps_the_derivative_of_its_vector) {
  const auto entry = [](int row, int column) {
    return lg::grad([=](const Tensor& a) { return lg::eigh(a).eigenvectors[row][column]; });
  };
  // A change of the entry (i, j) turns vector j towards i by that change over the gap.
  CHECK_VALUES(entry(0, 2)(lg::diag(lg::tensor({1.0, 1 + 0x1p-52, 3.0})))[0][2], {0.25});
  CHECK_VALUES(entry(0, 1)(lg::diag(lg::tensor({1e-20, 3e-20, 1.0})))[0][1], {0.25e20});
  CHECK_VALUES(entry(0, 1)(lg::diag(lg::tensor({1.0, 1 + 0x1p-30, 3.0})))[0][1], {0x1p29});
}

BOOST_AUTO_TEST_CASE(dependent_columns_give_nan_only_where_they_are_used) {
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    const Tensor two = lg::randn(rng, {5, 2}).to(dtype);
    const Tensor a = lg::cat({two, lg::matmul(two, lg::tensor({{0.3}, {-0.7}}).to(dtype))}, 1);
    const auto all_of_q = [](const Tensor& x) { return lg::sum(lg::qr(x).q); };
    CHECK_VALUES(lg::grad(all_of_q)(a)[0][2], {not_a_number});
    CHECK_VALUES(lg::jvp(all_of_q, a, lg::randn(rng, {5, 3})).tangent, {not_a_number});
    const auto start_of_q = [](const Tensor& x) {
      return lg::sum(lg::slice(lg::qr(x).q, 1, 0, 2));
    };
    CHECK_AGREES(lg::grad(start_of_q)(a), lg::cat({lg::grad(all_of_q)(two), lg::zeros({5, 1})}, 1),
                 1e-5);
  }
}

BOOST_AUTO_TEST_CASE(a_column_of_zeros_spoils_only_itself) {
  const Tensor a = lg::tensor({{3.0, 0.0}, {4.0, 0.0}});
  const auto entry = [](int column) {
    return lg::grad([=](const Tensor& x) { return lg::qr(x).r[0][column]; });
  };
  CHECK_VALUES(entry(0)(a), {0.6, 0, 0.8, 0});
  CHECK_VALUES(entry(1)(a)[0][1], {not_a_number});
}

BOOST_AUTO_TEST_CASE(a_pivot_that_is_only_rounding_has_no_logarithm) {
  const Tensor counting = lg::reshape(lg::arange(1, 10), {3, 3});
  const auto [sign, logarithm] = lg::slogdet(lg::stack({counting, 0.1 * counting, 2 * lg::eye(3)}));
  CHECK_VALUES(sign, {0, 0, 1});
  CHECK_VALUES(logarithm, {-inf, -inf, std::log(8.0)});
  BOOST_CHECK(!lg::any(lg::isfinite(lg::grad(lg::logdet)(0.1 * counting))).item<bool>());
}

BOOST_AUTO_TEST_CASE(an_ill_conditioned_matrix_is_not_called_singular) {
  const auto check = [](const Tensor& a) {
    CHECK_VALUES(lg::lu_factor_ex(a).info, {0});
    CHECK_VALUES(lg::cholesky_ex(a).info, {0});
  };
  const auto hilbert = [](int n) {
    return 1 / (lg::unsqueeze(lg::arange(n), 1) + lg::arange(1, n + 1));
  };
  check(hilbert(11));
  check(hilbert(5).to(lg::f32));
  const Tensor x = lg::linspace(0, 5, 60);
  const Tensor kernel = lg::exp(-lg::square(lg::unsqueeze(x, 1) - x));
  check(kernel + 1e-13 * lg::eye(60));
  check((kernel + 1e-5 * lg::eye(60)).to(lg::f32));
}

BOOST_AUTO_TEST_CASE(rounding_does_not_hide_a_singular_matrix, LARGE) {
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    for (const int n : {3, 4, 8, 20, 60}) {
      const int count = 2400 / n / (n > 10 ? 4 : 1);
      // The products of small integers are exact, so each has rank n - 1 at most.
      const Tensor left = lg::round(4 * lg::randn(rng, {count, n, n - 1})).to(dtype);
      const Tensor right = lg::round(4 * lg::randn(rng, {count, n - 1, n})).to(dtype);
      const Tensor units = lg::pow(2, lg::round(8 * lg::randn(rng, {count, 1, n}))).to(dtype);
      const Tensor a = lg::matmul(left, right) * units;
      CHECK_VALUES(lg::sum(lg::lu_factor_ex(a).info == 0), {0});
      CHECK_VALUES(lg::sum(lg::lu_factor_ex(lg::transpose(a)).info == 0), {0});
      CHECK_VALUES(lg::sum(lg::cholesky_ex(gram(right * units)).info == 0), {0});

      const Tensor regular = dominant_matrices(rng, count, n).to(dtype);
      CHECK_VALUES(lg::sum(lg::lu_factor_ex(regular * lg::transpose(units)).info), {0});
      CHECK_VALUES(lg::sum(lg::cholesky_ex(gram(regular * units)).info), {0});
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
