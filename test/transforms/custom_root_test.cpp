#include "support.hpp"

namespace {

Tensor square_residual(const Tensor& x, const Tensor& theta) { return x * x - theta; }

Tensor heron(const Tensor& theta) {
  Tensor x = lg::ones_like(theta);
  for (int i = 0; i < 50; ++i) x = (x + theta / x) / 2;
  return x;
}

// It stops on a number, so its steps do not have the derivatives of their limit.
Tensor conjugate_gradients(const lg::LinearMap& map, const Tensor& b) {
  Tensor x = lg::zeros_like(b);
  Tensor residual = b;
  Tensor direction = b;
  while (lg::norm(lg::detach(residual)).item() > 1e-12) {
    const Tensor image = map(direction);
    const Tensor before = lg::dot(residual, residual);
    const Tensor length = before / lg::dot(direction, image);
    x += length * direction;
    residual -= length * image;
    direction = residual + lg::dot(residual, residual) / before * direction;
  }
  return x;
}

// For maps that are near the identity, symmetric or not. No tape sees its result.
Tensor untracked_iteration(const lg::LinearMap& map, const Tensor& b) {
  Tensor x = b;
  for (int i = 0; i < 40; ++i) x = lg::detach(x + b - map(x));
  return x;
}

Tensor root_of_square(const Tensor& theta, const lg::RootOptions& options) {
  return lg::custom_root(square_residual, heron, theta, options);
}

using Residual = Tensor (*)(const Tensor& x, const Tensor& theta);

// The gradient of the sum of `x`, which a solver claims to be the root.
Tensor slope_at(Residual residual, const Tensor& x, const Tensor& theta,
                const lg::RootOptions& options) {
  return lg::grad([&](const Tensor& t) {
    return lg::sum(lg::custom_root(
        residual, [&](const Tensor& /*t*/) { return x; }, t, options));
  })(theta);
}

// The default, and a matrix-free solver for a diagonal Jacobian.
std::array<lg::RootOptions, 2> both_solves() {
  return {
      {{}, {[](const lg::LinearMap& map, const Tensor& b) { return b / map(lg::ones_like(b)); }}}};
}

constexpr const char* no_root = "custom_root: the solver must return a root";

}  // namespace

BOOST_FIXTURE_TEST_SUITE(transforms_custom_root, Fixture)

BOOST_AUTO_TEST_CASE(a_square_root_has_every_derivative_and_keeps_no_iteration) {
  const auto root = [](const Tensor& theta) {
    return lg::custom_root(square_residual, heron, theta);
  };
  CHECK_VALUES(lg::grad(lg::grad(lg::grad(root)))(4.0), {3.0 / 256});
  LEANGRAD_CHECK_RULE(root, 1 + lg::rand(rng, {2, 2}), RuleOptions{.max_saved_bytes = 64});
}

BOOST_AUTO_TEST_CASE(a_coupled_fixed_point_of_several_parameters) {
  const auto image = [](const Tensor& x, const Tensors& theta) {
    return lg::tanh(lg::matmul(theta[0], x) + theta[1]);
  };
  const auto iterate = [&](const Tensors& theta) {
    Tensor x = theta[1];
    for (int i = 0; i < 60; ++i) x = image(x, theta);
    return x;
  };
  const auto root = [&](const Tensor& w, const Tensor& b) {
    return lg::custom_root(
        [&](const Tensor& x, const Tensors& theta) { return image(x, theta) - x; }, iterate,
        Tensors{w, b});
  };
  LEANGRAD_CHECK_RULE(root, 0.15 * lg::rand(rng, {3, 3}), lg::randn(rng, 3));
}

