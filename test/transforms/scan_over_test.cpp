#include <map>
#include <string>

#include "support.hpp"

namespace {

using In = const Tensor&;

std::pair<Tensor, Tensor> recurrent_step(In state, In x, In w) {
  const Tensor next = lg::tanh(lg::matmul(w, state) + x);
  return {next, lg::sum(next * state, 0, {.keepdim = true}) * x};
}

Tensor score_of(In last, In outputs) { return lg::sum(lg::sin(outputs)) + lg::sum(last * last); }

// The arguments are the first state, the inputs and the weights.
auto scanned_within(std::size_t budget) {
  return [budget](const Tensors& a) {
    const auto [last, outputs] =
        lg::scan_over(recurrent_step, a[0], a[1], {.budget_bytes = budget}, a[2]);
    return score_of(last, outputs);
  };
}

Tensor plain_loop(const Tensors& a) {
  Tensor state = a[0];
  Tensors outputs;
  for (const Tensor& x : lg::unbind(a[1], 0))
    std::tie(state, outputs.emplace_back()) = recurrent_step(state, x, a[2]);
  return score_of(state, lg::stack(outputs));
}

Tensors recurrent_arguments(lg::Generator& rng, std::int64_t steps, std::int64_t size) {
  return {lg::randn(rng, size), lg::randn(rng, {steps, size}), lg::randn(rng, {size, size}) / size};
}

struct Reading {
  Tensor value, is_seen;
  LEANGRAD_FIELDS(value, is_seen);
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(transforms_scan_over, Fixture)

BOOST_AUTO_TEST_CASE(horner_by_hand) {
  // The states are 1, r + 2 and r^2 + 2 r + 3.
  const auto total = [](In r) {
    const auto step = [](In state, In x, In rate) {
      const Tensor next = state * rate + x;
      return std::pair(next, next);
    };
    const auto [last, states] = lg::scan_over(step, 0 * r, lg::tensor({1.0, 2.0, 3.0}), {}, r);
    return last + lg::sum(states);
  };
  CHECK_VALUES(total(lg::scalar(5.0)), {84});
  CHECK_VALUES(lg::grad(total)(5.0), {25});
  CHECK_VALUES(lg::grad(lg::grad(total))(5.0), {4});
}

BOOST_AUTO_TEST_CASE(it_agrees_with_a_loop_to_second_order_at_any_length_and_budget) {
  for (const std::int64_t steps : {1, 2, 7, 30}) {
    for (const std::size_t budget : {6000, 9000, 1'000'000}) {
      BOOST_TEST_CONTEXT(steps << " steps in " << budget << " bytes") {
        const Tensors a = recurrent_arguments(rng, steps, 3);
        const auto scanned = scanned_within(budget);
        CHECK_AGREES(scanned(a), plain_loop(a));
        CHECK_AGREES(in_one_vector(lg::grad(scanned)(a)), in_one_vector(lg::grad(plain_loop)(a)));
        CHECK_AGREES(in_one_vector(lg::hvp(scanned, a, a)),
                     in_one_vector(lg::hvp(plain_loop, a, a)), 1e-10);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(it_works_inside_compile_and_vmap) {
  const auto scanned = scanned_within(1'000'000);
  const Tensors a = recurrent_arguments(rng, 5, 3);
  CHECK_AGREES(in_one_vector(lg::compile(lg::grad(scanned))(a)),
               in_one_vector(lg::grad(plain_loop)(a)));
  const Tensor batch = lg::randn(rng, {4, 5, 3});
  const auto for_each = [&](const std::function<Tensor(const Tensors&)>& f) {
    return lg::grad([&](In w) {
      return lg::sum(lg::square(lg::vmap([&](In xs) { return f({a[0], xs, w}); })(batch)));
    })(a[2]);
  };
  CHECK_AGREES(for_each(scanned), for_each(plain_loop));
}

BOOST_AUTO_TEST_CASE(both_passes_keep_to_the_budget, CPU_ONLY) {
  // Each state takes 8 kB, and all of them 4 MB.
  const auto step = [](In state, In x) {
    return std::pair(lg::sin(state + x), lg::sum(state * state));
  };
  const Tensor start = lg::randn(rng, 1000), xs = lg::randn(rng, 500);
  const auto loss_within = [&](std::size_t budget) {
    return [&, budget](In x) {
      return lg::sum(lg::scan_over(step, start, x, {.budget_bytes = budget}).second);
    };
  };
  Tensor found;
  BOOST_CHECK_LE(peak_bytes_of([&] { found = lg::grad(loss_within(200'000))(xs); }), 200'000);
  CHECK_AGREES(found, lg::grad(loss_within(10'000'000))(xs));
  lg::Tape tape;
  const Tensor loss = loss_within(200'000)(tape.watch(xs));
  BOOST_CHECK_LT(tape.memory().saved_bytes, 200'000);
  CHECK_THROWS(OutOfMemory, "scan_over: the outputs and one step need a budget of",
               lg::grad(loss_within(20'000))(xs));
}

BOOST_AUTO_TEST_CASE(inputs_and_outputs_may_be_trees_and_the_output_is_optional) {
  const Reading readings{lg::tensor({2.0, 9.0, 3.0}), lg::tensor({1.0, 0.0, 1.0}) > 0};
  const auto multiply = [](In product, const Reading& each) {
    return product * lg::where(each.is_seen, each.value, 1);
  };
  const Reading slopes = lg::grad(
      [&](const Reading& all) { return lg::scan_over(multiply, lg::scalar(1.0), all); })(readings);
  CHECK_VALUES(slopes.value, {3, 0, 2});

  // A state that is itself a pair is not taken for a state and an output.
  using Two = std::pair<Tensor, Tensor>;
  const auto add = [](const Two& last, In x) { return Two(last.second, last.first + x); };
  const auto describe = [&](const Two& last, In x) {
    return std::pair(add(last, x), std::map<std::string, Tensor>{{"is_big", x > 2}, {"x", x}});
  };
  const Two zeros(lg::scalar(0.0), lg::scalar(0.0));
  CHECK_VALUES(lg::scan_over(add, zeros, readings.value).second, {5});
  const auto [last, outputs] = lg::scan_over(describe, zeros, readings.value);
  CHECK_VALUES(last.first, {9});
  CHECK_VALUES(outputs.at("is_big"), {0, 1, 1});
  CHECK_VALUES(outputs.at("x"), {2, 9, 3});
}

BOOST_AUTO_TEST_CASE(the_backward_pass_draws_the_same_noise) {
  const auto step = [](In state, In scale, lg::Generator& generator) {
    return std::pair(state, scale * lg::randn(generator, {}));
  };
  lg::Generator same = rng;
  const Tensor slopes = lg::grad([&](In scales) {
    return lg::sum(lg::scan_over(step, lg::ones(1), scales, {}, rng).second);
  })(lg::ones(3));
  for (int i = 0; i < 3; ++i) CHECK_AGREES(slopes[i], lg::randn(same, {}));
  BOOST_CHECK_EQUAL(rng.calls(), same.calls());
}

BOOST_AUTO_TEST_CASE(no_rows_give_the_first_state_and_empty_outputs) {
  const auto step = [](In state, In scale) {
    return std::pair(state, dist::Normal(0.0, scale).log_prob(state).to(lg::f32));
  };
  const auto [last, outputs] = lg::scan_over(step, lg::tensor({1.0, 2.0}), lg::zeros({0, 3, 1}));
  CHECK_VALUES(last, {1, 2});
  BOOST_CHECK_EQUAL(outputs.shape(), (Shape{0, 3, 2}));
  BOOST_CHECK_EQUAL(outputs.dtype(), lg::f32);
}

BOOST_AUTO_TEST_CASE(bad_inputs_and_changing_outputs_are_named) {
  const Tensor one = lg::scalar(1.0), xs = lg::arange(3);
  const auto keep_state = [](In state, const auto& /*row*/) { return state; };
  CHECK_THROWS(ShapeError, "scan_over: the inputs must have one length, got 3 and 4",
               lg::scan_over(keep_state, one, Tensors{xs, lg::ones(4)}));
  CHECK_THROWS(ShapeError, "must have an axis for the steps", lg::scan_over(keep_state, one, one));
  CHECK_THROWS(ShapeError, "must hold a tensor", lg::scan_over(keep_state, one, Tensors()));
  const auto giving = [&](auto output) {
    lg::scan_over([&](In state, In x) { return std::pair(state, output(x.item<int>())); }, one, xs);
  };
  CHECK_THROWS(ShapeError, "scan_over: an output must keep its shape [1], got [2] from step 1",
               giving([](int t) { return lg::ones(t + 1); }));
  CHECK_THROWS(TypeError, "an output must stay f64, got f32 from step 2",
               giving([&](int t) { return one.to(t < 2 ? lg::f64 : lg::f32); }));
  CHECK_THROWS(ShapeError, "the outputs of all steps must differ only in their tensors",
               giving([&](int t) { return Tensors(t + 1, one); }));
}

BOOST_AUTO_TEST_SUITE_END()
