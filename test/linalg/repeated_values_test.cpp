// eigh and svd where eigenvalues or singular values are equal.
#include "linalg/problems.hpp"

namespace {

Tensor projector_on(const Tensor& vectors, int begin, int end) {
  const Tensor part = lg::slice(vectors, -1, begin, end);
  return lg::matmul(part, lg::transpose(part));
}

Tensor through_eigh(const Tensor& a, const MatrixMap& f) {
  const auto [w, v] = lg::eigh(symmetric_part(a));
  return lg::matmul(v * lg::unsqueeze(f(w), -2), lg::transpose(v));
}

Tensor through_svd(const Tensor& a, const MatrixMap& f) {
  const auto [u, s, vh] = lg::svd(a, {.full_matrices = false});
  return lg::matmul(u * f(s), vh);
}

// Each has the eigenvalues 1, 1 and 4: exactly, to rounding, and nearly.
Tensors with_a_tie(lg::Generator& rng) {
  return {lg::diag(lg::tensor({1.0, 4.0, 1.0})), lg::eye(3) + 1, with_eigenvalues(rng, {1, 1, 4}),
          with_eigenvalues(rng, {1, 1 + 1e-11, 4}), with_eigenvalues(rng, {1, 1 + 1e-7, 4})};
}

// Holds the first and second derivatives of a loss to differences.
void check_exact(lg::Generator& rng, const MatrixMap& f, const Tensor& a) {
  const Tensor weights = lg::randn(rng, f(a).shape()), direction = lg::randn(rng, a.shape());
  const auto loss = [&](const Tensor& x) { return lg::sum(lg::sin(weights.to(x.dtype()) * f(x))); };
  const Tensor gradient = lg::grad(loss)(a);
  CHECK_AGREES(lg::sum(gradient * direction), difference_along(loss, a, direction), 1e-6);
  CHECK_AGREES(lg::hvp(loss, a, direction), difference_along(lg::grad(loss), a, direction), 1e-6);
  CHECK_AGREES(lg::grad(loss)(a.to(lg::f32)), gradient, 1e-4);
  CHECK_AGREES(lg::compile(lg::grad(loss))(a), gradient, 1e-7);
}

// Holds each entry's gradient, tangent and curvature to those of `exact`, unless it is NaN.
void check_right_or_nan(lg::Generator& rng, const MatrixMap& f, const MatrixMap& exact,
                        const Tensor& a) {
  const Tensor direction = lg::randn(rng, a.shape());
  for (int i = 0; i < a.numel(); ++i) {
    const auto found = [&](const Tensor& x) { return lg::reshape(f(x), -1)[i]; };
    const auto expected = [&](const Tensor& x) { return lg::reshape(exact(x), -1)[i]; };
    BOOST_TEST_CONTEXT("entry " << i << " at " << a) {
      BOOST_CHECK(is_right_or_nan(lg::grad(found)(a), lg::grad(expected)(a), 1e-6));
      BOOST_CHECK(is_right_or_nan(lg::jvp(found, a, direction).tangent,
                                  lg::jvp(expected, a, direction).tangent, 1e-6));
      BOOST_CHECK(
          is_right_or_nan(lg::hvp(found, a, direction), lg::hvp(expected, a, direction), 1e-4));
    }
  }
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(linalg_repeated_values, Fixture)

BOOST_AUTO_TEST_CASE(eigh_is_exact_if_the_loss_uses_none_of_the_tie) {
  const auto top = [](const Tensor& a) {
    const auto [w, v] = lg::eigh(symmetric_part(a));
    return w[2] * projector_on(v, 2, 3);
  };
  for (const Tensor& a : with_a_tie(rng)) {
    check_exact(rng, top, a);
    check_exact(
        rng, [](const Tensor& x) { return lg::eigvalsh(symmetric_part(x))[2]; }, a);
    CHECK_AGREES(lg::jvp(top, a, a * a + 1).tangent, difference_along(top, a, a * a + 1), 1e-7);
  }
  LEANGRAD_CHECK_RULE(top, lg::ones({3, 3}));
}

BOOST_AUTO_TEST_CASE(eigh_is_exact_if_the_loss_uses_the_space_of_the_tie) {
  const auto plane = [](const Tensor& a) {
    return projector_on(lg::eigh(symmetric_part(a)).eigenvectors, 0, 2);
  };
  for (const Tensor& a : with_a_tie(rng)) check_exact(rng, plane, a);
}

BOOST_AUTO_TEST_CASE(a_masked_identity_has_gradient_zero) {
  const Tensor good = with_eigenvalues(rng, {1, 2, 3});
  const auto logarithm = [](const Tensor& a) {
    return through_eigh(a, [](const Tensor& w) { return lg::log(w); });
  };
  const auto alone = [&](const Tensor& a) { return lg::sum(logarithm(a)); };
  const auto first = [&](const Tensor& a) { return lg::sum(logarithm(a)[0]); };
  CHECK_AGREES(lg::grad(first)(lg::stack({good, lg::eye(3)})),
               lg::stack({lg::grad(alone)(good), lg::zeros({3, 3})}));
}

// With the identity's own vectors, this entry of the logarithm would have cotangents of zero.
BOOST_AUTO_TEST_CASE(a_tie_is_seen_across_the_end_of_a_checkpoint_or_a_plan) {
  using Decompose = std::function<Tensors(const Tensor&)>;
  const Decompose by_eigh = [](const Tensor& a) {
    const auto [w, v] = lg::eigh(a);
    return Tensors{v, w, lg::transpose(v)};
  };
  const Decompose by_svd = [](const Tensor& a) {
    const auto [u, s, vh] = lg::svd(a);
    return Tensors{u, s, vh};
  };
  for (const Decompose& plain : {by_eigh, by_svd}) {
    for (const Decompose& rerun :
         std::vector<Decompose>{lg::checkpoint(plain), lg::compile(plain)}) {
      const auto entry = [&](const Tensor& a) {
        const Tensors parts = rerun(a);
        return lg::matmul(parts[0] * lg::log(parts[1]), parts[2])[0][1];
      };
      CHECK_VALUES(lg::grad(entry)(lg::eye(3))[1][0], {not_a_number});
    }
  }
}

BOOST_AUTO_TEST_CASE(one_vector_of_a_tie_has_no_derivative) {
  const Tensor a = with_eigenvalues(rng, {1, 1, 4});
  const std::vector<MatrixMap> entries = {
      [](const Tensor& x) { return lg::eigh(x).eigenvectors[0][0]; },
      [](const Tensor& x) { return lg::svd(x).U[0][2]; }};
  for (const MatrixMap& entry : entries) {
    CHECK_VALUES(lg::grad(entry)(a)[0][0], {not_a_number});
    CHECK_VALUES(lg::jvp(entry, a, a * a).tangent, {not_a_number});
  }
}

BOOST_AUTO_TEST_CASE(eigh_is_right_or_nan_if_the_loss_uses_values_and_vectors) {
  Tensors points = with_a_tie(rng);
  points.push_back(lg::eye(2));
  // The first function is zero at the tie, and the second has no slope there either.
  for (const Tensor& a : points) {
    const auto shifted = [&](const Tensor& x) { return symmetric_part(x) - lg::eye(a.size(0)); };
    check_right_or_nan(
        rng, [](const Tensor& x) { return through_eigh(x, [](const Tensor& w) { return w - 1; }); },
        shifted, a);
    check_right_or_nan(
        rng,
        [](const Tensor& x) {
          return through_eigh(x, [](const Tensor& w) { return lg::square(w - 1); });
        },
        [&](const Tensor& x) { return lg::matmul(shifted(x), shifted(x)); }, a);
  }
}

BOOST_AUTO_TEST_CASE(svd_is_exact_if_the_loss_uses_one_side_of_the_tie) {
  const auto rotation = [](const Tensor& a) {
    const auto [u, s, vh] = lg::svd(a, {.full_matrices = false});
    return lg::matmul(u, vh);
  };
  const auto top = [](const Tensor& a) {
    const auto [u, s, vh] = lg::svd(a);
    return s[0] * lg::outer(lg::select(u, 1, 0), vh[0]);
  };
  Tensors points = with_a_tie(rng);
  points.push_back(with_singular_values(rng, 5, 3, {4, 1, 1}));
  for (const Tensor& a : points) {
    check_exact(rng, rotation, a);
    check_exact(rng, top, a);
    CHECK_AGREES(lg::grad([](const Tensor& x) { return lg::sum(lg::square(lg::svdvals(x))); })(a),
                 2 * a);
  }
  check_exact(rng, rotation, lg::eye(3));
}

BOOST_AUTO_TEST_CASE(svd_has_gradients_at_low_rank) {
  const std::vector<MatrixMap> functions = {
      [](const Tensor& a) { return projector_on(lg::transpose(lg::svd(a).Vh), 1, a.size(1)); },
      [](const Tensor& a) { return projector_on(lg::svd(a).U, 1, a.size(0)); },
      [](const Tensor& a) { return lg::svd(a).S[0] * projector_on(lg::svd(a).U, 0, 1); }};
  for (const Tensor& a : {lg::ones({3, 3}), lg::diag(lg::tensor({0.0, 2.0, 0.0})), lg::ones({2, 4}),
                          with_singular_values(rng, 5, 3, {2})}) {
    const Tensor direction = lg::randn(rng, a.shape());
    for (const MatrixMap& f : functions) {
      const Tensor weights = lg::randn(rng, f(a).shape());
      const auto loss = [&](const Tensor& x) { return lg::sum(weights * f(x)); };
      CHECK_AGREES(lg::sum(lg::grad(loss)(a) * direction), difference_along(loss, a, direction),
                   1e-6);
      const Tensor step = 1e-3 * direction;
      const Tensor curvature = (loss(a + step) - 2 * loss(a) + loss(a - step)) / 1e-6;
      BOOST_CHECK(
          is_right_or_nan(lg::sum(lg::hvp(loss, a, direction) * direction), curvature, 1e-3));
    }
  }
}

BOOST_AUTO_TEST_CASE(svd_is_right_or_nan_if_the_loss_uses_values_and_vectors) {
  const Tensor corner = lg::diag(lg::tensor({1.0, 0.0, 0.0}));
  for (const Tensor& a :
       {lg::eye(2), lg::zeros({2, 2}), corner, lg::slice(corner, 1, 0, 2), lg::ones({2, 3}),
        with_singular_values(rng, 3, 2, {1, 1}), with_singular_values(rng, 3, 2, {1, 1e-12})}) {
    check_right_or_nan(
        rng, [](const Tensor& x) { return through_svd(x, [](const Tensor& s) { return s; }); },
        [](const Tensor& x) { return x; }, a);
  }
}

BOOST_AUTO_TEST_SUITE_END()
