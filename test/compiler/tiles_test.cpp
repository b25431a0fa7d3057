// Loops over tiles, against the same functions uncompiled.
#include <algorithm>
#include <map>
#include <sstream>

#include "random_program.hpp"

namespace {

using In = const Tensor&;

std::ptrdiff_t loops_in(const lg::PlanReport& plan) {
  return std::ranges::count(plan.kernels, "loop", &lg::PlanReport::Kernel::kind);
}

bool repeats_work(const lg::PlanReport& plan) {
  return std::ranges::any_of(plan.kernels, &lg::PlanReport::Kernel::is_repeat);
}

Tensor pair_energy(In x) {
  const Tensor apart = lg::unsqueeze(x, 1) - lg::unsqueeze(x, 0);
  return lg::sum(lg::rsqrt(lg::sum(apart * apart, -1) + 0.1));
}

Tensor causal_attention(In q, In k, In v) {
  const Tensor rows = lg::arange(q.size(-2));
  const Tensor scores =
      lg::where(lg::unsqueeze(rows, 1) >= rows, lg::matmul(q, lg::transpose(k)), -inf);
  return lg::sum(lg::square(lg::matmul(lg::softmax(scores, -1), v)));
}

Tensor two_layers(In w, In x) {
  return lg::sum(lg::square(lg::matmul(lg::tanh(lg::matmul(x, w)), lg::transpose(w))));
}

// Its cotangents depend on a total.
Tensor root_of_two_layers(In w, In x) { return lg::sqrt(two_layers(w, x)); }

template <class F>
auto with_gradients(F f) {
  return [f](const auto&... arguments) {
    auto [value, grads] = lg::value_and_grad(f)(arguments...);
    grads.push_back(value);
    return grads;
  };
}

void check_all_agree(const Tensors& actual, const Tensors& expected, double tolerance) {
  BOOST_REQUIRE_EQUAL(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i)
    CHECK_AGREES(1 + actual[i], 1 + expected[i], tolerance);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(compiler_tiles, Fixture)

BOOST_AUTO_TEST_CASE(a_pairwise_sum_by_hand) {
  // The sum of (i - j)^2 over all pairs below n is n^2 (n^2 - 1) / 6.
  const auto f =
      lg::compile(lg::value_and_grad([](In x) {
                    const Tensor apart = lg::unsqueeze(x, 1) - x;
                    return lg::sum(lg::sum(apart * apart, 1) * lg::amax(0 * apart + 1, 1));
                  }),
                  {.tile_bytes = 500});
  for (const int n : {2, 7, 24, 61}) {
    const Tensor x = lg::arange(n);
    const auto [value, grads] = f(x);
    CHECK_VALUES(value, {n * n * (n * n - 1.0) / 6});
    CHECK_AGREES(grads[0], 4 * n * (x - (n - 1) / 2.0));
  }
}

BOOST_AUTO_TEST_CASE(random_programs_agree_in_values_gradients_draws_and_errors) {
  const int programs = is_run_on_gpu() ? 25 : 150;
  int errors = 0;
  int tiled = 0;
  for (int seed = 0; seed < programs; ++seed) {
    const auto program = [seed](const Tensors& x, lg::Generator& generator) {
      return random_estimate(seed, x, generator);
    };
    const auto fast = lg::compile(program, {.tile_bytes = std::size_t{64} << (seed % 4)});
    Tensors x = random_arguments(seed, {9, 31, 23});
    for (int call = 0; call < 2; ++call) {
      BOOST_TEST_CONTEXT("seed " << seed << ", call " << call) {
        for (Tensor& each : x) each = (0.3 + 0.4 * call) * lg::randn(rng, each.shape());
        if (seed % 2 == 1) x[1] = lg::flip(x[1], -1);
        const CallResult actual = result_of(fast, x, call);
        const CallResult expected = result_of(program, x, call);
        BOOST_CHECK_EQUAL(actual.error, expected.error);
        BOOST_CHECK_EQUAL(actual.steps, expected.steps);
        check_all_agree(actual.tensors, expected.tensors, 1e-10);
        errors += expected.error.empty() ? 0 : 1;
      }
    }
    tiled += loops_in(fast.plan(x, rng)) > 0 ? 1 : 0;
  }
  BOOST_CHECK(errors > programs / 8 && errors < programs);
  BOOST_CHECK_GT(tiled, programs / 2);
}

BOOST_AUTO_TEST_CASE(random_programs_have_their_second_derivatives_in_both_dtypes) {
  for (int seed = 0; seed < (is_run_on_gpu() ? 6 : 40); ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) {
      const auto loss = [seed](const Tensors& a) {
        const Tensor y = random_program(seed, a);
        return lg::log(1 + lg::mean(y * y));
      };
      const auto curvature = [loss](const Tensors& a) { return lg::hvp(loss, a, a); };
      const lg::CompileOptions tiny{.tile_bytes = std::size_t{128} << (seed % 5)};
      Tensors x = random_arguments(seed, {5, 11, 9});
      const Tensors expected = curvature(x);
      check_all_agree(lg::compile(curvature, tiny)(x), expected, 1e-10);
      check_all_agree(lg::hvp(lg::compile(loss, tiny), x, x), expected, 1e-10);
      for (Tensor& each : x) each = each.to(lg::f32);
      check_all_agree(lg::compile(lg::grad(loss), tiny)(x), lg::grad(loss)(x), 1e-4);
    }
  }
}

BOOST_AUTO_TEST_CASE(the_thread_count_changes_no_bit, CPU_ONLY) {
  for (int seed = 0; seed < 40; ++seed) {
    const auto fast = lg::compile(
        [seed](const Tensors& x, lg::Generator& generator) {
          return random_estimate(seed, x, generator);
        },
        {.tile_bytes = 512});
    Tensors x = random_arguments(seed, {9, 21, 11});
    for (Tensor& each : x) each = (0.4 * each).to(seed % 2 == 0 ? lg::f64 : lg::f32);
    const auto on = [&](int count) {
      const Threads threads(count);
      return result_of(fast, x, seed);
    };
    const CallResult alone = on(1);
    for (const int count : {2, 3}) {
      const CallResult shared = on(count);
      BOOST_CHECK_EQUAL(shared.error, alone.error);
      for (std::size_t i = 0; i < shared.tensors.size(); ++i)
        CHECK_VALUES(shared.tensors[i], alone.tensors.at(i).to_vector(), 0);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_tile_need_not_divide_the_rows) {
  const auto eager = with_gradients(causal_attention);
  const auto fast = lg::compile(eager, {.tile_bytes = 4000});
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    for (const int rows : {1, 2, 23, 24, 25, 47}) {
      const Tensor q = lg::randn(rng, {2, rows, 3}).to(dtype), k = lg::sin(q), v = lg::cos(q);
      check_all_agree(fast(q, k, v), eager(q, k, v), dtype == lg::f64 ? 1e-12 : 1e-5);
      if (rows > 20) BOOST_CHECK_GT(loops_in(fast.plan(q, k, v)), 0);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_sum_over_rows_takes_one_run_and_a_function_of_it_two, CPU_ONLY) {
  const Tensor w = lg::randn(rng, {8, 256}) / 8, x = lg::randn(rng, {3000, 8});
  const auto plain = lg::compile(lg::grad(two_layers));
  BOOST_CHECK_EQUAL(loops_in(plain.plan(w, x)), 1);
  BOOST_CHECK(!repeats_work(plain.plan(w, x)));

  const auto eager = lg::grad(root_of_two_layers);
  const auto rooted = lg::compile(eager);
  BOOST_CHECK_EQUAL(loops_in(rooted.plan(w, x)), 2);
  BOOST_CHECK(repeats_work(rooted.plan(w, x)));
  CHECK_AGREES(rooted(w, x), eager(w, x));
}

BOOST_AUTO_TEST_CASE(at_ten_times_the_rows_a_peak_grows_only_by_its_results, CPU_ONLY) {
  const Threads one(1);
  const Tensor w = lg::randn(rng, {8, 256}) / 8;
  for (const auto f : {two_layers, root_of_two_layers}) {
    const auto fast = lg::compile(lg::value_and_grad(f));
    const auto peak_beside_results = [&](int rows) {
      const Tensor x = lg::randn(rng, {rows, 8});
      return peak_bytes_of([&] { fast(w, x); }) - x.logical_bytes();
    };
    const std::size_t peak = peak_beside_results(2000);
    BOOST_CHECK_LT(peak, 1'500'000);
    BOOST_CHECK_LE(peak_beside_results(20'000), peak + peak / 20);
  }
  const auto energy = lg::compile(lg::grad(pair_energy));
  for (const int rows : {400, 4000})
    BOOST_CHECK_LT(energy.plan(lg::zeros({rows, 3})).peak_bytes, 1'500'000);
}

BOOST_AUTO_TEST_CASE(a_failed_check_names_its_element_in_a_tiles_memory, CPU_ONLY) {
  const Threads one(1);
  const auto f = [](In x, In y) {
    return lg::sum(lg::logsumexp(dist::Normal(0.0, lg::unsqueeze(x, 1) + y).log_prob(0.5), 1));
  };
  const auto fast = lg::compile(f, {.tile_bytes = 20'000});
  const Tensor x = lg::linspace(2, 1, 300), y = lg::linspace(1, -1.01, 200);
  fast(x, y + 1);
  std::string expected;
  try {
    f(x, y);
  } catch (const lg::DomainError& error) {
    expected = error.what();
  }
  BOOST_REQUIRE(expected.find("[297, 199]") != std::string::npos);
  BOOST_CHECK_LT(peak_bytes_of([&] { CHECK_THROWS(DomainError, expected, fast(x, y)); }), 60'000);
}

BOOST_AUTO_TEST_CASE(a_step_that_could_write_over_its_operand_names_the_element_that_fails) {
  const auto f = [](In x) { return dist::Normal(0.0, 2 * x).log_prob(1.0); };
  const Tensor x = 9000 - lg::arange(10'000);
  for (const std::size_t budget : {lg::no_memory_limit, std::size_t{100'000}}) {
    CHECK_THROWS(DomainError, "scale must be positive, got 0 at index [9000]",
                 lg::compile(f, {.budget_bytes = budget})(x));
  }
}

BOOST_AUTO_TEST_CASE(common_spellings_hold_no_array_of_all_pairs_even_at_first, CPU_ONLY) {
  const Threads one(1);
  constexpr int n = 801;
  const Tensor labels = lg::unsqueeze(lg::arange(n, {lg::i64}), 1);
  const auto picked = [&](In s) { return lg::mean(lg::gather(lg::log_softmax(s, 1), 1, labels)); };
  const std::map<std::string, std::function<Tensor(In)>> losses{
      {"captured labels", picked},
      {"labels both ways", [&](In s) { return picked(s) + picked(lg::transpose(s)); }},
      {"one_hot",
       [&](In s) { return lg::sum(lg::one_hot(lg::squeeze(labels), n) * lg::log_softmax(s, 1)); }},
      {"diagonal", [](In s) { return lg::mean(lg::diagonal(lg::log_softmax(s, 0))); }},
      {"mask of ones",
       [](In s) {
         return lg::sum(lg::logsumexp(lg::where(lg::tril(lg::ones({n, n})) > 0, s, -inf), 1));
       }},
      {"eye", [](In s) { return lg::sum(lg::logsumexp(s - 9 * lg::eye(n), 1)); }},
      {"shares of a total",
       [](In s) {
         const Tensor weights = lg::sigmoid(s);
         return lg::sum(lg::sqrt(lg::square(weights - lg::mean(weights)) + 1));
       }},
  };
  const Tensor x = lg::randn(rng, {n, 8}) / 2;
  for (const auto& each : losses) {
    BOOST_TEST_CONTEXT(each.first) {
      const auto eager =
          with_gradients([&](In a) { return each.second(lg::matmul(a, lg::transpose(a))); });
      Tensors found;
      BOOST_CHECK_LT(peak_bytes_of([&] { found = lg::compile(eager)(x); }), n * n * 8 / 2);
      check_all_agree(found, eager(x), 1e-11);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_gathered_diagonal_takes_any_axes_and_offset) {
  const Tensor x = lg::randn(rng, {130, 2, 133});
  for (const std::int64_t offset : {-1, 0, 3, 4}) {
    for (const bool is_flipped : {false, true}) {
      const auto eager = with_gradients([=](In a) {
        const Tensor line = is_flipped
                                ? lg::diagonal(lg::permute(lg::sin(a), {2, 1, 0}), offset, 2, 0)
                                : lg::diagonal(lg::sin(a), offset, 0, 2);
        return lg::sum(line * lg::cumsum(line, -1));
      });
      check_all_agree(lg::compile(eager, {.tile_bytes = 20'000})(x), eager(x), 1e-11);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_large_constant_is_folded_unless_it_is_cheap_and_read_whole) {
  constexpr int n = 100;
  const Tensor x = lg::linspace(0, 1, n);
  const auto kept_by = [&](const std::function<Tensor(In)>& f) {
    const auto fast = lg::compile(f, {.tile_bytes = 5000});
    CHECK_AGREES(fast(x), f(x));
    return fast.plan(x).constant_bytes / (sizeof(double) * n * n);
  };
  BOOST_CHECK_EQUAL(kept_by([](In v) { return lg::sum((1 + 2 * lg::eye(n)) * v, 1); }), 0);
  BOOST_CHECK_EQUAL(kept_by([](In v) { return lg::sum(lg::exp(lg::eye(n)) * v, 1); }), 1);
  BOOST_CHECK_EQUAL(kept_by([](In v) { return lg::matmul(1 + lg::eye(n), v); }), 1);
  BOOST_CHECK_EQUAL(kept_by([](In v) { return (1 + lg::eye(n))[3] * v; }), 1);
}

BOOST_AUTO_TEST_CASE(outputs_that_replace_inputs_leave_them_to_the_other_outputs) {
  const auto f = [](In x) {
    const Tensor a = lg::cumsum(x, 0), b = lg::cumsum(lg::flip(x, 0), 0), c = lg::cumprod(x, 0);
    return Tensors{a + b, lg::where(a > 0, lg::exp(b / 1e4), c), a * c - b};
  };
  const Tensor x = lg::randn(rng, 20'001);
  check_all_agree(lg::compile(f)(x), f(x), 1e-12);
  BOOST_CHECK_LT(lg::compile(f).plan(x).peak_bytes, 3 * x.logical_bytes() + 100);
}

BOOST_AUTO_TEST_CASE(a_step_writes_over_an_operand_that_dies, CPU_ONLY) {
  const Tensor a = lg::randn(rng, {200, 200}) / 20;
  const auto f = [](In x) { return lg::exp(lg::matmul(x, x)); };
  const auto fast = lg::compile(f);
  CHECK_AGREES(fast(a), f(a));
  BOOST_CHECK_LT(fast.plan(a).peak_bytes, a.logical_bytes() + 100);
}

BOOST_AUTO_TEST_CASE(the_order_of_independent_statements_does_not_matter, CPU_ONLY) {
  const auto late = [](In mu, In sigma, In y) {
    const Tensor z = (y - mu) / sigma;
    const Tensor log_sigma = lg::log(sigma);
    return lg::sum(-0.5 * z * z - log_sigma);
  };
  const auto early = [](In mu, In sigma, In y) {
    const Tensor log_sigma = lg::log(sigma);
    const Tensor z = (y - mu) / sigma;
    return lg::sum(-0.5 * z * z - log_sigma);
  };
  const Tensor mu = lg::scalar(0.3), sigma = lg::scalar(1.2), y = lg::randn(rng, 20'000);
  const auto peak_of = [&](const auto& f) {
    return lg::compile(lg::value_and_grad(f, {.argnums = {0, 1}})).plan(mu, sigma, y).peak_bytes;
  };
  BOOST_CHECK_LT(peak_of(late), 200);
  BOOST_CHECK_LT(peak_of(early), 200);
}

BOOST_AUTO_TEST_CASE(a_plan_shows_its_tiles_and_its_repeats, CPU_ONLY) {
  const lg::PlanReport plan = lg::compile(lg::grad(root_of_two_layers), {.tile_bytes = 4000})
                                  .plan(lg::zeros({2, 50}), lg::zeros({1000, 2}));
  const auto loop = std::ranges::find(plan.kernels, "loop", &lg::PlanReport::Kernel::kind);
  BOOST_REQUIRE(loop != plan.kernels.end());
  BOOST_CHECK_EQUAL(loop->shape, Shape(1000));
  BOOST_CHECK_EQUAL(loop[1].depth, 1);
  BOOST_CHECK_EQUAL(loop[1].shape, Shape(loop->tile, 50));
  std::ostringstream text;
  text << plan;
  for (const char* part : {" tiles of ", "|matmul", "(again)"})
    BOOST_CHECK_MESSAGE(text.str().find(part) != std::string::npos, part);
  BOOST_CHECK(plan.to_svg().find("matmul, repeated") != std::string::npos);
}

BOOST_AUTO_TEST_SUITE_END()
