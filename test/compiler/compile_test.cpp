#include <algorithm>
#include <sstream>

#include "autodiff/formula_support.hpp"
#include "random_program.hpp"

namespace {

using In = const Tensor&;

Tensor sum_of_exp(In x) { return lg::sum(lg::exp(x)); }

Tensor ten_operations(In x) {
  return -lg::sin(lg::sigmoid(lg::sqrt(lg::log1p(lg::exp(lg::square(lg::tanh(x * 1.5 + 0.5)))))));
}

std::ptrdiff_t count_of(const lg::PlanReport& plan, std::string_view kind) {
  return std::ranges::count(plan.kernels, kind, &lg::PlanReport::Kernel::kind);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(compiler_compile, Fixture)

BOOST_AUTO_TEST_CASE(every_batch_size_is_right_and_shares_its_kernels) {
  const auto elbo = lg::value_and_grad(
      [](In mu, In x) {
        const Tensor terms = dist::Normal(mu, 5.0).mask(!lg::isnan(x)).to_event(1).log_prob(x);
        return lg::sum(terms) * (10.0 / static_cast<double>(x.size(0) + 1)) + x.size(0);
      },
      {.argnums = {0}});
  const auto fast = lg::compile(elbo);
  const Tensor mu = lg::randn(rng, 200);
  for (const int batch : {10, 5, 1, 0, 1000, 10}) {
    const Tensor x = lg::log(lg::randn(rng, {batch, 200}) + 1);
    const std::size_t kernels = fast.stats().kernels_built;
    const auto [value, grads] = fast(mu, x);
    CHECK_AGREES(value, elbo(mu, x).value);
    CHECK_AGREES(grads[0], elbo(mu, x).grads[0]);
    BOOST_CHECK(!grads[1].defined());
    if (batch == 5 || batch == 1000) BOOST_CHECK_EQUAL(fast.stats().kernels_built, kernels);
  }
  std::ostringstream text;
  text << fast.stats();
  BOOST_CHECK(text.str().starts_with("1 hits, 5 recordings, 0 evictions"));
}

BOOST_AUTO_TEST_CASE(ten_thousand_shapes_take_bounded_memory) {
  const auto fast =
      lg::compile([](In x) { return lg::sum(x * lg::arange(static_cast<double>(x.size(0)))); });
  const Tensor all = lg::ones(10'001);
  const std::size_t before = live_bytes();
  std::size_t kernels = 0;
  for (int n = 2; n <= 10'001; ++n) {
    if (fast(lg::slice(all, 0, 0, n)).item() != n * (n - 1.0) / 2) BOOST_FAIL("at size " << n);
    if (n == 2) kernels = fast.stats().kernels_built;
  }
  BOOST_CHECK_EQUAL(fast.stats().evictions, 10'000 - 64);
  BOOST_CHECK_EQUAL(fast.stats().kernels_built, kernels);
  BOOST_CHECK_LE(live_bytes() - before, 64 * all.logical_bytes());
  CHECK_THROWS(DomainError, "max_plans must be at least 1",
               lg::compile(sum_of_exp, {.max_plans = 0}));
}

BOOST_AUTO_TEST_CASE(random_programs_agree_in_values_gradients_draws_and_errors) {
  int errors = 0;
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    const auto program = [seed](const Tensors& x, lg::Generator& generator) {
      return random_estimate(seed, x, generator);
    };
    const auto fast = lg::compile(program);
    Tensors x = random_arguments(seed);
    for (Tensor& each : x)
      each = seed % 10 == 0 ? lg::repeat(each, {each.size(0) == 1 ? 1 : 200, 1, 1}) : each;
    for (int call = 0; call < 3; ++call) {
      BOOST_TEST_CONTEXT("seed " << seed << ", call " << call) {
        for (Tensor& each : x) each = (seed % 10 == 0 ? 0.3 : 1) * lg::randn(rng, each.shape());
        if (seed % 2 == 1) x[1] = lg::flip(x[1], -1);
        const CallResult actual = result_of(fast, x, call);
        const CallResult expected = result_of(program, x, call);
        BOOST_CHECK_EQUAL(actual.error, expected.error);
        BOOST_CHECK_EQUAL(actual.steps, expected.steps);
        for (std::size_t i = 0; i < actual.tensors.size(); ++i)
          CHECK_AGREES(1 + actual.tensors[i], 1 + expected.tensors.at(i), 1e-10);
        errors += expected.error.empty() ? 0 : 1;
      }
    }
    BOOST_CHECK_EQUAL(fast.stats().recordings, 1);
  }
  BOOST_CHECK(errors > 40 && errors < 200);
}

BOOST_AUTO_TEST_CASE(it_works_inside_and_around_the_other_transforms) {
  for (std::uint64_t seed = 0; seed < 25; ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      const Tensors x = random_arguments(seed);
      const auto loss = [seed](const Tensors& a) {
        return lg::sum(lg::sin(random_program(seed, a)));
      };
      const auto fast = lg::compile(loss);
      const Tensor slope = 1 + lg::grad(loss)(x)[0];
      const Tensor curvature = 1 + lg::hvp(loss, x, x)[0];
      CHECK_AGREES(1 + lg::grad(fast)(x)[0], slope, 1e-10);
      CHECK_AGREES(1 + lg::grad(lg::checkpoint(fast))(x)[0], slope, 1e-10);
      CHECK_AGREES(1 + lg::compile(lg::grad(fast))(x)[0], slope, 1e-10);
      CHECK_AGREES(1 + lg::hvp(fast, x, x)[0], curvature, 1e-10);
      CHECK_AGREES(1 + lg::compile([&](const Tensors& a) { return lg::hvp(loss, a, a); })(x)[0],
                   curvature, 1e-10);
      CHECK_AGREES(1 + lg::jvp(fast, x, x).tangent, 1 + lg::jvp(loss, x, x).tangent, 1e-10);
    }
  }
  const auto step =
      lg::compile([](In state, std::int64_t /*i*/, In w) { return lg::sin(state * w); });
  LEANGRAD_CHECK_RULE([&](In x, In w) { return lg::scan(step, x, 3, {}, w); }, lg::randn(rng, 3),
                      0.7);
}

BOOST_AUTO_TEST_CASE(a_tracked_call_saves_only_its_arguments) {
  const auto fast =
      lg::compile([](In x, In y) { return std::pair(ten_operations(x) * y, lg::argmax(x)); });
  LEANGRAD_CHECK_RULE(fast, lg::randn(rng, {3, 4}), lg::randn(rng, 4),
                      RuleOptions{.max_saved_bytes = 128});
  // The tape keeps a compact copy of such a slice.
  const Tensor wide = lg::randn(rng, {100, 100});
  const auto of_column = [](const auto& f) {
    return lg::grad([&f](In x) { return lg::sum(f(lg::select(x, 1, 7))); });
  };
  CHECK_AGREES(of_column(lg::compile(ten_operations))(wide), of_column(ten_operations)(wide));
}

BOOST_AUTO_TEST_CASE(a_summed_log_prob_is_never_stored) {
  const Tensor y = lg::randn(rng, 1'000'000);
  const Tensor observed = y > -2;
  const auto fused =
      lg::value_and_grad([](In mu, In sigma, In x,
                            In mask) { return dist::Normal(mu, sigma).mask(mask).log_prob_sum(x); },
                         {.argnums = {0, 1}});
  const auto fast = lg::compile(lg::value_and_grad(
      [](In mu, In sigma, In x, In mask) {
        return lg::sum(dist::Normal(mu, sigma).mask(mask).log_prob(x));
      },
      {.argnums = {0, 1}}));
  const Tensor mu = lg::scalar(0.5);
  const Tensor sigma = lg::scalar(2.0);
  const std::size_t wanted = peak_bytes_of([&] { fused(mu, sigma, y, observed); });
  for (int call = 0; call < 2; ++call)
    BOOST_CHECK_LE(peak_bytes_of([&] { fast(mu, sigma, y, observed); }), wanted + 256);
  CHECK_AGREES(fast(mu, sigma, y, observed).grads[1], fused(mu, sigma, y, observed).grads[1]);
  BOOST_CHECK_EQUAL(fast.plan(mu, sigma, y, observed).kernels.size(), 1);
}

BOOST_AUTO_TEST_CASE(a_chain_saves_at_most_one_array) {
  const Tensor x = lg::randn(rng, {1000, 500});
  BOOST_CHECK_EQUAL(lg::vjp(lg::compile(ten_operations), x).pullback.memory().saved_bytes,
                    x.logical_bytes());
  // The backward pass must wait for the sum, so the two cannot be one kernel.
  const auto slope = lg::grad([](In a) { return lg::exp(lg::mean(ten_operations(a))); });
  const auto fast = lg::compile(slope);
  BOOST_CHECK_LE(peak_bytes_of([&] { fast(x); }), x.logical_bytes() + 4096);
  BOOST_CHECK_LE(fast.plan(x).peak_bytes, x.logical_bytes() + 256);
  CHECK_AGREES(fast(x), slope(x));
}

BOOST_AUTO_TEST_CASE(a_loop_holds_a_few_arrays_however_long_it_is, CPU_ONLY) {
  const Tensor x = lg::randn(rng, 10'000);
  const auto check = [&](const auto& f) {
    const auto fast = lg::compile(f);
    for (int call = 0; call < 2; ++call)
      BOOST_CHECK_LT(peak_bytes_of([&] { fast(x); }), 4 * x.logical_bytes());
    CHECK_AGREES(fast(x), f(x), 1e-10);
  };
  check([](In a) {
    Tensor total = lg::scalar(0.0);
    for (int i = 2; i < 22; ++i)
      total = total + (i % 2 == 0 ? lg::logsumexp(a * i) : lg::sum(lg::cumsum(lg::sin(a * i), 0)));
    return total;
  });
  // To show what the scalar code gives, the steps before it run while they are recorded.
  check([](Tensor a) {
    for (int i = 0; i < 20; ++i) a = lg::cumsum(a, 0) / 100;
    return lg::apply_scalar<std::vector>([](const auto& v) { return v[0]; }, lg::sum(a));
  });
}

BOOST_AUTO_TEST_CASE(checkpoint_and_scan_keep_their_savings) {
  const Tensor x = lg::randn(rng, {100, 100});
  const auto layer = [](In a) { return lg::tanh(lg::matmul(a, a) / 10); };
  const auto block =
      lg::checkpoint([&](In a) { return layer(layer(layer(layer(layer(layer(a)))))); });
  const auto deep =
      lg::grad([&](In a) { return lg::sum(block(block(block(block(block(block(a))))))); });
  const std::size_t eager = without_formulas([&] { return peak_bytes_of([&] { deep(x); }); });
  BOOST_CHECK_LE(lg::compile(deep).plan(x).peak_bytes, eager);

  const std::size_t budget = 16 * x.logical_bytes();
  const auto loop = lg::grad([&](In a) {
    return lg::sum(lg::scan([&](In state, std::int64_t /*i*/) { return layer(state); }, a, 40,
                            {.budget_bytes = budget}));
  });
  BOOST_CHECK_LE(lg::compile(loop).plan(x).peak_bytes, budget);
}

BOOST_AUTO_TEST_CASE(the_passes_remove_fold_and_fuse) {
  const Tensor table = lg::randn(rng, {7, 3});
  const Tensor rows = (lg::rand(rng, 50) * 7).to(lg::i64);
  const auto f = [&](In w) {
    static_cast<void>(lg::matmul(w, lg::transpose(w)));
    const Tensor twice = lg::cumsum(w, 0) + lg::cumsum(w, 0);
    return lg::sum(lg::square(lg::index_select(twice, 0, rows)) * lg::sum(lg::exp(table)).item());
  };
  const auto fast = lg::compile(f);
  CHECK_AGREES(fast(table), f(table));
  const lg::PlanReport plan = fast.plan(table);
  BOOST_CHECK_EQUAL(count_of(plan, "scan"), 1);
  BOOST_CHECK_EQUAL(count_of(plan, "pointwise"), 2);
  std::ostringstream text;
  text << plan;
  BOOST_CHECK_MESSAGE(
      text.str().find("gather square mul sum\n3 kernels from 8 steps") != std::string::npos,
      text.str());
}

BOOST_AUTO_TEST_CASE(scalar_work_is_a_few_kernels) {
  const auto slope = lg::grad([](In u) {
    Tensor total = lg::scalar(0.0);
    for (std::int64_t i = 0; i < u.size(0); ++i)
      total = lg::tanh(total) + dist::Normal(u[i], lg::exp(u[0])).log_prob(1.0);
    return total;
  });
  const Tensor u = lg::randn(rng, 20);
  const auto fast = lg::compile(slope);
  CHECK_AGREES(fast(u), slope(u));
  BOOST_CHECK_LE(fast.plan(u).kernels.size(), 3);
}

BOOST_AUTO_TEST_CASE(linear_algebra_and_sorting_replay) {
  const auto f = lg::value_and_grad([](In a, In b) {
    const Tensor covariance = lg::matmul(a, lg::transpose(a)) + lg::eye(3);
    const Tensor root = lg::custom_root([](In x, In t) { return x * x - t; },
                                        [](In t) { return lg::scalar(std::sqrt(t.item())); },
                                        lg::trace(covariance));
    return lg::sum(lg::solve(a, b) * lg::sort(b).values + lg::diag(b)) + lg::det(a) +
           lg::logdet(covariance) + root + lg::sum(lg::eigh(covariance).eigenvalues) +
           lg::sum(lg::lu_solve(lg::lu_factor(a), b)) + lg::argmax(lg::expand(b, {2, 3})) +
           dist::MultivariateNormal(0.0, covariance).log_prob(b) +
           dist::Categorical::from_logits(a).log_prob_sum(1);
  });
  const auto fast = lg::compile(f);
  for (int call = 0; call < 3; ++call) {
    const Tensor a = lg::randn(rng, {3, 3});
    const Tensor b = lg::randn(rng, 3);
    CHECK_AGREES(fast(a, b).value, f(a, b).value, 1e-10);
    for (const int i : {0, 1}) CHECK_AGREES(fast(a, b).grads[i], f(a, b).grads[i], 1e-10);
  }
  CHECK_THROWS(LinalgError, "A must not be singular, but it fails at pivot 1",
               fast(lg::ones({3, 3}), lg::ones(3)));
  const auto flagged = lg::compile([](In a) { return lg::cholesky_ex(a); });
  CHECK_VALUES(flagged(4 * lg::eye(1)).result, {2});
  CHECK_VALUES(flagged(-lg::eye(1)).info, {1});
}

BOOST_AUTO_TEST_SUITE_END()
