// A budget is a promise: the peak stays under it, or OutOfMemory comes before any work.
#include <optional>

#include "random_program.hpp"

namespace {

// What the message of a refusal says would do.
std::size_t least_in(const std::string& message) {
  const std::string_view before = "the least found holds ";
  const std::size_t at = message.find(before);
  BOOST_REQUIRE_MESSAGE(at != std::string::npos, message);
  return std::stoull(message.substr(at + before.size()));
}

template <class F, class... Arguments>
std::size_t least_budget_of(const F& f, Arguments&&... arguments) {
  try {
    lg::compile(f, {.budget_bytes = 1}).plan(arguments...);
  } catch (const lg::OutOfMemory& error) {
    return least_in(error.what());
  }
  return 1;
}

Tensor chain_of_products(const Tensor& w, Tensor x) {
  for (int i = 0; i < 100; ++i) x = lg::tanh(lg::matmul(w, lg::transpose(x)));
  return lg::sum(x);
}

// Its mask and its identity depend on no argument, and are far larger than it needs.
Tensor masked_pairs(const Tensor& x) {
  const std::int64_t n = x.size(0);
  const Tensor weights = lg::tril(lg::ones({n, n})) + 2 * lg::eye(n);
  return lg::sum(lg::logsumexp(weights * lg::unsqueeze(x, 1) * x, 1));
}

void latent_pairs(lg::infer::Context& context, const Tensor& x) {
  const Tensor width = context.sample("width", dist::LogNormal(0.0, 0.3));
  const Tensor density = lg::mean(lg::exp(-lg::square((lg::unsqueeze(x, 1) - x) / width)), 1);
  context.observe("y", dist::Normal(0.5, density), x);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(compiler_budget, Fixture)

BOOST_AUTO_TEST_CASE(random_programs_keep_to_random_budgets_or_refuse_them, CPU_ONLY) {
  const Threads two(2);
  int refusals = 0;
  for (int seed = 0; seed < 60; ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      const auto program = [seed](const Tensors& x, lg::Generator& generator) {
        return random_estimate(seed, x, generator);
      };
      Tensors x = random_arguments(seed, {9, 40, 30});
      for (Tensor& each : x) each = (seed % 4 == 0 ? 0.6 : 0.3) * each;
      const CallResult expected = result_of(program, x, seed);
      const std::size_t unbounded = lg::compile(program).plan(x, rng).peak_bytes;
      auto budget = static_cast<std::size_t>(static_cast<double>(unbounded) *
                                             (0.1 + lg::rand(rng, {}).item()));

      CallResult actual;
      const auto peak_within = [&] {
        return peak_bytes_of(
            [&] { actual = result_of(lg::compile(program, {.budget_bytes = budget}), x, seed); });
      };
      std::size_t peak = peak_within();
      if (actual.error.find("no plan keeps") != std::string::npos) {
        ++refusals;
        BOOST_CHECK_GT(least_in(actual.error), budget);
        budget = least_in(actual.error);
        peak = peak_within();
      }
      BOOST_CHECK_LE(peak, budget);
      BOOST_CHECK_EQUAL(actual.error, expected.error);
      BOOST_CHECK_EQUAL(actual.steps, expected.steps);
      for (std::size_t i = 0; i < actual.tensors.size(); ++i)
        CHECK_AGREES(1 + actual.tensors[i], 1 + expected.tensors.at(i), 1e-10);
    }
  }
  BOOST_CHECK(refusals > 5 && refusals < 55);
}

BOOST_AUTO_TEST_CASE(a_chain_is_cut_into_segments) {
  const Tensor w = lg::randn(rng, {32, 32}) / 5, x = lg::randn(rng, {32, 32});
  const auto eager = lg::grad(chain_of_products);
  const std::size_t budget = 30 * x.logical_bytes();  // It has 100 links.
  const auto fast = lg::compile(eager, {.budget_bytes = budget});
  Tensor found;
  BOOST_CHECK_LE(peak_bytes_of([&] { found = fast(w, x); }), budget);
  CHECK_AGREES(found, eager(w, x));
  // No link is made more than twice.
  const lg::PlanReport plan = fast.plan(w, x);
  BOOST_CHECK_LE(std::ranges::count(plan.kernels, true, &lg::PlanReport::Kernel::is_repeat), 200);
}

BOOST_AUTO_TEST_CASE(a_refusal_comes_before_any_work_and_names_the_buffers, CPU_ONLY) {
  const auto f = [](const Tensor& a) { return lg::cholesky(lg::matmul(a, lg::transpose(a))); };
  const Tensor a = lg::eye(200);
  const auto fast = lg::compile(f, {.budget_bytes = 100'000});
  const std::size_t peak = peak_bytes_of([&] {
    CHECK_THROWS(OutOfMemory, "compile: no plan keeps to the budget of 100000 bytes", fast(a));
    CHECK_THROWS(OutOfMemory, "f64 [200, 200]", fast(a));
  });
  BOOST_CHECK_LT(peak, 1000);
  const std::size_t least = least_budget_of(f, a);
  Tensor found;
  BOOST_CHECK_LE(peak_bytes_of([&] { found = lg::compile(f, {.budget_bytes = least})(a); }), least);
  CHECK_AGREES(found, a);
}

BOOST_AUTO_TEST_CASE(the_checks_of_factorisations_take_nothing_beyond_it, CPU_ONLY) {
  const auto f = lg::grad([](const Tensor& a) {
    const auto [lu, permutation] = lg::lu_factor(a);
    return lg::sum(lg::cholesky(a + lg::transpose(a))) + lg::sum(lg::lu_solve(lu, permutation, a));
  });
  const Tensor a = lg::eye(4) + lg::randn(rng, {300, 4, 4}) / 20;
  const std::size_t least = least_budget_of(f, a);
  BOOST_CHECK_LE(peak_bytes_of([&] { lg::compile(f, {.budget_bytes = least})(a); }), least);
}

BOOST_AUTO_TEST_CASE(the_least_is_of_the_whole_plan_even_if_a_constant_is_checked, CPU_ONLY) {
  const auto f = [](const Tensor& x) {
    const Tensor pairs = lg::unsqueeze(x, 1) * x;
    return lg::sum(lg::gather(pairs, 1, lg::unsqueeze(lg::arange(500).to(lg::i64), 1)));
  };
  const Tensor x = lg::ones(500);
  CHECK_VALUES(lg::compile(f, {.budget_bytes = least_budget_of(f, x)})(x), {500});
}

BOOST_AUTO_TEST_CASE(large_constants_are_made_in_tiles_too, CPU_ONLY) {
  const Tensor x = lg::randn(rng, 500);
  const auto fast = lg::compile(lg::grad(masked_pairs), {.budget_bytes = 200'000});
  Tensor found;
  BOOST_CHECK_LE(peak_bytes_of([&] { found = fast(x); }), 200'000);
  CHECK_AGREES(found, lg::grad(masked_pairs)(x));
}

BOOST_AUTO_TEST_CASE(a_function_cannot_tell_that_a_constant_is_deferred, CPU_ONLY) {
  const Tensor data = lg::linspace(-1, 1, 300);
  Tensor cached;
  const auto f = [&](const Tensor& x) {
    const Tensor pairs = lg::unsqueeze(data, 1) * data;
    cached = lg::amax(pairs, 1);
    double shift = lg::amin(pairs).item();
    try {
      dist::Normal(0.0, pairs).log_prob_sum(0.0);
    } catch (const lg::DomainError&) {
      shift -= 10;
    }
    return x * shift + lg::sum(pairs * pairs);
  };
  const double squares = lg::sum(data * data).item();
  const auto fast = lg::compile(f, {.budget_bytes = 50'000});
  BOOST_CHECK_LE(
      peak_bytes_of([&] { CHECK_VALUES(fast(lg::scalar(2.0)), {squares * squares - 22}); }),
      50'000);
  CHECK_AGREES(cached, lg::abs(data));
}

BOOST_AUTO_TEST_CASE(a_function_that_cannot_be_compiled_is_refused) {
  struct Settings {
    Tensor w;
    std::function<Tensor(const Tensor&)> link;
    LEANGRAD_FIELDS(w);
  };
  const auto fast =
      lg::compile([](const Settings& s) { return s.link(s.w); }, {.budget_bytes = 1000});
  CHECK_THROWS(OutOfMemory, "can only run uncompiled",
               fast(Settings{lg::ones(3), std::identity()}));
}

BOOST_AUTO_TEST_CASE(svi_keeps_to_it_from_its_first_step, CPU_ONLY) {
  const Tensor x = lg::linspace(-1, 1, 400);  // Its pairs take 1.28 MB.
  const auto losses_with = [&](std::size_t budget) {
    lg::Generator generator(1);
    lg::infer::SVI svi(latent_pairs, lg::infer::AutoNormal(latent_pairs), lg::optim::Adam(),
                       {.budget_bytes = budget});
    std::vector<double> losses = svi.run(generator, 3, x);
    losses.push_back(svi.loss_and_grads(generator, x).loss);
    CHECK_THROWS(DomainError, "site 'y': Normal", svi.step(generator, x * not_a_number));
    return losses;
  };
  std::vector<double> found;
  BOOST_CHECK_LE(peak_bytes_of([&] { found = losses_with(100'000); }), 100'000 + x.logical_bytes());
  CHECK_VALUES(lg::tensor(found), losses_with(lg::no_memory_limit), 1e-10);
  CHECK_THROWS(OutOfMemory, "no plan keeps to the budget of 100 bytes", losses_with(100));
}

BOOST_AUTO_TEST_CASE(nuts_keeps_to_it, CPU_ONLY) {
  const Tensor x = lg::linspace(-1, 1, 200);  // Its pairs take 320 kB.
  const auto draws_with = [&](std::size_t budget) {
    lg::Generator generator(1);
    const lg::infer::NUTS nuts({.num_samples = 3,
                                .warmup_steps = 0,
                                .num_chains = 1,
                                .max_tree_depth = 2,
                                .step_size = 0.01,
                                .budget_bytes = budget});
    return nuts.run(generator, latent_pairs, x)["width"];
  };
  Tensor found;
  BOOST_CHECK_LE(peak_bytes_of([&] { found = draws_with(50'000); }), 50'000);
  CHECK_AGREES(found, draws_with(lg::no_memory_limit), 1e-9);
  CHECK_THROWS(OutOfMemory, "no plan keeps to the budget of 100 bytes", draws_with(100));
}

BOOST_AUTO_TEST_SUITE_END()