BOOST_AUTO_TEST_CASE(a_matrix_free_solve_never_forms_the_jacobian) {
  const lg::RootOptions diagonal{.linear_solve = [](const lg::LinearMap& map, const Tensor& b) {
    return b / map(lg::ones_like(b));
  }};
  const auto root = [&](const Tensor& theta) {
    return lg::custom_root(square_residual, heron, theta, diagonal);
  };
  const Tensor theta = 1 + lg::rand(rng, 10'000);
  const std::size_t peak =
      peak_bytes_of([&] { CHECK_AGREES(lg::vjp(root, theta).pullback(2.0)[0], lg::rsqrt(theta)); });
  BOOST_CHECK_LT(peak, 1'000'000);
  LEANGRAD_CHECK_RULE(root, 1 + lg::rand(rng, 3));
}

BOOST_AUTO_TEST_CASE(the_steps_of_a_linear_solve_are_never_differentiated) {
  const auto root = [](const Tensor& theta) {
    return root_of_square(theta, {conjugate_gradients});
  };
  const Tensor theta = lg::tensor({4.0, 9.0});
  const auto [x, tangent] = lg::jvp(root, theta, lg::ones(2));
  CHECK_VALUES(tangent, {1.0 / 4, 1.0 / 6});
  const auto total = [&](const Tensor& t) { return lg::sum(root(t)); };
  CHECK_AGREES(lg::hessian(total)(lg::full(2, 4.0)), -lg::eye(2) / 32);
  const auto misfit = [&](const Tensor& t) {
    return lg::sum(lg::square(root(t) - lg::tensor({2.0, 3.0})));
  };
  CHECK_AGREES(lg::hessian(misfit)(theta), lg::diag(lg::tensor({1.0 / 8, 1.0 / 18})));
  CHECK_VALUES(lg::vjp(root, theta).pullback(1e-20)[0], {1e-20 / 4, 1e-20 / 6});
}

BOOST_AUTO_TEST_CASE(an_untracked_linear_solve_gives_every_order) {
  const auto image = [](const Tensor& x, const Tensors& theta) {
    return lg::tanh(lg::matmul(theta[0], x) + theta[1]);
  };
  const auto iterate = [&](const Tensors& theta) {
    Tensor x = theta[1];
    for (int i = 0; i < 40; ++i) x = image(x, theta);
    return x;
  };
  const auto root = [&](const Tensor& w, const Tensor& b) {
    return lg::custom_root(
        [&](const Tensor& x, const Tensors& theta) { return x - image(x, theta); }, iterate, {w, b},
        {.linear_solve = untracked_iteration});
  };
  LEANGRAD_CHECK_RULE(root, lg::tensor({{0.1, 0.2}, {-0.25, 0.05}}), lg::tensor({0.3, -0.5}),
                      RuleOptions{.max_saved_bytes = 64, .order = 3});
}

BOOST_AUTO_TEST_CASE(theta_may_be_a_number) {
  CHECK_VALUES(lg::custom_root(square_residual, heron, 6.25), {2.5});
  CHECK_VALUES(lg::custom_root(square_residual, heron, 9), {3});
}

BOOST_AUTO_TEST_CASE(each_element_must_be_a_root) {
  const auto gradient_at = [](double first, double second, const lg::RootOptions& options = {}) {
    const auto claim = [&](const Tensor& /*theta*/) { return lg::tensor({first, second}); };
    return lg::grad([&](const Tensor& theta) {
      return lg::sum(lg::custom_root(square_residual, claim, theta, options));
    })(lg::tensor({1e10, 4.0}));
  };
  const char* message = "custom_root: the solver must return a root";
  CHECK_VALUES(gradient_at(1e5, 2), {5e-6, 0.25});
  CHECK_THROWS(DomainError, message, gradient_at(1e5, 50));
  CHECK_THROWS(DomainError, message, gradient_at(inf, 7));
  CHECK_THROWS(DomainError, message, gradient_at(not_a_number, 2));
  CHECK_THROWS(DomainError, message, gradient_at(not_a_number, 2, {conjugate_gradients}));
}

BOOST_AUTO_TEST_CASE(a_bad_linear_solve_is_named) {
  const auto gradient_with = [](const Tensor& result) {
    const lg::RootOptions options{[&](const lg::LinearMap&, const Tensor&) { return result; }};
    return lg::grad([&](const Tensor& t) { return lg::sum(root_of_square(t, options)); })(
        lg::ones(2));
  };
  CHECK_VALUES(gradient_with(lg::full(2, 0.5)), {0.5, 0.5});
  CHECK_THROWS(ShapeError, "custom_root: the result of linear_solve must have the root's shape [2]",
               gradient_with(lg::scalar(0.5)));
  CHECK_THROWS(Error, "custom_root: ", gradient_with(Tensor()));
  for (const double wrong : {1.0, not_a_number}) {
    CHECK_THROWS(DomainError, "custom_root: linear_solve must solve its system",
                 gradient_with(lg::tensor({0.5, wrong})));
  }
}

BOOST_AUTO_TEST_CASE(what_is_no_regular_root_is_named) {
  const auto guess = [](const Tensor& theta) {
    return lg::custom_root(
        square_residual, [](const Tensor& t) { return t; }, theta);
  };
  CHECK_THROWS(DomainError, "custom_root: the solver must return a root", lg::grad(guess)(4.0));
  CHECK_THROWS(LinalgError, "Jacobian must not be singular", lg::grad(guess)(0.0));
  const auto captures = [](const Tensor& c) {
    return lg::custom_root([&](const Tensor& x, const Tensor& t) { return x * x - t * c; }, heron,
                           c);
  };
  CHECK_THROWS(TapeError, "custom_root: the function must not capture a tracked tensor",
               lg::grad(captures)(1.0));
  CHECK_THROWS(ShapeError, "the residual must have the root's shape [2]",
               lg::custom_root([](const Tensor& x, const Tensor& t) { return lg::sum(x - t); },
                               heron, lg::ones(2)));
}

BOOST_AUTO_TEST_CASE(a_root_is_judged_by_its_slope_at_any_scale) {
  const Residual tiny_residual = [](const Tensor& x, const Tensor& t) {
    return 1e-9 * (x * x - t);
  };
  const Residual product = [](const Tensor& x, const Tensor& t) { return x * t - t * t * t; };
  for (const lg::RootOptions& options : both_solves()) {
    CHECK_THROWS(DomainError, no_root,
                 slope_at(square_residual, lg::scalar(9.8e-4), lg::scalar(1e-12), options));
    for (const lg::DType dtype : {lg::f64, lg::f32}) {
      for (const double scale : {1e-9, 1e-6, 1.0, 1e9}) {
        const Tensor root = lg::tensor({1e5, scale}).to(dtype);
        const Tensor near = root * (1 + 1e-5);
        const Tensor far = root * lg::tensor({1.0, 1.02}).to(dtype);
        for (const Residual residual : {square_residual, tiny_residual}) {
          CHECK_VALUES(slope_at(residual, near, root * root, options), {5e-6, 0.5 / scale}, 1e-4);
          CHECK_THROWS(DomainError, no_root, slope_at(residual, far, root * root, options));
        }
        // Its Jacobian is constant, and x = theta^2.
        CHECK_AGREES(slope_at(product, near, lg::sqrt(root), options), 2 * lg::sqrt(root), 1e-4);
        CHECK_THROWS(DomainError, no_root, slope_at(product, far, lg::sqrt(root), options));
      }
    }
    const Residual shifted = [](const Tensor& x, const Tensor& t) {
      return lg::square(x - 1000) - t;
    };
    CHECK_THROWS(DomainError, no_root,
                 slope_at(shifted, lg::scalar(1000.00098), lg::scalar(1e-12), options));
    CHECK_VALUES(slope_at(shifted, lg::scalar(1000.000001), lg::scalar(1e-12), options), {5e5},
                 1e-6);
  }
}

BOOST_AUTO_TEST_CASE(a_root_at_zero_is_accepted) {
  const Residual sine = [](const Tensor& x, const Tensor& t) { return lg::sin(x) + x * x - t; };
  const Residual growth = [](const Tensor& x, const Tensor& t) { return lg::exp(t * x) - 1; };
  const Residual edge = [](const Tensor& x, const Tensor& t) { return x + lg::pow(x, 1.5) - t; };
  for (const double x : {0.0, 1e-300, 1e-17, 1e-9}) {
    for (const lg::RootOptions& options : both_solves()) {
      CHECK_VALUES(slope_at(sine, lg::scalar(x), lg::scalar(0.0), options), {1}, 1e-8);
      CHECK_VALUES(slope_at(edge, lg::scalar(x), lg::scalar(0.0), options), {1}, 1e-4);
      CHECK_VALUES(1 + slope_at(growth, lg::scalar(x), lg::scalar(2.0), options), {1}, 1e-8);
    }
    const Residual chained = [](const Tensor& v, const Tensor& t) {
      return lg::stack({v[0] + v[1] * v[1], v[1]}) - t;
    };
    CHECK_VALUES(slope_at(chained, lg::tensor({1.0, x}), lg::tensor({1.0, 0.0}), {}), {1, 1}, 1e-8);
    const Residual mixed = [](const Tensor& v, const Tensor& t) {
      return lg::stack({v[0] + v[1], v[0] - v[1]}) - t;
    };
    CHECK_VALUES(slope_at(mixed, lg::tensor({1e12, 1e12 * x}), lg::full(2, 1e12), {}), {1, 0});
  }
}

BOOST_AUTO_TEST_CASE(elements_below_the_solvers_error_count_only_if_they_are_asked_for) {
  const Tensor b = lg::exp(-lg::arange(30).to(lg::f64));
  for (const lg::RootOptions& options : both_solves()) {
    for (const double error : {1e-6, 1e-9, 1e-12}) {
      // x = b / theta, so its slope at 2 is -b / 4.
      const auto root = [&](const Tensor& theta) {
        return lg::custom_root([&](const Tensor& x, const Tensor& t) { return t * x - b; },
                               [&](const Tensor& t) { return b / t + error / 10; }, theta, options);
      };
      CHECK_VALUES(lg::grad([&](const Tensor& t) { return lg::sum(root(t)); })(2.0),
                   {0.25 * std::expm1(-30) / -std::expm1(-1)}, 1e-5);
      CHECK_THROWS(DomainError, no_root,
                   lg::grad([&](const Tensor& t) { return root(t)[29]; })(2.0));
      CHECK_THROWS(DomainError, no_root, lg::jvp(root, lg::scalar(2.0), lg::scalar(1.0)));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_flat_direction_is_found_among_coupled_elements) {
  const Residual turned = [](const Tensor& x, const Tensor& t) {
    const Tensor gap = lg::square(x[0] - x[1]) - t[0];
    const Tensor total = x[0] + x[1] - t[1];
    return lg::stack({total + gap, total - gap});
  };
  const auto at_gap = [&](double gap) {
    return slope_at(turned, lg::tensor({1 + gap / 2, 1 - gap / 2}), lg::tensor({1e-12, 2.0}), {});
  };
  CHECK_VALUES(1 + at_gap(1e-6), {1, 2}, 1e-6);
  CHECK_THROWS(DomainError, no_root, at_gap(1e-5));
}

BOOST_AUTO_TEST_CASE(a_solver_of_the_transpose_alone_serves_a_first_derivative) {
  const Residual sheared = [](const Tensor& x, const Tensor& t) {
    return lg::stack({x[0] + 5 * x[1], x[1]}) - t;
  };
  const lg::RootOptions options{[](const lg::LinearMap& /*map*/, const Tensor& b) {
    return lg::stack({b[0], b[1] - 5 * b[0]});
  }};
  CHECK_VALUES(slope_at(sheared, lg::tensor({1 + 1e-9, 1 + 1e-9}), lg::tensor({6.0, 1.0}), options),
               {1, -4});
}

BOOST_AUTO_TEST_CASE(a_loosely_converged_system_is_accepted) {
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    const Tensor w = (0.02 * lg::randn(rng, {30, 30})).to(dtype);
    const auto residual = [&](const Tensor& x, const Tensor& t) {
      return x - lg::tanh(lg::matmul(w, x) + t);
    };
    const Tensor theta = lg::randn(rng, 30).to(dtype);
    const auto slope = [&](int iterations, const lg::RootOptions& options) {
      const auto iterate = [&](const Tensor& t) {
        Tensor x = t;
        for (int i = 0; i < iterations; ++i) x -= residual(x, t);
        return x;
      };
      return lg::grad([&](const Tensor& t) {
        return lg::sum(lg::custom_root(residual, iterate, t, options));
      })(theta);
    };
    for (const lg::RootOptions& options : {lg::RootOptions{}, {untracked_iteration}}) {
      CHECK_AGREES(slope(4, options), slope(30, {}), 1e-3);
      CHECK_THROWS(DomainError, no_root, slope(1, options));
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
