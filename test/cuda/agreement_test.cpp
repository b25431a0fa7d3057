// Each kernel against the CPU, at sizes on both sides of where it changes its method.
#include "cuda/agreement.hpp"

#include "cuda/on_gpu.hpp"
#include "distributions/families.hpp"
#include "linalg/problems.hpp"
#include "ops/table.hpp"

namespace {

Tensor integers_below(lg::Generator& rng, std::int64_t bound, const Shape& shape) {
  return (lg::rand(rng, shape) * bound).to(lg::i64);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(cuda_agreement, BesideGpu, NEEDS_GPU)

BOOST_AUTO_TEST_CASE(reductions_over_any_axes_and_layout) {
  for (const Shape& shape :
       {Shape(3, 2, 5), Shape(70, 3, 90), Shape(2, 9000, 3), Shape(300, 1, 33)}) {
    for (const lg::Axes& axes :
         {lg::Axes(0), lg::Axes(1), lg::Axes(2), lg::Axes(0, 2), lg::Axes(0, 1, 2)}) {
      BOOST_TEST_CONTEXT(shape << " over " << axes) {
        const Tensor x = lg::randn(rng, shape);
        check_agreement([&](const Tensors& a) { return lg::sum(lg::flip(a[0], 1), axes); }, {x}, 0);
        check_agreement(
            [&](const Tensors& a) {
              return lg::amax(lg::permute(a[0], {2, 0, 1}), axes);
            },
            {x}, 1);
        check_agreement(
            [&](const Tensors& a) { return lg::amin(a[0], axes) + lg::sum(a[0], axes); },
            {(x * 1e9).to(lg::i64)}, 0, 0);
      }
    }
  }
}

// Whole numbers add up exactly in any order.
BOOST_AUTO_TEST_CASE(sums_on_both_sides_of_each_change_of_grid) {
  for (const Shape& shape :
       {Shape(1, 4096), Shape(1, 4097), Shape(512, 9), Shape(513, 9), Shape(2047, 130),
        Shape(2048, 130), Shape(8192, 70), Shape(2047, 2048), Shape(2048, 2048)}) {
    const Tensor x = lg::round(9 * lg::randn(rng, shape)), moved = x.to(gpu);
    for (const int axis : {0, 1}) CHECK_AGREES(lg::sum(moved, axis), lg::sum(x, axis), 0);
  }
}

BOOST_AUTO_TEST_CASE(powers_of_two_are_exact) {
  const Tensor exponents = lg::arange(-1100, 1100, {.device = gpu});
  std::vector<double> doubles, floats;
  for (int k = -1100; k < 1100; ++k) {
    doubles.push_back(std::ldexp(1.0, k));
    floats.push_back(std::ldexp(1.0F, k));
  }
  CHECK_VALUES(lg::pow(2.0, exponents), doubles, 0);
  CHECK_VALUES(lg::pow(2.0, exponents.to(lg::f32)), floats, 0);
  CHECK_VALUES(lg::pow(2.0, lg::tensor({0.5, 1e10, -1e10}).to(gpu)), {std::sqrt(2.0), inf, 0});
}

BOOST_AUTO_TEST_CASE(one_kernel_sums_over_different_axes) {
  const auto f = lg::fuse(
      [](auto x, auto row, auto column, auto c) { return lg::relu(x * row + column) * c; });
  check_agreement(
      [&](const Tensors& a) { return f(a[0], a[1], a[2], a[3]); },
      {lg::randn(rng, {301, 77}), lg::randn(rng, 77), lg::randn(rng, {301, 1}), lg::scalar(0.7)});
}

BOOST_AUTO_TEST_CASE(a_long_array_is_unrolled_and_its_sum_never_changes) {
  const Tensor x = lg::randn(rng, 4'200'001, {.dtype = lg::f32});
  check_agreement(OF_X(lg::relu(x[0])), {x}, 0, 0);
  const Tensor moved = x.to(gpu);
  BOOST_CHECK_EQUAL(lg::sum(moved.to(lg::f64)).item(), lg::sum(moved.to(lg::f64)).item());
  CHECK_AGREES(lg::sum(moved), lg::sum(x.to(lg::f64)), 0x1p-24);
}

BOOST_AUTO_TEST_CASE(indices_beyond_32_bits, LARGE) {
  constexpr std::int64_t n = (std::int64_t{1} << 32) + 5;
  const Tensor flags = lg::pad(lg::ones(3, {lg::boolean, gpu}), {n - 3, 0});
  BOOST_CHECK_EQUAL(lg::sum(!flags).item<std::int64_t>(), n - 3);
  BOOST_CHECK_EQUAL(lg::argmax(flags).item<std::int64_t>(), n - 3);
  CHECK_VALUES(!lg::slice(flags, 0, 4, n, std::int64_t{1} << 31), {1, 1, 0});
}

BOOST_AUTO_TEST_CASE(scans_in_chunks) {
  for (const Shape& shape : {Shape(64, 2), Shape(65, 3), Shape(4200, 1), Shape(2, 130)}) {
    const Tensor x = lg::randn(rng, shape);
    for (const int axis : {0, 1}) {
      check_agreement([=](const Tensors& a) { return lg::cumsum(a[0], axis); }, {x}, 1);
      check_agreement([=](const Tensors& a) { return lg::cumprod(1 + a[0] / 50, axis); }, {x});
      check_agreement([=](const Tensors& a) { return lg::prod(1 + a[0] / 50, axis); }, {x});
      check_agreement([=](const Tensors& a) { return lg::logcumsumexp(3 * a[0], axis); }, {x}, 1,
                      1e-10);
      check_agreement([=](const Tensors& a) { return lg::cumprod(a[0], axis); },
                      {2 * (9 * x).to(lg::i64) + 1}, 0, 0);
    }
  }
  // The second chunk's own product would overflow, and the third's vanish.
  const Tensor steps =
      lg::cat({lg::full(64, 0x1p-15), lg::full(64, 0x1p30), lg::full(64, 0x1p-30), lg::ones(1)});
  CHECK_VALUES(lg::cumprod(steps.to(gpu), 0), lg::cumprod(steps, 0).to_vector(), 0);
}

BOOST_AUTO_TEST_CASE(sorts_are_stable_and_place_nan) {
  for (const Shape& shape : {Shape(3, 32), Shape(2, 33), Shape(1, 1500), Shape(100, 7)}) {
    const Tensor ties = lg::round(4 * lg::randn(rng, shape));
    const Tensor x = lg::where(ties == 3, not_a_number, ties);
    for (const Tensor& keys : {x, x.to(lg::f32), ties.to(lg::i64), ties > 0}) {
      for (const bool descending : {false, true}) {
        check_agreement([=](const Tensors& a) { return lg::argsort(a[0], 1, {descending}); },
                        {keys}, 0, 0);
        check_agreement(
            [=](const Tensors& a) {
              return lg::topk(a[0], a[0].size(1) / 3, 1, {descending}).indices;
            },
            {keys}, 0, 0);
      }
      check_agreement(OF_X(lg::argmin(x[0], 0)), {keys}, 0, 0);
      check_agreement(OF_X(lg::argmax(lg::expand(x[0], {2, -1, -1}))), {keys}, 0, 0);
    }
    check_agreement(OF_X(lg::sort(x[0]).values), {lg::randn(rng, shape)});
  }
}

BOOST_AUTO_TEST_CASE(scatters_with_few_and_many_repeats) {
  for (const std::int64_t targets : {1, 3, 2000}) {
    for (const std::int64_t terms : {20, 1500}) {
      const Tensor list = integers_below(rng, targets, terms);
      const Tensor x = lg::randn(rng, {targets, 3});
      check_agreement(OF_X(lg::index_select(x[0], 0, x[1])), {x, list});
      check_agreement(OF_X(lg::index_add(x[0], 0, x[1], 7)), {x.to(lg::i64), list}, 0, 0);
      check_agreement(OF_X(lg::gather(x[0], 0, x[1])),
                      {x.to(lg::f32), integers_below(rng, targets, {terms, 3})}, 1, 1e-6);
    }
  }
  check_agreement(OF_X(lg::masked_select(x[0], x[1])),
                  {lg::randn(rng, 40), lg::rand(rng, {9, 40}) < 0.3});
  check_agreement(OF_X(lg::pad(lg::tril(x[0], 1), {2, 3}, {.mode = lg::PadMode::reflect})),
                  {lg::randn(rng, {4, 6})});
  CHECK_THROWS(ShapeError, "index 4 is out of range for axis 0 of size 4, at position [1]",
               lg::index_select(lg::zeros(4).to(gpu), 0, lg::arange(3, 5, {lg::i64, gpu})));
}

BOOST_AUTO_TEST_CASE(a_seed_gives_the_same_draws) {
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    lg::Generator here(9, {dtype});
    lg::Generator there(9, {dtype, gpu});
    CHECK_AGREES(lg::rand(there, 1001), lg::rand(here, 1001), 0);
    CHECK_AGREES(lg::randn(there, 1001), lg::randn(here, 1001), dtype == lg::f32 ? 1e-7 : 1e-15);
  }
  const auto counts = [](const Tensors& a) {
    lg::Generator seeded(3);
    return lg::stack({dist::Poisson(a[0]).sample(seeded, 50),
                      dist::Binomial(lg::ceil(3 * a[0]), 0.3).sample(seeded, 50)});
  };
  check_agreement(counts, {lg::tensor({0.0, 0.3, 9.0, 11.0, 4e3, 1e9, 1e13})}, 0, 0);
}

BOOST_AUTO_TEST_CASE(every_family) {
  for_each_family([&](const FamilyRow& row) {
    Tensors arguments = row.ordinary();
    const auto draw = [&](const Tensors& p) {
      lg::Generator seeded(11);
      return row.make(p).sample(seeded, 40);
    };
    check_agreement(draw, arguments, 0, 1e-9);
    const Tensor x = draw(arguments);
    const Tensor observed = lg::rand(rng, 40) < 0.8;
    const auto sum = [&](const Tensors& p) {
      return row.make(p).mask(observed.to(p[0].device())).log_prob_sum(x.to(p[0].device()));
    };
    check_agreement(sum, arguments, 2, 1e-9);
  });
}

BOOST_AUTO_TEST_CASE(numbers_follow_the_tensors_that_they_meet) {
  const Tensor x = lg::rand(rng, 4) + 0.5;
  check_agreement(OF_X(dist::Gamma(2.0, 3.0).log_cdf(x[0])), {x});
  check_agreement(OF_X(dist::Gamma(x[0], 3.0).icdf(0.3)), {x}, 1, 1e-9);
  check_agreement(OF_X(dist::kl_divergence(dist::Normal(0.0, 2.0), dist::Normal(1.0, x[0]))), {x});
  check_agreement(
      OF_X(dist::TransformedDistribution(dist::Exponential(1.0), dist::AffineTransform(0.0, x[0]))
               .log_prob(2.0)),
      {x});
  check_agreement(OF_X(dist::biject_to(dist::constraints::corr_cholesky)(lg::slice(x[0], 0, 0, 3))),
                  {x});
  check_agreement(OF_X(lg::value_and_grad([](const Tensor& a, const Tensor& b) {
                         return lg::sum(a * b * b);
                       })(x[0], 2.0)
                           .grads[1]),
                  {x}, 0);
  check_agreement(OF_X(lg::grad([](const Tensor& a, const Tensor& b) {
                    return lg::sum(a * a * b);
                  })(2.0, x[0])),
                  {x}, 0);
  check_agreement(OF_X(dist::OrderedLogistic(0.5, lg::cumsum(x[0], 0)).probs()), {x});
  check_agreement(OF_X(dist::MultivariateNormal::from_precision(0.0, lg::diag(x[0])).scale_tril()),
                  {x}, 1);
  for (const bool has_tensor : {false, true}) {
    const auto free = [=](const Tensors& a) {
      const dist::Transform scaled =
          has_tensor ? dist::AffineTransform(1.0, a[0]) : dist::AffineTransform(1.0, 2.0);
      return dist::unconstrained(dist::TransformedDistribution(dist::Beta(2.0, 1.0), scaled))
          .log_prob(a[0]);
    };
    check_agreement(free, {x}, 1);
  }
  check_agreement(OF_X(lg::hessian([](const Tensor& a) { return lg::prod(a); })(x[0])), {x}, 0);
}

BOOST_AUTO_TEST_CASE(products_in_every_layout) {
  const auto product = OF_X(lg::matmul(x[0], x[1]));
  check_agreement(product, {lg::randn(rng, {2, 1, 3, 4}), lg::randn(rng, {5, 4, 2})});
  check_agreement(product, {lg::randn(rng, {3, 4}), lg::randn(rng, {11, 4, 2})});
  check_agreement(product, {lg::randn(rng, {11, 2, 3, 4}), lg::randn(rng, {2, 4, 5})});
  check_agreement(OF_X(lg::matmul(lg::transpose(lg::flip(x[0], 0)), lg::slice(x[0], 2, 1, 3))),
                  {lg::randn(rng, {3, 5, 4})});
}

BOOST_AUTO_TEST_CASE(the_four_solves_and_the_factors) {
  for (const auto& [batch, sides] : {std::pair(Shape(), Shape(3, 5, 2)),
                                     {Shape(2, 1), Shape(2, 4, 5, 1)},
                                     {Shape(11), Shape(2, 1, 5, 3)},
                                     {Shape(2), Shape(70, 1)}}) {
    const Tensor a = dominant_matrices(rng, batch, sides[-2]);
    for (const Solver& solver : solvers()) {
      BOOST_TEST_CONTEXT(solver.name << " of " << a.shape()) {
        check_agreement([&](const Tensors& x) { return solver.solve(x[0], x[1]); },
                        {a, lg::randn(rng, sides)});
      }
    }
    check_agreement(OF_X(lg::cholesky(symmetric_part(x[0]))), {a});
    check_agreement(OF_X(lg::det(lg::flip(x[0], -1))), {a}, 1);
    check_agreement(OF_X(lg::qr(lg::slice(x[0], -1, 0, 3)).q), {a}, 1);
    check_agreement(OF_X(lg::eigh(x[0]).eigenvectors), {a}, 0, 1e-9);
    check_agreement(OF_X(lg::svd(lg::slice(x[0], -1, 0, 3), {.full_matrices = false}).U), {a}, 0,
                    1e-9);
  }
}

BOOST_AUTO_TEST_CASE(the_masked_normal_keeps_16_bytes) {
  const Tensor y = lg::randn(rng, 1'000'000);
  const Tensor observed = y < 1;
  const Tensors data = {lg::where(observed, y, not_a_number).to(gpu), observed.to(gpu)};
  const auto sum = [&](const Tensor& mu, const Tensor& sigma) {
    return dist::Normal(mu, sigma).mask(data[1]).log_prob_sum(data[0]);
  };
  const Tensor mu = lg::scalar(0.5, {.device = gpu});
  BOOST_CHECK_EQUAL(lg::vjp(sum, mu, 2.0).pullback.memory().on(gpu).saved_bytes, 16);
  Tensors gradients;
  BOOST_CHECK_LT(peak_on_gpu([&] { gradients = lg::value_and_grad(sum)(mu, 2.0).grads; }), 100'000);
  CHECK_AGREES(gradients[0], lg::sum(lg::where(observed, y - 0.5, 0)) / 4);
  CHECK_THROWS(DomainError, "scale must be positive", sum(mu, -mu));
}

BOOST_AUTO_TEST_CASE(categorical_draws_keep_their_bound) {
  const Tensor weights = lg::rand(rng, {2, 65'536});
  const auto draw = [](const Tensors& p) {
    lg::Generator seeded(1);
    return dist::Categorical(p[0]).sample(seeded, 65'536);
  };
  check_agreement(draw, {weights}, 0, 0);
  const Tensors moved = {weights.to(gpu)};
  BOOST_CHECK_LE(peak_on_gpu([&] { draw(moved); }), 2'500'000);
}

BOOST_AUTO_TEST_SUITE_END()
