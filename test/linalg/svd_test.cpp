#include "linalg/problems.hpp"

namespace {

Tensors reduced_svd(const Tensor& a) {
  const auto [u, s, vh] = lg::svd(a, {.full_matrices = false});
  return {u, s, vh};
}

Tensors polar_of(const Tensor& a) {
  const auto [u, p] = lg::polar(a);
  return {u, p};
}

Tensor identity_error(const Tensor& columns) {
  return lg::amax(lg::abs(lg::matmul(lg::transpose(columns), columns) - lg::eye(columns.size(-1))));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(linalg_svd, Fixture)

BOOST_AUTO_TEST_CASE(factors_multiply_back_at_every_shape_and_rank) {
  for (const auto& [m, n] : {std::pair(1, 1), {1, 4}, {3, 3}, {6, 2}, {5, 9}, {40, 7}, {34, 35}}) {
    const int k = std::min(m, n);
    std::vector<double> graded(k), low_rank(k), tied(k, 2.0);
    for (int i = 0; i < k; ++i) graded[i] = std::pow(1e-20, 1.0 * i / k);
    low_rank[0] = 3;
    for (const auto& values : {graded, low_rank, tied, std::vector(k, 0.0)}) {
      const Tensor a = with_singular_values(rng, m, n, values);
      const auto [u, s, vh] = lg::svd(a);
      BOOST_CHECK(u.shape() == Shape(m, m) && vh.shape() == Shape(n, n));
      BOOST_CHECK_LT((identity_error(u) + identity_error(vh)).item(), 1e-13);
      CHECK_AGREES(s, lg::tensor(values), 1e-13);
      CHECK_AGREES(lg::matmul(lg::slice(u, 1, 0, k) * s, lg::slice(vh, 0, 0, k)), a, 1e-13);
      const Tensors reduced = reduced_svd(a.to(lg::f32));
      CHECK_AGREES(lg::matmul(reduced[0] * reduced[1], reduced[2]), a, 1e-5);
    }
  }
}

BOOST_AUTO_TEST_CASE(known_values) {
  const Tensor a = lg::tensor({{3.0, 0.0}, {4.0, 5.0}});
  for (const double scale : {1.0, 1e-300, 1e300})
    CHECK_VALUES(lg::svdvals(scale * a), {scale * std::sqrt(45.0), scale * std::sqrt(5.0)});
  CHECK_VALUES(lg::svdvals(lg::ones({2, 8}, {lg::i64}))[0], {4});
  const auto [u, s, vh] = lg::svd(lg::tensor({3.0, -4.0}, {2, 1}), {.full_matrices = false});
  CHECK_VALUES(in_one_vector({u, s, vh}), {0.6, -0.8, 5, 1});
  CHECK_VALUES(std::sqrt(5.0) * lg::polar(a).u, {2, -1, 1, 2});
  CHECK_VALUES(std::sqrt(5.0) * lg::polar(a).p, {10, 5, 5, 10});
  CHECK_VALUES(std::sqrt(5.0) * lg::polar(a, {.left = true}).p, {6, 3, 3, 14});
}

BOOST_AUTO_TEST_CASE(rules) {
  for (const auto& [m, n] : {std::pair(3, 3), {4, 3}, {3, 5}}) {
    const Tensor a = with_singular_values(rng, m, n, {3, 2, 1});
    const RuleOptions lean{.max_saved_bytes = a.logical_bytes() + (9 + 3) * 8, .frees = {0}};
    LEANGRAD_CHECK_RULE(reduced_svd, a, lean);
    LEANGRAD_CHECK_RULE(lg::svdvals, a, lean);
    LEANGRAD_CHECK_RULE([](const Tensor& x) { return lg::polar(x).u; }, a, lean);
    LEANGRAD_CHECK_RULE([](const Tensor& x) { return lg::pinv(x); }, a, lean);
    LEANGRAD_CHECK_RULE(polar_of, a);
    LEANGRAD_CHECK_RULE([](const Tensor& x) { return lg::polar(x, {.left = true}).p; }, a);
  }
}

BOOST_AUTO_TEST_CASE(transforms) {
  const auto pair = [&](int m, int n, const std::vector<double>& values) {
    return lg::stack({with_singular_values(rng, m, n, values), lg::randn(rng, {m, n})});
  };
  const auto scaled_vectors = [](const Tensor& a) {
    const auto [u, s, vh] = lg::svd(a);
    return lg::matmul(lg::slice(u, -1, 0, 2) * lg::unsqueeze(s * s, -2), vh);
  };
  check_transforms(rng, scaled_vectors, pair(4, 2, {2, 1}));
  const auto both_factors = [](const Tensor& a) {
    const auto [u, p] = lg::polar(a);
    return u + lg::slice(p, -2, 0, 2);
  };
  check_transforms(rng, both_factors, pair(2, 3, {1, 1}));
  check_transforms(
      rng, [](const Tensor& a) { return lg::pinv(a, {.rtol = 0.01}); }, pair(3, 2, {1, 0}));
}

BOOST_AUTO_TEST_CASE(the_extra_vectors_have_the_derivatives_of_their_space) {
  const Tensor a = with_singular_values(rng, 5, 2, {2, 1}), weights = lg::randn(rng, {5, 5});
  const auto by_svd = [&](const Tensor& x) {
    const Tensor rest = lg::slice(lg::svd(x).U, 1, 2, 5);
    return lg::sum(weights * lg::matmul(rest, lg::transpose(rest)));
  };
  const auto by_lstsq = [&](const Tensor& x) {
    return -lg::sum(weights * lg::matmul(x, lg::lstsq(x, lg::eye(5))));
  };
  CHECK_AGREES(lg::grad(by_svd)(a), lg::grad(by_lstsq)(a));
  CHECK_AGREES(lg::hessian(by_svd)(a), lg::hessian(by_lstsq)(a), 1e-11);
  const auto entry = [](const Tensor& x) { return lg::svd(x).U[0][2]; };
  CHECK_VALUES(lg::grad(entry)(a)[0][0], {not_a_number});
  CHECK_VALUES(lg::jvp(entry, a, a * a).tangent, {not_a_number});
  // One extra vector is determined but for its sign.
  LEANGRAD_CHECK_RULE([&](const Tensor& x) { return lg::square(entry(x)); }, lg::slice(a, 0, 0, 3));
}

BOOST_AUTO_TEST_CASE(polar_is_exact_at_ties) {
  // A change of the identity turns it by its skew part.
  const auto corner = [](const Tensor& a) { return lg::polar(a).u[0][1]; };
  CHECK_AGREES(lg::grad(corner)(lg::eye(2)), lg::tensor({{0.0, 0.5}, {-0.5, 0.0}}));
  const Tensor h = lg::tensor({{3.0, 0.2, 0.5}, {0.2, 2.0, 0.1}, {0.5, 0.1, 1.0}});
  CHECK_VALUES(lg::grad(corner)(h)[0][1], {0.20357446808510626});
  for (const Tensor& a : {lg::eye(3), with_singular_values(rng, 4, 3, {2, 2, 1}),
                          with_singular_values(rng, 2, 3, {1 + 1e-9, 1})})
    LEANGRAD_CHECK_RULE(polar_of, a);

  // The angle of the nearest rotation to ((1, t), (0, 1)) is atan(t / 2).
  const auto angle = [&](const Tensor& t) {
    return lg::asin(corner(lg::eye(2) + t * lg::diag(lg::ones(1), 1)));
  };
  CHECK_VALUES(lg::grad(lg::grad(lg::grad(angle)))(0.0), {-0.25});

  for (const Tensor& a : {lg::zeros({2, 2}), lg::ones({2, 2}), lg::ones({3, 2})}) {
    for (const int part : {0, 1}) {
      const auto entry = [&](const Tensor& x) { return polar_of(x)[part][0][0]; };
      CHECK_VALUES(lg::grad(entry)(a)[0][0], {not_a_number});
    }
    CHECK_AGREES(lg::matmul(lg::polar(a).u, lg::polar(a).p), a);
  }
}

BOOST_AUTO_TEST_CASE(pinv_meets_the_conditions_of_penrose) {
  for (const auto& [m, n] : {std::pair(4, 4), {7, 3}, {3, 6}}) {
    const Tensor a = with_singular_values(rng, m, n, {5, 0.5}), y = lg::pinv(a);
    CHECK_AGREES(lg::matmul(a, lg::matmul(y, a)), a);
    CHECK_AGREES(lg::matmul(y, lg::matmul(a, y)), y);
    CHECK_AGREES(lg::matmul(a, y), lg::transpose(lg::matmul(a, y)));
    CHECK_AGREES(lg::matmul(y, a), lg::transpose(lg::matmul(y, a)));
    CHECK_AGREES(lg::pinv(a.to(lg::f32)), y, 1e-5);
  }
  const Tensor diagonal = lg::diag(lg::tensor({4.0, -2.0, 1e-20}));
  CHECK_AGREES(lg::diagonal(lg::pinv(diagonal)), lg::tensor({0.25, -0.5, 0.0}));
  CHECK_AGREES(lg::diagonal(lg::pinv(diagonal, {.atol = 3})), lg::tensor({0.25, 0.0, 0.0}));
  const auto symmetric = [](const Tensor& a) { return lg::pinv(a, {.hermitian = true}); };
  CHECK_VALUES(3 * symmetric(lg::tensor({{2.0, 7.0}, {1.0, 2.0}})), {2, -1, -1, 2});
  LEANGRAD_CHECK_RULE([&](const Tensor& a) { return symmetric(symmetric_part(a)); }, lg::eye(2));
}

BOOST_AUTO_TEST_CASE(pinv_is_exact_at_ties_and_whatever_it_drops) {
  const auto truncated = [](const Tensor& a) { return lg::pinv(a, {.atol = 0.5}); };
  for (const Tensor& a :
       {lg::eye(3), lg::zeros({3, 2}), lg::ones({2, 4}), with_singular_values(rng, 5, 4, {2, 2}),
        with_singular_values(rng, 3, 4, {1, 0.3, 0.3})})
    LEANGRAD_CHECK_RULE(truncated, a);

  const Tensor a = with_singular_values(rng, 4, 3, {1, 1}), direction = lg::randn(rng, {4, 3});
  const auto total = [](const Tensor& x) { return lg::sum(lg::pinv(x, {.rtol = 0.1})); };
  for (const double scale : {1e-140, 1e140})
    CHECK_AGREES(lg::grad(total)(scale * a) * scale * scale, lg::grad(total)(a));
  const auto second = lg::grad(lg::grad([&](const Tensor& t) { return total(a + t * direction); }));
  CHECK_AGREES(lg::grad(second)(0.0), difference_along(second, lg::scalar(0.0), lg::scalar(1.0)),
               1e-6);
}

BOOST_AUTO_TEST_CASE(least_squares_at_low_rank) {
  const Tensor a = lg::tensor({{1.0, 1.0}, {2.0, 2.0}, {3.0, 3.0}});
  const Tensor b = lg::tensor({2.0, 4.0, 6.0});
  CHECK_VALUES(lg::matmul(lg::pinv(a), b), {1, 1});
  CHECK_VALUES(lg::lstsq(a, b, {.low_rank = true}), {1, 1});
  CHECK_VALUES(14 * lg::lstsq(lg::transpose(a), lg::ones(2), {.low_rank = true}), {1, 2, 3});
  Tensor (*const plain)(const Tensor&, const Tensor&) = lg::lstsq;
  CHECK_THROWS(LinalgError, "lstsq: A must have full rank", plain(a, b));

  const auto solve = [](const Tensor& x, const Tensor& y) {
    return lg::lstsq(x, y, {.rcond = 0.1});
  };
  LEANGRAD_CHECK_RULE(solve, a, lg::randn(rng, 3),
                      RuleOptions{.max_saved_bytes = (6 + 4 + 2 + 3) * 8, .frees = {0}});
  LEANGRAD_CHECK_RULE(solve, with_singular_values(rng, 3, 4, {1, 1}), lg::randn(rng, {2, 3, 2}));
  const auto many = [&](const Tensor& x, const Tensor& y) {
    return lg::mean(
        solve(lg::expand(x, {1'000'000'000, 3, 2}), lg::expand(y, {1'000'000'000, 3, 1})));
  };
  const auto [value, gradients] = lg::value_and_grad(many)(a, lg::unsqueeze(b, 1));
  CHECK_VALUES(28 * gradients[1], {1, 2, 3});
}

BOOST_AUTO_TEST_CASE(empty_and_bad_input) {
  const auto total = [](const Tensor& a) {
    const auto [u, s, vh] = lg::svd(a);
    const auto [rotation, p] = lg::polar(a);
    return lg::sum(in_one_vector({u, s, vh, rotation, p, lg::svdvals(a), lg::pinv(a)}));
  };
  for (const auto& [shape, sum] : {std::pair(Shape(0, 3, 2), 0.0),
                                   {Shape(3, 0), 3.0},
                                   {Shape(2, 0, 2), 4.0},
                                   {Shape(0, 0), 0.0}}) {
    const auto [value, gradients] = lg::value_and_grad(total)(lg::ones(shape));
    CHECK_VALUES(value, {sum});
    BOOST_CHECK(gradients[0].shape() == shape);
  }
  CHECK_VALUES(lg::lstsq(lg::ones({0, 2}), lg::ones(0), {.low_rank = true}), {0, 0});
  CHECK_THROWS(ShapeError, "svd: A must have rank 2 or more", lg::svd(lg::ones(3)));
  CHECK_THROWS(ShapeError, "polar: A must have rank 2 or more", lg::polar(lg::ones(3)));
  CHECK_THROWS(DomainError, "pinv: a tolerance must be at least 0",
               lg::pinv(lg::eye(2), {.atol = -1}));
  CHECK_THROWS(DomainError, "lstsq: a tolerance must be at least 0",
               lg::lstsq(lg::eye(2), lg::ones(2), {.rcond = not_a_number}));
}

BOOST_AUTO_TEST_SUITE_END()
