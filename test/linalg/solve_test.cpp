#include "linalg/problems.hpp"

namespace {

// Gauss-Jordan elimination of one system in plain operations, which the tape differentiates.
Tensor eliminate(const Tensor& a, const Tensor& b) {
  const std::int64_t n = a.size(0);
  Tensor rows = lg::cat({a, b}, 1);
  const Tensor positions = lg::arange(n);
  for (std::int64_t j = 0; j < n; ++j) {
    const auto best =
        lg::argmax(lg::abs(lg::select(rows, 1, j)) * (positions >= j)).item<std::int64_t>();
    rows = lg::index_select(
        rows, 0,
        lg::where(positions == j, best, lg::where(positions == best, j, positions)).to(lg::i64));
    const Tensor pivot_row = rows[j] / rows[j][j];
    rows = lg::where(lg::unsqueeze(positions == j, 1), pivot_row,
                     rows - lg::slice(rows, 1, j, j + 1) * pivot_row);
  }
  return lg::slice(rows, 1, n, INT64_MAX);
}

Tensor by_loop(const Tensor& a, const Tensor& b, const Shape& batch) {
  const auto members = [&](const Tensor& x) {
    return lg::unbind(
        lg::reshape(x + lg::zeros({batch[0], batch[1], 1, 1}), {-1, x.size(-2), x.size(-1)}));
  };
  Tensors solutions = members(b);
  const Tensors matrices = members(a);
  for (std::size_t i = 0; i < matrices.size(); ++i) {
    solutions[i] = eliminate(matrices[i], solutions[i]);
  }
  return lg::reshape(lg::stack(solutions), {batch[0], batch[1], b.size(-2), b.size(-1)});
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(linalg_solve, Fixture)

BOOST_AUTO_TEST_CASE(rules) {
  const Tensor a = dominant_matrices(rng, {2, 1}, 3);
  const Tensor b = lg::randn(rng, {2, 3, 2});
  const RuleOptions lean{.max_saved_bytes = (18 + 24 + 6) * 8, .frees = {1}};
  for (const Solver& solver : solvers()) {
    BOOST_TEST_CONTEXT(solver.name) {
      LEANGRAD_CHECK_RULE(solver.solve, a, b, lean);
      LEANGRAD_CHECK_RULE(solver.solve, a.to(lg::f32), b.to(lg::f32));
      LEANGRAD_CHECK_RULE(solver.solve, a[0][0], lg::randn(rng, 3), RuleOptions{.order = 3});
    }
  }
  LEANGRAD_CHECK_RULE(solvers()[0].solve, general_matrices(rng, {}, 3), b,
                      RuleOptions{.frees = {0, 1}});
}

BOOST_AUTO_TEST_CASE(every_way_to_read_a_triangle) {
  const Tensor a = dominant_matrices(rng, {}, 3);
  const Tensor b = lg::randn(rng, {2, 3, 3});
  for (unsigned flags = 0; flags < 16; ++flags) {
    const lg::TriangularOptions options{(flags & 1U) != 0, (flags & 2U) != 0, (flags & 4U) != 0,
                                        (flags & 8U) != 0};
    const int skipped = options.unitriangular ? 1 : 0;
    const Tensor is_read = (options.upper ? lg::triu(lg::ones({3, 3}), skipped)
                                          : lg::tril(lg::ones({3, 3}), -skipped)) > 0;
    Tensor matrix = lg::where(is_read, a, lg::eye(3));
    if (options.transpose) matrix = lg::transpose(matrix);
    const auto solve = [&](const Tensor& t, const Tensor& y) {
      return lg::solve_triangular(t, y, options);
    };
    const Tensor x = solve(lg::where(is_read, a, not_a_number), b);
    CHECK_AGREES(options.left ? lg::matmul(matrix, x) : lg::matmul(x, matrix), b);
    LEANGRAD_CHECK_RULE(solve, a, b[0]);
  }
}

BOOST_AUTO_TEST_CASE(the_other_sides_and_triangles) {
  const Tensor a = general_matrices(rng, {}, 4);
  const Tensor b = lg::randn(rng, {2, 4});
  const Tensor u = dominant_matrices(rng, {}, 2);
  CHECK_AGREES(lg::matmul(lg::solve(a, b, {.left = false}), a), b);
  CHECK_AGREES(lg::matmul(lg::lu_solve(lg::lu_factor(a), b[0], {.adjoint = true}), a), b[0]);
  CHECK_AGREES(lg::cholesky_solve(u, b, {.upper = true}), lg::cholesky_solve(lg::transpose(u), b));
  LEANGRAD_CHECK_RULE(
      [](const Tensor& m, const Tensor& y) {
        return lg::lu_solve(lg::lu_factor(m), y, {.left = false});
      },
      a, b);
  LEANGRAD_CHECK_RULE(
      [](const Tensor& m, const Tensor& y) { return lg::cholesky_solve(m, y, {.upper = true}); }, u,
      b);
}

BOOST_AUTO_TEST_CASE(random_broadcasts_and_strides_agree_with_a_loop) {
  const auto pick = [&](int count) { return (lg::rand(rng, {}) * count).item<int>(); };
  const auto laid_out = [](const Tensor& x, int layout, const Shape& batch) {
    if (layout == 0) return lg::transpose(lg::transpose(x) + 0);
    if (layout == 1) return lg::flip(lg::flip(x, {0, 2}) + 0, {0, 2});
    return layout == 2 ? lg::expand(x, {batch[0], batch[1], -1, -1}) : x;
  };
  for (int trial = 0; trial < 120; ++trial) {
    const Solver solver = solvers()[trial % 4];
    const Shape batch{1 + pick(3), 1 + pick(4)};
    const int n = trial % 5 == 0 ? 17 + pick(8) : 1 + pick(9);
    const auto some_of = [&](int axis) { return pick(2) == 0 ? 1 : batch[axis]; };
    const Tensor a = dominant_matrices(rng, {some_of(0), some_of(1)}, n);
    const Tensor b = lg::randn(rng, {some_of(0), some_of(1), n, trial % 7 == 0 ? 37 : 1 + pick(3)});
    const std::array layouts{pick(4), pick(4)};
    const Shape shape{batch[0], batch[1], n, b.size(-1)};

    const auto actual = lg::vjp(
        [&](const Tensor& m, const Tensor& y) {
          return lg::expand(
              solver.solve(laid_out(m, layouts[0], batch), laid_out(y, layouts[1], batch)), shape);
        },
        a, b);
    const auto expected = lg::vjp(
        [&](const Tensor& m, const Tensor& y) { return by_loop(solver.matrix(m), y, batch); }, a,
        b);
    const Tensor dx = lg::expand(lg::randn(rng, pick(3) == 0 ? Shape() : shape), shape);
    BOOST_TEST_CONTEXT(solver.name << ", trial " << trial) {
      CHECK_AGREES(actual.value, expected.value, 1e-10);
      for (const int i : {0, 1}) {
        CHECK_AGREES(actual.pullback(dx)[i], expected.pullback(dx)[i], 1e-10);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(a_cholesky_factor_with_few_columns) {
  const Tensor a = dominant_matrices(rng, 2, 8);
  for (const bool upper : {false, true}) {
    const auto solve = [upper](const Tensor& m, const Tensor& y) {
      return lg::cholesky_solve(m, y, {.upper = upper});
    };
    for (const Shape& shape : {Shape{8, 2}, {2, 2, 8, 1}}) {
      LEANGRAD_CHECK_RULE(solve, a, lg::randn(rng, shape),
                          RuleOptions{.max_saved_bytes = (128 + 32) * 8, .frees = {1}});
    }
  }
  const Tensor poisoned = lg::where(lg::tril(lg::ones({8, 8})) > 0, a, not_a_number);
  const auto gradient =
      lg::grad([](const Tensor& m) { return lg::sum(lg::cholesky_solve(m, lg::ones(8))); });
  CHECK_AGREES(gradient(poisoned), gradient(lg::tril(a)), 0);
}

BOOST_AUTO_TEST_CASE(many_tiny_systems_multiply_back) {
  for (const Solver& solver : solvers()) {
    for (const Shape& shape : {Shape{8, 1, 1}, {19, 5, 2}, {2, 21, 16, 1}}) {
      const Tensor a = dominant_matrices(rng, shape[-3], shape[-2]);
      const Tensor b = lg::randn(rng, shape);
      const auto [x, pullback] = lg::vjp(solver.solve, a, b);
      CHECK_AGREES(lg::matmul(solver.matrix(a), x), b);
      CHECK_AGREES(lg::matmul(lg::transpose(solver.matrix(a)), pullback(b)[1]), b);
      CHECK_AGREES(solver.solve(a.to(lg::f32), b.to(lg::f32)), x, 1e-5);
    }
  }
}

BOOST_AUTO_TEST_CASE(the_gradients_of_large_factors_agree_with_those_of_their_matrices) {
  std::vector<Solver> all = solvers();
  all.push_back(
      {"upper",
       [](const Tensor& a, const Tensor& b) { return lg::solve_triangular(a, b, {.upper = true}); },
       [](const Tensor& a) { return lg::triu(a); }});
  for (const Solver& solver : all) {
    for (const int n : {96, 141, 270}) {
      const Tensor a = dominant_matrices(rng, n == 96 ? Shape(2) : Shape(), n);
      const Tensor b = lg::randn(rng, {35, 1, n, 2});
      const auto actual = [&](const Tensor& m) { return lg::sum(lg::sin(solver.solve(m, b))); };
      const auto expected = [&](const Tensor& m) {
        return lg::sum(lg::sin(lg::matmul(lg::inv(solver.matrix(m)), b)));
      };
      BOOST_TEST_CONTEXT(solver.name << ", n = " << n) {
        CHECK_AGREES(lg::grad(actual)(a), lg::grad(expected)(a), 1e-10);
        if (n == 96) {
          const Tensor direction = lg::randn(rng, a.shape());
          CHECK_AGREES(lg::hvp(actual, a, direction), lg::hvp(expected, a, direction), 1e-10);
        }
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(saved_and_peak_bytes_stay_small) {
  const Tensor a = dominant_matrices(rng, {}, 200);
  const Tensor b = lg::randn(rng, {50, 20, 200, 1});
  const Tensor eight = dominant_matrices(rng, {8, 1}, 200);
  const Tensor more = lg::randn(rng, {8, 500, 200, 1});
  for (const Solver& solver : solvers()) {
    BOOST_TEST_CONTEXT(solver.name) {
      BOOST_CHECK_LE(lg::vjp(solver.solve, a, b).pullback.memory().saved_bytes, 1'930'000);
      BOOST_CHECK_LE(lg::vjp([&](const Tensor& y) { return solver.solve(a, y); }, b)
                         .pullback.memory()
                         .saved_bytes,
                     330'000);
      // The cotangent is dense, and the caller keeps the solution throughout.
      const auto peak = [&](const Tensor& m, const Tensor& y) {
        return peak_bytes_of([&] {
          lg::Tape tape;
          const Tensors sources = {tape.watch(m), tape.watch(y)};
          const Tensor x = solver.solve(sources[0], sources[1]);
          tape.gradient({x}, sources, {y});
        });
      };
      BOOST_CHECK_LE(peak(a, b), 6'000'000);
      BOOST_CHECK_LE(peak(eight, more), 24'000'000);
    }
  }
}

BOOST_AUTO_TEST_CASE(an_expanded_matrix_is_never_materialised) {
  const Tensor a = lg::unsqueeze(lg::eye(100) + 0.01, 0);
  const Tensor b = lg::ones({4000, 100, 1});
  for (const int copies : {1, 4000}) {
    const auto f = [&](const Tensor& m, const Tensor& y) {
      return lg::sum(lg::solve(lg::expand(m, {copies, -1, -1}), y));
    };
    const std::size_t peak = peak_bytes_of([&] {
      const auto [value, grads] = lg::value_and_grad(f)(a, b);
      CHECK_VALUES(value, {200'000}, 1e-10);
      CHECK_VALUES(grads[0], std::vector(10'000, -1000.0), 1e-10);
      CHECK_VALUES(grads[1], std::vector(400'000, 0.5), 1e-10);
    });
    BOOST_CHECK_LT(peak, 8'000'000);
  }
}

BOOST_AUTO_TEST_CASE(expansions_stay_expansions_through_products_and_solves) {
  const auto many = [](const Tensor& x) { return lg::expand(x, {1000, -1, -1}); };
  // The slope is along the identity.
  const auto check = [](double value, double slope, const auto& f, std::size_t workspace = 0) {
    const Tensor x = 2 * lg::eye(30);
    const auto total = [&](const Tensor& m) { return lg::sum(f(m)) / 1000; };
    const std::size_t peak = peak_bytes_of([&] {
      CHECK_VALUES(total(x), {value});
      CHECK_VALUES(lg::trace(lg::grad(total)(x)), {slope});
    });
    BOOST_CHECK_LT(peak, 200'000 + workspace);
  };
  const Tensor a = 4 * lg::eye(30);
  check(60, 30,
        [&](const Tensor& x) { return lg::cholesky(lg::matmul(many(x), lg::transpose(many(x)))); });
  check(60, 30, [&](const Tensor& x) { return lg::solve(a, lg::matmul(a, many(x))); });
  check(
      15, 7.5, [&](const Tensor& x) { return lg::lstsq(a, many(x)); },
      workspace_on_gpu([&] { lg::qr(a); }));
  check(15, 7.5, [&](const Tensor& x) {
    return lg::solve(a, lg::expand(lg::sum(x, 1, {.keepdim = true}), {30, 1000}));
  });
}

BOOST_AUTO_TEST_CASE(a_long_f32_batch_is_not_copied_to_f64) {
  const Tensor a = lg::eye(20, {.dtype = lg::f32});
  const Tensor b = lg::full({10'000, 20, 2}, 0.1, {.dtype = lg::f32});
  const auto [x, pullback] = lg::vjp([&](const Tensor& m) { return lg::solve(m, b); }, a);
  const std::size_t peak = peak_bytes_of(
      [&, &pullback = pullback] { CHECK_VALUES(pullback(b)[0], std::vector(400, -200.0), 1e-5); });
  const std::size_t panel = is_run_on_gpu() ? 4U << 17U : 0;  // The CPU's is not tensor storage.
  BOOST_CHECK_LT(peak, x.storage_bytes() + 100'000 + panel);
}

BOOST_AUTO_TEST_CASE(integers_take_the_dtype_of_the_other_operand) {
  const Tensor a = lg::eye(2, {.dtype = lg::i64});
  const Tensor b = lg::ones(2, {.dtype = lg::f32});
  for (const Solver& solver : solvers()) {
    BOOST_CHECK_EQUAL(solver.solve(a, b).dtype(), lg::f32);
    BOOST_CHECK_EQUAL(solver.solve(a, a).dtype(), lg::f64);
  }
  BOOST_CHECK_EQUAL(lg::lstsq(a, b).dtype(), lg::f32);
}

BOOST_AUTO_TEST_CASE(a_right_hand_side_of_rank_two_is_a_matrix) {
  const Tensor a = lg::tensor({2.0, 0.0, 0.0, 4.0, 1.0, 1.0, 0.0, 1.0}, {2, 2, 2});
  const Tensor b = lg::tensor({{2.0, 4.0}, {8.0, 12.0}});
  CHECK_VALUES(lg::solve(a, b), {1, 2, 2, 3, -6, -8, 8, 12});
  for (const Solver& solver : solvers()) {
    BOOST_CHECK_EQUAL(solver.solve(a, b).shape(), Shape(2, 2, 2));
    BOOST_CHECK_EQUAL(solver.solve(a, b[0]).shape(), Shape(2, 2));
  }
}

BOOST_AUTO_TEST_CASE(a_singular_member_is_named) {
  const Tensor a = lg::tensor({2.0, 1.0, 0.0, 3.0, 2.0, 1.0, 0.0, 0.0}, {2, 2, 2});
  const Tensor b = lg::tensor({4.0, 6.0});
  CHECK_VALUES(lg::solve_triangular(a[0], b, {.upper = true}), {1, 2});
  for (const Solver& solver : solvers()) {
    CHECK_THROWS(LinalgError,
                 "A must not be singular, but the member at batch index [1] fails at pivot 1",
                 solver.solve(a, b));
  }
  CHECK_THROWS(LinalgError, "solve: A must not be singular, but it fails at pivot 2",
               lg::solve(lg::reshape(lg::arange(1, 10), {3, 3}), lg::ones(3)));
  CHECK_VALUES(lg::solve(lg::diag(lg::tensor({1e150, 1e-150})), b), {4e-150, 6e150});

  CHECK_VALUES(lg::solve_ex(a, b).result, {1, 2, not_a_number, not_a_number});
  CHECK_VALUES(lg::solve_ex(a, b).info, {0, 2});
  const auto first = [](const Tensor& m, const Tensor& y) {
    return lg::solve_ex(m, y).result[0][1];
  };
  CHECK_VALUES(lg::value_and_grad(first)(a, b).grads[0], {0, 0, -1.0 / 3, -2.0 / 3, 0, 0, 0, 0});
}

BOOST_AUTO_TEST_CASE(empty_and_nan_input) {
  for (const Solver& solver : solvers()) {
    const auto gradient = lg::value_and_grad(
        [&](const Tensor& a, const Tensor& b) { return lg::sum(solver.solve(a, b)); });
    CHECK_AGREES(gradient(lg::eye(3), lg::ones({0, 3, 2})).grads[0], lg::zeros({3, 3}));
    CHECK_AGREES(gradient(lg::ones({0, 3, 3}), lg::ones(3)).grads[1], lg::zeros(3));
    CHECK_VALUES(gradient(lg::ones({2, 0, 0}), lg::ones({0, 4})).value, {0});
    for (const int n : {3, 40}) {
      CHECK_VALUES(gradient(lg::full({n, n}, not_a_number), lg::ones(n)).value, {not_a_number});
    }
  }
}

BOOST_AUTO_TEST_CASE(bad_shapes_are_named) {
  CHECK_THROWS(ShapeError, "solve: A must be square, got shape [3, 4]",
               lg::solve(lg::ones({3, 4}), lg::ones(3)));
  CHECK_THROWS(ShapeError, "cholesky_solve: B must be [..., n, k] or [n] alone",
               lg::cholesky_solve(lg::eye(3), lg::ones({5, 3})));
  CHECK_THROWS(ShapeError, "solve: shapes must broadcast",
               lg::solve(lg::ones({2, 1, 1}), lg::ones({3, 1, 1})));
  CHECK_THROWS(DomainError, "lu_solve: the permutation must hold each",
               lg::lu_solve({lg::eye(2), lg::tensor(std::vector{1, 1})}, lg::ones(2)));
}

BOOST_AUTO_TEST_CASE(least_squares) {
  const Tensor design = lg::tensor({{1.0, 0.0}, {1.0, 1.0}, {1.0, 2.0}});
  CHECK_VALUES(lg::lstsq(design, lg::tensor({6.0, 0.0, 0.0})), {5, -3});
  CHECK_VALUES(lg::lstsq(lg::tensor({3.0, 4.0}, {1, 2}), lg::tensor({25.0})), {3, 4});
  LEANGRAD_CHECK_RULE(lg::lstsq, lg::randn(rng, {2, 4, 2}), lg::randn(rng, {4, 2}));
  LEANGRAD_CHECK_RULE(lg::lstsq, lg::randn(rng, {2, 4}), lg::randn(rng, 2));
  CHECK_THROWS(LinalgError, "lstsq: A must have full rank, but it fails at pivot 2",
               lg::lstsq(lg::matmul(lg::randn(rng, {50, 2}), lg::transpose(design)), lg::ones(50)));
}

BOOST_AUTO_TEST_CASE(least_squares_finds_dependence_that_rounding_hides) {
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    for (const int m : {30, 300, 30'000}) {
      const Tensor odd = lg::arange(m) - 2 * lg::floor(lg::arange(m) / 2);
      const Tensor dummies = lg::stack({lg::ones(m), odd, 1 - odd}, 1).to(dtype);
      CHECK_THROWS(LinalgError, "full rank, but it fails at pivot 2",
                   lg::lstsq(dummies, odd.to(dtype)));
      CHECK_THROWS(LinalgError, "full rank", lg::lstsq(lg::transpose(dummies), dummies[0]));
      CHECK_AGREES(lg::lstsq(lg::slice(dummies, 1, 0, 2), (3 + odd).to(dtype)),
                   lg::tensor({3.0, 1.0}), dtype == lg::f32 ? 1e-4 : 1e-10);
    }
    const Tensor ages = lg::tensor(
        {2000.0, 1999.0, 1.0, 2001.0, 1998.0, 3.0, 2002.0, 1995.0, 7.0, 2003.0, 2001.0, 2.0},
        {4, 3});
    CHECK_THROWS(LinalgError, "fails at pivot 2", lg::lstsq(ages.to(dtype), lg::ones(4).to(dtype)));
  }
  CHECK_THROWS(LinalgError, "fails at pivot 1",
               lg::lstsq(lg::diag(lg::tensor({1.0, 0.0, 1.0})), lg::ones(3)));
  CHECK_VALUES(lg::lstsq(lg::diag(lg::tensor({1e200, 1e-200})), lg::ones(2)), {1e-200, 1e200});
}

BOOST_AUTO_TEST_SUITE_END()
