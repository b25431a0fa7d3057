// A compiled function runs its vectors across a short axis. The eager kernels check it.
#include <set>

#include "replay_support.hpp"

namespace {

template <class F>
void check_columns(F f, const Tensor& x, double tolerance = 1e-12) {
  const auto with_gradient = lg::value_and_grad(f);
  const auto [value, gradients] = with_gradient(x);
  const lg::ValueAndGrad replayed = lg::compile(with_gradient)(x);
  CHECK_AGREES(replayed.value, value, tolerance);
  CHECK_AGREES(replayed.grads[0], gradients[0], tolerance);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(compiler_short_axes, Fixture)

BOOST_AUTO_TEST_CASE(every_fold_agrees_in_every_layout) {
  const auto f = [](const Tensor& x) {
    const Tensor y = x * 0.7 + lg::sin(x);
    return lg::sum(lg::amax(y, -1) * lg::amin(y, -1) + lg::prod(y, -1) * lg::logsumexp(y, -1)) +
           lg::sum(lg::square(lg::mean(lg::softmax(y, -1), 0)));
  };
  for (const std::int64_t columns : {1, 2, 3, 4, 5, 9, 17}) {
    check_columns(f, lg::randn(rng, {70, columns}));
    check_columns(f, lg::randn(rng, {3, 200, columns}));
    check_columns(f, lg::flip(lg::transpose(lg::randn(rng, {columns, 70})), 1));
    check_columns(f, lg::round(lg::randn(rng, {70, columns})));  // With ties and zeros.
  }
  check_columns(f, lg::randn(rng, {600, 3}).to(lg::f32), 1e-5);
}

BOOST_AUTO_TEST_CASE(a_product_may_take_every_other_row) {
  for (const std::int64_t step : {1, 2, 3}) {
    for (const std::int64_t columns : {1, 3}) {
      const Loss f = [=](const Tensors& a) {
        return lg::sum(
            lg::square(lg::matmul(lg::slice(lg::exp(a[0] * a[1]), 0, 0, 400, step), a[2])));
      };
      check_replay(f,
                   {lg::rand(rng, {400, 1}), lg::rand(rng, {1, 4}), lg::randn(rng, {4, columns})});
    }
  }
}

BOOST_AUTO_TEST_CASE(f32_rows_are_still_totalled_in_f64) {
  const Tensor rows = lg::ones({100, 3}) * lg::tensor({1e8, 1.0, -1e8});
  const auto fast = lg::compile([](const Tensor& x) { return lg::sum(x, -1); });
  CHECK_AGREES(fast(rows.to(lg::f32)), lg::ones(100), 0);
}

BOOST_AUTO_TEST_CASE(flags_and_integers_are_totalled) {
  const auto f = [](const Tensor& k) {
    return lg::stack({lg::sum(k > 0, 1), lg::any(k > 1, 1) * lg::amax(k, 1),
                      lg::all(k > -2, 1) * lg::prod(k, 1)});
  };
  const Tensor k = (2 * lg::randn(rng, {100, 3})).to(lg::i64);
  CHECK_AGREES(lg::compile(f)(k), f(k), 0);
}

BOOST_AUTO_TEST_CASE(a_mixture_takes_the_same_kernels_for_any_number_of_components, CPU_ONLY) {
  const Tensor y = lg::randn(rng, 1000);
  const Loss f = [&](const Tensors& x) {
    const dist::Normal components(x[0][0], x[0][1]);
    return dist::MixtureSameFamily(dist::Categorical::from_logits(x[0][2]), components)
        .log_prob_sum(y.to(x[0].dtype()));
  };
  const auto fast = lg::compile(with_gradients(f));
  std::set<std::int64_t> counts;
  for (std::int64_t components = 2; components <= 33; ++components) {
    const Tensor x = lg::rand(rng, {3, components}) + 0.5;
    check_replay(f, {x});
    counts.insert(std::ranges::count_if(fast.plan(Tensors{x}).kernels, [](const auto& kernel) {
      return elements_of(kernel) >= 1000;
    }));
  }
  BOOST_CHECK_EQUAL(counts.size(), 1);
  const Tensors negative{-lg::ones({3, 2})};
  fast.plan(negative);
  CHECK_THROWS(DomainError, "scale must be positive", fast(negative));
}

BOOST_AUTO_TEST_SUITE_END()
