#include <map>

#include "compiler/run/binomial.hpp"
#include "support.hpp"

namespace {

Tensor noisy_layer(const Tensor& x, lg::Generator& generator, const Tensor& w, double scale) {
  return lg::tanh(x * w + scale * lg::randn(generator, x.shape()));
}

// The forward steps that reversing a loop takes, by the schedule, and by trying every schedule.
std::int64_t scheduled_work(std::int64_t steps, std::int64_t slots) {
  if (steps == 1) return 0;
  const std::int64_t advance = lg::detail::binomial_advance(steps, slots);
  return advance + scheduled_work(steps - advance, slots - 1) + scheduled_work(advance, slots);
}

std::int64_t least_work(std::int64_t steps, std::int64_t slots) {
  static std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> known;
  if (steps == 1 || slots == 1) return steps * (steps - 1) / 2;
  const auto [least, is_new] = known.try_emplace({steps, slots}, INT64_MAX);
  for (std::int64_t k = 1; is_new && k < steps; ++k) {
    least->second =
        std::min(least->second, k + least_work(steps - k, slots - 1) + least_work(k, slots));
  }
  return least->second;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(transforms_replay, Fixture)

BOOST_AUTO_TEST_CASE(a_checkpoint_saves_only_its_arguments) {
  const auto f = lg::checkpoint([](const Tensor& a, const Tensor& b) {
    return std::array{lg::exp(lg::sin(a * b)), a > b, a + 1};
  });
  LEANGRAD_CHECK_RULE(f, lg::randn(rng, {2, 3}), lg::randn(rng, 3),
                      RuleOptions{.max_saved_bytes = 72, .order = 3});
}

BOOST_AUTO_TEST_CASE(a_checkpoint_draws_the_same_noise_again) {
  const auto twice = [](auto layer) {
    return [layer](const Tensor& x, const Tensor& w, lg::Generator& generator) {
      return lg::sum(layer(layer(x, generator, w, 0.5), generator, w, 2.0));
    };
  };
  lg::Generator copy = rng;
  const auto plain = lg::value_and_grad(twice(noisy_layer))(lg::ones(5), 0.3, rng);
  const auto replayed =
      lg::value_and_grad(twice(lg::checkpoint(noisy_layer)))(lg::ones(5), 0.3, copy);
  for (const int i : {0, 1}) CHECK_AGREES(replayed.grads[i], plain.grads[i]);
  BOOST_CHECK_EQUAL(copy.calls(), 2);
}

BOOST_AUTO_TEST_CASE(a_capture_cannot_go_stale_in_silence) {
  const auto tracked = [](const Tensor& w) {
    return lg::checkpoint([&](const Tensor& x) { return x * w; })(lg::scalar(1.0));
  };
  CHECK_THROWS(TapeError, "checkpoint: the function must not capture a tracked tensor",
               lg::grad(tracked)(2.0));
  const auto drawing = lg::checkpoint([&](const Tensor& x) { return x * lg::rand(rng, {}); });
  CHECK_THROWS(TapeError, "checkpoint: the function must give the same result",
               lg::grad(drawing)(2.0));
  const auto loop = [&](const Tensor& x) {
    return lg::scan([&](const Tensor& a, std::int64_t /*i*/) { return a * lg::rand(rng, {}); }, x,
                    3);
  };
  CHECK_THROWS(TapeError, "scan: the function must give the same result", lg::grad(loop)(2.0));
}

BOOST_AUTO_TEST_CASE(a_change_is_seen_whatever_the_sums_and_at_any_step) {
  const auto weights =
      lg::checkpoint([&](const Tensor& x) { return lg::softmax(x + lg::randn(rng, 3), 0); });
  CHECK_THROWS(TapeError, "must give the same result", lg::vjp(weights, lg::ones(3)).pullback(1.0));
  std::vector<double> factors = {2, 3, 1};
  const auto step = [&](const Tensor& x, std::int64_t i) { return x * factors[i]; };
  const auto recorded = lg::vjp([&](const Tensor& x) { return lg::scan(step, x, 3); }, 1.0);
  factors[0] = 100;
  BOOST_CHECK_THROW(recorded.pullback(1.0), lg::TapeError);
}

BOOST_AUTO_TEST_CASE(a_state_that_is_a_view_does_not_break_the_budget) {
  const auto step = [](const Tensors& s, std::int64_t /*i*/) {
    return Tensors{lg::slice(lg::sin(lg::repeat(s[0] + s[1], 4)), 0, 0, 1000), s[0]};
  };
  const auto f = [&](const Tensors& s) {
    return lg::sum(lg::scan(step, s, 300, {.budget_bytes = 600'000})[0]);
  };
  const Tensors start = {lg::rand(rng, 1000), lg::rand(rng, 1000)};
  BOOST_CHECK_LE(peak_bytes_of([&] { lg::grad(f)(start); }), 600'000);
}

BOOST_AUTO_TEST_CASE(the_schedule_is_optimal) {
  for (const std::int64_t slots : {1, 2, 3, 5, 9}) {
    for (std::int64_t steps = 1; steps < 120; ++steps) {
      BOOST_CHECK_EQUAL(scheduled_work(steps, slots), least_work(steps, slots));
    }
  }
}

BOOST_AUTO_TEST_CASE(scan_has_derivatives_of_every_order) {
  const auto step = [](const Tensors& state, std::int64_t i, const Tensor& inputs) {
    return Tensors{lg::sin(state[1] * inputs[i]), state[0] + state[1]};
  };
  const auto f = [&](const Tensor& a, const Tensor& b, const Tensor& inputs) {
    return lg::scan(step, Tensors{a, b}, 7, {.budget_bytes = 3000}, inputs);
  };
  LEANGRAD_CHECK_RULE(f, lg::randn(rng, 2), lg::randn(rng, 2), lg::randn(rng, 7));
}

BOOST_AUTO_TEST_CASE(scan_stays_within_any_budget_and_gives_the_same_gradient, LARGE) {
  const auto step = [](const Tensor& x, std::int64_t i, lg::Generator& generator, const Tensor& w) {
    return x + 0.01 * noisy_layer(x, generator, w[i], 0.1);
  };
  const Tensor start = lg::expand(0.5, 1000);
  const Tensor weights = lg::randn(rng, 60);
  const auto plain = [&](Tensor x, const Tensor& w, lg::Generator generator) {
    for (int i = 0; i < 60; ++i) x = step(x, i, generator, w);
    return lg::sum(x * x);
  };
  const Tensors expected = lg::value_and_grad(plain)(start, weights, rng).grads;

  for (const std::size_t budget : {90'000, 110'000, 200'000, 2'000'000}) {
    const auto scanned = [&](const Tensor& x, const Tensor& w, lg::Generator generator) {
      const Tensor last = lg::scan(step, x, 60, {.budget_bytes = budget}, generator, w);
      BOOST_CHECK_EQUAL(generator.calls(), rng.calls() + 60);
      return lg::sum(last * last);
    };
    Tensors gradients;
    BOOST_CHECK_LE(
        peak_bytes_of([&] { gradients = lg::value_and_grad(scanned)(start, weights, rng).grads; }),
        budget);
    for (const int i : {0, 1}) CHECK_AGREES(gradients[i], expected[i]);
    const lg::Pullback pullback = lg::vjp(scanned, start, weights, rng).pullback;
    for (int pass = 0; pass < 2; ++pass) CHECK_AGREES(pullback(1.0)[1], expected[1]);
  }
}

BOOST_AUTO_TEST_CASE(ten_thousand_steps_on_ten_thousand_elements_fit_16_mb, LARGE) {
  std::int64_t calls = 0;
  const auto step = [&](const Tensor& x, std::int64_t /*i*/) {
    return ++calls, x / (1 + 1e-4 * x);
  };
  const auto f = [&](const Tensor& x) {
    return lg::sum(lg::scan(step, x, 10'000, {.budget_bytes = 16'000'000}));
  };
  const Tensor x = lg::rand(rng, 10'000);
  // Each step adds 1e-4 to 1 / x, so the loop is x / (1 + x).
  BOOST_CHECK_LE(peak_bytes_of([&] { CHECK_AGREES(lg::grad(f)(x), 1 / lg::square(1 + x), 1e-10); }),
                 16'000'000);
  BOOST_CHECK_LT(calls, 30'000);
}

BOOST_AUTO_TEST_CASE(bad_loops_are_named) {
  const Tensor x = lg::ones(100);
  const auto same = [](const Tensor& a, std::int64_t /*i*/) { return a * a; };
  const auto shrinks = [](const Tensor& a, std::int64_t i) { return i < 2 ? a : a[0]; };
  CHECK_AGREES(lg::scan(same, x, 0), x);
  CHECK_THROWS(DomainError, "scan: the number of steps must not be negative",
               lg::scan(same, x, -1));
  CHECK_THROWS(ShapeError, "scan: the state must keep its shape [100], got [] from step 2",
               lg::scan(shrinks, x, 5));
  CHECK_THROWS(
      OutOfMemory, "scan: one step needs a budget of",
      lg::vjp([&](const Tensor& a) { return lg::scan(same, a, 5, {.budget_bytes = 1000}); }, x));
}

BOOST_AUTO_TEST_CASE(rounding_never_makes_a_pure_function_impure) {
  const auto term = lg::fuse([](auto a, auto b) { return lg::sin(a) * b + lg::exp(a * b) * 0.1; });
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    for (int trial = 0; trial < 6; ++trial) {
      // A tape keeps only a compact copy of such a column.
      const Tensor a = lg::randn(rng, {1100, 5}).to(dtype);
      const Tensor b = lg::randn(rng, 1100).to(dtype);
      const auto column = [&](const Tensor& x) {
        return trial % 2 == 0 ? lg::transpose(x)[3] : lg::transpose(x)[3] * 1;
      };
      const Tensor centre = term.sum(column(a), b);
      // It is all rounding, magnified.
      const auto f = [&](const Tensor& x) {
        return 1e6 * (lg::scalar(0.0) + (term.sum(x, b) - centre));
      };
      const auto slope_of = [&](auto g) {
        return lg::grad([&](const Tensor& x) { return g(column(x)); })(a);
      };
      const auto loop = [&](const Tensor& x) {
        const auto step = [&](const Tensor& total, std::int64_t /*i*/, const Tensor& p) {
          return total + f(p);
        };
        return lg::scan(step, lg::scalar(0.0), 2, {}, x) / 2;
      };
      const Tensor expected = slope_of(f);
      CHECK_AGREES(slope_of(lg::checkpoint(f)), expected, 1e-6);
      CHECK_AGREES(slope_of(loop), expected, 1e-6);
      if (trial > 1) continue;
      CHECK_AGREES(slope_of(lg::checkpoint(lg::compile(f))), expected, 1e-6);
      const auto curvature_of = [&](auto g) { return lg::hvp(g, column(a), b); };
      CHECK_AGREES(curvature_of(lg::checkpoint(f)), curvature_of(f), 1e-5);
      CHECK_AGREES(curvature_of(loop), curvature_of(f), 1e-5);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_change_of_any_element_is_seen) {
  constexpr int n = 101;
  const Tensor original = lg::exp(20 * lg::randn(rng, n));
  Tensor factors;
  const auto scale = [&](const Tensor& x) { return x * factors; };
  const auto step = [&](const Tensor& x, std::int64_t i) { return i == 1 ? scale(x) : x; };
  const auto check = [&](const Tensor& changed) {
    factors = original;
    const lg::Pullback once = lg::vjp(lg::checkpoint(scale), lg::ones(n)).pullback;
    const lg::Pullback loop =
        lg::vjp([&](const Tensor& x) { return lg::scan(step, x, 3); }, lg::ones(n)).pullback;
    factors = changed;
    BOOST_CHECK_THROW(once(1.0), lg::TapeError);
    BOOST_CHECK_THROW(loop(1.0), lg::TapeError);
  };
  for (int i = 0; i < n; i += 10) {
    check(lg::where(lg::arange(n) == i, original * (1 + 1e-12), original));
    check(lg::where(lg::arange(n) == i || lg::arange(n) == i + 2, -original, original));
  }
  check(lg::flip(original, 0));
  check(lg::where(lg::arange(n) == 7, not_a_number, original));

  double sign = 1;
  const auto alternating = lg::checkpoint([&](const Tensor& x) { return x * (sign = -sign); });
  CHECK_THROWS(TapeError, "must give the same result", lg::grad(alternating)(2.0));
}

BOOST_AUTO_TEST_CASE(tracking_may_change_the_order_of_a_sum) {
  const auto total = [](const Tensor& x) {
    const Tensor terms = x.requires_grad() ? lg::flip(x, 0) : x;
    return lg::sum(terms * terms).to(lg::f64);
  };
  int differing = 0;
  for (int trial = 0; trial < 16; ++trial) {
    const Tensor a = lg::randn(rng, {300, 5}).to(trial < 8 ? lg::f64 : lg::f32);
    const Tensor column = lg::transpose(a)[3];
    differing += lg::vjp(total, column).value.item() != total(column).item() ? 1 : 0;
    const Tensor centre = trial % 2 == 0 ? total(column) : lg::scalar(0.0);
    const auto f = [&](const Tensor& x) { return 1e6 * (total(x) - centre); };
    const auto loop = [&](const Tensor& x) {
      const auto step = [&](const Tensor& sum, std::int64_t /*i*/, const Tensor& p) {
        return sum + f(p);
      };
      return lg::scan(step, lg::scalar(0.0), 2, {}, x);
    };
    CHECK_AGREES(lg::grad(lg::checkpoint(f))(column), 2e6 * column, 1e-6);
    CHECK_AGREES(lg::grad(loop)(column), 4e6 * column, 1e-6);
  }
  BOOST_CHECK_GT(differing, 0);
}

BOOST_AUTO_TEST_CASE(tracking_must_not_change_what_is_computed) {
  const auto two_faced = [](const Tensor& x) { return x * (x.requires_grad() ? 1.01 : 1.0); };
  const auto loop = [&](const Tensor& start) {
    return lg::scan([&](const Tensor& x, std::int64_t /*i*/) { return two_faced(x); }, start, 3);
  };
  CHECK_THROWS(TapeError, "must give the same result", lg::grad(lg::checkpoint(two_faced))(2.0));
  CHECK_THROWS(TapeError, "must give the same result", lg::grad(loop)(2.0));
}

BOOST_AUTO_TEST_CASE(a_later_step_that_needs_more_keeps_the_budget_or_throws, LARGE) {
  const Tensor start = lg::rand(rng, 500);
  const auto slope = [&](std::int64_t hungry, const lg::ScanOptions& options) {
    const auto step = [&](const Tensor& x, std::int64_t i) {
      if (i != hungry) return x / (1 + 0.01 * x);
      const Tensor copies =
          x * lg::ones({10, 1}) + lg::zeros({10, 500}) * lg::unsqueeze(lg::arange(10), 1);
      return lg::mean(copies / (1 + 0.01 * copies), 0);
    };
    return lg::grad([&](const Tensor& x) { return lg::sum(lg::scan(step, x, 100, options)); })(
        start);
  };
  const Tensor expected = 1 / lg::square(1 + start);
  BOOST_CHECK_LE(
      peak_bytes_of([&] { CHECK_AGREES(slope(3, {.budget_bytes = 300'000}), expected); }), 300'000);
  CHECK_THROWS(OutOfMemory, "scan: step 97 needs more than the earlier ones",
               slope(97, {.budget_bytes = 300'000}));
  BOOST_CHECK_LE(peak_bytes_of([&] {
                   CHECK_AGREES(slope(97, {.budget_bytes = 400'000, .spare_bytes = 150'000}),
                                expected);
                 }),
                 400'000);
  CHECK_THROWS(OutOfMemory, "scan: ", slope(3, {.budget_bytes = 100'000}));
}

BOOST_AUTO_TEST_SUITE_END()
