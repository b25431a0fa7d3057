// Compiled, scan_over is one step of the plan. A plain loop on eager tensors checks it.
#include "replay_support.hpp"

namespace {

using Given = const Tensor&;
using Transition = std::function<std::pair<Tensor, Tensor>(Given state, Given x, Given w)>;

std::pair<Tensor, Tensor> filter_step(Given state, Given x, Given w) {
  const Tensor next = lg::logsumexp(lg::unsqueeze(state, 1) + w, 0) + x;
  return {next - lg::amax(next), lg::logsumexp(next)};
}

std::pair<Tensor, Tensor> network_step(Given state, Given x, Given w) {
  const Tensor next = lg::tanh(lg::matmul(w, state) + x);
  return {next, next * state};
}

// It hands on its input as the state, gives the old state as its output, and leaves w unused.
std::pair<Tensor, Tensor> delay_step(Given state, Given x, Given /*w*/) { return {x, state}; }

std::pair<Tensor, Tensor> reversing_step(Given state, Given x, Given w) {
  return {lg::flip(state, 0), lg::cumsum(state * x, 0) * lg::exp(w[0])};
}

// The arguments are the first state, the inputs and the weights.
Loss by_scan(const Transition& step, const lg::ScanOptions& options = {}) {
  return [=](const Tensors& a) {
    const auto [last, outputs] = lg::scan_over(step, a[0], a[1], options, a[2]);
    return lg::sum(lg::square(outputs)) + lg::sum(lg::exp(last));
  };
}

Loss by_loop(const Transition& step) {
  return [=](const Tensors& a) {
    Tensor state = a[0];
    Tensors outputs;
    for (const Tensor& x : lg::unbind(a[1], 0))
      std::tie(state, outputs.emplace_back()) = step(state, x, a[2]);
    return lg::sum(lg::square(lg::stack(outputs))) + lg::sum(lg::exp(state));
  };
}

Tensors loop_arguments(lg::Generator& rng, std::int64_t steps, std::int64_t size) {
  return {lg::randn(rng, size), lg::randn(rng, {steps, size}), lg::randn(rng, {size, size}) / size};
}

// The gather needs a constant of its own inside the loop.
std::pair<Tensor, Tensor> choosing_step(Given state, Given x, Given w) {
  const Tensor chosen = lg::gather(w * state, 1, lg::unsqueeze(lg::argmax(w + x, 1), 1));
  return {lg::tanh(lg::squeeze(chosen, 1) + x), lg::relu(state)};
}

const std::vector<Transition> transitions{filter_step, network_step, delay_step, reversing_step,
                                          choosing_step};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(compiler_sequences, Fixture)

BOOST_AUTO_TEST_CASE(a_geometric_series_has_its_closed_form) {
  const auto series = [](Given rate) {
    const auto step = [](Given total, Given x, Given r) { return total * r + x; };
    return lg::scan_over(step, 0 * rate, lg::ones(50), {}, rate);
  };
  const double r = 0.9, tail = std::pow(r, 50), sum = (1 - tail) / (1 - r);
  const double slope = (sum - 50 * tail / r) / (1 - r);
  const double curvature = (2 * slope - 50 * 49 * tail / (r * r)) / (1 - r);
  CHECK_VALUES(lg::compile(series)(r), {sum});
  CHECK_VALUES(lg::compile(lg::grad(series))(lg::scalar(r)), {slope});
  CHECK_VALUES(lg::compile(lg::grad(lg::grad(series)))(lg::scalar(r)), {curvature});
}

BOOST_AUTO_TEST_CASE(any_state_and_length_agree_with_a_loop) {
  for (std::size_t kind = 0; kind < transitions.size(); ++kind) {
    for (const auto& [steps, size] : {std::pair(1, 2), {2, 1}, {9, 3}, {12, 5}, {7, 17}, {4, 70}}) {
      BOOST_TEST_CONTEXT("step " << kind << ", " << steps << " times on " << size) {
        const Tensors a = loop_arguments(rng, steps, size);
        check_replay(by_scan(transitions[kind]), a);
        CHECK_AGREES(in_one_vector(lg::compile(lg::grad(by_scan(transitions[kind])))(a)),
                     in_one_vector(lg::grad(by_loop(transitions[kind]))(a)), 1e-11);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(second_derivatives_agree_with_a_loop) {
  const Tensors a = loop_arguments(rng, 11, 3);
  for (const Transition& step : transitions) {
    const Tensor expected = in_one_vector(lg::hvp(by_loop(step), a, a));
    for (const std::size_t budget : {std::size_t{8000}, std::size_t{1'000'000}}) {
      const Loss f = by_scan(step, {.budget_bytes = budget});
      const auto product = [&](const Tensors& x) { return lg::hvp(f, x, x); };
      CHECK_AGREES(in_one_vector(lg::compile(product)(a)), expected, 1e-10);
      CHECK_AGREES(in_one_vector(lg::hvp(lg::compile(f), a, a)), expected, 1e-10);
    }
  }
}

BOOST_AUTO_TEST_CASE(the_plan_does_not_grow_with_the_steps) {
  int calls = 0;
  const auto counted = [count = &calls](Given state, Given x, Given w) {
    ++*count;
    return filter_step(state, x, w);
  };
  const auto cost_of = [&](std::int64_t steps) {
    calls = 0;
    const lg::PlanReport plan =
        lg::compile(lg::grad(by_scan(counted))).plan(loop_arguments(rng, steps, 3));
    BOOST_CHECK_EQUAL(kernels_in(plan, "sequence"), 2);
    return std::tuple(calls, plan.recorded_steps, plan.record_bytes);
  };
  const auto [few_calls, few_steps, few_bytes] = cost_of(2000);
  const auto [many_calls, many_steps, many_bytes] = cost_of(20'000);
  BOOST_CHECK_EQUAL(many_calls, few_calls);
  BOOST_CHECK_EQUAL(many_steps, few_steps);
  BOOST_CHECK_LE(many_bytes, 2 * few_bytes);
}

BOOST_AUTO_TEST_CASE(both_kinds_of_budget_are_kept, CPU_ONLY) {
  // Each state takes 8 kB, and all of them 4 MB.
  const auto step = [](Given state, Given x) {
    return std::pair(lg::sin(state + x), lg::sum(state * state));
  };
  const Tensor start = lg::randn(rng, 1000), xs = lg::randn(rng, 500);
  const auto gradient = [&](const lg::ScanOptions& options) {
    return lg::grad(
        [&, options](Given x) { return lg::sum(lg::scan_over(step, start, x, options).second); });
  };
  const Tensor expected = gradient({})(xs);
  for (const auto& fast : {lg::compile(gradient({.budget_bytes = 200'000})),
                           lg::compile(gradient({}), {.budget_bytes = 200'000})}) {
    Tensor found;
    BOOST_CHECK_LE(peak_bytes_of([&] { found = fast(xs); }), 200'000);
    CHECK_AGREES(found, expected);
  }
}

// Under a budget, or if they are large, such zeros are not folded.
BOOST_AUTO_TEST_CASE(a_step_may_write_over_a_constant_that_it_makes, CPU_ONLY) {
  const Transition diagonal = [](Given state, Given x, Given w) {
    return std::pair(lg::tanh(lg::diagonal(w * lg::sum(state)) * x), state);
  };
  const Tensors a = loop_arguments(rng, 13, 20);
  const Tensor expected = in_one_vector(lg::grad(by_loop(diagonal))(a));
  for (const std::size_t budget : {22'000, 26'000, 30'000, 40'000}) {
    const auto fast = lg::compile(lg::grad(by_scan(diagonal)), {.budget_bytes = budget});
    CHECK_AGREES(in_one_vector(fast(a)), expected);
  }

  const auto shift = [](Given state, Given x) { return lg::ones(state.shape()) * x + state; };
  const auto shifted =
      lg::compile([&](Given start, Given xs) { return lg::scan_over(shift, start, xs); });
  const Tensor start = lg::zeros(600'000), xs = lg::tensor({1.0, 2.0, 4.0});
  CHECK_AGREES(shifted(start, xs), start + 7, 0);
  BOOST_CHECK_EQUAL(kernels_in(shifted.plan(start, xs), "sequence"), 1);
  const auto each = lg::compile(lg::vmap([&](Given x) { return lg::sum(shift(start, x)); }));
  CHECK_VALUES(each(xs), {600'000, 1'200'000, 2'400'000});
}

BOOST_AUTO_TEST_CASE(small_tiles_do_not_unroll_a_step_that_makes_a_constant) {
  const auto shift = [](Given state, Given x) { return lg::ones(state.shape()) * x + state; };
  const auto shifted = lg::compile(
      [&](Given start, Given xs) { return lg::scan_over(shift, start, xs); }, {.tile_bytes = 1024});
  const Tensor start = lg::zeros(2000), xs = lg::tensor({1.0, 2.0, 4.0});
  CHECK_AGREES(shifted(start, xs), start + 7, 0);
  BOOST_CHECK_EQUAL(kernels_in(shifted.plan(start, xs), "sequence"), 1);
}

// Unrolled, each step would keep its 16 x 16 weights too.
BOOST_AUTO_TEST_CASE(its_rule_saves_the_inputs_and_as_many_states_as_there_is_room_for) {
  constexpr std::size_t steps = 400, size = 16, state_bytes = size * sizeof(double);
  const auto step = [](Given state, Given x, Given w) { return filter_step(state, x, w).first; };
  const auto saved_bytes_within = [&](std::size_t budget) {
    std::size_t saved = 0;
    lg::compile([&](const Tensors& a) {
      lg::Tape tape;
      Tensor last = lg::scan_over(step, tape.watch(a[0]), tape.watch(a[1]),
                                  {.budget_bytes = budget}, tape.watch(a[2]));
      saved = tape.memory().saved_bytes;
      return lg::detach(last);
    })(loop_arguments(rng, steps, size));
    return saved;
  };
  const std::size_t input_bytes = (1 + steps + size) * state_bytes;
  BOOST_CHECK_EQUAL(saved_bytes_within(lg::no_memory_limit), input_bytes + steps * state_bytes);
  BOOST_CHECK_EQUAL(saved_bytes_within(steps * state_bytes - 1), input_bytes);
}

BOOST_AUTO_TEST_CASE(it_nests_in_vmap_and_in_itself) {
  const Tensors a = loop_arguments(rng, 6, 3);
  const Tensor batch = lg::randn(rng, {4, 6, 3});
  const auto mapped = [&](const Loss& f) {
    return lg::grad([=](Given w) {
      return lg::sum(lg::square(lg::vmap([&](Given xs) { return f({a[0], xs, w}); })(batch)));
    });
  };
  for (const Transition& step : transitions)
    CHECK_AGREES(lg::compile(mapped(by_scan(step)))(a[2]), mapped(by_loop(step))(a[2]), 1e-11);

  const Transition outer = [](Given state, Given xs, Given w) {
    return lg::scan_over(network_step, state, xs, {}, w);
  };
  check_replay(by_scan(outer), {a[0], batch, a[2]});
}

BOOST_AUTO_TEST_CASE(each_step_draws_what_it_would_uncompiled) {
  const auto step = [](Given state, Given scale, lg::Generator& generator) {
    const Tensor next = lg::tanh(state) + scale * lg::randn(generator, 3);
    return std::pair(next, next * lg::rand(generator, {}));
  };
  const auto slopes = [&](Given scales, lg::Generator& generator) {
    return lg::grad([&](Given s) {
             return lg::sum(lg::scan_over(step, lg::ones(3), s, {}, generator).second);
           })(scales) +
           lg::randn(generator, {});
  };
  const auto fast = lg::compile(slopes);
  const Tensor scales = lg::rand(rng, 20);
  lg::Generator same = rng;
  for (int call = 0; call < 2; ++call) CHECK_AGREES(fast(scales, rng), slopes(scales, same));
  BOOST_CHECK_EQUAL(rng.calls(), same.calls());
}

BOOST_AUTO_TEST_CASE(a_check_that_fails_in_one_step_is_named) {
  const auto fast = lg::compile([](Given scales) {
    const auto step = [](Given total, Given scale) {
      return total + dist::Normal(lg::tanh(total), scale).log_prob(0.0);
    };
    return lg::scan_over(step, lg::scalar(0.0), scales);
  });
  const Tensor scales = lg::where(lg::arange(30) == 17, -2.0, lg::ones(30));
  BOOST_CHECK_EQUAL(kernels_in(fast.plan(scales), "sequence"), 1);
  CHECK_THROWS(DomainError, "scale must be positive, got -2", fast(scales));
}

BOOST_AUTO_TEST_CASE(a_zero_cotangent_stays_zero_beside_an_infinity) {
  const auto step = [](Given total, Given x) { return total + lg::where(x > 0, lg::sqrt(x), 0); };
  const auto fast =
      lg::compile(lg::grad([&](Given xs) { return lg::scan_over(step, lg::scalar(0.0), xs); }));
  for (int call = 0; call < 70; ++call) {
    const bool has_zero = call % 67 == 1;
    CHECK_VALUES(fast(lg::tensor({4.0, has_zero ? 0.0 : 1.0, 16.0})),
                 {0.25, has_zero ? 0 : 0.5, 0.125});
  }
}

BOOST_AUTO_TEST_CASE(a_plain_loop_is_rolled_up) {
  for (std::size_t kind = 0; kind < transitions.size(); ++kind) {
    for (const auto& [steps, size] : {std::pair(40, 1), {33, 3}, {50, 6}}) {
      BOOST_TEST_CONTEXT("step " << kind << ", " << steps << " times on " << size) {
        check_replay(by_loop(transitions[kind]), loop_arguments(rng, steps, size));
      }
    }
  }
}

// Each program reads states of some steps ago, and now and then does something else.
BOOST_AUTO_TEST_CASE(irregular_loops_agree, CPU_ONLY) {
  for (int seed = 0; seed < 24; ++seed) {
    const int lag = 1 + seed % 4, period = 2 + seed * 7 % 45, steps = 60 + seed;
    const Loss f = [=](const Tensors& a) {
      Tensors states(lag, a[0]);
      Tensor total = lg::sum(a[0]);
      for (int t = 0; t < steps; ++t) {
        const Tensor x = a[1][seed % 3 == 0 ? steps - 1 - t : t];
        const Tensor weight = seed % 5 == 0 ? a[2][t % 3] : a[2][0] / (seed % 2 * t + 1.0);
        states.push_back(lg::tanh(states.back() * weight + states[t]) + x);
        total = total + lg::sum(lg::square(states.back()));
        if (t % period == period - 1) total = total * 0.5;
      }
      return total + lg::sum(states[seed % 2 == 0 ? steps / 2 : steps]);
    };
    BOOST_TEST_CONTEXT("seed " << seed) {
      const std::int64_t size = 1 + seed % 3;
      check_replay(f, {lg::randn(rng, size), lg::randn(rng, {steps, size}), lg::randn(rng, 3) / 4});
    }
  }
}

BOOST_AUTO_TEST_CASE(an_iteration_of_a_plain_loop_takes_under_2_kB, CPU_ONLY) {
  const std::int64_t steps = 2000;
  const auto fast = lg::compile(lg::value_and_grad([&](Given w, Given xs) {
    Tensor state = w[0];
    for (std::int64_t t = 0; t < steps; ++t) state = lg::tanh(state * w[1] + xs[t]) - w[0];
    return state;
  }));
  const lg::PlanReport plan = fast.plan(lg::rand(rng, 2), lg::randn(rng, steps));
  BOOST_CHECK_GT(kernels_in(plan, "sequence"), 0);
  BOOST_CHECK_LT(plan.record_bytes, 2000 * steps);
}

BOOST_AUTO_TEST_SUITE_END()
